//! Says how rollouts stand: their steps so far, and what their guards make of the log.

use std::collections::BTreeSet;

use lockmount_accesslog::analysis::{self, Facts, Filter, Guard, Settings, Stage, Step};
use lockmount_accesslog::{ExposedSession, Log, Time};
use lockmount_intake::sandbox::may_be_script;
use lockmount_skill::{Digest, Origin, missing_paths};
use lockmount_store::rollout::{EVERYONE, Rollout, RolloutState};
use lockmount_store::{Store, Timestamp, Version};
use serde::Serialize;

use super::Which;
use crate::error::Result;
use crate::home::Context;
use crate::ops::log;
use crate::text::some_of;

/// For how many days a rollout that has ended is still listed, unless its skill is named.
const RECENT_DAYS: u32 = 30;

/// How one rollout stands.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// The rollout's id, which the log has as that of a trial.
    pub id: String,
    /// The skill's name.
    pub name: String,
    /// Its origin.
    pub origin: Origin,
    /// The label of the version that is rolled out.
    pub label: String,
    /// That version's digest.
    pub digest: Digest,
    /// The label of the version that the channel had at the start.
    pub usual_label: String,
    /// The channel.
    pub channel: String,
    /// The share of each stage, in percent.
    pub stages: Vec<u8>,
    /// The widest share that it has reached.
    pub share: u8,
    /// Whether it runs, or how it has ended.
    pub state: RolloutState,
    /// When it was started.
    pub started: Timestamp,
    /// When it took its last step.
    pub changed: Timestamp,
    /// Who took that step.
    pub actor: String,
    /// Why it was taken.
    pub reason: String,
    /// What the next `step` would do, as things are. It is `None` if no step will change the rollout.
    pub next: Option<Next>,
    /// Why it would do that, or what harm has shown since a promotion that no step will undo.
    pub why: String,
    /// What each guard has found.
    pub guards: Vec<Guard>,
    /// If it was stopped, the sessions that had the version.
    pub sessions: Option<Vec<ExposedSession>>,
}

impl Status {
    /// Returns whether a share of new sessions gets the version.
    pub fn is_running(&self) -> bool {
        self.state == RolloutState::Running
    }
}

/// What a step would do to a running rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Next {
    /// Go to the next stage, or after the last one promote the version.
    Advance,
    /// Wait for more sessions or outcomes.
    Wait,
    /// End the rollout.
    RollBack,
    /// Nothing, until a person advances or aborts it.
    NeedsPerson,
}

/// Lists the rollouts that run or have ended lately, or all those of a skill. It asks no remote.
#[tracing::instrument(level = "debug", name = "rollout_status", skip_all)]
pub fn status(cx: &Context, which: &Which) -> Result<Vec<Status>> {
    let store = cx.home.store()?;
    let rollouts = which.shown(&store)?;
    Evidence::read(cx, &store, &rollouts)?.statuses(&rollouts)
}

/// Says how `rollouts` stand after a decision. That decision holds even if the log cannot be read, so
/// the statuses then lack their guards.
pub(super) fn after_decision(
    cx: &Context,
    store: &Store,
    rollouts: &[Rollout],
) -> Result<Vec<Status>> {
    let judged = Evidence::read(cx, store, rollouts).and_then(|read| read.statuses(rollouts));
    judged.or_else(|error| {
        cx.notices.warn(error.context("the guards and the sessions are not known"));
        let versions = known_versions(store)?;
        Ok(rollouts.iter().map(|rollout| unjudged(rollout, &versions)).collect())
    })
}

/// Returns whether a rollout runs, or has ended lately.
pub(super) fn is_recent(rollout: &Rollout) -> bool {
    rollout.is_running() || time(rollout.changed) >= Time::now().days_before(RECENT_DAYS)
}

/// Returns whether a step may still change a rollout. Outcomes that arrive late can show harm after its
/// promotion.
pub(super) fn is_watched(rollout: &Rollout) -> bool {
    let is_promoted = rollout.state == RolloutState::Complete && rollout.has_own_promotion;
    rollout.is_running() || (is_promoted && is_recent(rollout))
}

/// Lists the files that a version's text names and that it lacks, unless `usual` lacked them too.
fn lost_files(store: &Store, version: &Version, usual: Option<&Version>) -> Vec<String> {
    let missing = |version: &Version| {
        let trusted = store.trusted_version(version).ok()?;
        let body = trusted.frontmatter(store.blobs()).ok()?.body;
        Some(missing_paths(&body, trusted.manifest.files().iter().map(|file| file.path.as_str())))
    };
    let earlier = usual.and_then(missing).unwrap_or_default();
    let lost = missing(version).into_iter().flatten().filter(|path| !earlier.contains(path));
    Vec::from_iter(BTreeSet::from_iter(lost))
}

/// Returns the earliest start that a session of any of `rollouts` can have. A host's clock may be
/// behind the publisher's.
pub(super) fn earliest_session<'a>(
    rollouts: impl IntoIterator<Item = &'a Rollout>,
) -> Option<Time> {
    rollouts.into_iter().map(|rollout| time(rollout.started).days_before(1)).min()
}

/// Lists every version that the home has heard of, with its files or without.
pub(super) fn known_versions(store: &Store) -> Result<Vec<Version>> {
    Ok([store.versions()?, store.collected_versions()?].concat())
}

