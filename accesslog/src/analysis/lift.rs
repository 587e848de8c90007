//! Whether a skill helps. Each method gives one number, and no two are ever mixed.

use std::collections::BTreeMap;

use serde::Serialize;

use super::facts::{Item, Session};
use super::stats::{difference, is_usable};
use super::{Direction, Estimate, Facts, Sample, Wanted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Sessions that loaded it, less those that could have and did not. Not an effect.
    Association,
    /// Sessions offered one version, less those offered another. Not an effect either.
    VersionAssociation,
    /// A trial's treated arm less its control.
    OfferEffect,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub method: Method,
    pub trial: Option<String>,
    /// The version that a trial offers in place of another.
    pub version: Option<String>,
    /// The version that the trial's set would give without it.
    pub usual_version: Option<String>,
    /// How many different shares the trial has had, and how many sessions are left out because
    /// their share lacks one side.
    pub periods: usize,
    pub left_out: u64,
    pub with: Sample,
    pub without: Sample,
    /// Whether all values are true or false, so that the means are shares.
    pub is_boolean: bool,
    pub estimate: Option<Estimate>,
    /// Set instead of the estimate, unless more of the same would not help.
    pub more_sessions_needed: Option<u64>,
}

impl Comparison {
    /// `sides` gives each session that takes part, with its stratum and whether it is `with`.
    pub(super) fn new<'a>(
        method: Method,
        outcome: &str,
        sides: impl Iterator<Item = (&'a Session, u64, bool)>,
    ) -> Self {
        let sides =
            Vec::from_iter(sides.map(|(it, stratum, is_with)| {
                (it.outcome(outcome), stratum, usize::from(!is_with))
            }));
        let mut strata = BTreeMap::<u64, [Sample; 2]>::new();
        sides.iter().for_each(|(value, stratum, side)| {
            strata.entry(*stratum).or_default()[*side].add(*value)
        });
        let result = difference(&Vec::from_iter(strata.values().copied()));
        strata.retain(|_, pair| result.is_err() || is_usable(pair));
        let (mut all, mut left_out) = ([Sample::default(); 2], 0);
        for (value, stratum, side) in sides {
            if strata.contains_key(&stratum) { all[side].add(value) } else { left_out += 1 }
        }
        let ([with, without], periods) = (all, strata.len());
        let empty_sides = all.iter().filter(|it| it.sessions + it.missing == 0).count();
        let is_hopeless =
            empty_sides == 2 || (empty_sides == 1 && method == Method::VersionAssociation);
        let (estimate, more_sessions_needed, is_boolean) = (
            result.ok(),
            result.err().filter(|_| !is_hopeless),
            all.iter().all(Sample::is_boolean),
        );
        Self {
            method,
            trial: None,
            version: None,
            usual_version: None,
            periods,
            left_out,
            with,
            without,
            is_boolean,
            estimate,
            more_sessions_needed,
        }
    }

    /// The interval, turned so that above zero is better.
    pub fn benefit(&self, direction: Direction) -> Option<(f64, f64)> {
        let Estimate { low, high, .. } = self.estimate?;
        Some(if direction == Direction::Higher { (low, high) } else { (-high, -low) })
    }

    /// Enough to show two digits of the interval's width, or with none of the means.
    pub fn decimals(&self) -> usize {
        let means = [self.with.mean, self.without.mean].into_iter().flatten().map(f64::abs);
        let sizes = self.estimate.map(|it| it.high - it.low).into_iter().chain(means);
        let size = sizes.into_iter().find(|size| *size > 0.0).unwrap_or(1.0);
        (1.0 - size.log10().floor()).clamp(2.0, 12.0) as usize
    }

    /// The number and its interval, or what is lacking.
    pub fn in_words(&self) -> String {
        let shown = |value: f64| {
            if self.is_boolean {
                format!("{:+.1}", value * 100.0)
            } else {
                format!("{value:+.*}", self.decimals())
            }
        };
        let unit = if self.is_boolean { " points" } else { "" };
        match self.estimate {
            Some(it) => format!(
                "{}{unit} (95%: {} to {})",
                shown(it.difference),
                shown(it.low),
                shown(it.high)
            ),
            None => self
                .more_sessions_needed
                .map_or("there are no sessions to compare".into(), |more| {
                    format!("too little data: about {more} more sessions are needed")
                }),
        }
    }
}

pub(super) fn association<'a>(
    sessions: impl Iterator<Item = &'a Session>,
    slots: &[Vec<usize>],
    outcome: &str,
) -> Comparison {
    let offered = sessions.filter(|session| !slots[session.menu].is_empty());
    Comparison::new(
        Method::Association,
        outcome,
        offered.map(|it| (it, 0, it.has_loaded(&slots[it.menu]))),
    )
}

/// By arm, whether or not the skill was loaded or observed, for each version that `wanted` takes.
pub(super) fn offer_effects(facts: &Facts, wanted: Wanted, outcome: &str) -> Vec<Comparison> {
    let mut trials = BTreeMap::<_, Vec<_>>::new();
    for session in &facts.sessions {
        for arm in session.arms.iter().filter(|arm| arm.origin == wanted.skill) {
            let side = (session, arm.share.to_bits(), arm.is_treated);
            trials.entry((&arm.trial, &arm.usual, &arm.digest)).or_default().push(side);
        }
    }
    let is_taken = |digest: &String| {
        facts.item(digest).is_some_and(|item| Wanted { skill: &item.origin, ..wanted }.takes(item))
    };
    trials.retain(|(_, usual, tried), _| {
        wanted.pin.is_none() || is_taken(usual) || tried.as_ref().is_some_and(is_taken)
    });
    let label = |digest: &String| facts.item(digest).map_or(digest, |item| &item.label).clone();
    let effect =
        |((trial, usual, tried), sides): ((&String, _, &Option<String>), Vec<_>)| Comparison {
            trial: Some(trial.clone()),
            version: tried.as_ref().map(label),
            usual_version: Some(label(usual)),
            ..Comparison::new(Method::OfferEffect, outcome, sides.into_iter())
        };
    trials.into_iter().map(effect).collect()
}

/// For the skill at the origin `wanted.skill`. With a `baseline`, versions are compared.
pub fn lift(
    facts: &Facts,
    wanted: Wanted,
    outcome: &str,
    baseline: Option<&str>,
) -> Vec<Comparison> {
    let first = match baseline {
        None => association(
            facts.sessions.iter(),
            &facts.slots(|it| wanted.takes(it) && it.counts()),
            outcome,
        ),
        Some(pin) => {
            let is_baseline = |item: &Item| Wanted { pin: Some(pin), ..wanted }.takes(item);
            let (new, old) =
                (facts.slots(|it| wanted.takes(it) && !is_baseline(it)), facts.slots(is_baseline));
            // A session that had both, across a refresh, is on neither side.
            let one_of_them = facts
                .sessions
                .iter()
                .filter(|it| new[it.menu].is_empty() != old[it.menu].is_empty());
            Comparison::new(
                Method::VersionAssociation,
                outcome,
                one_of_them.map(|it| (it, 0, old[it.menu].is_empty())),
            )
        }
    };
    std::iter::once(first).chain(offer_effects(facts, wanted, outcome)).collect()
}
