//! Translates between `fuser` and the view, and decides what the kernel may cache.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, MutexGuard, OnceLock};
use std::time::Duration;
use tracing::debug_span;

use fuser::{
    Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, InitFlags,
    KernelConfig, LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyDirectoryPlus,
    ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, Request, SessionACL,
};

use super::KernelInit;
use crate::fs::view::{Asker, Attributes, Error, Observer, Purpose, SharedView, Stale, View};

/// The kernel is told of each change, so names and attributes are good for as long as it likes.
const TTL: Duration = Duration::from_secs(365 * 24 * 3600);

/// The kernel's own flag on the open that starts an `execve`.
const FMODE_EXEC: i32 = 0x20;

/// In the id of a request that the kernel sends again.
const RESENT: u64 = 1 << 63;

const BLOCK: u32 = 4096;

/// What the kernel remembers of a view.
pub struct Caches(fuser::Notifier);

impl Caches {
    /// Never from the thread that answers the kernel, nor with the view locked.
    pub fn forget(&self, stale: &Stale) {
        // The only failure is that the kernel did not have it.
        stale
            .entries
            .iter()
            .for_each(|(folder, name)| _ = self.0.inval_entry(INodeNo(*folder), name.as_ref()));
        stale.inodes.iter().for_each(|inode| _ = self.0.inval_inode(INodeNo(*inode), 0, 0));
    }
}

/// A view that has shaken hands with the kernel. Requests wait until it is run.
pub struct Connection<O: Observer + Send + 'static> {
    session: fuser::Session<Adapter<O>>,
    pub init: KernelInit,
}

impl<O: Observer + Send + 'static> Connection<O> {
    /// `earlier` is how many connections the session has had, and `known` the init on this one.
    pub fn new(
        view: SharedView<O>,
        device: OwnedFd,
        earlier: u64,
        known: Option<KernelInit>,
    ) -> io::Result<Self> {
        let (uid, gid) = (nix::unistd::geteuid().as_raw(), nix::unistd::getegid().as_raw());
        let init = Arc::new(OnceLock::new());
        let adapter = Adapter { view, uid, gid, first_request: earlier << 48, init: init.clone() };
        // Who may come in is the mount's `allow_other`, which the kernel enforces.
        let start = |fd| fuser::Session::from_fd(adapter, fd, SessionACL::All, Default::default());
        let session = match known {
            Some(known) => known.replay(&device, start)?,
            None => start(device)?,
        };
        Ok(Self { session, init: init.get().copied().unwrap_or_default() })
    }

    pub fn caches(&self) -> Caches {
        Caches(self.session.notifier())
    }

    /// Answers until the file system is unmounted.
    pub fn run(self) -> io::Result<()> {
        self.session.run()
    }
}

struct Adapter<O> {
    view: SharedView<O>,
    uid: u32,
    gid: u32,
    first_request: u64,
    init: Arc<OnceLock<KernelInit>>,
}

fn errno(error: Error) -> Errno {
    match error {
        Error::NotFound => Errno::ENOENT,
        Error::NotAFolder => Errno::ENOTDIR,
        Error::IsAFolder => Errno::EISDIR,
        Error::ReadOnly => Errno::EROFS,
        Error::Damaged => Errno::EIO,
        Error::Revoked => Errno::EACCES,
    }
}

impl<O> Adapter<O> {
    fn view(&self) -> MutexGuard<'_, View<O>> {
        self.view.lock()
    }

    fn asker(&self, request: &Request) -> Asker {
        Asker {
            thread: request.pid(),
            request: self.first_request | (request.request_id().0 & !RESENT),
        }
    }

    fn attr(&self, of: Attributes) -> FileAttr {
        FileAttr {
            ino: INodeNo(of.inode),
            size: of.size,
            blocks: of.size.div_ceil(512),
            atime: of.modified,
            mtime: of.modified,
            ctime: of.modified,
            crtime: of.modified,
            kind: if of.is_folder { FileType::Directory } else { FileType::RegularFile },
            perm: of.mode,
            nlink: of.links,
            uid: self.uid,
            gid: self.gid,
            rdev: 0,
            blksize: BLOCK,
            flags: 0,
        }
    }
}

