//! A workspace's own skills: where they are, which are trusted, and what must be hidden.

pub mod cover;
pub mod search;
mod trust;
pub mod workspace;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lockmount_lockfile::{Candidate, Lock};
use lockmount_skill::{Digest, Note, State};
use lockmount_store::Store;
use lockmount_store::add::Added;

use self::cover::Shown;
use self::search::{Level, Search, Spot, distinct};
use self::trust::{Entry, Trust, may_hold_skill};
use self::workspace::{Workspace, main_checkout};
use crate::error::{Error, Result};
use crate::harness::{Directions, Profile};
use crate::home::Home;
use crate::home::config::Config;
use crate::notice::Notices;
use crate::text::{count, some_of};

pub struct Repository {
    pub workspace: Workspace,
    pub search: Search,
    /// Where the harness is known to look.
    pub levels: Vec<Level>,
    found: Vec<Found>,
}

/// A spot as it is at the start.
struct Found {
    spot: Spot,
    /// `None` if nothing there is trusted, so that nothing needs to be read.
    trusted: Option<Vec<Entry>>,
}

impl Repository {
    pub fn look(
        workspace: Workspace,
        search: Search,
        directions: &Directions,
        store: &Store,
        config: &Config,
    ) -> Result<Self> {
        let mut levels = search.levels(&workspace);
        for (folder, project) in &directions.added {
            if let Ok(added) = Workspace::at(folder.as_ref()) {
                levels.push(Level::new(&added.current, project, Some(&added.root)));
            }
        }
        let mut spots = all_spots(&search, &levels, &workspace);
        if let Some(main) = main_checkout(&workspace.root)
            && search.folders.main_checkout
            && spots.is_empty()
        {
            spots =
                search.spots(&Level::new(&main, &search.folders.project, Some(&workspace.root)));
        }

        let spots = distinct(spots);
        let mut trusts = BTreeMap::new();
        for root in BTreeSet::from_iter(spots.iter().filter_map(|spot| spot.root.clone())) {
            let trust = Trust::of(&root, &workspace, store, config)?;
            trusts.insert(root, trust);
        }

        let mut found = Vec::new();
        for spot in spots {
            let trust = spot.root.as_ref().and_then(|root| trusts.get(root));
            let mut trusted = None;
            if let Some(trust) = trust.filter(|trust| !trust.is_none()) {
                let mut entries = Entry::read_all(spot.entries(), store)?;
                entries.retain(|entry| {
                    trust.is_configured || entry.is_within(&trust.digests, search.folders.depth)
                });
                trusted = Some(entries);
            }
            found.push(Found { spot, trusted });
        }
        Ok(Self { workspace, search, levels, found })
    }

    pub fn spots(&self) -> impl Iterator<Item = &Spot> {
        self.found.iter().map(|found| &found.spot)
    }

    fn trusted(&self) -> impl Iterator<Item = &Entry> {
        self.found.iter().flat_map(|found| found.trusted.iter().flatten())
    }

