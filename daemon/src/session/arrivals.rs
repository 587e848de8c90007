//! Reports a project folder that appears while a session runs. It cannot be covered any more, and
//! the harness may list what is in it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::harness::Folders;
use crate::repository::Repository;
use crate::terminal::warn;

pub struct Arrivals<'a> {
    repository: &'a Repository,
    folders: &'a Folders,
    known: BTreeSet<PathBuf>,
}

impl<'a> Arrivals<'a> {
    pub fn new(repository: &'a Repository, folders: &'a Folders) -> Self {
        let known = repository.folders.iter().map(|folder| folder.path.clone()).collect();
        Self { repository, folders, known }
    }

    /// Sub-folders are searched only at the end, since that walks the workspace.
    pub fn check(&mut self, is_last: bool) {
        let workspace = &self.repository.workspace;
        let found = match is_last {
            true => workspace.project_folders(self.folders),
            false => workspace.existing(workspace.nearby_folders(self.folders), self.folders),
        };
        for folder in found.into_iter().flatten().filter(|it| self.known.insert(it.clone())) {
            let folder = workspace.shown(&folder);
            warn(format_args!(
                "{folder} appeared during the session, and its skills were not hidden"
            ));
        }
    }
}
