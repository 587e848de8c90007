//! Rollouts: a version that a growing share of a channel's sessions get, before it is promoted.
//!
//! A rollout is nothing but its [`Step`]s, each of which is a decision. Two homes can pool their
//! steps in any order: the widest share holds, and a step that stops the rollout beats all others.
//!
//! A rollout builds on one promotion of its channel. So any later promotion ends it, even one whose
//! maker did not know of it.

mod deciding;

use std::collections::HashMap;
use std::fmt;

use lockmount_skill::{Digest, Origin};
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::ruling::Ruling;

/// The share at which every session gets the version.
pub const EVERYONE: u8 = 100;

/// What a step does to its rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    /// The first stage begins.
    Started,
    /// A later stage begins.
    Advanced,
    /// The version is promoted.
    Completed,
    /// A guard has shown harm.
    RolledBack,
    /// It ends for another reason.
    Aborted,
}

impl StepKind {
    /// Returns whether the step takes the version from new sessions.
    pub fn is_stop(self) -> bool {
        matches!(self, Self::RolledBack | Self::Aborted)
    }

    /// Returns the state in which the step leaves its rollout.
    fn state(self) -> RolloutState {
        match self {
            Self::Started | Self::Advanced => RolloutState::Running,
            Self::Completed => RolloutState::Complete,
            Self::RolledBack => RolloutState::RolledBack,
            Self::Aborted => RolloutState::Aborted,
        }
    }
}

/// What stays the same through all steps of a rollout.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Plan {
    /// The id, which the log has as that of a trial.
    pub id: String,
    /// The skill.
    pub origin: Origin,
    /// The channel whose sessions take part.
    pub channel: String,
    /// The id of the channel's last promotion at the start.
    pub follows: String,
    /// The version of that promotion.
    pub usual: Digest,
    /// The share of each stage, in percent.
    pub stages: Vec<u8>,
}

/// One step of a rollout. The decision that holds it names the version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The rollout's plan. Every step has it, since an index may have shed the first.
    #[serde(flatten)]
    pub plan: Plan,
    /// What the step does.
    pub step: StepKind,
    /// The percentage of sessions that get the version from now on, or that did until a stop.
    pub share: u8,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { plan: Plan { channel, .. }, share, .. } = self;
        match self.step {
            StepKind::Started | StepKind::Advanced => write!(f, "offered to {share}% of {channel}"),
            StepKind::Completed => write!(f, "rolled out to {channel}"),
            StepKind::RolledBack => write!(f, "rolled back at {share}% of {channel}"),
            StepKind::Aborted => write!(f, "aborted at {share}% of {channel}"),
        }
    }
}

/// Where a rollout stands. Of two states that different homes have given it, the later variant holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RolloutState {
    /// A share of new sessions gets the version.
    Running,
    /// The version was promoted.
    Complete,
    /// It was ended by a person, a promotion or a revocation.
    Aborted,
    /// A guard has shown harm.
    RolledBack,
}

impl fmt::Display for RolloutState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What the steps of one rollout add up to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rollout {
    /// Its skill, its channel and its stages.
    pub plan: Plan,
    /// The version that it offers.
    pub digest: Digest,
    /// That version's name, or its origin in a home that has never had it.
    pub name: String,
    /// That version's label, or the start of its digest in such a home.
    pub label: String,
    /// Where it stands.
    pub state: RolloutState,
    /// The widest share that it has reached.
    pub share: u8,
    /// When it was started.
    pub started: Timestamp,
    /// When it reached that share.
    pub stage_started: Timestamp,
    /// When it last changed.
    pub changed: Timestamp,
    /// Who made that change.
    pub actor: String,
    /// Why it was made.
    pub reason: String,
    /// Whether another decision has ended it, and no step of its own says so yet.
    pub lacks_last_step: bool,
    /// Whether its channel's latest promotion is the one that it made after its last stage.
    pub has_own_promotion: bool,
    /// When a step promoted its version, if one did.
    completed: Option<Timestamp>,
}

impl Rollout {
    /// Returns whether a share of new sessions gets its version.
    pub fn is_running(&self) -> bool {
        self.state == RolloutState::Running
    }

    /// Returns whether it has been stopped, and its channel still has the promotion that it made.
    pub fn is_wrongly_promoted(&self) -> bool {
        self.has_own_promotion && self.state > RolloutState::Complete
    }

