//! The access log: a database, and one type for each job that is done with it.
//!
//! ```text
//! access.db    SQLite in WAL mode; `user_version` is its format
//! ```
//!
//! It is created and migrated under an `flock` on the home, because SQLite does not wait for
//! another process when it switches a new file to WAL. Readers and sessions never block each other.

mod added;
mod batch;
mod beginnings;
mod commits;
mod conduct;
mod contents;
mod conversation;
mod decisions;
mod dismissals;
mod erasure;
mod filter;
mod history;
mod inbox;
mod journals;
mod lifetime;
mod outbox;
mod outcomes;
mod parquet;
mod resumption;
mod retention;
mod router;
mod rows;
mod senders;
mod shipped;
mod sql;
mod summary;
mod tables;
mod telemetry;
mod views;
mod vocabulary;
mod waiting;

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags};

pub use self::batch::{Batch, BatchFiles, BatchKind};
pub use self::beginnings::Beginning;
pub use self::commits::Work;
pub use self::conduct::{Conduct, HostOffer, HostSession, SeenHost};
pub use self::contents::{BatchedSession, Contents};
pub use self::conversation::Remembered;
pub use self::decisions::{DECISIONS_VIEW, DecisionRow};
pub use self::dismissals::Dismissals;
pub use self::erasure::{CoveredSession, Erasure, Tombstone};
pub use self::filter::{RowFilter, SessionState, VersionFilter};
pub use self::history::{
    EventRow, ExposedSession, History, LiveSession, OfferedVersion, SessionRow, TrialRow, TrialSide,
};
pub use self::inbox::{Entered, Inbox, Signature};
pub use self::journals::{Drained, Journals};
pub use self::outbox::{Outbox, Parcel};
pub use self::outcomes::{GitOutcomes, OutcomeRow, Outcomes, Waiting};
pub use self::resumption::Resumption;
pub use self::retention::{Pruned, Retention};
pub use self::senders::{Enrolment, Mark, Roster};
pub use self::summary::Summaries;
pub use self::telemetry::{Telemetry, Unsent};
pub use self::views::{ExportFormat, LogView, QueryResult, Views};
pub use self::vocabulary::{LoggedLabel, LoggedVersion};
pub use self::waiting::MAX_WAITING_DAYS;
use crate::error::io_at;
use crate::{Error, Result, SessionId};

const FILE: &str = "access.db";

/// The migrations. The one at index `n` takes the log from format `n` to the next.
const MIGRATIONS: &[&str] = &[
    include_str!("schema.sql"),
    concat!(
        include_str!("open_sessions.sql"),
        include_str!("waiting_outcomes.sql"),
        include_str!("resumed.sql")
    ),
    include_str!("format-3.sql"),
];

/// How long a writer waits for another. Its records are safe in their journal meanwhile.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a session's start waits for the log, to check that its id is new.
const ID_CHECK_TIMEOUT: Duration = Duration::from_millis(200);

/// How many sessions a long job changes in one transaction, so that running sessions get their
/// turn.
const SESSIONS_PER_TRANSACTION: usize = 200;

/// An open access log. Each job that is done with it has its own type, which a method here returns.
pub struct Log {
    home: PathBuf,
    db: Connection,
    /// The inode of the file that `db` has open.
    inode: Option<u64>,
    timeout: Duration,
}

impl Log {
    /// Opens the log of a home, and creates or migrates it if need be.
    pub fn open(home: &Path) -> Result<Self> {
        Self::open_within(home, BUSY_TIMEOUT)
    }

    /// Opens the log so that no step waits longer than `timeout` for another process, which may
    /// have been stopped.
    pub fn open_within(home: &Path, timeout: Duration) -> Result<Self> {
        let db = Connection::open(home.join(FILE))?;
        db.busy_timeout(timeout)?;
        db.set_prepared_statement_cache_capacity(64);
        // This is as safe as the journals, which outlive any process but not a loss of power.
        db.pragma_update(None, "synchronous", "normal")?;
        if !pending_migrations(&db)?.is_empty() {
            migrate(&db, home, timeout)?;
        }
        Ok(Self { home: home.to_owned(), db, inode: inode(home), timeout })
    }

    /// Returns the log with another path to the same home, by which it finds its journals.
    pub fn reached_by(self, home: &Path) -> Self {
        Self { home: home.to_owned(), ..self }
    }

    /// Returns what SQLite finds wrong with the file, if anything.
    pub fn damage(&self) -> Result<Option<String>> {
        let finding: String = self.db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        Ok((finding != "ok").then_some(finding))
    }

