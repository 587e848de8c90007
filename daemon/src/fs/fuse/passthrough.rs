//! Translates between `fuser` and a veil. The kernel caches nothing, since the folder beneath can
//! change, and since an answer depends on who asks.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{io, thread};

use fuser::{
    BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation,
    INodeNo, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, ReplyWrite, Request,
    SessionACL, TimeOrNow, WriteFlags,
};
use nix::dir::Type;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{
    FileStat, Mode, SFlag, UtimensatFlags, fstat, mkdirat, mknodat, umask, utimensat,
};
use nix::sys::statvfs::fstatvfs;
use nix::sys::time::TimeSpec;
use nix::unistd::{UnlinkatFlags, fchownat, getegid, geteuid, linkat, symlinkat, unlinkat};
use tracing::debug_span;

use crate::fs::passthrough::{Name, Passthrough};

const NEVER: Duration = Duration::ZERO;

/// Serves on a thread of its own, and calls `on_unmount` there if the mount ends before the process.
pub fn serve(
    veil: Passthrough,
    device: OwnedFd,
    on_unmount: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let adapter = Adapter(Mutex::new(veil));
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

struct Adapter(Mutex<Passthrough>);

/// Replies with what `$work` gives, or with its error.
macro_rules! answer {
    ($reply:ident, $work:expr, |$value:pat_param| $success:expr) => {
        match $work {
            Ok($value) => $success,
            Err(error) => $reply.error(Errno::from(io::Error::from(error))),
        }
    };
}

fn attr(stat: &FileStat) -> FileAttr {
    let time = |seconds: i64, nanoseconds: i64| {
        UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32)
    };
    // A plain user's namespace has no other ids, and the kernel would let nobody write to a file with
    // one. The real permissions are checked when this process acts.
    let (uid, gid) = match geteuid() {
        user if user.is_root() => (stat.st_uid, stat.st_gid),
        user => (user.as_raw(), getegid().as_raw()),
    };
    FileAttr {
        ino: INodeNo(stat.st_ino),
        size: stat.st_size as u64,
        blocks: stat.st_blocks as u64,
        atime: time(stat.st_atime, stat.st_atime_nsec),
        mtime: time(stat.st_mtime, stat.st_mtime_nsec),
        ctime: time(stat.st_ctime, stat.st_ctime_nsec),
        crtime: UNIX_EPOCH,
        kind: match stat.st_mode & libc::S_IFMT {
            libc::S_IFDIR => FileType::Directory,
            libc::S_IFLNK => FileType::Symlink,
            libc::S_IFREG => FileType::RegularFile,
            libc::S_IFIFO => FileType::NamedPipe,
            libc::S_IFCHR => FileType::CharDevice,
            libc::S_IFBLK => FileType::BlockDevice,
            _ => FileType::Socket,
        },
        perm: (stat.st_mode & 0o7777) as u16,
        nlink: stat.st_nlink as u32,
        uid,
        gid,
        rdev: 0,
        blksize: stat.st_blksize as u32,
        flags: 0,
    }
}

fn kind(listed: Type) -> FileType {
    match listed {
        Type::Directory => FileType::Directory,
        Type::File => FileType::RegularFile,
        Type::Fifo => FileType::NamedPipe,
        Type::Socket => FileType::Socket,
        Type::CharacterDevice => FileType::CharDevice,
        Type::BlockDevice => FileType::BlockDevice,
        Type::Symlink => FileType::Symlink,
    }
}

/// A path that leads to exactly this file, even if it is a link.
fn path_to(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn time_spec(time: Option<TimeOrNow>) -> TimeSpec {
    match time {
        Some(TimeOrNow::SpecificTime(time)) => {
            time.duration_since(UNIX_EPOCH).unwrap_or_default().into()
        }
        Some(TimeOrNow::Now) => TimeSpec::UTIME_NOW,
        None => TimeSpec::UTIME_OMIT,
    }
}

/// Looks up what has just been made. If root serves another user, it becomes that user's.
fn adopt(veil: &mut Passthrough, name: Name, by: &Request) -> nix::Result<FileStat> {
    if by.uid().is_some_and(|user| user != geteuid().as_raw()) {
        let user = by.uid().map(Into::into);
        let group = by.gid().map(Into::into);
        fchownat(veil.handle_on(name.0)?, name.1, user, group, AtFlags::AT_SYMLINK_NOFOLLOW)?;
    }
    veil.lookup(name)
}

impl Adapter {
    fn veil(&self) -> MutexGuard<'_, Passthrough> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn make(
        &self,
        by: &Request,
        name: Name,
        reply: ReplyEntry,
        make: impl FnOnce(OwnedFd) -> nix::Result<()>,
    ) {
        let mut veil = self.veil();
        let made = veil
            .folder_to_change(name, by.pid())
            .and_then(make)
            .and_then(|()| adopt(&mut veil, name, by));
        answer!(reply, made, |stat| reply.entry(&NEVER, &attr(&stat), Generation(0)));
    }

    fn remove(&self, by: &Request, name: Name, how: UnlinkatFlags, reply: ReplyEmpty) {
        let mut veil = self.veil();
        let removed =
            veil.folder_to_change(name, by.pid()).and_then(|at| unlinkat(at, name.1, how));
        answer!(reply, removed.map(|()| veil.removed(name, by.pid())), |()| reply.ok());
    }
}

