//! Owns a mounted session: its journal, its server, and the scripts whose exits it waits for.

mod exits;
mod watchdog;

use std::ffi::OsString;
use std::fmt::Display;
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitStatus;
use std::time::Duration;

use lockmount_accesslog::{Access, End, Journal, Log, Record, SessionId, Start, Time};
use lockmount_lockfile::catalog::Folders;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signalfd::{SignalFd, siginfo};

use self::exits::Exits;
pub use self::watchdog::Devices;
use self::watchdog::{News, Recovery, Watchdog};
use super::commits::Commits;
use super::control::{self, ControlSocket, Request, Source};
use super::drainer::Drainer;
use super::plan::{Plan, StoreHold};
use super::server::{self, Checkpoint, Event};
use super::socket::Socket;
use super::{Exit, Report, own};
use crate::error::{Result, ResultExt};
use crate::fs::view::{Layout, Update};
use crate::harness::hook::{Message, Status};
use crate::home::{Context, HeldFolder};
use crate::notice::Notices;

/// How many of a hook's messages go to the server in one request, during which it serves no file.
const MESSAGES_PER_REQUEST: usize = 200;

/// The state of a mounted session, in the process that supervises it.
pub struct Supervisor {
    session: SessionId,
    /// The home is held, since the command may rename a folder above it.
    home: HeldFolder,
    notices: Notices,
    journal: Journal,
    commits: Commits,
    drainer: Drainer,
    signals: SignalFd,
    /// `None` once the mount has ended.
    watchdog: Option<Watchdog>,
    exits: Exits,
    dropped: u64,
    restarts: u64,
    abnormal: bool,
    can_resend: bool,
    /// Whether the journal has the end of the command, while what that left running goes on.
    is_lingering: bool,
}

/// Something that has happened, and that the supervisor's caller must decide on.
pub enum Wake {
    /// This process has got a signal.
    Signal(siginfo),
    /// One of the descriptors that the caller gave is ready.
    Ready,
    /// These paths have changed where the watchers inside the session could not see it.
    Touch(Vec<OsString>),
    /// A decision may have changed which of the repository's skills the harness has.
    Reviewed,
    /// The file system was unmounted, or no server can be kept on it.
    ServerEnded,
    /// The mount is dead. The caller makes another, and gives it to [`Supervisor::remounted`].
    NeedsMount,
    /// Someone asks for the mount to end, and waits on this socket for the answer.
    Unmount { force: bool, caller: Socket },
}

/// What a supervisor is to serve and record.
pub(super) struct Service<'a> {
    /// The connections of the mounts that have just been made.
    pub devices: Devices,
    /// The real folders that are passed through, in the order of their connections.
    pub beneath: Vec<OwnedFd>,
    /// The id of the process that started the session.
    pub launcher: u32,
    pub own: own::Setup,
    /// Where the hook expects the router, if that ranks by prompts.
    pub router: Option<server::router::Address>,
    pub layout: Layout,
    /// Where the harness finds the skills.
    pub folders: &'a Folders,
    /// The journal's first record.
    pub start: Start,
}

impl Supervisor {
    /// Begins the journal and starts the server. Returns once a read of the mount would succeed.
    pub(super) fn start(
        cx: &Context,
        plan: &Plan,
        hold: StoreHold,
        signals: SignalFd,
        Service { devices, beneath, launcher, own, router, layout, folders, start }: Service,
    ) -> Result<Self> {
        let config = server::Config {
            session: plan.id.clone(),
            rules: plan.profile.rules.clone(),
            source: Source::of(plan, folders),
            launcher,
            own,
            router,
        };
        let checkpoint = Checkpoint::begin(&layout, &config)?;
        let home = HeldFolder::open(cx.home.path())?;
        let mut supervisor = Self {
            session: plan.id.clone(),
            notices: cx.notices.clone(),
            journal: Journal::begin(cx.home.path(), &start)?,
            commits: Commits::watch(&start),
            drainer: Drainer::start(cx.home.path(), home.path(), start)?,
            home,
            signals,
            watchdog: None,
            exits: Exits::default(),
            dropped: 0,
            restarts: 0,
            abnormal: false,
            can_resend: false,
            is_lingering: false,
        };
        match supervisor.start_server(plan, &hold, devices, beneath, checkpoint) {
            Ok(()) => Ok(supervisor),
            Err(error) => {
                supervisor.cancel();
                Err(error.context("the server did not start"))
            }
        }
    }

