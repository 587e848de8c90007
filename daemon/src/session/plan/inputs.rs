//! From what a caller asks for to a lock.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lockmount_accesslog::SessionId;
use lockmount_lockfile::{Candidate, Draw, Inventory, Lock, Request, Set, resolve};
use lockmount_store::Store;
use lockmount_store::add::{self, Added, Intent};
use serde::{Deserialize, Serialize};

use super::adoption;
use crate::error::{Result, ResultExt};
use crate::harness::repository::workspace::Workspace;
use crate::harness::{Directions, Profile};
use crate::home::{Context, Home, sets, text_file};
use crate::session::Selection;

/// All that a lock is resolved from. A running session keeps this, so that it can be refreshed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inputs {
    /// What was asked for, with the home's defaults filled in.
    selection: Selection,
    /// The harness's user folders, if their skills are to be adopted.
    adopted: Option<Vec<OsString>>,
    /// The session, by whose id its trials are drawn. A lock that is only printed has none.
    pub(super) session: Option<SessionId>,
    /// The working directory, at which relative paths start.
    directory: OsString,
    /// Where the command line sends the harness.
    pub(super) directions: Directions,
}

impl Inputs {
    /// Fixes the inputs of a lock, for a `command` that starts in this process's working directory.
    ///
    /// If `selection` names no source, the lock has the set `default`, else the configured folders,
    /// else the skills in the harness's user folders.
    pub fn new(
        home: &Home,
        selection: &Selection,
        profile: &Profile,
        command: &[OsString],
        session: Option<SessionId>,
    ) -> Result<Self> {
        let directory = env::current_dir().context("cannot find the working directory")?;
        let mut selection = selection.clone();
        let mut adopted = None;
        if !selection.names_source() {
            let configured = home.config()?.skills;
            if sets::in_home(home)?.contains_key(sets::DEFAULT) {
                selection.sets.push(sets::DEFAULT.into());
            } else if !configured.is_empty() {
                selection.folders.extend(configured.into_iter().map(OsString::from));
            } else if selection.required.is_empty() {
                adopted = Some(profile.folders.user()?.into_iter().map(OsString::from).collect());
            }
        }
        let directions = profile.directions(command, &directory);
        Ok(Self { selection, adopted, session, directory: directory.into(), directions })
    }

    /// Returns whether the lock is all that the session may have, since it was not adopted from the
    /// user's own folders.
    pub fn is_sealed(&self) -> bool {
        self.adopted.is_none()
    }

    /// Returns the folder that the harness is started in, if its command line sends it elsewhere.
    pub fn moved_from(&self) -> Option<&Path> {
        self.directions.moved.as_ref().map(|_| self.directory.as_ref())
    }

    /// Returns the folder that the harness works in.
    pub(super) fn workspace(&self) -> Result<Workspace> {
        Workspace::at(self.directions.moved.as_ref().unwrap_or(&self.directory).as_ref())
    }

    /// Returns what to put before a relative path. That is nothing while this process is in the
    /// session's directory, so that messages show paths as they were typed.
    fn base(&self) -> &Path {
        let is_here = env::current_dir().is_ok_and(|here| here == self.directory);
        if is_here { Path::new("") } else { self.directory.as_ref() }
    }

    /// Resolves the lock, and draws the session's side of each trial.
    pub(super) fn resolve(
        &self,
        cx: &Context,
        store: &Store,
        profile: &Profile,
        workspace: &Workspace,
        repository: &[Candidate],
    ) -> Result<(Lock, Vec<Draw>)> {
        let base = self.base();
        if let Some(file) = &self.selection.saved_lock {
            let file = base.join(file);
            let lock = read_lock(&file)
                .with_context(|| format!("cannot use {} as a lock", file.display()))?;
            return Ok((lock, Vec::new()));
        }
        let sets = self.selection.sets.iter().map(|set| sets::load(&cx.home, set, base));
        let sets: Vec<Set> = sets.collect::<Result<_>>()?;
        let globs: Vec<_> =
            sets.iter().flat_map(|set| &set.entries).flat_map(|entry| &entry.when).collect();
        let request = Request {
            matched: workspace.matching(&globs)?,
            folders: self.folder_skills(cx, store, profile, &sets)?,
            repository: repository.to_vec(),
            required: self.selection.required.clone(),
            session: self.session.as_ref().map(SessionId::to_string),
            sets,
        };
        let needs_store = !request.sets.is_empty() || !request.required.is_empty();
        let inventory = if needs_store { Inventory::of(store)? } else { Inventory::default() };
        let resolution = resolve(&request, &inventory)?;
        cx.notices.warn_each(&resolution.warnings);
        Ok((resolution.lock, resolution.draws))
    }

    /// Stores the skills that come from folders.
    fn folder_skills(
        &self,
        cx: &Context,
        store: &Store,
        profile: &Profile,
        sets: &[Set],
    ) -> Result<Vec<Candidate>> {
        let folders = self.adopted.as_ref().unwrap_or(&self.selection.folders);
        if folders.is_empty() && self.adopted.is_none() {
            return Ok(Vec::new());
        }
        // These are not even stored, since storing would allow them.
        if let Some(set) = sets.iter().find(|set| set.production) {
            cx.notices
                .warn(format_args!("--skills is ignored: set {} is for production", set.name));
            return Ok(Vec::new());
        }
        let base = self.base();
        let folders: Vec<_> = folders.iter().map(|folder| base.join(folder)).collect();
        let added = match self.adopted {
            Some(_) => adoption::adopt(cx, store, profile, &folders)?,
            None => store_folders(cx, store, &folders)?,
        };
        let candidate = |added: Added| Candidate {
            source: added.folder.display().to_string(),
            version: added.version,
        };
        Ok(added.into_iter().map(candidate).collect())
    }
}

/// Reads a saved lock.
pub fn read_lock(path: &Path) -> Result<Lock> {
    Ok(Lock::parse(&text_file::read_bytes(path)?)?)
}

/// Stores the skills under `folders` for one session, and warns of those that are left out.
pub(super) fn store_folders(
    cx: &Context,
    store: &Store,
    folders: &[PathBuf],
) -> Result<Vec<Added>> {
    let progress = cx.notices.progress("storing");
    let report = add::add(store, folders, Intent::Session, cx.actor.as_str(), &progress)?;
    cx.notices.warn_each(&report.warnings);
    for refusal in &report.refused {
        cx.notices.warn(format_args!("{refusal}; this skill is left out"));
    }
    for folder in &report.empty {
        cx.notices.warn(format_args!("there is no SKILL.md under {}", folder.display()));
    }
    Ok(report.added)
}
