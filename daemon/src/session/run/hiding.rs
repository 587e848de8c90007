//! What a session must keep from its harness outside the user folders, as far as that is known at
//! its start.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::error::Result;

use crate::harness::repository::cover::Judge;
use crate::harness::repository::search::{Level, Search, Spot, distinct};
use crate::harness::repository::workspace::Workspace;
use crate::harness::repository::{Repository, cannot_hide};
use crate::notice::Notices;
use crate::session::plan::Plan;
use crate::text::{count, some_of};

pub struct Hiding {
    pub search: Search,
    pub workspace: Workspace,
    /// Everywhere that the harness may come to look.
    pub levels: Vec<Level>,
    /// The roots of the other worktrees that are among those.
    pub worktrees: HashSet<PathBuf>,
    /// What is there now. None is inside another.
    pub spots: Vec<Spot>,
}

impl Hiding {
    /// `targets` are the folders that show the lock.
    pub fn plan(plan: &Plan, repository: &Repository, targets: &[PathBuf]) -> Result<Self> {
        let workspace = repository.workspace.clone();
        let mut search = repository.search.clone();
        search.leave_alone(targets);

        let mut more =
            Vec::from_iter(plan.survey.named.iter().map(|path| Level::naming(path, None)));
        if let Some(started_in) = plan.inputs.moved_from() {
            // In case the command line was misread.
            more.extend(search.levels(&Workspace::at(started_in)?));
        }
        let mut worktrees = HashSet::new();
        for worktree in workspace.other_worktrees() {
            more.extend(search.levels_in_worktree(&worktree));
            worktrees.insert(worktree.root);
        }

        let found = more.iter().flat_map(|level| search.spots(level));
        let mut spots = distinct(repository.spots().cloned().chain(found).collect());
        spots.retain(|spot| !spot.is_empty() && !search.is_left_alone(&spot.folder));
        if let Some(spot) = spots.iter().find(|spot| !search.can_cover(spot)) {
            return Err(cannot_hide(spot));
        }
        spots.dedup_by(|later, outer| later.folder.starts_with(&outer.folder));
        let levels = [repository.levels.clone(), more].concat();
        Ok(Self { search, workspace, levels, worktrees, spots })
    }

    /// The names of all the entries that are there now.
    pub fn names(&self) -> HashSet<OsString> {
        let entries = self.spots.iter().flat_map(Spot::entries);
        entries.filter_map(|entry| entry.file_name().map(Into::into)).collect()
    }
}

/// Names what was hidden later than the start, when there were entries of the names `at_start`.
/// It waits for the end, since a line in mid-session would land in the harness's screen.
pub fn warn_of_latecomers(
    judge: &Judge,
    at_start: &HashSet<OsString>,
    workspace: &Workspace,
    notices: &Notices,
) {
    let is_late =
        |name: &std::ffi::OsStr| !at_start.contains(name) || judge.shown.names.contains(name);
    let hidden = judge.hidden();
    let late = hidden.iter().filter(|entry| entry.file_name().is_some_and(is_late));
    let late = Vec::from_iter(late.map(|entry| workspace.shown(entry)));
    if !late.is_empty() {
        notices.warn(format_args!(
            "hid {} that appeared, changed or had been revoked during the session: {}",
            count(late.len(), "skill"),
            some_of(&late)
        ));
    }
}
