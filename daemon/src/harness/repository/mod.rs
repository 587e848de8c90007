//! A workspace's own skills: where they are, which are trusted, and which must be hidden.
//!
//! [`search`] finds the folders in which a harness would list skills. At a session's start,
//! [`Repository`] reads those folders and offers their trusted skills to the lock. While the
//! session runs, a [`cover`] over each folder keeps all other skills from the harness.

pub mod cover;
mod entry;
mod head;
pub mod history;
pub mod search;
pub mod tracked;
pub mod trust;
pub mod walk;
mod warning;
pub mod workspace;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lockmount_lockfile::{Candidate, Lock};
use lockmount_skill::{Digest, Note, State};
use lockmount_store::add::Added;
use lockmount_store::{DisabledSkill, Store};

use self::cover::Shown;
use self::entry::{Entry, may_hold_skill};
use self::search::{Search, SearchPoint, SkillsFolder, distinct};
use self::trust::Identity;
use self::walk::{Extent, Walk};
use self::workspace::{Workspace, main_checkout};
use crate::error::{Error, Result};
use crate::harness::{Directions, Folders, Profile};
use crate::home::Home;
use crate::home::config::Config;

/// The skills that one harness would find in its workspace, as they are at a session's start.
pub struct Repository {
    /// The folder that the harness works in.
    pub workspace: Workspace,
    /// How the harness looks for skills.
    pub search: Search,
    /// Where the harness is known to look.
    pub points: Vec<SearchPoint>,
    /// How long it took to search at and below those points.
    pub search_time: Duration,
    found: Vec<Found>,
    /// The names that the user has turned off.
    disabled: Vec<DisabledSkill>,
}

/// A folder of skills, with its trusted entries.
struct Found {
    folder: SkillsFolder,
    /// `None` if the user has trusted nothing in its repository, so that no entry was read.
    trusted: Option<Vec<Entry>>,
}

impl Repository {
    /// Finds the skills in `workspace` and in the folders that the command line adds, and reads
    /// those that may be trusted.
    pub fn look(
        workspace: Workspace,
        search: Search,
        directions: &Directions,
        store: &Store,
        config: &Config,
    ) -> Result<Self> {
        Self::look_within(Extent::Whole, workspace, search, directions, store, config)
    }

    /// Does the same as [`Self::look`], with a search of sub-folders that goes as far as `extent`.
    pub fn look_within(
        extent: Extent,
        workspace: Workspace,
        search: Search,
        directions: &Directions,
        store: &Store,
        config: &Config,
    ) -> Result<Self> {
        let started = Instant::now();
        let mut points = search.points(&workspace);
        for (folder, project) in &directions.added {
            if let Ok(added) = Workspace::at(folder.as_ref()) {
                points.push(SearchPoint::new(&added.current, project, Some(&added.root)));
            }
        }
        let mut folders = all_folders(&search, &points, &workspace, extent);
        if let Some(main) = main_checkout(&workspace.root)
            && search.folders.main_checkout
            && folders.is_empty()
        {
            let point = SearchPoint::new(&main, &search.folders.project, Some(&workspace.root));
            folders = search.folders_at(&point);
        }
        let folders = distinct(folders);
        let search_time = started.elapsed();

        let roots: BTreeSet<_> = folders.iter().filter_map(|folder| folder.root.clone()).collect();
        let mut trusts = BTreeMap::new();
        for root in roots {
            let identity = Identity::within(&root, &workspace);
            let trust = identity.trust(identity.is_configured(config), store)?;
            trusts.insert(root, trust);
        }

        let mut found = Vec::new();
        for folder in folders {
            let trust = folder.root.as_ref().and_then(|root| trusts.get(root));
            let trusted = match trust.filter(|trust| !trust.is_empty()) {
                Some(trust) => Some(trust.entries_in(&folder, store, search.folders.depth)?),
                None => None,
            };
            found.push(Found { folder, trusted });
        }
        let disabled = store.disabled().list()?;
        Ok(Self { workspace, search, points, search_time, found, disabled })
    }

    /// Returns the folders of skills that were found.
    pub fn folders(&self) -> impl Iterator<Item = &SkillsFolder> {
        self.found.iter().map(|found| &found.folder)
    }

