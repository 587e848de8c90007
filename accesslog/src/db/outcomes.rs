//! Stores how sessions turned out.
//!
//! An outcome may be recorded on its session's host, and at any collector. Every home settles that
//! by [`Change::supersedes`], as do the views in `packaging/sql`.

use std::collections::{BTreeSet, HashSet};

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::rows::OfSession;
use super::sql::{self, Serde};
use super::{added, tables, waiting};
use crate::{Error, Outcome, OutcomeValue, Result, SessionId, Time};

/// The outcomes of a log's sessions.
pub struct Outcomes<'a> {
    pub(super) db: &'a Connection,
}

/// One outcome of a session, as it is shown.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct OutcomeRow {
    /// The outcome's name.
    pub key: String,
    /// Its value, as `true`, `false` or a short number.
    pub value: String,
}

/// What waits for sessions that the log does not have yet.
#[derive(Clone, Debug, Default)]
pub struct Waiting {
    /// The sessions, among those just given, whose outcomes wait.
    pub sessions: HashSet<SessionId>,
    /// How many sessions are waited for in all, with those of earlier times.
    pub all_sessions: usize,
    /// How many outcomes were dropped, because they had waited too long or were too many.
    pub dropped: usize,
}

/// The outcomes that one clone gives for some sessions.
#[derive(Clone, Debug)]
pub struct GitOutcomes {
    /// The outcomes. One without a value withdraws what git gave before.
    pub outcomes: Vec<Outcome>,
    /// The time up to which the clone is known to have the default branch's history.
    pub current_at: Time,
}

/// A new value of an outcome, or its removal. With a value, it is a row of `outcome`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Change {
    pub key: String,
    pub value: Option<f64>,
    pub is_boolean: bool,
    pub recorded: Time,
    /// Whether it was derived from git, and not given by a person or a file.
    pub from_git: bool,
    /// Whether it came from a bucket, and was not recorded in this home.
    pub is_collected: bool,
}

impl Change {
    fn of(outcome: &Outcome, from_git: bool) -> Self {
        Self {
            key: outcome.key.clone(),
            value: outcome.value.map(OutcomeValue::number),
            is_boolean: matches!(outcome.value, Some(OutcomeValue::Boolean(_))),
            recorded: Time::now(),
            from_git,
            is_collected: false,
        }
    }

    /// Returns whether this takes the place of `other`. A value that was given wins over one from
    /// git, and otherwise the later change does.
    pub fn supersedes(&self, other: &Self) -> bool {
        match (self.from_git, other.from_git) {
            (true, false) if other.value.is_some() => false,
            (false, true) if self.value.is_some() => true,
            _ => self.recorded > other.recorded,
        }
    }
}

impl Outcomes<'_> {
    /// Records all these outcomes, or on an error none of them.
    ///
    /// A later value replaces an earlier one, and an outcome without a value removes it.
    pub fn record(&self, outcomes: &[Outcome]) -> Result<()> {
        let tx = sql::begin_writing(self.db)?;
        for outcome in outcomes {
            store(
                &tx,
                tables::require_session(&tx, &outcome.session)?,
                Change::of(outcome, false),
            )?;
        }
        ensure_unmixed(&tx, outcomes)?;
        Ok(tx.commit()?)
    }

    /// Does the same, but keeps the outcomes of sessions that the log does not have. Those count once
    /// a session of that id is collected.
    pub fn record_or_keep(&self, outcomes: &[Outcome]) -> Result<Waiting> {
        let tx = sql::begin_writing(self.db)?;
        let now = Time::now();
        let mut sessions = HashSet::new();
        for outcome in outcomes {
            if let Some(id) = tables::find_session(&tx, &outcome.session)? {
                store(&tx, id, Change::of(outcome, false))?;
            } else {
                waiting::keep(&tx, outcome, now)?;
                sessions.insert(outcome.session.clone());
            }
        }
        let dropped = waiting::prune(&tx, now, waiting::MAX_WAITING_OUTCOMES)?;
        ensure_unmixed(&tx, outcomes)?;
        let all_sessions = waiting::count_sessions(&tx)?;
        tx.commit()?;
        Ok(Waiting { sessions, all_sessions, dropped })
    }

    /// Records outcomes that were derived from git, and returns those that have changed anything.
    ///
    /// No value that was given is replaced. As history grows, a derived value only rises. So a clone
    /// lowers or withdraws one only if it has been fetched since that was recorded.
    pub fn record_from_git(&self, derived: &GitOutcomes) -> Result<Vec<Outcome>> {
        let tx = sql::begin_writing(self.db)?;
        let mut changed = Vec::new();
        for outcome in &derived.outcomes {
            // The session may have been purged while git was read.
            let Some(id) = tables::find_session(&tx, &outcome.session)? else { continue };
            let change = Change::of(outcome, true);
            let is_stale = current(&tx, id, &change.key)?
                .is_some_and(|old| change.value < old.value && derived.current_at < old.recorded);
            if !is_stale && store(&tx, id, change)? {
                changed.push(outcome.clone());
            }
        }
        ensure_unmixed(&tx, &changed)?;
        tx.commit()?;
        Ok(changed)
    }

    /// Lists the outcomes that were recorded for a session.
    pub fn of_session(&self, session: &SessionId) -> Result<Vec<OutcomeRow>> {
        let query =
            "SELECT key, iif(is_boolean, iif(value, 'true', 'false'), format('%g', value)) AS value
             FROM outcomes WHERE session = ?1";
        Ok(sql::rows(self.db, query, [session.as_str()])?)
    }
}

