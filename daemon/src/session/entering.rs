//! The supervisor's side of a process that mounts: the command before it starts, or a helper that
//! joins it later.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result, bail};

use super::enter::{self, Report, Task};
use super::link::Link;
use super::namespace::{self, Namespaces};
use super::process::Process;
use super::run::CannotExecute;
use super::this_program;
use super::watch::Watch;

pub const GONE: &str = "the process that mounts ended without a word";

/// Dropped before it has become the command, it is killed.
pub struct Entering {
    pub process: Process,
    pub link: Link,
}

impl Entering {
    pub fn new(child: io::Result<(Process, Link)>) -> Result<Self> {
        child.map(|(process, link)| Self { process, link }).context("cannot start a process")
    }

    /// Starts a helper that joins `namespaces` and does `task` there.
    pub(super) fn helper(namespaces: &Namespaces, task: &Task) -> Result<Self> {
        let mut command = this_program();
        command.arg(enter::COMMAND);
        let helper = Self::new(Process::spawn(command))?;
        helper.link.send(task, None).context(GONE)?;
        namespaces.send(&helper.link, &()).context(GONE)?;
        Ok(helper)
    }

    fn hear(&self) -> Result<(Report, Option<OwnedFd>)> {
        match self.link.receive()?.context(GONE)? {
            (Report::Failed(refusal), _) => bail!(refusal),
            (Report::Mounted, None) => bail!("there are too many open files; raise `ulimit -Hn`"),
            heard => Ok(heard),
        }
    }

    /// The connection of its next mount.
    pub fn mounted(&self) -> Result<OwnedFd> {
        match self.hear()? {
            (Report::Mounted, Some(device)) => Ok(device),
            _ => bail!(GONE),
        }
    }

    /// The folder beneath its next veil and that veil's connection, unless the folder has gone.
    pub fn veiled(&self) -> Result<Option<(OwnedFd, OwnedFd)>> {
        match self.hear()? {
            (Report::Beneath, Some(folder)) => Ok(Some((folder, self.mounted()?))),
            (Report::Beneath, None) => Ok(None),
            _ => bail!(GONE),
        }
    }

    pub fn finished(self) -> Result<()> {
        self.hear().map(drop)
    }

    /// Lets the command go on from its first mount, and returns the namespaces that it ends up in.
    pub fn confined(&self) -> Result<Namespaces> {
        self.link.send(&(), None)?;
        let mut handles = Vec::new();
        loop {
            match self.hear()? {
                (Report::NeedsUsers, _) => {
                    namespace::share_all_users(self.process.id)?;
                    self.link.send(&(), None)?;
                }
                (Report::Namespace, Some(handle)) => handles.push(handle),
                _ => bail!(GONE),
            }
            match handles.try_into() {
                Ok(both) => return Ok(Namespaces(both)),
                Err(some) => handles = some,
            }
        }
    }

    /// Lets it become `program`, now that all its mounts are served, and returns its id.
    pub fn started(self, program: &OsString) -> Result<(u32, Option<Watch>)> {
        // If it has failed, it has said why.
        let _ = self.link.send(&(), None);
        let mut watch = None;
        while let Some((report, fd)) = self.link.receive()? {
            match report {
                Report::Covered(folders) => watch = fd.map(|table| Watch::new(table, folders)),
                Report::Failed(refusal) => bail!(refusal),
                Report::CannotExecute { errno } => {
                    let source = io::Error::from_raw_os_error(errno);
                    bail!(CannotExecute { program: program.clone(), source })
                }
                _ => bail!(GONE),
            }
        }
        Ok((self.process.release(), watch))
    }
}