    fn is_disabled(&self, entry: &Entry) -> bool {
        let folders = &self.search.folders;
        entry.is_disabled(&self.disabled, folders.depth, folders.named_by)
    }

    /// Returns the entries that are trusted, and not disabled.
    fn trusted(&self) -> impl Iterator<Item = &Entry> {
        let entries = self.found.iter().flat_map(|found| found.trusted.iter().flatten());
        entries.filter(|entry| !self.is_disabled(entry))
    }

    /// Returns the entries of a folder that are hidden for want of trust.
    fn untrusted(&self, found: &Found) -> Vec<PathBuf> {
        let trusted: HashSet<_> = found.trusted.iter().flatten().map(|entry| &entry.path).collect();
        let mut entries = found.folder.entries();
        entries.retain(|path| {
            !trusted.contains(path)
                && !self.disabled.iter().any(|off| off.covers_folder(path))
                && may_hold_skill(path, self.search.folders.depth)
        });
        entries
    }

    /// Reads the workspace's own skills that are hidden only because their digests are not trusted.
    pub fn unreviewed(&self, store: &Store) -> Result<Vec<Added>> {
        let mut paths = Vec::new();
        for found in &self.found {
            let root = found.folder.root.as_ref().map(|root| self.root_to_trust(root));
            if root == Some(&self.workspace.root) {
                paths.extend(self.untrusted(found));
            }
        }
        let trust = Identity::of(&self.workspace.root).trust(false, store)?;
        let mut skills = Vec::new();
        for entry in Entry::read_all(paths, store)? {
            if is_servable(&entry) && !self.is_disabled(&entry) {
                let is_new = |skill: &&Added| !trust.has(&skill.version.digest);
                skills.extend(entry.skills().iter().filter(is_new).cloned());
            }
        }
        Ok(skills)
    }

    /// Returns the skills that the lock must have for `entry` to be shown.
    ///
    /// These are the skills that the harness lists, and any other that is not allowed or needs
    /// disarming. Otherwise such a skill would stay readable just because it is nested.
    fn skills_to_lock<'a>(&self, entry: &'a Entry) -> impl Iterator<Item = &'a Added> {
        let depth = self.search.folders.depth;
        entry.skills().iter().filter(move |skill| {
            entry.is_listed(skill, depth)
                || skill.version.standing.state != State::Allowed
                || !skill.version.disarmed().is_empty()
        })
    }

    /// Returns the trusted skills, whatever their state, for the resolver to choose from.
    pub fn candidates(&self) -> Vec<Candidate> {
        let candidate = |added: &Added| Candidate {
            version: added.version.clone(),
            source: self.workspace.display_path(&added.folder),
        };
        self.trusted().flat_map(|entry| self.skills_to_lock(entry)).map(candidate).collect()
    }

    /// Returns the entries that the harness may see under `lock`.
    pub fn shown(&self, lock: &Lock) -> Shown {
        let own = lock.skills().iter().filter(|skill| skill.repository.is_some());
        let locked: HashSet<Digest> = own.clone().map(|skill| skill.digest).collect();
        let locked_names: HashSet<_> = own.map(|skill| &skill.name).collect();
        let is_locked = |entry: &&Entry| {
            self.skills_to_lock(entry).all(|skill| locked.contains(&skill.version.digest))
        };
        let mut shown = self.shown_of(self.trusted().filter(is_locked));
        shown.is_production = lock.production;
        for skill in self.servable().flat_map(|entry| entry.listed(self.search.folders.depth)) {
            if !locked_names.contains(&skill.version.name) {
                shown.withheld.insert(skill.version.name.clone());
            }
        }
        shown
    }

    /// Returns the entries that the harness may see in an open session, which has no lock.
    pub fn shown_openly(&self) -> Shown {
        self.shown_of(self.servable())
    }

    /// Returns the skills that the harness lists in an open session. Their folders are absolute.
    pub fn offered(&self) -> Vec<Added> {
        let depth = self.search.folders.depth;
        self.servable().flat_map(|entry| entry.listed(depth)).cloned().collect()
    }

    /// Returns the trusted entries whose skills are all allowed, and need no disarming.
    fn servable(&self) -> impl Iterator<Item = &Entry> {
        self.trusted().filter(|entry| is_servable(entry))
    }

    fn shown_of<'a>(&self, entries: impl Iterator<Item = &'a Entry>) -> Shown {
        let mut shown = Shown {
            is_open: !self.search.is_sealed,
            workspace: Some(self.workspace.clone()),
            ..Shown::default()
        };
        for entry in entries {
            shown.names.extend(entry.path.file_name().map(OsString::from));
            for skill in entry.skills() {
                shown.digests.insert(skill.version.digest);
                shown.versions.insert(skill.folder.clone(), skill.version.digest);
            }
        }
        shown
    }

    /// Returns whether any skill is not trusted.
    pub fn has_untrusted(&self) -> bool {
        let mut in_repositories = self.found.iter().filter(|found| found.folder.root.is_some());
        in_repositories.any(|found| !self.untrusted(found).is_empty())
    }

    /// Returns the folder in which `lockmount trust` would trust the skills of `root`. Outside git,
    /// trusting the workspace also trusts the folders above it.
    fn root_to_trust<'a>(&'a self, root: &'a Path) -> &'a Path {
        let is_above = !self.workspace.is_git && self.workspace.root.starts_with(root);
        if is_above { &self.workspace.root } else { root }
    }
}

