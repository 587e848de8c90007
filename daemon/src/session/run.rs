//! A session that lasts as long as one command, and that only the command can see.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result, bail};
use lockmount_store::Core;

use super::arrivals::Arrivals;
use super::drainer::Drainer;
use super::enter::{self, Orders, Report};
use super::keeper::Server;
use super::link::Link;
use super::placement::Placement;
use super::process::Process;
use super::supervisor::{Beginning, Ended, Supervisor, Wake};
use super::watch::Watch;
use super::{Session, exit_code, namespace, signals, this_program};
use crate::fuse::veil;
use crate::repository::Cover;
use crate::repository::veil::Veil;
use crate::{sys, terminal};

const GONE: &str = "the process that mounts ended without a word";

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

/// What gets ready while the lock is resolved. It forks, so it comes before anything is opened.
pub struct Crew {
    command: Entering,
    server: io::Result<Server>,
    drainer: Drainer,
    /// The command's to keep or close. The lock may be read from one first.
    inherited: Vec<OwnedFd>,
}

impl Crew {
    pub fn fork(home: &Path) -> Result<Self> {
        // If it is ignored, as it may have been inherited, children vanish without a status.
        sys::restore_default_action(libc::SIGCHLD);
        // In this order, since the second has the first one's link until it becomes the command.
        let server = Server::fork(home);
        let command = Entering::new(Process::fork(enter::main))?;
        let inherited = sys::inherited();
        let drainer = Drainer::spawn(home).context("cannot start a thread")?;
        // Lets them move to another core.
        std::thread::yield_now();
        Ok(Self { command, server, drainer, inherited })
    }
}

impl Run {
    pub fn run(
        self,
        session: &Session,
        Crew { command, server, drainer, inherited }: Crew,
    ) -> Result<(ExitStatus, Ended)> {
        let signals = signals::hold()?;
        let confined = !(self.privileged && nix::unistd::geteuid().is_root());
        let mut placement = Placement::plan(session, &self)?;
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
        command.link.send(&orders, None).context(GONE)?;
        let (layout, hook, folders) =
            (placement.layout(session), placement.hook(), &placement.folders);
        let beginning = Beginning { layout, confined, hook, folders, signals, server, drainer };
        let mut supervisor = Supervisor::start(session, beginning, || command.mounted())?;
        let (pid, mut watch) = match command.started(orders.program.clone(), &veils) {
            Ok(started) => started,
            Err(error) => {
                supervisor.cancel();
                return Err(error);
            }
        };
        session.release_store();
        drop(inherited);
        let status = follow(&mut supervisor, &orders, pid, &mut watch, &mut arrivals)?;
        supervisor.record(placement.last_messages(session));
        // Letting go of a namespace or a mount point waits for the kernel, and the log need not.
        let busy = Core::current();
        let ended = std::thread::scope(|scope| {
            let _ = std::thread::Builder::new().spawn_scoped(scope, || {
                let _avoiding = busy.avoid();
                drop(watch);
                placement.clear();
            });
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
    watch: &mut Option<Watch>,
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
    let mut helper = this_program();
    helper.arg(enter::COMMAND);
    let mounted = Entering::new(Process::spawn(helper)).and_then(|helper| {
        helper.link.send(&(orders, command), None)?;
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
    process: Process,
    link: Link,
}

impl Entering {
    fn new(child: io::Result<(Process, Link)>) -> Result<Self> {
        child.map(|(process, link)| Self { process, link }).context("cannot start a process")
    }

    fn mounted(&self) -> Result<OwnedFd> {
        match self.link.receive()? {
            Some((Report::Mounted, Some(device))) => Ok(device),
            Some((Report::Failed(refusal), _)) => bail!(refusal),
            _ => bail!(GONE),
        }
    }

    fn started(self, program: OsString, covers: &[Cover]) -> Result<(u32, Option<Watch>)> {
        for cover in covers {
            self.link.send(&(), None)?;
            veil::serve(Veil::new(cover)?, self.mounted()?)?;
        }
        self.link.send(&(), None)?;
        let mut watch = None;
        while let Some((report, fd)) = self.link.receive()? {
            match report {
                Report::Mounted | Report::Remounted | Report::NeedsUsers => {
                    namespace::share_all_users(self.process.id)?;
                    self.link.send(&(), None)?;
                }
                Report::Covered(folders) => watch = fd.map(|table| Watch::new(table, folders)),
                Report::Failed(refusal) => bail!(refusal),
                Report::CannotExecute { errno } => {
                    bail!(CannotExecute { program, source: io::Error::from_raw_os_error(errno) })
                }
            }
        }
        Ok((self.process.release(), watch))
    }
}
