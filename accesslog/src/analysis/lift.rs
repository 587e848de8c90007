//! Whether a skill helps. Each method gives one number, and no two are ever mixed.

use std::collections::BTreeMap;

use serde::Serialize;

use super::facts::{Item, Session};
use super::stats::difference;
use super::{Direction, Estimate, Facts, Sample, Wanted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// Sessions that loaded it, less those that could have and did not. Not an effect.
    Association,
    /// Sessions offered one version, less those offered another. Not an effect either.
    VersionAssociation,
    /// A trial's treated arm less its control.
    OfferEffect,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    pub method: Method,
    pub trial: Option<String>,
    /// The version that a trial offers in place of another.
    pub version: Option<String>,
    /// How many different shares the trial has had.
    pub periods: usize,
    pub with: Sample,
    pub without: Sample,
    /// Whether all values are true or false, so that the means are shares.
    pub is_boolean: bool,
    pub estimate: Option<Estimate>,
    /// Set instead of the estimate.
    pub more_sessions_needed: Option<u64>,
}

impl Comparison {
    /// `sides` gives each session that takes part, with its stratum and whether it is `with`.
    pub(super) fn new<'a>(
        method: Method,
        outcome: &str,
        sides: impl Iterator<Item = (&'a Session, u64, bool)>,
    ) -> Self {
        let (mut strata, mut all) = (BTreeMap::<u64, [Sample; 2]>::new(), [Sample::default(); 2]);
        for (session, stratum, is_with) in sides {
            let (value, side) = (session.outcome(outcome), usize::from(!is_with));
            strata.entry(stratum).or_default()[side].add(value);
            all[side].add(value);
        }
        let ([with, without], periods) = (all, strata.len());
        let result = difference(&Vec::from_iter(strata.into_values()));
        let (estimate, more_sessions_needed, is_boolean) =
            (result.ok(), result.err(), all.iter().all(Sample::is_boolean));
        Self {
            method,
            trial: None,
            version: None,
            periods,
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

    /// The number and its interval, or what is lacking.
    pub fn in_words(&self) -> String {
        let shown = |value: f64| {
            if self.is_boolean { format!("{:+.1}", value * 100.0) } else { format!("{value:+.2}") }
        };
        let unit = if self.is_boolean { " points" } else { "" };
        match self.estimate {
            Some(it) => format!(
                "{}{unit} (95%: {} to {})",
                shown(it.difference),
                shown(it.low),
                shown(it.high)
            ),
            None => format!(
                "too little data: about {} more sessions are needed",
                self.more_sessions_needed.unwrap_or(0)
            ),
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

/// By arm, whether or not the skill was loaded or observed.
pub(super) fn offer_effects(facts: &Facts, origin: &str, outcome: &str) -> Vec<Comparison> {
    let mut trials = BTreeMap::<_, Vec<_>>::new();
    for session in &facts.sessions {
        for arm in session.arms.iter().filter(|arm| arm.origin == origin) {
            trials.entry((&arm.trial, &arm.digest)).or_default().push((
                session,
                arm.share.to_bits(),
                arm.is_treated,
            ));
        }
    }
    let effect = |((trial, digest), sides): ((&String, &Option<String>), Vec<_>)| {
        let offered =
            facts.menus.iter().flatten().find(|item| Some(&item.digest) == digest.as_ref());
        let version = offered.map(|item| item.label.clone()).or(digest.clone());
        Comparison {
            trial: Some(trial.clone()),
            version,
            ..Comparison::new(Method::OfferEffect, outcome, sides.into_iter())
        }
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
    std::iter::once(first).chain(offer_effects(facts, wanted.skill, outcome)).collect()
}
