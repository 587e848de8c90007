//! A difference between two groups, with its 95% interval.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// With fewer in either group, an interval would claim more than it knows.
const LEAST: u64 = 10;

/// One group's outcomes.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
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

    /// Of its mean. For a share it is Agresti and Caffo's, which is not zero when all are alike.
    fn variance(&self, is_boolean: bool) -> f64 {
        let count = self.sessions as f64;
        let share = (self.mean.unwrap_or(0.0) * count + 1.0) / (count + 2.0);
        if is_boolean {
            share * (1.0 - share) / (count + 2.0)
        } else {
            self.squares / (count - 1.0) / count
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    pub difference: f64,
    pub low: f64,
    pub high: f64,
}

/// Welch's interval for the first group less the second, taken within each stratum and weighted by
/// its size. With too little data, about how many more sessions that needs.
pub(super) fn difference(strata: &[[Sample; 2]]) -> Result<Estimate, u64> {
    let is_boolean = strata.iter().flatten().all(Sample::is_boolean);
    let usable =
        Vec::from_iter(strata.iter().filter(|pair| pair.iter().all(|it| it.sessions >= 2)));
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
