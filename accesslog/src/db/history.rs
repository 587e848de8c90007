//! Sessions and their events, a row at a time. Most queries read the documented views, as an
//! analyst would.

use std::collections::BTreeMap;
use std::fmt;

use lockmount_skill::{Activation, Digest, Origin, SkillName};
use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::filter::Clause;
use super::sql::{self, Serde};
use super::{LogView, RowFilter, tables};
use crate::{Egress, EventKind, Evidence, Hook, Lenient, Result, SessionId, Time, Trigger};

/// A row of the `sessions` view, with counts of the session's skills.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionRow {
    /// The session's id.
    pub session: String,
    /// The id of its harness's profile.
    pub harness: String,
    /// The digest of the lock that it began with.
    pub lock_digest: Lenient<Digest>,
    /// The labels that its user gave it.
    pub labels: BTreeMap<String, String>,
    /// When it began, in RFC 3339.
    pub started: String,
    /// When it ended, unless it runs.
    pub ended: Option<String>,
    /// The exit code of its command, if it had one.
    pub exit_code: Option<i32>,
    /// How many of its records were lost.
    pub dropped: u64,
    /// Whether the mount failed or lockmount was killed.
    pub abnormal: bool,
    /// Whether its command was kept from the home.
    pub confined: bool,
    /// What became of its hook.
    pub hook: Hook,
    /// How often its server was replaced.
    pub restarts: u64,
    /// Whether it lacks its accesses, because it was pruned or collected.
    pub pruned: bool,
    /// The remote of the repository that it worked in, or else that repository's path.
    pub repository: Option<String>,
    /// Whether all its callers could be seen, and with them the script runs of at least one offer.
    pub runs_observed: bool,
    /// The host that it ran on, if it was collected.
    pub host: Option<String>,
    /// How its host signed it, if it was collected.
    pub signature: Option<super::Mark>,
    /// The model that answered the person, if that is known. Several are joined by `+`.
    pub model: Option<String>,
    /// How many of its tool calls failed, if that was observed.
    pub tool_errors: Option<u32>,
    /// How many of its turns a person interrupted, if that was observed.
    pub interruptions: Option<u32>,
    /// How many of its loads were abandoned, if that was observed.
    pub abandoned_loads: Option<u32>,
    /// The router's mode, if the router took part.
    pub router: Option<Lenient<crate::RouterMode>>,
    /// How many skills it was offered.
    pub offered: u64,
    /// How many of those could have been loaded unseen.
    pub unobserved: u64,
    /// How many of those it was seen to load.
    pub loaded: u64,
}

/// A row of the `events` view.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventRow {
    /// The id of its session.
    pub session: String,
    /// Its place among that session's events, from 1.
    pub seq: u64,
    /// When it happened, in RFC 3339.
    pub time: String,
    /// What happened.
    pub event: Lenient<EventKind>,
    /// The skill's name. Outside the lock it is whatever was asked for, which may be no valid name.
    pub skill: Option<Lenient<SkillName>>,
    /// The version's digest, if the skill is in the lock and its version is known.
    pub digest: Option<Lenient<Digest>>,
    /// The version's label, in the same cases.
    pub label: Option<String>,
    /// The file, relative to its skill.
    pub path: Option<String>,
    /// Who asked for a load.
    pub trigger: Option<Lenient<Trigger>>,
    /// How the event is known.
    pub evidence: Lenient<Evidence>,
    /// The number of the person's prompt in its conversation, from 1, where a hook shows prompts.
    pub turn: Option<u32>,
    /// The estimated tokens that a listing or a load sent.
    pub tokens: Option<u64>,
    /// The code that a script ended with.
    pub exit_code: Option<i32>,
    /// How long a script ran.
    pub duration_ms: Option<u64>,
    /// Whether the skill is one of the session's offers.
    pub in_lock: bool,
    /// The number of its conversation within the session, from 1, where that is known.
    pub conversation: Option<u32>,
    /// The hosts that a script looked up or sent to. It is `None` unless that was observed.
    pub egress: Option<Vec<Egress>>,
    /// Whether a load that the model chose was abandoned. It is `None` unless that was observed.
    pub abandoned: Option<bool>,
    /// For a listing, the skill's place among the router's choices, from 1.
    pub rank: Option<u32>,
}

