//! Suggests retiring the skills that nobody uses any more, or that a trial shows not to help.
//!
//! A skill is retired in two steps. It is first made name-only, and is removed once it has been
//! offered that way to enough sessions.

use std::collections::HashSet;

use lockmount_skill::{Activation, Origin, Pin};

use super::{Edit, RecentUse, Subject, Suggestion, SuggestionKind};
use crate::analysis::lift::offer_effects;
use crate::analysis::uses::used_origins;
use crate::analysis::{By, OfferedSkill};
use crate::outcome;

/// Why a skill should go.
struct Grounds<'a> {
    skill: &'a OfferedSkill,
    /// How many sessions the evidence rests on.
    sessions: u64,
    evidence: String,
}

pub(super) fn retirements(recent: &RecentUse) -> Vec<Suggestion> {
    let mut all = unused(recent);
    for origin in recent.facts.tried_origins() {
        all.extend(recent.skills.get(origin).and_then(|skill| useless_in_trial(recent, skill)));
    }
    let name_only_uses = recent.uses(&|item| item.is_name_only, &[By::Skill]);
    let long_name_only: HashSet<&Origin> = name_only_uses
        .iter()
        .filter(|row| row.chances() >= recent.thresholds.never_loaded_sessions)
        .filter_map(|row| row.group.origin())
        .collect();
    all.into_iter().filter_map(|grounds| next_step(recent, grounds, &long_name_only)).collect()
}

/// Finds the skills that were offered before the period, and that no session loaded, read or ran
/// during it.
fn unused<'a>(recent: &'a RecentUse) -> Vec<Grounds<'a>> {
    let facts = recent.facts;
    let earlier = facts.sessions.iter().filter(|session| session.started < recent.since);
    let earlier_menus: HashSet<usize> = earlier.map(|session| session.menu).collect();
    let earlier_items = earlier_menus.into_iter().flat_map(|menu| &facts.menus[menu]);
    let offered_earlier: HashSet<&Origin> = earlier_items.map(|item| &item.origin).collect();
    let used = used_origins(facts, recent.sessions());

    let days = recent.thresholds.retire_days;
    let mut all = Vec::new();
    for row in recent.uses(&|_| true, &[By::Skill]) {
        let Some(skill) = recent.skill_of(&row) else { continue };
        let sessions = row.wholly_observed();
        if offered_earlier.contains(&skill.origin)
            && !used.contains(&skill.origin)
            && sessions >= recent.thresholds.never_loaded_sessions
        {
            let evidence = format!(
                "no version was loaded, read or run in {days} days, in {sessions} observed sessions"
            );
            all.push(Grounds { skill, sessions, evidence });
        }
    }
    all
}

/// Finds whether a trial of offering the skill's current version rules out a benefit on one of the
/// configured outcomes, and shows a benefit on none.
fn useless_in_trial<'a>(recent: &RecentUse, skill: &'a OfferedSkill) -> Option<Grounds<'a>> {
    let digest = skill.digest.to_string();
    let mut grounds = None;
    for (name, direction) in &recent.settings.directions {
        let outcome = outcome::key(name);
        let effects = offer_effects(recent.facts, &skill.origin, Some(Pin(&digest)), &outcome);
        // A trial of one version against another says nothing of doing without the skill.
        for effect in effects.into_iter().filter(|effect| effect.version.is_none()) {
            let effect = match recent.settings.trials_together {
                0 | 1 => effect,
                trials => effect.among(trials * recent.settings.directions.len()),
            };
            let Some(benefit) = effect.benefit(*direction) else { continue };
            if benefit.worst > 0.0 {
                return None;
            } else if grounds.is_none() && benefit.worst < 0.0 && benefit.best <= 0.0 {
                let evidence = format!(
                    "in trial {}, offering it changed {outcome} by {}",
                    effect.trial.as_deref().unwrap_or_default(),
                    effect.in_words()
                );
                let sessions = effect.with.sessions + effect.without.sessions;
                grounds = Some(Grounds { skill, sessions, evidence });
            }
        }
    }
    grounds
}

/// Suggests the next step in retiring a skill, unless its entries are name-only and need more time.
///
/// `long_name_only` has the skills that have been offered as name-only to enough sessions.
fn next_step(
    recent: &RecentUse,
    grounds: Grounds,
    long_name_only: &HashSet<&Origin>,
) -> Option<Suggestion> {
    let origin = &grounds.skill.origin;
    let edits = recent.edits(origin, |activation| match activation {
        Activation::NameOnly => long_name_only.contains(origin).then_some(Edit::Remove),
        Activation::Manual => Some(Edit::Remove),
        Activation::Auto | Activation::Preload | Activation::Off => {
            Some(Edit::Activation(Activation::NameOnly))
        }
    });
    let entries = || recent.entries_of(origin).map(|(_, entry)| entry);
    let change = if entries().any(|entry| entry.is_tried) {
        "end its trial, make it name-only, and remove it if nobody misses it"
    } else if edits.is_empty() && entries().next().is_some() {
        return None;
    } else if !edits.is_empty() && edits.iter().all(|change| change.edit == Edit::Remove) {
        "take it out of its sets"
    } else {
        "make it name-only, and remove it if nobody misses it"
    };
    let subject = Subject::from(grounds.skill);
    let suggestion = subject.suggest(SuggestionKind::Retire, "", grounds.evidence, change);
    Some(Suggestion { weight: grounds.sessions, edits, ..suggestion })
}
