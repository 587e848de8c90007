//! Judges many skills at once, by several outcomes.
//!
//! Among enough useless skills, some would pass a test at 95% by luck. So the 5% chance of an error
//! is divided evenly between all the comparisons (Bonferroni's method). That holds however they
//! depend on each other, as those do that share sessions.

mod futility;
#[cfg(test)]
mod simulation;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use lockmount_skill::Origin;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

pub(crate) use self::futility::ruling_out_benefit;
use super::index::Offers;
use super::lift::{ERROR, association, offer_effects};
use super::{Comparison, Direction, Estimate, Facts, Settings, Use};
use crate::outcome::{self, COUNTED, DURATION, MERGED, SAFETY_FLAGS};

/// The most outcomes that are judged unasked, if nobody has said which way any is better.
const MAX_UNDIRECTED_OUTCOMES: usize = 3;

/// What an eval measured of one version, on the same cases as of its baseline.
#[derive(Clone, Debug)]
pub struct EvalLift {
    /// The skill's name.
    pub skill: String,
    /// Its origin.
    pub origin: Origin,
    /// The version's label.
    pub version: String,
    /// The label of the version that it was compared with. With `None`, the baseline had no such
    /// skill.
    pub baseline: Option<String>,
    /// The agent that ran the cases.
    pub agent: String,
    /// How many cases there were.
    pub cases: usize,
    /// How many runs of both arms did not break.
    pub runs: usize,
    /// The difference of the pass rates, with the normal approximation of its 95% interval.
    pub estimate: Estimate,
}

/// What one comparison says of one skill.
#[derive(Clone, Debug)]
pub(crate) struct Finding<'a> {
    pub skill: &'a str,
    pub origin: &'a Origin,
    pub source: Source<'a>,
    /// The difference, with an interval that allows for the other findings.
    pub estimate: Option<Estimate>,
    pub verdict: Verdict,
}

/// Where a finding comes from.
#[derive(Clone, Debug)]
pub(crate) enum Source<'a> {
    /// Sessions, compared by an outcome: those of a trial, or those of an association.
    Sessions {
        outcome: &'a str,
        comparison: Box<Comparison>,
    },
    Eval(&'a EvalLift),
}

/// How the side with the skill, or with its other version, did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Better,
    Worse,
    /// The sides differ, and nobody has said which way the outcome is better.
    Different,
    /// The difference may be chance.
    Unclear,
    /// There are too few sessions for an estimate.
    TooEarly,
}

impl Verdict {
    fn of(estimate: Option<Estimate>, direction: Option<Direction>) -> Self {
        let Some(Estimate { low, high, .. }) = estimate else { return Self::TooEarly };
        let is_higher = low > 0.0;
        let is_lower = high < 0.0;
        match direction {
            _ if !is_higher && !is_lower => Self::Unclear,
            None => Self::Different,
            Some(Direction::Higher) if is_higher => Self::Better,
            Some(Direction::Lower) if is_lower => Self::Better,
            Some(_) => Self::Worse,
        }
    }

    /// Returns whether chance has been ruled out.
    pub fn is_clear(self) -> bool {
        matches!(self, Self::Better | Self::Worse | Self::Different)
    }
}

impl<'a> Finding<'a> {
    /// Returns the labels of the tried version and of the usual one, if it compares two versions.
    /// Otherwise it compares having the skill with not having it.
    pub fn versions(&self) -> Option<(&str, &str)> {
        match &self.source {
            Source::Sessions { comparison, .. } => {
                comparison.version.as_deref().zip(comparison.usual_version.as_deref())
            }
            Source::Eval(eval) => Some((&eval.version, eval.baseline.as_deref()?)),
        }
    }

    /// Returns the id of the trial that it comes from, if it does.
    pub fn trial(&self) -> Option<&str> {
        match &self.source {
            Source::Sessions { comparison, .. } => comparison.trial.as_deref(),
            Source::Eval(_) => None,
        }
    }

    /// Returns whether it comes from real sessions, and not from an eval's.
    pub fn is_of_sessions(&self) -> bool {
        matches!(self.source, Source::Sessions { .. })
    }

    fn of_sessions(
        (skill, origin): (&'a str, &'a Origin),
        outcome: &'a str,
        comparison: Comparison,
        settings: &Settings,
    ) -> Self {
        let estimate = comparison.estimate;
        let verdict = Verdict::of(estimate, settings.direction(outcome));
        let source = Source::Sessions { outcome, comparison: Box::new(comparison) };
        Self { skill, origin, source, estimate, verdict }
    }

    fn of_eval(eval: &'a EvalLift, comparisons: usize) -> Self {
        let error_rate = ERROR / comparisons as f64;
        // Each case has a mean in each arm. With one run of a case, the eval's variance is already
        // the cautious one of all shuffles.
        let degrees_of_freedom = eval.runs.saturating_sub(eval.cases.saturating_mul(2));
        let degrees_of_freedom = degrees_of_freedom.max(eval.cases).max(1);
        let Estimate { difference, low, high } =
            widened(eval.estimate, degrees_of_freedom as f64, error_rate);
        let estimate = Some(Estimate { difference, low: low.max(-1.0), high: high.min(1.0) });
        Self {
            skill: &eval.skill,
            origin: &eval.origin,
            source: Source::Eval(eval),
            estimate,
            verdict: Verdict::of(estimate, Some(Direction::Higher)),
        }
    }
}

