//! The private namespaces of a command, and the mounts that only it sees.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{Gid, Uid, getegid, geteuid};
use serde::{Deserialize, Serialize};

use super::link::Link;
use crate::error::Refusal;

const NONE: Option<&str> = None;

/// What a process had to do to be allowed to mount.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rights {
    /// Nothing: it is root.
    Own,
    /// It made a user namespace.
    Borrowed,
}

/// Moves this process to a mount namespace from which nothing shows outside.
pub fn enter() -> Result<Rights> {
    let rights = match geteuid().is_root() && unshare(CloneFlags::CLONE_NEWNS).is_ok() {
        true => Rights::Own,
        false => as_only_user().map(|()| Rights::Borrowed)?,
    };
    // A slave, so that what is mounted outside later still shows in here.
    let private = mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE);
    private.map_err(|error| forbidden("cannot make mounts private", error))?;
    Ok(rights)
}

/// The user namespace and the mount namespace of a command. They last as long as this is held.
pub struct Namespaces(pub [OwnedFd; 2]);

impl Namespaces {
    pub fn own() -> io::Result<Self> {
        let open = |kind| File::open(format!("/proc/self/ns/{kind}")).map(OwnedFd::from);
        Ok(Self([open("user")?, open("mnt")?]))
    }

    /// Sends each along with `message`.
    pub fn send(&self, link: &Link, message: &impl Serialize) -> io::Result<()> {
        self.0.iter().try_for_each(|handle| link.send(message, Some(handle.as_fd())))
    }

    pub fn receive(link: &Link) -> Result<Self> {
        let next = || link.receive::<()>()?.and_then(|(_, fd)| fd).context("no namespace was sent");
        Ok(Self([next()?, next()?]))
    }

    pub fn join(self) -> Result<()> {
        let [users, mounts] = self.0.map(File::from);
        if users.metadata()?.ino() != fs::metadata("/proc/self/ns/user")?.ino() {
            setns(users, CloneFlags::CLONE_NEWUSER)?;
        }
        Ok(setns(mounts, CloneFlags::CLONE_NEWNS)?)
    }
}

/// Enters a user namespace and a mount namespace of its own. The mounts that it had are locked:
/// not even root can take one off.
pub fn descend() -> Result<(), Refusal> {
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)
        .map_err(|error| forbidden("cannot make a user namespace", error))
}

/// [`descend`], keeping this user's own ids and no others.
pub fn as_only_user() -> Result<()> {
    let (uid, gid): (Uid, Gid) = (geteuid(), getegid());
    descend()?;
    let maps = [format!("{uid} {uid} 1"), "deny".into(), format!("{gid} {gid} 1")];
    for (file, text) in ["uid_map", "setgroups", "gid_map"].into_iter().zip(maps) {
        fs::write(format!("/proc/self/{file}"), text)
            .map_err(|error| forbidden("cannot set up a user namespace", error))?;
    }
    Ok(())
}

/// Gives a child that has descended every user and group that this process has, unchanged.
pub fn share_all_users(child: u32) -> Result<()> {
    for file in ["uid_map", "gid_map"] {
        let own = fs::read_to_string(format!("/proc/self/{file}"))?;
        let same = own.lines().filter_map(|line| {
            let mut fields = line.split_whitespace();
            let (first, count) = (fields.next()?, fields.nth(1)?);
            Some(format!("{first} {first} {count}\n"))
        });
        fs::write(format!("/proc/{child}/{file}"), same.collect::<String>())
            .map_err(|error| forbidden("cannot set up a user namespace", error))?;
    }
    Ok(())
}

/// What is put over a folder.
#[derive(Clone, Serialize, Deserialize)]
pub enum Over {
    /// Another folder.
    Folder(OsString),
    /// An empty, read-only one.
    Nothing,
    /// What it holds, and `source` as `name` too. No other entry can then be made.
    OneMore { name: OsString, source: OsString },
}

