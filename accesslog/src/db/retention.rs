//! Says which versions are still in use, and drops old accesses.

use std::collections::HashSet;

use lockmount_skill::Digest;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::{SESSIONS_PER_TRANSACTION, commits, sql};
use crate::{Lenient, Result, Time};

/// For how many days pruning spares the hashes of a commit's lines, since its outcomes may be unsettled.
const MIN_LINE_HASH_DAYS: u32 = 90;

/// The part of a log that `gc` and `prune` use.
pub struct Retention<'a> {
    pub(super) db: &'a Connection,
}

/// What pruning has dropped, or would drop.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pruned {
    /// How many sessions lose their accesses.
    pub sessions: usize,
    /// How many accesses those are.
    pub accesses: u64,
}

#[derive(Deserialize)]
struct OldSession {
    id: i64,
    accesses: u64,
}

impl Retention<'_> {
    /// Returns the versions that were offered to any session that ran at or after `time`.
    pub fn offered_since(&self, time: Time) -> Result<HashSet<Digest>> {
        let query = "SELECT DISTINCT digest FROM session s JOIN offer o ON o.session = s.id
                     JOIN version v ON v.id = o.version
                     WHERE ended IS NULL OR lingers_since IS NOT NULL OR ended >= ?1";
        let digests: Vec<Lenient<Digest>> = sql::values(self.db, query, [time.0])?;
        Ok(digests.iter().filter_map(Lenient::known).copied().collect())
    }

    /// Drops the accesses of the sessions that ended before `time`, or with `dry_run` only counts
    /// them. Their offers and events stay, and are never derived again. A session that still
    /// lingers keeps its accesses. Old commits lose the hashes of their lines.
    pub fn prune(&self, time: Time, dry_run: bool) -> Result<Pruned> {
        let query = "SELECT id, (SELECT count(*) FROM access WHERE session = s.id) AS accesses
                     FROM session s WHERE ended < ?1 AND lingers_since IS NULL AND NOT pruned";
        let old: Vec<OldSession> = sql::rows(self.db, query, [time.0])?;
        if !dry_run {
            commits::drop_lines(self.db, time.min(Time::now().days_before(MIN_LINE_HASH_DAYS)))?;
            for some in old.chunks(SESSIONS_PER_TRANSACTION) {
                self.drop_accesses(some)?;
            }
        }
        let accesses = old.iter().map(|session| session.accesses).sum();
        Ok(Pruned { sessions: old.len(), accesses })
    }

    fn drop_accesses(&self, sessions: &[OldSession]) -> Result<()> {
        let tx = sql::begin_writing(self.db)?;
        for session in sessions {
            sql::execute(&tx, "DELETE FROM access WHERE session = ?1", [session.id])?;
            sql::execute(&tx, "UPDATE session SET pruned = 1 WHERE id = ?1", [session.id])?;
        }
        // The pragma frees one page for each row that is read from it.
        tx.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.count();
        Ok(tx.commit()?)
    }
}
