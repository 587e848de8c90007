//! The private namespaces of a command, and the mounts that only it sees.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{Gid, Uid, getegid, geteuid};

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

/// Shows `source` at `target`. A missing target is made, and stays: removing it would take the
/// mount from every other session that uses it.
pub fn bind(source: &Path, target: &Path) -> Result<()> {
    fs::create_dir_all(target)
        .and_then(|()| Ok(mount(Some(source), target, NONE, MsFlags::MS_BIND, NONE)?))
        .with_context(|| format!("cannot mount at {}", target.display()))
}

/// Puts an empty, read-only folder over `folder`.
pub fn hide(folder: &Path) -> Result<()> {
    let flags = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("lockmount"), folder, Some("tmpfs"), flags, Some("mode=755"))
        .with_context(|| format!("cannot hide {}", folder.display()))
}

fn forbidden(what: &str, cause: impl Into<std::io::Error>) -> Refusal {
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
