//! Other hosts' sessions, entered beside this home's. They have events and no accesses, like
//! pruned ones.

use std::collections::{HashMap, HashSet};

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::parquet::{self, Failure};
use super::{Batch, Log, summary, tables};
use crate::{
    Arm, Derived, Error, Event, EventKind, Evidence, Hook, Offer, Result, SessionId, Start, Time,
    Trigger,
};

#[derive(Deserialize)]
struct SessionRow {
    id: String,
    revision: i64,
    session: SessionId,
    harness: String,
    lock_digest: String,
    labels: String,
    repository: Option<String>,
    started: Time,
    ended: Time,
    exit_code: Option<i32>,
    dropped: u32,
    abnormal: u8,
    confined: u8,
    hook: Hook,
    restarts: u32,
    runs_observed: u8,
}

#[derive(Deserialize)]
struct OfferRow {
    slot: usize,
    skill: String,
    origin: String,
    digest: String,
    label: String,
    activation: String,
    loads_observed: u8,
    layer: String,
    set_name: Option<String>,
    required: u8,
    in_scope: u8,
    files: usize,
    catalog_tokens: u32,
    body_tokens: u32,
}

#[derive(Deserialize)]
struct EventRow {
    seq: u64,
    time: Time,
    event: EventKind,
    slot: Option<usize>,
    skill: Option<String>,
    path: Option<String>,
    trigger: Option<Trigger>,
    evidence: Evidence,
    turn: Option<u32>,
    tokens: Option<u32>,
    exit_code: Option<i32>,
    duration_ms: Option<u64>,
}

#[derive(Deserialize)]
struct TrialRow {
    trial: String,
    share: f64,
    is_treated: u8,
    skill: String,
    origin: String,
    tried: Option<String>,
    usual: String,
}

#[derive(Deserialize)]
struct OutcomeRow {
    key: String,
    value: f64,
    is_boolean: u8,
    recorded: Time,
}

/// All of one revision of one session.
struct Shipped {
    session: SessionRow,
    offers: Vec<OfferRow>,
    events: Vec<EventRow>,
    trials: Vec<TrialRow>,
    outcomes: Vec<OutcomeRow>,
}

fn by_session<T: DeserializeOwned>(file: Vec<u8>) -> Result<impl FnMut(&str) -> Vec<T>, Failure> {
    #[derive(Deserialize)]
    struct Keyed<T> {
        id: String,
        #[serde(flatten)]
        row: T,
    }
    let mut all = HashMap::<_, Vec<T>>::new();
    parquet::read(file)?
        .into_iter()
        .for_each(|Keyed { id, row }| all.entry(id).or_default().push(row));
    Ok(move |id: &str| all.remove(id).unwrap_or_default())
}

fn unpack(
    [offers, events, trials, outcomes, sessions]: [Vec<u8>; 5],
) -> Result<Vec<Shipped>, Failure> {
    let (mut offers, mut events) = (by_session(offers)?, by_session(events)?);
    let (mut trials, mut outcomes) = (by_session(trials)?, by_session(outcomes)?);
    let shipped = |session: SessionRow| {
        let id = &session.id;
        let mut it = Shipped {
            offers: offers(id),
            events: events(id),
            trials: trials(id),
            outcomes: outcomes(id),
            session,
        };
        it.offers.sort_by_key(|offer| offer.slot);
        it.events.sort_by_key(|event| event.seq);
        jiff::Timestamp::from_microsecond(it.session.started.0)?;
        let is_whole = it.offers.iter().map(|offer| offer.slot).eq(0..it.offers.len())
            && it.events.iter().filter_map(|event| event.slot).all(|slot| slot < it.offers.len());
        if is_whole {
            Ok(it)
        } else {
            Err("its events and its offers do not fit each other".into())
        }
    };
    parquet::read(sessions)?.into_iter().map(shipped).collect()
}

impl Log {
    pub fn collected(&self, source: &str) -> Result<HashSet<Batch>> {
        let mut query = self.db.prepare("SELECT batch FROM collected WHERE source = ?1")?;
        Ok(query.query_map([source], |row| row.get(0).map(Batch))?.collect::<Result<_, _>>()?)
    }

    /// `files` are in the order of the batch's paths. Returns the ids of the sessions that were new or corrected.
    pub fn collect(
        &mut self,
        source: &str,
        batch: &Batch,
        files: [Vec<u8>; 5],
    ) -> Result<Vec<String>> {
        let bad = |cause: Failure| Error::BadBatch(batch.0.clone(), cause);
        batch.check(&files).map_err(|cause| bad(cause.into()))?;
        let all = unpack(files).map_err(bad)?;
        let tx = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut entered = Vec::new();
        for shipped in all {
            match enter(&tx, batch.host().unwrap_or_default(), shipped) {
                Err(error) if error.is_bad_value() => return Err(bad(error.into())),
                id => entered.extend(id?),
            }
        }
        tx.execute("INSERT OR IGNORE INTO collected VALUES (?, ?)", [source, &batch.0])?;
        tx.commit()?;
        Ok(entered)
    }
}

