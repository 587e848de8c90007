//! Tells a skill that is shown not to help from one that is only not shown to help.

use super::{Finding, Source, Verdict};
use crate::analysis::{Direction, Estimate, Settings};
use crate::outcome::{
    self, COUNTED, DURATION, EXIT_CODE, FIXES, HOURS_TO_MERGE, KEPT, REVERTED, SAFETY_FLAGS,
};

/// The gain in a rate that always matters: 10 points, which is also a guard's usual margin.
const RATE_MARGIN: f64 = 0.1;

/// A smaller gain in a rate matters if it spares this share of the controls' bad results.
const SHARE_OF_BAD_RESULTS: f64 = 0.25;

/// A gain in a number matters if it is this share of the controls' mean.
const SHARE_OF_MEAN: f64 = 0.1;

/// The fewest runs from which an eval in which no case varied says anything. With 30 in each arm, a
/// result that never came up has a rate below [`RATE_MARGIN`], by the rule of three.
const MIN_UNVARIED_RUNS: usize = 60;

/// The outcomes, besides the hooks' counts, that a useful skill may well leave as they are. They do
/// not say whether the work succeeded, or they describe only merged work.
const SIDE_OUTCOMES: [&str; 7] =
    [DURATION, EXIT_CODE, SAFETY_FLAGS, HOURS_TO_MERGE, KEPT, REVERTED, FIXES];

/// Returns a finding that rules out any benefit that matters, given all the `findings` of one skill
/// and the label of its current version.
///
/// One trial must rule it out by each of its outcomes, or else the evals on each agent. No finding
/// may show a benefit.
pub(crate) fn ruling_out_benefit<'a>(
    findings: &[&'a Finding<'a>],
    version: &str,
    settings: &Settings,
) -> Option<&'a Finding<'a>> {
    if findings.iter().any(|found| matches!(found.verdict, Verdict::Better | Verdict::Different)) {
        return None;
    }
    let mut deciding = findings.to_vec();
    deciding.retain(|finding| can_decide(finding, version, settings));
    // Those of one trial are adjacent then, and so are the evals, which have no trial.
    deciding.sort_by(|left, right| right.trial().cmp(&left.trial()));
    let mut experiments = deciding.chunk_by(|left, right| left.trial() == right.trial());
    let conclusive =
        experiments.find(|all| all.iter().all(|finding| rules_out_benefit(finding, settings)));
    conclusive.map(|all| all[0])
}

/// Returns whether a finding compares having `version` with having no such skill, by a measure that
/// the skill is there to improve.
fn can_decide(finding: &Finding, version: &str, settings: &Settings) -> bool {
    let Source::Sessions { outcome, comparison } = &finding.source else {
        return finding.versions().is_none();
    };
    let is_side_outcome = SIDE_OUTCOMES.contains(outcome) || COUNTED.contains(outcome);
    let is_configured = settings.directions.keys().any(|name| outcome::key(name) == *outcome);
    finding.versions().is_none()
        && comparison.usual_version.as_deref() == Some(version)
        && (is_configured || !is_side_outcome)
}

fn rules_out_benefit(finding: &Finding, settings: &Settings) -> bool {
    let Some(Estimate { low, high, .. }) = finding.estimate else { return false };
    if finding.verdict == Verdict::Worse {
        return true;
    }
    let (outcome, comparison) = match &finding.source {
        Source::Eval(eval) => {
            return high < RATE_MARGIN && (low < high || eval.runs >= MIN_UNVARIED_RUNS);
        }
        Source::Sessions { outcome, comparison } => (outcome, comparison),
    };
    let Some(usual) = comparison.without.mean else { return false };
    let (greatest_gain, bad_results) = match settings.direction(outcome) {
        Some(Direction::Higher) => (high, 1.0 - usual),
        Some(Direction::Lower) => (-low, usual),
        None => (high.max(-low), usual.min(1.0 - usual)),
    };
    let usual_margin = if comparison.is_boolean {
        RATE_MARGIN.min(SHARE_OF_BAD_RESULTS * bad_results)
    } else {
        SHARE_OF_MEAN * usual.abs()
    };
    greatest_gain < settings.guards.of(outcome).unwrap_or(usual_margin)
}
