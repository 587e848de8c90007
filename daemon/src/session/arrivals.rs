//! Reports a project folder, or an entry of an uncovered one, that appears while a session runs.
//! It cannot be covered any more, and the harness may list it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::harness::{Folders, skills_in};
use crate::repository::{Cover, Repository};
use crate::terminal::warn;

pub struct Arrivals<'a> {
    repository: &'a Repository,
    folders: &'a Folders,
    covered: Vec<&'a Path>,
    known: BTreeSet<PathBuf>,
}

impl<'a> Arrivals<'a> {
    pub fn new(repository: &'a Repository, folders: &'a Folders, covers: &'a [Cover]) -> Self {
        let covered = covers.iter().map(|cover| &*cover.folder).collect();
        let mut this = Self { repository, folders, covered, known: BTreeSet::new() };
        let present = repository.folders.iter().map(|folder| folder.path.clone());
        this.known =
            present.flat_map(|folder| [this.entries(&folder), vec![folder]]).flatten().collect();
        this
    }

    fn entries(&self, folder: &Path) -> Vec<PathBuf> {
        if self.covered.contains(&folder) {
            Vec::new()
        } else {
            skills_in(folder, self.folders.depth)
        }
    }

    /// Sub-folders are searched only at the end, since that walks the workspace.
    pub fn check(&mut self, is_last: bool) {
        let workspace = &self.repository.workspace;
        let found = match is_last {
            true => workspace.project_folders(self.folders),
            false => workspace.existing(workspace.nearby_folders(self.folders), self.folders),
        };
        for folder in found.into_iter().flatten() {
            let mut new = self.entries(&folder);
            new.retain(|entry| self.known.insert(entry.clone()));
            if self.known.insert(folder.clone()) {
                new = vec![folder];
            }
            for path in new.iter().map(|path| workspace.shown(path)) {
                warn(format_args!("{path} appeared during the session, and is not hidden"));
            }
        }
    }
}
