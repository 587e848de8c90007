//! What the operator accepts. It is the `policy` of `config.yaml`.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher};
use lockmount_sandbox::{Host, Programs};
use lockmount_skill::{canonical_url, over_https, pattern};
use serde::Deserialize;
use serde_json::Value;

use crate::checks::CheckId;
use crate::fetch::Remote;

/// The licences that the narrow rule accepts, which are also the default of `licences`.
pub(crate) const PERMISSIVE: [&str; 8] =
    ["Apache-2.0", "MIT", "BSD-2-Clause", "BSD-3-Clause", "ISC", "MPL-2.0", "CC-BY-4.0", "CC0-1.0"];

/// What the operator accepts. Each field is named as its key in `config.yaml`.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The tools that lint lets a skill list in `allowed-tools`, or `None` for no such rule.
    pub allowed_tools: Option<Vec<String>>,
    /// Whether the content profile is checked.
    pub(crate) strict_profile: bool,
    /// The profile's limit on a skill's files.
    pub(crate) most_files: usize,
    /// The profile's limit on a skill's size.
    pub(crate) most_bytes: u64,
    /// The limit on one download from a git server.
    pub(crate) most_download_bytes: NonZeroU64,
    /// The licences that pass.
    #[serde(alias = "licenses")]
    pub(crate) licences: Vec<Licence>,
    /// What a package with no exact version does to an import.
    pub(crate) unpinned_packages: Unpinned,
    /// The mirrors that the hosts' package managers are set to use, by the registry that each
    /// stands in for.
    pub(crate) registry_mirrors: BTreeMap<Registry, RegistryMirror>,
    /// The publishers whose skills the narrow rule may allow.
    pub(crate) publishers: Vec<Publisher>,
    /// Whether the narrow rule may allow a skill without a person.
    pub(crate) narrow_rule: bool,
    /// The git repository that each import is committed to.
    pub(crate) mirror: Option<String>,
    /// The scanners, by name.
    pub(crate) scanners: BTreeMap<String, Program>,
    /// The program that reviews each import.
    pub(crate) reviewer: Option<Program>,
    /// The variables that scanners and the reviewer get, besides the few that any program needs.
    pub(crate) environment: Vec<String>,
    /// How long a scanner, the reviewer or an agent may take.
    timeout_seconds: u32,
    /// The hosts that scanners may reach.
    pub(crate) scanner_hosts: Vec<Host>,
    /// Whether every import runs its skills in the sandbox.
    pub sandbox: bool,
    /// Whether an agent that runs a skill there also takes the safety suite.
    pub safety_suite: bool,
    /// How long one script may take there.
    pub(crate) script_seconds: u32,
    /// The files and folders that every sandbox shows, besides the programs that it finds by itself.
    visible: Vec<VisiblePath>,
    /// The loopback, private and link-local addresses that the hosts of an entry may have.
    pub private_addresses: Vec<IpAddr>,
    /// The checks that a fleet's floor sets up, for which no index's pass can stand in. It is no key.
    #[serde(skip)]
    pub(crate) demanded_by_fleet: Vec<CheckId>,
}

impl Policy {
    /// Returns how long a scanner, the reviewer or an agent may take.
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.into())
    }

    /// Adds what the operator has made visible to `programs`.
    pub fn show_in(&self, programs: &mut Programs) {
        for VisiblePath(path) in &self.visible {
            programs.show(path);
        }
    }
}

/// A whole path, which may be written from `~`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "PathBuf")]
struct VisiblePath(PathBuf);

impl TryFrom<PathBuf> for VisiblePath {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        let from_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
        let path = from_home.map_or_else(|| path.clone(), |(rest, home)| home.join(rest));
        if path.is_absolute() { Ok(Self(path)) } else { Err("this path must start with / or ~") }
    }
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
            unpinned_packages: Unpinned::Hold,
            registry_mirrors: BTreeMap::new(),
            publishers: Vec::new(),
            narrow_rule: true,
            mirror: None,
            scanners: BTreeMap::new(),
            reviewer: None,
            environment: Vec::new(),
            timeout_seconds: 300,
            scanner_hosts: Vec::new(),
            sandbox: false,
            safety_suite: true,
            script_seconds: 20,
            visible: Vec::new(),
            private_addresses: Vec::new(),
            demanded_by_fleet: Vec::new(),
        }
    }
}

/// What a package with no exact version does to an import.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Unpinned {
    /// The package holds the import.
    Hold,
    /// The package is noted in the record.
    Note,
}

/// A public registry of packages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Registry {
    /// JavaScript's.
    Npm,
    /// Python's.
    Pypi,
    /// Rust's.
    Crates,
    /// Go's module proxy.
    Go,
}

/// The URL of a registry's mirror. It has no credentials, because records name it.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct RegistryMirror(String);

impl RegistryMirror {
    /// Returns whether `url` is the mirror's.
    pub fn is_at(&self, url: &str) -> bool {
        url.trim_end_matches('/') == self.0
    }
}

impl fmt::Display for RegistryMirror {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl TryFrom<String> for RegistryMirror {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        if !pattern!(r"^https?://\w[^\s@?#]*$").is_match(&url) {
            return Err("a mirror must be an http or https URL, with no credentials and no query");
        }
        Ok(Self(url.trim_end_matches('/').into()))
    }
}

/// A licence that SPDX knows.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Licence(String);

impl Licence {
    /// Returns the SPDX id.
    pub fn id(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Licence {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        match spdx::license_id(&id) {
            Some(known) => Ok(Self(known.name.into())),
            None => Err(format!("`{id}` is not an SPDX id, such as `Apache-2.0`")),
        }
    }
}

/// An `OWNER` or an `OWNER/REPO` on GitHub, or a glob over the URLs of repositories.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Publisher(GlobMatcher);

impl Publisher {
    /// Returns whether a repository is this publisher's.
    pub fn owns(&self, remote: &Remote) -> bool {
        self.0.is_match(over_https(&remote.to_string()))
    }
}

impl PartialEq for Publisher {
    fn eq(&self, other: &Self) -> bool {
        self.0.glob() == other.0.glob()
    }
}

impl TryFrom<String> for Publisher {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let glob = if text.contains(':') || text.starts_with('/') {
            over_https(&canonical_url(&text, Path::new("/")))
        } else if text.contains('/') {
            format!("https://github.com/{text}")
        } else {
            format!("https://github.com/{text}/*")
        };
        Ok(Self(GlobBuilder::new(&glob).literal_separator(true).build()?.compile_matcher()))
    }
}

/// A command, written as a list of words or as one line that is split as a shell would split it. No
/// shell runs the command.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Program(Vec<String>);

impl Program {
    /// Returns the program's name, followed by its arguments.
    pub fn words(&self) -> &[String] {
        &self.0
    }
}

impl TryFrom<Value> for Program {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let words = match &value {
            Value::String(line) => shlex::split(line),
            Value::Array(items) => items.iter().map(word_of).collect(),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::Object(_) => None,
        };
        words.filter(|words| !words.is_empty()).map(Self).ok_or(
            "this must be a command: one line, or a list of its words with `\"{skill}\"` in quotes",
        )
    }
}

/// Returns an item of a list as a word. YAML reads `true` and `5` as other types, and an unquoted
/// `{skill}` as a map.
fn word_of(item: &Value) -> Option<String> {
    match item {
        Value::String(word) => Some(word.clone()),
        Value::Bool(_) | Value::Number(_) => Some(item.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}
