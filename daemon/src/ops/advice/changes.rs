//! Finds, for the report, what operators have rolled out and revoked.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use lockmount_accesslog::analysis::{Facts, Filter};
use lockmount_accesslog::{Outlook, Revocation, RolloutNews, RolloutStage, Time};
use lockmount_skill::{Digest, State};
use lockmount_store::rollout::{Rollout, RolloutState};
use lockmount_store::{Decision, Store, Timestamp};

use crate::error::Result;
use crate::home::Context;
use crate::ops::rollouts::{self, Next, Status, Which};

fn time_of(timestamp: &Timestamp) -> Time {
    Time(timestamp.microseconds())
}

fn is_in_period(time: Time, filter: &Filter) -> bool {
    filter.since.is_none_or(|since| since <= time) && filter.until.is_none_or(|until| time < until)
}

/// Lists the rollouts that ran at some time in the period of `filter`, as they stand now. Those that
/// still run come first, and then those that failed.
pub(super) fn rollouts(cx: &Context, store: &Store, filter: &Filter) -> Result<Vec<RolloutNews>> {
    let mut rollouts = store.rollouts()?;
    rollouts.retain(|rollout| {
        let has_begun = filter.until.is_none_or(|until| time_of(&rollout.started) < until);
        let has_changed = filter.since.is_none_or(|since| since <= time_of(&rollout.changed));
        has_begun && (rollout.is_running() || has_changed)
    });
    rollouts.sort_by_key(|rollout| (stage_of(rollout), Reverse(rollout.changed)));
    // The guards look at all of a rollout's sessions, and not only at those that `filter` takes.
    let mut outlooks = HashMap::new();
    if rollouts.iter().any(Rollout::is_running) {
        for status in rollouts::status(cx, &Which::default())? {
            outlooks.extend(outlook_of(&status).map(|outlook| (status.id, outlook)));
        }
    }
    let news = rollouts.into_iter().map(|rollout| RolloutNews {
        outlook: outlooks.remove(&rollout.plan.id),
        stage: stage_of(&rollout),
        id: rollout.plan.id,
        skill: rollout.name,
        version: rollout.label,
        channel: rollout.plan.channel,
        share: rollout.share,
        reason: rollout.reason,
    });
    Ok(news.collect())
}

fn outlook_of(status: &Status) -> Option<Outlook> {
    Some(match status.next? {
        Next::Advance => Outlook::Advance,
        Next::Wait => {
            Outlook::Wait(status.guards.iter().filter_map(|guard| guard.decides_by).max())
        }
        Next::RollBack => Outlook::RollBack(status.why.clone()),
        Next::NeedsPerson => Outlook::NeedsPerson(status.why.clone()),
    })
}

fn stage_of(rollout: &Rollout) -> RolloutStage {
    match rollout.state {
        RolloutState::Running => RolloutStage::Running,
        RolloutState::RolledBack => RolloutStage::RolledBack,
        RolloutState::Aborted => RolloutStage::Aborted,
        RolloutState::Complete => RolloutStage::Complete,
    }
}

/// Lists what was taken out of service in the period of `filter`, the latest first.
///
/// A version that was held or blocked without ever having been allowed or offered, as many imports
/// are, was never in service.
pub(super) fn revocations(
    store: &Store,
    facts: &Facts,
    filter: &Filter,
) -> Result<Vec<Revocation>> {
    let mut decisions = store.decisions(None)?;
    decisions.retain(|decision| decision.about.is_none() && decision.channel.is_none());
    decisions.sort_by_key(|decision| time_of(&decision.time));
    let offers = facts.offered_versions();
    let mut allowed = HashSet::new();
    let mut latest = HashMap::<Digest, &Decision>::new();
    for decision in &decisions {
        let digest = decision.digest;
        if decision.state == State::Allowed {
            allowed.insert(digest);
        } else if decision.state.is_revoked()
            && is_in_period(time_of(&decision.time), filter)
            && (allowed.contains(&digest) || offers.has(&digest))
        {
            latest.insert(digest, decision);
        }
    }

    // One command can revoke many versions of a skill, and that is one piece of news.
    let mut alike = BTreeMap::<_, Vec<&Decision>>::new();
    for decision in latest.into_values() {
        let name = decision.name.as_ref().map(ToString::to_string);
        let name = name.unwrap_or_else(|| "version".into());
        let is_undone = store.state(&decision.digest)? == Some(State::Allowed);
        let day = time_of(&decision.time).date();
        let key = (name, is_undone, day, decision.state.to_string(), &decision.reason);
        alike.entry(key).or_default().push(decision);
    }
    let mut revocations = Vec::new();
    for ((skill, is_undone, ..), decisions) in alike {
        let Some(last) = decisions.iter().max_by_key(|decision| time_of(&decision.time)) else {
            continue;
        };
        let label = |decision: &&Decision| {
            decision.label.clone().unwrap_or_else(|| decision.digest.short())
        };
        let mut versions = Vec::from_iter(decisions.iter().map(label));
        versions.sort();
        revocations.push(Revocation {
            skill,
            versions,
            state: last.state,
            time: time_of(&last.time),
            reason: last.reason.clone(),
            is_undone,
            sessions: offers.sessions_with_any(decisions.iter().map(|decision| &decision.digest)),
        });
    }
    revocations.sort_by_key(|revocation| (revocation.is_undone, Reverse(revocation.time)));
    Ok(revocations)
}
