//! Messages between a session's processes: a length, then JSON, and at most one descriptor.

use std::io::{self, IoSlice, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sys;

pub struct Link(pub UnixStream);

impl Link {
    /// One end for this process, and one to give to a child.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        UnixStream::pair().map(|(ours, theirs)| (Self(ours), theirs.into()))
    }

    /// The end that a spawned [`super::process::Process`] was given.
    pub fn from_stdin() -> io::Result<Self> {
        Ok(Self(io::stdin().as_fd().try_clone_to_owned()?.into()))
    }

    pub fn send(&self, message: &impl Serialize, fd: Option<BorrowedFd>) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        let frame = [&(json.len() as u32).to_le_bytes(), &*json].concat();
        let fds = Vec::from_iter(fd.map(|fd| fd.as_raw_fd()));
        let rights = Vec::from_iter(fd.map(|_| ControlMessage::ScmRights(&fds)));
        let (socket, flags) = (self.0.as_raw_fd(), MsgFlags::MSG_NOSIGNAL);
        let sent = sendmsg::<()>(socket, &[IoSlice::new(&frame)], &rights, flags, None)?;
        (&self.0).write_all(&frame[sent..])
    }

    /// None once the other end has closed.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<(T, Option<OwnedFd>)>> {
        let mut length = [0; 4];
        let (read, fd) = match sys::receive(self.0.as_fd(), &mut length) {
            Ok((0, _)) => return Ok(None),
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => return Ok(None),
            received => received?,
        };
        (&self.0).read_exact(&mut length[read..])?;
        let mut json = Vec::new();
        (&self.0).take(u32::from_le_bytes(length).into()).read_to_end(&mut json)?;
        Ok(Some((serde_json::from_slice(&json)?, fd)))
    }

    /// Whether `receive` would return at once.
    pub fn is_ready(&self) -> bool {
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
    }

    /// Says that nothing more will be sent.
    pub fn hang_up(&self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}
