//! The commits that a session made: ids and hashes, and never a message, a path or a line's text.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Time;

/// One commit of a session, with what another clone needs to recognise its changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    /// Its full id.
    pub id: String,
    /// The id of its parent, unless it is a repository's first commit.
    pub parent: Option<String>,
    /// The branch that it was made on, unless `HEAD` was detached.
    pub branch: Option<String>,
    /// Its committer's date.
    pub time: Time,
    /// False if someone else may have made it. No outcome is derived from such a commit.
    pub is_certain: bool,
    /// A sample of the lines that it changed, leaving out those that the session changed back.
    /// `None` if git could not list them in time, or if they have been pruned.
    pub lines: Option<Vec<LineChange>>,
}

/// A commit as a journal has it, with what tells it from those of the home's other sessions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenCommit {
    /// The commit.
    pub commit: Commit,
    /// The root of the worktree that it was made in. This never leaves the home.
    pub worktree: String,
    /// The second in which git logged it.
    pub logged: Time,
}

/// A line that was added to a file or removed from it, as a 48-bit hash of the path and the line.
///
/// A removal is the negative of the addition, so the changes of a commit and its revert add up to zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LineChange(i64);

impl LineChange {
    /// Returns the addition of `line` to the file at `path`.
    pub fn addition(path: &[u8], line: &[u8]) -> Self {
        let hash = Sha256::new().chain_update(path).chain_update([0]).chain_update(line).finalize();
        let number = hash[..6].iter().fold(0, |number, byte| number << 8 | i64::from(*byte));
        // Zero would be its own inverse.
        Self(number.max(1))
    }

    /// Returns the change that undoes this one.
    pub fn inverse(self) -> Self {
        Self(self.0.wrapping_neg())
    }

    /// Returns whether it adds its line, and does not remove it.
    pub fn is_addition(self) -> bool {
        self.0 > 0
    }

    /// Returns the hash, which is negative for a removal.
    pub fn number(self) -> i64 {
        self.0
    }
}
