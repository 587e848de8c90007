//! Chooses rows of the log's views by time, label, skill and state, as conditions in SQL.

use lockmount_skill::Origin;
use rusqlite::{Params, params_from_iter};
use serde_json::Value;

use super::LogView;
use super::sql::Serde;
use crate::{Period, SessionId, Time};

/// The last millisecond of the year 9999, after which SQLite writes no time.
const MAX_MILLISECOND: i64 = 253_402_300_799_999;

/// How far a session has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionState {
    /// Its command has not ended.
    Running,
    /// It has ended, in whatever way.
    Ended,
    /// Its command has ended with an exit code other than 0.
    Failed,
    /// Its mount failed, or lockmount was killed.
    Abnormal,
}

impl SessionState {
    /// Returns the state as a condition on the table `session`.
    fn condition(self) -> &'static str {
        match self {
            Self::Running => "ended IS NULL",
            Self::Ended => "ended IS NOT NULL",
            Self::Failed => "exit_code != 0",
            Self::Abnormal => "abnormal",
        }
    }
}

/// Which rows of the log are wanted. A row must fit every part that is given.
#[derive(Clone, Debug, Default)]
pub struct RowFilter {
    /// The one session that the rows are of.
    pub session: Option<SessionId>,
    /// When the session started. For a list of events, it is when the event happened.
    pub period: Period,
    /// The keys and values that the session must all have as labels.
    pub labels: Vec<(String, String)>,
    /// The states of which the session must have one.
    pub states: Vec<SessionState>,
    /// The versions that a row must be about, or that its session must have had.
    pub versions: VersionFilter,
}

/// Which versions of skills are wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VersionFilter {
    /// The skill's name or origin.
    pub skill: Option<String>,
    /// The version's label, or the start of its digest.
    pub pin: Option<String>,
    /// The labels of which the version must have one.
    pub labels: Vec<String>,
}

impl RowFilter {
    /// Returns the filter that takes all of one session, or with `None` every row.
    pub fn of_session(session: Option<&SessionId>) -> Self {
        Self { session: session.cloned(), ..Self::default() }
    }
}

impl VersionFilter {
    /// Returns the skill's name if no version is asked for. An event can have such a name although
    /// the lock has no such skill.
    pub fn bare_name(&self) -> Option<&str> {
        self.skill.as_deref().filter(|_| self.pin.is_none() && self.labels.is_empty())
    }
}

/// The `WHERE` clause of a query of one view, with its parameters.
pub(super) struct Clause {
    conditions: Vec<String>,
    values: Vec<Value>,
}

impl Clause {
    /// Takes the rows of `view` whose sessions started in the filter's period.
    pub fn by_start(view: LogView, filter: &RowFilter) -> Self {
        let mut clause = Self { conditions: Vec::new(), values: Vec::new() };
        let mut of_session = clause.session_conditions(filter);
        if filter.versions != VersionFilter::default() {
            of_session.extend(clause.add_versions(view, &filter.versions));
        }
        if !of_session.is_empty() {
            let all = of_session.join(" AND ");
            clause
                .conditions
                .insert(0, format!("session IN (SELECT name FROM session f WHERE {all})"));
        }
        clause
    }

    /// Takes the events that happened in the filter's period.
    pub fn by_event_time(filter: &RowFilter) -> Self {
        let at_any_time = RowFilter { period: Period::default(), ..filter.clone() };
        let mut clause = Self::by_start(LogView::Events, &at_any_time);
        for (operator, millisecond) in bounds(filter.period) {
            let bound = clause.bind(millisecond.clamp(0, MAX_MILLISECOND));
            let text = format!("strftime('%Y-%m-%dT%H:%M:%fZ', {bound} / 1e3, 'unixepoch')");
            clause.conditions.push(format!("time {operator} {text}"));
        }
        clause
    }

    /// Keeps SQLite from finding rows by their session's name, so that they come in the order of
    /// their table.
    pub fn in_table_order(mut self) -> Self {
        let by_session = self.conditions.iter_mut().filter(|text| text.starts_with("session IN"));
        by_session.for_each(|condition| condition.insert(0, '+'));
        self
    }