/// Finds the version of a rollout's skill that has `digest`.
pub(super) fn find<'a>(
    versions: &'a [Version],
    rollout: &Rollout,
    digest: Digest,
) -> Option<&'a Version> {
    versions
        .iter()
        .find(|version| version.digest == digest && version.origin == rollout.plan.origin)
}

/// What the home knows of some rollouts' sessions, read once.
pub(super) struct Evidence<'a> {
    store: &'a Store,
    versions: Vec<Version>,
    log: Log,
    facts: Facts,
    settings: Settings,
}

impl<'a> Evidence<'a> {
    /// Reads the sessions since the first of `rollouts` began.
    pub fn read(cx: &Context, store: &'a Store, rollouts: &[Rollout]) -> Result<Self> {
        let log = log::open(cx)?;
        let facts = match earliest_session(rollouts) {
            since @ Some(_) => log.summaries().all_facts(&Filter { since, ..Filter::default() })?,
            None => Facts::default(),
        };
        let settings = cx.home.analysis()?;
        Ok(Self { store, versions: known_versions(store)?, log, facts, settings })
    }

    pub fn statuses(&self, rollouts: &[Rollout]) -> Result<Vec<Status>> {
        rollouts.iter().map(|rollout| self.status(rollout)).collect()
    }

    pub fn status(&self, rollout: &Rollout) -> Result<Status> {
        let version = find(&self.versions, rollout, rollout.digest);
        let mut status = unjudged(rollout, &self.versions);
        status.guards = self.guards(rollout, version);
        match rollout.state {
            RolloutState::Running => {
                let (next, why) = next_step(&status.guards, self.obstacle(rollout, version));
                status.next = Some(next);
                status.why = why;
            }
            RolloutState::RolledBack | RolloutState::Aborted => {
                status.sessions = Some(self.log.history().treated(&rollout.plan.id)?);
            }
            RolloutState::Complete => {
                if let Step::RollBack(harm) = Step::of(&status.guards) {
                    status.next = is_watched(rollout).then_some(Next::RollBack);
                    status.why = harm;
                }
            }
        }
        Ok(status)
    }

    /// Says why no number of sessions could clear a rollout's version, if that is so.
    fn obstacle(&self, rollout: &Rollout, version: Option<&Version>) -> Option<String> {
        let version = version?;
        if !version.is_allowed() {
            let state = version.standing.state.explained();
            return Some(format!("no session gets the version while it is {state}"));
        }
        // A run of a script that is not there is in no record, and so fails no guard.
        let lost =
            lost_files(self.store, version, find(&self.versions, rollout, rollout.plan.usual));
        (!lost.is_empty())
            .then(|| format!("its text names files that it lacks: {}", some_of(&lost)))
    }

    fn guards(&self, rollout: &Rollout, version: Option<&Version>) -> Vec<Guard> {
        // Without the version's manifest it is not known that it has no scripts.
        let trusted = version.and_then(|version| self.store.trusted_version(version).ok());
        let stage = Stage {
            trial: &rollout.plan.id,
            origin: &rollout.plan.origin,
            share: rollout.share.into(),
            next_share: rollout.next_share().unwrap_or(EVERYONE).into(),
            has_scripts: trusted.is_none_or(|own| own.manifest.files().iter().any(may_be_script)),
            since: time(rollout.stage_started),
            now: Time::now(),
        };
        let mut guards = analysis::guards(&self.facts, &stage, &self.settings);
        if !rollout.is_running() {
            for guard in &mut guards {
                guard.more_sessions_needed = None;
                guard.decides_by = None;
            }
        }
        guards
    }
}

/// Says what a step would do to a running rollout, and why.
fn next_step(guards: &[Guard], obstacle: Option<String>) -> (Next, String) {
    match (Step::of(guards), obstacle) {
        (Step::RollBack(reason), _) => (Next::RollBack, reason),
        (_, Some(obstacle)) => (Next::NeedsPerson, obstacle),
        (Step::LeaveToPerson(reason), None) => (Next::NeedsPerson, reason),
        (Step::Wait, None) => (Next::Wait, "harm is not ruled out yet".into()),
        (Step::Advance, None) => (Next::Advance, "every guard is clear".into()),
    }
}

/// Returns as much of a rollout's status as the store knows.
fn unjudged(rollout: &Rollout, versions: &[Version]) -> Status {
    let Rollout { plan, .. } = rollout;
    let usual = find(versions, rollout, plan.usual);
    Status {
        id: plan.id.clone(),
        name: rollout.name.clone(),
        origin: plan.origin.clone(),
        label: rollout.label.clone(),
        digest: rollout.digest,
        usual_label: usual.map_or_else(|| plan.usual.short(), |usual| usual.label.clone()),
        channel: plan.channel.clone(),
        stages: plan.stages.clone(),
        share: rollout.share,
        state: rollout.state,
        started: rollout.started,
        changed: rollout.changed,
        actor: rollout.actor.clone(),
        reason: rollout.reason.clone(),
        next: None,
        why: String::new(),
        guards: Vec::new(),
        sessions: None,
    }
}

fn time(timestamp: Timestamp) -> Time {
    Time(jiff::Timestamp::from(timestamp).as_microsecond())
}
