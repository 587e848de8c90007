//! The lock file. The same skills always give the same bytes.

use lockmount_store::yaml::{self, Problem};
use lockmount_store::{Digest, Origin, SkillName};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

/// The list of versions that one session runs with: sorted by name, and each name once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    skills: Vec<Locked>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Locked {
    pub name: SkillName,
    pub origin: Origin,
    pub digest: Digest,
    pub label: String,
    pub activation: Activation,
    pub layer: Layer,
}

/// How a skill is put before the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Activation {
    /// Its name and description are listed, and the model decides.
    Auto,
}

/// What chose a skill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Layer {
    /// A folder given for this session.
    Session,
}

impl std::fmt::Display for Activation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LockError {
    #[error(transparent)]
    Malformed(#[from] Problem),
    #[error("it has format version {0}, and this lockmount reads only version {FORMAT}")]
    OtherFormat(u32),
    #[error("it lists `{0}` twice")]
    RepeatedName(SkillName),
}

impl Lock {
    pub(crate) fn new(mut skills: Vec<Locked>) -> Self {
        skills.sort_by(|a, b| a.name.cmp(&b.name));
        Self { version: FORMAT, skills }
    }

    /// Reads a lock in YAML, or in JSON, which is YAML too.
    pub fn parse(bytes: &[u8]) -> Result<Self, LockError> {
        let text = yaml::decode(bytes)?;
        let parsed = yaml::parse::<Self>(&text);
        // A newer lock may not parse at all, and its version is then the more useful error.
        let version = match &parsed {
            Ok(lock) => Some(lock.version),
            Err(_) => yaml::format_version(&text),
        };
        if let Some(other) = version.filter(|version| *version != FORMAT) {
            return Err(LockError::OtherFormat(other));
        }
        let lock = Self::new(parsed?.skills);
        match lock.skills.windows(2).find(|pair| pair[0].name == pair[1].name) {
            Some(pair) => Err(LockError::RepeatedName(pair[0].name.clone())),
            None => Ok(lock),
        }
    }

    /// Written by hand, not by a serializer: a lock's digest must not move with a library's taste
    /// in quoting. Every free text is quoted, so no reader takes `no` or `1.10` for anything else.
    pub fn to_yaml(&self) -> String {
        let empty = if self.skills.is_empty() { " []" } else { "" };
        let mut text = format!("version: {FORMAT}\nskills:{empty}\n");
        for skill in &self.skills {
            text += &format!(
                "  - name: {}\n    origin: {}\n    digest: {}\n    label: {}\n    \
                 activation: {}\n    layer: {}\n",
                yaml::quote(skill.name.as_str()),
                yaml::quote(skill.origin.as_str()),
                skill.digest,
                yaml::quote(&skill.label),
                skill.activation,
                skill.layer,
            );
        }
        text
    }

    pub fn skills(&self) -> &[Locked] {
        &self.skills
    }
}

impl std::fmt::Display for Layer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
