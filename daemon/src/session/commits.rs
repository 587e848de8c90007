//! Records the commits that a session has made, as its command ends.

use lockmount_accesslog::{Journal, Record, Start};

use crate::harness::repository::history::CommitWatch;
use crate::notice::Notices;

/// The watch on a session's repository, if it has one and its commits have yet to be recorded.
pub(super) struct Commits(Option<CommitWatch>);

impl Commits {
    /// Begins to watch the checkout that a session starts in.
    pub fn watch(start: &Start) -> Self {
        Self(start.checkout.as_ref().and_then(CommitWatch::begin))
    }

    /// Appends the session's commits to its journal. A second call does nothing.
    pub fn record(&mut self, journal: &mut Journal, notices: &Notices) {
        let Some(watch) = self.0.take() else { return };
        match watch.commits() {
            Ok(commits) if commits.is_empty() => {}
            Ok(commits) => {
                if !journal.append(&Record::Commits(commits)) {
                    notices.warn(
                        "the session's commits are not recorded: its journal cannot be written",
                    );
                }
            }
            Err(error) => notices.warn(error.context("the session's commits are not recorded")),
        }
    }
}
