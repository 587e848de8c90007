//! Estimates the difference between two groups, with its interval.

use std::collections::BTreeMap;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::sequence::{Draw, Sequence};

/// The fewest sessions that each side needs. With fewer, an interval would claim more than it
/// knows.
pub(super) const MIN_SESSIONS: u64 = 10;

/// The outcomes of the sessions on one side of a comparison.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Sample {
    /// How many sessions have the outcome.
    pub sessions: u64,
    /// How many sessions lack it.
    pub missing: u64,
    /// The mean of the values, if there are any.
    pub mean: Option<f64>,
    /// The sum of the squared distances from the mean, as Welford's algorithm keeps it.
    #[serde(skip)]
    squares: f64,
    /// Whether any value is neither 0 nor 1.
    #[serde(skip)]
    has_numbers: bool,
}

impl Sample {
    fn add(&mut self, value: Option<f64>) {
        let Some(value) = value else {
            self.missing += 1;
            return;
        };
        self.sessions += 1;
        let old_mean = self.mean.unwrap_or(0.0);
        let mean = old_mean + (value - old_mean) / self.sessions as f64;
        self.squares += (value - old_mean) * (value - mean);
        self.mean = Some(mean);
        self.has_numbers |= value != 0.0 && value != 1.0;
    }

    /// Returns whether the side has no session, with the outcome or without.
    pub(super) fn is_empty(&self) -> bool {
        self.sessions + self.missing == 0
    }

    /// Returns the variance of the mean.
    ///
    /// A share is taken as if it had one more true and one more false. Otherwise its variance would
    /// be zero whenever all the values are alike.
    fn variance_of_mean(&self, is_boolean: bool) -> f64 {
        let count = self.sessions as f64;
        let share = (self.mean.unwrap_or(0.0) * count + 1.0) / (count + 2.0);
        let variance = if is_boolean { share * (1.0 - share) } else { self.squares / count };
        variance / (count - 1.0)
    }
}

/// One of the two sides of a comparison.
#[derive(Clone, Copy)]
pub(super) enum Side {
    With,
    Without,
}

/// Two samples whose sessions are alike enough to be compared with each other.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stratum {
    pub with: Sample,
    pub without: Sample,
}

impl Stratum {
    /// Adds a session, which may lack the outcome.
    pub fn add(&mut self, side: Side, value: Option<f64>) {
        match side {
            Side::With => self.with.add(value),
            Side::Without => self.without.add(value),
        }
    }

    /// Returns whether both sides have enough values for a variance.
    pub fn is_usable(&self) -> bool {
        self.with.sessions >= 2 && self.without.sessions >= 2
    }

    /// Returns how much its difference counts among those of several strata.
    fn weight(&self) -> f64 {
        1.0 / (1.0 / self.with.sessions as f64 + 1.0 / self.without.sessions as f64)
    }

    /// Returns whether all the values are true or false.
    pub fn is_boolean(&self) -> bool {
        !self.with.has_numbers && !self.without.has_numbers
    }
}

/// A difference of two means, with its interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The difference.
    pub difference: f64,
    /// The lower end of the interval.
    pub low: f64,
    /// The upper end of the interval.
    pub high: f64,
}

/// Estimates the mean of `with` less that of `without`, unless there are too few sessions.
///
/// The difference is taken within each stratum and weighted by its size. The interval is Welch's,
/// which misses with the chance `error` if it is looked at once.
pub(super) fn difference(strata: &[Stratum], error: f64) -> Option<Estimate> {
    let is_boolean = strata.iter().all(Stratum::is_boolean);
    let usable: Vec<Stratum> = strata.iter().copied().filter(Stratum::is_usable).collect();
    if smaller_side(&usable) < MIN_SESSIONS {
        return None;
    }
    let mut total_weight = 0.0;
    let mut weighted_sum = 0.0;
    let mut variance = 0.0;
    // The denominator of the Welch–Satterthwaite equation for the degrees of freedom.
    let mut denominator = 0.0;
    for stratum @ Stratum { with, without } in usable {
        let weight = stratum.weight();
        total_weight += weight;
        weighted_sum += weight * (with.mean.unwrap_or(0.0) - without.mean.unwrap_or(0.0));
        for sample in [with, without] {
            let part = weight * weight * sample.variance_of_mean(is_boolean);
            variance += part;
            denominator += part * part / (sample.sessions - 1) as f64;
        }
    }
    let degrees_of_freedom = (variance * variance / denominator).min(1e4);
    // With no variance there are no degrees of freedom, and the interval is a point.
    let distribution = StudentsT::new(0.0, 1.0, degrees_of_freedom).ok().filter(|_| variance > 0.0);
    let quantile =
        distribution.map_or(0.0, |distribution| distribution.inverse_cdf(1.0 - error / 2.0));
    let margin = quantile * variance.sqrt() / total_weight;
    let difference = weighted_sum / total_weight;
    let limit = if is_boolean { 1.0 } else { f64::MAX };
    Some(Estimate {
        difference,
        low: (difference - margin).max(-limit),
        high: (difference + margin).min(limit),
    })
}

