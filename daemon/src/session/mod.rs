//! Sessions: from a [`Spec`] to a [`plan::Plan`], to running processes, to a [`Report`].
//!
//! ```text
//! launcher          the process that was started: it relays signals, and ends with the command
//! ├─ mounter        makes the namespace and the mounts, and then becomes the command
//! └─ supervisor     holds /dev/fuse, watches scripts and drains the journal, while the namespace lives
//!    └─ server      answers the kernel, and may die
//! ```
//!
//! [`supervise`] makes the calling process the launcher, as `lockmount run` does. [`spawn`] starts a
//! new process that does the same, so any thread of any program can start any number of sessions. A
//! mount at a folder has no command, and there the launcher is the supervisor.
//!
//! The supervisor also serves the covers over a repository's skills, and starts a brief mounter for
//! whatever is to be done in the namespace later. Only the command is inside the namespace. A daemon
//! in there would be a way to the home, through its `/proc/PID/root`.

pub mod attach;
mod commits;
pub mod control;
pub mod direct;
mod drainer;
mod helper;
pub mod inside;
mod mount;
mod own;
pub mod plan;
mod progress;
mod report;
mod run;
pub mod sandboxed;
mod server;
mod signals;
mod socket;
mod spawn;
mod spec;
pub mod ssh;
mod supervisor;
mod task;

use std::os::fd::RawFd;

pub use self::helper::{Role, THIS_PROGRAM, execute, this_program};
pub use self::mount::{UnmountCaller, unmount};
pub use self::own::Rivalry;
pub use self::report::{Exit, Report, Summary};
pub use self::run::{WRITABLE_FOLDERS, clear_leftovers};
pub use self::server::Recorder;
pub use self::signals::end_as;
use self::socket::Socket;
pub use self::spawn::{Process, Running, spawn};
pub use self::spec::{CommandSpec, Kind, MountSpec, Options, Ready, Selection, Spec};
pub use self::task::Task;
use crate::error::Result;
use crate::home::Context;

/// A session that has ended.
pub struct Ended {
    /// What happened in it.
    pub report: Report,
    /// The `lockmount unmount` that ended it, which is still waiting.
    pub unmount_caller: Option<UnmountCaller>,
}

/// Runs a session to its end, with this process as its launcher.
///
/// `on_ready` is called once the skills can be read. The session takes over the process's signals
/// and inherited descriptors, so a process must call this only once, from its only thread. Any other
/// program calls [`spawn`].
#[tracing::instrument(level = "debug", name = "session", skip_all)]
pub fn supervise(cx: &Context, spec: &Spec, on_ready: impl FnOnce(Ready)) -> Result<Ended> {
    signals::keep_from_workers();
    match &spec.kind {
        Kind::Command(command) => {
            let report = run::launch(cx, &spec.options, command, on_ready)?;
            Ok(Ended { report, unmount_caller: None })
        }
        Kind::Mount(mount) => mount::supervise(cx, &spec.options, mount, on_ready),
    }
}

/// Plays `role` for the process that started this one, and that left it the descriptor `socket`.
pub fn play(role: Role, socket: RawFd) -> Result<()> {
    let socket = Socket::inherited(socket)?;
    match role {
        Role::Launcher => spawn::main(socket),
        Role::Supervisor => run::supervisor::main(socket),
        Role::Server => server::main(socket),
        Role::Mounter => run::mounter::main(&socket),
    }
}
