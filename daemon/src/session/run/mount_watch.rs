//! Notices when a mount goes from the command's namespace. The kernel drops one without a word if
//! its folder is removed from outside.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use nix::poll::{PollFd, PollFlags};

use crate::fs::mount_table;

pub struct MountWatch {
    mounts: File,
    folders: Vec<PathBuf>,
}

impl MountWatch {
    /// Both come from the command before it starts, since by now it or a folder may have gone.
    pub fn new(mounts: OwnedFd, folders: Vec<OsString>) -> Self {
        Self { mounts: mounts.into(), folders: folders.into_iter().map(Into::into).collect() }
    }

    pub fn changes(&self) -> PollFd<'_> {
        PollFd::new(self.mounts.as_fd(), PollFlags::POLLPRI)
    }

    /// The folders that have lost their mount since the last call.
    pub fn lost(&mut self) -> Vec<PathBuf> {
        let mut text = Vec::new();
        if self.mounts.rewind().and_then(|()| self.mounts.read_to_end(&mut text)).is_err() {
            return Vec::new();
        }
        let mounted = Vec::from_iter(mount_table::parse(&text).map(|entry| entry.folder));
        // An empty table is that of a command that has changed its root.
        self.folders.extract_if(.., |it| !mounted.is_empty() && !mounted.contains(it)).collect()
    }
}
