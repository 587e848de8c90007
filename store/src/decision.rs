//! What people have decided, in the forms that callers read.

use lockmount_skill::{Digest, Origin, Routes, SkillName, State};
use serde::Serialize;

use crate::Timestamp;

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
    /// Who made it.
    pub actor: String,
    /// Why it was made.
    pub reason: String,
    /// What it lets an imported version do unasked.
    pub grants: Routes,
    /// An id that is the same in every home that has the decision.
    pub id: String,
    /// Whether it was made in another home.
    pub pulled: bool,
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
}
