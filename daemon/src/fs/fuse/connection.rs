//! Connects a view to the kernel, and invalidates what the kernel has cached of it.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};

use fuser::{INodeNo, SessionACL};

use super::KernelInit;
use super::adapter::Adapter;
use crate::fs::view::{Observer, SharedView, Stale};

/// A view's FUSE connection, once `FUSE_INIT` has been answered. Requests wait until it is run.
pub struct Connection<O: Observer + Send + 'static> {
    session: fuser::Session<Adapter<O>>,
    /// What the kernel said in `FUSE_INIT`. A later server needs it to take the connection over.
    pub init: KernelInit,
}

impl<O: Observer + Send + 'static> Connection<O> {
    /// Connects a view to `device`, in a session that had `earlier_connections` before this one.
    ///
    /// If a server has died on this connection, `known_init` is what the kernel said to it.
    pub fn new(
        view: SharedView<O>,
        device: OwnedFd,
        earlier_connections: u64,
        known_init: Option<KernelInit>,
    ) -> io::Result<Self> {
        let init = Arc::new(OnceLock::new());
        let adapter = Adapter::new(view, earlier_connections, init.clone());
        // The kernel decides who may use the mount, by its option `allow_other`.
        let start = |fd| fuser::Session::from_fd(adapter, fd, SessionACL::All, Default::default());
        let session = match known_init {
            Some(known) => known.resume(&device, start)?,
            None => start(device)?,
        };
        Ok(Self { session, init: init.get().copied().unwrap_or_default() })
    }

    /// Returns a handle on the kernel's caches, for another thread to use.
    pub fn caches(&self) -> Caches {
        Caches(self.session.notifier())
    }

    /// Answers requests until the file system is unmounted.
    pub fn run(self) -> io::Result<()> {
        self.session.run()
    }
}

/// The names, attributes and pages that the kernel has cached of a view.
pub struct Caches(fuser::Notifier);

impl Caches {
    /// Makes the kernel forget what is stale.
    ///
    /// This waits for locks that the kernel holds during a request. So it deadlocks if it is called
    /// from the thread that answers requests, or with the view locked.
    pub fn forget(&self, stale: &Stale) {
        // These fail only if the kernel had nothing cached.
        for (folder, name) in &stale.entries {
            let _ = self.0.inval_entry(INodeNo(*folder), name.as_ref());
        }
        for inode in &stale.inodes {
            let _ = self.0.inval_inode(INodeNo(*inode), 0, 0);
        }
    }
}
