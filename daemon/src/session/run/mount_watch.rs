//! Notices when a mount disappears from the command's namespace.
//!
//! The kernel silently drops a mount if its folder is removed from outside the namespace.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use nix::poll::{PollFd, PollFlags};

use crate::fs::mount_table;

/// A watch on the command's mount table.
pub struct MountWatch {
    /// The open mount table of the command's namespace.
    mounts: File,
    /// The folders that should have a mount, and have not yet been reported as lost.
    folders: Vec<PathBuf>,
}

impl MountWatch {
    /// Watches the table `mounts` for the loss of a mount at one of `folders`.
    ///
    /// The command's process sends both before it starts the command. Later, that process or one of
    /// the folders may already have gone.
    pub fn new(mounts: OwnedFd, folders: Vec<OsString>) -> Self {
        Self { mounts: mounts.into(), folders: folders.into_iter().map(Into::into).collect() }
    }

    /// Returns what to poll in order to learn that the table has changed.
    pub fn changes(&self) -> PollFd<'_> {
        PollFd::new(self.mounts.as_fd(), PollFlags::POLLPRI)
    }

    /// Returns the folders that have lost their mount since the last call.
    pub fn lost(&mut self) -> Vec<PathBuf> {
        let mut text = Vec::new();
        if self.mounts.rewind().and_then(|()| self.mounts.read_to_end(&mut text)).is_err() {
            return Vec::new();
        }
        let mounted: Vec<_> = mount_table::parse(&text).map(|entry| entry.folder).collect();
        if mounted.is_empty() {
            // The table only looks empty, because the command has changed its root.
            return Vec::new();
        }
        self.folders.extract_if(.., |folder| !mounted.contains(folder)).collect()
    }
}