/// Returns the treated mean less the controls', weighted over the shares as [`difference`] does,
/// unless no share has a value in both arms.
pub(super) fn difference_of_draws(draws: &[Draw]) -> Option<f64> {
    let mut strata = BTreeMap::<u64, Stratum>::new();
    for run in draws.chunk_by(|left, right| left.chance == right.chance) {
        let stratum = strata.entry(run[0].chance.to_bits()).or_default();
        for draw in run {
            stratum.add(if draw.is_treated { Side::With } else { Side::Without }, draw.value);
        }
    }
    let mut total_weight = 0.0;
    let mut weighted_sum = 0.0;
    for stratum in strata.values() {
        if let Some((with, without)) = stratum.with.mean.zip(stratum.without.mean) {
            total_weight += stratum.weight();
            weighted_sum += stratum.weight() * (with - without);
        }
    }
    (total_weight > 0.0).then(|| weighted_sum / total_weight)
}

/// The evidence of a trial, which gives an interval that may be looked at again and again.
#[derive(Clone, Debug)]
pub(super) struct AnyTime {
    rise: Sequence,
    fall: Sequence,
    /// The distance from the least value to the greatest.
    width: f64,
}

impl AnyTime {
    /// Takes draws in the order of their sessions' starts. Their values may be on any scale.
    pub fn of(draws: &[Draw], is_boolean: bool) -> Self {
        let values = || draws.iter().filter_map(|draw| draw.value);
        let least = if is_boolean { 0.0 } else { values().fold(f64::MAX, f64::min) };
        let greatest = if is_boolean { 1.0 } else { values().fold(f64::MIN, f64::max) };
        let width = (greatest - least).clamp(f64::MIN_POSITIVE, f64::MAX);
        let scaled = draws.iter().filter_map(|draw| {
            Some(Draw { value: Some(((draw.value? - least) / width).min(1.0)), ..*draw })
        });
        Self {
            rise: Sequence::of(scaled.clone()),
            fall: Sequence::of(scaled.map(Draw::flipped)),
            width: if greatest > least { width } else { 0.0 },
        }
    }

    /// Returns `difference` with an interval whose chance of ever missing is `error`.
    pub fn around(&self, difference: f64, error: f64) -> Estimate {
        let low = self.rise.lower_bound(error / 2.0) * self.width;
        let high = -self.fall.lower_bound(error / 2.0) * self.width;
        // Adding zero turns a negative zero into a plain one.
        Estimate { difference, low: low.min(difference) + 0.0, high: high.max(difference) + 0.0 }
    }
}

/// Returns about how many more sessions an estimate needs, if the smaller side goes on growing at
/// the rate that it has so far.
pub(super) fn more_sessions_needed(strata: &[Stratum]) -> u64 {
    let samples = strata.iter().flat_map(|stratum| [stratum.with, stratum.without]);
    let all: u64 = samples.map(|sample| sample.sessions + sample.missing).sum();
    let smaller = smaller_side(strata);
    (MIN_SESSIONS.saturating_sub(smaller).max(1) * (all + 2)).div_ceil(smaller + 1)
}

/// Returns how many values there are on the side that has fewer.
fn smaller_side(strata: &[Stratum]) -> u64 {
    let with: u64 = strata.iter().map(|stratum| stratum.with.sessions).sum();
    let without: u64 = strata.iter().map(|stratum| stratum.without.sessions).sum();
    with.min(without)
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Binomial, Discrete};

    use super::*;

    /// The coverage is worked out exactly, over every result that two groups can have.
    #[test]
    fn an_interval_for_shares_covers_the_truth_also_in_small_groups() {
        let results = |size: u64, share: f64| {
            (0..=size).map(move |trues| {
                let mut sample = Sample::default();
                for index in 0..size {
                    sample.add(Some(f64::from(index < trues)));
                }
                (sample, Binomial::new(share, size).unwrap().pmf(trues))
            })
        };
        for (size, other_size) in [(10, 10), (15, 35), (10, 60), (50, 50)] {
            for (share, other_share) in [(0.5, 0.5), (0.3, 0.3), (0.7, 0.4), (0.1, 0.1), (0.9, 0.6)]
            {
                let mut covered = 0.0;
                for (with, chance) in results(size, share) {
                    for (without, other_chance) in results(other_size, other_share) {
                        let Estimate { low, high, .. } =
                            difference(&[Stratum { with, without }], 0.05).unwrap();
                        covered += chance
                            * other_chance
                            * f64::from((low..=high).contains(&(share - other_share)));
                    }
                }
                assert!(
                    covered > 0.94,
                    "{covered} for {size}, {other_size}, {share}, {other_share}"
                );
            }
        }
    }
}
