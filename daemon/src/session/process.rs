//! A child that is this program too, and the link to it.

use std::io;
use std::process::{self, Command, ExitStatus};

use anyhow::Result;

use super::link::Link;
use crate::sys;

/// Dropped while it runs, it is killed.
pub struct Process {
    pub id: u32,
    /// Whether it is still this value's to wait for.
    is_held: bool,
}

impl Process {
    /// Spares the child the loading of the program. The caller must have one thread, and hold nothing
    /// that a second process must not have, such as a database or a file's lock.
    pub fn fork(work: impl FnOnce(Link) -> Result<()>) -> io::Result<(Self, Link)> {
        let (ours, theirs) = Link::pair()?;
        let Some(id) = sys::fork()? else {
            drop(ours);
            process::exit(work(Link(theirs.into())).is_err().into())
        };
        Ok((Self { id, is_held: true }, ours))
    }

    /// Its standard input is the link.
    pub fn spawn(mut command: Command) -> io::Result<(Self, Link)> {
        let (ours, theirs) = Link::pair()?;
        Ok((Self { id: command.stdin(theirs).spawn()?.id(), is_held: true }, ours))
    }

    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.is_held = false;
        sys::wait_for_child(self.id)
    }

    /// Leaves it running, for the caller to wait for.
    pub fn release(mut self) -> u32 {
        self.is_held = false;
        self.id
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_held {
            sys::kill(self.id, libc::SIGKILL);
            let _ = self.wait();
        }
    }
}
