//! The lock file. The same skills always give the same bytes.

mod text;

use lockmount_skill::yaml::{self, Problem};
use lockmount_skill::{Activation, Digest, Layer, Origin, SkillName};
use lockmount_store::Version;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

/// The list of versions that one session runs with: sorted by name, and each name once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    #[serde(default)]
    pub production: bool,
    /// The lowest of its sets' budgets.
    #[serde(default)]
    pub budget: Option<u64>,
    skills: Vec<Locked>,
    #[serde(default)]
    left_out: Vec<LeftOut>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Locked {
    pub name: SkillName,
    pub origin: Origin,
    pub digest: Digest,
    pub label: String,
    pub activation: Activation,
    pub layer: Layer,
    #[serde(default)]
    pub set: Option<String>,
    /// Its own name, if `name` is an alias.
    #[serde(default)]
    pub alias_of: Option<SkillName>,
    /// The name that its base is served under.
    #[serde(default)]
    pub extends: Option<SkillName>,
    #[serde(default)]
    pub required: bool,
    #[serde(default)]
    pub when: Vec<String>,
    /// For a skill of the repository, which is not served: its path there.
    #[serde(default)]
    pub repository: Option<String>,
}

impl Locked {
    pub(crate) fn new(version: &Version, layer: Layer) -> Self {
        Self {
            name: version.name.clone(),
            origin: version.origin.clone(),
            digest: version.digest,
            label: version.label.clone(),
            activation: Activation::Auto,
            layer,
            set: None,
            alias_of: None,
            extends: None,
            required: false,
            when: Vec::new(),
            repository: None,
        }
    }
}

/// A skill that was asked for and is not in the lock.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LeftOut {
    pub name: String,
    pub digest: Option<Digest>,
    pub set: Option<String>,
    pub reason: String,
}

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error(transparent)]
    Malformed(#[from] Problem),
    #[error("it has format version {0}, and this lockmount reads only version {FORMAT}")]
    OtherFormat(u32),
    #[error("it lists `{0}` twice")]
    RepeatedName(SkillName),
}

impl Lock {
    pub(crate) fn new(mut skills: Vec<Locked>, mut left_out: Vec<LeftOut>) -> Self {
        skills.sort_by(|a, b| a.name.cmp(&b.name));
        left_out.sort();
        left_out.dedup();
        Self { version: FORMAT, production: false, budget: None, skills, left_out }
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
        parsed?.ordered()
    }

    fn ordered(self) -> Result<Self, LockError> {
        let Self { production, budget, skills, left_out, .. } = self;
        let lock = Self { production, budget, ..Self::new(skills, left_out) };
        match lock.skills.windows(2).find(|pair| pair[0].name == pair[1].name) {
            Some(pair) => Err(LockError::RepeatedName(pair[0].name.clone())),
            None => Ok(lock),
        }
    }

    pub fn to_yaml(&self) -> String {
        text::Yaml(self).to_string()
    }

    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    pub fn skills(&self) -> &[Locked] {
        &self.skills
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn whatever_is_written_is_read_back(
            texts in proptest::collection::vec("(?s).{0,12}|[-: \"\\\\a\u{a0}\n#]{0,6}", 4),
            counts in (0..3_usize, 0..3_usize),
            production: bool,
            budget: Option<u64>,
        ) {
            let digest = Digest::of(b"");
            let skills = Vec::from_iter((0..counts.0).map(|at| serde_json::json!({
                "name": format!("s{at}"), "origin": texts[0], "digest": digest, "label": texts[1],
                "activation": "name-only", "layer": "plan-item", "set": texts[2], "alias_of": "no",
                "extends": "1", "required": production, "when": texts[..at], "repository": texts[3],
            })));
            let left_out = (0..counts.1).map(|at| LeftOut {
                name: texts[at].clone(),
                digest: production.then_some(digest),
                set: None,
                reason: texts[3].clone(),
            });
            let skills = serde_json::from_value(skills.into()).unwrap();
            let lock = Lock { production, budget, ..Lock::new(skills, left_out.collect()) };
            let text = lock.to_yaml();
            proptest::prop_assert_eq!(Lock::parse(text.as_bytes()).unwrap(), lock);
        }
    }
}
