//! From journal to database. Any process may drain any journal at any time: the position reached
//! is stored with the records, so none is lost or doubled.

use rusqlite::{Connection, TransactionBehavior, params};

use super::{Log, summary, tables};
use crate::error::io_at;
use crate::journal::{self, Reader};
use crate::{Error, EventKind, Record, Result, Rules, SessionId, Start, Time, derive};

#[derive(Clone, Copy, Debug, Default)]
pub struct Drained {
    /// Whether draining again later may add events, even with no new record.
    pub unsettled: bool,
}

/// A whole session that has no journal here.
#[derive(Clone, Debug)]
pub struct Finished {
    pub start: Start,
    pub records: Vec<Record>,
}

impl Log {
    /// Enters all of these sessions or none.
    pub fn insert(&mut self, sessions: impl IntoIterator<Item = Finished>) -> Result<()> {
        let tx = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for Finished { start, records } in sessions {
            let id = tables::insert_start(&tx, &start)?;
            for (record, line) in records.into_iter().zip(1..) {
                store(&tx, id, line, Some(record))?;
            }
            derive_again(&tx, id, Time::now())?;
            tables::revise(&tx, id)?;
        }
        Ok(tx.commit()?)
    }

    /// Drains every journal, and returns what went wrong with each that could not be.
    pub fn catch_up(&mut self) -> Vec<(SessionId, Error)> {
        let mut failures = Vec::new();
        for session in journal::sessions(&self.home) {
            let Err(error) = self.drain(&session) else { continue };
            // Each further journal would wait just as long for a database that is locked.
            let is_hopeless = matches!(error, Error::Database(_));
            failures.push((session, error));
            if is_hopeless {
                break;
            }
        }
        failures
    }

    /// Does `work` without waiting for another process that is writing.
    pub fn if_free<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.db.busy_timeout(std::time::Duration::ZERO)?;
        let result = work(self);
        self.db.busy_timeout(self.patience)?;
        result
    }

    /// The first part of a session's first drain, which can be done while its command starts.
    pub fn register(&mut self, start: &Start) -> Result<()> {
        let tx = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if tables::session_id(&tx, &start.session)?.is_none() {
            tables::insert_start(&tx, start)?;
        }
        Ok(tx.commit()?)
    }

    /// Stores a session's new records and derives its events again. Once the session's owner has
    /// gone, this also closes the session and removes its journal.
    pub fn drain(&mut self, session: &SessionId) -> Result<Drained> {
        self.follow_its_name()?;
        let path = journal::path(&self.home, session);
        let Some(mut reader) = Reader::open(&path)? else { return Ok(Drained::default()) };
        let tx = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let id = match tables::session_id(&tx, session)? {
            Some(id) => id,
            None => tables::insert_start(&tx, &*reader.start(&path)?)?,
        };
        let position = "SELECT journal_bytes, journal_lines FROM session WHERE id = ?1";
        let (offset, mut line): (u64, u64) = tx.query_row(position, [id], |row| row.try_into())?;

        let now = Time::now();
        reader.seek(offset).map_err(io_at(&path))?;
        while let Some(record) = reader.next().map_err(io_at(&path))? {
            if record == Some(Record::Cancel) {
                tables::delete_session(&tx, id)?;
                tx.commit()?;
                reader.remove_if_final(&path);
                return Ok(Drained::default());
            }
            line += 1;
            store(&tx, id, line, record)?;
        }
        tx.execute(
            "UPDATE session SET journal_bytes = ?2, journal_lines = ?3 WHERE id = ?1",
            params![id, reader.offset, line],
        )?;
        if reader.is_final {
            tx.execute(
                "UPDATE session SET abnormal = 1,
                     ended = coalesce((SELECT max(time) FROM access WHERE session = ?1), started)
                 WHERE id = ?1 AND ended IS NULL",
                [id],
            )?;
        }
        let drained = derive_again(&tx, id, now)?;
        tables::revise(&tx, id)?;
        tx.commit()?;
        reader.remove_if_final(&path);
        Ok(drained)
    }

    /// Whether a running session has loaded a version, counting the loads that are held back.
    pub fn has_loaded(&mut self, session: &SessionId, digest: &str) -> Result<bool> {
        self.drain(session)?;
        let Some(id) = tables::session_id(&self.db, session)? else { return Ok(false) };
        let start = tables::load_start(&self.db, id)?;
        let events = derive(&start, &tables::load_accesses(&self.db, id)?, None).events;
        let loads = events.iter().filter(|event| event.kind == EventKind::SkillLoaded);
        Ok(loads.filter_map(|load| start.offers.get(load.slot?)).any(|it| it.digest == digest))
    }

    /// Derives a session's events again from its accesses, and keeps `rules` as its own. Returns
    /// whether its events changed.
    pub fn derive_with(&mut self, session: &SessionId, rules: &Rules) -> Result<bool> {
        let before = (self.events(Some(session))?, self.sessions(Some(session))?);
        let tx = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let id = tables::session_id(&tx, session)?;
        let id = id.ok_or_else(|| Error::NoSuchSession(session.clone()))?;
        tables::replace_rules(&tx, id, rules)?;
        derive_again(&tx, id, Time::now())?;
        tx.commit()?;
        let after = (self.events(Some(session))?, self.sessions(Some(session))?);
        if before != after {
            tables::revise(&self.db, id)?;
        }
        Ok(before.0 != after.0)
    }
}

fn store(db: &Connection, id: i64, line: u64, record: Option<Record>) -> rusqlite::Result<usize> {
    match record {
        Some(Record::Access(access)) => tables::insert_access(db, id, line, &access),
        Some(Record::Read { handle, bytes, to_end }) => db
            .prepare_cached(
                "UPDATE access INDEXED BY access_by_handle 
                 SET bytes_read = max(bytes_read, ?3), read_to_end = max(read_to_end, ?4)
                 WHERE session = ?1 AND handle = ?2",
            )?
            .execute(params![id, handle, bytes, to_end]),
        Some(Record::Refresh(refresh)) => tables::insert_refresh(db, id, line, &refresh),
        Some(Record::End(end)) => db.execute(
            "UPDATE session SET ended = ?2, exit_code = ?3, dropped = dropped + ?4, abnormal = ?5,
                 restarts = ?6 WHERE id = ?1 AND ended IS NULL",
            params![id, end.time.0, end.exit_code, end.dropped, end.abnormal, end.restarts],
        ),
        Some(Record::Dropped(count)) => db.execute(
            "UPDATE session SET dropped = dropped + ?2 WHERE id = ?1 AND ended IS NULL",
            params![id, count],
        ),
        Some(Record::Start(_) | Record::Cancel) | None => {
            db.execute("UPDATE session SET dropped = dropped + 1 WHERE id = ?1", [id])
        }
    }
}

fn derive_again(db: &Connection, id: i64, now: Time) -> Result<Drained> {
    let standing = "SELECT ended IS NULL, pruned, dropped = 0 FROM session WHERE id = ?1";
    let (is_running, is_pruned, is_whole): (bool, bool, bool) =
        db.query_row(standing, [id], |row| row.try_into())?;
    if is_pruned {
        return Ok(Drained::default());
    }
    let (start, accesses) = (tables::load_start(db, id)?, tables::load_accesses(db, id)?);
    let mut derived = derive(&start, &accesses, is_running.then_some(now));
    // A load may be among the records that were lost.
    derived.loads_observed.iter_mut().for_each(|observed| *observed &= is_whole);
    summary::store(db, id, &start, &derived)?;
    tables::replace_derived(db, id, &derived)?;
    Ok(Drained { unsettled: derived.unsettled })
}
