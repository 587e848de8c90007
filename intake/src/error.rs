//! What can go wrong when skills are brought in.

use std::io;
use std::path::{Path, PathBuf};

/// The result of fetching or checking.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to bring skills in.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it and its fields are")]
pub enum Error {
    #[error("cannot {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("git could not {action}: {cause}")]
    Git { action: String, cause: String },
    #[error("{source_name} is refused: {cause}")]
    Refused { source_name: String, cause: String },
    #[error(transparent)]
    Store(#[from] lockmount_store::Error),
}

impl Error {
    /// Returns the message followed by that of its cause, for a report that lists several failures.
    pub(crate) fn with_cause(&self) -> String {
        message_with_cause(self)
    }
}

/// Returns an error's message, followed by that of its cause.
pub(crate) fn message_with_cause(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}

/// Names the action and the path in an I/O error.
pub(crate) trait IoContext<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { action, path: path.to_owned(), source: source.into() })
    }
}
