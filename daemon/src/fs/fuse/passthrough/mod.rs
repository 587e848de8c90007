//! Serves a [`Passthrough`] over FUSE.

mod adapter;
mod convert;

use std::os::fd::OwnedFd;
use std::{io, thread};

use fuser::SessionACL;
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{Mode, umask};

use self::adapter::Adapter;
use crate::fs::passthrough::Passthrough;

/// Serves a folder on a thread of its own. That thread calls `on_unmount` if the mount ends before
/// the process does.
pub fn serve(
    passthrough: Passthrough,
    device: OwnedFd,
    on_unmount: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let adapter = Adapter::new(passthrough);
    let session = fuser::Session::from_fd(adapter, device, SessionACL::All, Default::default())?;
    let work = move || {
        // The kernel has applied the caller's umask, so this thread must have none of its own.
        if unshare(CloneFlags::CLONE_FS).is_ok() {
            umask(Mode::empty());
        }
        if session.run().is_ok() {
            on_unmount();
        }
    };
    thread::Builder::new().spawn(work).map(drop)
}
