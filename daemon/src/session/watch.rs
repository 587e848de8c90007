//! Notices when a mount goes from the command's namespace. The kernel drops one without a word if
//! its folder is removed from outside.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use nix::poll::PollFlags;

use crate::fuse::table;

pub struct Watch {
    mounts: File,
    folders: Vec<PathBuf>,
}

impl Watch {
    /// None if the command has ended already.
    pub fn start<'a>(command: u32, folders: impl Iterator<Item = &'a Path>) -> Option<Self> {
        let mounts = File::open(format!("/proc/{command}/mounts")).ok()?;
        Some(Self { mounts, folders: folders.filter_map(|it| it.canonicalize().ok()).collect() })
    }

    pub fn changes(&self) -> (BorrowedFd<'_>, PollFlags) {
        (self.mounts.as_fd(), PollFlags::POLLPRI)
    }

    /// The folders that have lost their mount since the last call.
    pub fn lost(&mut self) -> Vec<PathBuf> {
        let mut text = Vec::new();
        if self.mounts.rewind().and_then(|()| self.mounts.read_to_end(&mut text)).is_err() {
            return Vec::new();
        }
        let mounted = Vec::from_iter(table::parse(&text).map(|entry| entry.folder));
        // An empty table is that of a command that has changed its root.
        self.folders.extract_if(.., |it| !mounted.is_empty() && !mounted.contains(it)).collect()
    }
}
