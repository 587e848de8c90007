//! Keeps webhook messages until their endpoints have taken them.
//!
//! ```text
//! store/webhooks/outbox.db       SQLite in WAL mode; `user_version` is its format
//! store/webhooks/NAME.sending    locked by the process that is sending to an endpoint
//! store/webhooks/NAME.waiting    locked by the process that waits for that endpoint's next retry
//! ```
//!
//! The folder exists only once an endpoint has been configured. The database is apart from the
//! registry, so that deliveries never compete with a decision for its write lock. Times are in
//! microseconds since 1970.

mod queue;

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, Row, Transaction, TransactionBehavior, params};

pub use self::queue::{Counts, Message, Queue, Queued};
use crate::error::IoContext;
use crate::{Error, Position, Result};

const FOLDER: &str = "store/webhooks";
const FILE: &str = "outbox.db";
const FORMAT: u32 = 1;

/// A home's outbox.
pub struct Outbox {
    folder: PathBuf,
    db: Connection,
}

/// What the outbox knows of one endpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscription {
    /// The endpoint's name in the settings.
    pub name: String,
    /// A hash of its URL, or `None` if the settings no longer have it.
    pub address: Option<String>,
    /// When it was configured.
    pub since: i64,
    /// How much of the store's history has been turned into messages for it.
    pub position: Position,
    /// Whether it has asked to be sent nothing more.
    pub is_gone: bool,
    /// Whether the last attempt found it unreachable or overloaded.
    pub is_down: bool,
    /// The time before which it has asked to be left alone.
    pub paused_until: i64,
    /// How many messages it has taken.
    pub delivered: u64,
    /// How many messages there was no room for.
    pub dropped: u64,
}

/// A job that only one process at a time does for an endpoint.
#[derive(Clone, Copy, Debug)]
pub enum Duty {
    /// Sending its messages.
    Sending,
    /// Waiting until its next retry is due.
    Waiting,
}

/// The right to do a [`Duty`]. It ends when it is dropped, or when its process dies.
pub struct OnDuty(#[expect(dead_code, reason = "held for its lock")] File);

impl Outbox {
    /// Returns whether `home` has ever had an endpoint.
    pub fn exists(home: &Path) -> bool {
        home.join(FOLDER).join(FILE).exists()
    }

    /// Opens or creates the outbox of `home`.
    pub fn open(home: &Path) -> Result<Self> {
        let folder = home.join(FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).doing("create", &folder)?;
        let db = Connection::open(folder.join(FILE))?;
        db.busy_timeout(Duration::from_secs(10))?;
        let outbox = Self { folder, db };
        match outbox.format()? {
            0 => outbox.create()?,
            FORMAT => {}
            found => return Err(Error::NewerFormat { what: "the outbox", found, known: FORMAT }),
        }
        Ok(outbox)
    }

    fn format(&self) -> Result<u32> {
        Ok(self.db.pragma_query_value(None, "user_version", |row| row.get(0))?)
    }

    /// Makes the tables under a lock, because SQLite does not wait for a rival when it switches a
    /// new file to WAL.
    fn create(&self) -> Result<()> {
        let guard = File::open(&self.folder).doing("open", &self.folder)?;
        guard.lock().doing("lock", &self.folder)?;
        if self.format()? != 0 {
            return Ok(());
        }
        self.db.pragma_update(None, "journal_mode", "wal")?;
        self.write(|| {
            self.db.execute_batch(include_str!("schema.sql"))?;
            Ok(self.db.pragma_update(None, "user_version", FORMAT)?)
        })
    }

    /// Makes all of `changes`, or none if they fail.
    pub fn write<T>(&self, changes: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        let result = changes()?;
        transaction.commit()?;
        Ok(result)
    }

    /// Returns the messages of the endpoint `name`.
    pub fn queue<'a>(&'a self, name: &'a str) -> Queue<'a> {
        Queue { db: &self.db, endpoint: name }
    }

    /// Lists the endpoints by name. A removed one is listed for as long as it has messages.
    pub fn subscriptions(&self) -> Result<Vec<Subscription>> {
        let mut query = self.db.prepare_cached("SELECT * FROM endpoint ORDER BY name")?;
        Ok(query.query_map([], read_subscription)?.collect::<Result<_, _>>()?)
    }

    /// Gives an endpoint its `address`. A new one, and one that had been removed, starts at `latest`.
    /// One whose address has changed keeps its place, and what its old address answered is forgotten.
    pub fn subscribe(&self, name: &str, address: &str, latest: Position, now: i64) -> Result<()> {
        self.db.execute(
            "INSERT INTO endpoint (name, address, since, arrival, decision) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET
                 since = iif(address IS NULL, ?3, since),
                 arrival = iif(address IS NULL, ?4, arrival),
                 decision = iif(address IS NULL, ?5, decision),
                 address = ?2, is_gone = 0, paused_until = 0
             WHERE address IS NOT ?2",
            params![name, address, now, latest.arrival, latest.decision],
        )?;
        Ok(())
    }

    /// Records that the settings no longer have an endpoint. Its messages stay.
    pub fn unsubscribe(&self, name: &str) -> Result<()> {
        self.db.execute("UPDATE endpoint SET address = NULL WHERE name = ?1", [name])?;
        self.forget_removed()
    }

    /// Forgets the removed endpoints that have no messages left.
    pub fn forget_removed(&self) -> Result<()> {
        Ok(self.db.execute_batch(
            "DELETE FROM endpoint
             WHERE address IS NULL AND name NOT IN (SELECT endpoint FROM message);
             DELETE FROM announced WHERE endpoint NOT IN (SELECT name FROM endpoint)",
        )?)
    }

    /// Moves back every position that is past `latest`, as after the registry has been restored from
    /// a backup. New changes would otherwise pass for ones that were announced.
    pub fn rewind(&self, latest: Position) -> Result<()> {
        let sql = "UPDATE endpoint SET arrival = min(arrival, ?1), decision = min(decision, ?2)";
        self.db.execute(sql, [latest.arrival, latest.decision])?;
        Ok(())
    }

    /// Takes a duty for an endpoint, and waits for that if another process has it.
    pub fn take(&self, name: &str, duty: Duty) -> Result<OnDuty> {
        let (file, path) = self.lock_file(name, duty)?;
        file.lock().doing("lock", &path)?;
        Ok(OnDuty(file))
    }

    /// Takes a duty for an endpoint, unless another process has it.
    pub fn try_take(&self, name: &str, duty: Duty) -> Result<Option<OnDuty>> {
        let (file, path) = self.lock_file(name, duty)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(OnDuty(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).doing("lock", &path),
        }
    }

    fn lock_file(&self, name: &str, duty: Duty) -> Result<(File, PathBuf)> {
        let path = self.folder.join(match duty {
            Duty::Sending => format!("{name}.sending"),
            Duty::Waiting => format!("{name}.waiting"),
        });
        let opened = File::options().read(true).append(true).create(true).mode(0o600).open(&path);
        Ok((opened.doing("lock", &path)?, path))
    }
}

fn read_subscription(row: &Row) -> rusqlite::Result<Subscription> {
    Ok(Subscription {
        name: row.get("name")?,
        address: row.get("address")?,
        since: row.get("since")?,
        position: Position { arrival: row.get("arrival")?, decision: row.get("decision")? },
        is_gone: row.get("is_gone")?,
        is_down: row.get("is_down")?,
        paused_until: row.get("paused_until")?,
        delivered: row.get("delivered")?,
        dropped: row.get("dropped")?,
    })
}
