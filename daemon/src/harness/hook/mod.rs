//! The hook that a harness runs at each of its events, such as a prompt or a tool call.
//!
//! The harness runs `lockmount __hook VIEW EVENT`, with the event's JSON payload on standard input.
//! The hook applies the profile's rules to the payload, and sends the session [`Message`]s that
//! hold only names. A prompt goes only to the session's router, by [`route`]. Whatever goes wrong,
//! the hook succeeds.
//!
//! Each event starts a new process while the harness waits, so the hook opens neither the home nor
//! a profile. All that it needs is in the view: its [`Config`] and the session's [`Status`].

mod channel;
mod conversation;
mod known;
mod protocol;
pub mod reply;
pub mod route;
mod rule;
mod shell;
mod standing;
#[cfg(test)]
mod tests;
mod transcript;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fs};

use lockmount_accesslog::{SignalKind, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::channel::read_status;
pub use self::channel::{read, send};
pub use self::known::Known;
pub use self::protocol::{Message, Outdated, Place, SIGNALS, SOCKET, STATUS_FILE, Status};
use self::reply::Refusal;
use self::rule::Rule;
pub(super) use self::rule::{field, hash_id};
use self::transcript::Transcript;
use crate::error::{Error, Result};

/// The hidden command that runs the hook.
pub const COMMAND: &str = "__hook";

/// The name of the folder in which the hook keeps state from one event to the next: how far it has
/// read each transcript, whose subagents it has seen, what it need not send again, and which
/// revocations the model has been told of.
pub const NOTES_FOLDER: &str = "notes";

/// The file of the view that holds the [`Config`].
pub const CONFIG: &str = "hook.json";

/// The most bytes of one payload, or of one line of a transcript. That has room for the largest
/// images and documents that models take.
const MAX_JSON_BYTES: u64 = 64 << 20;

/// The most bytes that are discarded of a payload which is too large, before its pipe is closed.
const MAX_DISCARDED_BYTES: u64 = 512 << 20;

/// The `hook` section of a profile, which says how to read the harness's events.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    /// The events that the hook is installed for, by the harness's names for them.
    events: BTreeMap<String, Event>,
    /// The field of every payload that holds the id of its conversation. Only its hash is sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    conversation: Option<String>,
    /// The field that holds the id of a subagent's parent, if a subagent has an id of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parent_conversation: Option<String>,
    /// How to read the harness's transcript, if it holds what no event does.
    transcript: Option<Transcript>,
    /// What the harness puts before the name of a skill in the folder of imported skills.
    pub import_prefix: Option<String>,
}

/// What the hook does at one kind of event.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Event {
    /// The tools that the harness should run the hook for, in the harness's own notation.
    matcher: Option<String>,
    /// The rules that turn the payload into messages.
    rules: Vec<Rule>,
    /// How to stop a revoked skill from loading, if this event comes before a load.
    refuse: Option<Refusal>,
    /// The template of a reply that adds text to the model's context, if this event takes one.
    tell: Option<Value>,
    /// The field that holds the prompt, by which the router chooses skills for this event to `tell`.
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<String>,
    /// The fields' values with which this event means that the conversation is compacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    compacts: Option<BTreeMap<String, Value>>,
}

impl Hook {
    /// Returns the values that a setup's templates can use, for a session whose view is at `view`.
    ///
    /// `words` is the hook's command without the event, `commands` has a shell command for each
    /// event, and `hooks` has those commands in the JSON form that most harnesses share. This fails
    /// if a rule is invalid, since the hook itself has no way to report that.
    pub fn context(&self, view: &str) -> Result<Value> {
        self.check_rules()?;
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

    /// Returns whether the hook sees each prompt, and can add text beside it.
    pub fn can_route(&self) -> bool {
        self.events.values().any(|event| event.task.is_some() && event.tell.is_some())
    }

    fn check_rules(&self) -> Result<()> {
        for event in self.events.values() {
            event.rules.iter().try_for_each(Rule::check)?;
            if let Some(refusal) = &event.refuse {
                refusal.rule.check()?;
            }
        }
        if let Some(transcript) = &self.transcript {
            transcript.rules.iter().try_for_each(Rule::check)?;
        }
        Ok(())
    }
}

/// All that the hook knows of its session from the start.
#[derive(Clone, Serialize, Deserialize)]
pub struct Config {
    /// The profile's rules.
    pub hook: Hook,
    /// The skills and the folders that the hook may name.
    pub known: Known,
    /// The hook's [`NOTES_FOLDER`], which it may write to.
    pub notes: PathBuf,
    /// When the session started. Older lines of a transcript belong to other sessions.
    pub started: Time,
    /// The mount that the harness has attached to, if that may end before the harness does.
    #[serde(rename = "bound")]
    pub attachment: Option<Attachment>,
    /// The session's router, if it is to hear of prompts.
    #[serde(default)]
    pub router: Option<route::Router>,
}

/// A harness's tie to a mount that may end, or become another session's, while the harness runs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Attachment {
    /// A file of the mount that identifies its session.
    pub file: PathBuf,
    /// The text of that file when the harness attached.
    pub text: String,
    /// The names of the session's skills at that time.
    pub names: BTreeSet<String>,
}

