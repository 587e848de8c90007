//! The questions that commands ask. They read the documented views, as an analyst would.

use std::collections::BTreeMap;

use rusqlite::{Row, params_from_iter};
use serde::{Deserialize, Serialize};

use super::Log;
use super::tables::{parsed, session_id};
use crate::{Error, Hook, Result, SessionId, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionRow {
    pub session: String,
    pub harness: String,
    pub lock_digest: String,
    pub labels: BTreeMap<String, String>,
    pub started: String,
    pub ended: Option<String>,
    pub exit_code: Option<i32>,
    pub dropped: u64,
    pub abnormal: bool,
    pub confined: bool,
    pub hook: Hook,
    pub restarts: u64,
    pub pruned: bool,
    pub repository: Option<String>,
    /// False if some of its callers could not be seen.
    pub runs_observed: bool,
    /// None unless it was collected.
    pub host: Option<String>,
    pub offered: u64,
    /// The offers whose loads could not be seen.
    pub unobserved: u64,
    /// Distinct skills of the lock.
    pub loaded: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventRow {
    pub session: String,
    pub seq: u64,
    pub time: String,
    pub event: String,
    pub skill: Option<String>,
    pub digest: Option<String>,
    pub label: Option<String>,
    pub path: Option<String>,
    pub trigger: Option<String>,
    pub evidence: String,
    pub turn: Option<u32>,
    pub tokens: Option<u64>,
    pub exit_code: Option<i32>,
    pub duration_ms: Option<u64>,
    pub in_lock: bool,
}

impl Log {
    /// Every session or just one, oldest first.
    pub fn sessions(&self, only: Option<&SessionId>) -> Result<Vec<SessionRow>> {
        let query = format!(
            "SELECT *,
                 (SELECT count(DISTINCT skill) FROM offers WHERE session = s.session) AS offered,
                 (SELECT count(DISTINCT skill) FROM offers
                  WHERE session = s.session AND NOT loads_observed) AS unobserved,
                 (SELECT count(DISTINCT skill) FROM events
                  WHERE session = s.session AND event = 'skill_loaded' AND in_lock) AS loaded
             FROM sessions s {} ORDER BY started",
            self.filter(only)?
        );
        self.rows(&query, only, |row| {
            Ok(SessionRow {
                session: row.get("session")?,
                harness: row.get("harness")?,
                lock_digest: row.get("lock_digest")?,
                labels: parsed(row, "labels")?,
                started: row.get("started")?,
                ended: row.get("ended")?,
                exit_code: row.get("exit_code")?,
                dropped: row.get("dropped")?,
                abnormal: row.get("abnormal")?,
                confined: row.get("confined")?,
                hook: parsed(row, "hook")?,
                restarts: row.get("restarts")?,
                pruned: row.get("pruned")?,
                repository: row.get("repository")?,
                runs_observed: row.get("runs_observed")?,
                host: row.get("host")?,
                offered: row.get("offered")?,
                unobserved: row.get("unobserved")?,
                loaded: row.get("loaded")?,
            })
        })
    }

    /// The events of every session or of one, oldest first.
    pub fn events(&self, only: Option<&SessionId>) -> Result<Vec<EventRow>> {
        self.events_where(self.filter(only)?, only)
    }

    /// A session's events about a skill, other than its being listed.
    pub fn events_of_use(&self, session: &SessionId) -> Result<Vec<EventRow>> {
        let filter = "WHERE session = ?1 AND event != 'skill_listed' AND skill IS NOT NULL";
        self.events_where(filter, Some(session))
    }

    fn events_where(&self, filter: &str, only: Option<&SessionId>) -> Result<Vec<EventRow>> {
        let query = format!("SELECT * FROM events {filter} ORDER BY time, session, seq");
        self.rows(&query, only, |row| {
            Ok(EventRow {
                session: row.get("session")?,
                seq: row.get("seq")?,
                time: row.get("time")?,
                event: row.get("event")?,
                skill: row.get("skill")?,
                digest: row.get("digest")?,
                label: row.get("label")?,
                path: row.get("path")?,
                trigger: row.get("trigger")?,
                evidence: row.get("evidence")?,
                turn: row.get("turn")?,
                tokens: row.get("tokens")?,
                exit_code: row.get("exit_code")?,
                duration_ms: row.get("duration_ms")?,
                in_lock: row.get("in_lock")?,
            })
        })
    }

    /// The sessions that loaded a version, oldest first.
    pub fn loaders(&self, digest: &str) -> Result<Vec<String>> {
        let mut query = self.db.prepare(
            "SELECT s.name FROM version v CROSS JOIN offer o ON o.version = v.id
             JOIN session s ON s.id = o.session
             WHERE v.digest = ?1 AND EXISTS (SELECT 1 FROM event e
                 WHERE e.session = o.session AND e.slot = o.slot AND e.kind = 'skill_loaded')
             GROUP BY s.id ORDER BY s.started",
        )?;
        Ok(query.query_map([digest], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// The sessions that run or that ended at or after `since`, each with whether it runs.
    pub fn live_sessions(&self, since: Time) -> Result<Vec<(SessionId, bool)>> {
        let mut query = self.db.prepare_cached(
            "SELECT name, ended IS NULL FROM session WHERE ended IS NULL OR ended >= ?1",
        )?;
        Ok(query
            .query_map([since.0], |row| Ok((parsed(row, "name")?, row.get(1)?)))?
            .collect::<Result<_, _>>()?)
    }

    /// A mistyped id is an error, and not a session in which nothing happened.
    fn filter(&self, only: Option<&SessionId>) -> Result<&'static str> {
        let Some(session) = only else { return Ok("") };
        session_id(&self.db, session)?.ok_or_else(|| Error::NoSuchSession(session.clone()))?;
        Ok("WHERE session = ?1")
    }

    fn rows<T>(
        &self,
        query: &str,
        only: Option<&SessionId>,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut query = self.db.prepare(query)?;
        let rows = query.query_map(params_from_iter(only.map(SessionId::as_str)), read)?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

/// A session's side of one trial.
#[derive(Clone, Debug, PartialEq)]
pub struct TrialRow {
    /// The trial's id.
    pub trial: String,
    /// The side that the session is on.
    pub arm: String,
}

/// One outcome of a session.
#[derive(Clone, Debug, PartialEq)]
pub struct OutcomeRow {
    /// The outcome's name.
    pub key: String,
    /// Its value, as `true`, `false` or a short number.
    pub value: String,
}

/// One version that a session was offered.
#[derive(Clone, Debug, PartialEq)]
pub struct OfferedVersion {
    /// The version's digest.
    pub digest: String,
    /// Its origin.
    pub origin: String,
    /// Whether a load of it would have been seen.
    pub loads_observed: bool,
}

impl Log {
    /// Lists the skills that were to be preloaded in a session, and that it did not load.
    pub fn lost_preloads(&self, session: &SessionId) -> Result<Vec<String>> {
        let query = "SELECT skill FROM offers o WHERE session = ?1 AND activation = 'preload'
                     AND NOT EXISTS (SELECT 1 FROM events
                         WHERE session = ?1 AND skill = o.skill AND event = 'skill_loaded')";
        self.rows(query, Some(session), |row| row.get(0))
    }

    /// Lists a session's side of each trial.
    pub fn trials(&self, session: &SessionId) -> Result<Vec<TrialRow>> {
        let query = "SELECT trial, arm FROM trials WHERE session = ?1";
        self.rows(query, Some(session), |row| Ok(TrialRow { trial: row.get(0)?, arm: row.get(1)? }))
    }

    /// Lists a session's outcomes.
    pub fn outcomes(&self, session: &SessionId) -> Result<Vec<OutcomeRow>> {
        let query = "SELECT key, iif(is_boolean, iif(value, 'true', 'false'), format('%g', value))
                     FROM outcomes WHERE session = ?1";
        self.rows(query, Some(session), |row| {
            Ok(OutcomeRow { key: row.get(0)?, value: row.get(1)? })
        })
    }

    /// Lists the versions that a session was offered.
    pub fn offered_versions(&self, session: &SessionId) -> Result<Vec<OfferedVersion>> {
        let query = "SELECT digest, origin, loads_observed FROM offers WHERE session = ?1";
        self.rows(query, Some(session), |row| {
            let (digest, origin, loads_observed) = row.try_into()?;
            Ok(OfferedVersion { digest, origin, loads_observed })
        })
    }
}