/// Its own id, unless another session here has that.
fn free_name(db: &Connection, row: &SessionRow, host: &str) -> Result<SessionId> {
    let (own, mark) = (
        row.session.as_str(),
        String::from_iter(row.id.chars().filter(char::is_ascii_alphanumeric).take(16)),
    );
    let names =
        [own.to_owned(), format!("{own}.{host}"), format!("{}.{mark}", &own[..own.len().min(47)])];
    for name in names.iter().filter_map(|name| name.parse().ok()) {
        if tables::session_id(db, &name)?.is_none() {
            return Ok(name);
        }
    }
    Ok(SessionId::random())
}

fn enter(
    db: &Connection,
    host: &str,
    Shipped { session: row, offers, events, trials, outcomes }: Shipped,
) -> Result<Option<String>> {
    let known = "SELECT id, name, host IS NULL OR revision >= ?2 FROM session WHERE uid = ?1";
    let known: Option<(i64, String, bool)> =
        db.query_row(known, params![row.id, row.revision], |row| row.try_into()).optional()?;
    // What was recorded here outlives a correction.
    let mut own: Vec<(String, f64, bool, i64)> = Vec::new();
    let session = match known {
        Some((.., true)) => return Ok(None),
        Some((id, name, false)) => {
            let mut query = db.prepare_cached("SELECT key, value, is_boolean, recorded FROM outcome WHERE session = ?1 AND NOT is_collected")?;
            own = query.query_map([id], |row| row.try_into())?.collect::<Result<_, _>>()?;
            tables::delete_session(db, id)?;
            name.parse()?
        }
        None => free_name(db, &row, host)?,
    };
    let derived = Derived {
        loads_observed: offers.iter().map(|it| it.loads_observed != 0).collect(),
        events: events.into_iter().map(Event::from).collect(),
        unsettled: false,
        hook: row.hook,
        runs_observed: row.runs_observed != 0,
    };
    let start = Start {
        session,
        time: row.started,
        harness: row.harness,
        lock: String::new(),
        lock_digest: row.lock_digest,
        labels: serde_json::from_str(&row.labels).unwrap_or_default(),
        repository: row.repository,
        confined: row.confined != 0,
        hook: row.hook,
        rules: Default::default(),
        offers: offers.into_iter().map(Offer::from).collect(),
        arms: trials.into_iter().map(Arm::from).collect(),
    };
    let id = tables::insert_start(db, &start)?;
    db.prepare_cached(
        "UPDATE session SET uid = ?2, host = ?3, revision = ?4, ended = ?5, exit_code = ?6, dropped = ?7,
             abnormal = ?8, restarts = ?9, pruned = 1 WHERE id = ?1",
    )?
    .execute(params![id, row.id, host, row.revision, row.ended.0, row.exit_code, row.dropped, row.abnormal, row.restarts])?;
    summary::store(db, id, &start, &derived)?;
    tables::replace_derived(db, id, &derived)?;
    let theirs = outcomes
        .into_iter()
        .map(|it| ((it.key, it.value, it.is_boolean != 0, it.recorded.0), true));
    let mut all = Vec::from_iter(theirs.chain(own.into_iter().map(|it| (it, false))));
    all.sort_by_key(|((.., recorded), _)| *recorded);
    for ((key, value, is_boolean, recorded), is_collected) in all {
        db.prepare_cached("INSERT OR REPLACE INTO outcome VALUES (?, ?, ?, ?, ?, ?)")?
            .execute(params![id, key, value, is_boolean, recorded, is_collected])?;
    }
    Ok(Some(row.id))
}

impl From<OfferRow> for Offer {
    fn from(row: OfferRow) -> Self {
        let OfferRow {
            skill, origin, digest, label, activation, layer, set_name: set, files, ..
        } = row;
        let (required, in_scope) = (row.required != 0, row.in_scope != 0);
        let (catalog_tokens, body_tokens) = (row.catalog_tokens.into(), row.body_tokens.into());
        Self {
            skill,
            origin,
            digest,
            label,
            activation,
            layer,
            set,
            required,
            in_scope,
            files,
            catalog_tokens,
            body_tokens,
            ..Self::default()
        }
    }
}

impl From<EventRow> for Event {
    fn from(row: EventRow) -> Self {
        let EventRow {
            time,
            event: kind,
            evidence,
            slot,
            path,
            trigger,
            turn,
            exit_code,
            duration_ms,
            ..
        } = row;
        let (name, tokens) = (row.skill.filter(|_| slot.is_none()), row.tokens.map(Into::into));
        Self {
            time,
            kind,
            evidence,
            slot,
            name,
            path,
            trigger,
            turn,
            tokens,
            exit_code,
            duration_ms,
        }
    }
}

impl From<TrialRow> for Arm {
    fn from(TrialRow { trial, share, is_treated, skill, origin, tried, usual }: TrialRow) -> Self {
        Self { trial, share, is_treated: is_treated != 0, skill, origin, digest: tried, usual }
    }
}
