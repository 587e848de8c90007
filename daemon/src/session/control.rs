//! How another command reaches a running session: `sessions/ID.sock`, in the home, where the
//! session's own command cannot. The server answers, since Ctrl-Z stops the supervisor.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use lockmount_accesslog::{Refresh, SessionId};
use lockmount_lockfile::catalog::Folders;
use lockmount_store::SoleLease;
use nix::sys::resource::{Resource, getrlimit};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::link::Link;
use crate::error::Refusal;
use crate::selection::Selection;
use crate::view::{Message, Offered, Slot, Update};

const FOLDER: &str = "sessions";
const SUFFIX: &str = ".sock";
const EARLY: &str = "new";

/// Far longer than a working server takes.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_TRIES: u32 = 50;

/// The most sessions that are asked at one time. Each takes a thread and two file descriptors.
const MOST_AT_ONCE: u64 = 64;

/// The descriptors that are left for the rest of a command, which may be pushing meanwhile.
const SPARE_DESCRIPTORS: u64 = 32;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with `()`.
    Unmount {
        force: bool,
    },
    /// Answered with the accesses that they stand for, and the others with a [`Standing`].
    Understand(Vec<Message>),
    Describe,
    Update(Update),
    Refresh(Box<Refresh>, Vec<Offered>),
}

/// A session's skills once a request has been carried out, and how it came by them.
#[derive(Serialize, Deserialize)]
pub struct Standing {
    pub slots: Vec<Slot>,
    pub recipe: Recipe,
    pub resends: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub harness: String,
    pub selection: Selection,
    /// Where the harness finds the skills.
    pub folders: Folders,
}

/// A socket's path has at most 107 bytes, and the home's may have more.
fn path(home: &File, session: &SessionId) -> String {
    format!("/proc/self/fd/{}/{FOLDER}/{session}{SUFFIX}", home.as_raw_fd())
}

pub struct Control {
    pub listener: UnixListener,
    path: PathBuf,
    _home: File,
}

impl Control {
    pub fn listen(home: &Path, session: &SessionId) -> io::Result<Self> {
        // Under its own name only once it listens, or a caller would take it for a dead one.
        let home = File::open(home)?;
        let path = PathBuf::from(path(&home, session));
        let early = path.with_extension(EARLY);
        let listener = UnixListener::bind(&early)?;
        fs::rename(&early, &path)?;
        Ok(Self { listener, path, _home: home })
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Removes the sockets of starts that were killed. The lease shows that none is under way.
pub fn clear_early_sockets(home: &Path, _: &SoleLease) {
    let paths = fs::read_dir(home.join(FOLDER)).into_iter().flatten().flatten().map(|it| it.path());
    for path in paths.filter(|path| path.extension().is_some_and(|it| it == EARLY)) {
        let _ = fs::remove_file(path);
    }
}

/// None if the caller said nothing that makes sense.
pub fn accept(listener: &UnixListener) -> Option<(Request, Link)> {
    let (stream, _) = listener.accept().ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
    stream.set_write_timeout(Some(Duration::from_secs(1))).ok()?;
    let link = Link(stream);
    Some((link.receive().ok()??.0, link))
}

/// Returns `None` only if the session is known not to run in this home. What a killed one left is
/// removed.
pub fn connect(home: &Path, session: &SessionId) -> io::Result<Option<Link>> {
    let home = File::open(home)?;
    let path = path(&home, session);
    match UnixStream::connect(&path) {
        Ok(stream) => Ok(Some(Link(stream))),
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            let _ = fs::remove_file(&path);
            Ok(None)
        }
        // Without `/proc`, every socket would seem to be gone.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            fs::metadata("/proc/self/fd").map(|_| None)
        }
        Err(error) => Err(error),
    }
}

/// None if the session is not running, or ends first.
pub fn ask<T: DeserializeOwned>(
    home: &Path,
    session: &SessionId,
    request: &Request,
) -> Result<Option<T>> {
    // A connection that closes is a session's end, or a server's death, which the next makes good.
    for _ in 0..MOST_TRIES {
        let link =
            connect(home, session).with_context(|| format!("cannot reach session {session}"));
        let Some(link) = link? else { return Ok(None) };
        link.0.set_read_timeout(Some(PATIENCE))?;
        let _ = link.send(request, None);
        match link.receive::<Result<T, Refusal>>() {
            Ok(Some((answer, _))) => return Ok(Some(answer?)),
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                return Err(error).with_context(|| format!("session {session} does not answer"));
            }
            _ => {}
        }
    }
    bail!("session {session} does not answer")
}

/// The sessions that have a socket, in order.
fn listed(home: &Path) -> io::Result<Vec<SessionId>> {
    let entries = match fs::read_dir(home.join(FOLDER)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut sessions: Vec<SessionId> = Vec::new();
    for entry in entries {
        let name = entry?.file_name();
        sessions.extend(name.to_str().and_then(|name| name.strip_suffix(SUFFIX)?.parse().ok()));
    }
    sessions.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    Ok(sessions)
}

/// Whether asking failed only because this process, or the system, had no descriptor to spare.
fn lacked_descriptors(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref().and_then(io::Error::raw_os_error);
    matches!(code, Some(libc::EMFILE | libc::ENFILE))
}

/// Asks every running session, many at once so that a slow one holds up no other. Each session that
/// may still be running is in the result, with its answer or with the reason why it gave none.
pub fn ask_all(home: &Path, request: &Request) -> Result<Vec<(SessionId, Result<Standing>)>> {
    let sessions = listed(home).context("cannot list the running sessions")?;
    let mut answers: Vec<Result<Option<Standing>>> = sessions.iter().map(|_| Ok(None)).collect();
    let waiting = Mutex::new(sessions.iter().zip(&mut answers));
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || {
        while let Some((session, answer)) = next() {
            *answer = ask(home, session, request);
        }
    };
    let (descriptors, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let at_once = MOST_AT_ONCE.min(descriptors.saturating_sub(SPARE_DESCRIPTORS) / 2);
    thread::scope(|scope| {
        for _ in 1..sessions.len().min(at_once as usize) {
            // Without another thread the work only takes longer.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    let mut running = Vec::new();
    for (session, mut answer) in sessions.into_iter().zip(answers) {
        if answer.as_ref().is_err_and(lacked_descriptors) {
            answer = ask(home, &session, request);
        }
        running.extend(answer.transpose().map(|answer| (session, answer)));
    }
    Ok(running)
}
