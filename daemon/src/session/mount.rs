//! A session at a folder that every process can see, until it is unmounted or told to stop.

use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use lockmount_accesslog::Hook;
use lockmount_lockfile::catalog::Folders;
use nix::errno::Errno;

use super::control::{self, Request};
use super::drainer::Drainer;
use super::keeper::Server;
use super::supervisor::{Beginning, Ended, Supervisor, Wake};
use super::{Session, signals};
use crate::error::Refusal;
use crate::fuse::mount::{self, KIND, Mount};
use crate::fuse::table;
use crate::home::Home;
use crate::terminal;

/// How often a busy mount is tried, 50 ms apart: a reader is usually about to finish.
const TRIES: u32 = 20;

pub struct Mounted {
    pub folder: PathBuf,
    allow_other: bool,
    supervisor: Supervisor,
}

impl Mounted {
    /// Returns once a read would succeed.
    pub fn start(session: &Session, folder: &Path, allow_other: bool) -> Result<Self> {
        let folder = prepare(session.home, folder)?;
        let (signals, drainer) = (signals::hold()?, Drainer::spawn(session.home.path())?);
        let device = Mount { folder: &folder, session: &session.id, allow_other }.by_any_means()?;
        let folders = &Folders { own: folder.to_string_lossy().into(), extra: None };
        let mut layout = session.layout(folders);
        layout.beside.push(super::attach::invitation(session, folders));
        let server = Server::spawn(session.home.path());
        let beginning = Beginning {
            layout,
            confined: false,
            hook: Hook::Off,
            folders,
            signals,
            server,
            drainer,
        };
        let started = Supervisor::start(session, beginning, || Ok(device));
        session.release_store();
        let started =
            started.map(|supervisor| Self { folder: folder.clone(), allow_other, supervisor });
        started.inspect_err(|_| _ = mount::unmount(&folder, true))
    }

    /// `at_end` gives what went wrong after the end, for whoever asked for that to hear too.
    pub fn serve(
        mut self,
        session: &Session,
        at_end: impl FnOnce(Ended) -> Option<String>,
    ) -> Result<()> {
        let mut asker = None;
        let is_still_ours = |folder: &Path| {
            table::at(folder).ok().flatten().is_some_and(|top| top.source == session.id.as_str())
        };
        let unmount = |folder: &Path, force| match is_still_ours(folder) {
            true => unmount_patiently(folder, force),
            false => Ok(()),
        };
        loop {
            match self.supervisor.wait(None)? {
                Wake::Signal(signal) if !is_stop(signal.ssi_signo as i32) => continue,
                Wake::ServerEnded if !self.supervisor.is_abnormal() => {
                    terminal::warn(format_args!(
                        "{} was unmounted or removed from outside",
                        self.folder.display()
                    ));
                }
                Wake::Signal(_) | Wake::ServerEnded => unmount(&self.folder, true)?,
                Wake::NeedsMount => {
                    let anew = Mount {
                        folder: &self.folder,
                        session: &session.id,
                        allow_other: self.allow_other,
                    };
                    self.supervisor.remounted(
                        mount::unmount(&self.folder, true).and_then(|()| anew.by_any_means()),
                    );
                    if self.supervisor.is_serving() {
                        continue;
                    }
                }
                Wake::Ready | Wake::Active => continue,
                Wake::Unmount { force, link } => {
                    let result = unmount(&self.folder, force).map_err(Refusal::from);
                    let _ = link.send(&result, None);
                    if result.is_err() {
                        continue;
                    }
                    asker = Some(link);
                }
            }
            if let Some((message, link)) = at_end(self.supervisor.finish(None)).zip(asker.as_ref())
            {
                let _ = link.send(&Err::<(), _>(Refusal { message, hint: None }), None);
            }
            // The caller waits for it to close, which is when this process has gone.
            std::mem::forget(asker);
            return Ok(());
        }
    }
}

fn is_stop(signal: i32) -> bool {
    [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT].contains(&signal)
}

/// Ends the session at `folder`, and returns when its records are in the log.
pub fn unmount(home: &Home, folder: &Path, force: bool) -> Result<()> {
    let folder = real_path(folder)?;
    let Some(top) = table::at(&folder)?.filter(|top| top.kind == KIND) else {
        bail!("lockmount has nothing mounted at {}", folder.display());
    };
    let link = match top.source.parse() {
        Ok(session) => {
            control::connect(home.path(), &session).context("cannot reach its session")?
        }
        Err(_) => None,
    };
    let Some(link) = link else {
        return unmount_patiently(&folder, force || is_dead(&folder));
    };
    link.send(&Request::Unmount { force }, None)?;
    while let Some((answer, _)) = link.receive::<Result<(), Refusal>>()? {
        answer?;
    }
    Ok(())
}

fn unmount_patiently(folder: &Path, force: bool) -> Result<()> {
    let mut result = mount::unmount(folder, false);
    for _ in 1..TRIES {
        // `fusermount3` gives its cause only in words.
        if !result.as_ref().is_err_and(|error| format!("{error:#}").contains("busy")) {
            return result;
        }
        thread::sleep(Duration::from_millis(50));
        result = mount::unmount(folder, false);
    }
    match result {
        Err(_) if force => mount::unmount(folder, true),
        Err(_) => bail!(Refusal::new(
            format!("{} is in use", folder.display()),
            "end the programs that have files open there, or cut them off with --force",
        )),
        Ok(()) => Ok(()),
    }
}

/// Makes `folder` fit to mount at.
fn prepare(home: &Home, folder: &Path) -> Result<PathBuf> {
    if real_path(folder).is_err() {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let folder = real_path(folder)?;
    let shown = folder.display();
    while let Some(top) = table::at(&folder)?.filter(|top| top.kind.starts_with("fuse")) {
        if is_dead(&folder) {
            terminal::warn(format_args!("clearing a dead mount at {shown}"));
            mount::unmount(&folder, true)?;
            // Trying to reach its session removes the socket that it left.
            drop(top.source.parse().map(|session| control::connect(home.path(), &session)));
        } else if top.kind == KIND {
            let message = format!("session {} is already mounted at {shown}", top.source);
            bail!(Refusal::new(
                message,
                "end it with `lockmount unmount`, or choose another folder"
            ));
        } else {
            break;
        }
    }
    // The server would then wait on its own mount for the store.
    if home.path().starts_with(&folder) || folder.starts_with(home.path().join("store")) {
        let message = format!("a mount at {shown} would hide the store");
        bail!(Refusal::new(message, "choose a folder outside the home, and not above it"));
    }
    let mut entries = fs::read_dir(&folder).with_context(|| format!("cannot mount at {shown}"))?;
    if entries.next().is_some() {
        terminal::warn(format_args!("what is in {shown} is hidden until it is unmounted"));
    }
    Ok(folder)
}

/// A dead mount still answers `stat` from the kernel's cache, but never `statfs`.
pub fn is_dead(folder: &Path) -> bool {
    matches!(nix::sys::statfs::statfs(folder), Err(Errno::ENOTCONN | Errno::ECONNABORTED))
}

/// Works on a dead mount too, which a final `/` would look into.
fn real_path(folder: &Path) -> Result<PathBuf> {
    let real =
        path::absolute(folder).and_then(|f| PathBuf::from_iter(f.components()).canonicalize());
    real.with_context(|| format!("cannot find {}", folder.display()))
}
