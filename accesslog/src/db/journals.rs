//! Moves records from journals into the log, and derives events from them.
//!
//! Any process may drain any journal at any time. The position reached is stored in the same
//! transaction as the records, so none is lost or doubled.

use lockmount_skill::{Activation, Digest};
use rusqlite::{Connection, params};
use serde::Deserialize;

use super::rows::{self, InSequence, StoredAccess, StoredOffer, StoredSession};
use super::sql::{self, Serde};
use super::summary::Summary;
use super::{Log, MIGRATIONS, commits, lifetime, resumption, router, tables};
use crate::analysis::facts::TrialArm;
use crate::derive::{Pending, derive_pending};
use crate::journal::{self, Line, Reader};
use crate::{
    Access, DerivationRules, Derived, Error, Friction, Offer, Op, Record, Refresh, Result,
    SessionId, SignalKind, Start, Time, derive,
};

/// The most lines of a journal for which [`Journals::drain_lightly`] derives events. Real sessions
/// have a few thousand.
const MAX_LIGHT_LINES: u64 = 12_000;

/// The journals of a log's home.
pub struct Journals<'a> {
    pub(super) log: &'a mut Log,
}

/// The result of a drain.
#[derive(Clone, Copy, Debug, Default)]
pub struct Drained {
    /// Whether draining again later may add events, even with no new record.
    pub unsettled: bool,
}

/// The result of deriving a session's events again.
#[derive(Default)]
struct Rederived {
    drained: Drained,
    /// Whether the session has ended, and its events or its links are not what they were.
    is_corrected: bool,
}

/// How far a session's journal has been drained.
#[derive(Deserialize)]
struct Position {
    journal_bytes: u64,
    journal_lines: u64,
}

