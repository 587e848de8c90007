//! What `gc` and `prune` need of the log.

use std::collections::HashSet;

use rusqlite::TransactionBehavior;

use super::Log;
use crate::{Result, Time};

/// Sessions a transaction, so that running ones get their turn.
const BATCH: usize = 200;

impl Log {
    /// The digests of what was offered to any session that ran at or after `time`.
    pub fn offered_since(&self, time: Time) -> Result<HashSet<String>> {
        let mut query = self.db.prepare(
            "SELECT DISTINCT digest FROM session s JOIN offer o ON o.session = s.id
             JOIN version v ON v.id = o.version WHERE ended IS NULL OR ended >= ?1",
        )?;
        Ok(query.query_map([time.0], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Drops the accesses of sessions that ended before `time`. Their offers and events stay, and
    /// are never derived again. Returns how many sessions and accesses that was.
    pub fn prune(&mut self, time: Time, dry_run: bool) -> Result<(usize, u64)> {
        let old: Vec<(i64, u64)> = (self.db)
            .prepare("SELECT id, (SELECT count(*) FROM access WHERE session = s.id) FROM session s WHERE ended < ?1 AND NOT pruned")?
            .query_map([time.0], |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        for batch in old.chunks(BATCH).filter(|_| !dry_run) {
            let tx = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for (id, _) in batch {
                tx.execute("DELETE FROM access WHERE session = ?1", [id])?;
                tx.execute("UPDATE session SET pruned = 1 WHERE id = ?1", [id])?;
            }
            tx.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.count();
            tx.commit()?;
        }
        Ok((old.len(), old.iter().map(|(_, accesses)| accesses).sum()))
    }
}
