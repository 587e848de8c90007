//! The hook that a harness runs: `lockmount __hook VIEW EVENT`, with the payload on standard input.
//! It keeps the names and drops the rest. Whatever goes wrong, it prints nothing and succeeds.

pub mod install;
mod rule;
mod transcript;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use lockmount_accesslog::{SignalKind, Time};
use lockmount_lockfile::Admitted;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::rule::{Known, Rule};
use self::transcript::Transcript;
use crate::harness::real;
use crate::harness::survey::Survey;
use crate::view::{Message, SIGNALS};

pub const COMMAND: &str = "__hook";

/// In the view.
const CONFIG: &str = "hook.json";

/// The longest that a stopped daemon can hold up the harness.
const PATIENCE_SECONDS: u32 = 3;

/// All that the hook knows of its session.
#[derive(Serialize, Deserialize)]
pub struct Config {
    events: BTreeMap<String, Vec<Rule>>,
    transcript: Option<Transcript>,
    known: Known,
    /// A folder that the hook may write to.
    notes: PathBuf,
    started: Time,
}

impl Config {
    /// `roots` are the folders that show the lock.
    pub fn new(
        hook: &install::Hook,
        admitted: &Admitted,
        roots: Vec<PathBuf>,
        survey: &Survey,
        scratch: &Path,
    ) -> Self {
        let locked = admitted.served.iter().map(|skill| skill.name.to_string());
        let others = survey.outside.iter().flat_map(|outside| outside.names.iter().cloned());
        let folders = survey.outside.iter().flat_map(|outside| &outside.folders);
        let known = Known {
            names: BTreeSet::from_iter(locked.chain(others)),
            roots: roots.iter().map(|root| real(root)).collect(),
            outside: folders.map(|folder| real(folder)).collect(),
        };
        let events = hook.events.iter().map(|(name, event)| (name.clone(), event.rules.clone()));
        let (transcript, notes) = (hook.transcript.clone(), scratch.join("notes"));
        Self { events: events.collect(), transcript, known, notes, started: Time::now() }
    }

    fn messages(&self, event: &str, payload: &str) -> Vec<Message> {
        let Some(payload) = parse(payload) else {
            return vec![SignalKind::Garbled.into()];
        };
        // What the transcript has gained came before this event.
        let earlier = self.transcript.iter().flat_map(|it| it.catch_up(&payload, self));
        let rules = self.events.get(event).into_iter().flatten();
        earlier.chain(rules.flat_map(|rule| rule.apply(&payload, &self.known))).collect()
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

pub fn main(view: &Path, event: &str) -> ExitCode {
    // All of it is read in any case: a harness may take a closed pipe for a failure.
    let payload = io::read_to_string(io::stdin()).unwrap_or_default();
    nix::unistd::alarm::set(PATIENCE_SECONDS);
    let config = fs::read(view.join(CONFIG)).ok();
    let config = config.and_then(|bytes| serde_json::from_slice::<Config>(&bytes).ok());
    for message in config.iter().flat_map(|config| config.messages(event, &payload)) {
        // It is never found; the lookup is the signal.
        let _ = fs::symlink_metadata(view.join(SIGNALS).join(message.file_name()));
    }
    ExitCode::SUCCESS
}
