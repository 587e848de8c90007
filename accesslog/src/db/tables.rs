//! Reads and writes the tables that several jobs share. An `id` here is a session's row id.

use rusqlite::{Connection, OptionalExtension, Result, params};
use serde::Serialize;
use sha2::{Digest as _, Sha256};

use super::rows::{InSequence, OfSession, StoredOffer, StoredTerms, StoredVersion};
use super::sql::{self, Serde};
use crate::analysis::facts::TrialArm;
use crate::{Error, Event, SessionId, Time};

/// Returns the row id of a session, if the log has it.
pub(super) fn find_session(db: &Connection, session: &SessionId) -> Result<Option<i64>> {
    let query = "SELECT id FROM session WHERE name = ?1";
    db.prepare_cached(query)?.query_row([session.as_str()], |row| row.get(0)).optional()
}

/// Returns the row id of a session that must be in the log.
pub(super) fn require_session(db: &Connection, session: &SessionId) -> crate::Result<i64> {
    find_session(db, session)?.ok_or_else(|| Error::NoSuchSession(session.clone()))
}

pub(super) fn delete_session(db: &Connection, id: i64) -> Result<()> {
    for table in [
        "event",
        "access",
        "offer",
        "refresh",
        "summary",
        "detail",
        "arm",
        "outcome",
        "conversation",
        "checkout",
        "session_commit",
    ] {
        sql::execute(db, &format!("DELETE FROM {table} WHERE session = ?1"), [id])?;
    }
    sql::execute(db, "DELETE FROM session WHERE id = ?1", [id]).map(drop)
}

/// Raises the revision of one of this home's finished sessions, so that it is shipped again.
///
/// The revision is at least the time in milliseconds. So a log that is put back from a copy goes on
/// past the revisions that were shipped since the copy was made.
pub(super) fn revise(db: &Connection, id: i64) -> Result<()> {
    let update = "UPDATE session SET revision = max(revision + 1, ?2)
                  WHERE id = ?1 AND ended IS NOT NULL AND host IS NULL";
    sql::execute(db, update, [id, Time::now().as_millisecond()]).map(drop)
}

/// Stores a text unless the log has it already, and returns its id.
pub(super) fn store_document(db: &Connection, text: &str) -> Result<i64> {
    let hash = &Sha256::digest(text)[..];
    let mut find = db.prepare_cached("SELECT id FROM document WHERE sha256 = ?1")?;
    if let Some(id) = find.query_row([hash], |row| row.get(0)).optional()? {
        return Ok(id);
    }
    db.prepare_cached("INSERT INTO document (sha256, text) VALUES (?, ?)")?.insert((hash, text))
}

/// Stores a value's JSON as a document, and returns its id.
pub(super) fn store_json(db: &Connection, value: &impl Serialize) -> Result<i64> {
    let text = serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
    store_document(db, &text)
}

/// Returns the text of a document, which is empty if the document is gone.
pub(super) fn load_document(db: &Connection, document: i64) -> Result<String> {
    sql::values::<String, _>(db, "SELECT text FROM document WHERE id = ?1", [document])
}

pub(super) fn insert_offers(db: &Connection, id: i64, offers: &[StoredOffer]) -> Result<()> {
    #[derive(Serialize)]
    struct Row<'a> {
        session: i64,
        version: i64,
        #[serde(flatten)]
        terms: &'a StoredTerms,
    }
    let mut rows = Vec::new();
    for StoredOffer { version, terms } in offers {
        rows.push(Row { session: id, version: store_version(db, version)?, terms });
    }
    sql::insert(db, "INSERT OR IGNORE INTO offer", rows).map(drop)
}

/// Stores a version unless the log has it already, and returns its id.
fn store_version(db: &Connection, version: &StoredVersion) -> Result<i64> {
    let StoredVersion { skill, origin, digest, label } = version;
    let mut find = db.prepare_cached(
        "SELECT id FROM version WHERE skill = ? AND origin = ? AND digest = ? AND label = ?",
    )?;
    let key = params![Serde(skill), Serde(origin), Serde(digest), label];
    if let Some(id) = find.query_row(key, |row| row.get(0)).optional()? {
        return Ok(id);
    }
    sql::insert(db, "INSERT INTO version", [version])?;
    Ok(db.last_insert_rowid())
}

/// Returns a session's offers, by slot.
pub(super) fn load_offers(db: &Connection, id: i64) -> Result<Vec<StoredOffer>> {
    let query = "SELECT * FROM offer JOIN version ON version.id = offer.version
                 WHERE session = ?1 ORDER BY slot";
    let mut offers = Vec::new();
    sql::for_each_row(db, query, [id], |row| {
        offers.push(StoredOffer { version: row.parse()?, terms: row.parse()? });
        Ok(())
    })?;
    Ok(offers)
}

pub(super) fn insert_arms(
    db: &Connection,
    id: i64,
    arms: impl IntoIterator<Item = TrialArm>,
) -> Result<()> {
    let rows = arms.into_iter().map(|row| OfSession { session: id, row });
    sql::insert(db, "INSERT OR IGNORE INTO arm", rows).map(drop)
}

pub(super) fn replace_events(db: &Connection, id: i64, events: &[Event]) -> Result<()> {
    sql::execute(db, "DELETE FROM event WHERE session = ?1", [id])?;
    let rows = events.iter().zip(1..).map(|(row, seq)| InSequence { session: id, seq, row });
    sql::insert(db, "INSERT INTO event", rows).map(drop)
}

/// Returns a session's events in order, but for any that this lockmount cannot read.
pub(super) fn load_known_events(db: &Connection, id: i64) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    sql::for_each_row(db, "SELECT * FROM event WHERE session = ?1 ORDER BY seq", [id], |row| {
        events.extend(row.parse::<Event>().ok());
        Ok(())
    })?;
    Ok(events)
}