/// Returns whether all of an entry's skills are allowed, and have no route that must be turned off.
fn is_servable(entry: &Entry) -> bool {
    entry.skills().iter().all(|skill| {
        skill.version.standing.state == State::Allowed && skill.version.disarmed().is_empty()
    })
}

/// Returns the error for a folder that [`Search::can_cover`] refuses.
pub fn cannot_hide(folder: &SkillsFolder) -> Error {
    let folder = folder.path.display();
    let message =
        format!("the harness would find a skill in {folder} itself, where it cannot be hidden");
    let hint =
        "move the skill to a folder of its own, or remove the link or setting that leads there";
    Error::conflict(message).with_hint(hint)
}

/// Returns the folders of skills that are at `points` now, and below the downward ones.
fn all_folders(
    search: &Search,
    points: &[SearchPoint],
    workspace: &Workspace,
    extent: Extent,
) -> Vec<SkillsFolder> {
    let mut folders = Vec::new();
    for point in points {
        folders.extend(search.folders_at(point));
        if point.is_downward {
            let walk = || Walk::below(point, workspace).promising(extent);
            let (walked, tracked) = if workspace.is_git && extent == Extent::Whole {
                rayon::join(walk, || tracked::folders_below(point))
            } else {
                (walk(), BTreeSet::new())
            };
            for below in walked.into_iter().chain(tracked) {
                folders.extend(search.folders_at(&point.at(below)));
            }
        }
    }
    folders
}

/// Reads the skills that any harness could find in a workspace, wherever in it a session starts.
///
/// Returns those skills, and the reason for each one that cannot be read.
pub fn skills(
    workspace: &Workspace,
    home: &Home,
    store: &Store,
) -> Result<(Vec<Added>, Vec<Note>)> {
    let mut search = Search::new(&Folders::default(), workspace, home, false)?;
    let mut points = Vec::new();
    let mut project = BTreeSet::new();
    for profile in Profile::all(home)? {
        search.exclude(&profile.folders.user()?);
        search.folders.depth = search.folders.depth.max(profile.folders.depth);
        points.extend(Search::new(&profile.folders, workspace, home, false)?.points(workspace));
        project.extend(profile.folders.project);
    }
    // One downward search from the root stands for those of all the profiles.
    for point in &mut points {
        point.is_downward = false;
    }
    let project: Vec<_> = project.into_iter().collect();
    let mut everywhere = SearchPoint::new(&workspace.root, &project, Some(&workspace.root));
    everywhere.is_downward = true;
    points.push(everywhere);

    let mut skills = Vec::new();
    let mut refused = Vec::new();
    for folder in distinct(all_folders(&search, &points, workspace, Extent::Whole)) {
        let entries = Entry::read_all(folder.entries(), store)?;
        for report in entries.into_iter().filter_map(Entry::into_report) {
            skills.extend(report.added);
            refused.extend(report.refused);
        }
    }
    Ok((skills, refused))
}
