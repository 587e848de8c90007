//! A skill repository's settings, `fleet.yaml`, which lie at its root.

use std::collections::BTreeMap;
use std::path::Path;

use lockmount_skill::yaml::{self, Problem, Spanned};
use lockmount_skill::{Note, pattern};
use lockmount_store::fleet_policy::FleetPolicy;
use serde::Deserialize;
use serde_json::Value;

use crate::import::Policy;

/// The name of the file.
pub const FILE: &str = "fleet.yaml";

const FORMAT: u32 = 1;

/// A repository's settings.
#[derive(Clone, Debug)]
pub struct FleetFile {
    /// The URL that merges are published to, with its line.
    pub remote: Option<(String, usize)>,
    /// The fingerprint of the fleet's key, for a repository that does not have the fleet's policy.
    pub fleet_key: Option<String>,
    /// Where the skills and the sets are.
    pub folders: Folders,
    /// The channels, each with what moves it.
    pub channels: BTreeMap<String, MovedBy>,
    /// Who reviews a change, by the file or folder that they own. `*` is the whole repository.
    pub owners: BTreeMap<String, Vec<Owner>>,
    /// The fleet's policy, if the file has one. A mistake in it leaves the other settings usable.
    pub policy: Option<Result<PolicySection, Note>>,
    /// The policy's text as a file of its own, even if it has a mistake.
    pub written_policy: Option<String>,
}

/// The folders of a repository that are published.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Folders {
    /// The folders that are searched for skills.
    pub skills: Vec<Folder>,
    /// The folder whose YAML files are the sets.
    pub sets: Folder,
}

impl Default for Folders {
    fn default() -> Self {
        Self { skills: vec![Folder("skills".into())], sets: Folder("sets".into()) }
    }
}

/// A path from the repository's root, with no `/` at either end. The root's is empty.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Folder(String);

impl Folder {
    /// Returns the path.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Folder {
    type Error = &'static str;

    fn try_from(path: String) -> Result<Self, Self::Error> {
        let names: Vec<_> = path.split('/').filter(|name| !["", "."].contains(name)).collect();
        if names.contains(&"..") {
            return Err("a folder must be inside the repository");
        }
        Ok(Self(names.join("/")))
    }
}

/// What moves a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MovedBy {
    /// Each merge that changes a skill, and also `promote`.
    Merge,
    /// A rollout, which each merge whose evals have passed starts, and also `promote`.
    Rollout,
    /// Only `promote`.
    Promote,
}

/// A user, a team or an email address, as a `CODEOWNERS` file has them.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Owner(String);

impl Owner {
    /// Returns the name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Owner {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        if pattern!(r"^(@[\w./-]+|[\w.+-]+@[\w.-]+)$").is_match(&name) {
            Ok(Self(name))
        } else {
            Err("an owner is @USER, @ORGANISATION/TEAM or an email address")
        }
    }
}

/// The `policy` of the file.
#[derive(Clone, Debug)]
pub struct PolicySection {
    /// What it says.
    pub parsed: FleetPolicy,
    /// Its text as a file of its own, which comments and layout do not change.
    pub text: String,
    /// The line on which it starts.
    pub line: usize,
}

/// The file, as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(rename = "version")]
    _version: Option<u32>,
    remote: Option<Spanned<String>>,
    fleet_key: Option<String>,
    folders: Option<Folders>,
    channels: Option<BTreeMap<String, Spanned<MovedBy>>>,
    owners: Option<BTreeMap<String, Spanned<Vec<Owner>>>>,
    policy: Option<Value>,
}

/// The file's `policy` alone, in one of two forms.
#[derive(Deserialize)]
struct OnlyPolicy<T> {
    policy: T,
}

impl FleetFile {
    /// Parses the bytes of the file.
    pub fn parse(bytes: &[u8]) -> Result<Self, Note> {
        yaml::decode(bytes).and_then(|text| Self::parse_text(&text)).map_err(note)
    }