/// A session that runs, or that has ended lately.
#[derive(Clone, Debug, Deserialize)]
pub struct LiveSession {
    /// The session's id.
    pub session: SessionId,
    /// Whether its command, or anything that the command left running, has yet to end.
    pub is_running: bool,
}

/// A session's side of one trial.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct TrialRow {
    /// The trial's id.
    pub trial: String,
    /// The side that the session is on.
    pub arm: TrialSide,
}

/// One of the two sides of a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TrialSide {
    /// The sessions that get what is on trial.
    Treated,
    /// The sessions that they are compared with.
    Control,
}

impl fmt::Display for TrialSide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A session that was given some version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExposedSession {
    /// The session's id.
    pub session: String,
    /// The host that it ran on, if it was collected.
    pub host: Option<String>,
    /// Whether it was seen to load the version.
    pub loaded: bool,
}

impl fmt::Display for ExposedSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Some(host) => write!(f, "{} on {host}", self.session),
            None => f.write_str(&self.session),
        }
    }
}

/// One version that a session was offered.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct OfferedVersion {
    /// The version's digest.
    pub digest: Lenient<Digest>,
    /// Its origin.
    pub origin: Origin,
    /// Whether a load of it would have been seen.
    pub loads_observed: bool,
    /// Whether all its reads and script runs would have been seen.
    pub runs_observed: bool,
}

/// The sessions and the events of a log.
pub struct History<'a> {
    pub(super) db: &'a Connection,
}

