//! A session that lasts as long as one command, and that only the command can see.

use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{self, Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::{env, io};

use anyhow::{Context, Result, bail};
use lockmount_lockfile::{Content, ServedFile};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::enter::{self, Orders, Report};
use super::link::Link;
use super::supervisor::{Ended, Supervisor, Wake};
use super::{Session, exit_code, namespace, signals, this_program};
use crate::error::Refusal;
use crate::sys;
use crate::view::{Layout, SKILLS};

const LOCK_FILE: &str = "lock.yaml";

pub struct Run {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// Where the skills show, instead of the harness's own folder.
    pub at: Vec<PathBuf>,
    /// Whether root keeps all its powers, and with them a way to the home.
    pub privileged: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot run `{}`", program.display())]
pub struct CannotExecute {
    program: OsString,
    pub source: io::Error,
}

impl Run {
    pub fn run(self, session: &Session) -> Result<(ExitStatus, Ended)> {
        let signals = signals::hold()?;
        let view = tempfile::Builder::new().prefix("lockmount-").tempdir();
        let view = view.context("cannot make a temporary folder")?;
        let orders = self.orders(session, view.path())?;
        let lock = Content::Text(session.admitted.lock.to_yaml());
        let lock = ServedFile { path: LOCK_FILE.into(), executable: false, content: lock };
        let layout = Layout { skills: session.admitted.served.clone(), beside: Some(vec![lock]) };

        let mut command = Entering::spawn(&orders)?;
        let device = command.mounted()?;
        let mut supervisor = Supervisor::start(session, layout, orders.confined, device, signals)?;
        let pid = match command.started(orders.program) {
            Ok(pid) => pid,
            Err(error) => {
                supervisor.cancel();
                return Err(error);
            }
        };
        let status = follow(&mut supervisor, pid)?;
        Ok((status, supervisor.finish(exit_code(status))))
    }

    fn orders(self, session: &Session, view: &Path) -> Result<Orders> {
        let mut targets = self.at.iter().map(path::absolute).collect::<io::Result<Vec<_>>>()?;
        if targets.is_empty() {
            targets.extend(session.profile.user_folders()?.into_iter().take(1));
        }
        let home = session.home.path();
        let current = env::current_dir().ok();
        for needed in targets.iter().map(|path| &**path).chain([view]).chain(current.as_deref()) {
            keep_apart(home, needed)?;
        }
        let skills = targets.first().cloned().unwrap_or_else(|| view.join(SKILLS));
        Ok(Orders {
            session: session.id.clone(),
            view: view.into(),
            binds: targets.into_iter().map(|target| (SKILLS.into(), target.into())).collect(),
            home: home.into(),
            confined: !(self.privileged && nix::unistd::geteuid().is_root()),
            program: self.program,
            arguments: self.arguments,
            environment: vec![
                ("LOCKMOUNT_SESSION".into(), session.id.as_str().into()),
                ("LOCKMOUNT_SKILLS".into(), skills.into()),
                ("LOCKMOUNT_LOCK".into(), view.join(LOCK_FILE).into()),
            ],
        })
    }
}

/// The home is hidden from the command, and all that is in it.
fn keep_apart(home: &Path, needed: &Path) -> Result<(), Refusal> {
    let real = needed.ancestors().find_map(|above| above.canonicalize().ok());
    if real.is_some_and(|real| real.starts_with(home)) {
        let (needed, home) = (needed.display(), home.display());
        let message =
            format!("the command needs {needed}, but the home, {home}, is hidden from it");
        return Err(Refusal::new(message, "give --home a folder of its own"));
    }
    Ok(())
}

/// Relays signals and stops until the command ends.
fn follow(supervisor: &mut Supervisor, command: u32) -> Result<ExitStatus> {
    loop {
        let Wake::Signal(signal) = supervisor.wait(None)? else { continue };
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

/// The child, until it has become the command. Dropped before then, it is killed.
struct Entering {
    child: Option<Child>,
    link: Link,
}

impl Entering {
    fn spawn(orders: &Orders) -> Result<Self> {
        let (link, theirs) = Link::pair()?;
        // Not one of the standard streams: those are the command's.
        fcntl(&theirs, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let child = this_program().arg(enter::COMMAND).arg(theirs.as_raw_fd().to_string()).spawn();
        drop(theirs);
        let entering = Self { child: Some(child.context("cannot start a process")?), link };
        entering.link.send(orders, None)?;
        Ok(entering)
    }

    fn mounted(&mut self) -> Result<std::os::fd::OwnedFd> {
        match self.link.receive()? {
            Some((Report::Mounted, Some(device))) => Ok(device),
            Some((Report::Failed(refusal), _)) => bail!(refusal),
            _ => bail!("the process that mounts ended without a word"),
        }
    }

    fn started(mut self, program: OsString) -> Result<u32> {
        let pid = self.child.as_ref().map_or(0, Child::id);
        loop {
            self.link.send(&(), None)?;
            match self.link.receive()?.map(|(report, _)| report) {
                Some(Report::Mounted | Report::NeedsUsers) => namespace::share_all_users(pid)?,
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
