//! Estimates whether a skill helps. Each method gives its own number, and no two are ever mixed.

use std::collections::{BTreeMap, HashSet};

use lockmount_skill::{Digest, Origin, Pin};
use serde::Serialize;

use super::facts::{MenuItem, SessionFacts, TrialArm};
use super::index::{Offers, TrialKey};
use super::sequence::Draw;
use super::stats::{self, AnyTime, Side, Stratum};
use super::{Direction, Estimate, Facts, Sample};
use crate::Lenient;

/// The chance that an interval misses the truth, unless [`Comparison::among`] makes it smaller.
pub(super) const ERROR: f64 = 0.05;

/// Which two groups of sessions are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Sessions that loaded the skill, with those that could have and did not. It shows no cause.
    Association,
    /// Sessions offered one version, with those offered another. It shows no cause either.
    VersionAssociation,
    /// A trial's treated sessions, with its controls.
    OfferEffect,
}

/// How an outcome differs between two groups of sessions.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// Which groups they are.
    pub method: Method,
    /// The id of the trial, for an offer effect.
    pub trial: Option<String>,
    /// The label of the version that the trial offers in place of another, if it does.
    pub version: Option<String>,
    /// The label of the version that the trial's set would give without the trial.
    pub usual_version: Option<String>,
    /// How many different shares the trial has had. Sessions are compared within each share.
    pub periods: usize,
    /// How many sessions are left out, because too few with their share are on one of the sides.
    pub left_out: u64,
    /// The sessions that loaded the skill, had the other version, or were treated.
    pub with: Sample,
    /// The sessions that they are compared with.
    pub without: Sample,
    /// Whether all values are true or false, so that the means are shares.
    pub is_boolean: bool,
    /// The mean of `with` less that of `without`, if there are enough sessions.
    pub estimate: Option<Estimate>,
    /// About how many more sessions an estimate needs, unless more of the same would not help.
    pub more_sessions_needed: Option<u64>,
    /// Whether the interval holds however often it is looked at, as an offer effect's does.
    pub is_valid_at_any_time: bool,
    /// The chance that the interval misses the truth.
    #[serde(skip)]
    error: f64,
    #[serde(skip)]
    strata: Vec<Stratum>,
    /// For an offer effect, what its interval is made from.
    #[serde(skip)]
    any_time: Option<Box<AnyTime>>,
}

/// The ends of an estimate's interval, turned so that above zero is better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Benefit {
    /// The least benefit that fits the data. It is negative if harm fits them.
    pub worst: f64,
    /// The greatest benefit that fits the data.
    pub best: f64,
}

/// One session in a comparison.
struct Observation {
    /// Its outcome, unless it lacks it.
    value: Option<f64>,
    /// Sessions are compared only with others of their stratum, which stands for a trial's share.
    stratum: u64,
    side: Side,
}

impl Observation {
    /// Returns the observation of a session in a comparison that has only one stratum.
    fn of(session: &SessionFacts, outcome: &str, is_with: bool) -> Self {
        let side = if is_with { Side::With } else { Side::Without };
        Self { value: session.outcome(outcome), stratum: 0, side }
    }
}

impl Comparison {
    fn new(method: Method, observations: &[Observation]) -> Self {
        let mut strata = BTreeMap::<u64, Stratum>::new();
        for observation in observations {
            strata.entry(observation.stratum).or_default().add(observation.side, observation.value);
        }
        let all_strata: Vec<Stratum> = strata.values().copied().collect();
        let estimate = stats::difference(&all_strata, ERROR);
        // The totals are of the strata that the estimate rests on, or with no estimate of all.
        if estimate.is_some() {
            strata.retain(|_, stratum| stratum.is_usable());
        }
        let mut totals = Stratum::default();
        let mut left_out = 0;
        for observation in observations {
            if strata.contains_key(&observation.stratum) {
                totals.add(observation.side, observation.value);
            } else {
                left_out += 1;
            }
        }
        let Stratum { with, without } = totals;
        let can_more_help = match method {
            // A version that no session is offered will not get any by waiting.
            Method::VersionAssociation => !with.is_empty() && !without.is_empty(),
            Method::Association | Method::OfferEffect => !with.is_empty() || !without.is_empty(),
        };
        Self {
            method,
            trial: None,
            version: None,
            usual_version: None,
            periods: strata.len(),
            left_out,
            with,
            without,
            is_boolean: totals.is_boolean(),
            estimate,
            more_sessions_needed: (estimate.is_none() && can_more_help)
                .then(|| stats::more_sessions_needed(&all_strata)),
            is_valid_at_any_time: false,
            error: ERROR,
            strata: all_strata,
            any_time: None,
        }
    }

