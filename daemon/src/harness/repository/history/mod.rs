//! Reads a repository's commits and what they changed, and finds those that a session has made.
//!
//! Only git's plumbing is run, with no work tree and no index. So it starts no hook and no program
//! that a repository's settings name, and a commit has the same changes in every clone.

mod changes;
mod lineage;
mod made;
mod reflog;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Instant;

use lockmount_accesslog::Time;

pub use self::changes::{Diff, FileChanges};
pub use self::made::CommitWatch;
use crate::error::{Error, Result, ResultExt};

/// The variables that would point git at another repository or index. A hook has them set.
const LOCATING_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
];

/// The fields of a [`LoggedCommit`], each after a NUL. Git lets no message have one.
const COMMIT_FORMAT: &str = "--format=%x00%H%x00%P%x00%ct%x00%ae %at%x00%B";

/// Returns a command for the user's `git` in `folder`, which fetches nothing and refreshes no index.
pub fn git_command(folder: &Path) -> Command {
    let mut command = Command::new("git");
    // A repository's own settings could name a program to run as its monitor.
    command.args(["-c", "core.fsmonitor=false"]).current_dir(folder);
    command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_OPTIONAL_LOCKS", "0").env("LC_ALL", "C");
    for variable in LOCATING_VARIABLES {
        command.env_remove(variable);
    }
    command
}

/// Returns the time of one of git's dates.
pub fn time_of_seconds(seconds: &str) -> Option<Time> {
    Some(Time(seconds.parse::<i64>().ok()?.saturating_mul(1_000_000)))
}

/// A commit as git lists it. Its text stays in memory.
#[derive(Clone, Debug)]
pub struct LoggedCommit {
    /// Its full id.
    pub id: String,
    /// The ids of its parents.
    pub parents: Vec<String>,
    /// Its committer's date.
    pub time: Time,
    /// Its author's address and date, which a rebase keeps.
    pub authorship: String,
    /// Its whole message.
    pub message: String,
}

impl LoggedCommit {
    /// Returns the first line of its message.
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

/// The history in one git folder.
pub struct History {
    /// The git folder.
    pub folder: PathBuf,
    /// When any git that still runs is killed.
    pub deadline: Option<Instant>,
}

impl History {
    /// Opens the history in a git folder, with no deadline.
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), deadline: None }
    }

    /// Returns what a query prints, or `None` if it has no answer.
    pub fn answer(&self, arguments: &[&str]) -> Option<String> {
        self.text(arguments, "")
            .ok()
            .map(|text| text.trim_end().into())
            .filter(|text: &String| !text.is_empty())
    }

    /// Lists the commits that `rev-list` gives for `revisions`. Those that are missing are passed over.
    pub fn commits(&self, options: &[&str], revisions: &[&str]) -> Result<Vec<LoggedCommit>> {
        let mut arguments = vec!["rev-list", "--encoding=UTF-8", COMMIT_FORMAT];
        arguments.extend(options);
        arguments.extend(["--ignore-missing", "--stdin"]);
        let printed = self.text(&arguments, &(revisions.join("\n") + "\n"))?;
        let fields: Vec<&str> = printed.split('\0').skip(1).collect();
        let mut commits = Vec::new();
        for [id, parents, time, authorship, rest] in fields.as_chunks().0 {
            // The line with which git heads the next commit follows the message.
            let message = match rest.rsplit_once("\ncommit ") {
                Some((message, _)) if (commits.len() + 1) * 5 < fields.len() => message,
                _ => rest,
            };
            commits.push(LoggedCommit {
                id: (*id).into(),
                parents: parents.split_whitespace().map(String::from).collect(),
                time: time_of_seconds(time).unwrap_or_default(),
                authorship: (*authorship).into(),
                message: message.into(),
            });
        }
        Ok(commits)
    }

    fn text(&self, arguments: &[&str], input: &str) -> Result<String> {
        let mut printed = Vec::new();
        self.stream(arguments, input, |output| output.read_to_end(&mut printed).map(drop))?;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    }

    /// Runs git with `input`, and lets `read` take its output as it comes.
    fn stream(
        &self,
        arguments: &[&str],
        input: &str,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<()> + Send,
    ) -> Result<()> {
        let input = file_with(input).context("cannot write a temporary file")?;
        let mut errors = file_with("").context("cannot write a temporary file")?;
        let mut command = self.command(arguments);
        command.stdin(input).stdout(Stdio::piped()).stderr(errors.try_clone()?);
        let mut git = command.spawn().context("cannot run git")?;
        let output = git.stdout.take().ok_or_else(|| Error::failed("git has no output"))?;

        let (sender, receiver) = mpsc::channel();
        let was_read = thread::scope(|scope| {
            thread::Builder::new()
                .spawn_scoped(scope, move || sender.send(read(&mut BufReader::new(output))))?;
            let Some(deadline) = self.deadline else {
                return receiver.recv().map_err(io::Error::other)?;
            };
            let waited = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            if matches!(waited, Err(RecvTimeoutError::Timeout)) {
                git.kill()?;
            }
            waited.map_err(io::Error::other)?
        });
        let status = git.wait()?;
        was_read.context("cannot read what git says")?;
        if status.success() {
            return Ok(());
        }
        let mut said = String::new();
        errors.rewind()?;
        errors.read_to_string(&mut said).ok();
        let cause = said.lines().next().unwrap_or("it gave no reason");
        Err(Error::failed(format!("`git {}` failed: {cause}", arguments[0])))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = git_command(&self.folder);
        command.args(["--git-dir=.", "--no-replace-objects"]);
        // A large file counts as one change, as a binary one does. No user's attributes count.
        for setting in
            ["core.bigFileThreshold=1m", "core.quotePath=true", "core.attributesFile=/dev/null"]
        {
            command.args(["-c", setting]);
        }
        // A git too old for `GIT_NO_LAZY_FETCH` would fetch what a partial clone lacks.
        command.env("GIT_ALLOW_PROTOCOL", "none").env("GIT_INDEX_FILE", "no-index");
        command.args(arguments);
        command
    }
}

fn file_with(text: &str) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file)
}
