//! How a hook asks its session's router which skills suit a prompt.
//!
//! A prompt is too long for a lookup, and must not be where accesses are traced. So it goes over a
//! socket in the notes folder, to a thread of the server that ranks by it and keeps none of it.
//!
//! ```text
//! hook      a `Question`, as one line of JSON
//! server    the text for the model, as one line of JSON
//! hook      one byte, to say that the text has arrived
//! server    records the ranking, and closes
//! ```

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use lockmount_accesslog::{SignalKind, Time};
use lockmount_skill::text::start_within;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rule::{Rule, field};
use super::{Config, Event, Message};
use crate::home::HeldFolder;

/// The name of the router's socket in the notes folder.
pub const SOCKET: &str = "router.sock";

/// How much of a prompt is sent. It has room for many more words than count.
pub const MAX_TASK_BYTES: usize = 64 << 10;

/// How long a hook waits for the chosen skills. Only a lock's first indexing takes this long.
const TIMEOUT: Duration = Duration::from_secs(2);

/// How long it waits for a ranking that the model does not get. A later one is still recorded.
const SHADOW_TIMEOUT: Duration = Duration::from_millis(50);

/// What a hook knows of its session's router.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Router {
    /// A random number that shows a caller to be inside the session. Others can reach the socket,
    /// but cannot read the hook's config.
    pub key: u64,
    /// Whether the model gets the chosen skills.
    pub is_on: bool,
}

/// What a hook tells the router at one event.
#[derive(Serialize, Deserialize)]
pub struct Question {
    /// The [`Router::key`].
    pub key: u64,
    /// When the event happened.
    pub time: Time,
    /// The hash of the conversation's id.
    pub conversation: Option<u32>,
    /// The person's prompt, or `None` if the conversation has lost what it was told so far.
    pub task: Option<String>,
}

impl Event {
    /// Returns the start of the prompt in `payload`. If the event has a rule for a person's turns,
    /// only such a turn has a prompt.
    fn task_in(&self, payload: &Value, messages: &[Message]) -> Option<String> {
        let text = field(payload, self.task.as_deref()?).as_str()?;
        let is_turn = messages.iter().any(|message| message.signal.kind == SignalKind::Turn);
        let is_persons = is_turn || !self.rules.iter().any(Rule::sends_turn);
        is_persons.then(|| start_within(text, MAX_TASK_BYTES).to_owned())
    }

    fn is_compaction(&self, payload: &Value) -> bool {
        self.compacts
            .as_ref()
            .is_some_and(|fields| fields.iter().all(|(name, value)| field(payload, name) == value))
    }
}

impl Config {
    /// Returns what to tell the router of an event that has given `messages`, if anything.
    pub(super) fn question(
        &self,
        event: &Event,
        payload: &Value,
        messages: &[Message],
        conversation: Option<u32>,
    ) -> Option<Question> {
        let router = self.router?;
        let task = event.task_in(payload, messages);
        let is_news = task.is_some() || event.is_compaction(payload);
        is_news.then(|| Question { key: router.key, time: Time::now(), conversation, task })
    }

    /// Asks the router, and returns the text for the model. A failure gives none.
    pub(super) fn route(&self, question: &Question) -> Option<String> {
        let timeout = if self.router?.is_on { TIMEOUT } else { SHADOW_TIMEOUT };
        ask(&self.notes, question, timeout).ok().flatten()
    }
}

fn ask(notes: &Path, question: &Question, timeout: Duration) -> io::Result<Option<String>> {
    let mut router = UnixStream::connect(HeldFolder::open(notes)?.path().join(SOCKET))?;
    router.set_read_timeout(Some(timeout))?;
    router.set_write_timeout(Some(timeout))?;
    router.write_all((serde_json::to_string(question)? + "\n").as_bytes())?;
    let mut line = String::new();
    BufReader::new(&router).read_line(&mut line)?;
    let text = serde_json::from_str(&line)?;
    // The model gets the text even if it cannot be recorded.
    let _ = router.write_all(b"\n").and_then(|()| router.read(&mut [0]));
    Ok(text)
}
