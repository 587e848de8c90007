//! A session at a folder that every process can see, until it is unmounted or told to stop.

use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use lockmount_lockfile::catalog::Folders;

use super::control::{self, Request};
use super::plan::{self, Capabilities};
use super::socket::Socket;
use super::supervisor::{Devices, Service, Supervisor, Wake};
use super::{Ended, MountSpec, Options, Ready, attach, signals};
use crate::error::{Error, Result, ResultExt};
use crate::fs::fuse::mount::{self as fuse, FS_TYPE, Mount, UnmountError};
use crate::fs::mount_table;
use crate::harness::Profile;
use crate::home::{Context, Home};

/// How often a busy mount is tried, and how far apart. A reader is usually about to finish.
const UNMOUNT_TRIES: u32 = 20;
const UNMOUNT_PAUSE: Duration = Duration::from_millis(50);

/// A `lockmount unmount` that waits until the supervisor's process has gone.
pub struct UnmountCaller(Socket);

impl UnmountCaller {
    /// Tells the caller what went wrong after the session's end, if anything did.
    pub fn answer(self, failure: Option<&Error>) {
        if let Some(failure) = failure {
            let _ = self.0.send(&Err::<(), _>(failure));
        }
        // The caller waits for the socket to close, which must be when this process has gone.
        std::mem::forget(self.0);
    }
}

/// Mounts a session, and serves it until it ends.
pub(super) fn supervise(
    cx: &Context,
    options: &Options,
    spec: &MountSpec,
    on_ready: impl FnOnce(Ready),
) -> Result<Ended> {
    let profile = Profile::find(&cx.home, options.harness.as_deref(), &[])?;
    let capabilities = Capabilities::of_mount(&profile);
    let (plan, hold) = plan::for_session(cx, options, profile, &capabilities)?;
    let folder = prepare(cx, spec.folder.as_ref())?;
    let signals = signals::hold()?;

    let mount = Mount { folder: &folder, session: &plan.id, allow_other: spec.allow_other };
    let folders = Folders { own: folder.to_string_lossy().into(), extra: None };
    let mut layout = plan.layout(&folders);
    layout.beside.push(attach::invitation(&plan, &folders));
    let mut start = plan.start_record(&options.labels, &folders);
    // The harnesses that use a mount start later, and in any folder.
    start.checkout = None;
    let service = Service {
        devices: mount_view(&mount)?,
        beneath: Vec::new(),
        launcher: std::process::id(),
        own: Default::default(),
        router: None,
        layout,
        folders: &folders,
        start,
    };
    let mut supervisor =
        Supervisor::start(cx, &plan, hold, signals, service).inspect_err(|_| {
            let _ = fuse::detach(&folder);
        })?;
    let skills = plan.admitted.skills.len();
    on_ready(Ready { session: plan.id.clone(), skills, folder: folder.clone().into() });

    let unmount_caller = serve(cx, &mut supervisor, &mount)?;
    Ok(Ended { report: supervisor.finish(None), unmount_caller })
}

fn mount_view(mount: &Mount) -> Result<Devices> {
    Ok(Devices { view: mount.read_only_as_any_user()?, passed: Vec::new() })
}

/// Returns once the mount has gone, with whoever asked for that.
fn serve(
    cx: &Context,
    supervisor: &mut Supervisor,
    mount: &Mount,
) -> Result<Option<UnmountCaller>> {
    loop {
        match supervisor.wait(&[])? {
            Wake::Ready | Wake::Touch(_) | Wake::Reviewed => {}
            Wake::Signal(signal) if !signals::is_stop(&signal) => {}
            Wake::ServerEnded if !supervisor.is_abnormal() => {
                let folder = mount.folder.display();
                cx.notices.warn(format_args!("{folder} was unmounted or removed from outside"));
                return Ok(None);
            }
            Wake::Signal(_) | Wake::ServerEnded => {
                return unmount_if_ours(mount, true).map(|()| None);
            }
            Wake::NeedsMount => {
                let detached = fuse::detach(mount.folder);
                supervisor.remounted(detached.and_then(|()| mount_view(mount)));
                if !supervisor.is_serving() {
                    return Ok(None);
                }
            }
            Wake::Unmount { force, caller } => {
                let unmounted = unmount_if_ours(mount, force);
                let _ = caller.send(&unmounted);
                if unmounted.is_ok() {
                    return Ok(Some(UnmountCaller(caller)));
                }
            }
        }
    }
}

