//! Advances a rollout or stops it: by its guards, or because a person says so.

use std::thread;
use std::time::{Duration, Instant};

use lockmount_skill::Digest;
use lockmount_store::rollout::{Rollout, StepKind};
use lockmount_store::{Store, Version};

use super::status::{
    Evidence, Next, Status, after_decision, earliest_session, find, is_recent, is_watched,
    known_versions,
};
use super::{Roles, Rollouts, Which, title};
use crate::error::{Error, Result};
use crate::home::Context;
use crate::notice::{Level, Notice};
use crate::ops::propagate::{Change, propagate};
use crate::ops::records::collect::collect;
use crate::ops::remotes::{self, NamedFor};

/// A person's decision on one running rollout.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// The rollout.
    pub which: Which,
    /// Why, for the record.
    pub reason: String,
}

/// Collects the fleet's sessions, and then has each rollout's guards advance it, hold it or roll it back.
///
/// If the remote cannot be read, it rolls back on what the home knows, and advances nothing.
#[tracing::instrument(level = "debug", name = "step_rollouts", skip_all)]
pub fn step(cx: &Context, which: &Which) -> Result<Rollouts> {
    remotes::pull_first(cx);
    let caught_up = remotes::catch_up(cx, &[], NamedFor::Rollout);
    // An earlier rollback may have found the remote down.
    let mut is_complete =
        !caught_up.has_unpushed_steps || propagate(cx, Change::Stopped)?.is_complete;
    let store = cx.home.store()?;
    let roles = Roles::of(&store)?;
    let shown = which.shown(&store)?;
    let (watched, others): (Vec<_>, Vec<_>) = (shown.iter().filter(|own| is_watched(own)))
        .partition(|rollout| roles.may_steer(&rollout.plan.origin));
    if let (None, Some(other)) = (watched.first(), others.iter().find(|own| own.is_running())) {
        roles.ensure_may_steer(&other.plan.origin, &other.name)?;
    }
    let is_informed = collect_sessions(cx, &store, &watched) && caught_up.is_current;
    is_complete &= is_informed;

    let evidence = Evidence::read(cx, &store, &shown)?;
    let mut cleared = Vec::new();
    let mut has_stopped = false;
    for rollout in watched {
        let Status { next, why, .. } = evidence.status(rollout)?;
        match next {
            Some(Next::RollBack) => {
                let actor = cx.actor.as_str();
                has_stopped |= store.stop_rollout(rollout, StepKind::RolledBack, actor, &why)?;
            }
            Some(Next::Advance) if is_informed => cleared.push((rollout, why)),
            Some(Next::Advance) => cx.notices.warn(format_args!(
                "{} is not advanced without the remote's latest decisions and records",
                title(rollout)
            )),
            Some(Next::Wait | Next::NeedsPerson) | None => {}
        }
    }
    // The rollbacks go out first, so that no other step can hold them up.
    if has_stopped {
        is_complete &= propagate(cx, Change::Stopped)?.is_complete;
    }
    let mut advanced = Vec::new();
    for (rollout, why) in cleared {
        advanced.extend(take_next_step(cx, &store, rollout, &why)?);
    }
    if !advanced.is_empty() {
        is_complete &= propagate(cx, Change::Approved(&advanced))?.is_complete;
    }
    is_complete &= tidy_up(cx, &store, which, &roles)?;
    Ok(Rollouts { statuses: evidence.statuses(&which.shown(&store)?)?, is_complete })
}

/// Steps again and again, and reports each round. A round that fails is only a warning.
///
/// It ends once no rollout of a named skill is running. With no skill it waits for new rollouts.
pub fn watch(
    cx: &Context,
    which: &Which,
    interval: Duration,
    on_round: &mut dyn FnMut(&[Status]) -> Result<()>,
) -> Result<()> {
    let mut is_first = true;
    loop {
        let started = Instant::now();
        match step(cx, which) {
            Ok(Rollouts { statuses, is_complete }) => {
                on_round(&statuses)?;
                if which.skill.is_some() && is_complete && !statuses.iter().any(Status::is_running)
                {
                    return Ok(());
                }
            }
            // A mistake in the command or the settings would fail every round.
            Err(error) if is_first => return Err(error),
            Err(error) => cx.notices.warn(error),
        }
        is_first = false;
        thread::sleep(interval.saturating_sub(started.elapsed()));
    }
}

/// Takes a rollout to its next stage, or promotes its version, whatever the guards say.
#[tracing::instrument(level = "debug", name = "advance_rollout", skip_all)]
pub fn advance(cx: &Context, verdict: &Verdict) -> Result<Rollouts> {
    if verdict.reason.trim().is_empty() {
        return Err(Error::invalid("overruling the guards needs a reason"));
    }
    decide(cx, verdict, |store, rollout| {
        let advanced = take_next_step(cx, store, rollout, &verdict.reason)?;
        let advanced = advanced.ok_or_else(|| changed_meanwhile(rollout))?;
        Ok(propagate(cx, Change::Approved(&[advanced]))?.is_complete)
    })
}