/// Fails if a key of `outcomes` now has both numbers and true or false.
fn ensure_unmixed(db: &Connection, outcomes: &[Outcome]) -> Result<()> {
    let keys: BTreeSet<&String> = outcomes.iter().map(|outcome| &outcome.key).collect();
    let query = "SELECT key FROM (SELECT key, value, is_boolean FROM outcome
                     UNION ALL SELECT key, value, is_boolean FROM waiting_outcome)
                 WHERE key IN (SELECT value FROM json_each(?1))
                 GROUP BY key HAVING total(is_boolean) AND total(value NOT IN (0, 1)) LIMIT 1";
    let mut mixed: Vec<String> = sql::values(db, query, [Serde(keys)])?;
    mixed.pop().map_or(Ok(()), |key| Err(Error::MixedOutcome(key)))
}

/// Returns the value that the session whose row id is `id` has under `key`.
fn current(db: &Connection, id: i64, key: &str) -> rusqlite::Result<Option<Change>> {
    let query = "SELECT * FROM outcome WHERE session = ?1 AND key = ?2";
    Ok(sql::rows(db, query, params![id, key])?.pop())
}

/// Stores a change that is made in this home, so that it is shipped. Returns false if it would change
/// nothing, or would replace a given value with one from git.
fn store(db: &Connection, id: i64, mut change: Change) -> Result<bool> {
    match current(db, id, &change.key)? {
        Some(old) => {
            // The clock of the home that recorded the old value may be ahead.
            change.recorded = change.recorded.max(old.recorded.ms_later(1));
            let is_same = (change.value, change.is_boolean, change.from_git)
                == (old.value, old.is_boolean, old.from_git);
            if is_same || !change.supersedes(&old) {
                return Ok(false);
            }
        }
        None if change.value.is_none() => return Ok(false),
        None => {}
    }
    apply(db, id, &change)?;
    // A removal from this home's own session is shipped as a revision without the outcome. That does
    // not undo what a collector has added, so the removal is then added too.
    let query = "SELECT uid FROM session s WHERE id = ?1 AND (host IS NOT NULL
                 OR EXISTS (SELECT 1 FROM added_outcome WHERE uid = s.uid AND key = ?2))";
    for uid in sql::values::<String, Vec<_>>(db, query, params![id, change.key])? {
        added::keep(db, &uid, &change)?;
    }
    tables::revise(db, id)?;
    Ok(true)
}

/// Makes a change to the session whose row id is `id`, unless the value that is there wins.
pub(super) fn apply(db: &Connection, id: i64, change: &Change) -> rusqlite::Result<()> {
    if current(db, id, &change.key)?.is_some_and(|old| !change.supersedes(&old)) {
        return Ok(());
    }
    if change.value.is_some() {
        sql::insert(
            db,
            "INSERT OR REPLACE INTO outcome",
            [OfSession { session: id, row: change }],
        )?;
    } else {
        let delete = "DELETE FROM outcome WHERE session = ?1 AND key = ?2";
        sql::execute(db, delete, params![id, change.key])?;
    }
    Ok(())
}