    /// Returns the share of the next stage, or `None` if the promotion comes next.
    pub fn next_share(&self) -> Option<u8> {
        self.plan.stages.iter().copied().find(|share| *share > self.share)
    }

    fn of_first_step(ruling: &Ruling, step: &Step) -> Self {
        Self {
            plan: step.plan.clone(),
            digest: ruling.digest,
            name: step.plan.origin.to_string(),
            label: ruling.digest.short(),
            state: RolloutState::Running,
            share: 0,
            started: ruling.time,
            stage_started: ruling.time,
            changed: ruling.time,
            actor: String::new(),
            reason: String::new(),
            lacks_last_step: false,
            has_own_promotion: false,
            completed: None,
        }
    }

    fn take_in(&mut self, ruling: &Ruling, step: &Step) {
        let share = step.share.min(EVERYONE);
        let state = step.step.state();
        let is_awaited_end = self.lacks_last_step && state != RolloutState::Running;
        if is_awaited_end || (state, share) > (self.state, self.share) {
            self.lacks_last_step = false;
            self.change_by(ruling, state, ruling.reason.clone());
        }
        if share > self.share {
            self.share = share;
            self.stage_started = ruling.time;
        }
        if step.step == StepKind::Completed {
            self.completed = Some(ruling.time);
        }
    }

    fn change_by(&mut self, ruling: &Ruling, state: RolloutState, reason: String) {
        self.state = state;
        self.changed = ruling.time;
        self.actor = ruling.actor.clone();
        self.reason = reason;
    }

    /// Ends a running rollout by a `ruling` that is none of its steps.
    fn end_by(&mut self, ruling: &Ruling, state: RolloutState, reason: String) {
        if self.is_running() {
            self.change_by(ruling, state, reason);
            self.lacks_last_step = true;
        }
    }

    /// Takes in the latest promotion of the rollout's channel.
    pub(crate) fn note_promotion(&mut self, latest: &Ruling) {
        let is_of_own_version = latest.digest == self.digest;
        self.has_own_promotion = is_of_own_version && self.completed == Some(latest.time);
        if latest.id != self.plan.follows {
            let (kind, reason) = ending_by_promotion(is_of_own_version);
            self.end_by(latest, kind.state(), reason.into());
        }
    }

    /// Takes in a block or a yank of the rollout's version. To allow it again resumes nothing.
    pub(crate) fn note_revocation(&mut self, revocation: &Ruling) {
        if revocation.time >= self.started {
            let Ruling { state, reason, .. } = revocation;
            let why = if reason.is_empty() { String::new() } else { format!(": {reason}") };
            self.end_by(revocation, RolloutState::Aborted, format!("the version was {state}{why}"));
        }
    }
}

/// Returns how a promotion that is no step of a rollout ends that rollout, and why.
fn ending_by_promotion(is_of_its_version: bool) -> (StepKind, &'static str) {
    if is_of_its_version {
        (StepKind::Completed, "its version was promoted")
    } else {
        (StepKind::Aborted, "another version was promoted")
    }
}

/// Adds up the steps among `rulings`, and lists the rollouts in the order of their starts.
///
/// If two homes have each started a rollout on one promotion, the later ends the earlier.
pub(crate) fn from_steps<'a>(rulings: impl IntoIterator<Item = &'a Ruling>) -> Vec<Rollout> {
    let mut steps: Vec<_> =
        rulings.into_iter().filter_map(|ruling| Some((ruling, ruling.step()?))).collect();
    steps.sort_by_key(|(ruling, _)| (ruling.time, &ruling.id));

    let mut rollouts: Vec<Rollout> = Vec::new();
    // The whole plan is the key, so a key cannot reach outside its scope by taking another's id.
    let mut places = HashMap::new();
    let mut latest_on_promotion = HashMap::new();
    for (ruling, step @ Step { plan, .. }) in steps {
        let place = *places.entry((plan, ruling.digest)).or_insert(rollouts.len());
        if place == rollouts.len() {
            let promotion = (&plan.origin, &plan.channel, &plan.follows);
            if let Some(earlier) = latest_on_promotion.insert(promotion, place) {
                let reason = "a later rollout took its place".into();
                rollouts[earlier].end_by(ruling, RolloutState::Aborted, reason);
            }
            rollouts.push(Rollout::of_first_step(ruling, step));
        }
        rollouts[place].take_in(ruling, step);
    }
    rollouts
}
