//! User and mount namespaces: making them, and joining another process's.
//!
//! The kernel lets only a process with a single thread make or join a user namespace.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;

use nix::fcntl::{OFlag, open};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::stat::Mode;
use nix::unistd::{getegid, geteuid, write};

use crate::mounts::NONE;
use crate::{Error, Result};

pub(crate) const USER_AND_MOUNTS: CloneFlags =
    CloneFlags::CLONE_NEWUSER.union(CloneFlags::CLONE_NEWNS);

/// Where a process got the right to mount from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MountRights {
    /// The process is root, and needed no user namespace.
    Root,
    /// The process made a user namespace.
    UserNamespace,
}

/// Moves this process to a new mount namespace, whose mounts do not show outside.
pub fn enter_private_mounts() -> Result<MountRights> {
    let rights = if geteuid().is_root() && unshare(CloneFlags::CLONE_NEWNS).is_ok() {
        MountRights::Root
    } else {
        enter_as_single_user()?;
        MountRights::UserNamespace
    };
    // As a slave, the namespace still gets what is mounted outside later.
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
        .map_err(|error| Error::forbidden("make mounts private", error))?;
    Ok(rights)
}

/// Moves this process to a new user namespace and mount namespace, with no ids mapped yet.
///
/// This locks the mounts that the process had: not even root in there can take one off. A process
/// outside must then call [`map_all_users`].
pub fn enter_unmapped() -> Result<()> {
    unshare(USER_AND_MOUNTS).map_err(|error| Error::forbidden("make a user namespace", error))
}

/// Does the same as [`enter_unmapped`], and maps this process's own user and group, and no others.
pub fn enter_as_single_user() -> Result<()> {
    let maps = OwnIdMaps::new();
    enter_unmapped()?;
    maps.write().map_err(|error| Error::forbidden("set up a user namespace", error))
}

/// Maps every user and group of this process, unchanged, for a child that called [`enter_unmapped`].
pub fn map_all_users(child: u32) -> Result<()> {
    for file in ["uid_map", "gid_map"] {
        let mut identity = String::new();
        for line in fs::read_to_string(format!("/proc/self/{file}"))?.lines() {
            if let [first, _, count] = line.split_whitespace().collect::<Vec<_>>()[..] {
                identity += &format!("{first} {first} {count}\n");
            }
        }
        fs::write(format!("/proc/{child}/{file}"), identity)
            .map_err(|error| Error::forbidden("set up a user namespace", error))?;
    }
    Ok(())
}

/// The id maps that keep a process's own user and group. They must be made before `unshare`, after
/// which the process no longer knows its ids.
pub(crate) struct OwnIdMaps([(&'static CStr, String); 3]);

impl OwnIdMaps {
    pub(crate) fn new() -> Self {
        let user = geteuid();
        let group = getegid();
        Self([
            (c"/proc/self/uid_map", format!("{user} {user} 1")),
            (c"/proc/self/setgroups", "deny".into()),
            (c"/proc/self/gid_map", format!("{group} {group} 1")),
        ])
    }

    /// Writes the maps. It allocates nothing, so it may run between `fork` and `exec`.
    pub(crate) fn write(&self) -> nix::Result<()> {
        for (path, text) in &self.0 {
            let file = open(*path, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?;
            write(file, text.as_bytes())?;
        }
        Ok(())
    }
}

/// Handles on a process's namespaces, which last at least as long as the handles are held.
#[derive(Debug)]
pub struct Namespaces {
    /// The user namespace.
    pub user: OwnedFd,
    /// The mount namespace.
    pub mount: OwnedFd,
}

impl Namespaces {
    /// Opens the namespaces of this process.
    pub fn own() -> io::Result<Self> {
        Ok(Self {
            user: File::open("/proc/self/ns/user")?.into(),
            mount: File::open("/proc/self/ns/mnt")?.into(),
        })
    }

    /// Moves this process into the namespaces.
    pub fn join(self) -> io::Result<()> {
        let user = File::from(self.user);
        // The kernel refuses to join the user namespace that a process is in already.
        if user.metadata()?.ino() != fs::metadata("/proc/self/ns/user")?.ino() {
            setns(user, CloneFlags::CLONE_NEWUSER)?;
        }
        Ok(setns(self.mount, CloneFlags::CLONE_NEWNS)?)
    }
}