impl Over {
    /// A missing target is made, and stays: removing it would take the mount from every other
    /// session that uses it.
    pub fn mount(&self, target: &Path) -> Result<()> {
        let made = fs::create_dir_all(target).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => io::ErrorKind::NotADirectory.into(),
            _ => error,
        });
        made.and_then(|()| match self {
            Self::Folder(source) => bind(source.as_ref(), target),
            Self::Nothing => blank(target, MsFlags::MS_RDONLY),
            Self::OneMore { name, source } => add_entry(target, name, source.as_ref()),
        })
        .with_context(|| format!("cannot mount at {}", target.display()))
    }

    /// Over what this put there before, if that was a part of `view`.
    pub fn mount_again(&self, target: &Path, view: &Path) -> io::Result<()> {
        match self {
            Self::Folder(source) if Path::new(source).starts_with(view) => {
                bind(source.as_ref(), target)
            }
            Self::OneMore { name, source } => bind(source.as_ref(), &target.join(name)),
            _ => Ok(()),
        }
    }
}

const INERT: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV).union(MsFlags::MS_NOEXEC);

fn bind(source: &Path, target: &Path) -> io::Result<()> {
    Ok(mount(Some(source), target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?)
}

pub fn read_only(folder: &Path) -> io::Result<()> {
    bind(folder, folder)?;
    Ok(mount(
        NONE,
        folder,
        NONE,
        INERT | MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY,
        NONE,
    )?)
}

fn blank(folder: &Path, flags: MsFlags) -> io::Result<()> {
    Ok(mount(Some("lockmount"), folder, Some("tmpfs"), INERT | flags, Some("mode=755"))?)
}

fn add_entry(folder: &Path, name: &OsStr, source: &Path) -> io::Result<()> {
    let held = File::open(folder)?;
    let beneath = PathBuf::from(format!("/proc/self/fd/{}", held.as_raw_fd()));
    blank(folder, MsFlags::empty())?;
    let mut entries = vec![(name.to_owned(), source.to_owned())];
    for entry in fs::read_dir(&beneath)? {
        let entry = entry?;
        entries.extend((entry.file_name() != name).then(|| (entry.file_name(), entry.path())));
    }
    for (name, source) in entries {
        let (kind, target) = (fs::symlink_metadata(&source)?.file_type(), folder.join(name));
        if kind.is_symlink() {
            symlink(fs::read_link(&source)?, &target)?;
        } else {
            if kind.is_dir() { fs::create_dir(&target) } else { fs::write(&target, "") }?;
            bind(&source, &target)?;
        }
    }
    let read_only = INERT | MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY;
    Ok(mount(NONE, folder, NONE, read_only, NONE)?)
}

fn forbidden(what: &str, cause: impl Into<io::Error>) -> Refusal {
    let cause = cause.into();
    let is = |setting, value| {
        fs::read_to_string(Path::new("/proc/sys").join(setting))
            .is_ok_and(|set| set.trim() == value)
    };
    let (cause, remedy) = if cause.raw_os_error() == Some(Errno::ENOSPC as i32) {
        (
            "the limit on them is reached, or is 0".into(),
            "raise the sysctl user.max_user_namespaces",
        )
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        let remedy = "give lockmount an AppArmor profile with `userns,`, or set the sysctl \
                      kernel.apparmor_restrict_unprivileged_userns to 0";
        (cause.to_string(), remedy)
    } else if is("kernel/unprivileged_userns_clone", "0") {
        (cause.to_string(), "set the sysctl kernel.unprivileged_userns_clone to 1")
    } else {
        let remedy = "a container's seccomp or AppArmor profile must allow `unshare` and `mount`";
        (cause.to_string(), remedy)
    };
    let other_way = match geteuid().is_root() {
        true => "`run --privileged` and `lockmount mount` need no user namespace",
        false => "`lockmount mount` needs no user namespace",
    };
    Refusal::new(format!("{what}: {cause}"), format!("{remedy}; {other_way}"))
}
