//! Suggests stopping a hand-written trial whose version does harm, by the guards of a rollout.

use lockmount_skill::Origin;

use super::{RecentUse, Subject, Suggestion, SuggestionKind};
use crate::Time;
use crate::analysis::guards::guards_among;
use crate::analysis::index::TrialKey;
use crate::analysis::{Stage, Step};

/// A trial that has had no session for this many days is taken to be over.
const QUIET_DAYS: u32 = 14;

pub(super) fn harmful_versions(recent: &RecentUse, now: Time) -> Vec<Suggestion> {
    let facts = recent.facts;
    let mut all = Vec::new();
    for origin in facts.tried_origins().into_iter().filter(|origin| may_be_tried(recent, origin)) {
        let trials = facts.trials_of(origin);
        for (TrialKey { trial, tried, .. }, arms) in &trials {
            // A trial of offering a skill at all is a matter for `retire` and `fix-script`.
            let Some(tried) = tried else { continue };
            let (Some((first, _)), Some((last, arm))) = (arms.first(), arms.last()) else {
                continue;
            };
            let is_superseded = (trials.values().filter_map(|other| other.first()))
                .any(|(session, _)| session.started > last.started);
            if is_superseded || last.started < now.days_before(QUIET_DAYS) {
                continue;
            }
            let stage = Stage {
                trial,
                origin,
                share: arm.share,
                next_share: 100.0,
                has_scripts: true,
                since: first.started,
                now,
            };
            let guards = guards_among(facts, arms.clone(), &stage, recent.settings);
            let Step::RollBack(reason) = Step::of(&guards) else { continue };
            let label = facts.label_in_trial(tried);
            let evidence = format!("{label} does harm in trial {trial}: {reason}");
            let change = format!("take the trial out of its set, or yank {label}");
            let subject = Subject { name: arm.skill.as_str(), origin, basis: tried.to_string() };
            let suggestion = subject.suggest(SuggestionKind::StopTrial, trial, evidence, change);
            all.push(Suggestion { weight: arms.len() as u64, ..suggestion });
        }
    }
    all
}

/// Returns whether a set may still be offering a version of the skill on trial. A home that only
/// collects has no sets, and so cannot tell.
fn may_be_tried(recent: &RecentUse, origin: &Origin) -> bool {
    let mut tried_versions =
        recent.entries_of(origin).filter_map(|(_, entry)| entry.tried.as_ref());
    recent.entries_of(origin).next().is_none()
        || tried_versions.any(|version| !version.state.is_revoked())
}
