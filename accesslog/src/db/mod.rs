//! The access log.
//!
//! ```text
//! access.db    SQLite in WAL mode; `user_version` is its format
//! ```
//!
//! It is created and migrated under an `flock` on the home, because SQLite does not wait for a
//! rival when it switches a new file to WAL. Readers never block a session, nor it them.

mod batch;
mod collect;
mod conversation;
mod drain;
mod export;
mod notes;
mod parquet;
mod prune;
mod query;
mod ship;
mod sql;
mod summary;
mod tables;

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

pub use self::batch::Batch;
pub use self::drain::{Drained, Finished};
pub use self::export::{Format, VIEWS};
pub use self::query::{EventRow, OfferedVersion, OutcomeRow, SessionRow, TrialRow};
pub use self::ship::{Parcel, Unsent};
pub use self::sql::Rows;
use crate::error::io_at;
use crate::{Error, Result, SessionId};

const FILE: &str = "access.db";

/// Each takes the log from the format of its index to the next.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

/// How long a writer waits for another. Its records are safe in their journal meanwhile.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Log {
    home: PathBuf,
    db: Connection,
    /// Of the file that `db` has open.
    inode: Option<u64>,
    patience: Duration,
}

impl Log {
    pub fn open(home: &Path) -> Result<Self> {
        Self::open_within(home, PATIENCE)
    }

    /// No step waits longer than `patience` for another process, which may have been stopped.
    pub fn open_within(home: &Path, patience: Duration) -> Result<Self> {
        let path = home.join(FILE);
        let mut db = Connection::open(&path)?;
        db.busy_timeout(patience)?;
        db.set_prepared_statement_cache_capacity(32);
        // As safe as the journals, which outlive any process but not a loss of power.
        db.pragma_update(None, "synchronous", "normal")?;
        if !pending(&db)?.is_empty() {
            let _guard = lock_within(home, patience).map_err(io_at(home))?;
            // SQLite gives its other files the mode of this one.
            fs::set_permissions(&path, Permissions::from_mode(0o600)).map_err(io_at(&path))?;
            db.pragma_update(None, "auto_vacuum", "incremental")?;
            db.pragma_update(None, "journal_mode", "wal")?;
            let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            tx.execute_batch(&pending(&tx)?.concat())?;
            tx.pragma_update(None, "user_version", MIGRATIONS.len())?;
            tx.commit()?;
        }
        Ok(Self { home: home.to_owned(), db, inode: inode(home), patience })
    }

    /// Gives it another path to the same home.
    pub fn reached_by(self, home: &Path) -> Self {
        Self { home: home.to_owned(), ..self }
    }

    /// What SQLite finds wrong with the file, if anything.
    pub fn damage(&self) -> Result<Option<String>> {
        let found: String = self.db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        Ok(Some(found).filter(|it| it != "ok"))
    }

    /// A damaged log is moved aside, and what is drained to it after that would be lost.
    fn follow_its_name(&mut self) -> Result<()> {
        if self.inode != inode(&self.home) {
            *self = Self::open_within(&self.home, self.patience)?;
        }
        Ok(())
    }

    /// Whether the log has this session. A log that cannot be read must not stop one starting.
    pub(crate) fn knows(home: &Path, session: &SessionId) -> bool {
        let db =
            read_only(home).and_then(|db| db.busy_timeout(Duration::from_millis(200)).map(|()| db));
        let found = db.and_then(|db| tables::session_id(&db, session));
        matches!(found, Ok(Some(_)))
    }
}

fn inode(home: &Path) -> Option<u64> {
    home.join(FILE).metadata().map(|found| found.ino()).ok()
}

fn pending(db: &Connection) -> Result<&'static [&'static str]> {
    let found: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let known = MIGRATIONS.len() as u32;
    MIGRATIONS.get(found as usize..).ok_or(Error::NewerFormat { what: FILE.into(), found, known })
}

fn lock_within(folder: &Path, patience: Duration) -> std::io::Result<File> {
    let (guard, started) = (File::open(folder)?, Instant::now());
    loop {
        match guard.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < patience => {
                std::thread::sleep(Duration::from_millis(5));
            }
            locked => return Ok(locked.map(|()| guard)?),
        }
    }
}

fn read_only(home: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(home.join(FILE), OpenFlags::SQLITE_OPEN_READ_ONLY)
}
