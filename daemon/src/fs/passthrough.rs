//! A folder as it really is, for every program but the harness.
//!
//! A cover that hid skills from all would have version control commit their deletion, and a backup
//! lack them. So everything passes through, and only the harness is refused what its [`Cover`] hides.
//! It gets a listing without those entries, and `EACCES` for their files: with `ENOENT`, its tools
//! would take a hidden file for a new one and overwrite it.
//!
//! This runs outside the namespace, where the home is in reach, so it never follows a link.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, OpenHow, RenameFlags, ResolveFlag, openat2};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat, stat};

use crate::harness::procfs::Thread;
use crate::harness::repository::cover::Cover;
use crate::harness::roles::Role;

/// The real one, so that git finds each file as its index has it. The veil's own folder is 1.
pub type Inode = u64;

const ROOT: Inode = 1;

/// A name in a folder.
#[derive(Clone, Copy)]
pub struct Name<'a>(pub Inode, pub &'a OsStr);

/// One line of a listing.
pub struct Listed {
    pub name: OsString,
    pub inode: Inode,
    pub kind: Type,
}

/// The real folder under a veil.
pub struct Beneath(pub OwnedFd);

impl Beneath {
    /// Where it is now. A mount stays on its folder when one above that is renamed.
    pub fn path(&self) -> PathBuf {
        fs::read_link(format!("/proc/self/fd/{}", self.0.as_raw_fd())).unwrap_or_default()
    }

    pub fn is_at(&self, path: &Path) -> bool {
        let identity = |found: FileStat| (found.st_dev, found.st_ino);
        stat(path).is_ok_and(|there| fstat(&self.0).map(identity) == Ok(identity(there)))
    }
}

pub struct Passthrough {
    root: Arc<Beneath>,
    cover: Cover,
    /// Called when something has left the top of the folder, before its remover hears of success.
    on_removal: Box<dyn Fn() + Send>,
    paths: HashMap<Inode, PathBuf>,
    files: HashMap<u64, (Inode, File)>,
    listings: HashMap<u64, Vec<Listed>>,
    last_handle: u64,
}

fn permitted(is_permitted: bool) -> nix::Result<()> {
    is_permitted.then_some(()).ok_or(Errno::EACCES)
}

impl Passthrough {
    pub fn new(root: Arc<Beneath>, cover: Cover, on_removal: impl Fn() + Send + 'static) -> Self {
        Self {
            root,
            cover,
            on_removal: Box::new(on_removal),
            paths: HashMap::from([(ROOT, PathBuf::new())]),
            files: HashMap::new(),
            listings: HashMap::new(),
            last_handle: 0,
        }
    }

    fn cover(&mut self) -> &mut Cover {
        self.cover.move_to(self.root.path());
        &mut self.cover
    }

    fn path(&self, inode: Inode) -> nix::Result<PathBuf> {
        self.paths.get(&inode).cloned().ok_or(Errno::ESTALE)
    }

    fn path_of(&self, Name(parent, name): Name) -> nix::Result<PathBuf> {
        Ok(self.path(parent)?.join(name))
    }

    fn beneath(&self, path: &Path, flags: OFlag, mode: Mode) -> nix::Result<OwnedFd> {
        let how = OpenHow::new().flags(flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC).mode(mode);
        let how = how.resolve(ResolveFlag::RESOLVE_BENEATH | ResolveFlag::RESOLVE_NO_SYMLINKS);
        openat2(&self.root.0, &Path::new(".").join(path), how)
    }

    /// A descriptor that stands for a file, also if it is open and has lost its name.
    pub fn handle_on(&self, inode: Inode) -> nix::Result<OwnedFd> {
        let by_path = self.beneath(&self.path(inode)?, OFlag::O_PATH, Mode::empty());
        let is_same =
            |found: &OwnedFd| inode == ROOT || fstat(found).is_ok_and(|it| it.st_ino == inode);
        match by_path {
            Ok(found) if is_same(&found) => Ok(found),
            _ => {
                let open = self.files.values().find(|(of, _)| *of == inode);
                // With `ESTALE` the kernel looks the name up again.
                let copy = open.and_then(|(_, file)| file.try_clone().ok()).ok_or(Errno::ESTALE)?;
                Ok(copy.into())
            }
        }
    }

    pub fn lookup(&mut self, name: Name) -> nix::Result<FileStat> {
        let stat = fstatat(self.handle_on(name.0)?, name.1, AtFlags::AT_SYMLINK_NOFOLLOW)?;
        self.paths.insert(stat.st_ino, self.path_of(name)?);
        Ok(stat)
    }

    /// The folder in which `by` may make, remove or rename `name`.
    pub fn folder_to_change(&mut self, name: Name, by: Thread) -> nix::Result<OwnedFd> {
        let path = self.path_of(name)?;
        permitted(self.cover().may_change(&path, by))?;
        self.handle_on(name.0)
    }

