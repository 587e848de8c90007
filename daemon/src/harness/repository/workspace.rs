//! The folder that a session works in, and the git repository around it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use lockmount_accesslog::Checkout;

use super::head;
use crate::error::{Result, ResultExt};
use crate::harness::Folders;

/// How deep a workspace outside git is walked, since it may be a whole home or the whole disk.
const MAX_DEPTH_OUTSIDE: usize = 4;

/// The folder that a harness works in.
#[derive(Clone)]
pub struct Workspace {
    /// The working directory, with links resolved.
    pub current: PathBuf,
    /// The root of its git repository, or `current` if it is in none.
    pub root: PathBuf,
    /// Whether it is in a git repository.
    pub is_git: bool,
}

impl Workspace {
    /// Returns the workspace of a harness that works in `folder`. Fails if that cannot be listed.
    pub fn at(folder: &Path) -> Result<Self> {
        let current = folder.canonicalize().and_then(|real| real.read_dir().map(|_| real));
        let current =
            current.with_context(|| format!("cannot use {} as the workspace", folder.display()))?;
        let root = current.ancestors().find(|above| above.join(".git").exists());
        Ok(Self { is_git: root.is_some(), root: root.unwrap_or(&current).to_owned(), current })
    }

    /// Returns the repository's name in the log: its remote, or else its path. A workspace outside
    /// git has none.
    pub fn name(&self) -> Option<String> {
        self.is_git.then(|| {
            lockmount_store::folder::git_remote(&self.root)
                .unwrap_or_else(|| self.root.display().to_string())
        })
    }

    /// Returns the checkout as it is now. There is none outside git, or if a path is not UTF-8.
    pub fn checkout(&self) -> Option<Checkout> {
        let own = own_git_folder(&self.root)?;
        let common = common_git_folder(&self.root)?;
        Some(Checkout {
            root: self.root.to_str()?.into(),
            git_folder: common.to_str()?.into(),
            subfolder: self.current.strip_prefix(&self.root).ok()?.to_str()?.into(),
            start_commit: head::commit(&own, &common),
        })
    }

    /// Returns `path` as it is shown to the user: relative to the root, if it is below the root.
    pub fn display_path(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    /// Returns how many levels below `from` are searched, or `None` if there is no limit.
    pub(super) fn depth_below(&self, from: &Path) -> Option<usize> {
        let from_depth = from.strip_prefix(&self.root).map_or(0, |rest| rest.components().count());
        (!self.is_git).then_some(MAX_DEPTH_OUTSIDE.saturating_sub(from_depth))
    }

    /// Walks all the files and folders of the workspace that git does not ignore.
    fn walk(&self) -> impl Iterator<Item = ignore::DirEntry> + use<> {
        let mut walk = WalkBuilder::new(&self.root);
        walk.hidden(false).ignore(false).git_global(false).max_depth(self.depth_below(&self.root));
        walk.filter_entry(|entry| entry.file_name() != ".git");
        walk.build().flatten().filter(|entry| entry.depth() > 0)
    }

    /// Returns the path of git's index, which lists the files that it tracks in this checkout.
    pub fn git_index(&self) -> Option<PathBuf> {
        Some(own_git_folder(&self.root)?.join("index"))
    }

    /// Returns those of `globs` that match a path in the workspace.
    pub fn matching(&self, globs: &[&String]) -> Result<HashSet<String>> {
        if globs.is_empty() {
            return Ok(HashSet::new());
        }
        let matcher = lockmount_lockfile::matcher(globs.iter().copied())?;
        let mut matched = HashSet::new();
        for entry in self.walk() {
            let path = entry.path().strip_prefix(&self.root).unwrap_or(entry.path());
            matched.extend(matcher.matches(path));
            if matched.len() == globs.len() {
                break;
            }
        }
        Ok(matched.into_iter().map(|at| globs[at].clone()).collect())
    }

    /// Returns the working directory, and each folder above it in which the harness looks too.
    pub fn searched_ancestors(&self, folders: &Folders) -> impl Iterator<Item = &Path> {
        let top = if folders.upward && self.is_git {
            &self.root
        } else if folders.upward && !folders.upward_needs_git {
            Path::new("/")
        } else {
            &self.current
        };
        self.current.ancestors().take_while(move |ancestor| ancestor.starts_with(top))
    }

    /// Returns the project folders in and above the working directory, whether or not they exist.
    pub fn nearby_folders(&self, folders: &Folders) -> Vec<PathBuf> {
        let mut nearby = Vec::new();
        for ancestor in self.searched_ancestors(folders) {
            let project = folders.project_at(ancestor, self);
            nearby.extend(project.iter().map(|folder| ancestor.join(folder)));
        }
        nearby
    }

    /// Returns the repository's other checkouts, each with `current` in the same sub-folder as
    /// here.
    pub fn other_worktrees(&self) -> Vec<Self> {
        let Some(common) = common_git_folder(&self.root) else { return Vec::new() };
        let git_folders = fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
        let linked = git_folders.filter_map(|git_folder| {
            let git_file = path_in(&git_folder.path().join("gitdir"), "")?;
            Some(git_file.parent()?.to_owned())
        });
        let roots = linked.chain(main_checkout(&self.root)).filter(|root| *root != self.root);
        let within = self.current.strip_prefix(&self.root).unwrap_or(Path::new(""));
        let workspace_at = |root: PathBuf| Self {
            current: root.iter().chain(within).collect(),
            root,
            is_git: true,
        };
        roots.map(workspace_at).collect()
    }
}

/// Reads the path that follows `prefix` in one of git's one-line files, and resolves it.
pub(super) fn path_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    if !file.is_file() {
        return None;
    }
    let bytes = fs::read(file).ok()?;
    let path = OsStr::from_bytes(bytes.strip_prefix(prefix.as_bytes())?.trim_ascii());
    file.parent()?.join(path).canonicalize().ok()
}

/// Returns the git folder of the checkout at `root`.
pub(super) fn own_git_folder(root: &Path) -> Option<PathBuf> {
    let git = root.join(".git");
    if git.is_dir() { Some(git) } else { path_in(&git, "gitdir:") }
}

/// Returns the git folder that all the worktrees of the repository at `root` share.
pub(super) fn common_git_folder(root: &Path) -> Option<PathBuf> {
    let own = own_git_folder(root)?;
    Some(path_in(&own.join("commondir"), "").unwrap_or(own))
}

/// Returns the git folder of the repository that `root` is a linked worktree of, if it is one.
///
/// Any folder can claim to be a worktree, and so borrow a repository's trust. So the repository's
/// own record of the worktree, `worktrees/NAME/gitdir`, must lead back to `root`.
pub(super) fn linked_to(root: &Path) -> Option<PathBuf> {
    let git_folder = path_in(&root.join(".git"), "gitdir:")?;
    let common = git_folder.parent().filter(|above| above.ends_with("worktrees"))?.parent()?;
    let leads_back = path_in(&git_folder.join("gitdir"), "")? == root.join(".git");
    (leads_back && common.join("HEAD").is_file()).then(|| common.into())
}

/// Returns the root of the main checkout, if `root` is a linked worktree of a repository that has
/// one.
pub fn main_checkout(root: &Path) -> Option<PathBuf> {
    linked_to(root).filter(|common| common.ends_with(".git"))?.parent().map(Into::into)
}
