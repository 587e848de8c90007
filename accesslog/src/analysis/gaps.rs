//! Finds skills that should exist: names that were asked for, and work that goes badly without one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use lockmount_skill::SkillName;

use super::facts::SessionFacts;
use super::index::Offers;
use super::lift::association;
use super::spelling::Spelling;
use super::{Direction, Facts, Settings, Suggestion, SuggestionKind};
use crate::Time;
use crate::outcome::{COUNTED, DURATION};

/// The most names that are looked at, since each is compared with all the others. The rarest are
/// left out.
const MAX_NAMES: usize = 2000;

/// Whether sessions could be given a skill that the store has. The better one is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Availability {
    /// None of its versions is allowed.
    NotAllowed,
    /// One of its versions is allowed.
    Allowed,
}

/// Lists the gaps: first the missing names, and then the labels of sessions that go badly.
///
/// `stored` has the names in the store, and `friction` is the outcome that shows how sessions go.
/// Without one, the duration and each count of friction are looked at.
pub fn gaps(
    facts: &Facts,
    stored: &BTreeMap<SkillName, Availability>,
    friction: Option<&str>,
    settings: &Settings,
    now: Time,
) -> Vec<Suggestion> {
    let stored: Vec<_> = (stored.iter())
        .map(|(name, &availability)| Stored {
            name,
            spelling: Spelling::of(name.as_str()),
            availability,
        })
        .collect();
    let mut all: Vec<_> = requests(facts).iter().map(|request| request.gap(&stored)).collect();
    let outcomes = match friction {
        Some(outcome) => vec![outcome],
        None => [DURATION].into_iter().chain(COUNTED).collect(),
    };
    all.extend(outcomes.into_iter().flat_map(|outcome| frictions(facts, outcome, settings, now)));
    all
}

/// A name that the store has.
struct Stored<'a> {
    name: &'a SkillName,
    spelling: Spelling,
    availability: Availability,
}

/// The requests for one missing skill.
struct Requests<'a> {
    /// The names that it was asked for by, the commonest first. There is at least one.
    spellings: Vec<&'a str>,
    /// The commonest of them, which other names are compared with.
    commonest: Spelling,
    /// The one of them that was used first.
    first: &'a str,
    /// The row ids of the sessions that asked.
    sessions: HashSet<i64>,
}

/// Gathers the requests for missing skills, the most wanted first.
fn requests(facts: &Facts) -> Vec<Requests<'_>> {
    let mut askers = BTreeMap::<&str, HashSet<i64>>::new();
    // How many other names were asked for before each.
    let mut order = HashMap::<&str, usize>::new();
    for session in facts.sessions.iter().filter(|session| !session.detail.missing.is_empty()) {
        let on_trial: HashSet<&str> = session.arms.iter().map(|arm| arm.skill.as_str()).collect();
        for name in &session.detail.missing {
            let earlier = order.len();
            order.entry(name).or_insert(earlier);
            // A trial keeps a skill from its controls on purpose.
            if !on_trial.contains(name.as_str()) {
                askers.entry(name).or_default().insert(session.id);
            }
        }
    }
    let mut names: Vec<_> = askers.into_iter().collect();
    names.sort_by_key(|(_, sessions)| Reverse(sessions.len()));
    let mut all = Vec::<Requests>::new();
    for (name, sessions) in names.into_iter().take(MAX_NAMES) {
        let spelling = Spelling::of(name);
        match all.iter_mut().find(|known| known.commonest.is_like(&spelling)) {
            Some(known) => {
                known.spellings.push(name);
                known.sessions.extend(sessions);
                if order[name] < order[known.first] {
                    known.first = name;
                }
            }
            None => {
                all.push(Requests {
                    spellings: vec![name],
                    commonest: spelling,
                    first: name,
                    sessions,
                });
            }
        }
    }
    all.sort_by_key(|requests| Reverse(requests.sessions.len()));
    all
}

impl Requests<'_> {
    /// Describes the gap. `stored` is in the order of its names.
    fn gap(&self, stored: &[Stored]) -> Suggestion {
        let count = self.sessions.len();
        let plural = if count == 1 { "" } else { "s" };
        let evidence = format!("{count} session{plural} asked for {}", self.spellings.join(", "));
        // The id comes from the spelling that was used first, which stays as others catch up.
        let gap =
            Suggestion::new(SuggestionKind::Missing, self.first, "", evidence, self.remedy(stored));
        Suggestion { subject: self.spellings[0].into(), weight: count as u64, ..gap }
    }

    fn remedy(&self, stored: &[Stored]) -> String {
        let position = |name| stored.binary_search_by_key(name, |known| known.name.as_str()).ok();
        let exact = self.spellings.iter().filter_map(position).min().map(|index| &stored[index]);
        let alike = stored.iter().find(|known| known.spelling.is_like(&self.commonest));
        match [exact, alike].map(|found| found.map(|known| (known.name, known.availability))) {
            [Some((name, Availability::NotAllowed)), _]
            | [_, Some((name, Availability::NotAllowed))] => {
                format!("the store has {name}, but no version is allowed")
            }
            [Some((name, Availability::Allowed)), _] => {
                format!("the store has {name}: add it to those sessions' sets")
            }
            [None, Some((name, Availability::Allowed))] => format!(
                "the store has {name}: add it to those sessions' sets, \
                 or correct the name where it is asked for"
            ),
            [None, None] => "write it, or import one".into(),
        }
    }
}