    /// The skills of an entry that a lock must have. One that is withdrawn or armed is always among
    /// them, so that it cannot stay in sight unlisted.
    fn to_lock<'a>(&self, entry: &'a Entry) -> impl Iterator<Item = &'a Added> {
        let depth = self.search.folders.depth;
        entry.skills().iter().filter(move |skill| {
            entry.is_listed(skill, depth)
                || skill.version.standing.state != State::Allowed
                || !skill.version.disarmed().is_empty()
        })
    }

    /// The trusted skills, whatever their state.
    pub fn candidates(&self) -> Vec<Candidate> {
        let candidate = |added: &Added| Candidate {
            version: added.version.clone(),
            source: self.workspace.shown(&added.folder),
        };
        self.trusted().flat_map(|entry| self.to_lock(entry)).map(candidate).collect()
    }

    /// What the harness may see here under `lock`.
    pub fn shown(&self, lock: &Lock) -> Shown {
        let own = lock.skills().iter().filter(|skill| skill.repository.is_some());
        let locked = HashSet::<Digest>::from_iter(own.map(|skill| skill.digest));
        let mut shown = Shown::default();
        for entry in self.trusted() {
            if self.to_lock(entry).all(|skill| locked.contains(&skill.version.digest)) {
                shown.digests.extend(entry.skills().iter().map(|skill| skill.version.digest));
                shown.names.extend(entry.path.file_name().map(OsString::from));
            }
        }
        shown
    }

    /// Tells the user which skills are hidden for want of trust.
    pub fn warn_of_untrusted(&self, notices: &Notices) {
        let mut by_root = BTreeMap::<_, (BTreeSet<_>, Vec<_>)>::new();
        for Found { spot, trusted } in &self.found {
            let Some(root) = &spot.root else { continue };
            let mut hidden = spot.entries();
            hidden.retain(|path| !trusted.iter().flatten().any(|entry| entry.path == *path));
            hidden.retain(|path| may_hold_skill(path, self.search.folders.depth));
            if !hidden.is_empty() {
                let is_ours = !self.workspace.is_git && self.workspace.root.starts_with(root);
                let root = if is_ours { &self.workspace.root } else { root };
                let (names, places) = by_root.entry((root, trusted.is_some())).or_default();
                names.extend(hidden.iter().filter_map(|path| path.file_name().map(OsString::from)));
                places.push(self.workspace.shown(&spot.folder));
            }
        }
        for ((root, was_trusted), (names, places)) in by_root {
            let what = if was_trusted { "new or changed skill" } else { "untrusted skill" };
            let skills = count(names.len(), what);
            let places = some_of(&places);
            let (whose, command) = match *root == self.workspace.root {
                true => ("this repository", "lockmount trust".into()),
                false => ("another folder", format!("lockmount trust {}", root.display())),
            };
            notices.warn(format_args!(
                "hiding {skills} of {whose}, in {places}; `{command}` shows and allows them"
            ));
        }
    }
}

/// The error for a spot that [`Search::can_cover`] refuses.
pub fn cannot_hide(spot: &Spot) -> Error {
    let folder = spot.folder.display();
    let message =
        format!("the harness would find a skill in {folder} itself, where it cannot be hidden");
    let hint =
        "move the skill to a folder of its own, or remove the link or setting that leads there";
    Error::conflict(message).with_hint(hint)
}

/// What is at `levels` now, and below those that are downward.
fn all_spots(search: &Search, levels: &[Level], workspace: &Workspace) -> Vec<Spot> {
    let mut spots = Vec::new();
    for level in levels {
        spots.extend(search.spots(level));
        if level.is_downward {
            let below = workspace.folders_below(&level.folder, None);
            spots.extend(below.flat_map(|folder| search.spots(&level.at(folder))));
        }
    }
    spots
}

/// The skills that any harness could find in a workspace, wherever in it a session starts, and why
/// some cannot be read.
pub fn skills(
    workspace: &Workspace,
    home: &Home,
    store: &Store,
) -> Result<(Vec<Added>, Vec<Note>)> {
    let mut search = Search::new(&Default::default(), workspace, home, false)?;
    let mut levels = Vec::new();
    let mut project = BTreeSet::<PathBuf>::new();
    for profile in Profile::all(home)? {
        search.leave_alone(&profile.folders.user()?);
        search.folders.depth = search.folders.depth.max(profile.folders.depth);
        levels.extend(Search::new(&profile.folders, workspace, home, false)?.levels(workspace));
        project.extend(profile.folders.project);
    }
    levels.iter_mut().for_each(|level| level.is_downward = false);
    let root: &Path = &workspace.root;
    let mut everywhere = Level::new(root, &Vec::from_iter(project), Some(root));
    everywhere.is_downward = true;
    levels.push(everywhere);

    let mut skills = Vec::new();
    let mut refused = Vec::new();
    for spot in distinct(all_spots(&search, &levels, workspace)) {
        let entries = Entry::read_all(spot.entries(), store)?;
        for report in entries.into_iter().filter_map(Entry::into_report) {
            skills.extend(report.added);
            refused.extend(report.refused);
        }
    }
    Ok((skills, refused))
}
