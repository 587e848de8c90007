//! How another command reaches a running session: `sessions/ID.sock`, in the home, where the
//! session's own command cannot. The server answers, since Ctrl-Z stops the supervisor.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use lockmount_accesslog::{Refresh, SessionId};
use lockmount_lockfile::catalog::Folders;
use lockmount_store::SoleLease;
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

/// None if the session is not running in this home. What a killed one left is removed.
pub fn connect(home: &Path, session: &SessionId) -> Option<Link> {
    let home = File::open(home).ok()?;
    let path = path(&home, session);
    let stream = UnixStream::connect(&path).inspect_err(|error| {
        if error.kind() == io::ErrorKind::ConnectionRefused {
            let _ = fs::remove_file(&path);
        }
    });
    stream.ok().map(Link)
}

/// None if the session is not running, or ends first.
pub fn ask<T: DeserializeOwned>(
    home: &Path,
    session: &SessionId,
    request: &Request,
) -> Result<Option<T>> {
    // A connection that closes is a session's end, or a server's death, which the next makes good.
    for _ in 0..MOST_TRIES {
        let Some(link) = connect(home, session) else { return Ok(None) };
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

/// Asks every running session at once, so that a slow one holds up no other.
pub fn ask_all(home: &Path, request: &Request) -> Vec<(SessionId, Result<Standing>)> {
    let entries = fs::read_dir(home.join(FOLDER)).into_iter().flatten().flatten();
    let id = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(SUFFIX)?.parse().ok();
    let mut sessions: Vec<SessionId> = entries.filter_map(id).collect();
    sessions.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    std::thread::scope(|scope| {
        let asking =
            Vec::from_iter(sessions.iter().map(|id| (id, scope.spawn(|| ask(home, id, request)))));
        let answers = asking
            .into_iter()
            .filter_map(|(id, thread)| Some((id.clone(), thread.join().ok()?.transpose()?)));
        answers.collect()
    })
}
