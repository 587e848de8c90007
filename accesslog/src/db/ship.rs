//! Finished sessions on their way to a fleet's bucket.
//!
//! A batch is packed into the outbox in the transaction that marks its sessions, so a retry sends
//! the same bytes under the same names. Its `sessions` file goes last, and makes the others count.
//! A correction is all of the session again, under a higher revision.

use std::collections::HashSet;

use rusqlite::{OptionalExtension, TransactionBehavior, params};

use super::tables::parsed;
use super::{Batch, Log, parquet};
use crate::{Error, Result, SessionId, Time};

/// Sessions a batch.
const MOST: usize = 2000;

/// Each with its columns after `id` and `revision`, and what it joins to the session `s`.
pub(super) const TABLES: [(&str, &str, &str); 5] = [
    (
        "offers",
        "INT o.slot, TEXT v.skill, TEXT v.origin, TEXT v.digest, TEXT v.label, TEXT o.activation,
         INT o.loads_observed, TEXT o.layer, TEXT o.set_name, INT o.required, INT o.in_scope,
         INT o.files, INT o.catalog_tokens, INT o.body_tokens",
        "JOIN offer o ON o.session = s.id JOIN version v ON v.id = o.version",
    ),
    (
        "events",
        "INT e.seq, TIME e.time, TEXT e.kind AS event, INT e.slot, TEXT CASE WHEN e.slot IS NULL THEN e.name ELSE v.skill END AS skill,
         TEXT v.digest, TEXT e.path, TEXT e.trigger, TEXT e.evidence, INT e.turn, INT e.tokens,
         INT e.exit_code, INT e.duration_ms",
        "JOIN event e ON e.session = s.id LEFT JOIN offer o ON o.session = s.id AND o.slot = e.slot
         LEFT JOIN version v ON v.id = o.version",
    ),
    (
        "trials",
        "TEXT a.trial, REAL a.share, INT a.is_treated, TEXT a.skill, TEXT a.origin, TEXT a.digest AS tried, TEXT a.usual",
        "JOIN arm a ON a.session = s.id",
    ),
    ("outcomes", "TEXT o.key, REAL o.value, INT o.is_boolean, TIME o.recorded", "JOIN outcome o ON o.session = s.id"),
    (
        "sessions",
        "TEXT s.name AS session, TEXT s.harness, TEXT s.lock_digest, TEXT s.labels, TEXT s.repository,
         TIME s.started, TIME s.ended, INT s.exit_code, INT s.dropped, INT s.abnormal, INT s.confined,
         TEXT s.hook, INT s.restarts, INT s.runs_observed",
        "",
    ),
];

const DUE: &str = "FROM session s LEFT JOIN shipment p ON p.destination = ?1 AND p.session = s.id
                   WHERE s.host IS NULL AND s.revision > coalesce(p.revision, 0)";

/// A batch that has yet to arrive.
pub struct Parcel {
    pub batch: Batch,
    pub sessions: usize,
    /// In the order of its paths.
    pub files: Vec<Vec<u8>>,
}

/// A session whose events a collector of logs has not had.
pub struct Unsent {
    pub session: SessionId,
    /// The same in every home.
    pub id: String,
}

impl Log {
    /// Whether anything has ever arrived there.
    pub fn has_delivered(&self, destination: &str) -> Result<bool> {
        Ok(self.db.query_row(
            "SELECT ?1 IN (SELECT destination FROM reached)",
            [destination],
            |row| row.get(0),
        )?)
    }

    /// Makes every finished session due again.
    pub fn revise_all(&mut self) -> Result<()> {
        self.db.execute(
            "UPDATE session SET revision = revision + 1 WHERE revision > 0 AND host IS NULL",
            [],
        )?;
        Ok(())
    }