    fn parse_text(text: &str) -> Result<Self, Problem> {
        if let Some(found) = yaml::format_version(text).filter(|found| *found > FORMAT) {
            let message = format!("it has format version {found}, which needs a later lockmount");
            return Err(Problem::new(1, message));
        }
        let written = yaml::parse::<Option<Written>>(text)?.unwrap_or_default();
        let mut channels = BTreeMap::new();
        for (name, moved_by) in written.channels.unwrap_or_default() {
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
                let message = "a channel is made of letters, digits, `-`, `_` and `.`";
                return Err(Problem::new(line_of(&moved_by), message));
            }
            channels.insert(name, moved_by.value);
        }
        let mut owners = BTreeMap::new();
        for (path, names) in written.owners.unwrap_or_default() {
            let refused = |message| Problem::new(line_of(&names), message);
            if names.value.is_empty() {
                return Err(refused("name at least one owner"));
            }
            if path != "*" && pattern!(r"[*?\[\]\\#\p{Cc}]").is_match(&path) {
                return Err(refused("what is owned is a file, a folder or `*`, and no pattern"));
            }
            let Folder(path) = Folder::try_from(path).map_err(refused)?;
            owners.insert(if path.is_empty() { "*".into() } else { path }, names.value);
        }
        let written_policy =
            written.policy.map(|policy| yaml::inert_json(&format!("{policy:#}")) + "\n");
        Ok(Self {
            remote: written.remote.map(|remote| (remote.value.clone(), line_of(&remote))),
            fleet_key: written.fleet_key,
            folders: written.folders.unwrap_or_default(),
            channels,
            owners,
            policy: (written_policy.clone())
                .map(|own| PolicySection::parse(text, own).map_err(note)),
            written_policy,
        })
    }

    /// Returns the policy, if the file has one with no mistake.
    pub fn good_policy(&self) -> Option<&PolicySection> {
        self.policy.as_ref()?.as_ref().ok()
    }

    /// Lists the channels that are moved in one way.
    pub fn channels_moved_by(&self, way: MovedBy) -> impl Iterator<Item = &str> {
        let following = self.channels.iter().filter(move |(_, moved_by)| **moved_by == way);
        following.map(|(name, _)| name.as_str())
    }
}

impl PolicySection {
    /// Parses the section whose own `text` is given. Errors have the lines of the whole `file`.
    fn parse(file: &str, text: String) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct OnlyImports {
            #[serde(rename = "imports")]
            _imports: Option<Policy>,
        }

        let line = line_of(&yaml::parse::<OnlyPolicy<Spanned<FleetPolicy>>>(file)?.policy);
        yaml::parse::<OnlyPolicy<OnlyImports>>(file)?;
        let parsed =
            FleetPolicy::parse(&text).map_err(|problem| Problem::new(line, problem.message))?;
        Ok(Self { parsed, text, line })
    }

    /// Returns what the policy lets imports and lint accept, if it says.
    pub fn imports(&self) -> Option<Policy> {
        yaml::parse(&self.parsed.imports.as_ref()?.to_string()).ok()
    }
}

fn line_of<T>(value: &Spanned<T>) -> usize {
    value.referenced.line() as usize
}

fn note(problem: Problem) -> Note {
    Note::at(Path::new(FILE), problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, expected) in [
            ("\nremot: x", "fleet.yaml:2: unknown field `remot`"),
            ("version: 2\nnew: 1", "fleet.yaml:1: it has format version 2"),
            ("folders: {sets: ../x}", "a folder must be inside the repository"),
            ("channels:\n  a b: merge", "fleet.yaml:2: a channel is made of"),
            ("owners:\n  skills: [me]", "an owner is @USER"),
            ("owners:\n  skills/*: ['@me']", "fleet.yaml:2: what is owned is a file"),
        ] {
            let error = FleetFile::parse(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn a_mistake_in_the_policy_leaves_the_other_settings() {
        for policy in
            ["defaults: []", "imports: {most_fils: 1}", "keys: {a: {key: x, role: revoke}}"]
        {
            let text = format!("remote: s3://a/b\npolicy:\n  {policy}\n");
            let file = FleetFile::parse(text.as_bytes()).unwrap();
            assert_eq!(file.remote, Some(("s3://a/b".into(), 1)));
            assert_eq!(file.policy.unwrap().unwrap_err().line, Some(3), "{policy}");
        }
    }

    #[test]
    fn the_way_a_file_was_saved_does_not_change_its_policy() {
        let text = |bytes: &[u8]| FleetFile::parse(bytes).unwrap().policy.unwrap().unwrap().text;
        let plain = text(b"policy: {default_sets: [a]}");
        assert_eq!(text(b"\xEF\xBB\xBFpolicy:\r\n  # Why.\r\n  default_sets:\r\n  - a\r\n"), plain);
    }
}
