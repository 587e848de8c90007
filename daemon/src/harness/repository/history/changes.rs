//! Reduces commits to the lines that they add and remove.
//!
//! A line is known by its file and its text, and not by its place or its neighbours. So a change is
//! recognised after a rebase or a squash, whatever else has happened to the file.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead};

use lockmount_accesslog::LineChange;

use super::History;
use crate::error::Result;

/// The options of `diff-tree`. With `--always` it heads each diff with its commit, even an empty one.
const DIFF: [&str; 13] = [
    "diff-tree",
    "--stdin",
    "--always",
    "--root",
    "-r",
    "--patch",
    "--unified=0",
    "--find-renames",
    "-l1000",
    "--full-index",
    "--no-textconv",
    "--no-ext-diff",
    "--no-color",
];

/// A commit, and what to compare it with.
#[derive(Clone, Copy, Debug)]
pub struct Diff<'a> {
    /// The commit's id.
    pub commit: &'a str,
    /// The id of the earlier commit, or `None` for a commit without a parent.
    pub base: Option<&'a str>,
}

/// What one commit does to one file.
#[derive(Debug, Default)]
pub struct FileChanges {
    /// The file's path, as git prints it.
    pub path: Vec<u8>,
    /// How many more copies of each line the file has afterwards, by that line's addition. A line that
    /// has only moved has zero.
    pub lines: HashMap<LineChange, i64>,
    /// The lines of each run of adjacent changes, by their additions.
    runs: Vec<Vec<LineChange>>,
}

impl FileChanges {
    /// Returns the lines that changed right beside a new line. A removal among them is part of a
    /// rewrite, and not a plain deletion.
    pub fn rewritten(&self) -> HashSet<LineChange> {
        let is_new = |line: &LineChange| self.lines[line] > 0;
        self.runs.iter().filter(|run| run.iter().any(is_new)).flatten().copied().collect()
    }

    fn end_run(&mut self) {
        if self.runs.last().is_some_and(|run| !run.is_empty()) {
            self.runs.push(Vec::new());
        }
    }

    fn count(&mut self, text: &[u8], difference: i64) {
        // A blank line or a lone bracket is in too many changes to tell them apart.
        if text.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()) {
            let line = LineChange::addition(&self.path, text.trim_ascii());
            *self.lines.entry(line).or_default() += difference;
            match self.runs.last_mut() {
                Some(run) => run.push(line),
                None => self.runs.push(vec![line]),
            }
        }
    }
}

impl History {
    /// Hands each changed file of each of `diffs` to `visit`, with the index of its diff, in order. It
    /// runs one git for all, and holds one file at a time.
    pub fn changes(
        &self,
        diffs: &[Diff],
        visit: impl FnMut(usize, FileChanges) + Send,
    ) -> Result<()> {
        let line = |diff: &Diff| match diff.base {
            Some(base) => format!("{} {base}\n", diff.commit),
            None => format!("{}\n", diff.commit),
        };
        let input: String = diffs.iter().map(line).collect();
        self.stream(&DIFF, &input, |patches| read_patches(patches, diffs, visit))
    }
}

/// The part of a patch that is about one file, as far as it has been read.
#[derive(Default)]
struct FilePatch {
    changes: FileChanges,
    /// The ids of the file's old and new content, from the header.
    blobs: Option<(Vec<u8>, Vec<u8>)>,
    is_in_hunks: bool,
}

impl FilePatch {
    /// Begins with the rest of the line `diff --git a/PATH b/PATH`. A rename has a line of its own.
    fn new(names: &[u8]) -> Self {
        let second = names.get(names.len() / 2 + 1..).unwrap_or_default();
        let second = second.strip_prefix(b"\"").unwrap_or(second);
        let path = without_quotes(second.strip_prefix(b"b/").unwrap_or(second));
        Self { changes: FileChanges { path, ..FileChanges::default() }, ..Self::default() }
    }

    fn read(&mut self, line: &[u8]) {
        if self.is_in_hunks {
            match line {
                [b'+', text @ ..] => self.changes.count(text, 1),
                [b'-', text @ ..] => self.changes.count(text, -1),
                [b'@' | b' ', ..] => self.changes.end_run(),
                _ => {}
            }
        } else if line.starts_with(b"@@") {
            self.is_in_hunks = true;
            self.changes.end_run();
        } else if let Some(path) = line.strip_prefix(b"rename to ") {
            self.changes.path = without_quotes(path);
        } else if let Some(mode) = line.strip_prefix(b"old mode ") {
            self.changes.count(mode, -1);
        } else if let Some(mode) = line.strip_prefix(b"new mode ") {
            self.changes.count(mode, 1);
        } else if let Some(rest) = line.strip_prefix(b"index ") {
            let mut ids = rest.split(|byte| b". ".contains(byte)).filter(|id| !id.is_empty());
            self.blobs = ids.next().map(Vec::from).zip(ids.next().map(Vec::from));
        }
    }

    /// Returns the changes. The content of a file without lines, such as a binary one, is one line.
    fn finish(mut self) -> FileChanges {
        if let Some((old, new)) = self.blobs.filter(|_| !self.is_in_hunks) {
            for (id, difference) in [(old, -1), (new, 1)] {
                if id.iter().any(|digit| *digit != b'0') {
                    self.changes.count(&id, difference);
                }
            }
        }
        self.changes
    }
}

fn without_quotes(path: &[u8]) -> Vec<u8> {
    let path = path.strip_prefix(b"\"").unwrap_or(path);
    path.strip_suffix(b"\"").unwrap_or(path).to_vec()
}

fn read_patches(
    patches: &mut dyn BufRead,
    diffs: &[Diff],
    mut visit: impl FnMut(usize, FileChanges),
) -> io::Result<()> {
    let mut begun = 0;
    let mut file: Option<FilePatch> = None;
    for line in patches.split(b'\n') {
        let line = line?;
        let is_next_diff = diffs.get(begun).is_some_and(|diff| diff.commit.as_bytes() == line);
        let names = line.strip_prefix(b"diff --git ");
        if is_next_diff || names.is_some() {
            if let Some((index, patch)) = begun.checked_sub(1).zip(file) {
                visit(index, patch.finish());
            }
            begun += usize::from(is_next_diff);
            file = names.map(FilePatch::new);
        } else if let Some(patch) = &mut file {
            patch.read(&line);
        }
    }
    if let Some((index, patch)) = begun.checked_sub(1).zip(file) {
        visit(index, patch.finish());
    }
    if begun < diffs.len() {
        return Err(io::Error::other("it has left out the changes of some commits"));
    }
    Ok(())
}
