//! The view for a reader that is no kernel, and asks by names and paths.

use lockmount_accesslog::SignalKind;
use lockmount_lockfile::{Content, Lock};
use lockmount_skill::Digest;

use super::tree::{Body, Place};
use super::{Asker, Error, Inode, LOCK_FILE, Observer, Purpose, Result, View};
use crate::error::{Diagnose, ErrorKind};
use crate::harness::hook::Message;

/// One file of a skill.
pub struct Listed {
    pub path: String,
    pub inode: Inode,
    pub size: u64,
    pub sha256: Digest,
    pub is_executable: bool,
}

/// For a view whose use is not recorded.
impl Observer for () {
    fn access(&mut self, _: lockmount_accesslog::Access, _: Asker) {}
    fn read(&mut self, _: u64, _: u64, _: bool) {}
    fn set_progress(&mut self, _: u64, _: u64) {}
    fn progress(&self, _: u64) -> u64 {
        0
    }
    fn damaged(&mut self, _: usize, _: &str, _: &lockmount_store::Error) {}
}

impl<O: Observer> View<O> {
    fn asker(&mut self) -> Asker {
        self.requests += 2;
        Asker { thread: 0, request: self.requests }
    }

    /// Records what a harness's start would: a listing of the skills, and a hook that works.
    pub fn greet(&mut self) {
        let by = self.asker();
        let _ = self.open_folder(self.tree.skills, by);
        self.tell(SignalKind::Hello.into());
    }

    /// Records that a skill was in a catalog that the reader got.
    pub fn list(&mut self, skill: &str) {
        let by = self.asker();
        if let Some(folder) = self.folder_of(skill) {
            let _ = self.open_folder(folder, by);
        }
    }

    fn folder_of(&self, skill: &str) -> Option<Inode> {
        self.slots.iter().find(|slot| slot.is_current && slot.name.as_str() == skill)?.folder
    }

    pub fn tell(&mut self, message: Message) {
        let by = self.asker();
        self.understand(message).into_iter().for_each(|access| self.observer.access(access, by));
    }

    pub fn current_lock(&mut self) -> Option<Lock> {
        let inode = self.tree.below(self.tree.beside, LOCK_FILE)?.attributes.inode;
        Lock::parse(&self.peek(inode).ok()?).ok()
    }

    /// By their paths. None if the session has no such skill now.
    pub fn files_of(&self, skill: &str) -> Option<Vec<Listed>> {
        let (mut files, mut pending) = (Vec::new(), vec![self.folder_of(skill)?]);
        while let Some(node) = pending.pop().and_then(|inode| self.tree.get(inode)) {
            let sha256 = match &node.body {
                Body::Folder(entries) => {
                    pending.extend(entries.iter().rev().map(|(_, inode)| inode));
                    continue;
                }
                Body::File(Content::Signed { sha256, .. }) => *sha256,
                Body::File(Content::Text(text)) => Digest::of(text.as_bytes()),
            };
            let Place::InSkill { path: Some(path), .. } = &node.place else { continue };
            let it = node.attributes;
            files.push(Listed {
                path: path.clone(),
                inode: it.inode,
                size: it.size,
                sha256,
                is_executable: it.mode & 0o100 != 0,
            });
        }
        Some(files)
    }

    /// A whole file, with no record of it.
    pub fn peek(&mut self, inode: Inode) -> Result<Vec<u8>> {
        let size = self.node(inode)?.attributes.size as usize;
        self.content(inode)?.read_at(0, size).map_err(|cause| self.report(inode, &cause))
    }

    /// A whole file, as one open and its reads.
    pub fn fetch(&mut self, file: &Listed) -> Result<Vec<u8>> {
        let by = self.asker();
        let handle = self.open(file.inode, Purpose::Read, by)?.handle;
        let bytes = self.read(file.inode, handle, 0, file.size as usize);
        self.close(handle);
        bytes
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Damaged => "the store does not have its signed bytes",
            Self::Revoked => "the operator has revoked it",
            _ => "there is no such file",
        })
    }
}

impl std::error::Error for Error {}

impl Diagnose for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::NotFound | Self::NotAFolder | Self::IsAFolder => ErrorKind::NotFound,
            Self::ReadOnly | Self::Revoked => ErrorKind::Denied,
            Self::Damaged => ErrorKind::Damaged,
        }
    }
}
