//! The folder that a session works in.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ignore::WalkBuilder;

use crate::harness::{Folders, Profile, real, skills_in};

/// Outside a repository the working directory may be a whole home, or the whole disk.
const MOST_DEPTH_OUTSIDE: usize = 4;

#[derive(Clone)]
pub struct Workspace {
    pub current: PathBuf,
    /// That of its git repository, else `current`.
    pub root: PathBuf,
    pub is_git: bool,
}

impl Workspace {
    pub fn at(folder: &Path) -> Result<Self> {
        let current = folder.canonicalize().and_then(|real| real.read_dir().map(|_| real));
        let current =
            current.with_context(|| format!("cannot use {} as the workspace", folder.display()))?;
        let root = current.ancestors().find(|above| above.join(".git").exists());
        Ok(Self { is_git: root.is_some(), root: root.unwrap_or(&current).to_owned(), current })
    }

    /// What analysts know it by.
    pub fn name(&self) -> Option<String> {
        self.is_git.then(|| {
            lockmount_store::remote(&self.root).unwrap_or_else(|| self.root.display().to_string())
        })
    }

    pub fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    /// All that git does not ignore.
    fn walk(&self, from: &Path) -> impl Iterator<Item = ignore::DirEntry> {
        let mut walk = WalkBuilder::new(from);
        walk.hidden(false)
            .ignore(false)
            .git_global(false)
            .filter_entry(|entry| entry.file_name() != ".git");
        walk.max_depth((!self.is_git).then_some(MOST_DEPTH_OUTSIDE)).build().flatten()
    }

    /// Those of `globs` that match a path.
    pub fn matching(&self, globs: &[&String]) -> Result<HashSet<String>> {
        let (matcher, mut matched) =
            (lockmount_lockfile::matcher(globs.iter().copied())?, HashSet::new());
        if globs.is_empty() {
            return Ok(HashSet::new());
        }
        for entry in self.walk(&self.root).skip(1) {
            matched.extend(matcher.matches(entry.path().strip_prefix(&self.root)?));
            if matched.len() == globs.len() {
                break;
            }
        }
        Ok(matched.into_iter().map(|at| globs[at].clone()).collect())
    }

    /// Where the harness would look from the working directory, whether or not that exists.
    pub fn nearby_folders(&self, folders: &Folders) -> Vec<PathBuf> {
        let top = if folders.upward { &self.root } else { &self.current };
        let levels = self.current.ancestors().take_while(|level| level.starts_with(top));
        levels.flat_map(|level| folders.project.iter().map(|folder| level.join(folder))).collect()
    }

    /// The harness's project folders that exist, free of links. Its user folders are not among
    /// them, though they are the same when a session starts in the user's home.
    pub fn project_folders(&self, folders: &Folders) -> Result<BTreeSet<PathBuf>> {
        let mut all = self.nearby_folders(folders);
        if folders.downward {
            all.extend(self.below(&self.current, &Vec::from_iter(&folders.project)));
        }
        self.existing(all, folders)
    }

    /// Those of every harness, wherever in the repository a session may start.
    pub fn all_project_folders(&self, profiles: &[Profile]) -> Result<BTreeSet<PathBuf>> {
        let names =
            BTreeSet::from_iter(profiles.iter().flat_map(|profile| &profile.folders.project));
        let mut all = self.below(&self.root, &Vec::from_iter(names));
        all.extend(profiles.iter().flat_map(|profile| self.nearby_folders(&profile.folders)));
        let mut all = self.existing(all, &Folders::default())?;
        for profile in profiles {
            profile.folders.user()?.iter().for_each(|folder| _ = all.remove(&real(folder)));
        }
        Ok(all)
    }

    fn below(&self, top: &Path, names: &[&PathBuf]) -> Vec<PathBuf> {
        let levels = self.walk(top).filter(|it| it.file_type().is_some_and(|kind| kind.is_dir()));
        let all = levels.flat_map(|level| names.iter().map(move |name| level.path().join(name)));
        all.filter(|folder| folder.is_dir()).collect()
    }

    pub fn existing(
        &self,
        mut paths: Vec<PathBuf>,
        folders: &Folders,
    ) -> Result<BTreeSet<PathBuf>> {
        paths.retain(|folder| folder.is_dir());
        let user =
            Vec::from_iter(folders.user()?.iter().filter(|_| !paths.is_empty()).map(|it| real(it)));
        let is_project = |it: &PathBuf| {
            !user.contains(it) && (self.can_cover(it) || !skills_in(it, 1).is_empty())
        };
        Ok(paths.iter().map(|folder| real(folder)).filter(is_project).collect())
    }

    /// A link can lead anywhere, and a cover over the workspace or the system would end the session.
    pub fn can_cover(&self, folder: &Path) -> bool {
        folder.starts_with(&self.root)
            && folder != self.root
            && !folder.starts_with(self.root.join(".git"))
    }
}
