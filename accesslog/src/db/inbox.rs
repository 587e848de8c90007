//! Enters other hosts' sessions beside this home's own. Like pruned sessions, they have events and
//! no accesses.

use std::collections::{HashMap, HashSet};

use rusqlite::{Connection, params};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::rows::{self, StoredOffer, StoredSession};
use super::senders::{Sender, Succession};
use super::shipped::{ShippedArm, ShippedEvent, ShippedOffer, ShippedOutcome, ShippedSession};
use super::summary::Summary;
use super::{
    Batch, BatchFiles, Contents, Enrolment, Mark, Roster, added, commits, erasure, outcomes,
    parquet, sql, tables, waiting,
};
use crate::error::AnyError;
use crate::{Commit, DerivationRules, Event, Result, SessionId, Time};

/// How much of a session's fleet-wide id is added to its own id, if that is taken.
const SUFFIX_CHARS: usize = 16;

/// What a log has collected from one bucket.
pub struct Inbox<'a> {
    pub(super) db: &'a Connection,
    pub(super) source: &'a str,
}

/// A batch's signature, which the caller has found to be good.
#[derive(Clone, Debug)]
pub struct Signature {
    /// The id of the key.
    pub key: String,
    /// What the key has signed.
    pub contents: Contents,
}

/// What has been taken from a batch.
#[derive(Debug)]
pub struct Entered {
    /// The fleet-wide ids of the sessions that were new or had changed.
    pub sessions: Vec<String>,
    /// How the batch was signed.
    pub mark: Mark,
}

impl Inbox<'_> {
    /// Adds `enrolments` to those that the log has of the bucket, and returns them all.
    ///
    /// None is ever forgotten, so an older list that is put back in the bucket undoes nothing. The
    /// sessions that were collected earlier get their new marks.
    pub fn roster_with(&self, enrolments: &[Enrolment]) -> Result<Roster> {
        let tx = sql::begin_writing(self.db)?;
        let mut changes = 0;
        for Enrolment { host, key, enrolled, retired } in enrolments {
            let insert = "INSERT INTO enrolment (source, host, key, enrolled, retired)
                          VALUES (?1, ?2, ?3, ?4, ?5)
                          ON CONFLICT DO UPDATE SET retired = ?5
                          WHERE retired IS NULL AND ?5 IS NOT NULL";
            let values = params![self.source, host, key, enrolled.0, retired.map(|time| time.0)];
            changes += sql::execute(&tx, insert, values)?;
        }
        if changes > 0 {
            let update =
                "UPDATE session SET signature = iif(e.retired IS NULL, 'enrolled', 'retired')
                          FROM enrolment e
                          WHERE e.source = ?1 AND e.host = session.host AND e.key = session.signer";
            sql::execute(&tx, update, [self.source])?;
        }
        let query = "SELECT * FROM enrolment WHERE source = ?1";
        let all: Vec<Enrolment> = sql::rows(&tx, query, [self.source])?;
        tx.commit()?;
        Ok(all.into_iter().collect())
    }

    /// Returns the batches that have been entered.
    pub fn batches(&self) -> Result<HashSet<Batch>> {
        let query = "SELECT batch FROM collected WHERE source = ?1";
        let names: Vec<String> = sql::values(self.db, query, [self.source])?;
        Ok(names.into_iter().map(Batch).collect())
    }

    /// Enters all of a batch but its purged sessions, or on an error none of it.
    pub fn enter(
        &self,
        batch: &Batch,
        files: BatchFiles,
        signature: Option<&Signature>,
        roster: &Roster,
    ) -> Result<Entered> {
        batch.check(&files).map_err(|cause| batch.damaged(cause))?;
        if let Some(signature) = signature {
            signature.contents.check(batch, &files)?;
        }
        let revisions = unpack(files).map_err(|cause| batch.damaged(cause))?;
        let host = batch.host().unwrap_or_default();
        let key = signature.map(|signature| signature.key.as_str());
        let ends = revisions.iter().map(|revision| revision.session.ended);
        let date = ends.chain(batch.packed()).max().unwrap_or_else(Time::now);
        let mark = roster.judge(host, key, date).map_err(|reason| batch.forged(reason))?;
        let sender = Sender { host, key, mark };

        let tx = sql::begin_writing(self.db)?;
        let tombstones = erasure::tombstones(&tx)?;
        let mut sessions = Vec::new();
        for revision in revisions {
            let ShippedSession { labels, started, .. } = &revision.session;
            if tombstones.iter().any(|stone| stone.covers_labels(labels, *started)) {
                continue;
            }
            let note = "INSERT OR IGNORE INTO provenance (uid, source) VALUES (?, ?)";
            sql::execute(&tx, note, [&revision.session.id, self.source])?;
            match enter_if_newer(&tx, batch, &sender, revision) {
                Ok(uid) => sessions.extend(uid),
                Err(error) if error.is_bad_value() => return Err(batch.damaged(error.into())),
                Err(error) => return Err(error),
            }
        }
        self.mark_collected(batch)?;
        tx.commit()?;
        Ok(Entered { sessions, mark })
    }

    pub(super) fn mark_collected(&self, batch: &Batch) -> rusqlite::Result<()> {
        let note = "INSERT OR IGNORE INTO collected (source, batch) VALUES (?, ?)";
        sql::execute(self.db, note, [self.source, &batch.0]).map(drop)
    }
}