/// Unmounts the folder, unless another mount has taken this session's place there.
fn unmount_if_ours(mount: &Mount, force: bool) -> Result<()> {
    match mount_table::at(mount.folder) {
        Ok(Some(top)) if top.source == mount.session.as_str() => {
            unmount_when_idle(mount.folder, force)
        }
        _ => Ok(()),
    }
}

/// Ends the session at `folder`, and returns once its records are in the log.
pub fn unmount(home: &Home, folder: &Path, force: bool) -> Result<()> {
    let folder = real_path(folder)?;
    let Some(top) = mount_table::at(&folder)?.filter(|top| top.kind == FS_TYPE) else {
        let folder = folder.display();
        return Err(Error::not_found(format!("lockmount has nothing mounted at {folder}")));
    };
    let stream = match top.source.parse() {
        Ok(id) => control::connect(home.path(), &id).context("cannot reach its session")?,
        Err(_) => None,
    };
    let Some(session) = stream.map(Socket::from) else {
        return unmount_when_idle(&folder, force || fuse::is_dead(&folder));
    };
    session.send(&Request::Unmount { force })?;
    while let Some(reply) = session.receive::<Result<()>>()? {
        reply?;
    }
    Ok(())
}

/// Unmounts a folder, and gives its readers a moment to finish first.
fn unmount_when_idle(folder: &Path, force: bool) -> Result<()> {
    let mut unmounted = fuse::unmount(folder);
    for _ in 1..UNMOUNT_TRIES {
        if !matches!(unmounted, Err(UnmountError::Busy | UnmountError::Refused(_))) {
            break;
        }
        thread::sleep(UNMOUNT_PAUSE);
        unmounted = fuse::unmount(folder);
    }
    let in_use = format!("{} is in use", folder.display());
    let hint = "end the programs that have files open there, or cut them off with --force";
    match unmounted {
        Ok(()) => Ok(()),
        Err(UnmountError::Other(error)) => Err(error),
        Err(_) if force => fuse::detach(folder),
        Err(UnmountError::Busy) => Err(Error::conflict(in_use).with_hint(hint)),
        Err(UnmountError::Refused(error)) => {
            Err(Error::conflict(format!("{in_use}, or is another user's: {error}")).with_hint(hint))
        }
    }
}

/// Makes `folder` fit to mount at, and returns its real path.
fn prepare(cx: &Context, folder: &Path) -> Result<PathBuf> {
    if real_path(folder).is_err() {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let folder = real_path(folder)?;
    let shown = folder.display();
    let home = cx.home.path();
    while let Some(top) = mount_table::at(&folder)?.filter(|top| top.kind.starts_with("fuse")) {
        if fuse::is_dead(&folder) {
            cx.notices.warn(format_args!("clearing a dead mount at {shown}"));
            fuse::detach(&folder)?;
            if let Ok(session) = top.source.parse() {
                // Trying to reach the session removes the socket that it has left.
                let _ = control::connect(home, &session);
            }
        } else if top.kind == FS_TYPE {
            let message = format!("session {} is already mounted at {shown}", top.source);
            return Err(Error::conflict(message)
                .with_hint("end it with `lockmount unmount`, or choose another folder"));
        } else {
            break;
        }
    }
    // The server would then wait on its own mount for the store.
    if home.starts_with(&folder) || folder.starts_with(home.join("store")) {
        return Err(Error::invalid(format!("a mount at {shown} would hide the store"))
            .with_hint("choose a folder outside the home, and not above it"));
    }
    let mut entries = fs::read_dir(&folder).with_context(|| format!("cannot mount at {shown}"))?;
    if entries.next().is_some() {
        cx.notices.warn(format_args!("what is in {shown} is hidden until it is unmounted"));
    }
    Ok(folder)
}

/// Returns the real path of a folder, even if it is a dead mount, which a final `/` would look into.
fn real_path(folder: &Path) -> Result<PathBuf> {
    path::absolute(folder)
        .and_then(|absolute| PathBuf::from_iter(absolute.components()).canonicalize())
        .with_context(|| format!("cannot find {}", folder.display()))
}
