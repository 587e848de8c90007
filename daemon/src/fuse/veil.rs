//! Translates between `fuser` and a veil. The kernel caches nothing, since the folder beneath can
//! change, and since an answer depends on who asks.

use std::ffi::OsStr;
use std::fs::{FileTimes, Permissions};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{io, thread};

use fuser::{
    BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation,
    INodeNo, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyWrite, Request, SessionACL, TimeOrNow,
    WriteFlags,
};
use nix::sys::stat::{FileStat, Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};

use crate::repository::veil::Veil;

const NEVER: Duration = Duration::ZERO;

/// Serves on a thread of its own, until the process ends.
pub fn serve(veil: Veil, device: OwnedFd) -> io::Result<()> {
    let session = fuser::Session::from_fd(
        Adapter(Mutex::new(veil)),
        device,
        SessionACL::All,
        Default::default(),
    )?;
    thread::Builder::new().spawn(|| session.run()).map(drop)
}

struct Adapter(Mutex<Veil>);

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
            _ => FileType::Socket,
        },
        perm: (stat.st_mode & 0o7777) as u16,
        nlink: stat.st_nlink as u32,
        uid: stat.st_uid,
        gid: stat.st_gid,
        rdev: 0,
        blksize: stat.st_blksize as u32,
        flags: 0,
    }
}

impl Adapter {
    fn veil(&self) -> MutexGuard<'_, Veil> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn make(
        &self,
        by: &Request,
        parent: INodeNo,
        name: &OsStr,
        reply: ReplyEntry,
        make: impl FnOnce(OwnedFd) -> nix::Result<()>,
    ) {
        let mut veil = self.veil();
        let made = veil
            .to_change(parent.0, name, by.pid())
            .and_then(make)
            .and_then(|()| veil.lookup(parent.0, name));
        answer!(reply, made, |stat| reply.entry(&NEVER, &attr(&stat), Generation(0)));
    }

    fn remove(
        &self,
        by: &Request,
        parent: INodeNo,
        name: &OsStr,
        how: UnlinkatFlags,
        reply: ReplyEmpty,
    ) {
        let removed =
            self.veil().to_change(parent.0, name, by.pid()).and_then(|at| unlinkat(at, name, how));
        answer!(reply, removed, |()| reply.ok());
    }
}

impl Filesystem for Adapter {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        answer!(reply, self.veil().lookup(parent.0, name), |stat| reply.entry(
            &NEVER,
            &attr(&stat),
            Generation(0)
        ));
    }

    fn getattr(&self, _: &Request, inode: INodeNo, handle: Option<FileHandle>, reply: ReplyAttr) {
        answer!(reply, self.veil().attributes(inode.0, handle.map(|it| it.0)), |stat| reply
            .attr(&NEVER, &attr(&stat)));
    }

    fn setattr(
        &self,
        by: &Request,
        inode: INodeNo,
        mode: Option<u32>,
        _: Option<u32>,
        _: Option<u32>,
        size: Option<u64>,
        _: Option<TimeOrNow>,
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
        let veil = self.veil();
        let alter = || -> io::Result<FileStat> {
            let file = veil.to_alter(inode.0, size.is_some(), by.pid())?;
            mode.map(|mode| file.set_permissions(Permissions::from_mode(mode & 0o777)))
                .transpose()?;
            size.map(|size| file.set_len(size)).transpose()?;
            let modified = modified.map(|time| match time {
                TimeOrNow::SpecificTime(time) => time,
                TimeOrNow::Now => SystemTime::now(),
            });
            modified.map(|time| file.set_times(FileTimes::new().set_modified(time))).transpose()?;
            Ok(veil.attributes(inode.0, handle.map(|it| it.0))?)
        };
        answer!(reply, alter(), |stat| reply.attr(&NEVER, &attr(&stat)));
    }

    fn readlink(&self, by: &Request, inode: INodeNo, reply: ReplyData) {
        answer!(reply, self.veil().link_target(inode.0, by.pid()), |target| reply
            .data(target.as_bytes()));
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
        self.make(by, parent, name, reply, |at| mkdirat(at, name, Mode::from_bits_truncate(mode)));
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
        self.make(by, parent, name, reply, |at| symlinkat(target, at, name));
    }

    fn unlink(&self, by: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(by, parent, name, UnlinkatFlags::NoRemoveDir, reply);
    }

    fn rmdir(&self, by: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.remove(by, parent, name, UnlinkatFlags::RemoveDir, reply);
    }

    fn rename(
        &self,
        by: &Request,
        parent: INodeNo,
        name: &OsStr,
        to: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        if !flags.is_empty() {
            return reply.error(Errno::EINVAL);
        }
        answer!(reply, self.veil().rename((parent.0, name), (to.0, new_name), by.pid()), |()| {
            reply.ok()
        });
    }

    fn open(&self, by: &Request, inode: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        answer!(reply, self.veil().open(inode.0, None, flags.0, by.pid()), |handle| reply
            .opened(FileHandle(handle), FopenFlags::empty()));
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
        let mut veil = self.veil();
        let made = veil.open(parent.0, Some((name, mode)), flags, by.pid());
        let made =
            made.and_then(|handle| Ok((FileHandle(handle), attr(&veil.lookup(parent.0, name)?))));
        answer!(reply, made, |(handle, attr)| reply.created(
            &NEVER,
            &attr,
            Generation(0),
            handle,
            FopenFlags::empty()
        ));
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
        let written = self
            .veil()
            .file(handle.0)
            .map_err(io::Error::from)
            .and_then(|it| it.write_all_at(bytes, offset));
        answer!(reply, written, |()| reply.written(bytes.len() as u32));
    }

    fn fsync(&self, _: &Request, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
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
        self.veil().close(handle.0);
        reply.ok();
    }

    fn opendir(&self, by: &Request, inode: INodeNo, _: OpenFlags, reply: ReplyOpen) {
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
        for ((name, stat), next) in
            self.veil().listing(handle.0).iter().zip(1..).skip(from as usize)
        {
            if to.add(INodeNo(stat.st_ino), next, attr(stat).kind, name) {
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
        self.veil().close(handle.0);
        reply.ok();
    }
}