/// All the rows of one revision of one session.
struct Revision {
    session: ShippedSession,
    offers: Vec<ShippedOffer>,
    events: Vec<ShippedEvent>,
    arms: Vec<ShippedArm>,
    outcomes: Vec<ShippedOutcome>,
    commits: Vec<Commit>,
}

impl Revision {
    /// Fails if the rows would mislead or break a later query.
    fn check(&self) -> Result<(), AnyError> {
        jiff::Timestamp::from_microsecond(self.session.started.0)?;
        let slots = 0..self.offers.len();
        let has_every_slot = self.offers.iter().map(|offer| offer.slot).eq(slots.clone());
        let mut named_slots = self.events.iter().filter_map(|event| event.slot);
        if has_every_slot && named_slots.all(|slot| slots.contains(&slot)) {
            Ok(())
        } else {
            Err("its events and its offers do not fit each other".into())
        }
    }
}

fn unpack(files: BatchFiles) -> Result<Vec<Revision>, AnyError> {
    let [offers, events, arms, outcomes, sessions] =
        files.try_into().map_err(|_| "it is not a batch of sessions")?;
    let mut offers = by_session(offers)?;
    let mut events = by_session(events)?;
    let mut arms = by_session(arms)?;
    let mut outcomes = by_session(outcomes)?;
    let mut revisions = Vec::new();
    for session in parquet::read::<ShippedSession>(sessions)? {
        let mut revision = Revision {
            offers: offers.remove(&session.id).unwrap_or_default(),
            events: events.remove(&session.id).unwrap_or_default(),
            arms: arms.remove(&session.id).unwrap_or_default(),
            outcomes: outcomes.remove(&session.id).unwrap_or_default(),
            commits: serde_json::from_str(session.commits.as_deref().unwrap_or("[]"))?,
            session,
        };
        revision.offers.sort_by_key(|offer| offer.slot);
        revision.events.sort_by_key(|event| event.seq);
        revision.check()?;
        revisions.push(revision);
    }
    Ok(revisions)
}

/// Reads the rows of a file, by the fleet-wide id of their session.
fn by_session<T: DeserializeOwned>(file: Vec<u8>) -> Result<HashMap<String, Vec<T>>, AnyError> {
    #[derive(Deserialize)]
    struct Keyed<T> {
        id: String,
        #[serde(flatten)]
        row: T,
    }
    let mut rows = HashMap::<_, Vec<T>>::new();
    for Keyed { id, row } in parquet::read(file)? {
        rows.entry(id).or_default().push(row);
    }
    Ok(rows)
}

/// What the log already has of a session that has arrived.
#[derive(Deserialize)]
struct KnownSession {
    id: i64,
    name: SessionId,
    revision: i64,
    host: Option<String>,
    signature: Option<Mark>,
    signer: Option<String>,
}

