//! The options that several commands share.

use std::collections::BTreeMap;
use std::ffi::OsString;

use lockmount_accesslog::analysis::Filter;
use lockmount_accesslog::{SessionId, Time};

use crate::error::{Error, Result};
use crate::home::Url;
use crate::home::age::moment;
use crate::session::{Options, Selection, Task};

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long, display_order = 99)]
    pub json: bool,
}

#[derive(Clone, clap::Args)]
pub struct LockOptions {
    /// A folder of skills, searched at any depth; may be repeated
    #[arg(long, value_name = "DIR")]
    skills: Vec<OsString>,
    /// A set in the home's `sets/`, or a set's file; may be repeated
    #[arg(long = "set", value_name = "NAME|FILE")]
    sets: Vec<OsString>,
    /// A skill that the session must have, preloaded; may be repeated
    #[arg(long = "require", value_name = "SKILL")]
    required: Vec<String>,
    /// A lock saved by `lockmount lock`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["skills", "sets", "required"])]
    lock: Option<OsString>,
    /// The harness's profile [default: by the command's name, else generic]
    #[arg(long, value_name = "ID")]
    pub harness: Option<String>,
}

impl LockOptions {
    pub fn selection(&self) -> Selection {
        Selection {
            single: None,
            sets: self.sets.clone(),
            folders: self.skills.clone(),
            required: self.required.clone(),
            saved_lock: self.lock.clone(),
        }
    }
}

#[derive(Clone, clap::Args)]
pub struct SessionOptions {
    #[command(flatten)]
    lock: LockOptions,
    /// The session's id, which this home must not have seen [default: a random one]
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// A label to record with the session; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = key_value)]
    labels: Vec<(String, String)>,
    /// When it ends, ship the home's finished sessions to this bucket
    #[arg(long, value_name = "URL")]
    ship: Option<String>,
}

impl SessionOptions {
    pub fn options(&self) -> Result<Options> {
        let mut labels = BTreeMap::new();
        for (key, value) in &self.labels {
            if labels.insert(key.clone(), value.clone()).is_some_and(|earlier| earlier != *value) {
                return Err(Error::invalid(format!("the label `{key}` is given two values")));
            }
        }
        Ok(Options {
            selection: self.lock.selection(),
            harness: self.lock.harness.clone(),
            id: self.session.clone(),
            labels,
            task: None,
        })
    }

    pub fn ship_to(&self) -> Result<Option<Url>> {
        url(self.ship.as_deref())
    }
}

#[derive(clap::Args)]
pub struct TaskOption {
    /// What the session is for, by which the router chooses among over 50 skills; it is never stored
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    task: Option<Task>,
}

impl TaskOption {
    /// Adds the task to `options`, and takes it off this process's command line.
    pub fn move_into(&self, options: Options) -> Options {
        let task = self.task.clone().inspect(Task::hide_from_command_line);
        Options { task, ..options }
    }
}

#[derive(clap::Args)]
pub struct Scope {
    /// Only sessions that started from then on: an age such as 14d, or a date in UTC
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Time>,
    /// Only sessions that started before then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Time>,
    /// Only sessions with this label; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = key_value)]
    labels: Vec<(String, String)>,
}

impl Scope {
    pub fn filter(&self) -> Filter {
        Filter { since: self.since, until: self.until, labels: self.labels.clone() }
    }
}

/// Parses `KEY=VALUE`.
pub fn key_value(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.into(), value.into())),
        _ => Err("a label is KEY=VALUE"),
    }
}

/// Parses a URL option. This is not left to clap, which would print a password with its refusal.
pub fn url(text: Option<&str>) -> Result<Option<Url>> {
    text.map(Url::parse).transpose()
}
