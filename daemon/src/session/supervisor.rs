//! Owns a session: its journal, its server and the scripts that it watches.

use std::fmt::Display;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result, bail};
use lockmount_accesslog::{Access, End, Hook, Journal, Log, Record, SessionId, Time};
use lockmount_lockfile::catalog::Folders;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signalfd::{SignalFd, siginfo};

use super::Session;
use super::control::{self, Control, Request};
use super::drainer::Drainer;
use super::exits::Exits;
use super::keeper::{Heard, Keeper, Recovery, Server};
use super::ledger::Ledger;
use super::link::Link;
use super::process::Process;
use super::server::{Orders, Report};
use crate::terminal;
use crate::view::{Layout, Message, Update};

/// The daemon holds the home as its working directory, since the command may rename its parents.
pub fn home() -> &'static Path {
    Path::new(".")
}

pub struct Supervisor {
    session: SessionId,
    journal: Journal,
    drainer: Drainer,
    signals: SignalFd,
    /// None once the mount has ended.
    keeper: Option<Keeper>,
    /// Its last server, which is waited for only after the log is written.
    leaving: Option<Process>,
    exits: Exits,
    dropped: u64,
    restarts: u64,
    abnormal: bool,
}

pub enum Wake {
    Signal(siginfo),
    /// The descriptor that was given is ready.
    Ready,
    /// The file system was unmounted, or no server can be kept on it.
    ServerEnded,
    /// The mount is dead. The caller makes another, and gives it to [`Supervisor::remounted`].
    NeedsMount,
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
    pub dropped: u64,
    /// With the session's records in it, unless it could not be written.
    pub log: lockmount_accesslog::Result<Log>,
}

/// What a session starts from.
pub struct Beginning<'a> {
    pub layout: Layout,
    /// Whether the command is kept from the home.
    pub confined: bool,
    pub hook: Hook,
    pub folders: &'a Folders,
    pub signals: SignalFd,
    pub server: std::io::Result<Server>,
    pub drainer: Drainer,
}

impl Supervisor {
    /// Returns once a read of the mount would succeed. The server, the mount and the log each get
    /// their part as early as can be, and work side by side; so `device` is called late. The caller
    /// then has the session release the store.
    pub fn start(
        session: &Session,
        Beginning { layout, confined, hook, folders, signals, server, drainer }: Beginning,
        device: impl FnOnce() -> Result<OwnedFd>,
    ) -> Result<Self> {
        std::env::set_current_dir(session.home.path())?;
        let (rules, recipe) = (session.profile.rules.clone(), session.recipe(folders));
        let ledger =
            Ledger::begin(&layout, &Orders { session: session.id.clone(), rules, recipe })?;
        server.iter().for_each(|server| server.hand(&ledger));
        let start = session.start_record(confined, hook, folders);
        let (device, server) = (device()?, server.context("cannot start a process")?);
        let mut supervisor = Self {
            session: session.id.clone(),
            journal: session.begin_journal(home(), &start)?,
            drainer,
            signals,
            keeper: None,
            leaving: None,
            exits: Exits::default(),
            dropped: 0,
            restarts: 0,
            abnormal: false,
        };
        supervisor.drainer.begin(home(), start);
        match supervisor.serve(session, server, ledger, device).context("the server did not start")
        {
            Ok(()) => Ok(supervisor),
            Err(error) => {
                supervisor.cancel();
                Err(error)
            }
        }
    }

    fn serve(
        &mut self,
        session: &Session,
        server: Server,
        ledger: Ledger,
        device: OwnedFd,
    ) -> Result<()> {
        let control =
            Control::listen(home(), &self.session).context("cannot make its control socket")?;
        // A decision made before the socket was there has not reached this session.
        ledger.append(&Request::Update(Update::Revoke(session.withdrawn()?)))?;
        let keeper = self.keeper.insert(Keeper::start(server, device, control, ledger));
        match keeper.hear() {
            Heard::Report(Report::Ready(_), _) => Ok(()),
            Heard::Report(Report::Fault(cause), _) => bail!(cause),
            _ => bail!("it ended without a word"),
        }
    }

