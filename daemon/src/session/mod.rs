//! A session's processes.
//!
//! ```text
//! supervisor     the process that was started: holds /dev/fuse, watches scripts, drains the journal
//! ├─ server      answers the kernel; outside the terminal's reach, and may die
//! └─ command     `run` only: makes the namespace and the mounts, then becomes the command
//! ```
//!
//! The supervisor also serves the veils over a repository's skills, and starts a brief helper for
//! each mount that is made or lifted later.
//!
//! Only the command is inside the namespace. A daemon in there would be a way to the home,
//! through its `/proc/PID/root`.

mod answer;
mod arrivals;
pub mod attach;
mod caller;
pub mod change;
mod control;
mod covers;
pub mod direct;
mod drainer;
pub mod enter;
mod entering;
mod excerpt;
mod exits;
mod hiding;
mod keeper;
mod ledger;
mod link;
pub mod mount;
pub mod namespace;
mod placement;
mod plan;
mod process;
mod recorder;
mod resumed;
pub mod run;
pub mod server;
mod signals;
mod supervisor;
mod watch;

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

pub use self::control::clear_early_sockets;
pub use self::link::Link;
pub use self::placement::clear_leftovers;
use self::plan::offered;
pub use self::plan::{Delivery, Session, warn_of_modes};
pub use self::recorder::Recorder;
pub use self::signals::end_as;
pub use self::supervisor::Ended;

/// This very program, even if its file has been replaced since it started.
pub fn this_program() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("lockmount");
    command
}

/// As a shell gives it: 128 and the number for a signal.
fn exit_code(status: ExitStatus) -> Option<i32> {
    status.code().or(status.signal().map(|signal| 128 + signal))
}
