//! The lock, and how its file is read. The same skills always give the same bytes.

mod text;

use std::collections::HashSet;

use lockmount_skill::yaml::{self, Problem};
use lockmount_skill::{Activation, Digest, Layer, Origin, SkillName, SkillPath};
use lockmount_store::Version;
use serde::{Deserialize, Serialize};

use crate::router::Setting;

/// The version of the format, and the only one that is read.
const FORMAT: u32 = 1;

/// The list of versions that one session runs with: sorted by name, and each name once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    /// Whether one of its sets is for production. It then admits no version that only a check has
    /// allowed.
    #[serde(default)]
    pub production: bool,
    /// The lowest of its sets' budgets, in tokens.
    #[serde(default)]
    pub budget: Option<u64>,
    /// How its sets fix the router. With `None`, the measured recall decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub router: Option<Setting>,
    skills: Vec<Locked>,
    #[serde(default)]
    left_out: Vec<LeftOut>,
}

/// One skill's entry in a lock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Locked {
    /// The name that the skill is served under.
    pub name: SkillName,
    /// Where the skill lives, according to the store that the lock was made from.
    pub origin: Origin,
    /// The version. This alone chooses what is served.
    pub digest: Digest,
    /// The version's label in the store that the lock was made from.
    pub label: String,
    /// The mode that is asked for.
    pub activation: Activation,
    /// The layer that chose the skill.
    pub layer: Layer,
    /// The name of the set that chose the skill, if a set did.
    #[serde(default)]
    pub set: Option<String>,
    /// The skill's own name, if `name` is an alias.
    #[serde(default)]
    pub alias_of: Option<SkillName>,
    /// The name that its base is served under, if it extends another skill.
    #[serde(default)]
    pub extends: Option<SkillName>,
    /// Whether a session must refuse to start if the skill cannot be served.
    #[serde(default)]
    pub required: bool,
    /// The `when` globs of the set's entry. They are a record, and are not matched again.
    #[serde(default)]
    pub when: Vec<String>,
    /// The folders within the skill that it may install into. They are no part of the version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writable: Vec<SkillPath>,
    /// The skill's path in the repository, if it is the repository's own. The harness then reads it
    /// there, and it is not served.
    #[serde(default)]
    pub repository: Option<String>,
}

impl Locked {
    /// Makes the entry of a version under its own name, in the mode `auto`.
    pub fn new(version: &Version, layer: Layer) -> Self {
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
            writable: Vec::new(),
            repository: None,
        }
    }
}

/// A skill that was asked for and is not in the lock.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LeftOut {
    /// The name that the skill would have had, or the name or origin that a set asked for.
    pub name: String,
    /// The version, or `None` if the skill was left out before one was chosen.
    pub digest: Option<Digest>,
    /// The name of the set that asked for the skill, if a set did.
    pub set: Option<String>,
    /// Why the skill is not in the lock.
    pub reason: String,
}

impl LeftOut {
    /// Makes the record of an entry that is left out for `reason`.
    pub fn of(skill: &Locked, reason: String) -> Self {
        let name = skill.name.to_string();
        Self { name, digest: Some(skill.digest), set: skill.set.clone(), reason }
    }
}

/// Why a lock's file cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum LockError {
    /// The file is not a lock in YAML or JSON.
    #[error(transparent)]
    Malformed(#[from] Problem),
    /// The file has this other version of the format.
    #[error("it has format version {0}, and this lockmount reads only version {FORMAT}")]
    OtherFormat(u32),
    /// Two entries have this name.
    #[error("it lists `{0}` twice")]
    RepeatedName(SkillName),
}

impl Lock {
    /// Makes a lock that is not for production and has no budget. Both lists may be in any order.
    pub(crate) fn new(mut skills: Vec<Locked>, mut left_out: Vec<LeftOut>) -> Self {
        skills.sort_by(|left, right| left.name.cmp(&right.name));
        left_out.sort();
        left_out.dedup();
        Self { version: FORMAT, production: false, budget: None, router: None, skills, left_out }
    }

    /// Makes a lock with no skills.
    pub fn empty() -> Self {
        Self::new(Vec::new(), Vec::new())
    }

    /// Keeps only the entries that are `served` from the store, and adds those of the skills that
    /// stay in their own folders, some of which are `left_out`.
    ///
    /// A lock has each name once, so of several entries with one name it lists only the first.
    pub fn with_in_place(
        mut self,
        is_served: impl Fn(&Locked) -> bool,
        in_place: Vec<Locked>,
        mut left_out: Vec<LeftOut>,
    ) -> Self {
        self.skills.retain(is_served);
        let renewed: HashSet<String> = in_place
            .iter()
            .map(|skill| skill.name.to_string())
            .chain(left_out.iter().map(|skill| skill.name.clone()))
            .collect();
        self.left_out.retain(|earlier| earlier.set.is_some() || !renewed.contains(&earlier.name));

        let mut names: HashSet<_> = self.skills.iter().map(|skill| skill.name.clone()).collect();
        for skill in in_place {
            if names.insert(skill.name.clone()) {
                self.skills.push(skill);
            } else {
                left_out.push(LeftOut::of(&skill, "another skill has the same name".into()));
            }
        }
        left_out.append(&mut self.left_out);
        Self {
            production: self.production,
            budget: self.budget,
            router: self.router,
            ..Self::new(self.skills, left_out)
        }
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
        parsed?.normalized()
    }

    /// Sorts a lock that was read from a file, and refuses a name that it has twice.
    fn normalized(self) -> Result<Self, LockError> {
        let Self { production, budget, router, skills, left_out, .. } = self;
        let lock = Self { production, budget, router, ..Self::new(skills, left_out) };
        match lock.skills.windows(2).find(|pair| pair[0].name == pair[1].name) {
            Some(pair) => Err(LockError::RepeatedName(pair[0].name.clone())),
            None => Ok(lock),
        }
    }

    /// Writes the lock in its one canonical form.
    pub fn to_yaml(&self) -> String {
        text::Yaml(self).to_string()
    }

    /// Returns the skills that were asked for and are not in the lock, sorted by name.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    /// Returns the lock with each skill that was to be preloaded as `auto`.
    pub fn without_preloads(mut self) -> Self {
        for locked in
            self.skills.iter_mut().filter(|locked| locked.activation == Activation::Preload)
        {
            locked.activation = Activation::Auto;
        }
        self
    }

    /// Returns the entries, sorted by name.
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
            skill_count in 0..3_usize,
            left_out_count in 0..3_usize,
            production: bool,
            budget: Option<u64>,
        ) {
            let digest = Digest::of(b"");
            let skills = (0..skill_count).map(|index| serde_json::json!({
                "name": format!("s{index}"), "origin": texts[0], "digest": digest,
                "label": texts[1], "repository": texts[3],
                "activation": "name-only", "layer": "plan-item", "set": texts[2], "alias_of": "no",
                "writable": vec!["a b/no"; index],
                "extends": "1", "required": production, "when": texts[..index],
            }));
            let left_out = (0..left_out_count).map(|index| LeftOut {
                name: texts[index].clone(),
                digest: production.then_some(digest),
                set: None,
                reason: texts[3].clone(),
            });
            let skills = serde_json::from_value(skills.collect()).unwrap();
            let router = [None, Some(Setting::Off), Some(Setting::On)][skill_count];
            let lock = Lock { production, budget, router, ..Lock::new(skills, left_out.collect()) };
            let text = lock.to_yaml();
            proptest::prop_assert_eq!(Lock::parse(text.as_bytes()).unwrap(), lock);
        }
    }
}
