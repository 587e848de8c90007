//! Confidence sequences: bounds that hold at every look together, however often one looks.
//!
//! A trial draws each session's arm with a known chance `p`. For a value `y` from 0 to 1 and any
//! centre `c` that was chosen beforehand, the score `x = (treated - p) * (y - c)` therefore has the
//! mean `p * (1 - p) * effect`. That holds whatever the values' distribution is, and however it
//! drifts. So for any stake `s` that keeps `1 + s * x` positive, the product of
//!
//! ```text
//! (1 + s * x) * exp(-s * p * (1 - p) * effect)
//! ```
//!
//! over the sessions is a supermartingale, and so is an average of such products over several
//! stakes. By Ville's inequality, the chance that it ever reaches `1 / error` is at most `error`.
//! An effect for which it does is ruled out.

use statrs::function::beta::ln_beta;

/// Each stake, with its weight in the average. Small stakes find small effects in many sessions,
/// and large stakes find large effects in a few. The weights add up to 1.
const STAKES: [(f64, f64); 10] = [
    (1.0 / 256.0, 0.02),
    (1.0 / 64.0, 0.02),
    (1.0 / 16.0, 0.04),
    (0.125, 0.05),
    (0.25, 0.12),
    (0.5, 0.22),
    (1.0, 0.20),
    (2.0, 0.15),
    (4.0, 0.10),
    (16.0, 0.08),
];

/// The largest part of a product that one session may take away.
const MAX_LOSS: f64 = 0.9;

/// At how many places among the pending sessions [`lower_bound`] tries to stop.
const STOPS: usize = 8;

/// One session of a trial.
#[derive(Clone, Copy, Debug)]
pub(super) struct Draw {
    /// The chance that it had of being treated, above 0 and below 1.
    pub chance: f64,
    pub is_treated: bool,
    /// Its value, from 0 to 1. It is `None` while the value is pending.
    pub value: Option<f64>,
}

impl Draw {
    /// Returns the draw with its scale turned over, which turns a lower bound into an upper one.
    pub fn flipped(self) -> Self {
        Self { value: self.value.map(|value| 1.0 - value), ..self }
    }
}

/// The running product for one stake.
#[derive(Clone, Copy, Debug)]
struct Product {
    /// The product of the latest factors. It is moved into `log` before it can overflow.
    recent: f64,
    log: f64,
    /// The sum of `s * p * (1 - p)`.
    exposure: f64,
}

/// The sum and the count of one arm's values.
#[derive(Clone, Copy, Debug, Default)]
struct Total {
    sum: f64,
    count: f64,
}

/// The evidence that treated sessions have higher values than controls.
#[derive(Clone, Debug)]
pub(super) struct Sequence {
    products: [Product; STAKES.len()],
    treated: Total,
    control: Total,
}

impl Sequence {
    /// Returns the evidence of `draws`, which are in the order of their sessions' starts.
    pub fn of(draws: impl IntoIterator<Item = Draw>) -> Self {
        let mut sequence = Self {
            products: [Product { recent: 1.0, log: 0.0, exposure: 0.0 }; STAKES.len()],
            treated: Total::default(),
            control: Total::default(),
        };
        for draw in draws {
            sequence.add(draw);
        }
        sequence
    }

    /// Returns a guess at the next value: halfway between the arms' means so far. A poor guess
    /// widens the bounds, and never makes them wrong.
    fn centre(&self) -> f64 {
        let control = self.control.sum / self.control.count.max(1.0);
        let treated = (self.treated.sum + 2.0 * control) / (self.treated.count + 2.0);
        (control + treated) / 2.0
    }

    /// Adds a session. A pending value is taken as the one that gives the least evidence.
    fn add(&mut self, Draw { chance, is_treated, value }: Draw) {
        let centre = self.centre();
        let score = if is_treated {
            (1.0 - chance) * (value.unwrap_or(0.0) - centre)
        } else {
            chance * (centre - value.unwrap_or(1.0))
        };
        let worst_loss = ((1.0 - chance) * centre).max(chance * (1.0 - centre));
        let max_stake = MAX_LOSS / worst_loss;
        let variance = chance * (1.0 - chance);
        for (product, (stake, _)) in self.products.iter_mut().zip(STAKES) {
            let stake = if stake < max_stake { stake } else { max_stake };
            product.recent *= 1.0 + stake * score;
            product.exposure += stake * variance;
            if product.recent > 1e100 || product.recent < 1e-100 {
                product.log += product.recent.ln();
                product.recent = 1.0;
            }
        }
        if let Some(value) = value {
            let total = if is_treated { &mut self.treated } else { &mut self.control };
            total.sum += value;
            total.count += 1.0;
        }
    }

