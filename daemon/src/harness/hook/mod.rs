//! The hook that a harness runs: `lockmount __hook VIEW EVENT`, with the payload on standard input.
//! It keeps the names and drops the rest. Whatever goes wrong, it succeeds.

mod protocol;
pub mod reply;
mod rule;
mod transcript;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use lockmount_accesslog::{SignalKind, Time};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::protocol::{Message, Outdated, SIGNALS, STATUS_FILE, Status};
use self::reply::Refusal;
pub use self::rule::Known;
use self::rule::Rule;
use self::transcript::Transcript;
use crate::error::{Error, Result};

pub const COMMAND: &str = "__hook";

/// The name of the folder in which the hook notes how far it has read each transcript.
pub const NOTES_FOLDER: &str = "notes";

/// The file of the view that holds the [`Config`].
pub const CONFIG: &str = "hook.json";

/// What a profile says of its harness's events.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    events: BTreeMap<String, Event>,
    transcript: Option<Transcript>,
    /// What the harness puts before the name of a skill in the extra folder.
    pub import_prefix: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Event {
    /// The tools that the harness should run it for.
    matcher: Option<String>,
    rules: Vec<Rule>,
    refuse: Option<Refusal>,
    /// The reply that puts words before the model.
    tell: Option<Value>,
}

impl Hook {
    /// What a setup's templates can name, for a session whose view is at `view`.
    pub fn context(&self, view: &str) -> Result<Value> {
        let of_events = self
            .events
            .values()
            .flat_map(|it| it.rules.iter().chain(it.refuse.as_ref().map(|it| &it.rule)));
        of_events
            .chain(self.transcript.iter().flat_map(|it| &it.rules))
            .try_for_each(Rule::check)?;
        let program = env::current_exe()?;
        let program =
            program.to_str().ok_or_else(|| Error::unsupported("lockmount's path is not UTF-8"))?;
        let words = [program, COMMAND, view];
        let mut context = json!({ "words": words, "commands": {}, "hooks": {} });
        for (name, event) in &self.events {
            let line = shlex::try_join(words.into_iter().chain([name.as_str()]))?;
            // Not even a missing lockmount may fail the harness.
            let command = format!("{line} 2>/dev/null || true");
            let mut group = json!({ "hooks": [{ "type": "command", "command": command }] });
            if let Some(matcher) = &event.matcher {
                group["matcher"] = matcher.as_str().into();
            }
            context["hooks"][name] = json!([group]);
            context["commands"][name] = command.into();
        }
        Ok(context)
    }
}

/// All that the hook knows of its session.
#[derive(Clone, Serialize, Deserialize)]
pub struct Config {
    pub hook: Hook,
    pub known: Known,
    /// A folder that the hook may write to.
    pub notes: PathBuf,
    pub started: Time,
    /// Set where the mount may end, or become another session's, while the harness runs.
    pub bound: Option<Bound>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Bound {
    /// A file of the mount, and what it holds while that is still this session's.
    pub file: PathBuf,
    pub text: String,
    pub names: BTreeSet<String>,
}

impl Bound {
    pub fn holds(&self) -> bool {
        fs::read_to_string(&self.file).is_ok_and(|text| text == self.text)
    }
}

impl Config {
    /// Returns the text of the file in which the hook finds this.
    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string(self)?)
    }

    /// For when the harness has ended: it may write its transcript well after its last hook.
    pub fn last_messages(mut self, names: impl IntoIterator<Item = String>) -> Vec<Message> {
        self.known.names.extend(names);
        self.hook.transcript.as_ref().map(|it| it.rest(&self)).unwrap_or_default()
    }

    /// What to send, and the refusal to give the harness, if any.
    fn react(&self, event: &str, payload: &str, status: &Status) -> (Vec<Message>, Option<Value>) {
        let (Some(event), Some(payload)) = (self.hook.events.get(event), parse(payload)) else {
            return (vec![SignalKind::Garbled.into()], None);
        };
        // What the transcript has gained came before this event.
        let mut messages =
            self.hook.transcript.as_ref().map(|it| it.catch_up(&payload, self)).unwrap_or_default();
        let refusal = event.refuse.as_ref().and_then(|it| it.reply(&payload, &self.known, status));
        if refusal.is_none() {
            messages.extend(event.rules.iter().flat_map(|rule| rule.apply(&payload, &self.known)));
        }
        (messages, refusal)
    }

    /// The reply that tells the model of revoked skills, if there is news and `event` can carry it.
    fn tell(&self, event: &str, status: &Status) -> Option<Value> {
        reply::recall(self.hook.events.get(event)?.tell.as_ref()?, status, &self.notes)
    }
}

/// JavaScript can cut a string inside a surrogate pair. Such text is never a name, so its halves
/// are made into other characters.
fn parse(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().or_else(|| {
        let halves = regex_lite::Regex::new(r"\\u[dD][89a-fA-F]").ok()?;
        serde_json::from_str(&halves.replace_all(text, r"\uff")).ok()
    })
}

/// Handles one event of the harness, for the session whose view is at `view`. Returns the reply
/// that the harness is to get, if any.
pub fn respond(view: &Path, event: &str, payload: &str) -> Option<Value> {
    let mut config = read::<Config>(view, CONFIG)?;
    let ended = config.bound.take().filter(|bound| !bound.holds());
    let is_running = ended.is_none();
    let mut status = match ended {
        // No revocation can come any more, so nothing that the harness holds may load.
        Some(bound) => Status { refused: bound.names, ..Status::default() },
        None => read(view, STATUS_FILE)?,
    };
    config.known.names.extend(status.names.iter().chain(&status.refused).cloned());
    let (messages, refusal) = config.react(event, payload, &status);
    if is_running {
        for message in &messages {
            send(view, message);
        }
        // The answer to this one signal is in the status.
        if messages.iter().any(|message| message.signal.kind == SignalKind::Resumed) {
            status = read(view, STATUS_FILE).unwrap_or(status);
        }
    }
    refusal.or_else(|| config.tell(event, &status))
}

pub fn send(view: &Path, message: &Message) {
    // It is never found; the lookup is the signal.
    let _ = fs::symlink_metadata(view.join(SIGNALS).join(message.file_name()));
}

pub fn read<T: DeserializeOwned>(view: &Path, file: &str) -> Option<T> {
    serde_json::from_slice(&fs::read(view.join(file)).ok()?).ok()
}
