//! A session that lasts as long as one command, and that only the command can see.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::{Context, Result};
use lockmount_store::Core;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::arrivals::Arrivals;
use super::covers::Covers;
use super::drainer::Drainer;
use super::enter::{self, Orders, Task};
use super::entering::{Entering, GONE};
use super::hiding::{Hiding, warn_of_latecomers};
use super::keeper::Server;
use super::placement::Placement;
use super::process::Process;
use super::supervisor::{Beginning, Ended, Supervisor, Wake};
use super::watch::Watch;
use super::{Session, exit_code, signals};
use crate::fuse::gate;
use crate::harness::roles::Roles;
use crate::repository::cover::Judge;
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
        // Each veil takes two descriptors, and one more for each file that is open through it. The
        // command has been forked, and keeps the user's limit.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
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
        let (mut placement, hiding) = Placement::plan(session, &self)?;
        let orders = Orders {
            session: session.id.clone(),
            view: placement.view().into(),
            mounts: std::mem::take(&mut placement.mounts),
            veils: hiding.spots.iter().map(|spot| spot.folder.clone().into()).collect(),
            gate: placement.gate.clone().map(Into::into),
            home: session.home.path().into(),
            confined,
            program: self.command[0].clone(),
            arguments: placement.command.split_off(1),
            environment: std::mem::take(&mut placement.environment),
        };
        command.link.send(&orders, None).context(GONE)?;
        let judge = self.judge(session, command.process.id);
        let names_at_start = hiding.names();

        let beginning = Beginning {
            layout: placement.layout(session),
            confined,
            hook: placement.hook(),
            folders: &placement.folders,
            signals,
            server,
            drainer,
        };
        let mut supervisor = Supervisor::start(session, beginning, || command.mounted())?;
        let Started { pid, mut watch, covers } = match start(command, &orders, hiding, judge) {
            Ok(started) => started,
            Err(error) => {
                supervisor.cancel();
                return Err(error);
            }
        };
        session.release_store();
        drop(inherited);
        let status = follow(&mut supervisor, &orders, pid, &mut watch, &covers)?;
        supervisor.record(placement.last_messages(session));
        // Letting go of a namespace or a mount point waits for the kernel, and the log need not.
        let busy = Core::current();
        let ended = std::thread::scope(|scope| {
            let _ = std::thread::Builder::new().spawn_scoped(scope, || {
                let _avoiding = busy.avoid();
                covers.finish();
                drop(watch);
                placement.clear();
            });
            supervisor.finish(exit_code(status))
        });
        warn_of_latecomers(&covers.judge, &names_at_start, &session.workspace);
        Ok((status, ended))
    }

    /// `started` is the process that will become the command.
    fn judge(&self, session: &Session, started: u32) -> Judge {
        let Session { home, profile, repository, admitted, .. } = session;
        Judge {
            home: (*home).clone(),
            serving: profile.serving.clone(),
            depth: profile.folders.depth,
            shown: repository.as_ref().map(|it| it.shown(&admitted.lock)).unwrap_or_default(),
            roles: Roles::new(home, profile, &self.command, started),
            hidden: Default::default(),
        }
    }
}

struct Started {
    pid: u32,
    watch: Option<Watch>,
    covers: Arc<Covers>,
}

/// Serves the rest of the command's mounts as it makes them, until it has become the command.
fn start(command: Entering, orders: &Orders, hiding: Hiding, judge: Judge) -> Result<Started> {
    let covers = Covers::new(orders.session.clone(), judge, command.confined()?);
    for spot in &hiding.spots {
        covers.take_over(spot, &command)?;
        command.link.send(&(), None)?;
    }
    let arrivals = Arrivals::start(covers.clone(), hiding).context("cannot start a thread")?;
    if orders.gate.is_some() {
        gate::serve(move || arrivals.catch_up(), command.mounted()?)?;
    }
    let (pid, watch) = command.started(&orders.program)?;
    Ok(Started { pid, watch, covers })
}

/// Relays signals and stops until the command ends.
fn follow(
    supervisor: &mut Supervisor,
    orders: &Orders,
    command: u32,
    watch: &mut Option<Watch>,
    covers: &Covers,
) -> Result<ExitStatus> {
    loop {
        let signal = match supervisor.wait(watch.as_ref().map(Watch::changes))? {
            Wake::Signal(signal) => Some(signal),
            Wake::Ready => None,
            Wake::NeedsMount => {
                remount(supervisor, orders, covers);
                continue;
            }
            Wake::Active | Wake::ServerEnded | Wake::Unmount { .. } => continue,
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

fn remount(supervisor: &mut Supervisor, orders: &Orders, covers: &Covers) {
    let helper = covers.helper(&Task::Remount(Box::new(orders.clone())));
    let (device, helper) = match helper.and_then(|helper| Ok((helper.mounted()?, helper))) {
        Ok(mounted) => mounted,
        Err(error) => return supervisor.remounted(Err(error)),
    };
    supervisor.remounted(Ok(device));
    // Not waited for here: it needs the new server, which may itself need this process.
    let _ = helper.link.send(&(), None);
    let _ = std::thread::Builder::new().spawn(move || {
        if let Err(error) = helper.finished() {
            terminal::error(format_args!("mounting again failed: {error:#}"));
        }
    });
}
