use std::io;
use std::path::{Path, PathBuf};

use crate::SessionId;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("the access log failed: {0}")]
    Database(rusqlite::Error),
    #[error("{what} has format version {found}, and this lockmount reads up to {known}")]
    NewerFormat { what: String, found: u32, known: u32 },
    #[error("{} does not start as a journal does, so its records are lost", .0.display())]
    BadJournal(PathBuf),
    #[error(
        "a session id has 1 to 64 letters, digits, `.`, `_` and `-`, and starts with a letter or digit"
    )]
    BadSessionId,
    #[error("the session id `{0}` has been used before")]
    SessionIdUsed(SessionId),
    #[error("there is no session `{0}`")]
    NoSuchSession(SessionId),
    #[error("`{0}` would be true or false in some sessions, and a number in others")]
    MixedOutcome(String),
    #[error("the query failed: {0}")]
    Query(rusqlite::Error),
    #[error("the log is read-only, and this statement would change it")]
    NotReadOnly,
    #[error("a session's summary cannot be read")]
    BadSummary(#[source] postcard::Error),
    #[error("the batch {0} cannot be read")]
    BadBatch(String, #[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("it cannot be written")]
    Export(#[source] Box<dyn std::error::Error + Send + Sync>),
}

/// Not `#[from]`: SQLite's errors repeat themselves as their own source.
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}

pub(crate) fn io_at(path: &Path) -> impl Fn(io::Error) -> Error {
    |source| Error::Io { path: path.to_owned(), source }
}

impl Error {
    /// Whether the log is sound, and only refused the values that it was given.
    pub(crate) fn is_bad_value(&self) -> bool {
        let Self::Database(error) = self else { return false };
        error.sqlite_error_code() == Some(rusqlite::ErrorCode::ConstraintViolation)
            || matches!(error, rusqlite::Error::ToSqlConversionFailure(_))
    }

    /// Returns whether the database failed because the disk has no room.
    pub fn is_disk_full(&self) -> bool {
        use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_SHMSIZE};
        let Self::Database(error) = self else { return false };
        let code = error.sqlite_error().map(|error| error.extended_code.get());
        matches!(code, Some(SQLITE_FULL | SQLITE_IOERR_SHMSIZE))
    }

    /// Returns whether the database cannot be opened for writing.
    pub fn is_unwritable(&self) -> bool {
        use rusqlite::ErrorCode::{CannotOpen, ReadOnly};
        let Self::Database(error) = self else { return false };
        matches!(error.sqlite_error_code(), Some(CannotOpen | ReadOnly))
    }

    /// Returns whether the database's file is damaged.
    pub fn is_damage(&self) -> bool {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        matches!(self, Self::Database(it) if matches!(it.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase)))
    }
}
