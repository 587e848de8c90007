//! Owns a session: its journal, its FUSE connection, its server and the scripts that it watches.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::process::{Child, Stdio};

use anyhow::{Context, Result, bail};
use lockmount_accesslog::{End, Journal, Log, Record, SessionId, Start, Time};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signalfd::{SignalFd, siginfo};

use super::control::Control;
use super::drainer::Drainer;
use super::exits::Exits;
use super::link::Link;
use super::server::{self, Orders, Report};
use super::{Session, this_program};
use crate::terminal;
use crate::view::{Layout, Update};

/// The daemon holds the home as its working directory, since the command may rename its parents.
pub fn home() -> &'static Path {
    Path::new(".")
}

pub struct Supervisor {
    session: SessionId,
    journal: Journal,
    drainer: Drainer,
    signals: SignalFd,
    /// None once the server has ended.
    serving: Option<Serving>,
    exits: Exits,
    dropped: u64,
    abnormal: bool,
}

struct Serving {
    server: Child,
    link: Link,
    /// Closing the last copy fails every read, where an open one would leave them waiting.
    device: OwnedFd,
    control: Control,
}

pub enum Wake {
    Signal(siginfo),
    /// The descriptor that was given is ready.
    Ready,
    /// The file system was unmounted, or its server died.
    ServerEnded,
    /// The session has done something.
    Active,
    /// Someone asks, and waits on this link for the answer.
    Unmount {
        force: bool,
        link: Link,
    },
}

pub struct Ended {
    pub session: SessionId,
    /// Whether the mount failed before its time.
    pub abnormal: bool,
    /// With the session's records in it, unless it could not be written.
    pub log: lockmount_accesslog::Result<Log>,
}

impl Supervisor {
    /// Returns once a read of the mount would succeed.
    pub fn start(
        session: &Session,
        layout: Layout,
        start: Start,
        folder: &Path,
        device: OwnedFd,
        signals: SignalFd,
    ) -> Result<Self> {
        std::env::set_current_dir(session.home.path())?;
        let (rules, recipe) = (start.rules.clone(), session.recipe(folder));
        let orders = Orders { session: session.id.clone(), layout, rules, recipe };
        let mut supervisor = Self {
            session: session.id.clone(),
            journal: Journal::begin(home(), start)?,
            drainer: Drainer::spawn(home(), session.id.clone())?,
            signals,
            serving: None,
            exits: Exits::default(),
            dropped: 0,
            abnormal: false,
        };
        match supervisor.serve(session, &orders, device).context("the server did not start") {
            Ok(()) => Ok(supervisor),
            Err(error) => {
                supervisor.cancel();
                Err(error)
            }
        }
    }

    fn serve(&mut self, session: &Session, orders: &Orders, device: OwnedFd) -> Result<()> {
        let control = Control::listen(&self.session).context("cannot make its control socket")?;
        let (link, theirs) = Link::pair()?;
        let server = (this_program().arg(server::COMMAND).stdin(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let Serving { link, device, control, .. } =
            self.serving.insert(Serving { server, link, device, control });
        link.send(orders, Some(device.as_fd()))?;
        // A decision made before the socket was there has not reached this session.
        link.send(&Update::Revoke(session.withdrawn()?), Some(control.listener.as_fd()))?;
        match link.receive()? {
            Some((Report::Ready, _)) => Ok(()),
            Some((Report::Fault(cause), _)) => bail!(cause),
            _ => bail!("it ended without a word"),
        }
    }

    /// Does the session's chores until something happens that the caller must decide on.
    pub fn wait(&mut self, also: Option<(BorrowedFd, PollFlags)>) -> Result<Wake> {
        loop {
            let link = self.serving.as_ref().map(|serving| serving.link.0.as_fd());
            let readable = link.into_iter().chain([self.signals.as_fd()]);
            let readable = readable.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            let readable =
                also.map(|(fd, wanted)| PollFd::new(fd, wanted)).into_iter().chain(readable);
            let mut fds = Vec::from_iter(readable.chain(self.exits.poll_fds()));
            match poll(&mut fds, PollTimeout::NONE) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
            let is_ready = also.is_some() && fds[0].any() == Some(true);

            let mut heard = None;
            while self.serving.as_ref().is_some_and(|serving| serving.link.is_ready()) {
                match self.hear_server() {
                    Wake::Active => heard = Some(Wake::Active),
                    other => return Ok(other),
                }
            }
            self.record_exits(false);
            if is_ready {
                return Ok(Wake::Ready);
            } else if let Some(wake) = self.signals.read_signal()?.map(Wake::Signal).or(heard) {
                return Ok(wake);
            }
        }
    }

    /// Takes one report.
    fn hear_server(&mut self) -> Wake {
        let Some(serving) = &mut self.serving else { return Wake::ServerEnded };
        match serving.link.receive() {
            Ok(Some((Report::Unmount { force }, Some(caller)))) => {
                return Wake::Unmount { force, link: Link(caller.into()) };
            }
            Ok(Some((Report::Running(open), Some(pidfd)))) => self.exits.watch(*open, pidfd),
            Ok(Some((Report::Fault(message), _))) => terminal::error(message),
            Ok(Some((Report::Done { dropped }, _))) => self.dropped += dropped,
            Ok(Some(_)) => self.drainer.nudge(),
            Ok(None) | Err(_) => {
                serving.link.hang_up();
                if let Some(status) = serving.server.wait().ok().filter(|status| !status.success())
                {
                    terminal::error(format_args!("the server died ({status}); reads will fail"));
                    self.abnormal = true;
                }
                self.serving = None;
            }
        }
        if self.serving.is_some() { Wake::Active } else { Wake::ServerEnded }
    }

    fn record_exits(&mut self, is_last: bool) {
        for exit in self.exits.collect(is_last) {
            self.journal.append(&Record::Access(exit));
            self.drainer.nudge();
        }
    }

    /// Says that the session is no longer what its lock promised.
    pub fn fault(&mut self, message: impl std::fmt::Display) {
        terminal::error(message);
        self.abnormal = true;
    }

    fn stop_server(&mut self) {
        self.serving.iter().for_each(|serving| serving.link.hang_up());
        while !matches!(self.hear_server(), Wake::ServerEnded) {}
    }

    /// Ends the session. The mount is cut off and not unmounted: a process that is still inside
    /// would otherwise see what it covered.
    pub fn finish(mut self, exit_code: Option<i32>) -> Ended {
        self.stop_server();
        self.record_exits(true);
        let (dropped, abnormal) = (self.dropped + self.journal.dropped(), self.abnormal);
        self.close(&Record::End(End { time: Time::now(), exit_code, dropped, abnormal }))
    }

    /// Ends a session that never began, so that its skills do not count as offered.
    pub fn cancel(mut self) {
        self.stop_server();
        self.close(&Record::Cancel);
    }

    fn close(mut self, last: &Record) -> Ended {
        self.journal.append(last);
        // Only a journal that nobody owns is final.
        drop(self.journal);
        Ended { session: self.session, abnormal: self.abnormal, log: self.drainer.finish() }
    }
}