    /// A file whose mode, owner, size or times `by` may change.
    pub fn file_to_alter(&mut self, inode: Inode, by: Thread) -> nix::Result<OwnedFd> {
        let path = self.path(inode)?;
        permitted(self.cover().may_change(&path, by))?;
        self.handle_on(inode)
    }

    /// Only git waits until a folder that comes back is covered again. Other version control gets
    /// to keep the veil, and with it an empty folder, which it does not mind.
    pub fn removed(&self, Name(parent, _): Name, by: Thread) {
        if parent == ROOT && self.cover.role_of(by) != Role::OtherVersionControl {
            (self.on_removal)();
        }
    }

    pub fn rename(
        &mut self,
        from: Name,
        to: Name,
        flags: RenameFlags,
        by: Thread,
    ) -> nix::Result<()> {
        let source = self.folder_to_change(from, by)?;
        let target = self.folder_to_change(to, by)?;
        nix::fcntl::renameat2(source, from.1, target, to.1, flags)?;
        let old = self.path_of(from)?;
        let new = self.path_of(to)?;
        let is_exchange = flags.contains(RenameFlags::RENAME_EXCHANGE);
        for path in self.paths.values_mut() {
            if let Ok(rest) = path.strip_prefix(&old) {
                *path = new.iter().chain(rest).collect();
            } else if let Some(rest) = path.strip_prefix(&new).ok().filter(|_| is_exchange) {
                *path = old.iter().chain(rest).collect();
            }
        }
        Ok(())
    }

    pub fn link_target(&mut self, inode: Inode, by: Thread) -> nix::Result<OsString> {
        let path = self.path(inode)?;
        permitted(self.cover().may_read(&path, by))?;
        nix::fcntl::readlinkat(self.handle_on(inode)?, "")
    }

    pub fn open(&mut self, inode: Inode, flags: OFlag, by: Thread) -> nix::Result<u64> {
        self.open_path(&self.path(inode)?, flags, Mode::empty(), by)
    }

    pub fn create(&mut self, name: Name, flags: OFlag, mode: Mode, by: Thread) -> nix::Result<u64> {
        self.open_path(&self.path_of(name)?, flags | OFlag::O_CREAT, mode, by)
    }

    fn open_path(&mut self, path: &Path, flags: OFlag, mode: Mode, by: Thread) -> nix::Result<u64> {
        let changing = OFlag::O_ACCMODE | OFlag::O_CREAT | OFlag::O_TRUNC;
        permitted(match flags.intersects(changing) {
            true => self.cover().may_change(path, by),
            false => self.cover().may_read(path, by),
        })?;
        let kept = changing | OFlag::O_APPEND | OFlag::O_EXCL;
        let file = self.beneath(path, flags & kept | OFlag::O_NONBLOCK, mode)?;
        self.last_handle += 1;
        self.files.insert(self.last_handle, (fstat(&file)?.st_ino, file.into()));
        Ok(self.last_handle)
    }

    pub fn file(&self, handle: u64) -> nix::Result<&File> {
        self.files.get(&handle).map(|(_, file)| file).ok_or(Errno::EBADF)
    }

    pub fn open_folder(&mut self, inode: Inode, by: Thread) -> nix::Result<u64> {
        let path = self.path(inode)?;
        permitted(self.cover().may_list(&path, by))?;
        let folder = self.beneath(&path, OFlag::O_RDONLY | OFlag::O_DIRECTORY, Mode::empty())?;
        let mut listing = Vec::new();
        for entry in Dir::from_fd(folder)?.iter() {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes()).to_owned();
            let kind = entry.file_type().unwrap_or_else(|| self.kind_of(&path, &name));
            listing.push(Listed { name, inode: entry.ino(), kind });
        }
        if inode == ROOT {
            let names = listing.iter().map(|listed| listed.name.clone());
            let names = Vec::from_iter(names.filter(|name| name != "." && name != ".."));
            let unlisted = self.cover.unlisted(&names, by);
            listing.retain(|listed| !unlisted.contains(&listed.name));
        }
        self.last_handle += 1;
        self.listings.insert(self.last_handle, listing);
        Ok(self.last_handle)
    }

    /// For a file system whose listings do not say.
    fn kind_of(&self, folder: &Path, name: &OsStr) -> Type {
        // A look at this would lead back into the mount that is being served.
        if name == ".." {
            return Type::Directory;
        }
        let found = self.beneath(&folder.join(name), OFlag::O_PATH, Mode::empty()).and_then(fstat);
        match found.map(|stat| stat.st_mode & libc::S_IFMT) {
            Ok(libc::S_IFDIR) => Type::Directory,
            Ok(libc::S_IFLNK) => Type::Symlink,
            _ => Type::File,
        }
    }

    pub fn listing(&self, handle: u64) -> &[Listed] {
        self.listings.get(&handle).map_or(&[], Vec::as_slice)
    }

    pub fn close(&mut self, handle: u64) {
        self.files.remove(&handle);
        self.listings.remove(&handle);
    }
}