    /// Compares the arms of a trial, whose sessions are in the order of their starts.
    fn of_trial(arms: &[(&SessionFacts, &TrialArm)], outcome: &str) -> Self {
        let mut observations = Vec::new();
        let mut draws = Vec::new();
        for (session, TrialArm { share, is_treated, .. }) in arms {
            let observation = Observation::of(session, outcome, *is_treated);
            if *share > 0.0 && *share < 100.0 {
                let value = observation.value;
                draws.push(Draw { chance: share / 100.0, is_treated: *is_treated, value });
            }
            observations.push(Observation { stratum: share.to_bits(), ..observation });
        }
        let comparison = Self::new(Method::OfferEffect, &observations);
        let is_boolean = comparison.strata.iter().all(Stratum::is_boolean);
        let any_time = Some(Box::new(AnyTime::of(&draws, is_boolean)));
        Self { is_valid_at_any_time: true, any_time, ..comparison }.among(1)
    }

    /// Widens the interval for being one of so many `comparisons`, so that the chance that any of
    /// them misses is 5%. This is Bonferroni's correction.
    #[must_use]
    pub fn among(self, comparisons: usize) -> Self {
        let error = ERROR / comparisons.max(1) as f64;
        let estimate = match (&self.any_time, self.estimate) {
            (_, None) => None,
            (Some(any_time), Some(estimate)) => Some(any_time.around(estimate.difference, error)),
            (None, Some(_)) => stats::difference(&self.strata, error),
        };
        Self { error, estimate, ..self }
    }

    /// Returns the estimate's interval as a benefit, given which way the outcome is better.
    pub fn benefit(&self, direction: Direction) -> Option<Benefit> {
        let Estimate { low, high, .. } = self.estimate?;
        Some(match direction {
            Direction::Higher => Benefit { worst: low, best: high },
            Direction::Lower => Benefit { worst: -high, best: -low },
        })
    }

    /// Returns how many decimals show two digits of the interval's width, or else of a mean.
    pub fn decimals(&self) -> usize {
        let width = self.estimate.map(|estimate| estimate.high - estimate.low);
        let sizes = [width, self.with.mean, self.without.mean];
        let size = sizes.into_iter().flatten().map(f64::abs).find(|size| *size > 0.0);
        (1.0 - size.unwrap_or(1.0).log10().floor()).clamp(2.0, 12.0) as usize
    }

    /// Describes the difference and its interval, or says what is lacking.
    pub fn in_words(&self) -> String {
        let Some(Estimate { difference, low, high }) = self.estimate else {
            return match self.more_sessions_needed {
                Some(more) => format!("too little data: about {more} more sessions are needed"),
                None => "there are no sessions to compare".into(),
            };
        };
        let shown = |value: f64| {
            if self.is_boolean {
                format!("{:+.1}", value * 100.0)
            } else {
                format!("{value:+.*}", self.decimals())
            }
        };
        let unit = if self.is_boolean { " points" } else { "" };
        // The level has as many decimals as show the first digit of the error.
        let decimals = -(self.error * 100.0).log10().floor().min(0.0) as usize;
        let level = format!("{:.decimals$}%", (1.0 - self.error) * 100.0);
        let when = if self.is_valid_at_any_time { " at any time" } else { "" };
        format!("{}{unit} ({level}{when}: {} to {})", shown(difference), shown(low), shown(high))
    }
}