impl History<'_> {
    /// Lists every session or just one, oldest first.
    pub fn sessions(&self, only: Option<&SessionId>) -> Result<Vec<SessionRow>> {
        self.sessions_where(&RowFilter::of_session(only))
    }

    /// Lists the sessions that `filter` takes, oldest first.
    pub fn sessions_where(&self, filter: &RowFilter) -> Result<Vec<SessionRow>> {
        self.ensure_exists(filter.session.as_ref())?;
        let clause = Clause::by_start(LogView::Sessions, filter);
        // A skill counts once however many versions it had, and two skills may share a name.
        let skills = "SELECT count(DISTINCT v.skill || ' ' || v.origin)
             FROM offer o JOIN version v ON v.id = o.version
             WHERE o.session = (SELECT id FROM session WHERE name = s.session)";
        let query = format!(
            "SELECT *,
                 ({skills}) AS offered,
                 ({skills} AND NOT o.loads_observed) AS unobserved,
                 ({skills} AND o.slot IN (SELECT e.slot FROM event e
                     WHERE e.session = (SELECT id FROM session WHERE name = s.session)
                       AND e.kind = '{loaded}')) AS loaded
             FROM sessions s {filter} ORDER BY started",
            loaded = EventKind::SkillLoaded,
            filter = clause.text()
        );
        Ok(sql::rows(self.db, &query, clause.params())?)
    }

    /// Lists the sessions that run, or that ended at or after `since`.
    pub fn live_sessions(&self, since: Time) -> Result<Vec<LiveSession>> {
        let query =
            "SELECT name AS session, ended IS NULL OR lingers_since IS NOT NULL AS is_running
                     FROM session WHERE is_running OR ended >= ?1";
        Ok(sql::rows(self.db, query, [since.0])?)
    }

    /// Lists the events of every session or of one, oldest first.
    pub fn events(&self, only: Option<&SessionId>) -> Result<Vec<EventRow>> {
        self.events_where(&RowFilter::of_session(only))
    }

    /// Lists the events that `filter` takes, oldest first.
    pub fn events_where(&self, filter: &RowFilter) -> Result<Vec<EventRow>> {
        self.ensure_exists(filter.session.as_ref())?;
        let clause = Clause::by_event_time(filter);
        let query = format!("SELECT * FROM events {} ORDER BY time, session, seq", clause.text());
        Ok(sql::rows(self.db, &query, clause.params())?)
    }

    /// Lists a session's events about a skill, other than its being listed.
    pub fn events_of_use(&self, session: &SessionId) -> Result<Vec<EventRow>> {
        let query = "SELECT * FROM events WHERE session = ?1 AND event != ?2 AND skill IS NOT NULL
                     ORDER BY time, seq";
        Ok(sql::rows(self.db, query, params![session.as_str(), Serde(EventKind::SkillListed)])?)
    }

    /// Lists the sessions that loaded a version, or may have, oldest first.
    pub fn loaders(&self, digest: Digest) -> Result<Vec<ExposedSession>> {
        let query = "SELECT s.name AS session, s.host, 1 AS loaded
                     FROM version v CROSS JOIN offer o ON o.version = v.id
                     JOIN session s ON s.id = o.session
                     WHERE v.digest = ?1 AND EXISTS (SELECT 1 FROM event e
                         WHERE e.session = o.session AND e.kind = ?2
                           AND (e.slot = o.slot OR e.is_version_unknown AND v.origin = (
                               SELECT origin FROM offer JOIN version ON version.id = offer.version
                               WHERE offer.session = e.session AND offer.slot = e.slot)))
                     GROUP BY s.id ORDER BY s.started";
        let values = params![Serde(digest), Serde(EventKind::SkillLoaded)];
        Ok(sql::rows(self.db, query, values)?)
    }

    /// Lists the treated sessions of a trial of a version, oldest first.
    pub fn treated(&self, trial: &str) -> Result<Vec<ExposedSession>> {
        let query = "SELECT s.name AS session, s.host, EXISTS (
                         SELECT 1 FROM offer o JOIN version v ON v.id = o.version
                         JOIN event e ON e.session = o.session AND e.slot = o.slot
                         WHERE o.session = s.id AND v.digest = a.digest AND e.kind = ?2) AS loaded
                     FROM arm a JOIN session s ON s.id = a.session
                     WHERE a.trial = ?1 AND a.is_treated ORDER BY s.started";
        Ok(sql::rows(self.db, query, params![trial, Serde(EventKind::SkillLoaded)])?)
    }

    /// Lists the skills that were to be preloaded in a session, and that it did not load.
    pub fn lost_preloads(&self, session: &SessionId) -> Result<Vec<Lenient<SkillName>>> {
        let query = "SELECT skill FROM offers o WHERE session = ?1 AND activation = ?2
                     AND NOT EXISTS (SELECT 1 FROM events
                         WHERE session = ?1 AND skill = o.skill AND event = ?3)";
        let values =
            params![session.as_str(), Serde(Activation::Preload), Serde(EventKind::SkillLoaded)];
        Ok(sql::values(self.db, query, values)?)
    }

    /// Lists a session's side of each trial.
    pub fn trials(&self, session: &SessionId) -> Result<Vec<TrialRow>> {
        self.rows("SELECT trial, arm FROM trials WHERE session = ?1", session)
    }

    /// Lists the versions that a session was offered.
    pub fn offered_versions(&self, session: &SessionId) -> Result<Vec<OfferedVersion>> {
        let query =
            "SELECT digest, origin, loads_observed, runs_observed FROM offers WHERE session = ?1";
        self.rows(query, session)
    }

    /// Fails for an unknown id, so that a typo does not pass for a session in which nothing happened.
    pub fn ensure_exists(&self, session: Option<&SessionId>) -> Result<()> {
        if let Some(session) = session {
            tables::require_session(self.db, session)?;
        }
        Ok(())
    }

    fn rows<T: DeserializeOwned>(&self, query: &str, session: &SessionId) -> Result<Vec<T>> {
        Ok(sql::rows(self.db, query, [session.as_str()])?)
    }
}
