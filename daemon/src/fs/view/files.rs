//! Open files. A handle holds nothing that cannot be made again from its inode, so that one
//! survives its server, and so that any number of them take bounded memory.

use lockmount_accesslog::{Access, Op, Run};
use lockmount_lockfile::Content;
use lockmount_skill::SKILL_FILE;
use lockmount_store::Blob;

use super::coverage::Coverage;
use super::tree::{Body, Inode, Node, Place};
use super::{Asker, Error, Observer, Result, View, access_at};

/// Larger files go through the page cache, which is faster and hides their reads.
pub(super) const MAX_COUNTED_BYTES: u64 = 8 << 20;

/// Each may hold 128 KiB.
const MAX_HANDLES: usize = 64;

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

pub(super) struct Handle {
    blob: Blob,
    size: u64,
    /// None where reads are not counted.
    coverage: Option<Coverage>,
    /// The count that the observer last heard.
    told: Option<u64>,
}

fn is_counted(node: &Node) -> bool {
    matches!(&node.place, Place::InSkill { path: Some(path), .. }
        if node.attributes.size <= MAX_COUNTED_BYTES || path == SKILL_FILE)
}

impl<O: Observer> View<O> {
    pub fn open(&mut self, inode: Inode, purpose: Purpose, by: Asker) -> Result<Opened> {
        let node = self.node(inode)?;
        match node.body {
            Body::Folder(_) => return Err(Error::IsAFolder),
            _ if purpose == Purpose::Write => return Err(Error::ReadOnly),
            _ => {}
        }
        let (is_counted, is_fresh) =
            (is_counted(node), matches!(node.place, Place::Status | Place::Preloads));
        let access = access_at(Op::Open, &node.place);
        let opened = self.check(inode).and_then(|()| self.hold(by.request, inode, 0));
        if let Some(access) = access {
            if let (Some(slot), Some(SKILL_FILE), Ok(())) =
                (access.slot, access.path.as_deref(), opened)
            {
                self.slots[slot].was_read = true;
            }
            let error =
                opened.err().map(|it| if it == Error::Revoked { "revoked" } else { "damaged" });
            let access = Access {
                bytes_read: is_counted.then_some(0),
                read_to_end: is_counted.then_some(false),
                run: (purpose == Purpose::Execute).then_some(Run::Exec),
                error: error.map(Into::into),
                ..access
            };
            self.observer.access(access, by);
        }
        opened.map(|()| Opened { handle: by.request, is_direct: is_counted || is_fresh })
    }

    /// `read` is how much of it was read before.
    fn hold(&mut self, handle: u64, inode: Inode, read: u64) -> Result<()> {
        let blob = self.content(inode)?;
        let node = self.node(inode)?;
        let mut coverage = is_counted(node).then(Coverage::default);
        coverage.iter_mut().for_each(|coverage| coverage.add(0..read));
        let open = Handle { blob, size: node.attributes.size, coverage, told: None };
        if let Some(&oldest) =
            self.handles.keys().next().filter(|_| self.handles.len() >= MAX_HANDLES)
        {
            self.close(oldest);
        }
        self.handles.insert(handle, open);
        Ok(())
    }

    pub(super) fn content(&mut self, inode: Inode) -> Result<Blob> {
        let node = self.tree.get(inode).ok_or(Error::NotFound)?;
        let blob = match &node.body {
            Body::Folder(_) => return Err(Error::IsAFolder),
            _ if node.place == Place::Status => {
                Ok(serde_json::to_vec(&self.status()).unwrap_or_default().into())
            }
            _ if node.place == Place::Preloads => {
                let current = self.slots.iter().filter(|slot| slot.is_current);
                let all = Vec::from_iter(
                    current.filter_map(|slot| Some((&slot.name, slot.preload.as_ref()?))),
                );
                Ok(serde_json::to_vec(&all).unwrap_or_default().into())
            }
            Body::File(Content::Signed { sha256, size }) => self.blobs.open(*sha256, *size),
            Body::File(Content::Text(text)) => Ok(text.clone().into_bytes().into()),
        };
        blob.map_err(|cause| self.report(inode, &cause))
    }

    pub fn read(
        &mut self,
        inode: Inode,
        handle: u64,
        offset: u64,
        length: usize,
    ) -> Result<Vec<u8>> {
        self.check(inode)?;
        if !self.handles.contains_key(&handle) {
            self.hold(handle, inode, self.observer.progress(handle))?;
        }
        let open = self.handles.get_mut(&handle).ok_or(Error::NotFound)?;
        let bytes = match open.blob.read_at(offset, length) {
            Ok(bytes) => bytes,
            Err(cause) => return Err(self.report(inode, &cause)),
        };
        if let Some(coverage) = &mut open.coverage {
            coverage.add(offset..offset.saturating_add(bytes.len() as u64));
            let covered = coverage.bytes();
            if covered < open.size {
                self.observer.set_progress(handle, coverage.prefix());
            }
            // A shell reads a byte at a time, so between the first read and the last only each
            // doubling is told. The close makes the count exact.
            if covered == open.size || open.told.is_none_or(|told| covered >= 2 * told) {
                open.tell(handle, &mut self.observer);
            }
        }
        Ok(bytes)
    }

    pub fn close(&mut self, handle: u64) {
        match self.handles.remove(&handle) {
            Some(mut open) if open.told.is_some() => open.tell(handle, &mut self.observer),
            Some(_) => {}
            None => match self.observer.progress(handle) {
                0 => {}
                bytes => self.observer.read(handle, bytes, false),
            },
        }
    }

    /// The kernel closes files in the background, so a session can end before it has.
    pub fn close_all(&mut self) {
        Vec::from_iter(self.handles.keys().copied()).into_iter().for_each(|open| self.close(open));
    }

    pub(super) fn report(&mut self, inode: Inode, cause: &lockmount_store::Error) -> Error {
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