    /// Does `work`, which fails at once if another process is writing.
    pub fn if_free<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.db.busy_timeout(Duration::ZERO)?;
        let result = work(self);
        self.db.busy_timeout(self.timeout)?;
        result
    }

    /// Gives access to the journals, to move their records into the log and derive events.
    pub fn journals(&mut self) -> Journals<'_> {
        Journals { log: self }
    }

    /// Gives access to the sessions and their events, a row at a time.
    pub fn history(&self) -> History<'_> {
        History { db: &self.db }
    }

    /// Gives access to the summaries of sessions, which analysis reads.
    pub fn summaries(&self) -> Summaries<'_> {
        Summaries { db: &self.db, timeout: self.timeout }
    }

    /// Gives access to the documented views, for a user's own SQL and for exports.
    pub fn views(&self) -> Views<'_> {
        Views { db: &self.db, home: &self.home }
    }

    /// Gives access to the outcomes of sessions.
    pub fn outcomes(&self) -> Outcomes<'_> {
        Outcomes { db: &self.db }
    }

    /// Gives access to the suggestions that have been dismissed.
    pub fn dismissals(&self) -> Dismissals<'_> {
        Dismissals { db: &self.db }
    }

    /// Gives access to what `gc` and `prune` need.
    pub fn retention(&self) -> Retention<'_> {
        Retention { db: &self.db }
    }

    /// Gives access to what `purge` needs.
    pub fn erasure(&self) -> Erasure<'_> {
        Erasure { db: &self.db, home: &self.home }
    }

    /// Gives access to what the collected sessions say about their hosts.
    pub fn conduct(&self) -> Conduct<'_> {
        Conduct { db: &self.db }
    }

    /// Gives access to the sessions that are on their way to buckets.
    pub fn outbox(&self) -> Outbox<'_> {
        Outbox { db: &self.db }
    }

    /// Gives access to what has come from the bucket whose URL is `source`.
    pub fn inbox<'a>(&'a self, source: &'a str) -> Inbox<'a> {
        Inbox { db: &self.db, source }
    }

    /// Gives access to what the OpenTelemetry collector at `endpoint` has been sent.
    pub fn telemetry<'a>(&'a self, endpoint: &'a str) -> Telemetry<'a> {
        Telemetry { db: &self.db, endpoint }
    }

    /// Opens the log anew if its name leads to another file. A damaged log is moved aside, and
    /// whatever was drained to it after that would be lost.
    fn reopen_if_replaced(&mut self) -> Result<()> {
        if self.inode != inode(&self.home) {
            *self = Self::open_within(&self.home, self.timeout)?;
        }
        Ok(())
    }

    /// Returns whether a home's log has this session. A log that cannot be read has none, since it
    /// must not stop a session from starting.
    pub(crate) fn knows(home: &Path, session: &SessionId) -> bool {
        open_read_only(home, ID_CHECK_TIMEOUT)
            .and_then(|db| tables::find_session(&db, session))
            .is_ok_and(|id| id.is_some())
    }
}

fn inode(home: &Path) -> Option<u64> {
    home.join(FILE).metadata().map(|metadata| metadata.ino()).ok()
}

fn pending_migrations(db: &Connection) -> Result<&'static [&'static str]> {
    let found: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let known = MIGRATIONS.len() as u32;
    MIGRATIONS.get(found as usize..).ok_or(Error::NewerFormat { what: FILE.into(), found, known })
}

fn migrate(db: &Connection, home: &Path, timeout: Duration) -> Result<()> {
    let _guard = lock_within(home, timeout).map_err(io_at(home))?;
    // SQLite gives its other files the mode of this one.
    let path = home.join(FILE);
    fs::set_permissions(&path, Permissions::from_mode(0o600)).map_err(io_at(&path))?;
    db.pragma_update(None, "auto_vacuum", "incremental")?;
    db.pragma_update(None, "journal_mode", "wal")?;
    let tx = sql::begin_writing(db)?;
    // Another process may have migrated the log while this one waited for the lock.
    tx.execute_batch(&pending_migrations(&tx)?.concat())?;
    tx.pragma_update(None, "user_version", MIGRATIONS.len())?;
    Ok(tx.commit()?)
}

fn lock_within(folder: &Path, timeout: Duration) -> std::io::Result<File> {
    let guard = File::open(folder)?;
    let started = Instant::now();
    loop {
        match guard.try_lock() {
            Ok(()) => return Ok(guard),
            Err(TryLockError::WouldBlock) if started.elapsed() < timeout => {
                std::thread::sleep(Duration::from_millis(5));
            }
            Err(error) => return Err(error.into()),
        }
    }
}

fn open_read_only(home: &Path, timeout: Duration) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(home.join(FILE), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    db.busy_timeout(timeout)?;
    Ok(db)
}