/// Compares sessions by an outcome, for the skill at `origin` or for its version that has `pin`.
///
/// The first comparison is an association: with loading the skill, or if there is a `baseline`,
/// with being offered another version than that one. The offer effect of each trial follows.
pub fn lift(
    facts: &Facts,
    origin: &Origin,
    pin: Option<Pin>,
    outcome: &str,
    baseline: Option<Pin>,
) -> Vec<Comparison> {
    lift_among(facts, &Offers::among(facts, &facts.sessions), origin, pin, outcome, baseline)
}

/// Does [`lift`] with the `offers` of all sessions, which serve for any number of skills.
pub(crate) fn lift_among(
    facts: &Facts,
    offers: &Offers,
    origin: &Origin,
    pin: Option<Pin>,
    outcome: &str,
    baseline: Option<Pin>,
) -> Vec<Comparison> {
    let first = match baseline {
        None => association(offers, origin, pin, outcome),
        Some(baseline) => version_association(offers, origin, pin, baseline, outcome),
    };
    let mut comparisons = vec![first];
    comparisons.extend(offer_effects(facts, origin, pin, outcome));
    comparisons
}

/// Compares the sessions that loaded a skill with those that could have chosen to, and did not.
pub(super) fn association(
    offers: &Offers,
    origin: &Origin,
    pin: Option<Pin>,
    outcome: &str,
) -> Comparison {
    let is_wanted = |item: &MenuItem| item.is_choosable() && pin.is_none_or(|pin| item.has(pin));
    let observations: Vec<_> = (offers.of(origin, is_wanted).into_iter())
        .filter(|offered| !offered.is_withheld)
        .map(|offered| Observation::of(offered.session, outcome, offered.has_loaded))
        .collect();
    Comparison::new(Method::Association, &observations)
}

/// Compares the sessions that were offered another version with those offered the `baseline`.
fn version_association(
    offers: &Offers,
    origin: &Origin,
    pin: Option<Pin>,
    baseline: Pin,
    outcome: &str,
) -> Comparison {
    let is_other = |item: &MenuItem| pin.is_none_or(|pin| item.has(pin)) && !item.has(baseline);
    let others = offers.of(origin, is_other);
    let baselines = offers.of(origin, |item| item.has(baseline));
    let mut observations = Vec::new();
    for (own, opposite, is_with) in [(&others, &baselines, true), (&baselines, &others, false)] {
        // A session that had both, across a refresh, is on neither side.
        let opposite: HashSet<i64> = opposite.iter().map(|offered| offered.session.id).collect();
        for offered in own.iter().filter(|offered| !opposite.contains(&offered.session.id)) {
            observations.push(Observation::of(offered.session, outcome, is_with));
        }
    }
    Comparison::new(Method::VersionAssociation, &observations)
}

/// Compares the arms of each trial of a skill, whether or not the skill was loaded or observed.
///
/// Each pair of versions that a trial has had gets its own comparison. With a `pin`, only the pairs
/// that include that version do.
pub(super) fn offer_effects(
    facts: &Facts,
    origin: &Origin,
    pin: Option<Pin>,
    outcome: &str,
) -> Vec<Comparison> {
    let mut trials = facts.trials_of(origin);
    if let Some(pin) = pin {
        let is_pinned = |digest: &Lenient<Digest>| {
            facts.offer_in_trial(digest).is_some_and(|item| item.has(pin))
        };
        trials.retain(|TrialKey { usual, tried, .. }, _| {
            is_pinned(usual) || tried.is_some_and(is_pinned)
        });
    }
    let label = |digest| facts.label_in_trial(digest);
    let effects = trials.into_iter().map(|(TrialKey { trial, usual, tried }, arms)| Comparison {
        trial: Some(trial.into()),
        version: tried.map(label),
        usual_version: Some(label(usual)),
        ..Comparison::of_trial(&arms, outcome)
    });
    effects.collect()
}
