//! The process that makes a session's namespace and mounts, and then becomes its command.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use lockmount_accesslog::SessionId;
use nix::sys::signal::{SigSet, Signal};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::namespace::{self, Over, Rights};
use crate::error::Refusal;
use crate::fuse::mount::Mount;

pub const COMMAND: &str = "__remount";

/// Paths are `OsString`s because JSON has no form for a `PathBuf` that is not UTF-8.
#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    pub session: SessionId,
    /// Where the whole view goes.
    pub view: OsString,
    /// What goes over which folder, in order.
    pub mounts: Vec<(Over, OsString)>,
    /// The folders that get a veil, each reported like the view.
    pub veils: Vec<OsString>,
    pub home: OsString,
    pub confined: bool,
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
}

/// The first two wait for an answer. After a successful `exec` the link just closes.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// Sent with the FUSE connection.
    Mounted,
    NeedsUsers,
    /// The real paths of the mounts, sent with the table that lists them.
    Covered(Vec<OsString>),
    Remounted,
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

/// Mounts the view again, over the dead one, for a command that runs.
pub fn main_again(link: Link) -> Result<()> {
    carry_out(&link, |(orders, command)| {
        remount(&link, &orders, command).map(|()| Report::Remounted)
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

fn remount(link: &Link, orders: &Orders, command: u32) -> Result<()> {
    namespace::join(command)?;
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
    for folder in orders.veils.iter().map(Path::new) {
        let real = folder.canonicalize()?;
        let device = Mount { folder, session: &orders.session, allow_other: true }.writable()?;
        link.send(&Report::Mounted, Some(device.as_fd()))?;
        drop(device);
        wait(link)?;
        covered.push(real);
    }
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
