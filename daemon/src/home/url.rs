//! The address of a bucket, a web server or a collector.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Deserialize;

use crate::error::{Error, Result, ResultExt};

/// A remote's URL. It has no credentials, query or fragment, and no slash at the end of its path.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Url(reqwest::Url);

/// What a [`Url`] leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location<'a> {
    /// A folder of this machine, or a share that is mounted there.
    Folder(PathBuf),
    /// The S3 bucket of this name.
    S3(&'a str),
    /// A web server.
    Web,
}

impl Url {
    /// Parses a URL that a user has given. The error never repeats it, since it may hold a
    /// password.
    pub fn parse(text: &str) -> Result<Self> {
        text.parse().context("the URL is refused")
    }

    /// Returns the whole URL.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Returns the part after the host, percent-encoded.
    pub fn path(&self) -> &str {
        self.0.path()
    }

    /// Returns what the URL leads to.
    pub fn location(&self) -> Location<'_> {
        match self.0.scheme() {
            "file" => Location::Folder(self.0.to_file_path().unwrap_or_default()),
            "s3" => Location::S3(self.0.host_str().unwrap_or_default()),
            _ => Location::Web,
        }
    }
}

impl FromStr for Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong_form =
            || Error::invalid("it must be s3://BUCKET/PREFIX, file:///FOLDER or https://HOST/PATH");
        let text = text.trim();
        let mut url = reqwest::Url::parse(text).map_err(|_| wrong_form())?;
        let has_credentials = !url.username().is_empty() || url.password().is_some();
        if has_credentials || url.query().is_some() || url.fragment().is_some() {
            return Err(Error::invalid("it must have no credentials, `?` or `#`"));
        }
        let is_complete = match url.scheme() {
            // The parser would take `file:folder` for `/folder`.
            "file" => url.to_file_path().is_ok() && text.get(5..6) == Some("/"),
            "s3" | "http" | "https" => url.has_host(),
            _ => false,
        };
        if !is_complete {
            return Err(wrong_form());
        }
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&path);
        Ok(Self(url))
    }
}

impl TryFrom<String> for Url {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
