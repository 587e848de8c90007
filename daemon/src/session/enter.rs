//! The process that makes a session's namespace and mounts, and then becomes its command.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result};
use lockmount_accesslog::SessionId;
use nix::mount::{MntFlags, umount2};
use nix::sys::signal::{SigSet, Signal};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::namespace::{self, Namespaces, Over, Rights};
use crate::error::Refusal;
use crate::fuse::mount::Mount;

pub const COMMAND: &str = "__mount";

/// Paths are `OsString`s because JSON has no form for a `PathBuf` that is not UTF-8.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Orders {
    pub session: SessionId,
    /// Where the whole view goes.
    pub view: OsString,
    /// What goes over which folder, in order.
    pub mounts: Vec<(Over, OsString)>,
    /// The folders that get a veil.
    pub veils: Vec<OsString>,
    pub gate: Option<OsString>,
    pub home: OsString,
    pub confined: bool,
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
}

/// What a helper does in the namespaces of a command that runs.
#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    /// Mounts the view again, over the dead one.
    Remount(Box<Orders>),
    Veil {
        session: SessionId,
        folder: OsString,
    },
    Lift(Vec<OsString>),
}

/// The command waits for an answer to each mount, and to `NeedsUsers`. After a successful `exec` the link
/// just closes.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// Sent with the FUSE connection.
    Mounted,
    NeedsUsers,
    /// Sent with each of the command's [`Namespaces`].
    Namespace,
    /// Sent with the folder that a veil is about to cover, or alone if there is no such folder.
    Beneath,
    /// The real paths of the mounts, sent with the table that lists them.
    Covered(Vec<OsString>),
    Done,
    Failed(Refusal),
    CannotExecute {
        errno: i32,
    },
}

/// Returns only if the command could not be started.
pub(super) fn main(link: Link) -> Result<()> {
    carry_out(&link, |orders| {
        let error = prepare(&link, orders)?.exec();
        Ok(Report::CannotExecute { errno: error.raw_os_error().unwrap_or(libc::EINVAL) })
    })
}

/// Carries out a [`Task`].
pub fn help(link: Link) -> Result<()> {
    carry_out(&link, |task| {
        Namespaces::receive(&link)?.join()?;
        match task {
            Task::Remount(orders) => remount(&link, &orders)?,
            Task::Veil { session, folder } => mount_veil(&link, &session, folder.as_ref())?,
            Task::Lift(folders) => {
                let flags = MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW;
                folders.iter().try_for_each(|folder| umount2(folder.as_os_str(), flags))?;
            }
        }
        Ok(Report::Done)
    })
}

fn carry_out<T: DeserializeOwned>(
    link: &Link,
    work: impl FnOnce(T) -> Result<Report>,
) -> Result<()> {
    // Until it is the command, a signal waits.
    SigSet::all().thread_block()?;
    // The session was refused before it came to this.
    let Some((task, _)) = link.receive()? else { return Ok(()) };
    let report = work(task).unwrap_or_else(|error| Report::Failed(error.into()));
    // If the supervisor has given up, it has its own error to tell.
    let _ = link.send(&report, None);
    Ok(())
}

fn mount_view(link: &Link, orders: &Orders) -> Result<()> {
    let folder = Path::new(&orders.view);
    let device = Mount { folder, session: &orders.session, allow_other: true }.directly()?;
    link.send(&Report::Mounted, Some(device.as_fd()))?;
    drop(device);
    wait(link)
}

fn wait(link: &Link) -> Result<()> {
    link.receive::<()>()?.map(drop).context("the supervisor has gone")
}

/// The folder is opened in here, so that a veil leads to nothing that the command could not reach.
fn mount_veil(link: &Link, session: &SessionId, folder: &Path) -> Result<()> {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    let beneath = match File::options().read(true).custom_flags(libc::O_DIRECTORY).open(folder) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
            return Ok(link.send(&Report::Beneath, None)?);
        }
        opened => opened.with_context(|| format!("cannot open {}", folder.display()))?,
    };
    let device = Mount { folder, session, allow_other: true }.writable()?;
    link.send(&Report::Beneath, Some(beneath.as_fd()))?;
    Ok(link.send(&Report::Mounted, Some(device.as_fd()))?)
}

fn remount(link: &Link, orders: &Orders) -> Result<()> {
    mount_view(link, orders)?;
    for (over, target) in &orders.mounts {
        over.mount_again(Path::new(target), Path::new(&orders.view))?;
    }
    Ok(())
}

fn prepare(link: &Link, orders: Orders) -> Result<Command> {
    let rights = namespace::enter()?;
    mount_view(link, &orders)?;

    let mut covered = Vec::new();
    for (over, target) in &orders.mounts {
        over.mount(Path::new(target))?;
        covered.push(Path::new(target).canonicalize()?);
    }
    Over::Nothing.mount(Path::new(&orders.home))?;
    leave_covered(&covered)?;

    // Any other user loses the right to unmount at `exec`.
    if orders.confined && nix::unistd::geteuid().is_root() {
        if rights == Rights::Own {
            namespace::descend()?;
            link.send(&Report::NeedsUsers, None)?;
            wait(link)?;
        } else {
            namespace::as_only_user()?;
        }
    }
    Namespaces::own()?.send(link, &Report::Namespace)?;

    // These come last: a new user namespace locks the mounts before it, and a veil must be liftable.
    let veils = Vec::from_iter(orders.veils.iter().map(PathBuf::from));
    for folder in &veils {
        mount_veil(link, &orders.session, folder)?;
        // Descriptors that are on their way count against the sender's limit.
        wait(link)?;
    }
    if let Some(folder) = orders.gate.as_deref().map(Path::new) {
        let device = Mount { folder, session: &orders.session, allow_other: true }.as_file()?;
        link.send(&Report::Mounted, Some(device.as_fd()))?;
    }
    // The command must not start behind a mount that could not be served.
    wait(link)?;
    leave_covered(&veils)?;

    let covered = Report::Covered(covered.into_iter().map(Into::into).collect());
    link.send(&covered, Some(File::open("/proc/self/mounts")?.as_fd()))?;
    // SIGKILL is the one fatal signal that the supervisor cannot pass on.
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    SigSet::empty().thread_set_mask()?;
    let mut command = Command::new(orders.program);
    command.args(orders.arguments).envs(orders.environment);
    Ok(command)
}

/// A working directory stays on the folder beneath a new mount, so it is entered again.
fn leave_covered(covered: &[PathBuf]) -> Result<()> {
    let Ok(current) = env::current_dir() else { return Ok(()) };
    if covered.iter().any(|folder| current.starts_with(folder)) {
        env::set_current_dir(&current).map_err(|_| {
            let message = format!("the mount hides the working directory, {}", current.display());
            Refusal::new(message, "start from another folder")
        })?;
    }
    Ok(())
}
