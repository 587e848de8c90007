//! Decides, while a session runs, which entries of a spot its harness may see.
//!
//! The folder can change at any time, as by a switch of branch. So an entry is judged again
//! whenever the harness lists the folder, and whenever it opens a file.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lockmount_lockfile::{Serving, needs_disarming};
use lockmount_skill::{Digest, SKILL_FILE, State};

use super::search::Spot;
use super::trust::{self, Entry, may_hold_skill};
use crate::error::Result;
use crate::harness::procfs::Thread;
use crate::harness::roles::{Role, Roles};
use crate::home::Home;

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
    /// Those of the lock, and those that the session's own edits have made.
    digests: HashSet<Digest>,
    /// Shown entries that the session itself has changed. They stay shown.
    edited: HashSet<PathBuf>,
    /// Entries in which the session has begun a skill. The harness may work on them, but does not
    /// list them.
    own: HashSet<PathBuf>,
}

impl Cover {
    pub fn new(spot: Spot, judge: Arc<Judge>) -> Self {
        Self {
            spot,
            digests: judge.shown.digests.clone(),
            judge,
            verdicts: HashMap::new(),
            edited: HashSet::new(),
            own: HashSet::new(),
        }
    }

    /// Follows the folder, if one above it has been renamed.
    pub fn move_to(&mut self, folder: PathBuf) {
        if folder == self.spot.folder {
            return;
        }
        let old = std::mem::replace(&mut self.spot.folder, folder);
        let moved = |entry: PathBuf| {
            Some(self.spot.folder.iter().chain(entry.strip_prefix(&old).ok()?).collect())
        };
        self.edited = self.edited.drain().filter_map(moved).collect();
        self.own = self.own.drain().filter_map(moved).collect();
        self.verdicts.clear();
    }

    pub fn role_of(&self, thread: Thread) -> Role {
        self.judge.roles.of(thread)
    }

    fn entry_of(&self, path: &Path) -> Option<PathBuf> {
        self.spot.entry_of(path.iter().next()?.as_ref())
    }

    /// Those of the `names` at the top of the folder that a listing must leave out for `by`.
    pub fn unlisted(&mut self, names: &[OsString], by: Thread) -> HashSet<OsString> {
        if self.role_of(by) != Role::Harness {
            return HashSet::new();
        }
        let entries = names.iter().filter_map(|name| self.entry_of(name.as_ref()));
        self.judge_again(BTreeSet::from_iter(entries));
        let is_hidden = |name: &&OsString| {
            let Some(entry) = self.entry_of(name.as_ref()) else { return false };
            // A skill may be half written, and is then not yet known for one.
            let is_begun = self.own.contains(&entry) && entry.is_dir();
            is_begun || self.verdicts.get(&entry) != Some(&true)
        };
        names.iter().filter(is_hidden).cloned().collect()
    }

    /// The entry that `path`, which starts at the spot, is in, if `by` needs a verdict on it.
    fn guarded(&self, path: &Path, by: Thread) -> Option<PathBuf> {
        let entry = self.entry_of(path).filter(|entry| !self.own.contains(entry))?;
        (self.role_of(by) == Role::Harness).then_some(entry)
    }

    /// Whether `by` may list the folder at `path`.
    pub fn may_list(&mut self, path: &Path, by: Thread) -> bool {
        self.guarded(path, by).is_none_or(|entry| self.shows(&entry))
    }

    /// Whether it may read the file or the link there. Its skill may just have been revoked.
    pub fn may_read(&mut self, path: &Path, by: Thread) -> bool {
        let Some(entry) = self.guarded(path, by) else { return true };
        self.judge_again([entry.clone()].into());
        self.shows(&entry)
    }

    /// Whether `by` may make, change or remove `path`. If so, it is taken to do that.
    pub fn may_change(&mut self, path: &Path, by: Thread) -> bool {
        let Some(entry) = self.entry_of(path) else { return true };
        let role = self.role_of(by);
        if role == Role::Harness && !self.own.contains(&entry) && !self.shows(&entry) {
            return false;
        }
        if matches!(role, Role::Git | Role::OtherVersionControl) {
            self.hand_over(&entry);
        } else if self.edited.contains(&entry) || self.is_locked(&entry) {
            self.edited.insert(entry);
            return true;
        } else {
            self.note_author(&entry, path, role);
        }
        self.verdicts.remove(&entry);
        true
    }

    /// Whether an entry is one of the lock's, and still in sight.
    fn is_locked(&mut self, entry: &Path) -> bool {
        self.judge.shown.has_name_of(entry)
            && entry.exists()
            && !self.own.contains(entry)
            && self.shows(entry)
    }

    /// Notes whether the session is writing a skill of its own, or copying someone else's.
    fn note_author(&mut self, entry: &Path, changed: &Path, role: Role) {
        let is_new = entry.symlink_metadata().is_err();
        let is_text = changed.ends_with(SKILL_FILE);
        match role {
            Role::Copier if is_new || is_text => self.own.remove(entry),
            Role::Other if is_new => self.own.insert(entry.into()),
            Role::Harness if is_new || (is_text && !may_hold_skill(entry, self.judge.depth)) => {
                self.own.insert(entry.into())
            }
            _ => false,
        };
    }

    /// Version control is about to change an entry. What the session had made of it stays good for
    /// the day that it comes back, as from a stash.
    fn hand_over(&mut self, entry: &Path) {
        self.own.remove(entry);
        if self.edited.remove(entry) {
            let read = self
                .judge
                .home
                .store()
                .and_then(|store| Entry::read_all(vec![entry.into()], &store));
            for entry in read.unwrap_or_default() {
                self.digests.extend(entry.skills().iter().map(|skill| skill.version.digest));
            }
        }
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
                skill.version.standing.state == State::Allowed
                    && !needs_disarming(&skill.version, &store, serving)
            });
            is_fit
                && (entry.is_within(&self.digests, *depth)
                    || self.edited.contains(&entry.path)
                    || (shown.has_name_of(&entry.path) && is_configured()))
        };
        let entries = Entry::read_all(paths, &store)?;
        Ok(entries.iter().map(|entry| (entry.path.clone(), is_shown(entry))).collect())
    }
}
