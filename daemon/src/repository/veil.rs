//! A cover that hides a repository's skills from the agent and not from git.
//!
//! An empty cover would have `git add -A` commit their deletion, and over a read-only one a switch
//! of branches would silently keep the old files. So this passes everything through, but lists and
//! opens only for git, and for anyone within the entries that are trusted.
//!
//! It runs outside the namespace, where the home is in reach, so it never follows a link.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};

use super::Cover;
use crate::view::Thread;

/// The real one, so that git finds each file as its index has it. The cover's own folder is 1.
pub type Inode = u64;

const ROOT: Inode = 1;

pub struct Veil {
    root: File,
    visible: HashSet<OsString>,
    paths: HashMap<Inode, PathBuf>,
    files: HashMap<u64, File>,
    listings: HashMap<u64, Vec<(OsString, FileStat)>>,
    last_handle: u64,
}

fn is_git(thread: Thread) -> bool {
    let program = fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default();
    program.file_name().is_some_and(|name| name == "git" || name.as_bytes().starts_with(b"git-"))
}

impl Veil {
    pub fn new(cover: &Cover) -> io::Result<Self> {
        Ok(Self {
            root: File::open(&cover.folder)?,
            visible: cover.visible.clone(),
            paths: HashMap::from([(ROOT, PathBuf::new())]),
            files: HashMap::new(),
            listings: HashMap::new(),
            last_handle: 0,
        })
    }

    fn path(&self, inode: Inode) -> nix::Result<&Path> {
        self.paths.get(&inode).map(PathBuf::as_path).ok_or(Errno::ESTALE)
    }

    fn permit(&self, path: &Path, by: Thread) -> nix::Result<()> {
        let is_visible = path.iter().next().is_some_and(|top| self.visible.contains(top));
        (is_visible || is_git(by)).then_some(()).ok_or(Errno::EACCES)
    }

    fn beneath(&self, path: &Path, flags: OFlag, mode: Mode) -> nix::Result<OwnedFd> {
        let how = OpenHow::new().flags(flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC).mode(mode);
        let how = how.resolve(ResolveFlag::RESOLVE_BENEATH | ResolveFlag::RESOLVE_NO_SYMLINKS);
        openat2(&self.root, &Path::new(".").join(path), how)
    }

    fn handle_on(&self, inode: Inode) -> nix::Result<OwnedFd> {
        self.beneath(self.path(inode)?, OFlag::O_PATH, Mode::empty())
    }

    pub fn attributes(&self, inode: Inode, handle: Option<u64>) -> nix::Result<FileStat> {
        let stat = match handle.and_then(|handle| self.files.get(&handle)) {
            Some(open) => fstat(open)?,
            None => fstat(self.handle_on(inode)?)?,
        };
        // Another file has taken its name.
        (inode == ROOT || stat.st_ino == inode).then_some(stat).ok_or(Errno::ESTALE)
    }

    pub fn lookup(&mut self, parent: Inode, name: &OsStr) -> nix::Result<FileStat> {
        let stat = fstatat(self.handle_on(parent)?, name, AtFlags::AT_SYMLINK_NOFOLLOW)?;
        self.paths.insert(stat.st_ino, self.path(parent)?.join(name));
        Ok(stat)
    }

    /// The folder in which `by` may make, remove or rename `name`.
    pub fn to_change(&self, parent: Inode, name: &OsStr, by: Thread) -> nix::Result<OwnedFd> {
        self.permit(&self.path(parent)?.join(name), by)?;
        self.handle_on(parent)
    }

    pub fn rename(
        &mut self,
        from: (Inode, &OsStr),
        to: (Inode, &OsStr),
        by: Thread,
    ) -> nix::Result<()> {
        let (source, target) =
            (self.to_change(from.0, from.1, by)?, self.to_change(to.0, to.1, by)?);
        nix::fcntl::renameat(source, from.1, target, to.1)?;
        let (old, new) = (self.path(from.0)?.join(from.1), self.path(to.0)?.join(to.1));
        for path in self.paths.values_mut() {
            if let Ok(rest) = path.strip_prefix(&old) {
                *path = new.iter().chain(rest).collect();
            }
        }
        Ok(())
    }

    pub fn link_target(&self, inode: Inode, by: Thread) -> nix::Result<OsString> {
        self.permit(self.path(inode)?, by)?;
        nix::fcntl::readlinkat(self.handle_on(inode)?, "")
    }

    /// To change its mode, size or times.
    pub fn to_alter(&self, inode: Inode, is_written: bool, by: Thread) -> nix::Result<File> {
        let path = self.path(inode)?;
        self.permit(path, by)?;
        let access = if is_written { OFlag::O_WRONLY } else { OFlag::O_RDONLY };
        Ok(self.beneath(path, access | OFlag::O_NONBLOCK, Mode::empty())?.into())
    }

    /// With a name, it makes that file in the folder `inode`.
    pub fn open(
        &mut self,
        inode: Inode,
        made: Option<(&OsStr, u32)>,
        flags: i32,
        by: Thread,
    ) -> nix::Result<u64> {
        let path = self.path(inode)?.iter().chain(made.map(|(name, _)| name)).collect::<PathBuf>();
        self.permit(&path, by)?;
        let kept =
            OFlag::O_ACCMODE | OFlag::O_APPEND | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_TRUNC;
        let flags = OFlag::from_bits_truncate(flags) & kept | OFlag::O_NONBLOCK;
        let mode = Mode::from_bits_truncate(made.map_or(0, |(_, mode)| mode & 0o777));
        let file = self.beneath(&path, flags, mode)?;
        self.last_handle += 1;
        self.files.insert(self.last_handle, file.into());
        Ok(self.last_handle)
    }

    pub fn file(&self, handle: u64) -> nix::Result<&File> {
        self.files.get(&handle).ok_or(Errno::EBADF)
    }

    pub fn open_folder(&mut self, inode: Inode, by: Thread) -> nix::Result<u64> {
        let path = self.path(inode)?;
        let open = || self.beneath(path, OFlag::O_RDONLY | OFlag::O_DIRECTORY, Mode::empty());
        let (folder, sees_all) = (open()?, self.permit(path, by).is_ok());
        let mut listing = Vec::new();
        for entry in Dir::from_fd(open()?)?.iter() {
            let name = OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned();
            if sees_all
                || name == "."
                || name == ".."
                || (inode == ROOT && self.visible.contains(&name))
            {
                listing.extend(
                    fstatat(&folder, &*name, AtFlags::AT_SYMLINK_NOFOLLOW).map(|stat| (name, stat)),
                );
            }
        }
        self.last_handle += 1;
        self.listings.insert(self.last_handle, listing);
        Ok(self.last_handle)
    }

    pub fn listing(&self, handle: u64) -> &[(OsString, FileStat)] {
        self.listings.get(&handle).map_or(&[], Vec::as_slice)
    }

    pub fn close(&mut self, handle: u64) {
        self.files.remove(&handle);
        self.listings.remove(&handle);
    }
}
