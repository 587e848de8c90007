//! Keeps the outcomes of sessions that have not been collected yet, until those arrive.
//!
//! Some never do, since a feed may have a mistyped id or a session of a host that does not ship. So
//! what waits is limited in age and in number.

use rusqlite::{Connection, Result, params};

use super::outcomes::Change;
use super::sql;
use crate::{Outcome, OutcomeValue, SessionId, Time};

/// For how many days an outcome waits for its session after it was last recorded.
pub const MAX_WAITING_DAYS: u32 = 30;

/// How many outcomes may wait. Past that, the oldest are dropped.
pub(super) const MAX_WAITING_OUTCOMES: usize = 1_000_000;

/// Keeps an outcome in place of any that waits under its session and key. One without a value only
/// removes that.
pub(super) fn keep(db: &Connection, outcome: &Outcome, now: Time) -> Result<()> {
    let Outcome { session, key, value } = outcome;
    let Some(value) = value else {
        let delete = "DELETE FROM waiting_outcome WHERE session = ?1 AND key = ?2";
        return sql::execute(db, delete, [session.as_str(), key]).map(drop);
    };
    let insert =
        "INSERT OR REPLACE INTO waiting_outcome (session, key, value, is_boolean, recorded)
                  VALUES (?, ?, ?, ?, ?)";
    let is_boolean = matches!(value, OutcomeValue::Boolean(_));
    let values = params![session.as_str(), key, value.number(), is_boolean, now.0];
    sql::execute(db, insert, values).map(drop)
}

/// Removes and returns the outcomes that have waited for `session`.
pub(super) fn take(db: &Connection, session: &SessionId) -> Result<Vec<Change>> {
    let delete = "DELETE FROM waiting_outcome WHERE session = ?1
                  RETURNING key, value, is_boolean, recorded, 0 AS from_git, 0 AS is_collected";
    sql::rows(db, delete, [session.as_str()])
}

/// Drops the outcomes that have waited too long, and then the oldest of those past `max_outcomes`.
/// Returns how many have gone.
pub(super) fn prune(db: &Connection, now: Time, max_outcomes: usize) -> Result<usize> {
    let too_old = "DELETE FROM waiting_outcome WHERE recorded < ?1";
    let too_many = "DELETE FROM waiting_outcome WHERE (session, key) IN
                    (SELECT session, key FROM waiting_outcome ORDER BY recorded DESC LIMIT -1 OFFSET ?1)";
    let expired = sql::execute(db, too_old, [now.days_before(MAX_WAITING_DAYS).0])?;
    Ok(expired + sql::execute(db, too_many, [max_outcomes])?)
}

/// Returns how many sessions are waited for.
pub(super) fn count_sessions(db: &Connection) -> Result<usize> {
    db.query_row("SELECT count(DISTINCT session) FROM waiting_outcome", [], |row| row.get(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_has_waited_too_long_goes_and_then_the_oldest_past_the_limit() {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(include_str!("waiting_outcomes.sql")).unwrap();
        let now = Time::now();
        let sessions = ["expired", "older", "newer"].map(|id| id.parse::<SessionId>().unwrap());
        for (session, days) in sessions.iter().zip([MAX_WAITING_DAYS + 1, 2, 1]) {
            keep(&db, &Outcome::parse(session, "n", "1").unwrap(), now.days_before(days)).unwrap();
        }
        assert_eq!(prune(&db, now, 3).unwrap(), 1);
        assert_eq!(prune(&db, now, 1).unwrap(), 1);
        assert_eq!(sessions.map(|session| take(&db, &session).unwrap().len()), [0, 0, 1]);
        assert_eq!(count_sessions(&db).unwrap(), 0);
    }
}