    fn start_server(
        &mut self,
        plan: &Plan,
        hold: &StoreHold,
        devices: Devices,
        beneath: Vec<OwnedFd>,
        checkpoint: Checkpoint,
    ) -> Result<()> {
        let control = ControlSocket::listen(self.home.path(), &self.session)?;
        // A decision that was made before the socket was there has not reached this session.
        checkpoint.append(&Request::Update(Update::Revoke(hold.revoked_since(plan)?)))?;
        let watchdog = Watchdog::start(self.home.path(), devices, beneath, control, checkpoint)?;
        self.can_resend = watchdog.can_resend();
        self.watchdog = Some(watchdog);
        Ok(())
    }

    /// Does the session's chores until something happens that the caller must decide on.
    ///
    /// `also` are more descriptors to wait for.
    pub fn wait(&mut self, also: &[PollFd]) -> Result<Wake> {
        loop {
            let is_ready = self.poll(also)?;
            while self.watchdog.as_ref().is_some_and(|watchdog| watchdog.socket().is_readable()) {
                let wake = match self.receive() {
                    News::Event(event, descriptor) => self.handle(event, descriptor),
                    News::Died(status) => self.recover(status),
                    News::Ended => Some(self.end_mount()),
                };
                if let Some(wake) = wake {
                    return Ok(wake);
                }
            }
            self.record_exits(false);
            if is_ready {
                return Ok(Wake::Ready);
            }
            if let Some(signal) = self.signals.read_signal()? {
                return Ok(Wake::Signal(signal));
            }
        }
    }

    /// Sleeps until any descriptor is ready. Returns whether one of `also` is.
    fn poll(&self, also: &[PollFd]) -> Result<bool> {
        let mut descriptors = also.to_vec();
        descriptors.push(PollFd::new(self.signals.as_fd(), PollFlags::POLLIN));
        if let Some(watchdog) = &self.watchdog {
            descriptors.push(PollFd::new(watchdog.socket().as_fd(), PollFlags::POLLIN));
        }
        descriptors.extend(self.exits.poll_fds());
        match poll(&mut descriptors, PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => Ok(descriptors[..also.len()]
                .iter()
                .any(|descriptor| descriptor.any() == Some(true))),
            Err(error) => Err(error.into()),
        }
    }

    fn receive(&mut self) -> News {
        self.watchdog.as_mut().map_or(News::Ended, Watchdog::receive)
    }

    fn handle(&mut self, event: Event, descriptor: Option<OwnedFd>) -> Option<Wake> {
        // Any event may stand for a `Recorded` that found the server's queue full.
        self.drainer.wake();
        match event {
            Event::Unmount { force } => {
                return Some(Wake::Unmount { force, caller: descriptor?.into() });
            }
            Event::ScriptStarted(open) => {
                if !self.exits.can_watch(&open) {
                    // Scripts that have ended make room.
                    self.record_exits(false);
                }
                self.exits.watch(*open, descriptor?);
            }
            Event::Touch(paths) => return Some(Wake::Touch(paths)),
            Event::Reviewed => return Some(Wake::Reviewed),
            Event::Fault(message) => self.notices.error(message),
            Event::Ready(_) | Event::Recorded | Event::Finished => {}
        }
        None
    }

    fn recover(&mut self, death: ExitStatus) -> Option<Wake> {
        self.restarts += 1;
        match self.watchdog.as_mut()?.recover(death) {
            Ok(Recovery::Restarted) => None,
            Ok(Recovery::NeedsMount) => Some(Wake::NeedsMount),
            Err(error) => {
                self.fault(format_args!("{error}; reads of the skills will fail"));
                Some(self.end_mount())
            }
        }
    }

    /// Serves the mount that the caller has made after [`Wake::NeedsMount`], or ends the mount.
    pub fn remounted(&mut self, devices: Result<Devices>) {
        let Some(watchdog) = &mut self.watchdog else { return };
        let served =
            devices.context("the server died, and mounting again failed").and_then(|devices| {
                watchdog
                    .serve_anew(devices)
                    .context("the server died, and no other could be started")
            });
        match served {
            Ok(()) => self.notices.warn(
                "the server died, and this kernel cannot resend its requests; the skills are \
                 mounted again, but files and folders that were open must be opened anew",
            ),
            Err(error) => {
                self.fault(error);
                self.end_mount();
            }
        }
    }

    /// Closes the FUSE connection and the control socket.
    fn end_mount(&mut self) -> Wake {
        if let Some(watchdog) = self.watchdog.take() {
            self.dropped += watchdog.checkpoint.dropped();
        }
        Wake::ServerEnded
    }

