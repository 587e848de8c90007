//! Indexes the history of a default branch, so that a session is judged without running git.
//!
//! The branch is a row of *steps*: the commits on its line of first parents, oldest first. A step
//! brings all the commits that it merges, and changes whatever differs from the step before it.

use std::collections::{HashMap, HashSet};

use lockmount_accesslog::{LineChange, Time, Work};

use super::clone::{Branch, GitClone};
use crate::error::Result;
use crate::harness::repository::history::{Diff, FileChanges, LoggedCommit};

/// How far before the sessions' first commit the history is read. Git ends its walk at the first older
/// commit, whose date may come from a clock that was wrong.
const MARGIN_DAYS: u32 = 30;

/// The words of a subject that make a commit a fix.
const FIX_WORDS: [&str; 9] =
    ["fix", "fixes", "fixed", "fixing", "fixup", "bug", "bugfix", "hotfix", "regression"];

/// Parts of the names of files that most commits change, so that a fix in one says nothing.
const BUSY_FILES: [&str; 6] =
    ["changelog", "changes.", ".lock", "-lock.", "go.sum", "release-notes"];

/// One commit on the line of first parents.
pub(super) struct Step {
    /// When it reached the branch. No step is earlier than the one before it.
    pub time: Time,
    /// Whether it says that it reverts a commit, or is the exact inverse of an earlier step.
    pub is_revert: bool,
    is_fix: bool,
}

/// A step that changes how many copies of some line a file has.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub step: usize,
    /// The number by which the file is known.
    pub file: usize,
    pub difference: i64,
    /// Whether the step put new lines in the same place.
    pub is_rewrite: bool,
}

/// The part of a branch's history that some sessions can have a share in.
#[derive(Default)]
pub(super) struct Mainline {
    pub steps: Vec<Step>,
    /// The time up to which no step is missing.
    pub current_at: Time,
    /// See [`Branch::may_be_fork`].
    pub may_be_fork: bool,
    /// Whether the first step is where a shallow clone's history is cut off.
    pub is_cut_off: bool,
    /// The step that brought each commit.
    step_of: HashMap<String, usize>,
    /// The commits that a message says are reverted, each with the id and the step of the first revert.
    reverts: HashMap<String, (String, usize)>,
    /// What has happened to each line that a session has changed, by that line's addition.
    touches: HashMap<LineChange, Vec<Touch>>,
    file_numbers: HashMap<Vec<u8>, usize>,
    /// The fixes of each file, by its number.
    fixes: HashMap<usize, Vec<usize>>,
}

impl Mainline {
    /// Reads as much of `branch` as is needed to judge `sessions`.
    pub fn read(clone: &GitClone, branch: &Branch, sessions: &[&Work]) -> Result<Self> {
        let own_commits = || sessions.iter().flat_map(|work| &work.commits);
        let earliest = own_commits().map(|commit| commit.time).min().unwrap_or_default();
        let since = format!("--max-age={}", earliest.days_before(MARGIN_DAYS).0.max(0) / 1_000_000);
        let commits = clone.history.commits(&[&since], &[&branch.tip])?;
        let by_id: HashMap<&str, &LoggedCommit> =
            commits.iter().map(|commit| (commit.id.as_str(), commit)).collect();

        let first_parent =
            |commit: &&LoggedCommit| by_id.get(commit.parents.first()?.as_str()).copied();
        let mut line: Vec<&LoggedCommit> =
            std::iter::successors(by_id.get(branch.tip.as_str()).copied(), first_parent).collect();
        line.reverse();

        let mut mainline = Self {
            may_be_fork: branch.may_be_fork,
            is_cut_off: line
                .first()
                .is_some_and(|first| clone.shallow_commits().contains(&first.id)),
            ..Self::default()
        };
        for commit in &line {
            mainline.add_step(commit, &by_id);
        }
        let last_step = mainline.steps.last().map(|step| step.time);
        mainline.current_at = branch.fetched.max(last_step).unwrap_or_default().min(Time::now());

        for change in own_commits().flat_map(|commit| commit.lines.iter().flatten()) {
            mainline.touches.entry(as_addition(*change)).or_default();
        }
        // A step where the history is cut off would seem to add every file.
        let recent = mainline.steps.partition_point(|step| step.time < earliest.days_before(1));
        let first = recent.max(mainline.is_cut_off.into());
        mainline.read_changes(clone, &line, first)?;
        Ok(mainline)
    }

