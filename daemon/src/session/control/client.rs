//! Asks running sessions.

use std::fs;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use lockmount_accesslog::SessionId;
use nix::sys::resource::{Resource, getrlimit};
use rayon::prelude::*;
use serde::de::DeserializeOwned;

use super::{EXTENSION, FOLDER, Request, SessionState, socket_path};
use crate::error::{Error, Result, ResultExt};
use crate::home::HeldFolder;
use crate::session::socket::Socket;

/// How long a session has to reply. A working server takes far less.
const TIMEOUT: Duration = Duration::from_secs(10);

/// How often a request is sent to a session whose servers keep closing the connection.
const MAX_TRIES: u32 = 50;

/// The most sessions that are asked at one time. Each takes a thread and two file descriptors.
const MAX_AT_ONCE: u64 = 64;

/// The descriptors that are left for the rest of a command, which may be pushing meanwhile.
const SPARE_DESCRIPTORS: u64 = 32;

/// What one session that may be running has replied.
pub struct Answer {
    /// The session.
    pub session: SessionId,
    /// Its state, or why it gave none. The error names the session.
    pub state: Result<SessionState>,
}

/// Why a request got no reply.
enum Failure {
    /// This process, or the system, had no descriptor to spare.
    NoDescriptor(Error),
    Other(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::NoDescriptor(error) | Failure::Other(error)) = failure;
        error
    }
}

/// Connects to a session. Returns `None` only if it is known not to run in this home.
///
/// A socket that a killed session has left is removed.
pub fn connect(home: &Path, session: &SessionId) -> io::Result<Option<UnixStream>> {
    let home = HeldFolder::open(home)?;
    let path = socket_path(&home, session);
    match UnixStream::connect(&path) {
        Ok(stream) => Ok(Some(stream)),
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            let _ = fs::remove_file(&path);
            Ok(None)
        }
        // Without `/proc`, every socket would seem to be gone.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            fs::metadata(home.path()).map(|_| None)
        }
        Err(error) => Err(error),
    }
}

/// Sends one request to a session. Returns `None` if it is not running, or ends first.
pub fn ask<T: DeserializeOwned>(
    home: &Path,
    session: &SessionId,
    request: &Request,
) -> Result<Option<T>> {
    Ok(try_ask(home, session, request)?)
}

#[tracing::instrument(level = "debug", name = "ask", skip_all, fields(%session))]
fn try_ask<T: DeserializeOwned>(
    home: &Path,
    session: &SessionId,
    request: &Request,
) -> Result<Option<T>, Failure> {
    let unreachable = |error: io::Error| {
        let lacks_descriptor = matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE));
        let error = Error::unreachable(format!("cannot reach session {session}: {error}"));
        if lacks_descriptor { Failure::NoDescriptor(error) } else { Failure::Other(error) }
    };
    let silent = format!("session {session} does not answer");
    for _ in 0..MAX_TRIES {
        let Some(stream) = connect(home, session).map_err(unreachable)? else { return Ok(None) };
        stream.set_read_timeout(Some(TIMEOUT)).map_err(unreachable)?;
        let socket = Socket::from(stream);
        let _ = socket.send(request);
        match socket.receive::<Result<T>>() {
            Ok(Some(Ok(reply))) => return Ok(Some(reply)),
            Ok(Some(Err(refusal))) => {
                return Err(Failure::Other(refusal.context(format!("session {session} refuses"))));
            }
            // The session has ended, or its server has died and the next one will answer.
            Ok(None) => {}
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            Err(error) => return Err(Failure::Other(Error::unreachable(error).context(silent))),
        }
    }
    Err(Failure::Other(Error::unreachable(silent)))
}

/// Sends one request to every running session, many at once so that a slow one holds up no other.
///
/// Every session that may still be running is in the result.
pub fn ask_all(home: &Path, request: &Request) -> Result<Vec<Answer>> {
    let sessions = with_sockets(home).context("cannot list the running sessions")?;
    if sessions.is_empty() {
        return Ok(Vec::new());
    }
    let (descriptors, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let at_once = MAX_AT_ONCE.min(descriptors.saturating_sub(SPARE_DESCRIPTORS) / 2) as usize;
    let ask_one = |session| try_ask(home, session, request);
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(at_once.clamp(1, sessions.len())).build();
    let replies: Vec<_> = match pool {
        Ok(pool) => pool.install(|| sessions.par_iter().with_max_len(1).map(ask_one).collect()),
        // Without more threads the work only takes longer.
        Err(_) => sessions.iter().map(ask_one).collect(),
    };

    let mut answers = Vec::new();
    for (session, mut reply) in sessions.iter().zip(replies) {
        if let Err(Failure::NoDescriptor(_)) = reply {
            reply = ask_one(session);
        }
        if let Some(state) = reply.map_err(Error::from).transpose() {
            answers.push(Answer { session: session.clone(), state });
        }
    }
    Ok(answers)
}

/// Lists the sessions that have a socket, in order.
fn with_sockets(home: &Path) -> io::Result<Vec<SessionId>> {
    let entries = match fs::read_dir(home.join(FOLDER)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut sessions: Vec<SessionId> = Vec::new();
    for entry in entries {
        let name = entry?.file_name();
        sessions.extend(name.to_str().and_then(|name| name.strip_suffix(EXTENSION)?.parse().ok()));
    }
    sessions.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    Ok(sessions)
}
