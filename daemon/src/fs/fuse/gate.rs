//! A file whose `close` blocks until some work is done. What is written to it is discarded.
//!
//! As the target of git's trace, it holds each git command at its very end. So a folder of skills
//! that the command has brought is covered before the command returns.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, UNIX_EPOCH};

use fuser::{
    FileAttr, FileHandle, FileType, Filesystem, FopenFlags, INodeNo, LockOwner, OpenFlags,
    ReplyAttr, ReplyEmpty, ReplyOpen, ReplyWrite, Request, SessionACL, WriteFlags,
};
use nix::unistd::{getegid, geteuid};

/// Serves the file on a thread of its own, until the process ends. Each `close` runs `work`.
pub fn serve(work: impl Fn() + Send + Sync + 'static, device: OwnedFd) -> io::Result<()> {
    let session = fuser::Session::from_fd(Gate(work), device, SessionACL::All, Default::default())?;
    std::thread::Builder::new().spawn(|| session.run()).map(drop)
}

struct Gate<F>(F);

impl<F: Fn() + Send + Sync + 'static> Filesystem for Gate<F> {
    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let attributes = FileAttr {
            ino,
            size: 0,
            blocks: 0,
            atime: UNIX_EPOCH,
            mtime: UNIX_EPOCH,
            ctime: UNIX_EPOCH,
            crtime: UNIX_EPOCH,
            kind: FileType::RegularFile,
            perm: 0o222,
            nlink: 1,
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
            rdev: 0,
            blksize: 4096,
            flags: 0,
        };
        reply.attr(&Duration::from_secs(3600), &attributes);
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.opened(FileHandle(0), FopenFlags::FOPEN_DIRECT_IO);
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        _: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        reply.written(bytes.len() as u32);
    }

    fn flush(&self, _: &Request, _: INodeNo, _: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        (self.0)();
        reply.ok();
    }
}
