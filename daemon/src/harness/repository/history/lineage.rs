//! Follows new commits through amends, rebases and resets, to those that are left in the end.

use std::collections::{HashMap, HashSet};

use lockmount_accesslog::Time;

use super::reflog::{Action, Entry};
use super::{Diff, History, LoggedCommit};
use crate::error::Result;
use crate::harness::repository::head::is_commit_id;

/// What has happened in one worktree while a session ran.
pub(super) struct Trail {
    /// The worktree's root, which is empty if it has been removed.
    pub worktree: String,
    /// The moves of its `HEAD`, oldest first.
    pub entries: Vec<Entry>,
    /// The branch that it is on in the end.
    pub branch: Option<String>,
    /// Whether it is known to be the session's.
    pub is_certain: bool,
}

impl Trail {
    /// Returns the branch that `HEAD` was on after each entry.
    fn branches(&self) -> Vec<Option<&str>> {
        let mut branch = self.branch.as_deref();
        let mut branches = Vec::new();
        for entry in self.entries.iter().rev() {
            branches.push(branch);
            if let Action::Checkout { from, .. } = &entry.action {
                branch = Some(from.as_str()).filter(|from| !is_commit_id(from));
            }
        }
        branches.reverse();
        branches
    }

    /// Lists the commits at which each branch was last seen, and at which a detached `HEAD` was left.
    ///
    /// The branches themselves would not do, since a session may delete one that it has pushed.
    fn tips(&self) -> Vec<&str> {
        let mut seen: HashSet<&str> = self.branch.as_deref().into_iter().collect();
        let mut tips = Vec::from_iter(self.entries.last().map(|entry| entry.new.as_str()));
        for entry in self.entries.iter().rev() {
            if let Action::Checkout { from, .. } = &entry.action
                && seen.insert(from)
            {
                tips.push(&entry.old);
            }
        }
        tips
    }
}

/// A commit that a session has made.
pub(super) struct Made<'a> {
    pub commit: LoggedCommit,
    pub trail: &'a Trail,
    pub branch: Option<String>,
    pub logged: Time,
    /// The commit of someone else's that this one amends. Only the difference is the session's work.
    amended: Option<String>,
}

impl Made<'_> {
    /// Returns the comparison that shows the session's work in this commit.
    pub fn diff(&self) -> Diff<'_> {
        let base = self.amended.as_ref().or(self.commit.parents.first());
        Diff { commit: &self.commit.id, base: base.map(String::as_str) }
    }
}

/// All the commits that a session has made so far, with those that it has replaced.
#[derive(Default)]
pub(super) struct Lineage<'a> {
    made: Vec<Made<'a>>,
    by_id: HashMap<String, usize>,
    /// The commits by their authorship and subject, which a copy has too.
    by_authorship: HashMap<(String, String), usize>,
}

impl<'a> Lineage<'a> {
    /// Lists the commits that were made in `trails` and are still there. `start` is the commit that the
    /// session began at.
    pub fn follow(
        history: &History,
        trails: &'a [Trail],
        start: Option<&str>,
    ) -> Result<Vec<Made<'a>>> {
        let entries = || trails.iter().flat_map(|trail| &trail.entries);
        if !entries().any(Entry::is_new_work) {
            return Ok(Vec::new());
        }
        let ids: Vec<&str> = entries().map(|entry| entry.new.as_str()).collect();
        let commits = history.commits(&["--no-walk=unsorted"], &ids)?;
        let commits: HashMap<&str, &LoggedCommit> =
            commits.iter().map(|commit| (commit.id.as_str(), commit)).collect();

        let mut lineage = Self::default();
        for trail in trails {
            for (entry, branch) in trail.entries.iter().zip(trail.branches()) {
                if let Some(commit) = commits.get(entry.new.as_str()) {
                    lineage.take_in(trail, entry, branch, commit);
                }
            }
        }

        let excluded = start.map(|start| format!("^{start}"));
        let tips = trails.iter().flat_map(Trail::tips);
        let revisions: Vec<&str> = tips.chain(excluded.as_deref()).collect();
        let left = history
            .text(&["rev-list", "--ignore-missing", "--stdin"], &(revisions.join("\n") + "\n"))?;
        let left: HashSet<&str> = left.lines().collect();
        lineage.made.retain(|made| left.contains(made.commit.id.as_str()));
        Ok(lineage.made)
    }

    /// Adds the commit that `entry` has moved `HEAD` to, if that is the session's.
    fn take_in(
        &mut self,
        trail: &'a Trail,
        entry: &Entry,
        branch: Option<&str>,
        commit: &LoggedCommit,
    ) {
        if commit.parents.len() > 1 || self.by_id.contains_key(&commit.id) {
            return;
        }
        let key = (commit.authorship.clone(), commit.subject().to_owned());
        let replaced = self.by_id.get(&entry.old).map(|index| &self.made[*index]);
        let original = self.by_authorship.get(&key).map(|index| &self.made[*index]);
        let (trail, amended) = match (&entry.action, replaced, original) {
            (Action::Commit, ..) => (trail, None),
            (Action::Amend | Action::Rewrite, Some(replaced), _) => {
                (replaced.trail, replaced.amended.clone())
            }
            (Action::Amend, None, _) => (trail, Some(entry.old.clone())),
            // The copy of someone else's amended commit is mostly theirs, and cannot be taken apart.
            (Action::Copy | Action::Rewrite, _, Some(original)) if original.amended.is_none() => {
                (original.trail, None)
            }
            _ => return,
        };
        self.by_id.insert(commit.id.clone(), self.made.len());
        self.by_authorship.insert(key, self.made.len());
        let branch = branch.map(String::from);
        self.made.push(Made { commit: commit.clone(), trail, branch, logged: entry.time, amended });
    }
}
