//! Where a harness looks for skills besides its user folders, and what it would find there.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockmount_skill::SKILL_FILE;

use super::workspace::Workspace;
use crate::error::Result;
use crate::harness::{Folders, skills_in};
use crate::home::Home;
use crate::home::paths::{real, user_home};

/// A repository's link may lead to the whole disk, which is searched no deeper than this.
const MAX_DEPTH_BEHIND_LINK: usize = 3;

/// A folder in which the harness looks for certain paths. None of them need exist.
#[derive(Clone, PartialEq)]
pub struct Level {
    pub folder: PathBuf,
    pub paths: Arc<[PathBuf]>,
    /// Whether it also looks for them in each folder below.
    pub is_downward: bool,
    /// Whether a setting names them, so that each may also be a skill by itself.
    is_named: bool,
    /// The repository whose trust decides, or `None` for the user's own skills.
    root: Option<PathBuf>,
}

impl Level {
    pub fn new(folder: &Path, paths: &[PathBuf], root: Option<&Path>) -> Self {
        Self {
            folder: folder.into(),
            paths: paths.into(),
            is_downward: false,
            is_named: false,
            root: root.map(Into::into),
        }
    }

    /// For a path that a setting names.
    pub fn naming(path: &Path, root: Option<&Path>) -> Self {
        let folder = path.ancestors().skip(1).find(|above| above.is_dir()).unwrap_or(path);
        let rest = path.strip_prefix(folder).unwrap_or(path);
        Self { is_named: true, ..Self::new(folder, &[rest.into()], root) }
    }

    /// The same search in a folder below this one.
    pub fn at(&self, folder: PathBuf) -> Self {
        Self { folder, ..self.clone() }
    }
}

/// A real folder that holds skills for the harness.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub folder: PathBuf,
    scope: Scope,
    /// The repository whose trust decides, or `None` for the user's own skills.
    pub root: Option<PathBuf>,
}

/// What the harness takes for skills in a spot. The widest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    /// The folder itself.
    Skill,
    /// Anything in it.
    Entries,
    /// The Markdown files in it.
    Files,
}

impl Spot {
    /// What is shown or hidden whole, for a name at the top of the folder.
    pub fn entry_of(&self, name: &Path) -> Option<PathBuf> {
        let path = self.folder.join(name);
        match self.scope {
            Scope::Skill => Some(self.folder.clone()),
            Scope::Entries => Some(path),
            Scope::Files => (!path.is_dir()).then_some(path),
        }
    }

    /// All that it has to show or hide, in order.
    pub fn entries(&self) -> Vec<PathBuf> {
        let found = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut entries =
            Vec::from_iter(found.filter_map(|entry| self.entry_of(entry.file_name().as_ref())));
        entries.sort();
        entries.dedup();
        entries
    }

    pub fn is_empty(&self) -> bool {
        fs::read_dir(&self.folder).map_or(true, |mut entries| entries.next().is_none())
    }
}

/// One harness's way of looking.
#[derive(Clone)]
pub struct Search {
    pub folders: Folders,
    /// The user folders and those that show the lock. They have covers of another kind.
    covered: Vec<PathBuf>,
    /// A cover over one of these would put all of a session's work through it, or end the session.
    needed: Vec<PathBuf>,
    user_home: PathBuf,
    /// Whether the lock is all that the session may have, so that the user's own skills are hidden.
    is_sealed: bool,
}

impl Search {
    pub fn new(
        folders: &Folders,
        workspace: &Workspace,
        home: &Home,
        is_sealed: bool,
    ) -> Result<Self> {
        let user_home = real(&user_home()?);
        let mut needed = vec![user_home.clone(), home.path().into(), real(&std::env::temp_dir())];
        needed.extend(workspace.is_git.then(|| workspace.root.clone()));
        let mut this =
            Self { folders: folders.clone(), covered: Vec::new(), needed, user_home, is_sealed };
        this.leave_alone(&folders.user()?);
        Ok(this)
    }

