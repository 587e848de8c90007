//! The user folders that a session searches and mounts, and how its harness reads them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lockmount_lockfile::Serving;
use lockmount_lockfile::catalog::{self, Item};
use lockmount_skill::{Activation, SkillName};
use lockmount_store::Version;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::harness::own::{self, Reach};
use crate::harness::survey::Survey;
use crate::harness::{NamedBy, Profile, Switches};
use crate::home::Home;
use crate::home::paths::{name_of, real, user_home};

/// The most user folders of a session, since an offer has one bit for each.
const MAX_ROOTS: usize = u32::BITS as usize;

/// Where a session's own skills are, and all else that is needed to take stock of them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Scope {
    /// The user folders. The log names each by its place in this list.
    pub(super) roots: Vec<Root>,
    pub(super) reach: Reach,
    pub(super) is_named_by_folder: bool,
    /// How the harness reads a skill's files.
    pub(super) serving: Serving,
    catalog: catalog::Rules,
    switches: Switches,
    /// The names of other skills that the harness may load in the place of a resident.
    pub(super) contested: BTreeSet<String>,
    /// The skills that the session's sets turn off, as their entries name them.
    pub turned_off: Vec<String>,
}

/// One user folder.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Root {
    /// Its path as the harness has it.
    pub path: OsString,
    /// That path with its links resolved. The folder need not exist.
    pub real: OsString,
    /// Of two skills with one name, the harness takes the one whose folder has the lower rank.
    pub rank: Option<usize>,
    /// Whether the harness searches it. If not, it is another harness's, and links lead into it.
    pub is_searched: bool,
    pub is_mounted: bool,
}

/// How the harness puts one skill before its model.
#[derive(Clone, Copy)]
pub struct Listed {
    /// The skill's mode, once the harness's own settings have had their say.
    pub activation: Activation,
    /// The estimated tokens of its entry, which are zero if it is not listed.
    pub tokens: u64,
}

impl Scope {
    /// Returns the scope of a session that has none of the user's skills.
    pub fn new(profile: &Profile, survey: &Survey, switches: &Switches) -> Self {
        let folders = &profile.folders;
        Self {
            roots: Vec::new(),
            reach: Reach { depth: folders.depth, finds_nested: folders.finds_nested },
            is_named_by_folder: matches!(folders.named_by, NamedBy::Folder),
            serving: profile.serving.clone(),
            switches: switches.clone(),
            catalog: profile.catalog.clone(),
            contested: survey.contested_names(),
            turned_off: Vec::new(),
        }
    }

    /// Predicts how the harness lists `items`, which are all of a session's skills.
    pub fn list(&self, items: Vec<Item>) -> Vec<Listed> {
        self.list_switched(&self.switched(items))
    }

    /// Returns `items` as they are once the harness's own settings have had their say.
    pub fn switched<'a>(&self, mut items: Vec<Item<'a>>) -> Vec<Item<'a>> {
        let modes = self.switches.modes(&items);
        for (item, mode) in items.iter_mut().zip(modes) {
            match (mode, item.activation) {
                // A preloaded skill's text is given whatever the list has.
                (Some(Activation::Off), _) | (Some(Activation::Manual), Activation::Preload) => {
                    item.is_left_out = true;
                }
                (Some(mode), Activation::Auto | Activation::NameOnly) => item.activation = mode,
                (Some(_), Activation::Manual | Activation::Preload | Activation::Off)
                | (None, _) => {}
            }
        }
        items
    }

    /// Predicts how the harness lists items that are [switched](Self::switched) already.
    pub fn list_switched(&self, items: &[Item]) -> Vec<Listed> {
        let entries = catalog::list(&self.catalog, items);
        let listed = items.iter().zip(entries);
        listed
            .map(|(item, entry)| Listed { activation: item.activation, tokens: entry.tokens })
            .collect()
    }

    /// Adds the harness's user folders.
    pub fn search(&mut self, profile: &Profile, user_folders: &[PathBuf]) {
        for path in user_folders {
            self.add_root(path, profile.folders.rank(path, false), true);
        }
    }

    /// Mounts each user folder that exists, and any other harness's into which one of them links.
    ///
    /// A folder stays unmounted if all of the session's work, or lockmount's own, would go through
    /// the mount.
    pub fn mount(&mut self, home: &Home) -> Result<()> {
        let essential = [real(&user_home()?), home.path().into(), real(&std::env::temp_dir())];
        let can_mount = |folder: &Path| {
            folder.read_dir().is_ok()
                && !folder.starts_with(home.path())
                && !essential.iter().any(|path| path.starts_with(folder))
        };
        let linked = self.skills_behind_links();
        if !linked.is_empty() {
            // A mistake in another harness's profile must not stop this session.
            for profile in Profile::all(home).unwrap_or_default() {
                for folder in profile.folders.user()? {
                    let folder = real(&folder);
                    if linked.iter().any(|skill| skill.starts_with(&folder)) {
                        self.add_root(&folder, None, false);
                    }
                }
            }
        }
        for root in &mut self.roots {
            root.is_mounted = can_mount(root.real.as_ref());
        }
        Ok(())
    }

    fn add_root(&mut self, path: &Path, rank: Option<usize>, is_searched: bool) {
        let real = real(path).into_os_string();
        if self.roots.len() < MAX_ROOTS && !self.roots.iter().any(|root| root.real == real) {
            self.roots.push(Root { path: path.into(), real, rank, is_searched, is_mounted: false });
        }
    }

    /// Returns the real folders of the skills that lie outside every user folder.
    fn skills_behind_links(&self) -> Vec<PathBuf> {
        let found =
            self.roots.iter().flat_map(|root| own::find(root.real.as_ref(), self.reach).skills);
        let is_outside = |skill: &PathBuf| !self.folders().any(|root| skill.starts_with(root));
        found.map(|sighting| sighting.real).filter(is_outside).collect()
    }

    /// Returns the real path of each user folder.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().map(|root| Path::new(&root.real))
    }

    /// Returns the real folders that get a mount. One that lies within another needs none.
    pub fn mount_points(&self) -> Vec<&Path> {
        let mounted = || self.roots.iter().filter(|root| root.is_mounted);
        let is_outermost = |folder: &&Path| {
            !mounted().any(|other| *folder != other.real && folder.starts_with(&other.real))
        };
        mounted().map(|root| Path::new(&root.real)).filter(is_outermost).collect()
    }

    /// Returns whether a mount sees the accesses to a real path.
    pub(super) fn is_mounted(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| root.is_mounted && path.starts_with(&root.real))
    }

    /// Returns the number of the user folder whose real path is `folder`, if it is one.
    pub(super) fn root_at(&self, folder: &Path) -> Option<u8> {
        self.folders().position(|root| root == folder).map(|index| index as u8)
    }

    /// Returns the name by which the harness calls the version that it finds in `folder`.
    pub(super) fn name_of(&self, version: &Version, folder: &Path) -> SkillName {
        let by_folder = self.is_named_by_folder.then(|| SkillName::nearest(&name_of(folder)));
        by_folder.flatten().unwrap_or_else(|| version.name.clone())
    }
}