    /// Adds the next step, with the commits that it brings.
    fn add_step(&mut self, commit: &LoggedCommit, by_id: &HashMap<&str, &LoggedCommit>) {
        let number = self.steps.len();
        let mut brought = Vec::new();
        let mut to_visit = vec![commit];
        while let Some(next) = to_visit.pop() {
            if !self.step_of.contains_key(&next.id) {
                self.step_of.insert(next.id.clone(), number);
                brought.push(next);
                to_visit
                    .extend(next.parents.iter().filter_map(|parent| by_id.get(parent.as_str())));
            }
        }
        let mut is_revert = false;
        for reverter in &brought {
            for reverted in reverted_ids(&reverter.message) {
                self.reverts.entry(reverted.into()).or_insert((reverter.id.clone(), number));
                is_revert = true;
            }
        }
        // A feature's branch often has a fix of its own among its commits, and is no fix for that.
        let merged = &brought[1..];
        let fixes = merged.iter().filter(|commit| is_fix(commit.subject())).count();
        let is_fix = is_fix(commit.subject()) || fixes * 2 > merged.len();
        let time = self.steps.last().map_or(commit.time, |last| last.time.max(commit.time));
        self.steps.push(Step { time, is_revert, is_fix });
    }

    /// Reads what the steps from `first` on have changed.
    fn read_changes(
        &mut self,
        clone: &GitClone,
        line: &[&LoggedCommit],
        first: usize,
    ) -> Result<()> {
        let diffs: Vec<Diff> = line[first..]
            .iter()
            .map(|commit| Diff {
                commit: &commit.id,
                base: commit.parents.first().map(String::as_str),
            })
            .collect();
        let mut checksums = vec![0_i64; diffs.len()];
        clone.history.changes(&diffs, |index, file| {
            for (line, difference) in &file.lines {
                checksums[index] =
                    checksums[index].wrapping_add(line.number().wrapping_mul(*difference));
            }
            self.add_file(first + index, file);
        })?;
        let mut earlier = HashSet::new();
        for (step, checksum) in self.steps[first..].iter_mut().zip(checksums) {
            step.is_revert |= checksum != 0 && earlier.contains(&checksum.wrapping_neg());
            earlier.insert(checksum);
        }
        Ok(())
    }

    fn add_file(&mut self, step: usize, changes: FileChanges) {
        let rewritten = changes.rewritten();
        let FileChanges { path, lines, .. } = changes;
        let counts_as_fix = self.steps[step].is_fix && !is_busy(&path);
        let next_number = self.file_numbers.len();
        let file = *self.file_numbers.entry(path).or_insert(next_number);
        if counts_as_fix {
            self.fixes.entry(file).or_default().push(step);
        }
        for (line, difference) in lines.into_iter().filter(|(_, difference)| *difference != 0) {
            if let Some(touches) = self.touches.get_mut(&line) {
                let is_rewrite = rewritten.contains(&line);
                touches.push(Touch { step, file, difference, is_rewrite });
            }
        }
    }

    /// Returns the step that brought the commit with this id.
    pub fn step_of(&self, id: &str) -> Option<usize> {
        self.step_of.get(id).copied()
    }

    /// Returns the id and the step of the commit which says that it reverts the one with this id.
    pub fn revert_of(&self, id: &str) -> Option<(&str, usize)> {
        self.reverts.get(id).map(|(reverter, step)| (reverter.as_str(), *step))
    }

    /// Lists the steps from `first` on that make `change` or undo it. The difference is positive for
    /// those that make it.
    pub fn touches(&self, change: LineChange, first: usize) -> impl Iterator<Item = Touch> {
        let all = self.touches.get(&as_addition(change)).map_or(&[][..], Vec::as_slice);
        let later = &all[all.partition_point(|touch| touch.step < first)..];
        let sign = change.number().signum();
        later.iter().map(move |touch| Touch { difference: touch.difference * sign, ..*touch })
    }

    /// Lists the steps from `first` on that are fixes and change `file`.
    pub fn fixes(&self, file: usize, first: usize) -> &[usize] {
        let all = self.fixes.get(&file).map_or(&[][..], Vec::as_slice);
        &all[all.partition_point(|step| *step < first)..]
    }
}

fn as_addition(change: LineChange) -> LineChange {
    if change.is_addition() { change } else { change.inverse() }
}

/// Lists the ids in the sentences that `git revert` writes.
fn reverted_ids(message: &str) -> impl Iterator<Item = &str> {
    let rests = message.split("This reverts commit ").skip(1);
    rests.filter_map(|rest| rest.split(|letter: char| !letter.is_ascii_hexdigit()).next())
}

fn is_fix(subject: &str) -> bool {
    let mut words = subject.split(|letter: char| !letter.is_alphanumeric());
    words.any(|word| FIX_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)))
}

fn is_busy(path: &[u8]) -> bool {
    let path = String::from_utf8_lossy(path).to_lowercase();
    let name = path.rsplit('/').next().unwrap_or_default();
    BUSY_FILES.iter().any(|part| name.contains(part))
}
