//! Messages between lockmount's processes: a length, then JSON, with at most one descriptor.

use std::io::{self, IoSlice, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use lockmount_sandbox::sys;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// One end of a connection that carries whole messages.
#[derive(Debug)]
pub struct Socket(UnixStream);

impl Socket {
    /// Takes the end that this process's parent has left it under `number`.
    pub fn inherited(number: RawFd) -> io::Result<Self> {
        let taken = sys::take_inherited(number);
        Ok(taken.ok_or_else(|| io::Error::other("lockmount did not start this process"))?.into())
    }

    /// Sends a message.
    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, None)
    }

    /// Sends a descriptor alone.
    pub fn send_descriptor(&self, descriptor: impl AsFd) -> io::Result<()> {
        self.send_with(&(), Some(descriptor.as_fd()))
    }

    /// Sends a message, and a copy of `descriptor` if there is one.
    pub fn send_with(
        &self,
        message: &impl Serialize,
        descriptor: Option<BorrowedFd>,
    ) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        let frame = [&(json.len() as u32).to_le_bytes(), &*json].concat();
        let numbers = descriptor.map(|descriptor| [descriptor.as_raw_fd()]);
        let rights = numbers.as_ref().map(|numbers| ControlMessage::ScmRights(numbers));
        let sent = sendmsg::<()>(
            self.0.as_raw_fd(),
            &[IoSlice::new(&frame)],
            rights.as_slice(),
            MsgFlags::MSG_NOSIGNAL,
            None,
        )?;
        (&self.0).write_all(&frame[sent..])
    }

    /// Waits for a message. Returns `None` once the other end has closed.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        Ok(self.receive_with()?.map(|(message, _)| message))
    }

    /// Waits for a descriptor that is sent alone.
    pub fn receive_descriptor(&self) -> io::Result<OwnedFd> {
        match self.receive_with::<()>()? {
            Some(((), Some(descriptor))) => Ok(descriptor),
            _ => Err(io::Error::other("no descriptor was sent")),
        }
    }

    /// Waits for a message, and for the descriptor that was sent along, if any.
    pub fn receive_with<T: DeserializeOwned>(&self) -> io::Result<Option<(T, Option<OwnedFd>)>> {
        let mut length = [0; 4];
        let (read, descriptor) = match sys::receive(self.0.as_fd(), &mut length) {
            Ok((0, _)) => return Ok(None),
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => return Ok(None),
            received => received?,
        };
        (&self.0).read_exact(&mut length[read..])?;
        let mut json = Vec::new();
        (&self.0).take(u32::from_le_bytes(length).into()).read_to_end(&mut json)?;
        Ok(Some((serde_json::from_slice(&json)?, descriptor)))
    }

    /// Returns whether receiving would return at once.
    pub fn is_readable(&self) -> bool {
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
    }

    /// Tells the other end that nothing more will be sent.
    pub fn hang_up(&self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}

impl From<UnixStream> for Socket {
    fn from(stream: UnixStream) -> Self {
        Self(stream)
    }
}

impl From<OwnedFd> for Socket {
    fn from(descriptor: OwnedFd) -> Self {
        Self(descriptor.into())
    }
}

impl From<Socket> for OwnedFd {
    fn from(socket: Socket) -> Self {
        socket.0.into()
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
