//! Keeps a server on the mount: starts one, and another when it dies.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::error::{Error, Result, ResultExt};
use crate::fs::fuse::KernelInit;
use crate::home::env;
use crate::session::control::ControlSocket;
use crate::session::helper::{Helper, Role, keep_quiet, this_program};
use crate::session::server::{Checkpoint, Event, Handover};
use crate::session::socket::Socket;

/// After this many servers in a row have died young, the next would too.
const MAX_FAILURES: u32 = 10;

/// A server that dies sooner than this after its start has died young.
const MIN_LIFETIME: Duration = Duration::from_secs(1);

/// The running server, and all that is needed to start another.
pub struct Watchdog {
    home: PathBuf,
    /// The FUSE connections. Closing the last copy of one fails every read, where an open copy with
    /// no server would leave them waiting.
    devices: Option<Devices>,
    /// The real folders that are passed through, in the order of their connections.
    beneath: Vec<OwnedFd>,
    control: ControlSocket,
    pub checkpoint: Checkpoint,
    handover: Handover,
    server: Server,
    failures: u32,
}

/// The FUSE connections of a session's mounts.
pub struct Devices {
    pub view: OwnedFd,
    /// One for each folder that is passed through.
    pub passed: Vec<OwnedFd>,
}

struct Server {
    process: Helper,
    started: Instant,
    was_ready: bool,
}

/// What comes from the server.
pub enum News {
    /// An event, with its descriptor.
    Event(Event, Option<OwnedFd>),
    /// The file system is unmounted, or the server was told to stop.
    Ended,
    Died(ExitStatus),
}

/// How a session goes on after its server has died.
pub enum Recovery {
    /// Another server has taken over the connection.
    Restarted,
    /// The kernel cannot hand a request to another server, so the connection is closed.
    NeedsMount,
}

impl Server {
    fn spawn(home: &Path) -> std::io::Result<Self> {
        let mut lockmount = this_program();
        lockmount.current_dir(home).stdin(Stdio::null()).stdout(Stdio::null());
        keep_quiet(&mut lockmount);
        let process = Helper::spawn(lockmount, Role::Server)?;
        Ok(Self { process, started: Instant::now(), was_ready: false })
    }
}

impl Watchdog {
    /// Starts the first server, and returns once a read of the mount would succeed.
    pub fn start(
        home: &Path,
        devices: Devices,
        beneath: Vec<OwnedFd>,
        control: ControlSocket,
        checkpoint: Checkpoint,
    ) -> Result<Self> {
        let mut watchdog = Self {
            home: home.into(),
            devices: Some(devices),
            beneath,
            control,
            checkpoint,
            handover: Handover::default(),
            server: Server::spawn(home).context("cannot start a process")?,
            failures: 0,
        };
        watchdog.hand_over();
        loop {
            match watchdog.receive() {
                // A server may record a revocation or a task's ranking before it serves.
                News::Event(Event::Recorded, _) => {}
                News::Event(Event::Ready(_), _) => return Ok(watchdog),
                News::Event(Event::Fault(cause), _) => return Err(Error::failed(cause)),
                _ => return Err(Error::failed("it ended without a word")),
            }
        }
    }

    /// Sends the server all that it needs. If it has died, the next [`Self::receive`] shows that.
    fn hand_over(&self) {
        let Some(devices) = &self.devices else { return };
        let socket = self.socket();
        let _ = socket.send(&self.handover);
        let _ = socket.send_descriptor(&self.checkpoint);
        let _ = socket.send_descriptor(&self.control.listener);
        let _ = socket.send_descriptor(&devices.view);
        for (device, beneath) in devices.passed.iter().zip(&self.beneath) {
            let _ = socket.send_descriptor(device);
            let _ = socket.send_descriptor(beneath);
        }
    }

    /// Returns whether any of the session's file systems is still mounted after `timeout`. It
    /// returns sooner if none is.
    pub fn stays_mounted(&self, timeout: Duration) -> bool {
        let Some(devices) = &self.devices else { return false };
        let deadline = Instant::now() + timeout;
        devices.passed.iter().chain([&devices.view]).any(|device| {
            let left = deadline.saturating_duration_since(Instant::now());
            let left = PollTimeout::try_from(left).unwrap_or(PollTimeout::ZERO);
            // With no events asked for, only the connection's end is reported.
            poll(&mut [PollFd::new(device.as_fd(), PollFlags::empty())], left) != Ok(1)
        })
    }

    /// Returns the socket to the server.
    pub fn socket(&self) -> &Socket {
        &self.server.process.socket
    }

    /// Returns whether the kernel can hand a dead server's requests to the next server.
    pub fn can_resend(&self) -> bool {
        self.handover.init.is_some_and(KernelInit::resends)
            && env::text(env::TEST_NO_RESEND).is_none()
    }

    /// Waits for the server's next event, or for its end.
    pub fn receive(&mut self) -> News {
        match self.socket().receive_with() {
            Ok(Some((Event::Finished, _))) => News::Ended,
            Ok(Some((event, descriptor))) => {
                if let Event::Ready(init) = event {
                    self.handover.init = Some(init);
                    self.server.was_ready = true;
                }
                News::Event(event, descriptor)
            }
            Ok(None) | Err(_) => {
                self.socket().hang_up();
                match self.server.process.wait() {
                    Ok(status) if !status.success() => News::Died(status),
                    _ => News::Ended,
                }
            }
        }
    }

    /// Replaces a server that has died, if the kernel allows that.
    pub fn recover(&mut self, death: ExitStatus) -> Result<Recovery> {
        // A server that worked and was then killed from outside is not at fault.
        let was_killed = self.server.was_ready && death.signal() == Some(libc::SIGKILL);
        let died_young = !was_killed && self.server.started.elapsed() < MIN_LIFETIME;
        self.failures = if died_young { self.failures + 1 } else { 0 };
        if self.failures >= MAX_FAILURES {
            return Err(Error::failed(format!("the server keeps dying ({death})")));
        }
        if !self.can_resend() {
            self.devices = None;
            return Ok(Recovery::NeedsMount);
        }
        self.restart().context("the server died, and no other can start")?;
        Ok(Recovery::Restarted)
    }

    /// Starts a server on the connections of new mounts.
    pub fn serve_anew(&mut self, devices: Devices) -> Result<()> {
        let earlier_connections = self.handover.earlier_connections + 1;
        self.handover = Handover { earlier_connections, init: None };
        self.devices = Some(devices);
        self.restart()
    }

    fn restart(&mut self) -> Result<()> {
        self.server = Server::spawn(&self.home)?;
        self.hand_over();
        Ok(())
    }
}
