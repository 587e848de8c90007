//! The session's side of its control socket.

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use lockmount_accesslog::SessionId;
use lockmount_store::SoleLease;

use super::{FOLDER, Request, socket_path};
use crate::error::{Error, Result, ResultExt};
use crate::home::HeldFolder;
use crate::session::socket::Socket;

/// The extension that a socket has until it listens.
const UNFINISHED: &str = "new";

/// How long one caller may hold up the others.
const CALLER_TIMEOUT: Duration = Duration::from_secs(1);

/// A session's listening socket. Its file is removed when this is dropped.
pub struct ControlSocket {
    pub listener: UnixListener,
    path: PathBuf,
    _home: HeldFolder,
}

impl ControlSocket {
    /// Makes the socket of `session`.
    pub fn listen(home: &Path, session: &SessionId) -> Result<Self> {
        Self::bind(home, session).context("cannot make its control socket")
    }

    fn bind(home: &Path, session: &SessionId) -> io::Result<Self> {
        let home = HeldFolder::open(home)?;
        let path = socket_path(&home, session);
        // It gets its own name only once it listens, or a caller would take it for a dead one.
        let unfinished = path.with_extension(UNFINISHED);
        let listener = UnixListener::bind(&unfinished)?;
        fs::rename(&unfinished, &path)?;
        Ok(Self { listener, path, _home: home })
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Removes the sockets of starts that were killed. The lease shows that no start is under way.
pub fn clear_unfinished_sockets(home: &Path, _: &SoleLease) {
    for entry in fs::read_dir(home.join(FOLDER)).into_iter().flatten().flatten() {
        if entry.path().extension().is_some_and(|extension| extension == UNFINISHED) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Waits for a caller and its request. Returns `None` if there is no request to carry out.
pub fn accept(listener: &UnixListener) -> Option<(Request, Socket)> {
    let (stream, _) = listener.accept().ok()?;
    stream.set_read_timeout(Some(CALLER_TIMEOUT)).ok()?;
    stream.set_write_timeout(Some(CALLER_TIMEOUT)).ok()?;
    let caller = Socket::from(stream);
    match caller.receive() {
        Ok(request) => Some((request?, caller)),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            let refusal =
                Error::unsupported("another release started it, and it does not know this request");
            let _ = caller.send(&Err::<(), _>(refusal.with_hint("end that session")));
            None
        }
        Err(_) => None,
    }
}
