//! What the operator accepts. It is the `policy` of `config.yaml`.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use lockmount_skill::canonical_url;
use serde::Deserialize;

pub(super) const PERMISSIVE: [&str; 8] =
    ["Apache-2.0", "MIT", "BSD-2-Clause", "BSD-3-Clause", "ISC", "MPL-2.0", "CC-BY-4.0", "CC0-1.0"];

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub allowed_tools: Option<Vec<String>>,
    pub(super) strict_profile: bool,
    pub(super) most_files: usize,
    pub(super) most_bytes: u64,
    pub(super) most_download_bytes: NonZeroU64,
    #[serde(alias = "licenses")]
    pub(super) licences: Vec<Licence>,
    pub(super) publishers: Vec<Publisher>,
    pub(super) narrow_rule: bool,
    pub(super) mirror: Option<String>,
    pub(super) scanners: BTreeMap<String, Program>,
    pub(super) reviewer: Option<Program>,
    /// The variables that scanners and the reviewer get, besides the few that any program needs.
    pub(super) environment: Vec<String>,
    pub(super) timeout_seconds: u32,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            allowed_tools: None,
            strict_profile: true,
            most_files: 64,
            most_bytes: 2 << 20,
            most_download_bytes: const { NonZeroU64::new(1 << 30).unwrap() },
            licences: PERMISSIVE.map(|id| Licence(id.into())).into(),
            publishers: Vec::new(),
            narrow_rule: true,
            mirror: None,
            scanners: BTreeMap::new(),
            reviewer: None,
            environment: Vec::new(),
            timeout_seconds: 300,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Licence(pub String);

impl TryFrom<String> for Licence {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        let known = spdx::license_id(&id).map(|it| Self(it.name.into()));
        known.ok_or_else(|| format!("`{id}` is not an SPDX id, such as `Apache-2.0`"))
    }
}

/// An owner on GitHub, or a glob over remotes.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Publisher(pub GlobMatcher);

impl TryFrom<String> for Publisher {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = match (text.contains(':') || text.starts_with('/'), text.contains('/')) {
            (true, _) => canonical_url(&text, Path::new("/")),
            (false, true) => format!("https://github.com/{text}"),
            (false, false) => format!("https://github.com/{text}/*"),
        };
        Ok(Self(GlobBuilder::new(&url).literal_separator(true).build()?.compile_matcher()))
    }
}

/// A command line as its words, or as a shell would split it. No shell runs it.
#[derive(Debug, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(super) struct Program(pub Vec<String>);

impl TryFrom<serde_json::Value> for Program {
    type Error = &'static str;

    fn try_from(typed: serde_json::Value) -> Result<Self, Self::Error> {
        let word = |it: &serde_json::Value| {
            it.as_str()
                .map(Into::into)
                .or((it.is_number() || it.is_boolean()).then(|| it.to_string()))
        };
        let words = typed
            .as_str()
            .map_or_else(|| typed.as_array()?.iter().map(word).collect(), shlex::split);
        words.filter(|words| !words.is_empty()).map(Self).ok_or(
            "this must be a command: one line, or a list of its words with `\"{skill}\"` in quotes",
        )
    }
}
