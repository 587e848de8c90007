//! The bind mounts and empty mounts that a private mount namespace is furnished with.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::Path;

use nix::NixPath;
use nix::mount::{MsFlags, mount};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

pub(crate) const NONE: Option<&str> = None;

/// The flags of a mount from which nothing can be executed.
const INERT: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV).union(MsFlags::MS_NOEXEC);

/// What a folder shows once something is mounted over it.
///
/// Paths are `OsString`s because JSON has no form for a `PathBuf` that is not UTF-8.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Contents {
    /// The contents of another folder.
    Folder(OsString),
    /// Nothing, and the folder is read-only.
    Empty,
    /// The folder's own entries and one more. No further entry can be made.
    ExtraEntry {
        /// The name of the new entry.
        name: OsString,
        /// The folder that shows under that name.
        source: OsString,
    },
}

impl Contents {
    /// Mounts these contents over `target`.
    ///
    /// A missing target is made, and stays: removing it would take the mount from every other
    /// namespace that uses it.
    pub fn mount_at(&self, target: &Path) -> Result<()> {
        self.try_mount_at(target).map_err(|source| Error::Mount { target: target.into(), source })
    }

    fn try_mount_at(&self, target: &Path) -> io::Result<()> {
        fs::create_dir_all(target).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => io::ErrorKind::NotADirectory.into(),
            _ => error,
        })?;
        match self {
            Self::Folder(source) => Ok(bind(Path::new(source), target)?),
            Self::Empty => Ok(hide(target)?),
            Self::ExtraEntry { name, source } => add_entry(target, name, source.as_ref()),
        }
    }

    /// Binds again whatever these contents took from under `replaced`, a mount that was made anew.
    pub fn rebind_at(&self, target: &Path, replaced: &Path) -> io::Result<()> {
        match self {
            Self::Folder(source) if Path::new(source).starts_with(replaced) => {
                Ok(bind(Path::new(source), target)?)
            }
            Self::ExtraEntry { name, source } => Ok(bind(Path::new(source), &target.join(name))?),
            Self::Folder(_) | Self::Empty => Ok(()),
        }
    }
}

fn bind<P: NixPath + ?Sized>(source: &P, target: &P) -> nix::Result<()> {
    mount(Some(source), target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)
}

fn mount_tmpfs<P: NixPath + ?Sized>(folder: &P, flags: MsFlags) -> nix::Result<()> {
    mount(Some(c"lockmount"), folder, Some(c"tmpfs"), INERT | flags, Some(c"mode=755"))
}

fn remount_read_only<P: NixPath + ?Sized>(folder: &P) -> nix::Result<()> {
    let flags = INERT | MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY;
    mount(NONE, folder, NONE, flags, NONE)
}

/// Makes a folder read-only, and its files not executable. Given a `CStr`, it allocates nothing.
pub(crate) fn make_read_only<P: NixPath + ?Sized>(folder: &P) -> nix::Result<()> {
    bind(folder, folder)?;
    remount_read_only(folder)
}

/// Puts an empty, read-only folder over `folder`. Given a `CStr`, it allocates nothing.
pub(crate) fn hide<P: NixPath + ?Sized>(folder: &P) -> nix::Result<()> {
    mount_tmpfs(folder, MsFlags::MS_RDONLY)
}

/// Rebuilds `folder` on a tmpfs, from a bind mount of each of its entries and one of `source`.
fn add_entry(folder: &Path, name: &OsStr, source: &Path) -> io::Result<()> {
    let original = File::open(folder)?;
    mount_tmpfs(folder, MsFlags::empty())?;
    let mut entries = vec![(name.to_owned(), source.to_owned())];
    for entry in fs::read_dir(format!("/proc/self/fd/{}", original.as_raw_fd()))? {
        let entry = entry?;
        if entry.file_name() != name {
            entries.push((entry.file_name(), entry.path()));
        }
    }
    for (name, source) in entries {
        let kind = fs::symlink_metadata(&source)?.file_type();
        let target = folder.join(name);
        if kind.is_symlink() {
            symlink(fs::read_link(&source)?, &target)?;
            continue;
        }
        if kind.is_dir() {
            fs::create_dir(&target)?;
        } else {
            File::create(&target)?;
        }
        bind(&source, &target)?;
    }
    Ok(remount_read_only(folder)?)
}
