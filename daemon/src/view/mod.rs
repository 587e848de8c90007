//! The read-only file system of one session, without a kernel. Each access is told to the
//! [`Observer`] before its result is returned.

mod coverage;
mod message;
#[cfg(test)]
mod tests;
mod tree;
mod update;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::sync::Arc;

use lockmount_accesslog::{Access, Op, Run};
use lockmount_lockfile::Content;
use lockmount_store::skill::SKILL_FILE;
use lockmount_store::{Blob, BlobReader, Blobs};

use self::coverage::Coverage;
pub use self::message::Message;
pub use self::tree::{Attributes, Inode, LOCK_FILE, Layout, Offered, SIGNALS, SKILLS, STATUS_FILE};
use self::tree::{Body, Node, Place, Tree};
pub use self::update::{Slot, Stale, Status, Update};

/// Larger files go through the page cache, which is faster and hides their reads.
const MOST_COUNTED_BYTES: u64 = 8 << 20;

/// The thread that asks, or 0 if the kernel cannot say.
pub type Thread = u32;

pub trait Observer {
    /// The access lacks its caller, and its time unless that is past.
    fn access(&mut self, access: Access, thread: Thread);
    fn read(&mut self, handle: u64, bytes: u64, to_end: bool);
    /// Told once for each file that cannot be served.
    fn damaged(&mut self, slot: usize, path: &str, cause: &lockmount_store::Error);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NotFound,
    NotAFolder,
    IsAFolder,
    ReadOnly,
    BadHandle,
    /// The store does not have the signed bytes.
    Damaged,
    Revoked,
}

type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Execute,
    Write,
}

pub struct Opened {
    pub handle: u64,
    /// Whether each read must come to the view.
    pub is_direct: bool,
}

struct Handle {
    inode: Inode,
    blob: Blob,
    size: u64,
    /// None where reads are not counted.
    coverage: Option<Coverage>,
    /// The count that the observer last heard.
    told: Option<u64>,
}

pub struct View<O> {
    tree: Tree,
    slots: Vec<Slot>,
    /// The skills as they were before each change, for listings that began then.
    listings: Vec<Vec<(String, Inode)>>,
    blobs: BlobReader,
    handles: HashMap<u64, Handle>,
    last_handle: u64,
    damaged: HashSet<Inode>,
    pub observer: O,
}

