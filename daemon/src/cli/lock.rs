//! `lock`, and the options that choose a session's skills.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use lockmount_accesslog::SessionId;
use lockmount_store::save;

use super::output::{self, Format};
use crate::fleet::Url;
use crate::harness::Profile;
use crate::home::Home;
use crate::selection::Selection;
use crate::session::{Delivery, Session, warn_of_modes};
use crate::terminal::{self, count, escape};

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
    pub fn names_skills(&self) -> bool {
        self.lock.is_some() || !self.sets.is_empty() || !self.skills.is_empty()
    }

    pub fn resolve<'a>(
        self,
        home: &'a Home,
        delivery: Delivery,
        session: Option<SessionId>,
    ) -> Result<Session<'a>> {
        let command = delivery.command();
        let program = command.first().map(OsString::as_os_str);
        let profile = Profile::find(home, self.harness.as_deref(), program)?;
        let current =
            OsString::from(std::env::current_dir().context("cannot find the working directory")?);
        let Self { skills: folders, sets, required, lock: saved, .. } = self;
        let directions = profile.directions(command, current.as_ref());
        let selection = Selection {
            sets,
            folders,
            required,
            saved,
            adopted: None,
            session,
            current,
            directions,
        };
        let session = output::with_progress("storing", |bar| {
            Session::resolve(home, selection, profile, delivery, bar)
        })?;
        if let (Delivery::Described, Some(repository)) = (delivery, &session.repository) {
            repository.warn_of_untrusted();
        }
        Ok(session)
    }
}

#[derive(Clone, clap::Args)]
pub struct SessionOptions {
    #[command(flatten)]
    pub lock: LockOptions,
    /// The session's id, which this home must not have seen [default: a random one]
    #[arg(long, value_name = "ID")]
    pub session: Option<SessionId>,
    /// A label to record with the session; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// When it ends, ship the home's finished sessions to this bucket
    #[arg(long, value_name = "URL")]
    ship: Option<String>,
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("a label is KEY=VALUE")
}

impl SessionOptions {
    pub fn destination(&self) -> Result<Option<Url>> {
        self.ship.as_deref().map(super::fleet::url).transpose()
    }

    pub fn session<'a>(self, home: &'a Home, delivery: Delivery) -> Result<Session<'a>> {
        let mut labels = BTreeMap::new();
        for (key, value) in self.labels {
            let other = labels.insert(key.clone(), value.clone());
            ensure!(
                other.is_none_or(|other| other == value),
                "the label `{key}` is given two values"
            );
        }
        let is_named = self.session.is_some();
        let mut session = self.lock.resolve(
            home,
            delivery,
            Some(self.session.unwrap_or_else(SessionId::random)),
        )?;
        warn_of_modes(&session.admitted.skills);
        (session.labels, session.is_named) = (labels, is_named);
        Ok(session)
    }
}

#[derive(clap::Args)]
pub struct Lock {
    #[command(flatten)]
    options: LockOptions,
    /// Save the lock, as YAML, to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Lock {
    pub fn run(self, home: &Home) -> Result<()> {
        let lock = self.options.resolve(home, Delivery::Described, None)?.admitted.lock;
        if let Some(path) = &self.output {
            save(path, lock.to_yaml())
                .with_context(|| format!("cannot write {}", path.display()))?;
            let skills = count(lock.skills().len(), "skill");
            terminal::say(format_args!("locked {skills} in {}", escape(path.display())));
        }
        match (self.format.json, self.output) {
            (true, _) => output::json(&lock),
            (false, None) => output::print(lock.to_yaml().trim_end()),
            (false, Some(_)) => Ok(()),
        }
    }
}