impl Attachment {
    /// Returns whether the mount still serves the session that the harness attached to.
    pub fn is_live(&self) -> bool {
        fs::read_to_string(&self.file).is_ok_and(|text| text == self.text)
    }
}

/// What the hook makes of one event.
struct Reaction {
    /// The messages to send to the session, in order.
    messages: Vec<Message>,
    /// The reply that stops the harness, if it is about to load a revoked skill.
    refusal: Option<Value>,
    /// The hash of the id of the conversation that the event is from.
    conversation: Option<u32>,
    /// What the router is to be told.
    question: Option<route::Question>,
}

impl Config {
    /// Returns the text of the [`CONFIG`] file.
    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string(self)?)
    }

    /// Returns the messages for what the transcripts have gained since the last event. `status` is
    /// how the session's skills stand.
    ///
    /// Call it once the harness has ended, since it may write a transcript well after its last
    /// event.
    pub fn last_messages(mut self, status: &Status) -> Vec<Message> {
        self.known.learn(status);
        match &self.hook.transcript {
            Some(transcript) => transcript.read_remaining(&self),
            None => Vec::new(),
        }
    }

    /// Applies the rules of `event` to its payload. A load that is refused is not reported.
    fn react(&self, event: &str, payload: &str, status: &Status) -> Reaction {
        let (Some(event), Some(payload)) = (self.hook.events.get(event), parse(payload)) else {
            return Reaction {
                messages: vec![SignalKind::Garbled.into()],
                refusal: None,
                conversation: None,
                question: None,
            };
        };
        // The transcript's new lines come first, since they were written before this event.
        let mut messages = match &self.hook.transcript {
            Some(transcript) => transcript.catch_up(&payload, self),
            None => Vec::new(),
        };
        let refusal =
            event.refuse.as_ref().and_then(|refuse| refuse.reply(&payload, &self.known, status));
        let conversation = self.conversation_of(&payload);
        if refusal.is_none() {
            for mut message in event.rules.iter().flat_map(|rule| rule.apply(&payload, &self.known))
            {
                message.signal.conversation = conversation;
                messages.push(message);
            }
        }
        messages.retain(|message| self.is_news(message));
        let question = self.question(event, &payload, &messages, conversation);
        Reaction { messages, refusal, conversation, question }
    }

    /// Returns the reply that tells the model of newly revoked skills, and of those that the router
    /// has `offered`, if `event` can carry one.
    fn tell(
        &self,
        event: &str,
        status: &Status,
        conversation: Option<u32>,
        offered: Option<String>,
    ) -> Option<Value> {
        let template = self.hook.events.get(event)?.tell.as_ref()?;
        let revocations = reply::announce_revocations(status, &self.notes, conversation);
        let texts: Vec<String> = revocations.into_iter().chain(offered).collect();
        (!texts.is_empty()).then(|| reply::fill_in(template, &texts.join("\n\n")))
    }
}

/// Parses a payload, or a line of a transcript.
///
/// JavaScript can cut a string inside a surrogate pair, which `serde_json` refuses. Such text is
/// never a name, so a second attempt replaces the surrogates with other characters.
fn parse(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().or_else(|| {
        let surrogate = regex_lite::Regex::new(r"\\u[dD][89a-fA-F]").ok()?;
        serde_json::from_str(&surrogate.replace_all(text, r"\uff")).ok()
    })
}

/// Reads an event's payload. One that is too large or is not UTF-8 is returned empty, so that the
/// session hears of a garbled event.
///
/// The rest of a large payload is discarded, since a harness may take a closed pipe for a failure.
pub fn read_payload(mut input: impl Read) -> String {
    let mut payload = Vec::new();
    let _ = input.by_ref().take(MAX_JSON_BYTES + 1).read_to_end(&mut payload);
    if payload.len() as u64 <= MAX_JSON_BYTES {
        return String::from_utf8(payload).unwrap_or_default();
    }
    drop(payload);
    let _ = io::copy(&mut input.take(MAX_DISCARDED_BYTES), &mut io::sink());
    String::new()
}

/// Handles one event of the harness, for the session whose view is at `view`. Returns the reply
/// that the harness is to get, if any.
pub fn respond(view: &Path, event: &str, payload: &str) -> Option<Value> {
    let mut config = read::<Config>(view, CONFIG)?;
    let ended = config.attachment.take().filter(|attachment| !attachment.is_live());
    let is_running = ended.is_none();
    let mut status = match ended {
        // No revocation can arrive any more, so no skill that the harness has cached may load.
        Some(attachment) => Status { refused: attachment.names, ..Status::default() },
        None => read_status(view)?,
    };
    config.known.learn(&status);
    let Reaction { messages, refusal, conversation, question } =
        config.react(event, payload, &status);
    if is_running {
        for message in &messages {
            send(view, message);
        }
        // The session answers a resume by listing the conversation's revoked versions in its
        // status.
        if messages.iter().any(|message| message.signal.kind == SignalKind::Resumed) {
            status = read_status(view).unwrap_or(status);
        }
    }
    refusal.or_else(|| {
        let offered = question.and_then(|question| config.route(&question));
        config.tell(event, &status, conversation, offered)
    })
}
