//! Puts a guard's values on the scale that the tests need, from 0 for the best to 1 for the worst.

use super::GuardKind;
use super::measures::{Measure, Observation, Value};
use crate::analysis::Direction;
use crate::analysis::sequence::Draw;

/// The margin of a true or false outcome that has none in the settings.
const RATE_MARGIN: f64 = 0.1;

/// The margin of a number that has none in the settings, as a part of the controls' mean or of
/// their standard deviation, whichever is greater.
const RELATIVE_MARGIN: f64 = 0.25;

/// A number's scale spans at least this many margins. Otherwise a few sessions that happen to be
/// alike would seem to prove that none can be worse.
const MIN_MARGINS: f64 = 4.0;

/// The most extreme value at each end is pulled in to the next, and one more for this many values.
const VALUES_PER_OUTLIER: usize = 200;

/// The range of a guard's values, and its margin.
pub(super) struct Scale {
    best: f64,
    /// The worst value less the best, which is negative if higher is better.
    span: f64,
    pub is_rate: bool,
    /// The margin in the guard's own unit.
    pub margin: f64,
}

impl Scale {
    pub fn of(measure: &Measure) -> Self {
        let known = || measure.observations.iter().filter_map(Observation::known);
        let is_rate = match measure.kind {
            GuardKind::ScriptFailures | GuardKind::SafetyFlags => true,
            GuardKind::Tokens | GuardKind::Cost => false,
            GuardKind::Outcome => {
                known().all(|value| value == 0.0 || value == 1.0)
                    && measure.margin.is_none_or(|margin| margin < 1.0)
            }
        };
        let (low, high) = if is_rate { (0.0, 1.0) } else { usual_range(known().collect()) };
        let margin = match measure.margin {
            Some(margin) => margin,
            None if is_rate => RATE_MARGIN,
            None => relative_margin(measure, low, high),
        };
        let width = if is_rate { 1.0 } else { (high - low).max(MIN_MARGINS * margin) };
        let width = width.min(f64::MAX);
        match measure.better {
            Direction::Lower => Self { best: low, span: width, is_rate, margin },
            Direction::Higher => Self { best: high, span: -width, is_rate, margin },
        }
    }

    /// Returns the distance from the best value to the worst, in the guard's own unit.
    pub fn width(&self) -> f64 {
        self.span.abs()
    }

    /// Returns the draws of the sessions that can be compared, on this scale.
    pub fn draws<'a>(&self, observations: impl IntoIterator<Item = &'a Observation>) -> Vec<Draw> {
        let randomised = observations.into_iter().filter(|session| session.is_randomised());
        let draws = randomised.filter_map(|&Observation { chance, is_treated, value, .. }| {
            let value = match value {
                Value::Known(value) => Some(((value - self.best) / self.span).clamp(0.0, 1.0)),
                Value::Pending => None,
                Value::Missing | Value::Unused => return None,
            };
            Some(Draw { chance, is_treated, value })
        });
        draws.collect()
    }
}

/// Returns the least and the greatest of `values`, leaving out the outliers at each end.
fn usual_range(mut values: Vec<f64>) -> (f64, f64) {
    let Some(last) = values.len().checked_sub(1) else { return (0.0, 0.0) };
    let outliers = (1 + values.len() / VALUES_PER_OUTLIER).min(last / 2);
    let low = *values.select_nth_unstable_by(outliers, f64::total_cmp).1;
    let high = *values.select_nth_unstable_by(last - outliers, f64::total_cmp).1;
    (low, high)
}

/// Returns the margin that follows from the controls' values, each kept from `low` to `high`.
fn relative_margin(measure: &Measure, low: f64, high: f64) -> f64 {
    let controls = measure.observations.iter().filter(|session| !session.is_treated);
    let values: Vec<f64> =
        controls.filter_map(Observation::known).map(|value| value.clamp(low, high)).collect();
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    let margin = RELATIVE_MARGIN * mean.abs().max(variance.sqrt());
    // Controls that are all zero give no unit, so the outcome is taken for a count of rare events.
    if margin.is_normal() { margin } else { RATE_MARGIN }
}
