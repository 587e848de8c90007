//! The read-only file system of one session, independent of FUSE.
//!
//! A [`View`] starts from a [`Layout`], and changes only by an [`Update`]. Both are deterministic,
//! so a new server that replays the updates gets the same tree with the same inode numbers. Each
//! access is reported to the [`Observer`] before its result is returned.

mod by_path;
mod coverage;
mod error;
mod files;
mod folders;
mod layout;
mod message;
#[cfg(test)]
mod model_test;
mod observer;
mod shared;
mod tally;
#[cfg(test)]
mod tests;
mod tree;
mod update;

use std::collections::{BTreeMap, HashSet};

use lockmount_accesslog::{Access, Op};
use lockmount_store::{BlobReader, Blobs};

pub use self::by_path::SkillFile;
pub use self::error::Error;
use self::files::OpenFile;
pub use self::files::{MAX_COUNTED_BYTES, Opened, Purpose};
pub use self::folders::{FolderEntry, Listing};
pub use self::layout::{
    DESCRIPTIONS_FILE, HIDDEN, HOOK_ENTRY, LOCK_FILE, Layout, Offered, PRELOADS_FILE, SKILLS,
};
pub use self::observer::{Asker, Observer};
pub use self::shared::SharedView;
pub use self::tally::Tally;
pub use self::tree::{Attributes, Inode};
use self::tree::{Children, Node, Place, Tree};
pub use self::update::{Slot, Stale, Update};

type Result<T> = std::result::Result<T, Error>;

/// The files that one session is served, and those of them that are open.
pub struct View<O> {
    tree: Tree,
    slots: Vec<Slot>,
    /// For each folder of skills, its children before each change. A [`Listing`] is an index here.
    past_listings: BTreeMap<Inode, Vec<Children>>,
    blobs: BlobReader,
    /// The most recently opened files, by handle.
    open_files: BTreeMap<u64, OpenFile>,
    /// The files whose damage has been reported.
    damaged: HashSet<Inode>,
    /// The id of the last request that came by path, and not from a kernel.
    last_request: u64,
    /// Receives each access.
    pub observer: O,
}

/// The size of a view, for `statfs`.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The number of files and folders.
    pub nodes: u64,
    /// The sum of their sizes.
    pub bytes: u64,
}

impl<O: Observer> View<O> {
    /// Builds the view of a layout. No blob is read until a file is opened.
    pub fn new(mut layout: Layout, blobs: Blobs, observer: O) -> Self {
        let mut tree = Tree::without_skills(&mut layout);
        let skills = layout.skills.into_iter().enumerate();
        let slots = skills.map(|(slot, skill)| Slot::add(&mut tree, slot, skill)).collect();
        Self {
            tree,
            slots,
            past_listings: BTreeMap::new(),
            blobs: BlobReader::new(blobs),
            open_files: BTreeMap::new(),
            damaged: HashSet::new(),
            last_request: 0,
            observer,
        }
    }

    /// Returns the attributes of a file or a folder, even one that no longer has a path.
    pub fn attributes(&self, inode: Inode) -> Result<Attributes> {
        Ok(self.node(inode)?.attributes)
    }

    /// Returns what the first folder of skills has at `path` now. The empty path is that folder.
    pub fn among_skills(&self, path: &std::path::Path) -> Option<Attributes> {
        let step = |node: Attributes, name| Some(self.tree.child(node.inode, name)?.attributes);
        path.iter().try_fold(self.tree.get(self.tree.skills)?.attributes, step)
    }

    /// Returns the entries that a folder has now.
    pub fn entries_now(&self, folder: Inode) -> Vec<(String, Attributes)> {
        let describe = |(name, inode): &(String, Inode)| {
            Some((name.clone(), self.tree.get(*inode)?.attributes))
        };
        self.tree.children(folder).iter().filter_map(describe).collect()
    }

    /// Returns the folder that holds the session's own files.
    pub fn beside_folder(&self) -> Inode {
        self.tree.beside
    }

    /// Returns the folder [`HOOK_ENTRY`], if the layout has it.
    pub fn hook_entry(&self) -> Option<Attributes> {
        self.tree.child(self.tree.beside, HOOK_ENTRY.as_ref()).map(|node| node.attributes)
    }

    /// Measures all that the view has or had.
    pub fn usage(&self) -> Usage {
        let nodes = self.tree.nodes();
        let bytes = nodes.iter().map(|node| node.attributes.size).sum();
        Usage { nodes: nodes.len() as u64, bytes }
    }

    fn node(&self, inode: Inode) -> Result<&Node> {
        self.tree.get(inode).ok_or(Error::NotFound)
    }

    fn is_revoked(&self, node: &Node) -> bool {
        node.place.slot().is_some_and(|slot| self.slots[slot].is_revoked)
    }

    fn refuse_if_revoked(&self, inode: Inode) -> Result<()> {
        if self.is_revoked(self.node(inode)?) { Err(Error::Revoked) } else { Ok(()) }
    }
}

/// Returns the record of an operation at a place, or `None` if the place is not recorded.
fn access_at(op: Op, place: &Place) -> Option<Access> {
    let access = Access { op, ..Access::default() };
    match place {
        Place::Skills { is_extra } => Some(Access { in_extra_folder: *is_extra, ..access }),
        Place::InSkill { slot, path } => {
            Some(Access { slot: Some(*slot), path: path.clone(), ..access })
        }
        Place::Signals | Place::Status | Place::Preloads | Place::Beside | Place::Unrecorded => {
            None
        }
    }
}
