//! Sessions by squad, by harness and so on, and sessions over time.

use jiff::Span;
use jiff::civil::Date;
use serde::Serialize;

use super::words::{NO_FIGURE, Price, count, name, percent, rounded, whole};
use crate::analysis::breakdown::{Breakdowns, Totals};
use crate::analysis::{By, Facts};
use crate::outcome::{COUNTED, DURATION};

/// The most rows of one table. The smallest groups share the last row.
const MAX_GROUPS: usize = 200;

/// The most bars in the chart of sessions over time. More would be too thin for a phone.
const MAX_BARS: i32 = 60;

/// The sessions by one key.
#[derive(Serialize)]
pub(super) struct Table {
    key: String,
    outcome_heading: String,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    people: Option<String>,
    cells: [Cell; 4],
}

#[derive(Serialize)]
struct Cell {
    figure: String,
    /// How many sessions a rate or a mean rests on.
    basis: Option<String>,
}

impl Cell {
    fn plain(figure: impl Into<String>) -> Self {
        Self { figure: figure.into(), basis: None }
    }

    fn resting_on(sessions: u64, figure: String) -> Self {
        Self { figure, basis: Some(format!("in {}", count(sessions, "session"))) }
    }
}

/// Returns a table for each grouping. Its last column has the mean of `outcome`.
pub(super) fn tables(
    facts: &Facts,
    breakdowns: &Breakdowns,
    groupings: &[(String, By)],
    outcome: &str,
    price: Price,
) -> Vec<Table> {
    let mut values = facts.sessions.iter().filter_map(|session| session.outcome_so_far(outcome));
    let is_count = outcome == DURATION || COUNTED.contains(&outcome);
    let is_share = !is_count && values.all(|value| value == 0.0 || value == 1.0);
    let outcome_heading = match outcome {
        DURATION => "Average seconds".into(),
        _ if is_share => format!("“{}” rate", name(outcome)),
        _ => format!("Average “{}”", name(outcome)),
    };
    let row = |name: String, totals: &Totals| {
        let using = match totals.use_rate().map(percent) {
            None => Cell::plain("unknown"),
            Some(rate) if totals.observed == totals.sessions => Cell::plain(rate),
            Some(rate) => Cell::resting_on(totals.observed, rate),
        };
        let mean = match totals.outcome_mean().map(if is_share { percent } else { rounded }) {
            None => Cell::plain(NO_FIGURE),
            Some(mean) => Cell::resting_on(totals.judged, mean),
        };
        let cost = Cell::plain(price.figure(totals.tokens));
        Row {
            name,
            people: (!totals.people.is_empty()).then(|| people(totals)),
            cells: [Cell::plain(whole(totals.sessions)), using, cost, mean],
        }
    };

    let mut tables = Vec::new();
    for (key, by) in groupings {
        let key = name(key);
        let mut groups = breakdowns.by(by);
        let smallest = groups.split_off(groups.len().min(MAX_GROUPS));
        let mut rows = Vec::new();
        for (value, totals) in &groups {
            rows.push(row(value.clone().unwrap_or_else(|| format!("(no {key})")), totals));
        }
        if !smallest.is_empty() {
            let name = format!("({})", count(smallest.len() as u64, "other"));
            let mut others = Totals::default();
            smallest.into_iter().for_each(|(_, totals)| others.merge(totals));
            rows.push(row(name, &others));
        }
        tables.push(Table { key, outcome_heading: outcome_heading.clone(), rows });
    }
    tables
}

/// Counts the people behind some sessions. If some sessions name nobody, there may be more.
pub(super) fn people(totals: &Totals) -> String {
    let bound = if totals.attributed < totals.sessions { "at least " } else { "" };
    let noun = if totals.people.len() == 1 { "person" } else { "people" };
    format!("{bound}{} {noun}", whole(totals.people.len() as u64))
}

/// The chart of sessions over time.
#[derive(Serialize)]
pub(super) struct Timeline {
    first: String,
    last: String,
    days_per_bar: i32,
    /// The sessions of the tallest bar.
    tallest: String,
    bars: Vec<Bar>,
}

#[derive(Serialize)]
struct Bar {
    title: String,
    /// The height of all its sessions, in percent of the tallest bar's.
    height: f64,
    /// The share of them that used a skill, in percent.
    using: f64,
}

/// Returns the chart, unless there is no session.
pub(super) fn timeline(facts: &Facts, breakdowns: &Breakdowns) -> Option<Timeline> {
    let starts = || facts.sessions.iter().map(|session| session.started);
    let first = starts().min()?.date();
    let last = starts().max()?.date();
    let day_number = |date: Date| (date - first).get_days();
    let days_per_bar = day_number(last) / MAX_BARS + 1;
    let by_bar = breakdowns.by_key(|session| day_number(session.started.date()) / days_per_bar);
    let tallest = by_bar.values().map(|totals| totals.sessions).max()?;

    let in_percent =
        |part: u64, all: u64| (1000.0 * part as f64 / all.max(1) as f64).round() / 10.0;
    let bar = |number: i32| {
        let (sessions, using) =
            by_bar.get(&number).map_or((0, 0), |totals| (totals.sessions, totals.using));
        let start = first.saturating_add(Span::new().days(number * days_per_bar));
        Bar {
            title: format!(
                "{start}: {}, {} used a skill",
                count(sessions, "session"),
                whole(using)
            ),
            height: in_percent(sessions, tallest),
            using: in_percent(using, sessions),
        }
    };
    Some(Timeline {
        first: first.to_string(),
        last: last.to_string(),
        days_per_bar,
        tallest: whole(tallest),
        bars: (0..=day_number(last) / days_per_bar).map(bar).collect(),
    })
}