/// How an outcome is summed up over sessions.
struct Measure<'a> {
    outcome: &'a str,
    direction: Direction,
    statistic: Statistic,
}

/// What stands for the values of many sessions.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Statistic {
    /// For true and false.
    ShareOfBad,
    /// For counts of friction, whose median is often zero however bad the rest are.
    Mean,
    /// For any other number.
    Median,
}

impl Statistic {
    fn name(self) -> &'static str {
        match self {
            Self::ShareOfBad => "share of bad",
            Self::Mean => "mean",
            Self::Median => "median",
        }
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

impl Measure<'_> {
    fn values(&self, sessions: &[&SessionFacts]) -> Vec<f64> {
        sessions.iter().filter_map(|session| session.outcome(self.outcome)).collect()
    }

    /// Returns the statistic of the sessions' values. Of no values there is none.
    fn typical(&self, sessions: &[&SessionFacts]) -> Option<f64> {
        let mut values = self.values(sessions);
        let last = values.len().checked_sub(1)?;
        Some(match (self.statistic, self.direction) {
            (Statistic::Mean, _) | (Statistic::ShareOfBad, Direction::Lower) => mean(&values),
            (Statistic::ShareOfBad, Direction::Higher) => 1.0 - mean(&values),
            (Statistic::Median, _) => {
                values.sort_by(f64::total_cmp);
                (values[last / 2] + values[values.len() / 2]) / 2.0
            }
        })
    }

    /// Returns whether the mean of `sessions` is within two standard errors of `usual`. Unlike a
    /// median, a mean can be doubled by one bad session.
    fn may_be_chance(&self, sessions: &[&SessionFacts], usual: f64) -> bool {
        if self.statistic != Statistic::Mean {
            return false;
        }
        let values = self.values(sessions);
        let own = mean(&values);
        let squares: Vec<_> = values.iter().map(|value| (value - own).powi(2)).collect();
        let standard_error = (mean(&squares) / values.len() as f64).sqrt();
        (own - usual).abs() <= 2.0 * standard_error
    }

    /// Returns whether the typical value `own` is at least `factor` times as bad as `usual`.
    fn is_far_worse(&self, own: f64, usual: f64, factor: f64) -> bool {
        let is_far_above = |high: f64, low: f64| low >= 0.0 && high > low && high >= factor * low;
        if self.statistic == Statistic::ShareOfBad || self.direction == Direction::Lower {
            is_far_above(own, usual)
        } else {
            is_far_above(usual, own)
        }
    }

    /// Returns whether, among `sessions`, loading some skill clearly goes with a better outcome.
    fn does_a_skill_help(&self, facts: &Facts, sessions: &[&SessionFacts]) -> bool {
        let offers = Offers::among(facts, sessions.iter().copied());
        facts.loaded_origins(sessions.iter().copied()).into_iter().any(|origin| {
            let comparison = association(&offers, origin, None, self.outcome);
            comparison.benefit(self.direction).is_some_and(|benefit| benefit.worst > 0.0)
        })
    }
}

/// Lists the labels whose recent sessions go far worse than usual, with no skill that helps them.
pub fn frictions(facts: &Facts, outcome: &str, settings: &Settings, now: Time) -> Vec<Suggestion> {
    let Some(direction) = settings.direction(outcome) else { return Vec::new() };
    let thresholds = &settings.thresholds;
    let days = thresholds.gap_days;
    // The latest days have no settled values from git, so the days before them are looked at.
    let end = facts.settled_until.get(outcome).map_or(now, |settled| now.min(*settled));
    let recent: Vec<_> = facts
        .since(end.days_before(days))
        .filter(|session| session.outcome(outcome).is_some())
        .collect();
    let mut values = recent.iter().filter_map(|session| session.outcome(outcome));
    let statistic = if COUNTED.contains(&outcome) {
        Statistic::Mean
    } else if values.all(|value| value == 0.0 || value == 1.0) {
        Statistic::ShareOfBad
    } else {
        Statistic::Median
    };
    let measure = Measure { outcome, direction, statistic };
    let Some(usual) = measure.typical(&recent) else { return Vec::new() };

    let mut by_label = BTreeMap::<_, Vec<&SessionFacts>>::new();
    for session in &recent {
        for label in session.labels.iter() {
            by_label.entry(label).or_default().push(session);
        }
    }
    let mut gaps = Vec::new();
    for ((key, value), sessions) in by_label {
        let count = sessions.len() as u64;
        let Some(own) = measure.typical(&sessions) else { continue };
        if count < thresholds.gap_sessions
            || !measure.is_far_worse(own, usual, thresholds.gap_factor)
            || measure.may_be_chance(&sessions, usual)
            || measure.does_a_skill_help(facts, &sessions)
        {
            continue;
        }
        let statistic = statistic.name();
        let evidence = format!(
            "in {count} sessions over {days} days the {statistic} {outcome} is {own:.2}, \
             against {usual:.2} in all, and no loaded skill goes with a better one"
        );
        let change = "look at what these sessions do, and write a skill for it";
        let label = format!("{key}={value}");
        let gap = Suggestion::new(SuggestionKind::Friction, &label, outcome, evidence, change);
        gaps.push(Suggestion { weight: count, ..gap });
    }
    gaps
}
