//! Records and events to rows, and back.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, Null, ValueRef};
use rusqlite::{Connection, OptionalExtension, Result, Row, ToSql, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    Access, Arm, Caller, Derived, Offer, Op, Refresh, Rules, SessionId, SignalKind, Start, Time,
};

/// A value in its serde form: an enum as its word, a list or a map as JSON.
pub(super) struct Serde<T>(pub T);

impl<T: Serialize> ToSql for Serde<T> {
    fn to_sql(&self, to: Assign<'_>) -> Result<()> {
        match serde_json::to_value(&self.0) {
            Ok(Value::Null) => Null.to_sql(to),
            Ok(Value::String(word)) => word.to_sql(to),
            Ok(json) => json.to_string().to_sql(to),
            Err(error) => Err(rusqlite::Error::ToSqlConversionFailure(error.into())),
        }
    }
}

impl<T: DeserializeOwned> FromSql for Serde<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let parsed = match value.as_str_or_null()? {
            Some(json) if json.starts_with(['[', '{']) => serde_json::from_str(json),
            word => serde_json::from_value(word.into()),
        };
        parsed.map(Serde).map_err(FromSqlError::other)
    }
}

pub(super) fn parsed<T: DeserializeOwned>(row: &Row, column: &str) -> Result<T> {
    row.get(column).map(|Serde(value)| value)
}

pub(super) fn session_id(db: &Connection, session: &SessionId) -> Result<Option<i64>> {
    let query = "SELECT id FROM session WHERE name = ?1";
    db.prepare_cached(query)?.query_row([session.as_str()], |row| row.get(0)).optional()
}

pub(super) fn document_id(db: &Connection, text: &str) -> Result<i64> {
    let hash = &Sha256::digest(text)[..];
    let mut find = db.prepare_cached("SELECT id FROM document WHERE sha256 = ?1")?;
    match find.query_row([hash], |row| row.get(0)).optional()? {
        Some(id) => Ok(id),
        None => {
            db.prepare_cached("INSERT INTO document VALUES (NULL, ?1, ?2)")?.insert((hash, text))
        }
    }
}

pub(super) fn json_document_id(db: &Connection, value: &impl Serialize) -> Result<i64> {
    let failed = |error: serde_json::Error| rusqlite::Error::ToSqlConversionFailure(error.into());
    document_id(db, &serde_json::to_string(value).map_err(failed)?)
}

