//! Finds the commits that a session has made, from the reflogs of the worktrees that it worked in.
//!
//! A pull, a merge or a checkout brings commits too, but only `git commit` and `git revert` are logged
//! as making one. Those are then followed through amends and rebases. The start of a session costs
//! one `stat`, and its end runs git only if a commit was made.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use lockmount_accesslog::{Checkout, Commit, LineChange, SeenCommit, Time};

use super::lineage::{Lineage, Made, Trail};
use super::reflog::{self, Action, Entry, Mark};
use super::{Diff, History};
use crate::error::Result;
use crate::harness::repository::head;
use crate::harness::repository::workspace::{own_git_folder, path_in};

/// How long the end of a session may wait for git.
const TIMEOUT: Duration = Duration::from_secs(3);

/// How many of a commit's changed lines are recorded.
const SAMPLED_LINES: usize = 32;

/// Where a session's repository stood at its start.
pub struct CommitWatch {
    checkout: Checkout,
    /// The git folder of the session's own worktree.
    own_folder: PathBuf,
    /// The end of that worktree's reflog, if it had one.
    mark: Option<Mark>,
    started: Time,
    /// The same moment, as the times of files have it.
    system_time: SystemTime,
}

impl CommitWatch {
    /// Notes where the reflog of `checkout` ends now.
    pub fn begin(checkout: &Checkout) -> Option<Self> {
        let own_folder = own_git_folder(checkout.root.as_ref())?;
        Some(Self {
            checkout: checkout.clone(),
            mark: Mark::at_end_of(&own_folder.join("logs/HEAD")),
            own_folder,
            started: Time::now(),
            system_time: SystemTime::now(),
        })
    }

    /// Lists the commits that have been made since, and not replaced or undone, oldest first.
    pub fn commits(&self) -> Result<Vec<SeenCommit>> {
        let deadline = Some(Instant::now() + TIMEOUT);
        let history = History { folder: self.checkout.git_folder.clone().into(), deadline };
        let trails = self.trails(deadline);
        let made = Lineage::follow(&history, &trails, self.checkout.start_commit.as_deref())?;
        // Without their lines, the commits can still be found by their ids.
        let mut samples = sample_lines(&history, &made).ok().map(Vec::into_iter);
        let now = Time::now();
        let seen = made.into_iter().map(|made| SeenCommit {
            commit: Commit {
                parent: made.commit.parents.first().cloned(),
                id: made.commit.id,
                branch: made.branch,
                time: made.commit.time,
                is_certain: made.trail.is_certain,
                lines: samples.as_mut().and_then(Iterator::next),
            },
            worktree: made.trail.worktree.clone(),
            // A date that was given for the commit is in the reflog too.
            logged: made.logged.max(self.started).min(now),
        });
        Ok(seen.collect())
    }

    /// Returns what has happened in the session's own worktree, and in those that it may have made.
    fn trails(&self, deadline: Option<Instant>) -> Vec<Trail> {
        let own = self.trail_of(&self.own_folder, &self.checkout.root, deadline);
        let adopted: HashSet<String> = own.entries.iter().filter_map(adopted_branch).collect();
        let mut trails = Vec::new();
        let common = Path::new(&self.checkout.git_folder);
        let linked: Vec<PathBuf> = fs::read_dir(common.join("worktrees"))
            .into_iter()
            .flat_map(|entries| entries.flatten().map(|entry| entry.path()))
            .collect();
        for folder in linked.iter().filter(|folder| self.is_new_worktree(folder)) {
            let Some(git_file) = path_in(&folder.join("gitdir"), "") else { continue };
            let Some(root) = git_file.parent().and_then(Path::to_str) else { continue };
            let trail = self.trail_of(folder, root, deadline);
            // Git does not say who has added a worktree. One beside the checkout may be a person's.
            let is_certain = git_file.starts_with(&self.checkout.root)
                || trail.branch.as_ref().is_some_and(|branch| adopted.contains(branch));
            trails.push(Trail { is_certain, ..trail });
        }
        trails.extend(self.trails_of_removed_worktrees(&adopted, &linked));
        trails.push(own);
        trails
    }

    fn is_new_worktree(&self, folder: &Path) -> bool {
        // Git writes this file once, when it adds the worktree.
        let added = fs::metadata(folder.join("commondir")).and_then(|file| file.modified());
        folder != self.own_folder && added.is_ok_and(|added| added > self.system_time)
    }