impl Filesystem for Adapter {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let _span = debug_span!("cover_lookup", ?name).entered();
        let found = self.veil().lookup(Name(parent.0, name));
        answer!(reply, found, |stat| reply.entry(&NEVER, &attr(&stat), Generation(0)));
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let _span = debug_span!("cover_getattr", inode = inode.0).entered();
        let found = self.veil().handle_on(inode.0).and_then(fstat);
        answer!(reply, found, |stat| reply.attr(&NEVER, &attr(&stat)));
    }

    fn setattr(
        &self,
        by: &Request,
        inode: INodeNo,
        mode: Option<u32>,
        user: Option<u32>,
        group: Option<u32>,
        size: Option<u64>,
        accessed: Option<TimeOrNow>,
        modified: Option<TimeOrNow>,
        _: Option<SystemTime>,
        handle: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let _span = debug_span!("cover_setattr", inode = inode.0).entered();
        let mut veil = self.veil();
        let mut alter = || -> io::Result<FileStat> {
            let file = veil.file_to_alter(inode.0, by.pid())?;
            let path = path_to(&file);
            if user.is_some() || group.is_some() {
                fchownat(
                    &file,
                    "",
                    user.map(Into::into),
                    group.map(Into::into),
                    AtFlags::AT_EMPTY_PATH,
                )?;
            }
            if let Some(mode) = mode {
                fs::set_permissions(&path, Permissions::from_mode(mode & 0o7777))?;
            }
            match (size, handle) {
                (Some(size), Some(handle)) => veil.file(handle.0)?.set_len(size)?,
                (Some(size), None) => File::options().write(true).open(&path)?.set_len(size)?,
                (None, _) => {}
            }
            if accessed.is_some() || modified.is_some() {
                let accessed = time_spec(accessed);
                let modified = time_spec(modified);
                utimensat(AT_FDCWD, &path, &accessed, &modified, UtimensatFlags::FollowSymlink)?;
            }
            Ok(fstat(&file)?)
        };
        answer!(reply, alter(), |stat| reply.attr(&NEVER, &attr(&stat)));
    }

    fn statfs(&self, _: &Request, inode: INodeNo, reply: ReplyStatfs) {
        let _span = debug_span!("cover_statfs", inode = inode.0).entered();
        answer!(reply, self.veil().handle_on(inode.0).and_then(fstatvfs), |disk| reply.statfs(
            disk.blocks(),
            disk.blocks_free(),
            disk.blocks_available(),
            disk.files(),
            disk.files_free(),
            disk.block_size() as u32,
            disk.name_max() as u32,
            disk.fragment_size() as u32,
        ));
    }

    fn readlink(&self, by: &Request, inode: INodeNo, reply: ReplyData) {
        let _span = debug_span!("cover_readlink", inode = inode.0).entered();
        let target = self.veil().link_target(inode.0, by.pid());
        answer!(reply, target, |target| reply.data(target.as_bytes()));
    }

    fn mkdir(
        &self,
        by: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let _span = debug_span!("cover_mkdir", ?name).entered();
        self.make(by, Name(parent.0, name), reply, |at| {
            mkdirat(at, name, Mode::from_bits_truncate(mode))
        });
    }

    fn mknod(
        &self,
        by: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let _span = debug_span!("cover_mknod", ?name).entered();
        let kind = SFlag::from_bits_truncate(mode & libc::S_IFMT);
        // The caller may have less right to make a device than this process has.
        if kind == SFlag::S_IFCHR || kind == SFlag::S_IFBLK {
            return reply.error(Errno::EPERM);
        }
        self.make(by, Name(parent.0, name), reply, |at| {
            mknodat(at, name, kind, Mode::from_bits_truncate(mode), 0)
        });
    }

    fn symlink(
        &self,
        by: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let _span = debug_span!("cover_symlink", ?name).entered();
        self.make(by, Name(parent.0, name), reply, |at| symlinkat(target, at, name));
    }

    fn link(&self, by: &Request, inode: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let _span = debug_span!("cover_link", inode = inode.0, ?name).entered();
        let mut veil = self.veil();
        let mut link = || {
            let file = veil.handle_on(inode.0)?;
            let folder = veil.folder_to_change(Name(parent.0, name), by.pid())?;
            linkat(AT_FDCWD, &path_to(&file), folder, name, AtFlags::AT_SYMLINK_FOLLOW)?;
            veil.lookup(Name(parent.0, name))
        };
        answer!(reply, link(), |stat| reply.entry(&NEVER, &attr(&stat), Generation(0)));
    }

    fn unlink(&self, by: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let _span = debug_span!("cover_unlink", ?name).entered();
        self.remove(by, Name(parent.0, name), UnlinkatFlags::NoRemoveDir, reply);
    }

    fn rmdir(&self, by: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let _span = debug_span!("cover_rmdir", ?name).entered();
        self.remove(by, Name(parent.0, name), UnlinkatFlags::RemoveDir, reply);
    }

    fn rename(
        &self,
        by: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        whiteout: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let _span = debug_span!("cover_rename", ?name).entered();
        if whiteout.is_some() {
            return reply.error(Errno::EINVAL);
        }
        let flags = nix::fcntl::RenameFlags::from_bits_truncate(flags.bits());
        let renamed =
            self.veil().rename(Name(parent.0, name), Name(new_parent.0, new_name), flags, by.pid());
        answer!(reply, renamed, |()| reply.ok());
    }

    fn open(&self, by: &Request, inode: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let _span = debug_span!("cover_open", inode = inode.0).entered();
        let opened = self.veil().open(inode.0, OFlag::from_bits_truncate(flags.0), by.pid());
        answer!(reply, opened, |handle| reply.opened(FileHandle(handle), FopenFlags::empty()));
    }

    fn create(
        &self,
        by: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        flags: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let _span = debug_span!("cover_create", ?name).entered();
        let mut veil = self.veil();
        let name = Name(parent.0, name);
        let mut create = || {
            let flags = OFlag::from_bits_truncate(flags);
            let handle = veil.create(name, flags, Mode::from_bits_truncate(mode), by.pid())?;
            nix::Result::Ok((FileHandle(handle), attr(&adopt(&mut veil, name, by)?)))
        };
        answer!(reply, create(), |(handle, attr)| {
            reply.created(&NEVER, &attr, Generation(0), handle, FopenFlags::empty())
        });
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let _span = debug_span!("cover_read").entered();
        let mut bytes = vec![0; length as usize];
        let read = self
            .veil()
            .file(handle.0)
            .map_err(io::Error::from)
            .and_then(|it| it.read_at(&mut bytes, offset));
        answer!(reply, read, |length| reply.data(&bytes[..length]));
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let _span = debug_span!("cover_write").entered();
        let written = self
            .veil()
            .file(handle.0)
            .map_err(io::Error::from)
            .and_then(|it| it.write_all_at(bytes, offset));
        answer!(reply, written, |()| reply.written(bytes.len() as u32));
    }

    fn fsync(&self, _: &Request, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        let _span = debug_span!("cover_fsync").entered();
        answer!(reply, self.veil().file(handle.0).and_then(nix::unistd::fsync), |()| reply.ok());
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let _span = debug_span!("cover_release").entered();
        self.veil().close(handle.0);
        reply.ok();
    }

    fn opendir(&self, by: &Request, inode: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let _span = debug_span!("cover_opendir", inode = inode.0).entered();
        answer!(reply, self.veil().open_folder(inode.0, by.pid()), |handle| reply
            .opened(FileHandle(handle), FopenFlags::empty()));
    }

    fn readdir(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        from: u64,
        mut to: ReplyDirectory,
    ) {
        let _span = debug_span!("cover_readdir").entered();
        for (listed, next) in self.veil().listing(handle.0).iter().zip(1..).skip(from as usize) {
            if to.add(INodeNo(listed.inode), next, kind(listed.kind), &listed.name) {
                break;
            }
        }
        to.ok();
    }

    fn releasedir(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        reply: ReplyEmpty,
    ) {
        let _span = debug_span!("cover_releasedir").entered();
        self.veil().close(handle.0);
        reply.ok();
    }
}