impl<O: Observer> View<O> {
    pub fn new(mut layout: Layout, blobs: Blobs, observer: O) -> Self {
        let mut view = Self {
            tree: Tree::new(&mut layout),
            slots: Vec::new(),
            listings: Vec::new(),
            blobs: BlobReader::new(blobs),
            handles: HashMap::new(),
            last_handle: 0,
            damaged: HashSet::new(),
            observer,
        };
        layout.skills.into_iter().for_each(|skill| view.add(skill));
        view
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
    pub fn lookup(
        &mut self,
        parent: Inode,
        name: &OsStr,
        by: Thread,
    ) -> Result<Option<Attributes>> {
        self.children(parent)?;
        if let Some(found) = self.tree.child(parent, name) {
            return Ok(Some(found.attributes));
        }
        let access = match self.node(parent)?.place {
            Place::Skills => {
                let name = Some(name.to_string_lossy().into_owned());
                Some(Access { op: Op::Miss, name, ..Access::default() })
            }
            Place::Signals => self.hear(name),
            _ => return Ok(None),
        };
        access.into_iter().for_each(|access| self.observer.access(access, by));
        Err(Error::NotFound)
    }

    /// For the folder of the skills, which can change, this returns what to list it by.
    pub fn open_folder(&mut self, inode: Inode, by: Thread) -> Result<Option<usize>> {
        self.children(inode)?;
        self.check(inode)?;
        if let Some(access) = access_at(Op::List, &self.node(inode)?.place) {
            self.observer.access(access, by);
        }
        Ok((inode == self.tree.skills).then_some(self.listings.len()))
    }

    /// Whether a listing shows the skills as they no longer are.
    pub fn is_past(&self, inode: Inode, listing: usize) -> bool {
        inode == self.tree.skills && listing < self.listings.len()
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
            &self.listings[listing]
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

    pub fn open(&mut self, inode: Inode, purpose: Purpose, by: Thread) -> Result<Opened> {
        let node = self.tree.get(inode).ok_or(Error::NotFound)?;
        let blob = match &node.body {
            Body::Folder(_) => return Err(Error::IsAFolder),
            _ if purpose == Purpose::Write => return Err(Error::ReadOnly),
            _ if node.place == Place::Status => {
                Ok(Arc::new(serde_json::to_vec(&self.status()).unwrap_or_default()).into())
            }
            Body::File(content) => open_content(&mut self.blobs, content),
        };
        let blob = self.check(inode).map(|()| blob);
        if let (Place::InSkill { slot, path: Some(path) }, Ok(_)) = (&node.place, &blob) {
            self.slots[*slot].was_read |= path == SKILL_FILE;
        }
        let is_fresh = node.place == Place::Status;
        let (size, access) = (node.attributes.size, access_at(Op::Open, &node.place));
        let is_counted = access.as_ref().is_some_and(|access| {
            size <= MOST_COUNTED_BYTES || access.path.as_deref() == Some(SKILL_FILE)
        });
        self.last_handle += 1;
        let handle = self.last_handle;
        if let Some(access) = access {
            let access = Access {
                handle: Some(handle),
                bytes_read: is_counted.then_some(0),
                read_to_end: is_counted.then_some(false),
                run: (purpose == Purpose::Execute).then_some(Run::Exec),
                error: match &blob {
                    Ok(Ok(_)) => None,
                    Ok(Err(_)) => Some("damaged".into()),
                    Err(_) => Some("revoked".into()),
                },
                ..access
            };
            self.observer.access(access, by);
        }
        let blob = blob?.map_err(|cause| self.report(inode, &cause))?;
        let coverage = is_counted.then(Coverage::default);
        self.handles.insert(handle, Handle { inode, blob, size, coverage, told: None });
        Ok(Opened { handle, is_direct: is_counted || is_fresh })
    }

    pub fn read(&mut self, handle: u64, offset: u64, length: usize) -> Result<Vec<u8>> {
        self.check(self.handles.get(&handle).ok_or(Error::BadHandle)?.inode)?;
        let open = self.handles.get_mut(&handle).ok_or(Error::BadHandle)?;
        let bytes = match open.blob.read_at(offset, length) {
            Ok(bytes) => bytes,
            Err(cause) => {
                let inode = open.inode;
                return Err(self.report(inode, &cause));
            }
        };
        if let Some(coverage) = &mut open.coverage {
            coverage.add(offset..offset.saturating_add(bytes.len() as u64));
            // A shell reads a byte at a time, so between the first read and the last only each
            // doubling is told. The close makes the count exact.
            let covered = coverage.bytes();
            if covered == open.size || open.told.is_none_or(|told| covered >= 2 * told) {
                open.tell(handle, &mut self.observer);
            }
        }
        Ok(bytes)
    }

    pub fn close(&mut self, handle: u64) {
        if let Some(mut open) = self.handles.remove(&handle).filter(|open| open.told.is_some()) {
            open.tell(handle, &mut self.observer);
        }
    }

    /// The kernel closes files in the background, so a session can end before it has.
    pub fn close_all(&mut self) {
        Vec::from_iter(self.handles.keys().copied()).into_iter().for_each(|open| self.close(open));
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

    fn report(&mut self, inode: Inode, cause: &lockmount_store::Error) -> Error {
        if let Some(Place::InSkill { slot, path: Some(path) }) =
            self.tree.get(inode).map(|n| &n.place)
            && self.damaged.insert(inode)
        {
            self.observer.damaged(*slot, path, cause);
        }
        Error::Damaged
    }
}

impl Handle {
    fn tell(&mut self, handle: u64, observer: &mut impl Observer) {
        let covered = self.coverage.as_ref().map(Coverage::bytes);
        if let Some(bytes) = covered.filter(|_| covered != self.told) {
            observer.read(handle, bytes, bytes == self.size);
            self.told = covered;
        }
    }
}

fn open_content(blobs: &mut BlobReader, content: &Content) -> lockmount_store::Result<Blob> {
    match content {
        Content::Signed { sha256, size } => blobs.open(*sha256, *size),
        Content::Text(text) => Ok(Arc::new(text.clone().into_bytes()).into()),
    }
}

fn access_at(op: Op, place: &Place) -> Option<Access> {
    let (slot, path) = match place {
        Place::Skills => (None, None),
        Place::InSkill { slot, path } => (Some(*slot), path.clone()),
        Place::Signals | Place::Status | Place::Unrecorded => return None,
    };
    Some(Access { op, slot, path, ..Access::default() })
}