    /// Does the session's chores until something happens that the caller must decide on.
    pub fn wait(&mut self, also: Option<(BorrowedFd, PollFlags)>) -> Result<Wake> {
        loop {
            let link = self.keeper.as_ref().map(|keeper| keeper.link().0.as_fd());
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
            while self.keeper.as_ref().is_some_and(|keeper| keeper.link().is_ready()) {
                match self.hear_server(true) {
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
    fn hear_server(&mut self, is_wanted: bool) -> Wake {
        match self.keeper.as_mut().map_or(Heard::Ended, Keeper::hear) {
            Heard::Report(Report::Unmount { force }, Some(caller)) => {
                return Wake::Unmount { force, link: Link(caller.into()) };
            }
            Heard::Report(Report::Running(open), Some(pidfd)) => {
                // Those that have ended make room.
                self.record_exits(false);
                self.exits.watch(*open, pidfd);
            }
            Heard::Report(Report::Fault(message), _) => terminal::error(message),
            Heard::Report(..) => self.drainer.nudge(),
            Heard::Died(status) if is_wanted => return self.recover(status),
            Heard::Died(_) | Heard::Ended => return self.end_mount(),
        }
        Wake::Active
    }

    fn recover(&mut self, status: ExitStatus) -> Wake {
        self.restarts += 1;
        let Some(keeper) = &mut self.keeper else { return Wake::ServerEnded };
        match keeper.recover(status) {
            Recovery::Restarted => Wake::Active,
            Recovery::NeedsMount => Wake::NeedsMount,
            Recovery::Hopeless(cause) => {
                self.fault(format_args!("{cause}; reads of the skills will fail"));
                self.end_mount()
            }
        }
    }

    pub fn remounted(&mut self, device: Result<OwnedFd>) {
        match device.map(|device| self.keeper.as_mut().map(|keeper| keeper.serve_anew(device))) {
            Ok(Some(Recovery::Restarted)) => {
                return terminal::warn(
                    "the server died, and this kernel cannot resend its requests; the skills are \
                     mounted again, but files and folders that were open must be opened anew",
                );
            }
            Ok(_) => self.fault("the server died, and no other could be started"),
            Err(error) => {
                self.fault(format_args!("the server died, and mounting again failed: {error:#}"))
            }
        }
        self.end_mount();
    }

    fn end_mount(&mut self) -> Wake {
        if let Some(keeper) = self.keeper.take() {
            self.dropped += keeper.ledger.dropped();
            self.leaving = Some(keeper.end());
        }
        Wake::ServerEnded
    }

    pub fn is_serving(&self) -> bool {
        self.keeper.is_some()
    }

    pub fn is_abnormal(&self) -> bool {
        self.abnormal
    }

    fn record_exits(&mut self, is_last: bool) {
        for exit in self.exits.collect(is_last) {
            self.append(exit);
            self.drainer.nudge();
        }
    }

    fn append(&mut self, access: Access) {
        self.dropped += u64::from(!self.journal.append(&Record::Access(access)));
    }

    /// Records what the hook had no turn to send.
    pub fn record(&mut self, messages: Vec<Message>) {
        if messages.is_empty() {
            return;
        }
        let count = messages.len() as u64;
        match control::ask::<Vec<Access>>(home(), &self.session, &Request::Understand(messages)) {
            Ok(Some(accesses)) => {
                for access in accesses {
                    self.append(Access { time: access.time.min(Time::now()), ..access });
                }
            }
            _ => self.dropped += count,
        }
    }

    /// Says that the session is no longer what its lock promised.
    pub fn fault(&mut self, message: impl Display) {
        terminal::error(message);
        self.abnormal = true;
    }

    fn stop_server(&mut self) {
        self.keeper.iter().for_each(|keeper| keeper.link().hang_up());
        while !matches!(self.hear_server(false), Wake::ServerEnded) {}
    }

    /// Ends the session. The mount is cut off and not unmounted: a process that is still inside
    /// would otherwise see what it covered.
    pub fn finish(mut self, exit_code: Option<i32>) -> Ended {
        self.stop_server();
        self.record_exits(true);
        let Self { dropped, abnormal, restarts, .. } = self;
        self.close(&Record::End(End { time: Time::now(), exit_code, dropped, restarts, abnormal }))
    }

    /// Ends a session that never began, so that its skills do not count as offered.
    pub fn cancel(mut self) {
        self.stop_server();
        self.close(&Record::Cancel);
    }

    fn close(self, last: &Record) -> Ended {
        let Self { session, journal, drainer, abnormal, dropped, .. } = self;
        journal.close(last);
        let log = drainer.finish();
        drop(self.leaving);
        Ended { session, abnormal, dropped, log }
    }
}