    /// Packs some of the sessions that are new or corrected, all of one day. Returns how many.
    pub fn pack(&mut self, destination: &str, host: &str) -> Result<usize> {
        let tx = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let due: Vec<(i64, i64)> = (tx
            .prepare(&format!("SELECT s.id, s.started {DUE} ORDER BY s.started LIMIT {MOST}"))?)
        .query_map([destination], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
        let Some(day) = due.first().map(|(_, started)| Time(*started).day()) else { return Ok(0) };
        let ids = Vec::from_iter(
            due.iter().filter(|(_, started)| Time(*started).day() == day).map(|(id, _)| id),
        );
        let chosen = "s.id IN (SELECT value FROM json_each(?1))";
        let list = serde_json::json!(ids).to_string();
        let mut files = Vec::new();
        for (_, columns, joins) in TABLES {
            let columns =
                ["TEXT s.uid AS id", "INT s.revision"].into_iter().chain(columns.split(','));
            let (kinds, terms): (Vec<_>, Vec<_>) =
                columns.filter_map(|it| it.trim().split_once(' ')).unzip();
            let mut query = tx.prepare(&format!(
                "SELECT {} FROM session s {joins} WHERE {chosen}",
                terms.join(", ")
            ))?;
            let named = Vec::from_iter(
                query.column_names().zip(kinds).map(|(name, kind)| (name.to_string(), kind.into())),
            );
            let mut bytes = Vec::new();
            parquet::write(&named, query.query([&list])?, &mut bytes).map_err(Error::Export)?;
            files.push(bytes);
        }
        let Batch(batch) = Batch::of(&Time::date_of(day).to_string(), host, &files);
        for bytes in files {
            tx.execute(
                "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?)",
                params![destination, batch, ids.len(), bytes],
            )?;
        }
        tx.execute(&format!("INSERT OR REPLACE INTO shipment SELECT ?2, id, revision FROM session s WHERE {chosen}"), [&list, destination])?;
        tx.commit()?;
        Ok(ids.len())
    }

    /// The oldest in the outbox.
    pub fn parcel(&self, destination: &str) -> Result<Option<Parcel>> {
        let _snapshot = self.db.unchecked_transaction()?;
        let first = "SELECT batch, sessions FROM outbox WHERE destination = ?1 ORDER BY id";
        let Some((batch, sessions)) =
            self.db.query_row(first, [destination], |row| row.try_into()).optional()?
        else {
            return Ok(None);
        };
        let mut files = self.db.prepare("SELECT bytes FROM outbox WHERE batch = ?1 ORDER BY id")?;
        let files = files.query_map([&batch], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok(Some(Parcel { batch: Batch(batch), sessions, files }))
    }

    pub fn delivered(&mut self, batch: &Batch) -> Result<()> {
        self.db.execute(
            "INSERT OR IGNORE INTO reached SELECT destination FROM outbox WHERE batch = ?1",
            [&batch.0],
        )?;
        self.db.execute("DELETE FROM outbox WHERE batch = ?1", [&batch.0])?;
        Ok(())
    }

    /// A log record cannot be corrected, so each session goes once.
    pub fn unsent(&self, destination: &str) -> Result<Vec<Unsent>> {
        let mut query = self.db.prepare(&format!(
            "SELECT s.name, s.uid {DUE} AND p.session IS NULL ORDER BY s.started"
        ))?;
        let unsent = query.query_map([destination], |row| {
            Ok(Unsent { session: parsed(row, "name")?, id: row.get(1)? })
        })?;
        Ok(unsent.collect::<Result<_, _>>()?)
    }

    /// The ids of the decisions that it has had.
    pub fn told(&self, destination: &str) -> Result<HashSet<String>> {
        let mut query = self.db.prepare("SELECT decision FROM told WHERE destination = ?1")?;
        Ok(query.query_map([destination], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn sent(
        &mut self,
        destination: &str,
        sessions: &[Unsent],
        decisions: &[&str],
    ) -> Result<()> {
        let tx = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for Unsent { id, .. } in sessions {
            tx.prepare_cached("INSERT OR REPLACE INTO shipment SELECT ?1, id, revision FROM session WHERE uid = ?2")?.execute([destination, id])?;
        }
        for id in decisions {
            tx.prepare_cached("INSERT OR IGNORE INTO told VALUES (?, ?)")?
                .execute([destination, id])?;
        }
        Ok(tx.commit()?)
    }
}