/// Turns a normal 95% interval into Student's interval at `error_rate`.
///
/// The normal approximation is too hopeful far out in the tails, where a divided error rate lies.
fn widened(estimate: Estimate, degrees_of_freedom: f64, error_rate: f64) -> Estimate {
    let Estimate { difference, low, high } = estimate;
    // One end may have been cut off at the limit of a share.
    let margin = (high - difference).max(difference - low);
    let standard_error = margin / Normal::standard().inverse_cdf(0.975);
    let quantile = StudentsT::new(0.0, 1.0, degrees_of_freedom.min(1e4))
        .map_or(f64::MAX, |student| student.inverse_cdf(1.0 - error_rate / 2.0));
    let margin = standard_error * quantile;
    Estimate { difference, low: difference - margin, high: difference + margin }
}

/// Judges each trial by each of `outcomes`, and then each eval. These findings show causes.
pub(crate) fn effects<'a>(
    facts: &'a Facts,
    outcomes: &'a [String],
    evals: &'a [EvalLift],
    settings: &Settings,
) -> Vec<Finding<'a>> {
    let names: BTreeMap<&Origin, &str> =
        facts.arms().map(|arm| (&arm.origin, arm.skill.as_str())).collect();
    let comparisons = facts.trial_count() * outcomes.len() + evals.len();

    let mut findings = Vec::new();
    for (origin, skill) in names {
        for outcome in outcomes {
            for comparison in offer_effects(facts, origin, None, outcome) {
                let comparison = comparison.among(comparisons);
                findings.push(Finding::of_sessions((skill, origin), outcome, comparison, settings));
            }
        }
    }
    findings.extend(evals.iter().map(|eval| Finding::of_eval(eval, comparisons)));
    findings
}

/// Compares, for each of `skills` that has enough of both, the sessions that loaded it with those
/// that did not. These findings show no cause.
pub(crate) fn associations<'a>(
    facts: &Facts,
    skills: &'a [Use],
    outcome: &'a str,
    settings: &Settings,
) -> Vec<Finding<'a>> {
    let offers = Offers::among(facts, &facts.sessions);
    let mut findings = Vec::new();
    for row in skills {
        let Some((skill, origin)) = row.group.skill().zip(row.group.origin()) else { continue };
        let comparison = association(&offers, origin, None, outcome).among(skills.len());
        if comparison.estimate.is_some() {
            let subject = (skill.as_str(), origin);
            findings.push(Finding::of_sessions(subject, outcome, comparison, settings));
        }
    }
    findings
}

/// Chooses the outcomes to judge skills by, the most telling first.
///
/// They are the recorded ones whose better direction is known, or else a few other recorded ones,
/// or else the duration. `merged` comes first, then other true-or-false outcomes, and among equals
/// the one that most sessions have. One with no settled value follows those, and the safety flags are
/// added last, since they say nothing of how the work turned out.
pub fn usual_outcomes(facts: &Facts, settings: &Settings) -> Vec<String> {
    #[derive(Default)]
    struct Seen {
        has_numbers: bool,
        sessions: u64,
    }
    let mut seen = BTreeMap::<&str, Seen>::new();
    for outcome in facts.sessions.iter().flat_map(|session| &session.outcomes) {
        let seen = seen.entry(&outcome.key).or_default();
        seen.has_numbers |= outcome.value != 0.0 && outcome.value != 1.0;
        seen.sessions += 1;
    }
    for outcome in facts.sessions.iter().flat_map(|session| &session.unsettled) {
        seen.entry(&outcome.key).or_default();
    }
    let safety_flags = seen.remove(SAFETY_FLAGS).map(|_| SAFETY_FLAGS);
    let mut keys: Vec<&str> = seen.keys().copied().collect();
    // Nearly every session has the hooks' counts, which say little of how the work turned out.
    let is_configured =
        |key: &str| settings.directions.keys().any(|name| outcome::key(name) == key);
    keys.retain(|key| !COUNTED.contains(key) || is_configured(key));
    keys.sort_by_key(|key| {
        let Seen { has_numbers, sessions } = seen[key];
        (sessions == 0, *key != MERGED, has_numbers, Reverse(sessions))
    });
    let (directed, mut others): (Vec<_>, Vec<_>) =
        keys.into_iter().partition(|key| settings.direction(key).is_some());
    others.truncate(MAX_UNDIRECTED_OUTCOMES);
    let chosen = [directed, others].into_iter().find(|keys| !keys.is_empty());
    chosen
        .unwrap_or_else(|| vec![DURATION])
        .into_iter()
        .chain(safety_flags)
        .map(String::from)
        .collect()
}
