//! Runs the user's `git`, so that it does not use the network, and a query changes nothing.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use crate::error::{Error, Result, ResultExt};
use crate::harness::repository::history::git_command;
use crate::text::one_line;

/// One checkout.
pub(super) struct Git {
    /// The canonical path of its top folder.
    pub root: PathBuf,
    /// Whether it is lockmount's own, for which the user's settings and filters do not hold.
    is_scratch: bool,
}

impl Git {
    /// Takes `root`, a canonical path, for the top folder of a checkout, which it need not be yet.
    pub fn at(root: &Path) -> Self {
        Self { root: root.to_owned(), is_scratch: false }
    }

    /// Finds the checkout that has `folder`, which must be a canonical path.
    pub fn around(folder: &Path) -> Result<Self> {
        let git = Self::at(folder);
        let output = git.output(&["rev-parse", "--show-toplevel"], Stdio::null())?;
        if !output.status.success() {
            let said = one_line(&String::from_utf8_lossy(&output.stderr));
            if !said.contains("not a git repository") {
                return Err(Error::failed(format!("git cannot use {}: {said}", folder.display())));
            }
            let message = format!("{} is not in a git repository", folder.display());
            return Err(Error::not_found(message)
                .with_hint("`check` compares with a commit; `lockmount lint` needs none"));
        }
        Ok(Self { root: path_of_line(&output.stdout).canonicalize()?, is_scratch: false })
    }

    /// Makes a repository at `root` that has no file yet, and borrows this one's objects.
    pub fn lend_objects_to(&self, root: &Path) -> Result<Self> {
        std::fs::create_dir_all(root)?;
        let scratch = Self { root: root.canonicalize()?, is_scratch: true };
        let format = self.line(&["rev-parse", "--show-object-format"])?;
        scratch.run(&["init", "-q", "--template=", &format!("--object-format={format}")])?;
        let objects = self.run(&["rev-parse", "--git-path", "objects"])?;
        let objects = self.root.join(path_of_line(&objects));
        std::fs::write(root.join(".git/objects/info/alternates"), objects.as_os_str().as_bytes())?;
        Ok(scratch)
    }

    /// Returns the one line that a command prints.
    pub fn line(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments)?).trim_end().to_owned())
    }

    /// Returns the line that a query prints, or `None` if it has no answer.
    pub fn answer(&self, arguments: &[&str]) -> Option<String> {
        self.line(arguments).ok().filter(|line| !line.is_empty())
    }

    /// Returns the records that a command with `-z` prints, each as a path.
    pub fn records(&self, arguments: &[&str]) -> Result<Vec<PathBuf>> {
        let printed = self.run(arguments)?;
        let records = printed.split(|byte| *byte == 0).filter(|record| !record.is_empty());
        Ok(records.map(|record| OsStr::from_bytes(record).into()).collect())
    }

    /// Returns what a command prints.
    pub fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        succeeded(arguments, self.output(arguments, Stdio::null())?)
    }

    /// Runs a command that reads `paths`, each ended by NUL.
    pub fn run_on(&self, arguments: &[&str], paths: &[&Path]) -> Result<()> {
        let input = list_in_file(paths).context("cannot write a temporary file")?;
        succeeded(arguments, self.output(arguments, input.into())?).map(drop)
    }

    /// Returns whether the history has been cut off.
    pub fn is_shallow(&self) -> bool {
        self.answer(&["rev-parse", "--is-shallow-repository"]).as_deref() == Some("true")
    }

    fn output(&self, arguments: &[&str], input: Stdio) -> Result<Output> {
        let mut command = git_command(&self.root);
        command.args(arguments).stdin(input);
        if self.is_scratch {
            command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
            command.env_remove("GIT_CONFIG_COUNT").env_remove("GIT_CONFIG_PARAMETERS");
        }
        command.output().context("cannot run git")
    }
}

fn succeeded(arguments: &[&str], output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let cause = said.lines().next().unwrap_or("it gave no reason");
    Err(Error::failed(format!("`git {}` failed: {cause}", arguments[0])))
}

fn path_of_line(line: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(line)))
}

fn list_in_file(paths: &[&Path]) -> io::Result<File> {
    let mut list = Vec::new();
    for path in paths {
        list.extend(path.as_os_str().as_bytes());
        list.push(0);
    }
    let mut file = tempfile::tempfile()?;
    file.write_all(&list)?;
    file.rewind()?;
    Ok(file)
}
