//! What an operation has to say besides its result: warnings, notes and progress.
//!
//! These go to a [`Listener`] of the caller's as they arise, and are not part of the return value.
//! That way they reach the caller also when the operation fails, or runs for hours.

use std::fmt::Display;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

/// How much a [`Notice`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Only for information.
    Note,
    /// The result may not be what the user expects.
    Warning,
    /// A part of the operation failed, and the rest went on.
    Error,
}

/// A message for the user. Its text may come from a skill, so whoever shows it must escape it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    /// How much it matters.
    pub level: Level,
    /// What happened.
    pub message: String,
    /// What the user can do about it.
    pub hints: Vec<String>,
}

impl Notice {
    /// Makes a notice with no hints.
    pub fn new(level: Level, message: impl Display) -> Self {
        Self { level, message: message.to_string(), hints: Vec::new() }
    }

    /// Adds a hint.
    pub fn with_hint(mut self, hint: impl Display) -> Self {
        self.hints.push(hint.to_string());
        self
    }
}

/// Receives notices and progress, possibly from several threads at once.
pub trait Listener: Send + Sync {
    /// Receives one notice.
    fn notice(&self, notice: Notice);

    /// Hears that `done` of the `total` steps of `task` are finished.
    fn progress(&self, _task: &'static str, _done: usize, _total: usize) {}
}

/// The handle through which an operation reaches its [`Listener`].
#[derive(Clone)]
pub struct Notices(Arc<dyn Listener>);

impl Notices {
    /// Sends each notice to `listener`.
    pub fn new(listener: Arc<dyn Listener>) -> Self {
        Self(listener)
    }

    /// Keeps each notice in the list that is returned beside the handle.
    pub fn collecting() -> (Self, Arc<Collected>) {
        let collected = Arc::new(Collected::default());
        (Self(collected.clone()), collected)
    }

    /// Sends a notice.
    pub fn send(&self, notice: Notice) {
        self.0.notice(notice);
    }

    /// Sends a [`Level::Note`].
    pub fn note(&self, message: impl Display) {
        self.send(Notice::new(Level::Note, message));
    }

    /// Sends a [`Level::Warning`].
    pub fn warn(&self, message: impl Display) {
        self.send(Notice::new(Level::Warning, message));
    }

    /// Sends a [`Level::Warning`] for each message.
    pub fn warn_each(&self, messages: impl IntoIterator<Item = impl Display>) {
        for message in messages {
            self.warn(message);
        }
    }

    /// Sends a [`Level::Error`].
    pub fn error(&self, message: impl Display) {
        self.send(Notice::new(Level::Error, message));
    }

    /// Returns the callback through which the libraries report the progress of `task`.
    pub fn progress(&self, task: &'static str) -> impl Fn(usize, usize) + Sync {
        move |done, total| self.0.progress(task, done, total)
    }
}

/// The notices that [`Notices::collecting`] has kept.
#[derive(Debug, Default)]
pub struct Collected(Mutex<Vec<Notice>>);

impl Collected {
    /// Removes and returns the notices so far, oldest first.
    pub fn take(&self) -> Vec<Notice> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Listener for Collected {
    fn notice(&self, notice: Notice) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(notice);
    }
}
