//! Removes the sessions that have a label, and keeps them from coming back.
//!
//! A purge leaves a [`Tombstone`]. The outbox and the inbox leave out every session that one covers.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use lockmount_skill::Digest;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::{BatchedSession, Outbox, added, sql, tables, waiting};
use crate::error::io_at;
use crate::{Error, Result, SessionId, Time, journal};

/// The record of a purge. It has the label only as a salted hash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tombstone {
    salt: String,
    hash: Digest,
    /// It covers the sessions that began before this.
    until: Time,
}

impl Tombstone {
    /// Makes the tombstone of all the sessions so far that have a label.
    pub fn new(key: &str, value: &str) -> Self {
        let salt = crate::session_id::random_digits();
        Self { hash: salted(&salt, key, value), salt, until: Time::now() }
    }

    /// Returns the hash, which identifies the purge.
    pub fn hash(&self) -> Digest {
        self.hash
    }

    /// Returns whether a session of a batch is purged by this.
    pub fn covers(&self, session: &BatchedSession) -> bool {
        self.covers_labels(&session.labels, session.started)
    }

    /// Does the same for a session's labels as JSON, and its start.
    pub(super) fn covers_labels(&self, labels: &str, started: Time) -> bool {
        if started >= self.until {
            return false;
        }
        let labels: BTreeMap<String, String> = serde_json::from_str(labels).unwrap_or_default();
        labels.iter().any(|(key, value)| salted(&self.salt, key, value) == self.hash)
    }
}

fn salted(salt: &str, key: &str, value: &str) -> Digest {
    Digest::of(format!("{salt}\0{key}\0{value}").as_bytes())
}

/// Lists the tombstones of a log.
pub(super) fn tombstones(db: &Connection) -> Result<Vec<Tombstone>> {
    Ok(sql::rows(db, "SELECT * FROM tombstone", [])?)
}

/// A session of the log that a purge covers.
#[derive(Clone, Debug, Deserialize)]
pub struct CoveredSession {
    id: i64,
    labels: String,
    started: Time,
    /// Its id in this home.
    pub name: SessionId,
    /// Whether it, or something that it left, still runs. It is then removed only afterwards.
    pub is_running: bool,
}

/// The part of a log that `purge` uses.
pub struct Erasure<'a> {
    pub(super) db: &'a Connection,
    pub(super) home: &'a Path,
}

impl Erasure<'_> {
    /// Lists the sessions that any of `tombstones` covers.
    pub fn covered_by(&self, tombstones: &[Tombstone]) -> Result<Vec<CoveredSession>> {
        let query = "SELECT id, name, labels, started,
                            ended IS NULL OR lingers_since IS NOT NULL AS is_running
                     FROM session WHERE labels != '{}' ORDER BY started";
        let mut sessions: Vec<CoveredSession> = sql::rows(self.db, query, [])?;
        sessions.retain(|session| {
            let covers = |stone: &Tombstone| stone.covers_labels(&session.labels, session.started);
            tombstones.iter().any(covers)
        });
        Ok(sessions)
    }

    /// Keeps the sessions that `tombstones` cover out of every later batch, sent or received. If the
    /// tombstones are verified, the next [`Self::erase`] also removes those sessions from the log.
    pub fn remember(&self, tombstones: &[Tombstone], is_verified: bool) -> Result<()> {
        let tx = sql::begin_writing(self.db)?;
        for Tombstone { salt, hash, until } in tombstones {
            let insert = "INSERT INTO tombstone (hash, salt, until, is_verified, is_due)
                          VALUES (?1, ?2, ?3, ?4, ?4)
                          ON CONFLICT DO UPDATE SET until = ?3, is_verified = 1, is_due = 1
                          WHERE ?4 AND NOT is_verified";
            sql::execute(&tx, insert, params![hash.to_string(), salt, until.0, is_verified])?;
        }
        Ok(tx.commit()?)
    }

    /// Lists the tombstones that this home or a publisher has made.
    pub fn verified_tombstones(&self) -> Result<Vec<Tombstone>> {
        Ok(sql::rows(self.db, "SELECT * FROM tombstone WHERE is_verified", [])?)
    }

    /// Lists the URLs of the buckets that the log has shipped to or collected from.
    pub fn buckets(&self) -> Result<Vec<String>> {
        let query = "SELECT destination FROM reached UNION SELECT source FROM collected";
        Ok(sql::values(self.db, query, [])?)
    }

    /// Removes the finished sessions that the remembered tombstones cover, so that the log's files
    /// keep no trace of them. Returns how many sessions that was.
    pub fn erase(&self) -> Result<usize> {
        let due: Vec<Tombstone> = sql::rows(self.db, "SELECT * FROM tombstone WHERE is_due", [])?;
        if due.is_empty() {
            return Ok(0);
        }
        let tx = sql::begin_writing(self.db)?;
        let (running, finished): (Vec<_>, Vec<_>) =
            self.covered_by(&due)?.into_iter().partition(|session| session.is_running);
        for session in &finished {
            self.delete(session)?;
        }
        if !finished.is_empty() {
            // A lock or a version's origin may have the path of a person's own folder.
            tx.execute_batch(
                "DELETE FROM version WHERE id NOT IN (SELECT version FROM offer);
                 DELETE FROM document WHERE id NOT IN (
                     SELECT rules FROM session UNION SELECT lock FROM session
                     UNION SELECT lock FROM refresh UNION SELECT menu FROM summary
                 )",
            )?;
        }
        Outbox { db: self.db }.drop_purged()?;
        tx.commit()?;
        self.rewrite_file()?;
        if running.is_empty() {
            for Tombstone { hash, .. } in &due {
                let update = "UPDATE tombstone SET is_due = 0 WHERE hash = ?1";
                sql::execute(self.db, update, [hash.to_string()])?;
            }
        }
        Ok(finished.len())
    }

    fn delete(&self, session: &CoveredSession) -> Result<()> {
        // A journal that was left behind would bring the session back at the next drain.
        let journal = journal::path(self.home, &session.name);
        if journal.exists() {
            fs::remove_file(&journal).map_err(io_at(&journal))?;
        }
        added::forget(self.db, session.id)?;
        tables::delete_session(self.db, session.id)?;
        waiting::take(self.db, &session.name)?;
        // The next session may get the same row id, and must not count as shipped.
        sql::execute(self.db, "DELETE FROM shipment WHERE session = ?1", [session.id])?;
        Ok(())
    }

    /// Builds the file anew and empties the write-ahead log, since both still hold deleted rows.
    fn rewrite_file(&self) -> Result<()> {
        self.db.execute_batch("VACUUM")?;
        let checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)";
        let is_busy: bool = self.db.query_row(checkpoint, [], |row| row.get(0))?;
        if is_busy { Err(Error::StillRead) } else { Ok(()) }
    }
}

/// Returns the fleet-wide ids of those `sessions` that any of `tombstones` covers.
pub(super) fn purged_ids(sessions: &[BatchedSession], tombstones: &[Tombstone]) -> HashSet<String> {
    let is_purged =
        |session: &&BatchedSession| tombstones.iter().any(|stone| stone.covers(session));
    sessions.iter().filter(is_purged).map(|session| session.id.clone()).collect()
}
