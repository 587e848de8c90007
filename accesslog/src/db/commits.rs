//! Stores the commits that sessions made.
//!
//! A session sees the commits that were made in its checkout while it ran, and not who made them.
//! Only the log knows which other sessions were working there, so it has the last word.

use rusqlite::{Connection, Result, params};
use serde::Deserialize;

use super::History;
use super::rows::InSequence;
use super::sql;
use crate::{Commit, SeenCommit, SessionId, Time};

/// A session's commits as a column of a batch: a JSON array of [`Commit`]s, or null if it has none.
pub(super) const AS_JSON: &str = "
    (SELECT nullif(json_group_array(json_object(
                'id', c.id, 'parent', c.parent, 'branch', c.branch, 'time', c.time,
                'is_certain', json(iif(c.is_certain, 'true', 'false')), 'lines', json(c.lines))
            ORDER BY c.seq), '[]')
     FROM session_commit c WHERE c.session = s.id) AS commits";

/// A session that has made commits.
#[derive(Clone, Debug, Deserialize)]
pub struct Work {
    /// The session's id.
    pub session: SessionId,
    /// When it began.
    pub started: Time,
    /// The remote of its repository, or else that repository's path.
    pub repository: Option<String>,
    /// The git folder that it worked with, if it is one of this home's own sessions.
    pub git_folder: Option<String>,
    /// Its commits, oldest first.
    pub commits: Vec<Commit>,
}

impl History<'_> {
    /// Lists the sessions that started at or after `since` and have made commits, oldest first.
    pub fn work_since(&self, since: Time) -> crate::Result<Vec<Work>> {
        let query = format!(
            "SELECT s.name AS session, s.started, s.repository, k.git_folder, {AS_JSON}
             FROM session s LEFT JOIN checkout k ON k.session = s.id
             WHERE s.started >= ?1 AND s.id IN (SELECT session FROM session_commit)
             ORDER BY s.started"
        );
        Ok(sql::rows(self.db, &query, [since.0])?)
    }
}

/// Another session of this home that ran in the same repository at the same time.
#[derive(Deserialize)]
struct Neighbour {
    root: String,
    /// Whether it began in the same checkout.
    shares_checkout: bool,
    started: Time,
    ended: Option<Time>,
}

impl Neighbour {
    /// Returns whether it ran at some moment of the second that begins at `second`.
    fn ran_during(&self, second: Time) -> bool {
        self.started < second.ms_later(1000) && self.ended.is_none_or(|ended| second <= ended)
    }
}

/// Stores the commits that one of this home's sessions has seen.
///
/// A commit is left out if another session began in the worktree that it was made in, and this one
/// did not. It is uncertain if another session was running in this one's checkout.
pub(super) fn store_seen(db: &Connection, id: i64, seen: Vec<SeenCommit>) -> Result<()> {
    let query = "SELECT theirs.root, theirs.root = ours.root AS shares_checkout, s.started, s.ended
                 FROM checkout ours JOIN session own ON own.id = ours.session
                 JOIN checkout theirs ON theirs.git_folder = ours.git_folder
                 JOIN session s ON s.id = theirs.session
                 WHERE own.id = ?1 AND s.id != ?1 AND (s.ended IS NULL OR s.ended > own.started)";
    let neighbours: Vec<Neighbour> = sql::rows(db, query, [id])?;
    let mut commits = Vec::new();
    for SeenCommit { mut commit, worktree, logged } in seen {
        let running = neighbours.iter().filter(|other| other.ran_during(logged));
        let (here, elsewhere): (Vec<_>, Vec<_>) = running.partition(|other| other.shares_checkout);
        if !elsewhere.iter().any(|other| other.root == worktree) {
            commit.is_certain &= here.is_empty();
            commits.push(commit);
        }
    }
    store(db, id, &commits)
}

/// Stores a session's commits as they are.
pub(super) fn store(db: &Connection, id: i64, commits: &[Commit]) -> Result<()> {
    let rows = commits.iter().zip(1..).map(|(row, seq)| InSequence { session: id, seq, row });
    sql::insert(db, "INSERT OR REPLACE INTO session_commit", rows).map(drop)
}

/// Drops the hashes of lines from the commits of the sessions that ended before `time`.
pub(super) fn drop_lines(db: &Connection, time: Time) -> Result<()> {
    let update = "UPDATE session_commit SET lines = NULL
                  WHERE lines IS NOT NULL AND session IN (SELECT id FROM session WHERE ended < ?1)";
    sql::execute(db, update, params![time.0]).map(drop)
}
