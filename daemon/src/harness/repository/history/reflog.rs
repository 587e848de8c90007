//! Reads reflogs, in which git says what moved a checkout's `HEAD` or a branch, and when.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use lockmount_accesslog::Time;

use super::{History, time_of_seconds};
use crate::harness::repository::head::is_commit_id;

/// The most of a reflog that is read, from its end, which is about 20,000 entries.
const MAX_BYTES: u64 = 4 << 20;

/// The most entries that git is asked for, where the reflog is not a file.
const MAX_ENTRIES: &str = "--max-count=20000";

/// One move of a reference.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub old: String,
    pub new: String,
    /// The second in which it was logged.
    pub time: Time,
    pub action: Action,
}

/// What has moved a reference.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Action {
    /// New work was committed.
    Commit,
    /// The old commit was amended.
    Amend,
    /// A rebase has changed the old commit's message, or has folded another commit into it.
    Rewrite,
    /// A rebase or a cherry-pick has copied some commit.
    Copy,
    /// `HEAD` has left a branch, or a commit, for another.
    Checkout { from: String, to: String },
    /// A branch of this name was merged.
    Merge(String),
    /// Anything else, such as a pull or a reset.
    Other,
}

impl Action {
    fn of(message: &str) -> Self {
        let (verb, detail) = message.split_once(':').unwrap_or((message, ""));
        let has_step = |steps: &[&str]| steps.iter().any(|step| verb.ends_with(step));
        match verb {
            "commit" | "commit (initial)" | "revert" => Self::Commit,
            "commit (amend)" => Self::Amend,
            "cherry-pick" | "commit (cherry-pick)" | "rebase" => Self::Copy,
            "checkout" => {
                let names =
                    detail.strip_prefix(" moving from ").and_then(|rest| rest.split_once(" to "));
                names.map_or(Self::Other, |(from, to)| Self::Checkout {
                    from: from.into(),
                    to: to.into(),
                })
            }
            _ if has_step(&["(pick)", "(edit)", "(continue)"]) => Self::Copy,
            _ if has_step(&["(reword)", "(squash)", "(fixup)"]) => Self::Rewrite,
            _ => verb.strip_prefix("merge ").map_or(Self::Other, |name| Self::Merge(name.into())),
        }
    }
}

impl Entry {
    /// Returns whether it has made a commit that is no copy of another.
    pub fn is_new_work(&self) -> bool {
        matches!(self.action, Action::Commit | Action::Amend)
    }

    /// Parses `OLD NEW NAME <ADDRESS> SECONDS ZONE`, a tab and a message.
    fn parse(line: &str) -> Option<Self> {
        let (fields, message) = line.split_once('\t').unwrap_or((line, ""));
        let mut words = fields.split(' ');
        let old = words.next().filter(|id| is_commit_id(id))?;
        let new = words.next().filter(|id| is_commit_id(id))?;
        let time = time_of_seconds(words.nth_back(1)?)?;
        Some(Self { old: old.into(), new: new.into(), time, action: Action::of(message) })
    }
}

/// Where the file of a reflog ended at some moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    inode: u64,
    length: u64,
}

impl Mark {
    /// Returns the present end of the file at `path`, unless there is none.
    pub fn at_end_of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self { inode: metadata.ino(), length: metadata.len() })
    }
}

/// Returns all the entries of the reflog in the file at `path`, oldest first.
pub(super) fn read(path: &Path) -> Vec<Entry> {
    read_from(path, 0).unwrap_or_default()
}

/// Returns the entries that have been added to a file since `mark`, which was taken at `time`.
pub(super) fn read_after(path: &Path, mark: Mark, time: Time) -> Vec<Entry> {
    let now = Mark::at_end_of(path);
    if now.is_some_and(|now| now.inode == mark.inode && now.length >= mark.length) {
        return read_from(path, mark.length).unwrap_or_default();
    }
    // `git gc` has written the file anew, so only the entries' times are left to go by.
    read(path).into_iter().filter(|entry| entry.time > time).collect()
}

fn read_from(path: &Path, offset: u64) -> Option<Vec<Entry>> {
    // Opening a named pipe could wait for ever.
    let length = fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len();
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(offset.max(length.saturating_sub(MAX_BYTES)))).ok()?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).lines().filter_map(Entry::parse).collect())
}

/// Asks git for the entries of `HEAD` since `time`, when it was at `start`. This is for a repository
/// that keeps its references in another format.
pub(super) fn ask_git(history: &History, start: Option<&str>, time: Time) -> Vec<Entry> {
    let format = "--format=%H %gd %gs";
    let arguments =
        ["log", "-g", "--no-show-signature", "--date=unix", format, MAX_ENTRIES, "HEAD", "--"];
    let printed = history.answer(&arguments).unwrap_or_default();
    let mut entries: Vec<Entry> = Vec::new();
    for line in printed.lines().rev() {
        let Some((new, rest)) = line.split_once(" HEAD@{") else { continue };
        let Some((seconds, message)) = rest.split_once("} ") else { continue };
        let old = entries.last().map(|last| last.new.clone()).unwrap_or_default();
        let time = time_of_seconds(seconds).unwrap_or_default();
        entries.push(Entry { old, new: new.into(), time, action: Action::of(message) });
    }
    // Within the second of the start, an entry counts only if it follows the last one at `start`.
    let last_before =
        entries.iter().rposition(|entry| entry.time <= time && Some(&*entry.new) == start);
    entries.split_off(last_before.map_or(0, |index| index + 1))
}
