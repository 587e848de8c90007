//! How another command reaches a running session: `sessions/ID.sock`, in the home, where the
//! session's own command cannot.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use lockmount_accesslog::SessionId;
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::supervisor;

/// Each is answered with a `Result<(), Refusal>`.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Unmount { force: bool },
}

fn path(session: &SessionId) -> String {
    format!("sessions/{session}.sock")
}

pub struct Control {
    listener: UnixListener,
    path: PathBuf,
}

impl Control {
    pub fn listen(session: &SessionId) -> io::Result<Self> {
        let path = supervisor::home().join(path(session));
        Ok(Self { listener: UnixListener::bind(&path)?, path })
    }

    /// None if the caller said nothing that makes sense.
    pub fn accept(&self) -> Option<(Request, Link)> {
        let (stream, _) = self.listener.accept().ok()?;
        stream.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
        let link = Link(stream);
        Some((link.receive().ok()??.0, link))
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// None if the session is not running in this home. What a killed one left is removed.
pub fn connect(home: &Path, session: &SessionId) -> Option<Link> {
    // A socket's path has at most 107 bytes, and the home's may have more.
    let home = File::open(home).ok()?;
    let path = format!("/proc/self/fd/{}/{}", home.as_raw_fd(), path(session));
    let stream = UnixStream::connect(&path).inspect_err(|error| {
        if error.kind() == io::ErrorKind::ConnectionRefused {
            let _ = fs::remove_file(&path);
        }
    });
    stream.ok().map(Link)
}