/// Ends a rollout, so that new sessions get the channel's version again.
#[tracing::instrument(level = "debug", name = "abort_rollout", skip_all)]
pub fn abort(cx: &Context, verdict: &Verdict) -> Result<Rollouts> {
    decide(cx, verdict, |store, rollout| {
        if !store.stop_rollout(rollout, StepKind::Aborted, cx.actor.as_str(), &verdict.reason)? {
            return Err(changed_meanwhile(rollout));
        }
        Ok(propagate(cx, Change::Stopped)?.is_complete)
    })
}

/// Finds the rollout that a person means, and has `act` change it. That returns whether every remote
/// has the change.
fn decide(
    cx: &Context,
    verdict: &Verdict,
    act: impl FnOnce(&Store, &Rollout) -> Result<bool>,
) -> Result<Rollouts> {
    remotes::pull_first(cx);
    remotes::catch_up(cx, &[], NamedFor::Rollout);
    let store = cx.home.store()?;
    let roles = Roles::of(&store)?;
    let rollout = verdict.which.only_running(&store)?;
    roles.ensure_may_steer(&rollout.plan.origin, &rollout.name)?;
    let is_complete = act(&store, &rollout)? & tidy_up(cx, &store, &verdict.which, &roles)?;
    let mut changed = store.rollouts()?;
    changed.retain(|now| now.plan == rollout.plan);
    Ok(Rollouts { statuses: after_decision(cx, &store, &changed)?, is_complete })
}

fn changed_meanwhile(rollout: &Rollout) -> Error {
    Error::conflict(format!("the rollout of {} has changed meanwhile", title(rollout)))
        .with_hint("`lockmount rollout status` says how it stands")
}

/// Brings in the sessions that hosts have shipped. Returns false if the remote could not be read.
fn collect_sessions(cx: &Context, store: &Store, watched: &[&Rollout]) -> bool {
    let since @ Some(_) = earliest_session(watched.iter().copied()) else { return true };
    let collected = remotes::has_any(&cx.home, store)
        .and_then(|has_remote| has_remote.then(|| collect(cx, None, since)).transpose());
    // A batch that is forged or damaged has its own notice, and must not stall every rollout.
    collected
        .inspect_err(|error| cx.notices.error(format_args!("nothing is collected: {error}")))
        .is_ok()
}

/// Advances a rollout, and returns its version, or `None` if another process was quicker.
fn take_next_step(
    cx: &Context,
    store: &Store,
    rollout: &Rollout,
    reason: &str,
) -> Result<Option<Version>> {
    let version = version_at(store, rollout, rollout.digest)?;
    let has_advanced = store.advance_rollout(rollout, &version, cx.actor.as_str(), reason)?;
    Ok(has_advanced.then_some(version))
}

/// Returns the version of a rollout's skill that has `digest`. The home need not have its files.
fn version_at(store: &Store, rollout: &Rollout, digest: Digest) -> Result<Version> {
    find(&known_versions(store)?, rollout, digest).cloned().ok_or_else(|| {
        let message = format!("this home lacks version {} of {}", digest.short(), rollout.name);
        Error::not_found(message).with_hint("run `lockmount pull`")
    })
}

/// Records the end of each rollout that another decision has ended, and takes back the promotion of
/// each that was stopped after it. Returns whether that is done, here and at every remote.
fn tidy_up(cx: &Context, store: &Store, which: &Which, roles: &Roles) -> Result<bool> {
    let actor = cx.actor.as_str();
    let mut has_changed = false;
    let mut is_tidy = true;
    for rollout in which.rollouts(store)?.iter().filter(|own| roles.may_steer(&own.plan.origin)) {
        if rollout.lacks_last_step && is_recent(rollout) {
            store.close_rollout(rollout, actor)?;
            has_changed = true;
        }
        if rollout.is_wrongly_promoted() {
            let usual = version_at(store, rollout, rollout.plan.usual)?;
            let reason = format!("{} was stopped after its promotion", title(rollout));
            if !usual.is_allowed() {
                let message = format!("{reason}, and {} cannot take its place", usual.label);
                let notice = Notice::new(Level::Error, message);
                cx.notices.send(notice.with_hint("yank the version, and promote another"));
                is_tidy = false;
                continue;
            }
            store.promote(&usual, &rollout.plan.channel, actor, &reason)?;
            cx.notices.warn(format_args!("{reason}, so the channel is back at {}", usual.label));
            has_changed = true;
        }
    }
    let is_pushed = !has_changed || propagate(cx, Change::Stopped)?.is_complete;
    Ok(is_tidy && is_pushed)
}