    /// Returns the least effect that is not ruled out, from -1 to 1. The chance that it is ever
    /// above the true effect is at most `error`.
    pub fn lower_bound(&self, error: f64) -> f64 {
        let logs: [f64; STAKES.len()] = std::array::from_fn(|index| {
            let product = self.products[index];
            product.log + product.recent.ln() + (STAKES[index].1 * error).ln()
        });
        // The logarithm of the average falls with the effect, and is convex. So Newton's method
        // comes at its root from below, and every step is a valid bound.
        let mut effect = -1.0;
        for _ in 0..50 {
            let terms: [f64; STAKES.len()] =
                std::array::from_fn(|index| logs[index] - effect * self.products[index].exposure);
            let largest = terms.into_iter().fold(f64::MIN, f64::max);
            let mut sum = 0.0;
            let mut slope = 0.0;
            for (term, product) in terms.into_iter().zip(&self.products) {
                let part = (term - largest).exp();
                sum += part;
                slope += part * product.exposure;
            }
            let excess = largest + sum.ln();
            if excess < 1e-9 {
                break;
            }
            effect += excess * sum / slope;
        }
        effect.min(1.0)
    }
}

/// Returns [`Sequence::lower_bound`] for draws of which some may be pending.
///
/// The bound holds after any number of sessions, so this takes the best of a few places to stop,
/// from the first pending session on. Otherwise the newest sessions, whose values are nearly all
/// pending, would outweigh all that is known.
pub(super) fn lower_bound(draws: &[Draw], error: f64) -> f64 {
    let settled = draws.iter().take_while(|draw| draw.value.is_some()).count();
    let (settled, rest) = draws.split_at(settled);
    let mut sequence = Sequence::of(settled.iter().copied());
    let mut best = sequence.lower_bound(error);
    for some in rest.chunks(rest.len().div_ceil(STOPS).max(1)) {
        for draw in some {
            sequence.add(*draw);
        }
        best = best.max(sequence.lower_bound(error));
    }
    best
}

/// Returns the greatest effect that is not ruled out, as [`lower_bound`] does the least.
pub(super) fn upper_bound(draws: &[Draw], error: f64) -> f64 {
    let flipped: Vec<Draw> = draws.iter().map(|draw| draw.flipped()).collect();
    -lower_bound(&flipped, error)
}

/// Returns the least and the greatest mean that fit `count` values from 0 to 1 with this `sum`.
///
/// This is Robbins's beta-binomial mixture, for one group with nothing to compare it with. The
/// chance that the true mean is ever outside is at most `error`.
pub(super) fn mean_bounds(sum: f64, count: u64, error: f64) -> (f64, f64) {
    if count == 0 {
        return (0.0, 1.0);
    }
    let rest = (count as f64 - sum).max(0.0);
    let mixture = ln_beta(sum + 0.5, rest + 0.5) - ln_beta(0.5, 0.5);
    let fits = |mean: f64| mixture - sum * mean.ln() - rest * (1.0 - mean).ln() < -error.ln();
    let edge_towards = |mut outside: f64| {
        let mut inside = sum / count as f64;
        for _ in 0..30 {
            let middle = (inside + outside) / 2.0;
            if fits(middle) {
                inside = middle;
            } else {
                outside = middle;
            }
        }
        outside
    };
    (edge_towards(0.0), edge_towards(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the chance that the lower bound ever exceeds the true effect within `left` more
    /// sessions, over every way in which their arms and values can fall.
    fn chance_of_a_miss(sequence: &Sequence, chance: f64, rates: [f64; 2], left: u32) -> f64 {
        if sequence.lower_bound(0.4) > rates[1] - rates[0] {
            return 1.0;
        } else if left == 0 {
            return 0.0;
        }
        let mut total = 0.0;
        for (is_treated, arm_chance) in [(false, 1.0 - chance), (true, chance)] {
            let rate = rates[usize::from(is_treated)];
            for (value, value_chance) in [(0.0, 1.0 - rate), (1.0, rate)] {
                let mut next = sequence.clone();
                next.add(Draw { chance, is_treated, value: Some(value) });
                total +=
                    arm_chance * value_chance * chance_of_a_miss(&next, chance, rates, left - 1);
            }
        }
        total
    }

    #[test]
    fn a_bound_that_is_looked_at_after_every_session_keeps_its_error_level() {
        assert!((STAKES.iter().map(|(_, weight)| weight).sum::<f64>() - 1.0).abs() < 1e-12);
        for (chance, rates) in [(0.5, [0.5, 0.5]), (0.05, [0.3, 0.3]), (0.25, [0.8, 0.3])] {
            let missed = chance_of_a_miss(&Sequence::of([]), chance, rates, 7);
            assert!(missed > 0.0 && missed <= 0.4, "{missed} at {chance}, {rates:?}");
        }
    }

    #[test]
    fn the_bounds_close_in_on_the_effect_and_do_not_overflow() {
        let draw = |number: u32| {
            let is_treated = number.is_multiple_of(4);
            let is_true = number % 5 < if is_treated { 4 } else { 1 };
            Draw { chance: 0.25, is_treated, value: Some(is_true.into()) }
        };
        let draws: Vec<Draw> = (0..100_000).map(draw).collect();
        assert!((0.58..0.6).contains(&lower_bound(&draws, 0.025)));
        assert!((0.6..0.62).contains(&upper_bound(&draws, 0.025)));
    }
}