    /// Returns what has happened since the start in the worktree at `root`, whose git folder is `folder`.
    fn trail_of(&self, folder: &Path, root: &str, deadline: Option<Instant>) -> Trail {
        let is_own = folder == self.own_folder;
        let log = folder.join("logs/HEAD");
        let (entries, head) = if folder.join("reftable").is_dir() {
            let history = History { folder: folder.into(), deadline };
            let start = self.checkout.start_commit.as_deref().filter(|_| is_own);
            let entries = reflog::ask_git(&history, start, self.started);
            (entries, history.answer(&["symbolic-ref", "--quiet", "HEAD"]))
        } else {
            let entries = match self.mark.filter(|_| is_own) {
                Some(mark) => reflog::read_after(&log, mark, self.started),
                None => reflog::read(&log),
            };
            (entries, head::loose(&folder.join("HEAD")))
        };
        let branch = head.and_then(|head| Some(head.split_once("refs/heads/")?.1.to_owned()));
        Trail { worktree: root.into(), entries, branch, is_certain: true }
    }

    /// Returns the commits of the new branches among `adopted` that no worktree's reflog has. A worktree
    /// takes its reflog along when it is removed, but its branch has one too.
    fn trails_of_removed_worktrees(
        &self,
        adopted: &HashSet<String>,
        linked: &[PathBuf],
    ) -> Vec<Trail> {
        let common = Path::new(&self.checkout.git_folder);
        let mut trails = Vec::new();
        for branch in adopted.iter().filter(|branch| !branch.contains("..")) {
            let log = common.join(format!("logs/refs/heads/{branch}"));
            let created = fs::metadata(&log).and_then(|file| file.created());
            if created.is_ok_and(|created| created > self.system_time) {
                trails.push(Trail {
                    worktree: String::new(),
                    entries: reflog::read(&log),
                    branch: Some(branch.clone()),
                    is_certain: true,
                });
            }
        }
        if !trails.is_empty() {
            let folders = linked.iter().map(PathBuf::as_path).chain([common]);
            let entries = folders.flat_map(|folder| reflog::read(&folder.join("logs/HEAD")));
            let made_elsewhere: HashSet<String> =
                entries.filter(Entry::is_new_work).map(|entry| entry.new).collect();
            trails.retain(|trail| {
                let mut work = trail.entries.iter().filter(|entry| entry.is_new_work());
                !work.any(|entry| made_elsewhere.contains(&entry.new))
            });
        }
        trails
    }
}

/// Returns the branch that an entry merges or checks out.
fn adopted_branch(entry: &Entry) -> Option<String> {
    match &entry.action {
        Action::Merge(name) | Action::Checkout { to: name, .. } => Some(name.clone()),
        _ => None,
    }
}

/// What all of a session's commits do to one line.
#[derive(Default)]
struct Total {
    difference: i64,
    /// The index of the last commit that changes the line.
    commit: usize,
    /// A number for the line's file within that commit.
    file: usize,
}

/// Returns a sample of each commit's changed lines. A line that several commits change is counted
/// with the last, and not at all if they leave it as it was.
fn sample_lines(history: &History, made: &[Made]) -> Result<Vec<Vec<LineChange>>> {
    if made.is_empty() {
        return Ok(Vec::new());
    }
    let diffs: Vec<Diff> = made.iter().map(Made::diff).collect();
    let mut totals = HashMap::<LineChange, Total>::new();
    let mut file = 0;
    history.changes(&diffs, |commit, changes| {
        file += 1;
        for (line, difference) in changes.lines {
            if difference != 0 {
                let total = totals.entry(line).or_default();
                *total = Total { difference: total.difference + difference, commit, file };
            }
        }
    })?;
    let mut commits = vec![HashMap::<usize, Vec<LineChange>>::new(); made.len()];
    for (line, total) in totals.into_iter().filter(|(_, total)| total.difference != 0) {
        let change = if total.difference > 0 { line } else { line.inverse() };
        commits[total.commit].entry(total.file).or_default().push(change);
    }
    Ok(commits.into_iter().map(|files| sample(files.into_values())).collect())
}

/// Takes lines from each file in turn, so that a generated file does not crowd out the others. Within
/// a file, additions and removals take turns, so that a large deletion does not hide what replaces
/// it. Among either, the smallest hashes are a fair sample.
fn sample(files: impl Iterator<Item = Vec<LineChange>>) -> Vec<LineChange> {
    let hash = |line: &LineChange| line.number().unsigned_abs();
    let mut ranked = Vec::new();
    for mut lines in files {
        lines.sort_unstable_by_key(hash);
        let (added, removed): (Vec<_>, Vec<_>) =
            lines.into_iter().partition(|line| line.is_addition());
        let mut in_turns = Vec::new();
        for index in 0..SAMPLED_LINES {
            in_turns.extend(added.get(index).into_iter().chain(removed.get(index)).copied());
        }
        ranked.extend(in_turns.into_iter().enumerate());
    }
    ranked.sort_unstable_by_key(|(rank, line)| (*rank, !line.is_addition(), hash(line)));
    ranked.into_iter().take(SAMPLED_LINES).map(|(_, line)| line).collect()
}
