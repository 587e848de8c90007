//! A session that lasts as long as one command, and that only the command can see.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};

use anyhow::{Context, Result, bail};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::arrivals::Arrivals;
use super::enter::{self, Orders, Report, Task};
use super::keeper::Server;
use super::link::Link;
use super::placement::Placement;
use super::supervisor::{Beginning, Ended, Supervisor, Wake};
use super::watch::Watch;
use super::{Session, exit_code, namespace, signals, this_program};
use crate::fuse::veil;
use crate::repository::Cover;
use crate::repository::veil::Veil;
use crate::{sys, terminal};

pub struct Run {
    /// Never empty.
    pub command: Vec<OsString>,
    /// Where the skills show, instead of the harness's own folder.
    pub at: Vec<PathBuf>,
    /// Whether root keeps all its powers, and with them a way to the home.
    pub privileged: bool,
    pub hooks: bool,
    /// Whether to leave out what is only for information.
    pub quiet: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot run `{}`", program.display())]
pub struct CannotExecute {
    pub program: OsString,
    pub source: io::Error,
}

/// A session's other processes, started early so that they load while the lock is resolved.
pub struct Crew {
    command: Entering,
    server: io::Result<Server>,
}

impl Crew {
    pub fn spawn(home: &Path) -> Result<Self> {
        // If it is ignored, as it may have been inherited, children vanish without a status.
        sys::restore_default_action(libc::SIGCHLD);
        Ok(Self { command: Entering::spawn()?, server: Server::spawn(home) })
    }
}

impl Run {
    pub fn run(
        self,
        session: &Session,
        Crew { mut command, server }: Crew,
    ) -> Result<(ExitStatus, Ended)> {
        let signals = signals::hold()?;
        let confined = !(self.privileged && nix::unistd::geteuid().is_root());
        let mut placement = Placement::plan(session, &self)?;
        let start = session.start_record(confined, placement.hook, &placement.folders);
        let layout = placement.layout(session);
        let orders = Orders {
            session: session.id.clone(),
            view: placement.view().into(),
            mounts: std::mem::take(&mut placement.mounts),
            veils: placement.veils.iter().map(|veil| veil.folder.clone().into()).collect(),
            home: session.home.path().into(),
            confined,
            program: self.command[0].clone(),
            arguments: placement.command.split_off(1),
            environment: std::mem::take(&mut placement.environment),
        };

        let veils = std::mem::take(&mut placement.veils);
        let mut arrivals = session
            .repository
            .as_ref()
            .map(|it| Arrivals::new(it, &session.profile.folders, &veils));
        command.link.send(&Task::Start(&orders), None)?;
        let beginning = Beginning { layout, start, folders: &placement.folders, signals, server };
        let mut supervisor = Supervisor::start(session, beginning, || command.mounted())?;
        let pid = match command.started(orders.program.clone(), &veils) {
            Ok(pid) => pid,
            Err(error) => {
                supervisor.cancel();
                return Err(error);
            }
        };
        let folders =
            orders.mounts.iter().map(|(_, target)| target).chain(&orders.veils).map(Path::new);
        let status =
            follow(&mut supervisor, &orders, pid, Watch::start(pid, folders), &mut arrivals)?;
        // Removing a mount point waits for the kernel, and the log need not wait with it.
        let ended = std::thread::scope(|scope| {
            let _ = std::thread::Builder::new().spawn_scoped(scope, || placement.clear());
            supervisor.finish(exit_code(status))
        });
        arrivals.iter_mut().for_each(|arrivals| arrivals.check(true));
        Ok((status, ended))
    }
}

/// Relays signals and stops until the command ends.
fn follow(
    supervisor: &mut Supervisor,
    orders: &Orders,
    command: u32,
    mut watch: Option<Watch>,
    arrivals: &mut Option<Arrivals>,
) -> Result<ExitStatus> {
    loop {
        let signal = match supervisor.wait(watch.as_ref().map(Watch::changes))? {
            Wake::Signal(signal) => Some(signal),
            Wake::Ready => None,
            Wake::Active => {
                arrivals.iter_mut().for_each(|arrivals| arrivals.check(false));
                continue;
            }
            Wake::NeedsMount => {
                remount(supervisor, orders, command);
                continue;
            }
            Wake::ServerEnded | Wake::Unmount { .. } => continue,
        };
        for folder in watch.iter_mut().flat_map(Watch::lost) {
            let folder = folder.display();
            supervisor.fault(format_args!(
                "{folder} was removed or unmounted; the lock no longer holds there"
            ));
        }
        let Some(signal) = signal else { continue };
        if signals::is_for_command(&signal, command) {
            sys::kill(command, signal.ssi_signo as i32);
        }
        if let Some(status) = sys::poll_child(command)? {
            match status.stopped_signal() {
                Some(signal) => signals::stop_as(signal),
                None => return Ok(status),
            }
        }
    }
}

fn remount(supervisor: &mut Supervisor, orders: &Orders, command: u32) {
    let mounted = Entering::spawn().and_then(|mut helper| {
        helper.link.send(&Task::Remount(orders, command), None)?;
        Ok((helper.mounted()?, helper))
    });
    let (helper, device) = match mounted {
        Ok((device, helper)) => (helper, device),
        Err(error) => return supervisor.remounted(Err(error)),
    };
    supervisor.remounted(Ok(device));
    // Not waited for here: it needs the new server, which may itself need this process.
    let _ = helper.link.send(&(), None);
    let _ = std::thread::Builder::new().spawn(move || {
        let helper = helper;
        if let Ok(Some((Report::Failed(refusal), _))) = helper.link.receive() {
            terminal::error(format_args!("mounting again failed: {refusal}"));
        }
    });
}

/// The child, until it has become the command. Dropped before then, it is killed.
struct Entering {
    child: Option<Child>,
    link: Link,
}

impl Entering {
    fn spawn() -> Result<Self> {
        let (link, theirs) = Link::pair()?;
        // Not one of the standard streams: those are the command's.
        fcntl(&theirs, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let child = this_program().arg(enter::COMMAND).arg(theirs.as_raw_fd().to_string()).spawn();
        drop(theirs);
        Ok(Self { child: Some(child.context("cannot start a process")?), link })
    }

    fn mounted(&mut self) -> Result<std::os::fd::OwnedFd> {
        match self.link.receive()? {
            Some((Report::Mounted, Some(device))) => Ok(device),
            Some((Report::Failed(refusal), _)) => bail!(refusal),
            _ => bail!("the process that mounts ended without a word"),
        }
    }

    fn started(mut self, program: OsString, covers: &[Cover]) -> Result<u32> {
        for cover in covers {
            self.link.send(&(), None)?;
            veil::serve(Veil::new(cover)?, self.mounted()?)?;
        }
        let pid = self.child.as_ref().map_or(0, Child::id);
        loop {
            self.link.send(&(), None)?;
            match self.link.receive()?.map(|(report, _)| report) {
                Some(Report::Mounted | Report::Remounted | Report::NeedsUsers) => {
                    namespace::share_all_users(pid)?
                }
                Some(Report::Failed(refusal)) => bail!(refusal),
                Some(Report::CannotExecute { errno }) => {
                    bail!(CannotExecute { program, source: io::Error::from_raw_os_error(errno) })
                }
                None => {
                    self.child = None;
                    return Ok(pid);
                }
            }
        }
    }
}

impl Drop for Entering {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
