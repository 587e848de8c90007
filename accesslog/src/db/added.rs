//! The outcomes that a collector adds to other hosts' sessions, on their way to and from a bucket.
//!
//! Only a session's host can ship a revision of it. So these travel in batches of their own, which
//! have one table. Each row has its session's labels and start, so that a purge finds it.
//!
//! The table `added_outcome` keeps the latest given and the latest derived change of each outcome, by
//! the fleet-wide id of its session. The changes are applied again to each revision of the session that arrives.

use std::collections::HashMap;

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::outcomes::{self, Change};
use super::senders::Mark;
use super::shipped::{ADDED_OUTCOMES, ShippedAddition};
use super::sql::{self, Serde};
use super::{Batch, BatchFiles, BatchKind, Inbox, Outbox, Roster, Signature};
use super::{erasure, outbox, parquet};
use crate::{Result, Time};

/// The most outcomes in one batch, which keeps its signature well below what a collector reads.
const MAX_OUTCOMES: usize = 10_000;

/// A row of `added_outcome`.
#[derive(Serialize)]
struct Row<'a> {
    uid: &'a str,
    #[serde(flatten)]
    change: &'a Change,
}

/// Keeps a change in place of any earlier one of the same outcome and kind.
pub(super) fn keep(db: &Connection, uid: &str, change: &Change) -> rusqlite::Result<()> {
    let unmark = "DELETE FROM added_shipment
                  WHERE added = (
                      SELECT id FROM added_outcome WHERE uid = ?1 AND key = ?2 AND from_git = ?3)";
    sql::execute(db, unmark, params![uid, change.key, change.from_git])?;
    sql::insert(db, "INSERT OR REPLACE INTO added_outcome", [Row { uid, change }]).map(drop)
}

/// Applies all that has been added to the session whose row id is `id`, oldest first.
pub(super) fn apply_all(db: &Connection, id: i64, uid: &str) -> rusqlite::Result<()> {
    let query = "SELECT * FROM added_outcome WHERE uid = ?1 ORDER BY recorded";
    sql::rows(db, query, [uid])?.iter().try_for_each(|change| outcomes::apply(db, id, change))
}

/// Forgets all that has been added to the session whose row id is `id`, and where it came from.
pub(super) fn forget(db: &Connection, id: i64) -> rusqlite::Result<()> {
    let uid: String = sql::values::<String, _>(db, "SELECT uid FROM session WHERE id = ?1", [id])?;
    for delete in [
        "DELETE FROM added_shipment WHERE added IN (SELECT id FROM added_outcome WHERE uid = ?1)",
        "DELETE FROM added_outcome WHERE uid = ?1",
        "DELETE FROM provenance WHERE uid = ?1",
    ] {
        sql::execute(db, delete, [&uid])?;
    }
    Ok(())
}

impl Outbox<'_> {
    /// Packs one batch of the outcomes that this home has added to sessions from `destination`, all
    /// of which started on one day. Returns how many outcomes that was, which is zero once none is due.
    pub fn pack_added(&self, destination: &str, host: &str) -> Result<usize> {
        let tx = sql::begin_writing(self.db)?;
        let query = "SELECT a.id, s.started FROM added_outcome a
                     JOIN provenance p ON p.uid = a.uid AND p.source = ?1
                     JOIN session s ON s.uid = a.uid
                     WHERE NOT a.is_collected AND NOT EXISTS
                         (SELECT 1 FROM added_shipment WHERE added = a.id AND destination = ?1)
                     ORDER BY s.started LIMIT ?2";
        let due = sql::rows(&tx, query, params![destination, MAX_OUTCOMES])?;
        let Some((day, ids)) = outbox::of_first_day(due) else { return Ok(0) };

        let files = vec![outbox::write_table(&tx, &ADDED_OUTCOMES, "a.id", &ids)?];
        let batch = Batch::of(BatchKind::Outcomes, day, host, &files);
        self.insert(destination, &batch, ids.len(), files)?;
        self.drop_purged()?;
        let mark = "INSERT INTO added_shipment (added, destination)
                    SELECT value, ?1 FROM json_each(?2)";
        sql::execute(&tx, mark, params![destination, Serde(&ids)])?;
        tx.commit()?;
        Ok(ids.len())
    }
}

/// What the log has of the session that an added outcome is about.
#[derive(Deserialize)]
struct Subject {
    id: i64,
    signature: Option<Mark>,
}

impl Inbox<'_> {
    /// Enters a batch of added outcomes, and returns how many outcomes that has changed.
    ///
    /// The batch must be signed. To change a session of an enrolled host, its key must be enrolled
    /// too, or be one that `is_trusted`. A batch with a session that has yet to arrive does not count
    /// as collected, so the rest of it is entered at a later time.
    pub fn enter_added(
        &self,
        batch: &Batch,
        files: BatchFiles,
        signature: Option<&Signature>,
        is_trusted: bool,
        roster: &Roster,
    ) -> Result<usize> {
        batch.check(&files).map_err(|cause| batch.damaged(cause))?;
        let signature = signature.ok_or_else(|| batch.forged("it is unsigned".into()))?;
        signature.contents.check(batch, &files)?;
        let rows: Vec<ShippedAddition> =
            parquet::read(files.concat()).map_err(|cause| batch.damaged(cause))?;
        let host = batch.host().unwrap_or_default();
        let times = rows.iter().map(|row| row.recorded);
        let date = times.chain(batch.packed()).max().unwrap_or_else(Time::now);
        let mark = roster.judge(host, Some(&signature.key), date);
        let is_vouched_for = is_trusted || mark.map_err(|why| batch.forged(why))?.is_vouched_for();

        let tx = sql::begin_writing(self.db)?;
        let tombstones = erasure::tombstones(&tx)?;
        let mut changed_sessions = HashMap::new();
        let mut changes = 0;
        let mut is_whole = true;
        for row in rows {
            if tombstones.iter().any(|stone| stone.covers_labels(&row.labels, row.started)) {
                continue;
            }
            let query = "SELECT id, signature FROM session WHERE uid = ?1";
            let Some(subject) = sql::rows::<Subject>(&tx, query, [&row.id])?.pop() else {
                is_whole = false;
                continue;
            };
            // A session of this home's own has no mark, and is as good as an enrolled host's.
            let is_guarded =
                subject.signature.map_or(roster.all().next().is_some(), Mark::is_vouched_for);
            if is_guarded && !is_vouched_for {
                let reason =
                    format!("{host} is not enrolled, so it cannot add outcomes to sessions");
                return Err(batch.forged(reason));
            }
            let uid = row.id.clone();
            let change = Change::from(row);
            let query =
                "SELECT recorded FROM added_outcome WHERE uid = ?1 AND key = ?2 AND from_git = ?3";
            let known: Vec<Time> =
                sql::values(&tx, query, params![uid, change.key, change.from_git])?;
            if known.iter().all(|known| *known < change.recorded) {
                keep(&tx, &uid, &change)?;
                changed_sessions.insert(subject.id, uid);
                changes += 1;
            }
        }
        for (id, uid) in changed_sessions {
            apply_all(&tx, id, &uid)?;
        }
        if is_whole {
            self.mark_collected(batch)?;
        }
        tx.commit()?;
        Ok(changes)
    }
}
