//! Which of a repository's skills its user has trusted.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use lockmount_skill::{Digest, SKILL_FILE};
use lockmount_store::Store;
use lockmount_store::add::{self, AddReport, Added};

use super::workspace::{Workspace, main_checkout};
use crate::error::Result;
use crate::home::config::Config;
use crate::home::paths::real;

pub struct Trust {
    /// Whether the settings trust all its skills, whatever they are.
    pub is_configured: bool,
    pub digests: HashSet<Digest>,
}

/// A linked worktree has the trust of its main checkout too.
fn roots(root: &Path) -> impl Iterator<Item = PathBuf> {
    main_checkout(root).into_iter().chain([root.to_owned()])
}

pub fn is_configured(root: &Path, config: &Config) -> bool {
    roots(root).any(|root| config.trusts(&root))
}

impl Trust {
    /// The trust in the repository at `root`, for a session in `workspace`. Outside git, `trust` in
    /// a folder also takes in the skills above it.
    pub fn of(root: &Path, workspace: &Workspace, store: &Store, config: &Config) -> Result<Self> {
        let mut digests = HashSet::new();
        for root in roots(root).chain((!workspace.is_git).then(|| workspace.root.clone())) {
            digests.extend(store.trust().within(&root)?);
        }
        Ok(Self { is_configured: is_configured(root, config), digests })
    }

    pub fn is_none(&self) -> bool {
        !self.is_configured && self.digests.is_empty()
    }
}

/// A file or a folder at the top of a project folder. It is shown or hidden whole.
pub struct Entry {
    pub path: PathBuf,
    /// Its skills, or `None` if it is a file.
    report: Option<AddReport>,
}

impl Entry {
    pub fn read_all(paths: Vec<PathBuf>, store: &Store) -> Result<Vec<Self>> {
        let (folders, files): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| path.is_dir());
        let reports = add::inspect(store, &folders)?.into_iter().map(Some);
        let all =
            folders.into_iter().zip(reports).chain(files.into_iter().map(|file| (file, None)));
        Ok(all.map(|(path, report)| Self { path, report }).collect())
    }

    pub fn into_report(self) -> Option<AddReport> {
        self.report
    }

    pub fn skills(&self) -> &[Added] {
        self.report.as_ref().map_or(&[], |report| &report.added)
    }

    /// Those that a harness lists, if it searches a project folder to `depth`.
    pub fn is_listed(&self, skill: &Added, depth: usize) -> bool {
        let below = skill.folder.strip_prefix(&self.path).map(|rest| rest.components().count());
        let is_around =
            |outer: &Added| outer.folder != skill.folder && skill.folder.starts_with(&outer.folder);
        below.is_ok_and(|below| below < depth) && !self.skills().iter().any(is_around)
    }

    /// Whether `digests` cover all that a harness could take for a skill here.
    pub fn is_within(&self, digests: &HashSet<Digest>, depth: usize) -> bool {
        let Some(report) = &self.report else { return !has_frontmatter(&self.path) };
        report.refused.is_empty()
            && report.added.iter().all(|skill| digests.contains(&skill.version.digest))
            && !self.has_stray_skill(depth)
    }

    /// One in `node_modules` or behind a link, which no digest covers.
    fn has_stray_skill(&self, depth: usize) -> bool {
        let known = HashSet::<_>::from_iter(self.skills().iter().map(|skill| real(&skill.folder)));
        let mut found = walk(&self.path, depth, true).filter(|it| it.file_name() == SKILL_FILE);
        found.any(|file| !file.path().parent().is_some_and(|folder| known.contains(&real(folder))))
    }
}

fn walk(entry: &Path, depth: usize, follows_links: bool) -> impl Iterator<Item = ignore::DirEntry> {
    let mut walk = ignore::WalkBuilder::new(entry);
    walk.standard_filters(false).follow_links(follows_links).max_depth(Some(depth));
    walk.build().flatten()
}

/// Whether a harness could find a skill in an entry. No file is read whole, and no link is followed:
/// one that leads to a folder may lead to anything.
pub fn may_hold_skill(entry: &Path, depth: usize) -> bool {
    if !entry.is_dir() {
        return has_frontmatter(entry);
    }
    entry.is_symlink()
        || walk(entry, depth, false).any(|found| {
            found.file_name() == SKILL_FILE || (found.path_is_symlink() && found.path().is_dir())
        })
}

/// Some harnesses take a lone Markdown file for a skill.
fn has_frontmatter(file: &Path) -> bool {
    let mut start = Vec::new();
    file.extension().is_some_and(|extension| extension == "md")
        && file.is_file()
        && File::open(file).and_then(|file| file.take(16).read_to_end(&mut start)).is_ok()
        && start.windows(3).any(|bytes| bytes == b"---")
}
