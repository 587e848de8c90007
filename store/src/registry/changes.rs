//! Reads the append-only tables `arrival` and `decision` from a position on, for whoever announces them.

use lockmount_skill::{Digest, Origin, SkillName, State};
use rusqlite::{Connection, Row, named_params, params};

use super::columns::Columns;
use super::rulings::read_decision;
use crate::ruling::Ruling;
use crate::{Decision, Result, Store, Timestamp};

/// How far a reader has got: the last row that it has seen of each table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub(crate) arrival: i64,
    pub(crate) decision: i64,
}

impl Position {
    /// Returns whether `other` is past this position in either table.
    pub fn is_behind(self, other: Self) -> bool {
        self.arrival < other.arrival || self.decision < other.decision
    }
}

/// Something that has happened in the store. Versions that only a session has stored make none.
#[derive(Clone, Debug)]
pub enum Change {
    /// A version was added, synced or imported in this home.
    Arrived(Arrived),
    /// A decision was made or pulled. It comes with its version's origin, if the home knows that.
    Decided(Box<Decision>, Option<Origin>),
}

/// A version that `add`, `source sync` or `import` has brought, or that `import` has judged again.
#[derive(Clone, Debug)]
pub struct Arrived {
    /// An id that no other arrival has.
    pub id: String,
    /// When it arrived.
    pub time: Timestamp,
    /// The skill's name.
    pub name: SkillName,
    /// The version's label.
    pub label: String,
    /// Where it came from.
    pub origin: Origin,
    /// The version's digest.
    pub digest: Digest,
    /// The state that it had once it was entered.
    pub state: State,
    /// Who brought it.
    pub actor: String,
    /// Why it has that state.
    pub reason: String,
    /// Whether it had never been its origin's head before.
    pub is_new: bool,
    /// Whether it went through the checks of an import.
    pub is_import: bool,
}

impl Change {
    /// Returns when it happened.
    pub fn time(&self) -> Timestamp {
        match self {
            Self::Arrived(arrived) => arrived.time,
            Self::Decided(decision, _) => decision.time,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Arrivals<'a> {
    pub(super) db: &'a Connection,
}

impl Arrivals<'_> {
    /// Records an arrival at `origin`. `ruling` has its digest, time and actor, and the state that
    /// the version has now.
    pub fn insert(
        self,
        origin: &Origin,
        ruling: &Ruling,
        is_new: bool,
        is_import: bool,
    ) -> Result<()> {
        let mut insert = self.db.prepare_cached(
            "INSERT INTO arrival (uid, time, origin, digest, state, actor, reason, is_new, is_import)
             VALUES (:uid, :time, :origin, :digest, :state, :actor, :reason, :is_new, :is_import)",
        )?;
        insert.execute(named_params! {
            ":uid": ruling.id,
            ":time": ruling.time.to_string(),
            ":origin": origin.as_str(),
            ":digest": ruling.digest.to_string(),
            ":state": ruling.state.to_string(),
            ":actor": ruling.actor,
            ":reason": ruling.reason,
            ":is_new": is_new,
            ":is_import": is_import,
        })?;
        Ok(())
    }
}

impl Store {
    /// Returns the position after the latest change.
    pub fn position(&self) -> Result<Position> {
        let sql = "SELECT (SELECT max(id) FROM arrival) AS arrival,
             (SELECT id FROM decision WHERE basis != 'session' ORDER BY id DESC LIMIT 1) AS decision";
        let read = |row: &Row| {
            Ok(Position {
                arrival: row.get::<_, Option<i64>>("arrival")?.unwrap_or(0),
                decision: row.get::<_, Option<i64>>("decision")?.unwrap_or(0),
            })
        };
        Ok(self.registry.db.query_row(sql, [], read)?)
    }

    /// Lists up to `limit` arrivals and up to `limit` decisions that follow `start`, and returns
    /// them with the position after them. They are in the order of their times, with an arrival
    /// before the decision that came with it.
    pub fn changes_after(&self, start: Position, limit: usize) -> Result<(Vec<Change>, Position)> {
        let db = &self.registry.db;
        let mut changes = Vec::new();
        let mut end = start;
        self.registry.read(|| {
            let mut arrivals = db.prepare_cached(
                "SELECT a.*, name, label FROM arrival a JOIN sighting USING (origin, digest)
                 WHERE a.id > ?1 ORDER BY a.id LIMIT ?2",
            )?;
            let mut rows = arrivals.query(params![start.arrival, limit])?;
            while let Some(row) = rows.next()? {
                end.arrival = row.get("id")?;
                changes.push(Change::Arrived(read_arrival(row)?));
            }

            // Of a digest's origins, one where it was added is preferred to a session's folder.
            let mut decisions = db.prepare_cached(
                "SELECT d.*, name, label, coalesce(d.origin, d.rollout ->> 'origin', s.origin) AS found_at
                 FROM decision d LEFT JOIN sighting s ON s.id = (
                     SELECT id FROM sighting
                     WHERE digest = d.digest
                         AND origin = coalesce(d.origin, d.rollout ->> 'origin', origin)
                     ORDER BY head_order IS NULL, id LIMIT 1
                 )
                 WHERE d.id > ?1 AND basis != 'session' ORDER BY d.id LIMIT ?2",
            )?;
            let mut rows = decisions.query(params![start.decision, limit])?;
            while let Some(row) = rows.next()? {
                end.decision = row.get("id")?;
                let decision = Box::new(read_decision(row)?);
                changes.push(Change::Decided(decision, row.parsed_or_null("found_at")?));
            }
            Ok(())
        })?;
        changes.sort_by_key(Change::time);
        Ok((changes, end))
    }
}

fn read_arrival(row: &Row) -> rusqlite::Result<Arrived> {
    Ok(Arrived {
        id: row.get("uid")?,
        time: row.parsed("time")?,
        name: row.parsed("name")?,
        label: row.get("label")?,
        origin: row.parsed("origin")?,
        digest: row.parsed("digest")?,
        state: row.parsed("state")?,
        actor: row.get("actor")?,
        reason: row.get("reason")?,
        is_new: row.get("is_new")?,
        is_import: row.get("is_import")?,
    })
}
