//! What people have decided, in the forms that callers read.

use std::fmt;

use lockmount_skill::{Digest, Origin, Routes, SkillName, State};
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::rollout::Step;

/// One line of the append-only record of decisions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Decision {
    /// When it was made, by the clock of the host that made it.
    pub time: Timestamp,
    /// The skill's name, or `None` on a host that was told of the decision but not sent the version.
    pub name: Option<SkillName>,
    /// The version's label, which is `None` whenever the name is.
    pub label: Option<String>,
    /// The digest that it is about.
    pub digest: Digest,
    /// The state that it gives that digest.
    pub state: State,
    /// The channel, if this is a promotion.
    pub channel: Option<String>,
    /// What it records, if that is neither a version's state nor a promotion.
    pub about: Option<About>,
    /// The step, if it is about a rollout.
    pub rollout: Option<Step>,
    /// Who made it, by their own account.
    pub actor: String,
    /// The host on which it was made, or `None` if an earlier release made it.
    pub host: Option<String>,
    /// The id of the key of the home in which it was made, or `None` if an earlier release made it.
    pub key: Option<String>,
    /// Why it was made.
    pub reason: String,
    /// What it lets an imported version do unasked.
    pub grants: Routes,
    /// An id that is the same in every home that has the decision.
    pub id: String,
    /// Whether it was made in another home.
    pub pulled: bool,
}

impl Decision {
    /// Returns one word for what it does: the state that it gives, or else `promoted`, `rollout`,
    /// `set`, `policy` or `purge`.
    pub fn action(&self) -> String {
        match (&self.about, &self.channel) {
            (Some(About::Set(_)), _) => "set".into(),
            (Some(about), _) => about.to_string(),
            (None, Some(_)) => "promoted".into(),
            (None, None) => self.state.to_string(),
        }
    }

    /// Returns whether its digest is that of a version, which that of a set or a policy is not.
    pub fn is_of_version(&self) -> bool {
        matches!(self.about, None | Some(About::Purge | About::Rollout))
    }

    /// Returns the name of the set whose change it records, if it records one.
    pub fn set(&self) -> Option<&str> {
        match &self.about {
            Some(About::Set(name)) => Some(name),
            _ => None,
        }
    }
}

/// What a decision records, if it gives no version a state. It is written as `set:NAME`, `policy`,
/// `purge` or `rollout`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum About {
    /// The set with this name was published, changed or removed.
    Set(String),
    /// The fleet's policy was published, changed or removed.
    Policy,
    /// Something was erased.
    Purge,
    /// A rollout has taken a step.
    Rollout,
    /// A kind that only a later release knows. It is kept and passed on as it is.
    Unknown(String),
}

impl fmt::Display for About {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(name) => write!(f, "set:{name}"),
            Self::Policy => f.write_str("policy"),
            Self::Purge => f.write_str("purge"),
            Self::Rollout => f.write_str("rollout"),
            Self::Unknown(text) => f.write_str(text),
        }
    }
}

impl From<String> for About {
    fn from(text: String) -> Self {
        match (text.as_str(), text.strip_prefix("set:")) {
            (_, Some(name)) => Self::Set(name.into()),
            ("policy", None) => Self::Policy,
            ("purge", None) => Self::Purge,
            ("rollout", None) => Self::Rollout,
            (_, None) => Self::Unknown(text),
        }
    }
}

impl From<About> for String {
    fn from(about: About) -> Self {
        about.to_string()
    }
}

/// A move of a skill's channel to a version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Promotion {
    /// The skill.
    pub origin: Origin,
    /// The channel.
    pub channel: String,
    /// The version that the channel was moved to.
    pub digest: Digest,
    /// What a running rollout offers in that version's place. Only a channel's last promotion has one.
    pub canary: Option<Canary>,
}

/// The version that a running rollout gives to a share of a channel's sessions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Canary {
    /// The rollout's id.
    pub id: String,
    /// The version.
    pub digest: Digest,
    /// The percentage of sessions that get it.
    pub share: u8,
}
