//! Events, which say what a session's accesses mean.

use std::fmt;

use lockmount_skill::SKILL_FILE;
use serde::{Deserialize, Serialize};

use crate::{Access, Egress, Start, Time};

/// What kind of thing an event is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// The model was told that the skill exists.
    SkillListed,
    /// The skill's body went to the model.
    SkillLoaded,
    /// The agent read another of the skill's files, outside a sweep.
    SkillFileRead,
    /// One of the skill's scripts ran.
    SkillScriptRun,
    /// A name that is not in the lock was asked for.
    SkillRequestedMissing,
    /// The version was taken from the running session.
    SkillRevoked,
    /// The session's lock was replaced.
    LockRefreshed,
}

/// How an event is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// The harness said so.
    Reported,
    /// The mount saw it, and it can mean nothing else.
    Observed,
    /// A rule has read the accesses that way.
    Inferred,
}

/// Who or what asked for a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// The model chose the skill.
    Model,
    /// A person invoked the skill.
    Person,
    /// The harness says that another skill caused the load.
    Nested,
    /// The skill was given at the start, because the work requires it.
    PlanItem,
    /// The skill was given unasked: at the start because that is its activation, or to an agent
    /// whose definition lists it. Only the second kind is [`Evidence::Reported`].
    Preload,
    /// Nothing shows who asked.
    Unknown,
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One thing that a session did with its skills. Its fields are the columns of the `event` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// When it happened.
    pub time: Time,
    /// What happened.
    pub kind: EventKind,
    /// How that is known.
    pub evidence: Evidence,
    /// The offer that it is about, unless the skill is outside the lock.
    pub slot: Option<usize>,
    /// The name that was asked for, where there is no slot. It need not be a valid skill name.
    pub name: Option<String>,
    /// The file, relative to its skill.
    pub path: Option<String>,
    /// Who asked for a load.
    pub trigger: Option<Trigger>,
    /// The number of its conversation within the session, from 1, where that is known.
    pub conversation: Option<u32>,
    /// The number of the person's prompt in that conversation, from 1, where a hook shows prompts.
    pub turn: Option<u32>,
    /// The estimated tokens that a listing or a load sent.
    pub tokens: Option<u64>,
    /// The code that a script ended with.
    pub exit_code: Option<i32>,
    /// How long a script ran.
    pub duration_ms: Option<u64>,
    /// The hosts that a script looked up or sent to. It is `None` unless that was observed.
    pub egress: Option<Vec<Egress>>,
    /// For a load that the model chose, whether a person stopped the turn soon after it, and the
    /// skill was not used again. It is `None` unless both would have been seen.
    pub abandoned: Option<bool>,
    /// Whether a load may be of another of its skill's versions than the one in `slot`.
    pub is_version_unknown: bool,
    /// For a listing, the skill's place among the router's choices, from 1.
    pub rank: Option<u32>,
}

impl Event {
    /// Returns an event with the time, the skill and the path of `access`.
    pub(crate) fn new(kind: EventKind, evidence: Evidence, access: &Access) -> Self {
        Self {
            time: access.time,
            kind,
            evidence,
            slot: access.slot,
            name: access.name.clone(),
            path: access.path.clone(),
            trigger: None,
            conversation: None,
            turn: None,
            tokens: None,
            exit_code: None,
            duration_ms: None,
            egress: None,
            abandoned: None,
            is_version_unknown: false,
            rank: None,
        }
    }

    /// Returns the load of the skill that `access` is about.
    pub(crate) fn load(
        start: &Start,
        evidence: Evidence,
        trigger: Trigger,
        access: &Access,
    ) -> Self {
        let offer = access.slot.and_then(|slot| start.offers.get(slot));
        let is_required = trigger == Trigger::Preload
            && evidence != Evidence::Reported
            && offer.is_some_and(|offer| offer.required);
        Self {
            path: access.slot.map(|_| SKILL_FILE.into()),
            trigger: Some(if is_required { Trigger::PlanItem } else { trigger }),
            tokens: offer.map(|offer| offer.body_tokens),
            ..Self::new(EventKind::SkillLoaded, evidence, access)
        }
    }

    /// Makes this a load of another version of its skill.
    pub(crate) fn move_load_to(&mut self, start: &Start, slot: usize) {
        self.slot = Some(slot);
        // A repeat sent no body, whichever version it was of.
        if self.tokens.is_some_and(|tokens| tokens > 0) {
            self.tokens = start.offers.get(slot).map(|offer| offer.body_tokens);
        }
    }

    pub(crate) fn is_load(&self) -> bool {
        self.kind == EventKind::SkillLoaded
    }
}
