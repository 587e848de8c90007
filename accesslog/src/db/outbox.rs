//! Finished sessions on their way to a fleet's bucket.
//!
//! A batch is packed into the outbox in the transaction that marks its sessions as shipped, so a
//! retry sends the same bytes under the same names. Its `sessions` file is sent last, and readers
//! ignore the other files until that one is there. A session that has changed is shipped again
//! whole, under a higher revision.

use jiff::civil::Date;
use rusqlite::{Connection, params};
use serde::Deserialize;

use super::shipped::{KEY_COLUMNS, ShippedTable, TABLES};
use super::sql::{self, Serde};
use super::{Batch, BatchKind, erasure, parquet};
use crate::{Error, Result, Time};

/// The most sessions in one batch.
const MAX_SESSIONS: usize = 2000;

/// The outbox of a log. A `destination` is a bucket's URL.
pub struct Outbox<'a> {
    pub(super) db: &'a Connection,
}

/// A batch that has been packed, and has yet to arrive.
pub struct Parcel {
    /// The batch's name.
    pub batch: Batch,
    /// How many sessions it has, or how many outcomes if it is a batch of those.
    pub size: usize,
    /// The bytes of its files, in the order of [`Batch::paths`].
    pub files: Vec<Vec<u8>>,
}

/// A row that is new or has changed since it was packed, with the start of its session.
#[derive(Deserialize)]
pub(super) struct Due {
    id: i64,
    started: Time,
}

/// Returns the day of the first of `due`, and the ids of all that are of that day.
pub(super) fn of_first_day(due: Vec<Due>) -> Option<(Date, Vec<i64>)> {
    let day = due.first()?.started.date();
    let of_day = due.iter().filter(|row| row.started.date() == day);
    Some((day, of_day.map(|row| row.id).collect()))
}

/// The columns of `outbox` that all the files of a batch share.
#[derive(Deserialize)]
struct PackedBatch {
    destination: String,
    batch: String,
    sessions: usize,
}

