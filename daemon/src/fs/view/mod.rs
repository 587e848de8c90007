//! The read-only file system of one session, without a kernel. Each access is told to the
//! [`Observer`] before its result is returned.

mod by_path;
mod coverage;
mod files;
mod message;
mod shared;
#[cfg(test)]
mod tests;
mod tree;
mod update;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;

use lockmount_accesslog::{Access, Op};
use lockmount_store::{BlobReader, Blobs};

pub use self::by_path::Listed;
use self::files::Handle;
pub use self::files::Purpose;
pub use self::shared::SharedView;
pub use self::tree::{
    Attributes, HIDDEN, Inode, LOCK_FILE, Layout, Offered, PRELOADS_FILE, SKILLS,
};
use self::tree::{Body, Node, Place, Tree};
pub use self::update::{Slot, Stale, Update};
use crate::harness::hook::Outdated;
use crate::harness::procfs::Thread;

#[derive(Clone, Copy, Default)]
pub struct Asker {
    pub thread: Thread,
    /// No two requests of a session have the same, and one that is sent again keeps its own. It
    /// is the handle of what an open opens.
    pub request: u64,
}

pub trait Observer {
    /// The access lacks its caller, and its time unless that is past.
    fn access(&mut self, access: Access, by: Asker);
    fn read(&mut self, handle: u64, bytes: u64, to_end: bool);
    /// Keeps, past the end of this view, how much of a file has been read from its start.
    fn set_progress(&mut self, handle: u64, bytes: u64);
    fn progress(&self, handle: u64) -> u64;
    /// Told once for each file that cannot be served.
    fn damaged(&mut self, slot: usize, path: &str, cause: &lockmount_store::Error);
    /// What the conversation that was last resumed may hold of revoked versions.
    fn outdated(&self) -> Vec<Outdated> {
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NotFound,
    NotAFolder,
    IsAFolder,
    ReadOnly,
    /// The store does not have the signed bytes.
    Damaged,
    Revoked,
}

type Result<T> = std::result::Result<T, Error>;

pub struct View<O> {
    tree: Tree,
    slots: Vec<Slot>,
    /// Each root's skills as they were before each change, for listings that began then.
    listings: BTreeMap<Inode, Vec<Vec<(String, Inode)>>>,
    blobs: BlobReader,
    handles: BTreeMap<u64, Handle>,
    damaged: HashSet<Inode>,
    /// How many requests have come by path, and not from a kernel.
    requests: u64,
    pub observer: O,
}

impl<O: Observer> View<O> {
    pub fn new(mut layout: Layout, blobs: Blobs, observer: O) -> Self {
        let mut tree = Tree::new(&mut layout);
        let skills = layout.skills.into_iter().enumerate();
        let slots = skills.map(|(slot, skill)| Slot::add(&mut tree, slot, skill)).collect();
        Self {
            tree,
            slots,
            listings: BTreeMap::new(),
            blobs: BlobReader::new(blobs),
            handles: BTreeMap::new(),
            damaged: HashSet::new(),
            requests: 0,
            observer,
        }
    }

    pub fn attributes(&self, inode: Inode) -> Result<Attributes> {
        Ok(self.node(inode)?.attributes)
    }

    /// How many files and folders there are, and their bytes.
    pub fn usage(&self) -> (u64, u64) {
        self.tree
            .all()
            .fold((0, 0), |(nodes, bytes), node| (nodes + 1, bytes + node.attributes.size))
    }

    /// `None` is a miss that may be remembered. A miss among the skills or the signals is an error
    /// instead, so that each one is seen.
    pub fn lookup(&mut self, parent: Inode, name: &OsStr, by: Asker) -> Result<Option<Attributes>> {
        self.children(parent)?;
        if let Some(found) = self.tree.child(parent, name) {
            return Ok(Some(found.attributes));
        }
        let access = match self.node(parent)?.place {
            // A skill that is sought in the wrong root is not missing.
            Place::Skills { .. }
                if self.tree.roots().iter().any(|root| self.tree.child(*root, name).is_some()) =>
            {
                None
            }
            Place::Skills { .. } => {
                let name = Some(name.to_string_lossy().into_owned());
                Some(Access { op: Op::Miss, name, ..Access::default() })
            }
            Place::Signals => self.hear(name),
            _ => return Ok(None),
        };
        access.into_iter().for_each(|access| self.observer.access(access, by));
        Err(Error::NotFound)
    }

    /// Returns what to list it by: how often it has changed.
    pub fn open_folder(&mut self, inode: Inode, by: Asker) -> Result<usize> {
        self.children(inode)?;
        self.check(inode)?;
        if let Some(access) = access_at(Op::List, &self.node(inode)?.place) {
            self.observer.access(access, by);
        }
        Ok(self.listings.get(&inode).map_or(0, Vec::len))
    }

    /// Whether a listing shows the skills as they no longer are.
    pub fn is_past(&self, inode: Inode, listing: usize) -> bool {
        self.listings.get(&inode).is_some_and(|past| listing < past.len())
    }

    /// A folder's entries from the `start`th on, counting `.` and `..`, each with where to go on.
    pub fn entries(
        &self,
        inode: Inode,
        listing: usize,
        start: usize,
    ) -> Result<impl Iterator<Item = (&str, Attributes, usize)>> {
        let dots = [(".", inode), ("..", self.node(inode)?.parent)];
        let children = if self.is_past(inode, listing) {
            &self.listings[&inode][listing]
        } else {
            self.children(inode)?
        };
        let children = children.iter().map(|(name, inode)| (name.as_str(), *inode));
        let entries = dots.into_iter().chain(children).zip(1..).skip(start);
        Ok(entries.filter_map(|((name, inode), next)| {
            self.tree
                .get(inode)
                .filter(|node| node.listed)
                .map(|node| (name, node.attributes, next))
        }))
    }

    fn node(&self, inode: Inode) -> Result<&Node> {
        self.tree.get(inode).ok_or(Error::NotFound)
    }

    fn check(&self, inode: Inode) -> Result<()> {
        match self.node(inode)?.place {
            Place::InSkill { slot, .. } if self.slots[slot].is_revoked => Err(Error::Revoked),
            _ => Ok(()),
        }
    }

    fn children(&self, inode: Inode) -> Result<&[(String, Inode)]> {
        match &self.node(inode)?.body {
            Body::Folder(entries) => Ok(entries),
            Body::File(_) => Err(Error::NotAFolder),
        }
    }
}

fn access_at(op: Op, place: &Place) -> Option<Access> {
    let (slot, path) = match place {
        Place::Skills { is_extra } => (None, is_extra.then(|| "imported".into())),
        Place::InSkill { slot, path } => (Some(*slot), path.clone()),
        _ => return None,
    };
    Some(Access { op, slot, path, ..Access::default() })
}
