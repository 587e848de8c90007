//! Decides, while a session runs, which entries of a spot its harness may see.
//!
//! The folder can change at any time, as by a switch of branch. So an entry is judged again
//! whenever the harness lists the folder, and whenever it opens a skill's text.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use lockmount_lockfile::{Serving, needs_disarming};
use lockmount_store::skill::SKILL_FILE;
use lockmount_store::{Digest, State};

use super::search::Spot;
use super::trust::{self, Entry, may_hold_skill};
use crate::harness::roles::{Role, Roles};
use crate::home::Home;
use crate::view::Thread;

/// The entries that a session's lock let its harness see at the start.
#[derive(Default)]
pub struct Shown {
    pub digests: HashSet<Digest>,
    pub names: HashSet<OsString>,
}

impl Shown {
    fn has_name_of(&self, entry: &Path) -> bool {
        entry.file_name().is_some_and(|name| self.names.contains(name))
    }
}

/// What all the covers of a session share.
pub struct Judge {
    pub home: Home,
    pub serving: Serving,
    /// How many levels down the harness finds a skill.
    pub depth: usize,
    pub shown: Shown,
    pub roles: Roles,
    /// Each entry that has been kept from the harness.
    pub hidden: Mutex<BTreeSet<PathBuf>>,
}

impl Judge {
    pub fn hidden(&self) -> MutexGuard<'_, BTreeSet<PathBuf>> {
        self.hidden.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a spot has anything to hide, as far as that is known without reading its skills.
    pub fn has_hidden_in(&self, spot: &Spot) -> bool {
        spot.entries().iter().any(|entry| {
            self.hidden().contains(entry)
                || (!self.shown.has_name_of(entry) && may_hold_skill(entry, self.depth))
        })
    }
}

pub struct Cover {
    spot: Spot,
    judge: Arc<Judge>,
    /// Whether each entry was shown when it was last judged.
    verdicts: HashMap<PathBuf, bool>,
    /// Shown entries that the session itself has changed. They stay shown.
    edited: HashSet<PathBuf>,
    /// Entries in which the harness has begun a skill. It may work on them, but does not list them.
    own: HashSet<PathBuf>,
}

impl Cover {
    pub fn new(spot: Spot, judge: Arc<Judge>) -> Self {
        Self { spot, judge, verdicts: HashMap::new(), edited: HashSet::new(), own: HashSet::new() }
    }

    fn entry_of(&self, path: &Path) -> Option<PathBuf> {
        self.spot.entry_of(path.iter().next()?.as_ref())
    }

    /// Those of the `names` at the top of the folder that a listing must leave out for `by`.
    pub fn unlisted(&mut self, names: &[OsString], by: Thread) -> HashSet<OsString> {
        if self.judge.roles.of(by) != Role::Harness {
            return HashSet::new();
        }
        let entries = names.iter().filter_map(|name| self.entry_of(name.as_ref()));
        self.judge_again(BTreeSet::from_iter(entries));
        let is_hidden = |name: &&OsString| {
            self.entry_of(name.as_ref())
                .is_some_and(|entry| self.verdicts.get(&entry) != Some(&true))
        };
        names.iter().filter(is_hidden).cloned().collect()
    }

    /// Whether `by` may open `path`, which starts at the folder.
    pub fn may_read(&mut self, path: &Path, by: Thread) -> bool {
        let Some(entry) = self.entry_of(path) else { return true };
        let is_text = path.ends_with(SKILL_FILE) || path.iter().count() == 1 && !entry.is_dir();
        let was_shown = self.verdicts.get(&entry) == Some(&true);
        if (was_shown && !is_text) || self.own.contains(&entry) {
            return true;
        }
        if self.judge.roles.of(by) != Role::Harness {
            return true;
        }
        if is_text {
            self.judge_again([entry.clone()].into());
        }
        self.shows(&entry)
    }

    /// Whether `by` may make, change or remove `path`. If so, it is taken to do that.
    pub fn may_change(&mut self, path: &Path, by: Thread) -> bool {
        let Some(entry) = self.entry_of(path) else { return true };
        let role = self.judge.roles.of(by);
        if role == Role::VersionControl {
            self.edited.remove(&entry);
            self.own.remove(&entry);
        } else if self.judge.shown.has_name_of(&entry) && entry.exists() && self.shows(&entry) {
            self.edited.insert(entry);
            return true;
        } else if role == Role::Harness && !self.own.contains(&entry) {
            if !may_hold_skill(&entry, self.judge.depth) {
                self.own.insert(entry.clone());
            } else if !self.shows(&entry) {
                return false;
            }
        }
        self.verdicts.remove(&entry);
        true
    }

    fn shows(&mut self, entry: &Path) -> bool {
        if !self.verdicts.contains_key(entry) {
            self.judge_again([entry.to_owned()].into());
        }
        self.verdicts.get(entry) == Some(&true)
    }

    fn judge_again(&mut self, entries: BTreeSet<PathBuf>) {
        let mut to_read = Vec::new();
        for entry in &entries {
            let Shown { digests, names } = &self.judge.shown;
            if !may_hold_skill(entry, self.judge.depth) {
                self.verdicts.insert(entry.clone(), true);
            } else if self.spot.root.is_none() || (digests.is_empty() && names.is_empty()) {
                self.verdicts.insert(entry.clone(), false);
            } else {
                to_read.push(entry.clone());
            }
        }
        // If the store cannot be read, the last verdict stands, and without one an entry is hidden.
        if !to_read.is_empty() {
            self.verdicts.extend(self.read(to_read).unwrap_or_default());
        }
        let hidden = entries.into_iter().filter(|entry| self.verdicts.get(entry) != Some(&true));
        self.judge.hidden().extend(hidden);
    }

    fn read(&self, paths: Vec<PathBuf>) -> Result<Vec<(PathBuf, bool)>> {
        let Judge { home, serving, depth, shown, .. } = &*self.judge;
        let store = home.store()?;
        let is_configured = || {
            let root = self.spot.root.as_ref();
            home.config()
                .is_ok_and(|config| root.is_some_and(|root| trust::is_configured(root, &config)))
        };
        let is_shown = |entry: &Entry| {
            let is_fit = entry.skills().iter().all(|skill| {
                skill.version.state == State::Allowed
                    && !needs_disarming(&skill.version, &store, serving)
            });
            is_fit
                && (entry.is_within(&shown.digests, *depth)
                    || self.edited.contains(&entry.path)
                    || (shown.has_name_of(&entry.path) && is_configured()))
        };
        let entries = Entry::read_all(paths, &store)?;
        Ok(entries.iter().map(|entry| (entry.path.clone(), is_shown(entry))).collect())
    }
}