impl Journals<'_> {
    /// Drains every journal, and returns the error of each that could not be drained.
    pub fn catch_up(&mut self) -> Vec<(SessionId, Error)> {
        let mut failures = Vec::new();
        for session in journal::sessions(&self.log.home) {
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

    /// Enters a session and its offers. The first drain would do so too, but this can be done while
    /// the session's command starts.
    pub fn register(&mut self, start: &Start) -> Result<()> {
        let tx = sql::begin_writing(&self.log.db)?;
        if tables::find_session(&tx, &start.session)?.is_none() {
            insert_start(&tx, start)?;
        }
        Ok(tx.commit()?)
    }

    /// Stores a session's new records and derives its events again. Once the session's owner has
    /// gone, this also closes the session and removes its journal.
    ///
    /// No event from before the session's [`Record::End`] is held back once that record is stored.
    pub fn drain(&mut self, session: &SessionId) -> Result<Drained> {
        self.drain_deriving_up_to(session, u64::MAX)
    }

    /// Does [`Self::drain`] in a fixed amount of memory, for a session's own periodic drains.
    ///
    /// Derivation holds all of a session's accesses at once. So once a running session's journal is
    /// very long, this only stores its records, and leaves their events to the next full drain.
    pub fn drain_lightly(&mut self, session: &SessionId) -> Result<Drained> {
        self.drain_deriving_up_to(session, MAX_LIGHT_LINES)
    }

    fn drain_deriving_up_to(&mut self, session: &SessionId, max_lines: u64) -> Result<Drained> {
        self.log.reopen_if_replaced()?;
        let Some(mut reader) = Reader::open(&self.log.home, session)? else {
            return Ok(Drained::default());
        };
        let tx = sql::begin_writing(&self.log.db)?;
        let id = match tables::find_session(&tx, session)? {
            Some(id) => id,
            None => insert_start(&tx, &*reader.start()?)?,
        };
        let drained = take_in(&tx, id, &mut reader, max_lines)?;
        tx.commit()?;
        reader.remove_if_final();
        Ok(drained)
    }

    /// Returns whether a running session has loaded a version, counting the loads that are held
    /// back, and those that may be of that version.
    ///
    /// The journal is replayed into a database in memory, so the answer does not wait for the
    /// sessions that are writing to the log.
    pub fn has_loaded(&self, session: &SessionId, digest: Digest) -> Result<bool> {
        let Some(mut reader) = Reader::open(&self.log.home, session)? else { return Ok(false) };
        let db = &Connection::open_in_memory()?;
        db.execute_batch(&MIGRATIONS.concat())?;
        take_in(db, insert_start(db, &*reader.start()?)?, &mut reader, u64::MAX)?;
        let Some(id) = tables::find_session(db, session)? else { return Ok(false) };
        let start = load_start(db, &load_session(db, id)?, &tables::load_offers(db, id)?)?;
        let events = derive(&start, &load_accesses(db, id)?, None).events;
        let wanted = || start.offers.iter().filter(|offer| offer.digest == digest);
        Ok(events.iter().filter(|event| event.is_load()).any(|load| {
            let Some(loaded) = load.slot.and_then(|slot| start.offers.get(slot)) else {
                return false;
            };
            loaded.digest == digest
                || (load.is_version_unknown && wanted().any(|offer| offer.key() == loaded.key()))
        }))
    }

    /// Derives a session's events again from its accesses, and keeps `rules` as its own. Returns
    /// whether its events changed.
    pub fn derive_with(&mut self, session: &SessionId, rules: &DerivationRules) -> Result<bool> {
        let history = self.log.history();
        let old_events = history.events(Some(session))?;
        let old_row = history.sessions(Some(session))?;
        let tx = sql::begin_writing(&self.log.db)?;
        let id = tables::require_session(&tx, session)?;
        let rules = tables::store_json(&tx, rules)?;
        sql::execute(&tx, "UPDATE session SET rules = ?2 WHERE id = ?1", [id, rules])?;
        let is_corrected = derive_again(&tx, id, Time::now())?.is_corrected;
        let have_events_changed = history.events(Some(session))? != old_events;
        if is_corrected || have_events_changed || history.sessions(Some(session))? != old_row {
            tables::revise(&tx, id)?;
        }
        tx.commit()?;
        Ok(have_events_changed)
    }
}

/// Does the work of a drain, within its transaction. It derives no events for a journal that may
/// still grow and has more than `max_lines`.
fn take_in(db: &Connection, id: i64, reader: &mut Reader, max_lines: u64) -> Result<Drained> {
    let query = "SELECT journal_bytes, journal_lines FROM session WHERE id = ?1";
    let position: Position = sql::one_row(db, query, [id])?;
    // Taken before reading, so that no record from before this time can still be unread.
    let now = Time::now();
    let mut line_number = position.journal_lines;
    reader.skip_to(position.journal_bytes)?;
    while let Some(line) = reader.next_line()? {
        if let Line::Whole(Record::Cancel) = line {
            tables::delete_session(db, id)?;
            return Ok(Drained::default());
        }
        line_number += 1;
        store_line(db, id, line_number, line)?;
    }
    let update = "UPDATE session SET journal_bytes = ?2, journal_lines = ?3 WHERE id = ?1";
    sql::execute(db, update, params![id, reader.offset, line_number])?;
    let was_killed = reader.is_final && lifetime::abandon(db, id)?;
    let Rederived { drained, is_corrected } = if reader.is_final || line_number <= max_lines {
        derive_again(db, id, now)?
    } else {
        Rederived::default()
    };
    if reader.is_final {
        router::add_evidence(db, id)?;
    }
    // Every query drains a session that lingers, and that alone must not ship it again.
    if line_number > position.journal_lines || was_killed || is_corrected {
        tables::revise(db, id)?;
    }
    Ok(drained)
}

fn store_line(db: &Connection, id: i64, seq: u64, line: Line) -> rusqlite::Result<()> {
    match line {
        Line::Whole(Record::Access(access)) => {
            amend_offer(db, id, &access)?;
            insert_access(db, id, seq, access)?;
        }
        Line::Whole(Record::Read { handle, bytes, to_end }) => {
            let update = "UPDATE access INDEXED BY access_by_handle
                SET bytes_read = max(bytes_read, ?3), read_to_end = max(read_to_end, ?4)
                WHERE session = ?1 AND handle = ?2";
            sql::execute(db, update, params![id, handle, bytes, to_end])?;
        }
        Line::Whole(Record::Refresh(refresh)) => insert_refresh(db, id, seq, &refresh)?,
        Line::Whole(Record::Commits(seen)) => commits::store_seen(db, id, seen)?,
        Line::Whole(Record::End(end)) => lifetime::end(db, id, &end)?,
        Line::Whole(Record::Close(totals)) => lifetime::close(db, id, &totals)?,
        Line::Whole(Record::Dropped(total)) => lifetime::raise_dropped(db, id, total)?,
        Line::Whole(Record::Start(_) | Record::Cancel) | Line::Damaged => {
            sql::execute(db, "UPDATE session SET dropped = dropped + 1 WHERE id = ?1", [id])?;
        }
    }
    Ok(())
}

/// Enters a new session with its offers and its arms, and returns its row id.
fn insert_start(db: &Connection, start: &Start) -> rusqlite::Result<i64> {
    let session = StoredSession {
        name: start.session.clone(),
        harness: start.harness.clone(),
        lock_digest: start.lock_digest.into(),
        labels: start.labels.clone(),
        repository: start.repository.clone(),
        confined: start.confined,
        hook: start.hook,
        rules: tables::store_json(db, &start.rules)?,
        lock: tables::store_document(db, &start.lock)?,
        started: start.time,
        ended: None,
        lingers_since: None,
        abnormal: false,
        exit_code: None,
        dropped: 0,
        restarts: 0,
        pruned: false,
        runs_observed: true,
        revision: 0,
        uid: uid(start),
        host: None,
        signature: None,
        signer: None,
        resumed: false,
        resumed_from: None,
        model: None,
        tool_errors: None,
        interruptions: None,
        abandoned_loads: None,
        router: start.routing.map(|routing| routing.mode.into()),
        router_fixed: start.routing.map(|routing| routing.is_fixed),
        router_input: start.routing.map(|routing| routing.input.into()),
        router_loads: None,
        router_hits: None,
        router_saved_tokens: None,
    };
    sql::insert(db, "INSERT INTO session", [session])?;
    let id = db.last_insert_rowid();
    let checkout = start.checkout.iter().map(|row| rows::OfSession { session: id, row });
    sql::insert(db, "INSERT INTO checkout", checkout)?;
    tables::insert_offers(db, id, &stored_offers(&start.offers, 0, None))?;
    tables::insert_arms(db, id, start.arms.iter().cloned().map(TrialArm::from))?;
    Ok(id)
}

/// Returns the id that a session has in every home. Its own id may be used again on another host,
/// and a host's name may change.
fn uid(start: &Start) -> String {
    let identity = format!("{} {} {}", start.session, start.time.0, start.lock_digest);
    hex::encode(&Digest::of(identity.as_bytes()).as_bytes()[..16])
}

fn stored_offers(offers: &[Offer], first_slot: usize, since: Option<Time>) -> Vec<StoredOffer> {
    let slots = offers.iter().zip(first_slot..);
    slots.map(|(offer, slot)| StoredOffer::new(offer, slot, since)).collect()
}

/// Stores an access. Returns false if the log already has one with its handle.
fn insert_access(db: &Connection, id: i64, seq: u64, access: Access) -> rusqlite::Result<bool> {
    let row = InSequence { session: id, seq, row: StoredAccess::from(access) };
    Ok(sql::insert(db, "INSERT OR IGNORE INTO access", [row])? > 0)
}

/// Updates the offer that an access ends, or shows to have been preloaded.
fn amend_offer(db: &Connection, id: i64, access: &Access) -> rusqlite::Result<()> {
    let Some(slot) = access.slot else { return Ok(()) };
    if access.op == Op::Revoke {
        end_offer(db, id, slot, access.time)?;
    }
    if access.signal.as_ref().is_some_and(|signal| signal.kind == SignalKind::Preloaded) {
        let update = "UPDATE offer SET activation = ?3 WHERE session = ?1 AND slot = ?2";
        sql::execute(db, update, params![id, slot, Serde(Activation::Preload)])?;
    }
    Ok(())
}

fn end_offer(db: &Connection, id: i64, slot: usize, time: Time) -> rusqlite::Result<()> {
    let update = "UPDATE offer SET until = ?3 WHERE session = ?1 AND slot = ?2 AND until IS NULL";
    sql::execute(db, update, params![id, slot, time.0]).map(drop)
}

fn insert_refresh(db: &Connection, id: i64, seq: u64, refresh: &Refresh) -> rusqlite::Result<()> {
    let time = refresh.time;
    // The handle makes a refresh that is journalled twice count once.
    let handle = Some(Access::OWN_IDS | time.0.cast_unsigned());
    if !insert_access(db, id, seq, Access { time, op: Op::Refresh, handle, ..Access::default() })? {
        return Ok(());
    }
    let lock = tables::store_document(db, &refresh.lock)?;
    let insert = "INSERT INTO refresh (session, time, lock) VALUES (?, ?, ?)";
    sql::execute(db, insert, [id, time.0, lock])?;
    for slot in &refresh.removed {
        end_offer(db, id, *slot, time)?;
    }
    tables::insert_offers(db, id, &stored_offers(&refresh.added, refresh.first_slot, Some(time)))
}

fn load_session(db: &Connection, id: i64) -> rusqlite::Result<StoredSession> {
    sql::one_row(db, "SELECT * FROM session WHERE id = ?1", [id])
}

/// Puts a session's start together again, with all its offers so far. Its lock's text, its
/// checkout and its arms are left out, since no event depends on them.
fn load_start(db: &Connection, session: &StoredSession, offers: &[StoredOffer]) -> Result<Start> {
    let rules = serde_json::from_str(&tables::load_document(db, session.rules)?);
    Ok(Start {
        session: session.name.clone(),
        time: session.started,
        harness: session.harness.clone(),
        lock: String::new(),
        lock_digest: rows::known(&session.lock_digest)?,
        labels: session.labels.clone(),
        repository: session.repository.clone(),
        checkout: None,
        confined: session.confined,
        hook: session.hook,
        rules: rules.map(DerivationRules::from_stored).unwrap_or_default(),
        offers: offers.iter().map(StoredOffer::to_offer).collect::<Result<_>>()?,
        arms: Vec::new(),
        routing: session.routing(),
    })
}

fn load_accesses(db: &Connection, id: i64) -> rusqlite::Result<Vec<Access>> {
    let query = "SELECT * FROM access WHERE session = ?1 ORDER BY seq";
    Ok(sql::rows::<StoredAccess>(db, query, [id])?.into_iter().map(Access::from).collect())
}

/// Replaces a session's events and its summary, unless it is pruned and so has no accesses.
fn derive_again(db: &Connection, id: i64, now: Time) -> Result<Rederived> {
    let session = load_session(db, id)?;
    if session.pruned {
        return Ok(Rederived::default());
    }
    let mut offers = tables::load_offers(db, id)?;
    let start = load_start(db, &session, &offers)?;
    let open_since = if session.ended.is_none() { Some(Time::MIN) } else { session.lingers_since };
    let pending = open_since.map(|after| Pending { now, after });
    let Derived {
        mut events,
        unsettled,
        hook,
        loads_observed,
        runs_observed,
        sees_callers,
        conversations,
        model,
        mut friction,
        routed,
    } = derive_pending(&start, &load_accesses(db, id)?, pending);

    // An error, an interruption or a read may be among the records that were lost.
    if session.dropped > 0 {
        friction = Friction::default();
        events.iter_mut().for_each(|event| event.abandoned = None);
    }
    let Friction { tool_errors, interruptions, abandoned_loads } = friction;
    let update = "UPDATE session
        SET model = ?2, tool_errors = ?3, interruptions = ?4, abandoned_loads = ?5 WHERE id = ?1";
    sql::execute(db, update, params![id, model, tool_errors, interruptions, abandoned_loads])?;

    if let Some(mut routed) = routed {
        // A ranking or a load may be among the records that were lost.
        routed.recalled.take_if(|_| session.dropped > 0);
        router::store(db, id, &routed, &mut offers)?;
    }

    for (slot, StoredOffer { terms, .. }) in offers.iter_mut().enumerate() {
        // A load may be among the records that were lost.
        let sees_loads = loads_observed[slot] && session.dropped == 0;
        let sees_runs = runs_observed[slot];
        if terms.loads_observed != sees_loads || terms.runs_observed != sees_runs {
            terms.loads_observed = sees_loads;
            terms.runs_observed = sees_runs;
            let update = "UPDATE offer SET loads_observed = ?3, runs_observed = ?4
                WHERE session = ?1 AND slot = ?2";
            sql::execute(db, update, params![id, terms.slot, sees_loads, sees_runs])?;
        }
    }
    let update = "UPDATE session SET hook = ?2, runs_observed = ?3 WHERE id = ?1";
    sql::execute(db, update, params![id, Serde(hook), rows::runs_observed(sees_callers, &offers)])?;
    let is_relinked = resumption::link(db, id, &conversations, &mut offers)?;
    let is_corrected =
        session.ended.is_some() && (is_relinked || tables::load_known_events(db, id)? != events);
    tables::replace_events(db, id, &events)?;
    Summary::of(&offers, &events).store(db, id)?;
    Ok(Rederived { drained: Drained { unsettled }, is_corrected })
}