    /// Returns the clause, which is empty if it takes every row.
    pub fn text(&self) -> String {
        if self.conditions.is_empty() {
            return String::new();
        }
        format!("WHERE {}", self.conditions.join(" AND "))
    }

    /// Returns the values of the clause's parameters.
    pub fn params(&self) -> impl Params {
        params_from_iter(self.values.iter().map(Serde))
    }

    /// Adds a parameter, and returns its name in SQL.
    fn bind(&mut self, value: impl Into<Value>) -> String {
        self.values.push(value.into());
        format!("?{}", self.values.len())
    }

    /// Returns the conditions on the table `session`, called `f`, that are not about skills.
    fn session_conditions(&mut self, filter: &RowFilter) -> Vec<String> {
        let mut conditions = Vec::new();
        if let Some(session) = &filter.session {
            conditions.push(format!("name = {}", self.bind(session.as_str())));
        }
        for (operator, millisecond) in bounds(filter.period) {
            conditions.push(format!("started / 1000 {operator} {}", self.bind(millisecond)));
        }
        for (key, value) in &filter.labels {
            let key = self.bind(key.as_str());
            let value = self.bind(value.as_str());
            conditions.push(format!(
                "EXISTS (SELECT 1 FROM json_each(f.labels) WHERE key = {key} AND value = {value})"
            ));
        }
        if !filter.states.is_empty() {
            let states: Vec<_> = filter.states.iter().map(|state| state.condition()).collect();
            conditions.push(format!("({})", states.join(" OR ")));
        }
        conditions
    }

    /// Takes only the rows about `versions`, if the rows of `view` are about skills. Returns the
    /// condition that a session must meet besides.
    fn add_versions(&mut self, view: LogView, versions: &VersionFilter) -> Option<String> {
        let wanted = format!("FROM version WHERE {}", self.version_condition(versions));
        let mut is_about = format!("(skill, digest) IN (SELECT skill, digest {wanted})");
        let mut has_had = format!(
            "EXISTS (SELECT 1 FROM offer WHERE session = f.id AND version IN (SELECT id {wanted}))"
        );
        // A control of a trial may not have had the skill, and its row has no digest then.
        if view == LogView::Trials {
            self.conditions.push(format!("origin IN (SELECT origin {wanted})"));
            return None;
        }
        if let Some(name) = versions.bare_name() {
            let name = self.bind(name);
            is_about += &format!(" OR skill = {name}");
            has_had +=
                &format!(" OR EXISTS (SELECT 1 FROM event WHERE session = f.id AND name = {name})");
        }
        match view {
            LogView::Events | LogView::Offers | LogView::Accesses => {
                self.conditions.push(format!("({is_about})"));
            }
            LogView::Sessions | LogView::Outcomes | LogView::Trials | LogView::Commits => {}
        }
        Some(format!("({has_had})"))
    }

    /// Returns a filter that has at least one part as a condition on the table `version`.
    fn version_condition(&mut self, versions: &VersionFilter) -> String {
        let mut conditions = Vec::new();
        if let Some(skill) = &versions.skill {
            let spellings = self.bind(Vec::from_iter(Origin::from(skill.clone()).spellings()));
            let spellings = format!("(SELECT value FROM json_each({spellings}))");
            conditions.push(format!("(skill IN {spellings} OR origin IN {spellings})"));
        }
        if let Some(pin) = &versions.pin {
            let pin = self.bind(pin.as_str());
            conditions.push(format!(
                "(label = {pin} OR {pin} LIKE 'sha256:_%' AND instr(digest, {pin}) = 1)"
            ));
        }
        if !versions.labels.is_empty() {
            let labels = self.bind(versions.labels.clone());
            conditions.push(format!("label IN (SELECT value FROM json_each({labels}))"));
        }
        conditions.join(" AND ")
    }
}

/// Lists each end that `period` has, as an operator and a time in milliseconds, which is how exactly
/// the views show times.
fn bounds(period: Period) -> impl Iterator<Item = (&'static str, i64)> {
    let ends = [(">=", period.since), ("<", period.until)].into_iter();
    ends.filter_map(|(operator, time)| Some((operator, Time::as_millisecond(time?))))
}
