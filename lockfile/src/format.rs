//! The lock file. The same skills always give the same bytes.

use lockmount_store::yaml::{self, Problem};
use lockmount_store::{Digest, Origin, SkillName, Version};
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
#[non_exhaustive]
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
#[non_exhaustive]
pub struct LeftOut {
    pub name: String,
    pub digest: Option<Digest>,
    pub set: Option<String>,
    pub reason: String,
}

/// How a skill is put before the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Activation {
    /// Its name and description are listed, and the model decides.
    Auto,
    NameOnly,
    /// Hidden from the model, and there for a person.
    Manual,
    /// Its whole text is given at the start.
    Preload,
    Off,
}

/// What chose a skill. A later one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Layer {
    Organization,
    Project,
    Role,
    Agent,
    Harness,
    PlanItem,
    /// A folder given for this session.
    Session,
    Required,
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
        let Self { production, budget, skills, left_out, .. } = parsed?;
        let lock = Self { production, budget, ..Self::new(skills, left_out) };
        match lock.skills.windows(2).find(|pair| pair[0].name == pair[1].name) {
            Some(pair) => Err(LockError::RepeatedName(pair[0].name.clone())),
            None => Ok(lock),
        }
    }

    /// Written by hand, not by a serializer: a lock's digest must not move with a library's taste
    /// in quoting. Every free text is quoted, so no reader takes `no` or `1.10` for anything else.
    pub fn to_yaml(&self) -> String {
        let quoted = |text: Option<&str>| text.map(yaml::quote);
        let named = |name: &Option<SkillName>| quoted(name.as_ref().map(SkillName::as_str));
        let mut text = format!("version: {FORMAT}\n");
        text.extend(self.production.then_some("production: true\n"));
        text.extend(self.budget.map(|budget| format!("budget: {budget}\n")));
        text += if self.skills.is_empty() { "skills: []\n" } else { "skills:\n" };
        for skill in &self.skills {
            let when = Vec::from_iter(skill.when.iter().map(|glob| yaml::quote(glob))).join(", ");
            text += &item(
                skill.name.as_str(),
                &[
                    ("origin", quoted(Some(skill.origin.as_str()))),
                    ("digest", Some(skill.digest.to_string())),
                    ("label", quoted(Some(&skill.label))),
                    ("activation", Some(skill.activation.to_string())),
                    ("layer", Some(skill.layer.to_string())),
                    ("set", quoted(skill.set.as_deref())),
                    ("alias_of", named(&skill.alias_of)),
                    ("extends", named(&skill.extends)),
                    ("required", skill.required.then(|| "true".into())),
                    ("when", (!when.is_empty()).then(|| format!("[{when}]"))),
                    ("repository", quoted(skill.repository.as_deref())),
                ],
            );
        }
        text.extend(self.left_out.first().map(|_| "left_out:\n"));
        for out in &self.left_out {
            text += &item(
                &out.name,
                &[
                    ("digest", out.digest.map(|digest| digest.to_string())),
                    ("set", quoted(out.set.as_deref())),
                    ("reason", quoted(Some(&out.reason))),
                ],
            );
        }
        text
    }

    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    pub fn skills(&self) -> &[Locked] {
        &self.skills
    }
}

fn item(name: &str, fields: &[(&str, Option<String>)]) -> String {
    let lines =
        fields.iter().filter_map(|(key, value)| Some(format!("    {key}: {}\n", value.as_ref()?)));
    format!("  - name: {}\n{}", yaml::quote(name), String::from_iter(lines))
}

impl std::fmt::Display for Layer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