    /// Returns whether the mount still has a server.
    pub fn is_serving(&self) -> bool {
        self.watchdog.is_some()
    }

    /// Returns whether [`Self::fault`] has been called.
    pub fn is_abnormal(&self) -> bool {
        self.abnormal
    }

    /// Says that the session is no longer what its lock promised.
    pub fn fault(&mut self, message: impl Display) {
        self.notices.error(message);
        self.abnormal = true;
    }

    /// Says that some use of the skills is no longer seen. A record then counts as lost, which makes
    /// the session's loads unobserved.
    pub fn lose_sight(&mut self, message: impl Display) {
        self.notices.warn(message);
        self.dropped += 1;
    }

    /// Returns whether the session's mounts are still there after `timeout`.
    pub fn stays_mounted(&self, timeout: Duration) -> bool {
        self.watchdog.as_ref().is_some_and(|watchdog| watchdog.stays_mounted(timeout))
    }

    /// Tells the server that the command has ended, and returns how the skills stand.
    pub fn conclude(&self) -> Option<Status> {
        control::ask(self.home.path(), &self.session, &Request::Conclude).ok()?
    }

    fn record_exits(&mut self, is_last: bool) {
        for exit in self.exits.collect(is_last) {
            self.append(exit);
            self.drainer.wake();
        }
    }

    fn append(&mut self, access: Access) {
        if !self.journal.append(&Record::Access(access)) {
            self.dropped += 1;
        }
    }

    /// Records the messages that the hook had no turn to send.
    pub fn record(&mut self, messages: Vec<Message>) {
        for some in messages.chunks(MESSAGES_PER_REQUEST) {
            self.record_some(some);
        }
    }

    fn record_some(&mut self, messages: &[Message]) {
        let count = messages.len() as u64;
        let request = Request::Understand(messages.to_vec());
        match control::ask::<Vec<Access>>(self.home.path(), &self.session, &request) {
            Ok(Some(accesses)) => {
                for access in accesses {
                    self.append(Access { time: access.time.min(Time::now()), ..access });
                }
            }
            Ok(None) | Err(_) => self.dropped += count,
        }
    }

    fn stop_server(&mut self) {
        if let Some(watchdog) = &self.watchdog {
            watchdog.socket().hang_up();
        }
        while let News::Event(event, descriptor) = self.receive() {
            self.handle(event, descriptor);
        }
        self.end_mount();
    }

    fn end(&self, exit: Option<Exit>) -> End {
        let dropped_by_server =
            self.watchdog.as_ref().map_or(0, |watchdog| watchdog.checkpoint.dropped());
        End {
            time: Time::now(),
            exit_code: exit.map(Exit::shell_code),
            dropped: self.dropped + dropped_by_server,
            restarts: self.restarts,
            abnormal: self.abnormal,
        }
    }

    /// Records the end of the command, and reports on the session so far. The session goes on, for
    /// what the command has left running.
    pub fn linger(&mut self, exit: Option<Exit>) -> Report {
        self.record_exits(false);
        let end = self.end(exit);
        self.commits.record(&mut self.journal, &self.notices);
        self.journal.end(end.clone());
        self.is_lingering = true;
        let log = self.drainer.drain_now();
        let report =
            Report::of_lingering(self.home.path(), self.session.clone(), &end, log, &self.notices);
        Report { exit, can_resend: self.can_resend, ..report }
    }

    /// Ends the session, and reports on it.
    ///
    /// The mount is cut off, and not unmounted: a process that is still inside the namespace would
    /// otherwise see what the mount covered.
    pub fn finish(mut self, exit: Option<Exit>) -> Report {
        self.stop_server();
        if self.is_lingering {
            self.record_exits(false);
            self.exits.wait_for_reaping();
        }
        self.record_exits(true);
        let end = self.end(exit);
        self.commits.record(&mut self.journal, &self.notices);
        let last = if self.is_lingering { Record::Close } else { Record::End };
        let log = close(self.journal, self.drainer, &last(end.clone()));
        let report = Report::new(self.home.path(), self.session, &end, log, &self.notices);
        Report { exit, can_resend: self.can_resend, ..report }
    }

    /// Ends a session that never began, so that its skills do not count as offered.
    pub fn cancel(mut self) {
        self.stop_server();
        let _ = close(self.journal, self.drainer, &Record::Cancel);
    }
}

fn close(journal: Journal, drainer: Drainer, last: &Record) -> Result<Log> {
    journal.close(last);
    drainer.finish()
}
