//! Skills that should exist: names that were asked for, and work that goes badly without one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::facts::Session;
use super::lift::association;
use super::{Direction, Facts, Kind, Settings, Suggestion};
use crate::Time;

/// How alike two spellings of one name are, from 0 to 1.
const ALIKE: f64 = 0.8;

/// Rarer names are left out, since each is compared with all the others.
const MAX_NAMES: usize = 2000;

/// `stored` has the names in the store, each with whether a version is allowed. `friction` is an outcome.
pub fn gaps(
    facts: &Facts,
    stored: &BTreeMap<String, bool>,
    friction: &str,
    settings: &Settings,
    now: Time,
) -> Vec<Suggestion> {
    let mut all = missing(facts, stored);
    all.extend(frictions(facts, friction, settings, now));
    all
}

fn is_alike(one: &str, other: &str) -> bool {
    let plain = |name: &str| {
        String::from_iter(name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase))
    };
    strsim::normalized_damerau_levenshtein(&plain(one), &plain(other)) >= ALIKE
}

fn missing(facts: &Facts, stored: &BTreeMap<String, bool>) -> Vec<Suggestion> {
    let mut askers = BTreeMap::<&str, HashSet<i64>>::new();
    for session in &facts.sessions {
        // A trial keeps a skill from its controls on purpose.
        let is_withheld = |name: &String| session.arms.iter().any(|arm| arm.skill == *name);
        session
            .detail
            .missing
            .iter()
            .filter(|name| !is_withheld(name))
            .for_each(|name| _ = askers.entry(name).or_default().insert(session.id));
    }
    let mut names = Vec::from_iter(askers);
    names.sort_by_key(|(_, sessions)| std::cmp::Reverse(sessions.len()));
    let mut groups = Vec::<(Vec<&str>, HashSet<i64>)>::new();
    for (name, sessions) in names.into_iter().take(MAX_NAMES) {
        match groups.iter_mut().find(|(spellings, _)| is_alike(spellings[0], name)) {
            Some((spellings, all)) => {
                spellings.push(name);
                all.extend(sessions);
            }
            None => groups.push((vec![name], sessions)),
        }
    }
    groups.sort_by_key(|(_, sessions)| std::cmp::Reverse(sessions.len()));
    let gap = |(spellings, sessions): (Vec<&str>, HashSet<i64>)| {
        let exact = stored.keys().find(|known| spellings.contains(&known.as_str()));
        let change = match (exact, stored.keys().find(|known| is_alike(known, spellings[0]))) {
            (Some(known), _) | (_, Some(known)) if !stored[known] => {
                format!("the store has {known}, but no version is allowed")
            }
            (Some(known), _) => format!("the store has {known}: add it to those sessions' sets"),
            (None, Some(known)) => format!(
                "the store has {known}: add it to those sessions' sets, or correct the name where it is asked for"
            ),
            (None, None) => "write it, or import one".into(),
        };
        let (count, plural) = (sessions.len(), if sessions.len() == 1 { "" } else { "s" });
        let evidence = format!("{count} session{plural} asked for {}", spellings.join(", "));
        // The spelling that came first, which stays the same as others catch up.
        let first = facts
            .sessions
            .iter()
            .flat_map(|it| &it.detail.missing)
            .find(|name| spellings.contains(&name.as_str()));
        let made = Suggestion::new(
            Kind::Missing,
            first.map_or(spellings[0], String::as_str),
            "",
            evidence,
            change,
        );
        Suggestion { subject: spellings[0].into(), ..made.resting_on(count as u64) }
    };
    groups.into_iter().map(gap).collect()
}

/// The median, or for values that are all true or false the share that are bad.
fn typical(mut values: Vec<f64>, is_boolean: bool, direction: Direction) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let middle = (values.get(values.len().checked_sub(1)? / 2)? + values[values.len() / 2]) / 2.0;
    let share = values.iter().sum::<f64>() / values.len() as f64;
    Some(if !is_boolean {
        middle
    } else if direction == Direction::Lower {
        share
    } else {
        1.0 - share
    })
}

fn frictions(facts: &Facts, outcome: &str, settings: &Settings, now: Time) -> Vec<Suggestion> {
    let (limits, Some(direction)) = (&settings.thresholds, settings.direction(outcome)) else {
        return Vec::new();
    };
    let recent = Vec::from_iter(
        facts.since(now.days_before(limits.gap_days)).filter(|it| it.outcome(outcome).is_some()),
    );
    let values = |sessions: &[&Session]| {
        Vec::from_iter(sessions.iter().filter_map(|it| it.outcome(outcome)))
    };
    let is_boolean = values(&recent).iter().all(|value| [0.0, 1.0].contains(value));
    let Some(usual) = typical(values(&recent), is_boolean, direction) else { return Vec::new() };
    let mut groups = BTreeMap::<_, Vec<&Session>>::new();
    recent.iter().for_each(|session| {
        session.labels.iter().for_each(|label| groups.entry(label).or_default().push(session))
    });

    let gap = |((key, value), sessions): ((&String, &String), Vec<&Session>)| {
        let own = typical(values(&sessions), is_boolean, direction)
            .filter(|_| sessions.len() as u64 >= limits.gap_sessions)?;
        let (worse, better) =
            if is_boolean || direction == Direction::Lower { (own, usual) } else { (usual, own) };
        (better >= 0.0 && worse > better && worse >= limits.gap_factor * better).then_some(())?;
        let loads = sessions.iter().flat_map(|it| {
            it.usage.iter().filter(|usage| usage.is_loaded()).map(|usage| (it.menu, usage.slot))
        });
        let loaded = BTreeSet::from_iter(
            loads.filter_map(|(menu, slot)| Some(&facts.menus[menu].get(slot)?.origin)),
        );
        let helped = |origin: &&String| {
            let slots = facts.slots(|item| item.origin == **origin && item.counts());
            association(sessions.iter().copied(), &slots, outcome)
                .benefit(direction)
                .is_some_and(|(worst, _)| worst > 0.0)
        };
        (!loaded.iter().any(helped)).then_some(())?;
        let (count, days, measure) =
            (sessions.len(), limits.gap_days, if is_boolean { "share of bad" } else { "median" });
        let evidence = format!(
            "in {count} sessions over {days} days the {measure} {outcome} is {own:.2}, against {usual:.2} in all, and no loaded skill goes with a better one"
        );
        let change = "look at what these sessions do, and write a skill for it";
        Some(
            Suggestion::new(Kind::Friction, &format!("{key}={value}"), outcome, evidence, change)
                .resting_on(count as u64),
        )
    };
    groups.into_iter().filter_map(gap).collect()
}
