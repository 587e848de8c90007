//! Makes the supervisor's signals the command's. The two share a process group, so the terminal
//! reaches both by itself.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitCode, ExitStatus};
use std::thread::{self, JoinHandle};

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::{getpid, getsid};

use super::exit_code;
use crate::sys;

/// From here on a signal waits to be read, so none can leave a mount half made. Children inherit
/// the mask.
pub fn hold() -> nix::Result<SignalFd> {
    // If it is ignored, as it may have been inherited, children vanish without a status.
    sys::restore_default_action(libc::SIGCHLD);
    SigSet::all().thread_block()?;
    SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
}

/// Starts a thread that no signal reaches, so that it may come before [`hold`].
pub fn spawn_deaf<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let thread = thread::Builder::new().spawn(work);
    before.thread_set_mask()?;
    thread
}

/// Whether the command would have had this signal without lockmount, and has not had it.
pub fn is_for_command(signal: &siginfo, command: u32) -> bool {
    let is_from_a_process = signal.ssi_code <= 0;
    match signal.ssi_signo as i32 {
        libc::SIGCHLD => false,
        _ if is_from_a_process => ![command, process::id()].contains(&signal.ssi_pid),
        // A terminal that closes tells only the leader of its session.
        libc::SIGHUP | libc::SIGCONT => getsid(None) == Ok(getpid()),
        _ => false,
    }
}

/// Stops as the command has, so that a shell gets its prompt back, and returns once continued.
pub fn stop_as(signal: i32) {
    // Without a terminal there is no such shell, and whoever stopped the command will continue
    // only the command.
    if signal != libc::SIGSTOP || File::open("/dev/tty").is_ok() {
        sys::suffer(signal);
    }
}

/// Ends as the command did: a shell tells death by a signal from any exit code.
pub fn end_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        sys::suffer(signal);
    }
    ExitCode::from(exit_code(status).unwrap_or(1) as u8)
}
