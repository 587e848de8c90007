//! The messages of one endpoint. Callers group the changes here with [`super::Outbox::write`].

use rusqlite::{Connection, Params, Row, params};

use super::{Subscription, read_subscription};
use crate::{Position, Result};

/// One endpoint's part of the outbox.
#[derive(Clone, Copy)]
pub struct Queue<'a> {
    pub(super) db: &'a Connection,
    pub(super) endpoint: &'a str,
}

/// What is sent. Every attempt has the same id and the same body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Its `webhook-id`.
    pub id: String,
    /// The type of its event.
    pub kind: String,
    /// Its payload, as JSON.
    pub body: String,
}

/// A message in the outbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queued {
    /// What is sent.
    pub message: Message,
    /// When it entered the outbox.
    pub queued: i64,
    /// When to send it next, or `None` if it has failed for good.
    pub due: Option<i64>,
    /// How many steps of the retry schedule it has used. An outage uses a step of every due message.
    pub rounds: usize,
    /// How often it has been sent.
    pub attempts: usize,
    /// Why it was last not delivered.
    pub error: Option<String>,
}

/// How many messages an endpoint has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    /// Those that are still to be sent.
    pub waiting: usize,
    /// Those that have failed for good.
    pub failed: usize,
    /// When the first of the waiting ones is due.
    pub next_due: Option<i64>,
}