impl<O: Observer + Send + 'static> Filesystem for Adapter<O> {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        self.init.get_or_init(|| KernelInit::heard(config));
        // An older kernel that lacks one is slower, or has no shared `mmap`, and still works.
        for wanted in [InitFlags::FUSE_DO_READDIRPLUS, InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP] {
            let _ = config.add_capabilities(wanted);
        }
        Ok(())
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let _span = debug_span!("lookup", parent = parent.0, ?name, pid = request.pid()).entered();
        let mut view = self.view();
        // An entry with inode 0 is a miss that the kernel remembers.
        let found =
            view.lookup(parent.0, name, self.asker(request)).and_then(|found| match found {
                Some(attributes) => Ok(attributes),
                None => Ok(Attributes { inode: 0, ..view.attributes(parent.0)? }),
            });
        match found {
            Ok(attributes) => reply.entry(&TTL, &self.attr(attributes), Generation(0)),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let _span = debug_span!("getattr", inode = inode.0).entered();
        match self.view().attributes(inode.0) {
            Ok(attributes) => reply.attr(&TTL, &self.attr(attributes)),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn open(&self, request: &Request, inode: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let _span = debug_span!("open", inode = inode.0, pid = request.pid()).entered();
        let purpose = match flags.0 {
            flags if flags & libc::O_ACCMODE != libc::O_RDONLY => Purpose::Write,
            flags if flags & FMODE_EXEC != 0 => Purpose::Execute,
            _ => Purpose::Read,
        };
        match self.view().open(inode.0, purpose, self.asker(request)) {
            Ok(opened) => {
                let caching = match opened.is_direct {
                    true => FopenFlags::FOPEN_DIRECT_IO,
                    false => FopenFlags::FOPEN_KEEP_CACHE,
                };
                reply.opened(FileHandle(opened.handle), caching);
            }
            Err(error) => reply.error(errno(error)),
        }
    }

    fn read(
        &self,
        _: &Request,
        inode: INodeNo,
        handle: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let _span = debug_span!("read", inode = inode.0, offset, length).entered();
        match self.view().read(inode.0, handle.0, offset, length as usize) {
            Ok(bytes) => reply.data(&bytes),
            Err(error) => reply.error(errno(error)),
        }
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
        let _span = debug_span!("release", handle = handle.0).entered();
        self.view().close(handle.0);
        reply.ok();
    }

    /// The kernel keeps a folder's entries but still asks to open it, so every listing is seen.
    fn opendir(&self, request: &Request, inode: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let _span = debug_span!("opendir", inode = inode.0, pid = request.pid()).entered();
        let cached = FopenFlags::FOPEN_CACHE_DIR | FopenFlags::FOPEN_KEEP_CACHE;
        match self.view().open_folder(inode.0, self.asker(request)) {
            Ok(0) => reply.opened(FileHandle(0), cached),
            Ok(listing) => reply.opened(FileHandle(listing as u64), FopenFlags::empty()),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn releasedir(&self, _: &Request, _: INodeNo, _: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        let _span = debug_span!("releasedir").entered();
        reply.ok();
    }

    fn readdir(
        &self,
        _: &Request,
        at: INodeNo,
        listing: FileHandle,
        from: u64,
        mut to: ReplyDirectory,
    ) {
        let _span = debug_span!("readdir", inode = at.0, from).entered();
        let view = self.view();
        let entries = match view.entries(at.0, listing.0 as usize, from as usize) {
            Ok(entries) => entries,
            Err(error) => return to.error(errno(error)),
        };
        for (name, attributes, next) in entries {
            let attr = self.attr(attributes);
            if to.add(attr.ino, next as u64, attr.kind, name) {
                break;
            }
        }
        to.ok();
    }

    fn readdirplus(
        &self,
        _: &Request,
        at: INodeNo,
        listing: FileHandle,
        from: u64,
        mut to: ReplyDirectoryPlus,
    ) {
        let _span = debug_span!("readdirplus", inode = at.0, from).entered();
        let view = self.view();
        let entries = match view.entries(at.0, listing.0 as usize, from as usize) {
            Ok(entries) => entries,
            Err(error) => return to.error(errno(error)),
        };
        for (name, attributes, next) in entries {
            let attr = self.attr(attributes);
            let ttl = if view.is_past(at.0, listing.0 as usize) { Duration::ZERO } else { TTL };
            if to.add(attr.ino, next as u64, name, &ttl, &attr, Generation(0)) {
                break;
            }
        }
        to.ok();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let _span = debug_span!("statfs").entered();
        let (nodes, bytes) = self.view().usage();
        reply.statfs(bytes.div_ceil(BLOCK.into()), 0, 0, nodes, 0, BLOCK, 255, BLOCK);
    }
}
