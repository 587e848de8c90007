//! Keeps the hook from repeating what holds for a whole session, such as a model's id.
//!
//! A transcript says such things in every answer. The hook notes each that it has sent:
//!
//! ```text
//! notes/sent-HASH    an empty file
//! ```

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::ErrorKind;

use lockmount_accesslog::SignalKind;

use super::rule::hash_id;
use super::{Config, Message};

/// Returns a hash of what a message says, if that needs saying only once.
fn standing_fact(message: &Message) -> Option<u32> {
    let kind = message.signal.kind;
    let is_standing = matches!(
        kind,
        SignalKind::Model | SignalKind::SeesToolErrors | SignalKind::SeesInterruptions
    );
    is_standing.then(|| hash_id(&format!("{kind:?} {:?}", message.signal.model)))?
}

/// The standing facts that one reading of a transcript has found.
#[derive(Default)]
pub(super) struct Found(HashSet<u32>);

impl Found {
    /// Notes a message, and returns whether it says anything new.
    pub fn is_news(&mut self, message: &Message) -> bool {
        standing_fact(message).is_none_or(|fact| self.0.insert(fact))
    }
}

impl Config {
    /// Notes that a message is being sent, and returns whether it says anything new to the session.
    /// If no note can be made, it is sent again, which does no harm.
    pub(super) fn is_news(&self, message: &Message) -> bool {
        let Some(fact) = standing_fact(message) else { return true };
        let note = self.notes.join(format!("sent-{fact}"));
        if fs::create_dir_all(&self.notes).is_err() {
            return true;
        }
        !File::create_new(note).is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
    }
}