impl Queue<'_> {
    fn execute(self, sql: &str, values: impl Params) -> Result<usize> {
        Ok(self.db.prepare_cached(sql)?.execute(values)?)
    }

    /// Returns what is known of the endpoint, which must have been subscribed.
    pub fn subscription(self) -> Result<Subscription> {
        let mut query = self.db.prepare_cached("SELECT * FROM endpoint WHERE name = ?1")?;
        Ok(query.query_row([self.endpoint], read_subscription)?)
    }

    /// Counts the messages.
    pub fn counts(self) -> Result<Counts> {
        let mut query = self.db.prepare_cached(
            "SELECT count(due) AS waiting, count(*) - count(due) AS failed, min(due) AS next_due
             FROM message WHERE endpoint = ?1",
        )?;
        let read = |row: &Row| {
            Ok(Counts {
                waiting: row.get("waiting")?,
                failed: row.get("failed")?,
                next_due: row.get("next_due")?,
            })
        };
        Ok(query.query_row([self.endpoint], read)?)
    }

    /// Lists the messages, oldest first.
    pub fn messages(self) -> Result<Vec<Queued>> {
        let sql = "SELECT * FROM message WHERE endpoint = ?1 ORDER BY number";
        let read = |row: &Row| {
            Ok(Queued {
                message: Message {
                    id: row.get("id")?,
                    kind: row.get("type")?,
                    body: row.get("body")?,
                },
                queued: row.get("queued")?,
                due: row.get("due")?,
                rounds: row.get("rounds")?,
                attempts: row.get("attempts")?,
                error: row.get("error")?,
            })
        };
        let mut query = self.db.prepare_cached(sql)?;
        Ok(query.query_map([self.endpoint], read)?.collect::<Result<_, _>>()?)
    }

    /// Adds a message, unless one with its id is there.
    pub fn push(self, message: &Message, now: i64, due: i64) -> Result<()> {
        self.execute(
            "INSERT OR IGNORE INTO message (endpoint, id, type, body, queued, due)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            params![self.endpoint, message.id, message.kind, message.body, now, due],
        )?;
        Ok(())
    }

    /// Records that the store's changes up to `position` have been turned into messages.
    pub fn advance(self, position: Position) -> Result<()> {
        let sql = "UPDATE endpoint SET arrival = ?2, decision = ?3 WHERE name = ?1";
        self.execute(sql, params![self.endpoint, position.arrival, position.decision])?;
        Ok(())
    }

    /// Saves a message's schedule, its count of attempts and its error.
    pub fn update(self, queued: &Queued) -> Result<()> {
        let Queued { message, due, rounds, attempts, error, .. } = queued;
        self.execute(
            "UPDATE message SET due = ?3, rounds = ?4, attempts = ?5, error = ?6
             WHERE endpoint = ?1 AND id = ?2",
            params![self.endpoint, message.id, due, rounds, attempts, error],
        )?;
        Ok(())
    }

    /// Removes a message.
    pub fn remove(self, id: &str) -> Result<()> {
        self.execute("DELETE FROM message WHERE endpoint = ?1 AND id = ?2", [self.endpoint, id])?;
        Ok(())
    }

    /// Removes a message that the endpoint has taken, which also shows that the endpoint is up.
    pub fn mark_delivered(self, id: &str) -> Result<()> {
        self.execute(
            "UPDATE endpoint SET delivered = delivered + 1, is_down = 0, paused_until = 0
             WHERE name = ?1",
            [self.endpoint],
        )?;
        self.remove(id)
    }

    /// Records that the endpoint is unreachable or overloaded, and until when to leave it alone.
    pub fn mark_down(self, paused_until: i64) -> Result<()> {
        let sql = "UPDATE endpoint SET is_down = 1, paused_until = ?2 WHERE name = ?1";
        self.execute(sql, params![self.endpoint, paused_until])?;
        Ok(())
    }

    /// Records that the endpoint wants no more messages.
    pub fn mark_gone(self) -> Result<()> {
        self.execute("UPDATE endpoint SET is_gone = 1 WHERE name = ?1", [self.endpoint])?;
        Ok(())
    }

    /// Counts messages that there was no room for.
    pub fn count_dropped(self, count: usize) -> Result<()> {
        let sql = "UPDATE endpoint SET dropped = dropped + ?2 WHERE name = ?1";
        self.execute(sql, params![self.endpoint, count])?;
        Ok(())
    }

    /// Keeps the newest `limit` failed messages, and counts the others as dropped.
    pub fn trim_failed(self, limit: usize) -> Result<()> {
        let removed = self.execute(
            "DELETE FROM message WHERE number IN (
                 SELECT number FROM message WHERE endpoint = ?1 AND due IS NULL
                 ORDER BY number DESC LIMIT -1 OFFSET ?2
             )",
            params![self.endpoint, limit],
        )?;
        self.count_dropped(removed)
    }

    /// Starts the schedule of every failed message anew, and turns a gone endpoint on again.
    pub fn revive(self, now: i64) -> Result<()> {
        self.execute("UPDATE endpoint SET is_gone = 0 WHERE name = ?1", [self.endpoint])?;
        let sql = "UPDATE message SET due = ?2, rounds = 0 WHERE endpoint = ?1 AND due IS NULL";
        self.execute(sql, params![self.endpoint, now])?;
        Ok(())
    }

    /// Removes the failed messages, or `all`, and clears the count of dropped ones. Returns how many
    /// it has removed.
    pub fn discard(self, all: bool) -> Result<usize> {
        self.execute("UPDATE endpoint SET dropped = 0 WHERE name = ?1", [self.endpoint])?;
        let sql = "DELETE FROM message WHERE endpoint = ?1 AND (?2 OR due IS NULL)";
        self.execute(sql, params![self.endpoint, all])
    }

    /// Returns whether the endpoint has had a message of this `kind` about `subject`.
    pub fn has_announced(self, kind: &str, subject: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM announced WHERE endpoint = ?1 AND type = ?2 AND subject = ?3";
        Ok(self.db.prepare_cached(sql)?.exists([self.endpoint, kind, subject])?)
    }

    /// Records that the endpoint knows of `subject`, and that it is still open `now`.
    pub fn mark_announced(self, kind: &str, subject: &str, now: i64) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO announced (endpoint, type, subject, seen)
                   VALUES (?1, ?2, ?3, ?4)";
        self.execute(sql, params![self.endpoint, kind, subject, now])?;
        Ok(())
    }

    /// Forgets the subjects of this `kind` that were last seen open before `time`.
    pub fn forget_announced(self, kind: &str, time: i64) -> Result<()> {
        let sql = "DELETE FROM announced WHERE endpoint = ?1 AND type = ?2 AND seen < ?3";
        self.execute(sql, params![self.endpoint, kind, time])?;
        Ok(())
    }
}
