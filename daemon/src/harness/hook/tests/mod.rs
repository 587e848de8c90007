//! Tests of the built-in profiles' hook rules, without a mount or a binary.
//!
//! [`recordings`] replays what the real harnesses sent. [`events`] has the payloads that the
//! recordings lack, [`bad_input`] those that no harness should send, and [`replies`] the answers
//! about revoked skills. [`conversations`] checks which conversation a message is said to be from,
//! [`commands`] what is read from a shell command, and [`friction`] the model, the failures and the
//! interruptions.

mod bad_input;
mod commands;
mod conversations;
mod events;
mod friction;
mod recordings;
mod replies;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use lockmount_accesslog::{SignalKind, Time};
use lockmount_skill::yaml;
use serde_json::Value;
use tempfile::TempDir;

use super::{Config, Hook, Known, Message, Status};
use crate::harness::Profile;
use crate::harness::built_in::BUILT_IN;

/// The skills in the lock.
const SKILLS: [&str; 3] = ["probe-01", "probe-02", "probe-big"];

/// No messages.
const NOTHING: [&str; 0] = [];

/// Returns the id and the hook of each built-in profile that has one.
fn hooks() -> impl Iterator<Item = (&'static str, Hook)> {
    BUILT_IN.iter().filter_map(|built_in| {
        Some((built_in.id, yaml::parse::<Profile>(built_in.text).unwrap().hook?))
    })
}

/// The hook of one harness, in a scratch folder that `$HOME` stands for in payloads.
struct Fixture {
    config: Config,
    status: Status,
    home: PathBuf,
    _scratch: TempDir,
}

impl Fixture {
    fn new(harness: &str) -> Self {
        let scratch = TempDir::new().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        let (_, hook) = hooks().find(|(id, _)| *id == harness).unwrap();
        let known = Known {
            names: SKILLS.map(String::from).into(),
            roots: [".agents", ".claude", ".qwen"]
                .map(|name| home.join(name).join("skills"))
                .into(),
            import_prefix: hook.import_prefix.clone(),
            ..Known::default()
        };
        let status = Status { names: known.names.clone(), ..Status::default() };
        let notes = home.join("notes");
        let config =
            Config { hook, known, notes, started: Time::now(), attachment: None, router: None };
        Self { config, status, home, _scratch: scratch }
    }

    fn expand(&self, text: &str) -> String {
        text.replace("$HOME", self.home.to_str().unwrap())
    }

    /// Appends to a file below the home, which is made if need be.
    fn append(&self, path: &str, text: &str) {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::options().create(true).append(true).open(path).unwrap();
        file.write_all(self.expand(text).as_bytes()).unwrap();
    }

    fn react(&self, event: &str, payload: &str) -> Vec<Message> {
        let reaction = self.config.react(event, &self.expand(payload), &self.status);
        assert_eq!(reaction.refusal, None, "{event}");
        reaction.messages
    }

    /// Returns the messages for an event, but for those about friction.
    fn send_text(&self, event: &str, payload: &str) -> Vec<String> {
        describe_uses(&self.react(event, payload))
    }

    fn send(&self, event: &str, payload: Value) -> Vec<String> {
        self.send_text(event, &payload.to_string())
    }
}

fn is_about_friction(message: &Message) -> bool {
    matches!(
        message.signal.kind,
        SignalKind::Model
            | SignalKind::ToolError
            | SignalKind::Interrupted
            | SignalKind::SeesToolErrors
            | SignalKind::SeesInterruptions
    )
}

/// Words the messages that are not about friction.
fn describe_uses(messages: &[Message]) -> Vec<String> {
    messages.iter().filter(|message| !is_about_friction(message)).map(describe).collect()
}

/// Words every field of a message that is set, as in `Read probe-01/guide.md by Model`.
///
/// `#` is followed by the hash of the call's id, and `dated` marks a message with its own time.
fn describe(message: &Message) -> String {
    let Message { signal, skill, path, outside, parent, time, slot: _ } = message;
    let parts = [
        Some(format!("{:?}", signal.kind)),
        skill.as_ref().map(|skill| format!(" {skill}")),
        path.as_ref().map(|path| format!("/{path}")),
        signal.trigger.map(|trigger| format!(" by {trigger:?}")),
        parent.as_ref().map(|parent| format!(" from {parent}")),
        signal.call.map(|call| format!(" #{call:08x}")),
        signal.shown.map(|shown| format!(" {} lines", shown.lines)),
        signal.exit_code.map(|code| format!(" exit {code}")),
        signal.model.as_ref().map(|model| format!(" {}", model.as_str())),
        signal.inferred.then(|| " inferred".into()),
        outside.then(|| " outside".into()),
        time.map(|_| " dated".into()),
    ];
    parts.into_iter().flatten().collect()
}

/// Returns the words of a message that carries the hash of `id`.
fn with_call(message: &str, id: &str) -> String {
    format!("{message} #{:08x}", super::rule::hash_id(id).unwrap())
}

fn unmounted_place(path: PathBuf, skill: &str) -> super::Place {
    super::Place { path, within: PathBuf::new(), skill: skill.into(), slot: 0, is_mounted: false }
}
