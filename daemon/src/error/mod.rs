//! The one error type of this crate: a kind for programs, and a message and a hint for people.

mod diagnose;

use std::fmt::Display;

use serde::{Deserialize, Serialize};

pub use self::diagnose::Diagnose;

/// The result of an operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of failure an [`Error`] is. Control flow looks at this, and never at the message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// An argument, or a file that a person wrote, has a mistake in it.
    Invalid,
    /// There is no such skill, set, session, file or other thing.
    NotFound,
    /// A name could mean several things, which are the error's [`Error::choices`].
    Ambiguous,
    /// The request clashes with what exists or is in use.
    Conflict,
    /// A state, a key, a policy or a permission forbids it.
    Denied,
    /// This machine, or this release of lockmount, cannot do it.
    Unsupported,
    /// Stored data is missing or does not match its hash or signature.
    Damaged,
    /// The disk has no room.
    DiskFull,
    /// A database or a folder cannot be opened for writing.
    Unwritable,
    /// A remote, a git server or a running session cannot be reached.
    Unreachable,
    /// A session's command does not exist.
    CommandNotFound,
    /// A session's command exists, and cannot be executed.
    CannotExecute,
    /// The reader of the output has gone, as `head` does when it has enough.
    OutputClosed,
    /// Anything else.
    #[default]
    #[serde(other)]
    Failed,
}

/// A failed operation. It is plain data, so it can cross from one process to another.
///
/// Its text may come from a skill, so whoever shows it must escape it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    #[serde(default)]
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    #[serde(default)]
    choices: Vec<Choice>,
}

/// One of the things that a name could mean, or one of two that clash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    /// How to name exactly this one.
    pub name: String,
    /// What tells it from the others.
    pub details: Vec<String>,
}

impl Error {
    /// Makes an error with no hint.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), hint: None, choices: Vec::new() }
    }

    /// Makes an [`ErrorKind::Invalid`] error.
    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Makes an [`ErrorKind::NotFound`] error.
    pub fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// Makes an [`ErrorKind::Conflict`] error.
    pub fn conflict(message: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    /// Makes an [`ErrorKind::Unsupported`] error.
    pub fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// Makes an [`ErrorKind::Unreachable`] error.
    pub fn unreachable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unreachable, message)
    }

    /// Makes an [`ErrorKind::Failed`] error.
    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// Sets what the user can do about the error.
    pub fn with_hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Sets the things that the user must choose among.
    pub fn with_choices(self, choices: Vec<Choice>) -> Self {
        Self { choices, ..self }
    }

    /// Puts what was being done before the message. The kind and the hint stay.
    pub fn context(self, doing: impl Display) -> Self {
        Self { message: format!("{doing}: {}", self.message), ..self }
    }

    /// Returns what sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns what the user can do about the error.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// Returns the things that the user must choose among, if any.
    pub fn choices(&self) -> &[Choice] {
        &self.choices
    }
}

/// Says what was being done when a result failed.
pub trait ResultExt<T> {
    /// Puts `doing` before the error's message.
    fn context(self, doing: &str) -> Result<T>;

    /// Does the same with a text that is made only if there is an error.
    fn with_context(self, doing: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    fn context(self, doing: &str) -> Result<T> {
        self.map_err(|error| error.into().context(doing))
    }

    fn with_context(self, doing: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|error| error.into().context(doing()))
    }
}