/// A session's own id may be used again on another host, and a host's name may change.
fn uid(start: &Start) -> String {
    let hash = Sha256::digest(format!("{} {} {}", start.session, start.time.0, start.lock_digest));
    hash[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// By the clock where that is later, so that a log put back from a copy goes on past its own revisions.
pub(super) fn revise(db: &Connection, id: i64) -> Result<usize> {
    db.prepare_cached("UPDATE session SET revision = max(revision + 1, ?2) WHERE id = ?1 AND ended IS NOT NULL AND host IS NULL")?
        .execute([id, Time::now().0 / 1000])
}

pub(super) fn insert_start(db: &Connection, start: &Start) -> Result<i64> {
    db.execute(
        "INSERT INTO session
             (name, harness, lock_digest, labels, confined, hook, rules, lock, started, repository, uid)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            start.session.as_str(),
            start.harness,
            start.lock_digest,
            Serde(&start.labels),
            start.confined,
            Serde(start.hook),
            json_document_id(db, &start.rules)?,
            document_id(db, &start.lock)?,
            start.time.0,
            start.repository,
            uid(start),
        ],
    )?;
    let id = db.last_insert_rowid();
    insert_offers(db, id, 0, None, &start.offers)?;
    for Arm { trial, share, is_treated, skill, origin, digest, usual } in &start.arms {
        let values = params![id, trial, share, is_treated, skill, origin, digest, usual];
        db.prepare_cached("INSERT OR IGNORE INTO arm VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?
            .execute(values)?;
    }
    Ok(id)
}

pub(super) fn insert_refresh(
    db: &Connection,
    id: i64,
    seq: u64,
    refresh: &Refresh,
) -> Result<usize> {
    let Refresh { time, lock, removed, first_slot, added } = refresh;
    let handle = Some(Access::OWN_IDS | time.0 as u64);
    let access = Access { time: *time, op: Op::Refresh, handle, ..Access::default() };
    if insert_access(db, id, seq, &access)? == 0 {
        return Ok(0);
    }
    db.execute("INSERT INTO refresh VALUES (?, ?, ?)", [id, time.0, document_id(db, lock)?])?;
    removed.iter().try_for_each(|slot| end_offer(db, id, *slot, *time))?;
    insert_offers(db, id, *first_slot, Some(*time), added).map(|()| 1)
}

fn end_offer(db: &Connection, id: i64, slot: usize, time: Time) -> Result<()> {
    let end = "UPDATE offer SET until = ?3 WHERE session = ?1 AND slot = ?2 AND until IS NULL";
    db.execute(end, params![id, slot, time.0]).map(drop)
}

fn insert_offers(
    db: &Connection,
    id: i64,
    first_slot: usize,
    since: Option<Time>,
    offers: &[Offer],
) -> Result<()> {
    let mut add_version =
        db.prepare_cached("INSERT OR IGNORE INTO version VALUES (NULL, ?1, ?2, ?3, ?4)")?;
    let mut add_offer = db.prepare_cached(
        "INSERT OR IGNORE INTO offer
         SELECT ?5, ?6, id, ?7, 0, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, NULL, ?18 FROM version
         WHERE skill = ?1 AND origin = ?2 AND digest = ?3 AND label = ?4",
    )?;
    let since = since.map(|time| time.0);
    for (slot, offer) in (first_slot..).zip(offers) {
        let version = params![offer.skill, offer.origin, offer.digest, offer.label];
        let terms = params![
            id,
            slot,
            offer.activation,
            offer.files,
            offer.folders,
            offer.catalog_tokens,
            offer.body_tokens,
            offer.layer,
            offer.set,
            offer.required,
            offer.in_scope,
            offer.contested,
            since,
            offer.in_extra_folder,
        ];
        add_version.execute(version)?;
        add_offer.execute(&*[version, terms].concat())?;
    }
    Ok(())
}

pub(super) fn delete_session(db: &Connection, id: i64) -> Result<usize> {
    for table in ["event", "access", "offer", "refresh", "summary", "detail", "arm", "outcome"] {
        db.execute(&format!("DELETE FROM {table} WHERE session = ?1"), [id])?;
    }
    db.execute("DELETE FROM session WHERE id = ?1", [id])
}

pub(super) fn load_start(db: &Connection, id: i64) -> Result<Start> {
    let mut offers = db.prepare_cached(
        "SELECT skill, origin, digest, label, activation, layer, set_name, required, in_scope,
                contested, since, until, files, folders, catalog_tokens, body_tokens,
                in_extra_folder
         FROM offer JOIN version ON version.id = version WHERE session = ?1 ORDER BY slot",
    )?;
    let offers = offers.query_map([id], |row| {
        let (
            skill,
            origin,
            digest,
            label,
            activation,
            layer,
            set,
            required,
            in_scope,
            contested,
            since,
            until,
            files,
            folders,
            catalog_tokens,
            body_tokens,
        ) = row.try_into()?;
        let [since, until] = [since, until].map(|time: Option<i64>| time.map(Time));
        Ok(Offer {
            skill,
            origin,
            digest,
            label,
            activation,
            layer,
            set,
            required,
            in_scope,
            contested,
            in_extra_folder: row.get(16)?,
            since,
            until,
            files,
            folders,
            catalog_tokens,
            body_tokens,
        })
    })?;
    let offers = offers.collect::<Result<_>>()?;
    let query = "SELECT s.*, r.text AS rules_text, l.text AS lock_text FROM session s
                 JOIN document r ON r.id = rules JOIN document l ON l.id = lock WHERE s.id = ?1";
    db.query_row(query, [id], |row| {
        Ok(Start {
            session: parsed(row, "name")?,
            time: Time(row.get("started")?),
            harness: row.get("harness")?,
            lock: row.get("lock_text")?,
            lock_digest: row.get("lock_digest")?,
            labels: parsed(row, "labels")?,
            repository: row.get("repository")?,
            confined: row.get("confined")?,
            hook: parsed(row, "hook")?,
            rules: parsed(row, "rules_text")?,
            offers,
            // No event depends on them.
            arms: Vec::new(),
        })
    })
}

pub(super) fn insert_access(db: &Connection, id: i64, seq: u64, access: &Access) -> Result<usize> {
    if let (Op::Revoke, Some(slot)) = (access.op, access.slot) {
        end_offer(db, id, slot, access.time)?;
    }
    if access.signal.as_ref().is_some_and(|it| it.kind == SignalKind::Preloaded) {
        db.execute(
            "UPDATE offer SET activation = 'preload' WHERE session = ?1 AND slot = ?2",
            params![id, access.slot],
        )?;
    }
    let caller = access.caller.as_ref();
    let mut insert = db.prepare_cached(
        "INSERT OR IGNORE INTO access VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    insert.execute(params![
        id,
        seq,
        access.time.0,
        Serde(access.op),
        access.slot,
        access.name,
        access.path,
        caller.map(|caller| caller.pid),
        caller.map(|caller| &caller.program),
        Serde(caller.map(|caller| &caller.parents)),
        access.handle,
        access.bytes_read,
        access.read_to_end,
        Serde(access.run),
        access.exit_code,
        access.error,
        Serde(&access.signal),
        access.lines,
    ])
}

pub(super) fn load_accesses(db: &Connection, id: i64) -> Result<Vec<Access>> {
    // By position: finding a column by its name costs more than all the rest.
    let mut query = db.prepare_cached(
        "SELECT time, op, slot, name, path, pid, program, parents, handle, bytes_read, read_to_end,
                run, exit_code, error, signal, lines
         FROM access WHERE session = ?1 ORDER BY seq",
    )?;
    let accesses = query.query_map([id], |row| {
        let (
            time,
            Serde(op),
            slot,
            name,
            path,
            pid,
            program,
            Serde(parents),
            handle,
            bytes_read,
            read_to_end,
            Serde(run),
            exit_code,
            error,
            Serde(signal),
            lines,
        ) = row.try_into()?;
        let caller = Option::zip(pid, program)
            .zip(parents)
            .map(|((pid, program), parents)| Caller { pid, program, parents });
        Ok(Access {
            time: Time(time),
            op,
            slot,
            name,
            path,
            caller,
            handle,
            bytes_read,
            read_to_end,
            run,
            lines,
            exit_code,
            error,
            signal,
        })
    })?;
    accesses.collect()
}

pub(super) fn replace_rules(db: &Connection, id: i64, rules: &Rules) -> Result<usize> {
    let rules = json_document_id(db, rules)?;
    db.execute("UPDATE session SET rules = ?2 WHERE id = ?1", [id, rules])
}

pub(super) fn replace_derived(db: &Connection, id: i64, derived: &Derived) -> Result<()> {
    db.execute(
        "UPDATE session SET hook = ?2, runs_observed = ?3 WHERE id = ?1",
        params![id, Serde(derived.hook), derived.runs_observed],
    )?;
    // A byte for each slot.
    let observed = Vec::from_iter(derived.loads_observed.iter().copied().map(u8::from));
    db.execute(
        "UPDATE offer SET loads_observed = NOT loads_observed
         WHERE session = ?1 AND loads_observed != (substr(?2, slot + 1, 1) = x'01')",
        params![id, observed],
    )?;
    db.execute("DELETE FROM event WHERE session = ?1", [id])?;
    let mut insert =
        db.prepare_cached("INSERT INTO event VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for (event, seq) in derived.events.iter().zip(1_u64..) {
        insert.execute(params![
            id,
            seq,
            event.time.0,
            Serde(event.kind),
            Serde(event.evidence),
            event.slot,
            event.name,
            event.path,
            Serde(event.trigger),
            event.turn,
            event.tokens,
            event.exit_code,
            event.duration_ms,
        ])?;
    }
    Ok(())
}