    pub fn leave_alone(&mut self, folders: &[PathBuf]) {
        self.covered.extend(folders.iter().map(|folder| real(folder)));
    }

    pub fn is_left_alone(&self, folder: &Path) -> bool {
        self.covered.iter().any(|covered| folder.starts_with(covered))
    }

    /// Where the harness looks when it works in `workspace`.
    pub fn levels(&self, workspace: &Workspace) -> Vec<Level> {
        let mut levels = Vec::new();
        for folder in workspace.levels(&self.folders) {
            let root = if workspace.is_git { &workspace.root } else { folder };
            // Outside git a harness climbs through the user's home, and what is there is the user's.
            let is_users =
                !workspace.is_git && folder == self.user_home && folder != workspace.current;
            let root = (!is_users).then_some(root);
            if root.is_none() && !self.is_sealed {
                continue;
            }
            let is_downward = self.folders.downward && folder == workspace.current;
            levels.push(Level { is_downward, ..Level::new(folder, &self.folders.project, root) });
            let named = self.folders.settings.of_project(folder, &workspace.current);
            levels.extend(named.iter().map(|path| Level::naming(path, root)));
        }
        levels
    }

    /// Where it looks in another worktree: at the root, or at the same place as in its own.
    pub fn levels_in_worktree(&self, worktree: &Workspace) -> Vec<Level> {
        let mut levels =
            self.levels(&Workspace { current: worktree.root.clone(), ..worktree.clone() });
        for level in self.levels(worktree) {
            if !levels
                .iter()
                .any(|known| known.folder == level.folder && known.paths == level.paths)
            {
                levels.push(Level { is_downward: false, ..level });
            }
        }
        levels
    }

    /// What is at one level now, without what is below it.
    pub fn spots(&self, level: &Level) -> Vec<Spot> {
        let paths = level.paths.iter().map(|path| level.folder.join(path));
        let found = paths.filter(|path| path.exists()).filter_map(|path| path.canonicalize().ok());
        let mut spots = Vec::from_iter(found.flat_map(|path| self.spots_at(level, path)));
        spots.retain(|spot| !self.is_left_alone(&spot.folder));
        spots
    }

    fn spots_at(&self, level: &Level, path: PathBuf) -> Vec<Spot> {
        let spot =
            |folder: &Path, scope| Spot { folder: folder.into(), scope, root: level.root.clone() };
        if let Some(folder) = path.parent().filter(|_| !path.is_dir()) {
            let scope = if path.ends_with(SKILL_FILE) { Scope::Skill } else { Scope::Files };
            let is_skill = level.is_named && path.extension().is_some_and(|it| it == "md");
            return Vec::from_iter(is_skill.then(|| spot(folder, scope)));
        }
        if level.is_named && path.join(SKILL_FILE).exists() {
            return vec![spot(&path, Scope::Skill)];
        }
        let is_foreign = level.root.as_ref().is_some_and(|root| !path.starts_with(root));
        let skills = || match is_foreign {
            true => skills_in(&path, self.folders.depth.min(MAX_DEPTH_BEHIND_LINK)),
            false => skills_in(&path, self.folders.depth),
        };
        let whole = spot(&path, Scope::Entries);
        if !self.can_cover(&whole) {
            skills().iter().map(|skill| spot(&real(skill), Scope::Skill)).collect()
        } else if is_foreign && skills().is_empty() {
            Vec::new()
        } else {
            vec![whole]
        }
    }

    pub fn can_cover(&self, Spot { folder, root, .. }: &Spot) -> bool {
        let mut needed = self.needed.iter().chain(&self.covered).chain(root);
        !needed.any(|needed| needed.starts_with(folder)) && !folder.ends_with(".git")
    }
}

/// Sorts spots, and keeps the widest of those in one folder.
pub fn distinct(mut spots: Vec<Spot>) -> Vec<Spot> {
    spots.sort();
    spots.dedup_by(|later, first| later.folder == first.folder);
    spots
}