/// Enters a revision, unless the session is this home's own or the log has that revision or a later
/// one. Returns the session's fleet-wide id if it was entered.
fn enter_if_newer(
    db: &Connection,
    batch: &Batch,
    sender: &Sender,
    revision: Revision,
) -> Result<Option<String>> {
    let Revision { mut session, offers, events, arms, outcomes, commits } = revision;
    let query = "SELECT id, name, revision, host, signature, signer FROM session WHERE uid = ?1";
    let name = match sql::rows::<KnownSession>(db, query, [&session.id])?.pop() {
        Some(known) => {
            let Some(host) = &known.host else { return Ok(None) };
            let mark = known.signature.unwrap_or(Mark::Unsigned);
            let owner = Sender { host, key: known.signer.as_deref(), mark };
            match sender.succession(&owner, session.revision > known.revision) {
                Succession::Replace => {}
                Succession::Ignore => return Ok(None),
                Succession::Refuse => {
                    let name = &known.name;
                    let reason = format!("it would replace {host}'s session {name}");
                    return Err(batch.forged(reason));
                }
            }
            tables::delete_session(db, known.id)?;
            known.name
        }
        None => free_name(db, &session, sender.host)?,
    };
    for change in waiting::take(db, &name)? {
        added::keep(db, &session.id, &change)?;
    }
    let offers: Vec<_> =
        offers.into_iter().map(|row| StoredOffer::from_shipped(row, &session)).collect();
    session.runs_observed = rows::runs_observed(session.runs_observed, &offers);
    let id = insert_session(db, name, sender, &session)?;
    let events: Vec<Event> = events.into_iter().map(Into::into).collect();
    tables::insert_offers(db, id, &offers)?;
    tables::insert_arms(db, id, arms.into_iter().map(Into::into))?;
    tables::replace_events(db, id, &events)?;
    Summary::of(&offers, &events).store(db, id)?;
    commits::store(db, id, &commits)?;
    for outcome in outcomes {
        outcomes::apply(db, id, &outcome.into())?;
    }
    // What collectors have added outlives the revision that it was added to.
    added::apply_all(db, id, &session.id)?;
    Ok(Some(session.id))
}

/// Inserts the row of a collected session, and returns its row id.
fn insert_session(
    db: &Connection,
    name: SessionId,
    sender: &Sender,
    shipped: &ShippedSession,
) -> rusqlite::Result<i64> {
    let row = StoredSession {
        name,
        harness: shipped.harness.clone(),
        lock_digest: shipped.lock_digest.clone(),
        labels: serde_json::from_str(&shipped.labels).unwrap_or_default(),
        repository: shipped.repository.clone(),
        confined: shipped.confined,
        hook: shipped.hook,
        // Rules and locks are not shipped, since the session is never derived again.
        rules: tables::store_json(db, &DerivationRules::default())?,
        lock: tables::store_document(db, "")?,
        started: shipped.started,
        ended: Some(shipped.ended),
        lingers_since: None,
        abnormal: shipped.abnormal,
        exit_code: shipped.exit_code,
        dropped: shipped.dropped.into(),
        restarts: shipped.restarts.into(),
        pruned: true,
        runs_observed: shipped.runs_observed,
        revision: shipped.revision,
        uid: shipped.id.clone(),
        host: Some(sender.host.into()),
        signature: Some(sender.mark),
        signer: sender.key.map(Into::into),
        resumed: shipped.resumed,
        resumed_from: shipped.resumed_from.clone(),
        model: shipped.model.clone(),
        tool_errors: shipped.tool_errors,
        interruptions: shipped.interruptions,
        abandoned_loads: shipped.abandoned_loads,
        router: shipped.router.clone(),
        router_fixed: shipped.router_fixed.map(|flag| flag != 0),
        router_input: shipped.router_input.clone(),
        router_loads: shipped.router_loads,
        router_hits: shipped.router_hits,
        router_saved_tokens: shipped.router_saved_tokens,
    };
    sql::insert(db, "INSERT INTO session", [row])?;
    Ok(db.last_insert_rowid())
}

/// Returns a session's own id, or if another session here has that, the id with a suffix.
fn free_name(db: &Connection, shipped: &ShippedSession, host: &str) -> Result<SessionId> {
    let own = shipped.session.as_str();
    let suffix: String =
        shipped.id.chars().filter(char::is_ascii_alphanumeric).take(SUFFIX_CHARS).collect();
    let stem = &own[..own.len().min(SessionId::MAX_BYTES - SUFFIX_CHARS - 1)];
    let names = [own.to_owned(), format!("{own}.{host}"), format!("{stem}.{suffix}")];
    for name in names.iter().filter_map(|name| name.parse().ok()) {
        if tables::find_session(db, &name)?.is_none() {
            return Ok(name);
        }
    }
    Ok(SessionId::random())
}
