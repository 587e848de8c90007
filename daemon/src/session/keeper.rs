//! Keeps a server on the mount: starts one, and another when it dies.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, io};

use lockmount_store::Core;

use super::control::Control;
use super::ledger::Ledger;
use super::link::Link;
use super::process::Process;
use super::server::{self, Report, Takeover};
use super::supervisor::home;
use super::this_program;
use crate::fuse::Greeting;
use crate::sys;

/// Set to try what happens on a kernel that cannot resend.
const NO_RESEND: &str = "LOCKMOUNT_TEST_NO_RESEND";

/// After this many servers in a row have died young, the next would too.
const MOST_FAILURES: u32 = 10;
const YOUNG: Duration = Duration::from_secs(1);

pub struct Keeper {
    /// Closing the last copy fails every read, where an open one would leave them waiting.
    device: Option<OwnedFd>,
    control: Control,
    pub ledger: Ledger,
    takeover: Takeover,
    server: Server,
    failures: u32,
}

/// A process that waits for its orders.
pub struct Server {
    process: Process,
    link: Link,
    started: Instant,
    was_ready: bool,
}

pub enum Heard {
    Report(Report, Option<OwnedFd>),
    /// The file system is unmounted, or the server was told to stop.
    Ended,
    Died(ExitStatus),
}

pub enum Recovery {
    Restarted,
    /// The kernel cannot hand a request to another server, so the connection is closed.
    NeedsMount,
    /// With the cause.
    Hopeless(String),
}

impl Server {
    /// See [`Process::fork`] for when this may be called.
    pub fn fork(home: &Path) -> io::Result<Self> {
        let busy = Core::current();
        let forked = Process::fork(|link| {
            env::set_current_dir(home)?;
            let null = File::options().read(true).write(true).open("/dev/null")?;
            (0..3).try_for_each(|stream| sys::redirect(stream, null.as_fd()))?;
            server::main(link, Some(busy))
        });
        forked.map(Self::new)
    }

    pub fn spawn(home: &Path) -> io::Result<Self> {
        let mut command = this_program();
        command.arg(server::COMMAND).current_dir(home).stdout(Stdio::null()).stderr(Stdio::null());
        Process::spawn(command).map(Self::new)
    }

    /// A server that does not take it has died, which the keeper will hear.
    pub fn hand(&self, ledger: &Ledger) {
        let _ = self.link.send(&(), Some(ledger.0.as_fd()));
    }

    fn new((process, link): (Process, Link)) -> Self {
        Self { process, link, started: Instant::now(), was_ready: false }
    }
}

impl Keeper {
    /// The server has been handed the ledger.
    pub fn start(server: Server, device: OwnedFd, control: Control, ledger: Ledger) -> Self {
        let takeover = Takeover { connections: 0, greeting: None };
        let keeper = Self { device: Some(device), control, ledger, takeover, server, failures: 0 };
        keeper.brief();
        keeper
    }

    /// A server that does not take it has died, which the next `hear` shows.
    fn brief(&self) {
        let link = &self.server.link;
        let _ = link.send(&self.takeover, self.device.as_ref().map(AsFd::as_fd));
        let _ = link.send(&(), Some(self.control.listener.as_fd()));
    }

    pub fn link(&self) -> &Link {
        &self.server.link
    }

    pub fn hear(&mut self) -> Heard {
        if let Ok(Some((report, fd))) = self.server.link.receive() {
            match report {
                Report::Ready(greeting) => {
                    (self.takeover.greeting, self.server.was_ready) = (Some(greeting), true);
                }
                Report::Finished => return Heard::Ended,
                _ => {}
            }
            return Heard::Report(report, fd);
        }
        self.server.link.hang_up();
        match self.server.process.wait() {
            Ok(status) if !status.success() => Heard::Died(status),
            _ => Heard::Ended,
        }
    }

    /// Closes the connection and the control socket. The server may still be exiting.
    pub fn end(self) -> Process {
        self.server.process
    }

    pub fn recover(&mut self, death: ExitStatus) -> Recovery {
        // One that served and was then killed from outside is not at fault.
        let was_killed = self.server.was_ready && death.signal() == Some(libc::SIGKILL);
        let is_failure = !was_killed && self.server.started.elapsed() < YOUNG;
        self.failures = if is_failure { self.failures + 1 } else { 0 };
        let resends = |it: Greeting| it.resends() && env::var_os(NO_RESEND).is_none();
        if self.failures >= MOST_FAILURES {
            Recovery::Hopeless(format!("the server keeps dying ({death})"))
        } else if self.takeover.greeting.is_some_and(resends) {
            self.restart()
        } else {
            self.device = None;
            Recovery::NeedsMount
        }
    }

    pub fn serve_anew(&mut self, device: OwnedFd) -> Recovery {
        self.takeover = Takeover { connections: self.takeover.connections + 1, greeting: None };
        self.device = Some(device);
        self.restart()
    }

    fn restart(&mut self) -> Recovery {
        self.server = match Server::spawn(home()) {
            Ok(server) => server,
            Err(error) => {
                return Recovery::Hopeless(format!(
                    "the server died, and no other can start: {error}"
                ));
            }
        };
        self.server.hand(&self.ledger);
        self.brief();
        Recovery::Restarted
    }
}
