//! From what a command line asks for to a lock that may be served.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockmount_accesslog::SessionId;
use lockmount_lockfile::{Candidate, Draw, Inventory, Lock, Request, resolve};
use lockmount_store::{Added, Intent, Progress, Store};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::harness::{Directions, Profile};
use crate::home::{self, Home};
use crate::repository::workspace::Workspace;
use crate::terminal::warn;
use crate::{adoption, sets};

/// Far more than any real lock, so that `--lock /dev/zero` ends.
const MOST_LOCK_BYTES: u64 = 64 << 20;

/// It goes with the session, for `refresh`. Paths are `OsString`s so that any has a form in JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    pub sets: Vec<OsString>,
    pub folders: Vec<OsString>,
    pub required: Vec<String>,
    pub saved: Option<OsString>,
    /// The harness's user folders, if their skills are to be adopted.
    pub adopted: Option<Vec<OsString>>,
    /// None for a lock that is only printed or saved.
    pub session: Option<SessionId>,
    /// The working directory, which the other paths start from.
    pub current: OsString,
    /// Where the command line sends the harness.
    #[serde(default)]
    pub directions: Directions,
}

impl Selection {
    /// With nothing asked for: the set `default`, else the configured folders, else adoption.
    pub fn or_default(mut self, home: &Home, config: &Config, profile: &Profile) -> Result<Self> {
        if self.saved.is_some() || !self.sets.is_empty() || !self.folders.is_empty() {
        } else if sets::in_home(home)?.contains_key(sets::DEFAULT) {
            self.sets.push(sets::DEFAULT.into());
        } else if !config.skills.is_empty() {
            self.folders.extend(config.skills.iter().map(Into::into));
        } else if self.required.is_empty() {
            self.adopted = Some(profile.folders.user()?.into_iter().map(Into::into).collect());
        }
        Ok(self)
    }

    /// Whether the lock is all that a session may have, since it was not adopted from the user's folders.
    pub fn is_sealed(&self) -> bool {
        self.adopted.is_none()
    }

    /// The folder that the harness works in.
    pub fn workspace(&self) -> Result<Workspace> {
        Workspace::at(self.directions.moved.as_ref().unwrap_or(&self.current).as_ref())
    }

    pub fn enter(&self) -> std::io::Result<()> {
        std::env::set_current_dir(&self.current)
    }

    /// Warns of every skill that is left out against the user's expectation.
    pub fn lock(&self, with: Sources, repository: &[Candidate]) -> Result<(Lock, Vec<Draw>)> {
        if let Some(path) = self.saved.as_ref().map(Path::new) {
            return read_lock(path)
                .map(|lock| (lock, Vec::new()))
                .with_context(|| format!("cannot use {} as a lock", path.display()));
        }
        let Sources { home, store, profile, workspace, progress } = with;
        let mut request = Request::default();
        request.sets = self.sets.iter().map(|set| sets::load(home, set)).collect::<Result<_>>()?;
        request.required.clone_from(&self.required);
        request.session = self.session.as_ref().map(ToString::to_string);
        request.repository = repository.to_vec();
        let globs = request.sets.iter().flat_map(|set| &set.entries).flat_map(|entry| &entry.when);
        request.matched = workspace.matching(&Vec::from_iter(globs))?;

        let paths = |all: &[OsString]| Vec::from_iter(all.iter().map(PathBuf::from));
        let added = match (request.sets.iter().find(|set| set.production), &self.adopted) {
            _ if self.folders.is_empty() && self.adopted.is_none() => Vec::new(),
            // Not even stored, since storing would allow them.
            (Some(set), _) => {
                warn(format_args!("--skills is ignored: set {} is for production", set.name));
                Vec::new()
            }
            (None, Some(user)) => adoption::adopt(&paths(user), store, home, profile, progress)?,
            (None, None) => store_folders(store, &paths(&self.folders), progress)?,
        };
        let candidate =
            |it: Added| Candidate { source: it.folder.display().to_string(), version: it.version };
        request.folders = added.into_iter().map(candidate).collect();
        let needs_store = !request.sets.is_empty() || !request.required.is_empty();
        let inventory = if needs_store { Inventory::of(store)? } else { Inventory::default() };
        let resolution = resolve(&request, &inventory)?;
        resolution.warnings.iter().for_each(warn);
        Ok((resolution.lock, resolution.draws))
    }
}

pub struct Sources<'a> {
    pub home: &'a Home,
    pub store: &'a mut Store,
    pub profile: &'a Profile,
    pub workspace: &'a Workspace,
    pub progress: Progress<'a>,
}

pub fn read_lock(path: &Path) -> Result<Lock> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_LOCK_BYTES).read_to_end(&mut bytes)?;
    Ok(Lock::parse(&bytes)?)
}

pub fn store_folders(
    store: &mut Store,
    folders: &[PathBuf],
    progress: Progress,
) -> Result<Vec<Added>> {
    let report = store.add(folders, Intent::Session, &home::actor(), progress)?;
    report.warnings.iter().for_each(warn);
    for note in &report.refused {
        warn(format_args!("{note}; this skill is left out"));
    }
    for folder in &report.empty {
        warn(format_args!("there is no SKILL.md under {}", folder.display()));
    }
    Ok(report.added)
}
