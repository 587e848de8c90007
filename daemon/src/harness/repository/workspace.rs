//! The folder that a session works in.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use crate::error::{Result, ResultExt};
use crate::harness::Folders;

/// Outside a repository the working directory may be a whole home, or the whole disk.
const MAX_DEPTH_OUTSIDE: usize = 4;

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
            lockmount_store::folder::git_remote(&self.root)
                .unwrap_or_else(|| self.root.display().to_string())
        })
    }

    pub fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    /// All that git does not ignore under `from`, or under its entries called `only`.
    fn walk(
        &self,
        from: &Path,
        only: Option<HashSet<OsString>>,
    ) -> impl Iterator<Item = ignore::DirEntry> + use<> {
        let is_wanted = move |entry: &ignore::DirEntry| {
            let name = entry.file_name();
            name != ".git"
                && (entry.depth() != 1 || only.as_ref().is_none_or(|only| only.contains(name)))
        };
        let mut walk = WalkBuilder::new(from);
        walk.hidden(false).ignore(false).git_global(false).filter_entry(is_wanted);
        let above = from.strip_prefix(&self.root).map_or(0, |above| above.components().count());
        let depth = (!self.is_git).then_some(MAX_DEPTH_OUTSIDE.saturating_sub(above));
        walk.max_depth(depth).build().flatten().filter(|entry| entry.depth() > 0)
    }

    /// The folders among those.
    pub fn folders_below(
        &self,
        from: &Path,
        only: Option<HashSet<OsString>>,
    ) -> impl Iterator<Item = PathBuf> + use<> {
        let is_folder =
            |entry: &ignore::DirEntry| entry.file_type().is_some_and(|kind| kind.is_dir());
        self.walk(from, only).filter(is_folder).map(ignore::DirEntry::into_path)
    }

    /// Those of `globs` that match a path.
    pub fn matching(&self, globs: &[&String]) -> Result<HashSet<String>> {
        let (matcher, mut matched) =
            (lockmount_lockfile::matcher(globs.iter().copied())?, HashSet::new());
        if globs.is_empty() {
            return Ok(HashSet::new());
        }
        for entry in self.walk(&self.root, None) {
            matched.extend(
                matcher.matches(entry.path().strip_prefix(&self.root).unwrap_or(entry.path())),
            );
            if matched.len() == globs.len() {
                break;
            }
        }
        Ok(matched.into_iter().map(|at| globs[at].clone()).collect())
    }

    /// The working directory, and each folder above it in which the harness looks too.
    pub fn levels(&self, folders: &Folders) -> impl Iterator<Item = &Path> {
        let top = match (folders.upward, self.is_git) {
            (true, true) => &self.root,
            (true, false) if !folders.upward_needs_git => Path::new("/"),
            _ => &self.current,
        };
        self.current.ancestors().take_while(move |level| level.starts_with(top))
    }

    /// The project folders at those levels, whether or not they exist.
    pub fn nearby_folders(&self, folders: &Folders) -> Vec<PathBuf> {
        let levels = self.levels(folders);
        levels.flat_map(|level| folders.project.iter().map(|folder| level.join(folder))).collect()
    }

    /// The repository's other checkouts, each with its `current` at the same place as this one's.
    pub fn other_worktrees(&self) -> Vec<Self> {
        let Some(common) = common_git_folder(&self.root) else { return Vec::new() };
        let notes = fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
        let linked = notes.filter_map(|note| {
            let git_file = path_in(&note.path().join("gitdir"), "")?;
            Some(git_file.parent()?.to_owned())
        });
        let roots = linked.chain(main_checkout(&self.root)).filter(|root| *root != self.root);
        let within = self.current.strip_prefix(&self.root).unwrap_or(Path::new(""));
        let at = |root: PathBuf| Self {
            current: root.iter().chain(within).collect(),
            root,
            is_git: true,
        };
        roots.map(at).collect()
    }
}

/// The real path that one of git's one-line files has after `prefix`.
fn path_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    let bytes = file.is_file().then(|| fs::read(file).ok())??;
    let path = OsStr::from_bytes(bytes.strip_prefix(prefix.as_bytes())?.trim_ascii());
    file.parent()?.join(path).canonicalize().ok()
}

/// The folder of git's that all the worktrees of the repository at `root` share.
fn common_git_folder(root: &Path) -> Option<PathBuf> {
    let git = root.join(".git");
    let own = if git.is_dir() { git } else { path_in(&git, "gitdir:")? };
    Some(path_in(&own.join("commondir"), "").unwrap_or(own))
}

/// The main checkout, if `root` is a linked worktree. Any folder can claim to be one, so the main
/// checkout's own note must lead back to it.
pub fn main_checkout(root: &Path) -> Option<PathBuf> {
    let note = path_in(&root.join(".git"), "gitdir:")?;
    let common = note.parent().filter(|notes| notes.ends_with("worktrees"))?.parent()?;
    let is_acknowledged = path_in(&note.join("gitdir"), "")? == root.join(".git");
    common.parent().filter(|_| is_acknowledged && common.ends_with(".git")).map(Into::into)
}