impl Outbox<'_> {
    /// Returns whether any batch has ever arrived at `destination`.
    pub fn has_delivered(&self, destination: &str) -> Result<bool> {
        let mut query = self.db.prepare("SELECT 1 FROM reached WHERE destination = ?1")?;
        Ok(query.exists([destination])?)
    }

    /// Makes all of this home's finished sessions and added outcomes due again, at every destination.
    pub fn revise_all(&self) -> Result<()> {
        let update =
            "UPDATE session SET revision = revision + 1 WHERE revision > 0 AND host IS NULL";
        sql::execute(self.db, update, [])?;
        sql::execute(self.db, "DELETE FROM added_shipment", [])?;
        Ok(())
    }

    /// Packs one batch of the sessions that are new or changed, all of which started on one day.
    /// Returns how many sessions that was, which is zero once none is due.
    pub fn pack(&self, destination: &str, host: &str) -> Result<usize> {
        let tx = sql::begin_writing(self.db)?;
        let query = "SELECT s.id, s.started FROM session s
                     LEFT JOIN shipment p ON p.destination = ?1 AND p.session = s.id
                     WHERE s.host IS NULL AND s.revision > coalesce(p.revision, 0)
                     ORDER BY s.started LIMIT ?2";
        let due = sql::rows(&tx, query, params![destination, MAX_SESSIONS])?;
        let Some((day, ids)) = of_first_day(due) else { return Ok(0) };

        let files = TABLES.iter().map(|table| write_table(&tx, table, "s.id", &ids));
        let files = files.collect::<Result<Vec<_>>>()?;
        let batch = Batch::of(BatchKind::Sessions, day, host, &files);
        self.insert(destination, &batch, ids.len(), files)?;
        self.drop_purged()?;
        let mark = "INSERT OR REPLACE INTO shipment (destination, session, revision)
                    SELECT ?1, id, revision FROM session
                    WHERE id IN (SELECT value FROM json_each(?2))";
        sql::execute(&tx, mark, params![destination, Serde(&ids)])?;
        tx.commit()?;
        Ok(ids.len())
    }

    pub(super) fn insert(
        &self,
        destination: &str,
        batch: &Batch,
        size: usize,
        files: Vec<Vec<u8>>,
    ) -> Result<()> {
        for bytes in files {
            let insert =
                "INSERT INTO outbox (destination, batch, sessions, bytes) VALUES (?, ?, ?, ?)";
            sql::execute(self.db, insert, params![destination, batch.0, size, bytes])?;
        }
        Ok(())
    }

    /// Takes the sessions that have been purged out of the batches that wait.
    pub fn withdraw_purged(&self) -> Result<()> {
        let tx = sql::begin_writing(self.db)?;
        self.drop_purged()?;
        Ok(tx.commit()?)
    }

    /// Does [`Self::withdraw_purged`] within the caller's transaction.
    pub(super) fn drop_purged(&self) -> Result<()> {
        let tombstones = erasure::tombstones(self.db)?;
        if tombstones.is_empty() {
            return Ok(());
        }
        let query = "SELECT DISTINCT destination, batch, sessions FROM outbox";
        for packed in sql::rows::<PackedBatch>(self.db, query, [])? {
            let batch = Batch(packed.batch);
            let files = self.files(&batch)?;
            let listed = batch.sessions(files.last().cloned().unwrap_or_default())?;
            let purged = erasure::purged_ids(&listed, &tombstones);
            if purged.is_empty() {
                continue;
            }
            sql::execute(self.db, "DELETE FROM outbox WHERE batch = ?1", [&batch.0])?;
            if let Some((rest, files)) = batch.without(files, &purged)? {
                let size = listed.iter().filter(|row| !purged.contains(&row.id)).count();
                self.insert(&packed.destination, &rest, size, files)?;
            }
        }
        Ok(())
    }

    fn files(&self, batch: &Batch) -> Result<Vec<Vec<u8>>> {
        let mut query = self.db.prepare("SELECT bytes FROM outbox WHERE batch = ?1 ORDER BY id")?;
        Ok(query.query_map([&batch.0], |row| row.get("bytes"))?.collect::<Result<_, _>>()?)
    }

    /// Returns the oldest batch that is packed for `destination`.
    pub fn next_parcel(&self, destination: &str) -> Result<Option<Parcel>> {
        let _snapshot = self.db.unchecked_transaction()?;
        let query = "SELECT destination, batch, sessions FROM outbox WHERE destination = ?1
                     ORDER BY id LIMIT 1";
        let Some(packed) = sql::rows::<PackedBatch>(self.db, query, [destination])?.pop() else {
            return Ok(None);
        };
        let batch = Batch(packed.batch);
        Ok(Some(Parcel { files: self.files(&batch)?, batch, size: packed.sessions }))
    }

    /// Removes a batch whose files have all arrived.
    pub fn mark_delivered(&self, batch: &Batch) -> Result<()> {
        let note = "INSERT OR IGNORE INTO reached SELECT destination FROM outbox WHERE batch = ?1";
        sql::execute(self.db, note, [&batch.0])?;
        sql::execute(self.db, "DELETE FROM outbox WHERE batch = ?1", [&batch.0])?;
        Ok(())
    }
}

/// Returns the Parquet file of one table, with the rows whose `id_column` is one of `ids`.
pub(super) fn write_table(
    db: &Connection,
    table: &ShippedTable,
    id_column: &str,
    ids: &[i64],
) -> Result<Vec<u8>> {
    let all_columns = KEY_COLUMNS.iter().chain(table.columns).copied();
    let (terms, types): (Vec<_>, Vec<_>) = all_columns.unzip();
    let mut query = db.prepare(&format!(
        "SELECT {} FROM session s {} WHERE {id_column} IN (SELECT value FROM json_each(?1))",
        terms.join(", "),
        table.joins
    ))?;
    let names: Vec<String> = query.column_names().map(str::to_owned).collect();
    let columns: Vec<_> = names
        .iter()
        .zip(types)
        .map(|(name, column_type)| parquet::Column { name, column_type })
        .collect();
    let mut bytes = Vec::new();
    parquet::write(&columns, query.query([Serde(ids)])?, &mut bytes).map_err(Error::Export)?;
    Ok(bytes)
}
