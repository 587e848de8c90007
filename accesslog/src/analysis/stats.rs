//! A difference between two groups, with its 95% interval.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// With fewer in either group, an interval would claim more than it knows.
const LEAST: u64 = 10;

/// One group's outcomes.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Sample {
    /// Sessions that have the outcome, and ones that lack it.
    pub sessions: u64,
    pub missing: u64,
    pub mean: Option<f64>,
    #[serde(skip)]
    squares: f64,
    #[serde(skip)]
    has_fractions: bool,
}

impl Sample {
    pub(super) fn add(&mut self, value: Option<f64>) {
        let Some(value) = value else { return self.missing += 1 };
        self.sessions += 1;
        let before = self.mean.unwrap_or(0.0);
        let mean = before + (value - before) / self.sessions as f64;
        self.squares += (value - before) * (value - mean);
        self.mean = Some(mean);
        self.has_fractions |= value != 0.0 && value != 1.0;
    }

    pub(super) fn is_boolean(&self) -> bool {
        !self.has_fractions
    }

    /// Of its mean. A share gets one more true and one more false, or it would have none when all are alike.
    fn variance(&self, is_boolean: bool) -> f64 {
        let count = self.sessions as f64;
        let share = (self.mean.unwrap_or(0.0) * count + 1.0) / (count + 2.0);
        (if is_boolean { share * (1.0 - share) } else { self.squares / count }) / (count - 1.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub difference: f64,
    pub low: f64,
    pub high: f64,
}

/// Whether both of a stratum's groups have a variance.
pub(super) fn is_usable(pair: &[Sample; 2]) -> bool {
    pair.iter().all(|it| it.sessions >= 2)
}

/// Welch's interval for the first group less the second, taken within each stratum and weighted by
/// its size. With too little data, about how many more sessions that needs.
pub(super) fn difference(strata: &[[Sample; 2]]) -> Result<Estimate, u64> {
    let is_boolean = strata.iter().flatten().all(Sample::is_boolean);
    let usable = Vec::from_iter(strata.iter().filter(|pair| is_usable(pair)));
    if [0, 1].iter().any(|side| usable.iter().map(|pair| pair[*side].sessions).sum::<u64>() < LEAST)
    {
        return Err(more_needed(strata));
    }
    let (mut weights, mut sum, mut variance, mut spread) = (0.0, 0.0, 0.0, 0.0);
    for [with, without] in usable {
        let weight = 1.0 / (1.0 / with.sessions as f64 + 1.0 / without.sessions as f64);
        weights += weight;
        sum += weight * (with.mean.unwrap_or(0.0) - without.mean.unwrap_or(0.0));
        for sample in [with, without] {
            let part = weight * weight * sample.variance(is_boolean);
            variance += part;
            spread += part * part / (sample.sessions - 1) as f64;
        }
    }
    // There are no degrees of freedom only where there is no variance.
    let quantile = StudentsT::new(0.0, 1.0, (variance * variance / spread).min(1e4))
        .ok()
        .filter(|_| variance > 0.0);
    let margin = quantile.map_or(0.0, |it| it.inverse_cdf(0.975)) * variance.sqrt() / weights;
    let (difference, limit) = (sum / weights, if is_boolean { 1.0 } else { f64::MAX });
    Ok(Estimate {
        difference,
        low: (difference - margin).max(-limit),
        high: (difference + margin).min(limit),
    })
}

/// At the rate at which the smaller group has grown so far.
fn more_needed(strata: &[[Sample; 2]]) -> u64 {
    let all: u64 = strata.iter().flatten().map(|it| it.sessions + it.missing).sum();
    let side = |side: usize| strata.iter().map(|pair| pair[side].sessions).sum::<u64>();
    let smaller = side(0).min(side(1));
    (LEAST.saturating_sub(smaller).max(1) * (all + 2)).div_ceil(smaller + 1)
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Binomial, Discrete};

    use super::*;

    /// Exactly, over every result that two groups can have.
    #[test]
    fn an_interval_for_shares_covers_the_truth_also_in_small_groups() {
        let results = |size: u64, share: f64| {
            (0..=size).map(move |trues| {
                let mut sample = Sample::default();
                (0..size).for_each(|at| sample.add(Some(f64::from(at < trues))));
                (sample, Binomial::new(share, size).unwrap().pmf(trues))
            })
        };
        for (size, other_size) in [(10, 10), (15, 35), (10, 60), (50, 50)] {
            for (share, other_share) in [(0.5, 0.5), (0.3, 0.3), (0.7, 0.4), (0.1, 0.1), (0.9, 0.6)]
            {
                let mut covered = 0.0;
                for (with, chance) in results(size, share) {
                    for (without, other_chance) in results(other_size, other_share) {
                        let Estimate { low, high, .. } = difference(&[[with, without]]).unwrap();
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
