//! Judges whether the version in a trial does harm, by tests that allow looking at any time.
//!
//! `measures` reads each guard's values from the sessions, `judge` gives the verdict by
//! their `scale`, and `forecast` says when a guard will decide. `docs/guards.md` has the method.

mod forecast;
mod guard;
mod judge;
mod measures;
mod scale;
#[cfg(test)]
mod simulation;

use lockmount_skill::Origin;

pub use self::guard::{ArmFigures, Guard, GuardKind, Verdict};
use super::facts::{SessionFacts, TrialArm};
use super::{Facts, Settings};
use crate::Time;

/// The greatest chance that any guard ever shows harm in a harmless version. The guards share it.
const FALSE_ALARM: f64 = 0.05;

/// The most that a margin is widened for a stage that leads to a small share.
const MAX_WIDENING: f64 = 4.0;

/// The stage that a rollout is at.
#[derive(Clone, Copy, Debug)]
pub struct Stage<'a> {
    /// The id of the rollout's trial, which is the same in all its stages.
    pub trial: &'a str,
    /// The skill's origin.
    pub origin: &'a Origin,
    /// The percentage of sessions that are treated.
    pub share: f64,
    /// The percentage that are treated once this stage has cleared. After the last, it is 100.
    pub next_share: f64,
    /// Whether the new version has any script.
    pub has_scripts: bool,
    /// When the stage began.
    pub since: Time,
    /// The time of this look.
    pub now: Time,
}

impl Stage<'_> {
    fn has_controls(&self) -> bool {
        self.share < 100.0
    }

    /// Returns how many times its margin a guard must rule out in this stage.
    ///
    /// Harm of four margins to a quarter of the sessions costs all of them one margin on average.
    /// The margin itself is ruled out before everyone gets the version.
    fn widening(&self) -> f64 {
        (100.0 / self.next_share).clamp(1.0, MAX_WIDENING)
    }
}

/// What a rollout should do now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Go on to the next stage, since every guard that applies is clear.
    Advance,
    /// Stay at this stage until there are more sessions or outcomes.
    Wait,
    /// End the rollout, for this reason.
    RollBack(String),
    /// Stay at this stage, which will not clear by itself as things are, for this reason.
    LeaveToPerson(String),
}

impl Step {
    /// Returns the step that a stage's guards call for.
    pub fn of(guards: &[Guard]) -> Self {
        let reasons = |verdicts: &[Verdict]| {
            let found = guards.iter().filter(|guard| verdicts.contains(&guard.verdict));
            let reasons: Vec<String> = found.map(Guard::reason).collect();
            (!reasons.is_empty()).then(|| reasons.join("; "))
        };
        if let Some(reason) = reasons(&[Verdict::Harm]) {
            Self::RollBack(reason)
        } else if let Some(reason) = reasons(&[Verdict::NoData, Verdict::TooLittleTraffic]) {
            Self::LeaveToPerson(reason)
        } else if guards.iter().any(|guard| guard.verdict == Verdict::Waiting) {
            Self::Wait
        } else {
            Self::Advance
        }
    }
}

/// Judges a stage by each guard: script failures, tokens, cost, safety flags, and then each
/// configured outcome.
///
/// `facts` must have the outcomes and arms of the sessions of all the rollout's stages.
pub fn guards(facts: &Facts, stage: &Stage, settings: &Settings) -> Vec<Guard> {
    let arms = facts.arms_of(stage.origin).filter(|(_, arm)| arm.trial == stage.trial);
    guards_among(facts, arms.collect(), stage, settings)
}

/// Does [`guards`] for these sessions of a trial.
pub(super) fn guards_among(
    facts: &Facts,
    mut arms: Vec<(&SessionFacts, &TrialArm)>,
    stage: &Stage,
    settings: &Settings,
) -> Vec<Guard> {
    arms.sort_by_key(|(session, _)| session.started);
    let measures = measures::all(facts, &arms, stage, settings);
    // A guard that does not apply yet may come to, so each has its part from the start.
    let error = FALSE_ALARM / (measures.len() * settings.trials_together.max(1)) as f64;
    let judged = measures.iter().map(|measure| judge::judge(measure, stage, error, settings));
    judged.collect()
}
