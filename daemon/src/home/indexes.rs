//! The addresses of public indexes, and the ones that `config.yaml` trusts.

use std::fmt;
use std::path::{Path, PathBuf};

use lockmount_store::PublicKey;
use serde::Deserialize;

use super::paths::{expand, real};
use super::{Location, Url, config, webhooks};
use crate::error::{Error, Result};

/// The signed file at the root of a public index.
pub const HEAD_FILE: &str = "lockmount-index.json";

/// The file of a plain index, which has no signature and no verdicts.
pub const PLAIN_FILE: &str = ".well-known/agent-skills/index.json";

/// Where a public index is.
#[derive(Clone, Debug, PartialEq)]
pub enum IndexAddress {
    /// A folder of this machine.
    Folder(PathBuf),
    /// A server, over HTTPS or on loopback.
    Web(reqwest::Url),
}

impl IndexAddress {
    /// Parses a URL, or a folder's path that starts at `base`. It may also be that of the index's file.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        let text = text.trim();
        let files = [HEAD_FILE, PLAIN_FILE, ".well-known/agent-skills"];
        let root = files.iter().find_map(|file| text.trim_end_matches('/').strip_suffix(file));
        let text = root.unwrap_or(text);
        if !text.contains("://") {
            let base = std::path::absolute(base)?;
            return Ok(Self::Folder(real(&expand(Path::new(text), &base)?)));
        }
        let refused = || {
            Error::invalid("an index must be at https://, at http:// on loopback, or in a folder")
                .with_hint("give a URL with no credentials, `?` or `#`")
        };
        let url = Url::parse(text).map_err(|_| refused())?;
        match (url.location(), reqwest::Url::parse(url.as_str())) {
            (Location::Folder(folder), _) => Ok(Self::Folder(real(&folder))),
            (Location::Web, Ok(url)) if url.scheme() == "https" || webhooks::is_loopback(&url) => {
                Ok(Self::Web(url))
            }
            _ => Err(refused()),
        }
    }

    /// Returns whether it is a server on this machine.
    pub fn is_loopback(&self) -> bool {
        matches!(self, Self::Web(url) if webhooks::is_loopback(url))
    }
}

impl fmt::Display for IndexAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Web(url) => f.write_str(url.as_str().trim_end_matches('/')),
        }
    }
}

/// An item of `indexes`, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Written {
    url: String,
    key: String,
}

/// An index whose verdicts the home believes. Its key counts for nothing else.
#[derive(Clone, Debug)]
pub struct TrustedIndex {
    /// Where it is.
    pub address: IndexAddress,
    /// The key that signs it.
    pub key: PublicKey,
}

impl Written {
    pub(super) fn checked(&self, home: &Path) -> Result<TrustedIndex> {
        let address = IndexAddress::parse(&self.url, home)?;
        Ok(TrustedIndex { address, key: config::read_key(&self.key, home)? })
    }
}
