//! Plays the kernel and the supervisor: sends each operation to the view and to the model, and
//! panics where they differ.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{SystemTime, UNIX_EPOCH};

use lockmount_lockfile::ServedFile;
use lockmount_skill::{Digest, State};
use proptest::sample::Index;

use super::fixture::{Fixture, REVISIONS, Version};
use super::model::{Children, Model, Object};
use super::{Lock, Operation};
use crate::fs::view::files::MAX_OPEN_FILES;
use crate::fs::view::tree::ROOT;
use crate::fs::view::{
    Asker, Attributes, Error, Inode, LOCK_FILE, Layout, Listing, Purpose, SKILLS, Update, View,
};

const EXTRA: &str = "imports";

/// The years 2000 to 2020, in seconds since 1970.
const SKILL_TIMES: std::ops::Range<u64> = 946_684_800..1_609_459_200;

#[derive(Clone, Copy)]
struct OpenFile {
    inode: Inode,
    handle: u64,
}

struct OpenFolder {
    inode: Inode,
    listing: Listing,
    /// What the model had in the folder when it was opened.
    children: Children,
    /// Where the next read goes on, and the last name before that.
    offset: usize,
    last_name: String,
}

pub struct Runner<'a> {
    fixture: &'a Fixture,
    model: Model<'a>,
    view: View<()>,
    /// What the supervisor keeps for the next server.
    layout: Layout,
    updates: Vec<Update>,
    /// What each inode named when it was first seen, and the reverse.
    objects: BTreeMap<Inode, Object>,
    inodes: BTreeMap<Object, Inode>,
    /// The time of each version's files when it was first seen.
    times: BTreeMap<Digest, SystemTime>,
    files: Vec<OpenFile>,
    folders: Vec<OpenFolder>,
    last_request: u64,
}

impl<'a> Runner<'a> {
    pub fn start(fixture: &'a Fixture, is_bare: bool, lock: Lock) -> Self {
        let mut model = Model { has_extra_root: !is_bare, servings: Vec::new() };
        let mut skills = Vec::new();
        for version in versions_in(fixture, lock) {
            model.add(version);
            skills.push(version.offered.clone());
        }
        let beside = vec![ServedFile::text(LOCK_FILE, "")];
        let layout = Layout { skills, beside, is_bare, extra: (!is_bare).then(|| EXTRA.into()) };
        let mut runner = Self {
            fixture,
            model,
            view: View::new(layout.clone(), fixture.blobs(), ()),
            layout,
            updates: Vec::new(),
            objects: BTreeMap::new(),
            inodes: BTreeMap::new(),
            times: BTreeMap::new(),
            files: Vec::new(),
            folders: Vec::new(),
            last_request: 0,
        };
        runner.check_tree();
        runner
    }

    pub fn apply(&mut self, operation: Operation) {
        match operation {
            Operation::Lookup { parent, name } => self.lookup(self.pick_inode(parent), name),
            Operation::OpenFolder(inode) => self.open_folder(self.pick_inode(inode)),
            Operation::List { folder, count } => {
                if !self.folders.is_empty() {
                    self.list(folder.index(self.folders.len()), count);
                }
            }
            Operation::Open(inode, purpose) => {
                let opened = self.open(self.pick_inode(inode), purpose);
                self.files.extend(opened);
            }
            Operation::OpenMany => self.open_many(),
            Operation::Read { file, offset, length } => {
                if !self.files.is_empty() {
                    self.read(*file.get(&self.files), offset, length);
                }
            }
            Operation::Release(file) => {
                if !self.files.is_empty() {
                    self.view.close(self.files.remove(file.index(self.files.len())).handle);
                }
            }
            Operation::Revoke(version) => self.revoke(version.get(&self.fixture.versions).digest()),
            Operation::Swap(lock) => self.swap(lock),
            Operation::Crash => self.crash(),
        }
    }

    /// Reads to its end all that is still open.
    pub fn finish(mut self) {
        for file in self.files.clone() {
            self.read(file, 0, usize::MAX);
        }
        for folder in 0..self.folders.len() {
            self.list(folder, usize::MAX);
        }
    }

    fn pick_inode(&self, index: Index) -> Inode {
        *self.objects.keys().nth(index.index(self.objects.len())).unwrap()
    }

    fn asker(&mut self) -> Asker {
        self.last_request += 2;
        Asker { thread: 0, request: self.last_request }
    }

    fn lookup(&mut self, parent: Inode, name: &str) {
        let by = self.asker();
        let found = self.view.lookup(parent, name.as_ref(), by);
        let parent = self.objects[&parent].clone();
        match self.model.children(&parent).map(|mut children| children.remove(name)) {
            Ok(Some(child)) => self.check_attributes(&child, found.unwrap().unwrap()),
            // A skill can come later, so the kernel may not cache its absence.
            Ok(None) if matches!(parent, Object::Root { .. }) => {
                assert_eq!(found, Err(Error::NotFound), "{name} in {parent:?}");
            }
            Ok(None) => assert_eq!(found, Ok(None), "{name} in {parent:?}"),
            Err(error) => assert_eq!(found, Err(error), "{name} in {parent:?}"),
        }
    }

    fn open_folder(&mut self, inode: Inode) {
        let by = self.asker();
        let opened = self.view.open_folder(inode, by);
        let expected = self.model.open_folder(&self.objects[&inode]);
        assert_eq!(opened.err(), expected.clone().err(), "opendir of {:?}", self.objects[&inode]);
        if let (Ok(listing), Ok(children)) = (opened, expected) {
            // The first two entries are `.` and `..`.
            let last_name = String::new();
            self.folders.push(OpenFolder { inode, listing, children, offset: 2, last_name });
        }
    }

    fn list(&mut self, index: usize, count: usize) {
        let folder = &mut self.folders[index];
        let object = &self.objects[&folder.inode];
        let listed = self.view.entries(folder.inode, folder.listing, folder.offset);
        let listed = listed.map(|entries| entries.take(count).collect::<Vec<_>>());
        let expected = self.model.list(object, &folder.children);
        assert_eq!(listed.as_ref().err(), expected.as_ref().err(), "listing of {object:?}");
        let (Ok(listed), Ok(expected)) = (listed, expected) else { return };

        let unread = expected.iter().filter(|(name, _)| **name > folder.last_name).take(count);
        let expected: Vec<_> =
            unread.map(|(name, child)| (name.as_str(), self.inodes[child])).collect();
        let found: Vec<_> =
            listed.iter().map(|entry| (entry.name, entry.attributes.inode)).collect();
        assert_eq!(found, expected, "listing of {object:?}");
        if let Some(last) = listed.last() {
            folder.offset = last.next_offset;
            folder.last_name = last.name.into();
        }
    }

    fn open(&mut self, inode: Inode, purpose: Purpose) -> Option<OpenFile> {
        let by = self.asker();
        let opened = self.view.open(inode, purpose, by);
        let object = &self.objects[&inode];
        assert_eq!(opened.map(drop), self.model.open(object, purpose), "open of {object:?}");
        let opened = opened.ok()?;
        assert!(opened.is_direct, "a small file must bypass the page cache");
        Some(OpenFile { inode, handle: opened.handle })
    }

    fn open_many(&mut self) {
        let Some(OpenFile { inode, .. }) = self.files.last().copied() else { return };
        for _ in 0..MAX_OPEN_FILES {
            self.open(inode, Purpose::Read);
        }
    }

    fn read(&mut self, file: OpenFile, offset: u64, length: usize) {
        let read = self.view.read(file.inode, file.handle, offset, length);
        let object = &self.objects[&file.inode];
        let expected = self.model.read(object, offset, length);
        assert_eq!(read.as_ref().err(), expected.as_ref().err(), "read of {object:?}");
        // A failure of `assert_eq!` would print every byte.
        assert!(read.as_deref().ok() == expected.ok(), "wrong bytes of {object:?} at {offset}");
    }

    fn revoke(&mut self, digest: Digest) {
        self.update(Update::Revoke(vec![(digest, State::Yanked)]), |model| model.revoke(digest));
    }

    /// Swaps the skills that differ from the lock's, as `refresh` does.
    fn swap(&mut self, lock: Lock) {
        let mut added = versions_in(self.fixture, lock);
        let mut removed = Vec::new();
        for (index, serving) in self.model.servings.iter().enumerate() {
            let kept =
                added.iter().position(|version| version.digest() == serving.version.digest());
            match kept {
                _ if !serving.is_in_lock => {}
                Some(kept) => _ = added.remove(kept),
                None => removed.push(index),
            }
        }
        let update = Update::Swap {
            removed: removed.clone(),
            added: added.iter().map(|version| version.offered.clone()).collect(),
            lock: format!("{lock:?}"),
        };
        self.update(update, |model| {
            for index in removed {
                model.servings[index].is_in_lock = false;
            }
            for version in added {
                model.add(version);
            }
        });
    }

    /// Applies an update to both sides, and checks that the kernel is told to forget each name and
    /// each listing that has changed. It would otherwise go on serving them from its cache.
    fn update(&mut self, update: Update, change_model: impl FnOnce(&mut Model<'a>)) {
        let before = self.skills_by_root();
        let revoked_before = self.revoked_folders();
        change_model(&mut self.model);
        self.updates.push(update.clone());
        let stale = self.view.apply(update);
        for (root, name, _) in before.symmetric_difference(&self.skills_by_root()) {
            assert!(stale.entries.contains(&(*root, name.clone())), "{name} stays cached");
            assert!(stale.inodes.contains(root), "the listing that has {name} stays cached");
        }
        for folder in self.revoked_folders().difference(&revoked_before) {
            assert!(stale.inodes.contains(folder), "{:?} stays cached", self.objects[folder]);
        }
        self.check_tree();
    }

    fn revoked_folders(&self) -> BTreeSet<Inode> {
        let is_wanted = |object| self.model.is_revoked(object) && self.model.file(object).is_none();
        self.objects
            .iter()
            .filter(|(_, object)| is_wanted(object))
            .map(|(inode, _)| *inode)
            .collect()
    }

    fn skills_by_root(&self) -> BTreeSet<(Inode, String, Object)> {
        let mut skills = BTreeSet::new();
        for (inode, object) in &self.objects {
            if let Object::Root { .. } = object {
                let children = self.model.children(object).unwrap();
                skills.extend(children.into_iter().map(|(name, skill)| (*inode, name, skill)));
            }
        }
        skills
    }

    /// Replaces the view with that of a new server. The kernel keeps its inodes and its handles.
    fn crash(&mut self) {
        let layout = postcard::from_bytes(&postcard::to_stdvec(&self.layout).unwrap()).unwrap();
        let mut successor = View::new(layout, self.fixture.blobs(), ());
        for update in &self.updates {
            successor.apply(serde_json::from_value(serde_json::json!(update)).unwrap());
        }
        for (inode, object) in &self.objects {
            assert_eq!(successor.attributes(*inode), self.view.attributes(*inode), "{object:?}");
        }
        self.view = successor;
        self.check_tree();
    }

    /// Compares everything that has a path now, as `find` would see it.
    fn check_tree(&mut self) {
        if self.layout.is_bare {
            let root = self.view.attributes(ROOT).unwrap();
            return self.check_subtree(&Object::Root { is_extra: false }, root, ROOT);
        }
        for (name, is_extra) in [(SKILLS, false), (EXTRA, true)] {
            let root = self.view.lookup(ROOT, name.as_ref(), Asker::default()).unwrap().unwrap();
            self.check_subtree(&Object::Root { is_extra }, root, ROOT);
        }
    }

    fn check_subtree(&mut self, object: &Object, attributes: Attributes, parent: Inode) {
        self.check_attributes(object, attributes);
        let Ok(children) = self.model.children(object) else { return };
        let inode = attributes.inode;
        let listing = self.view.open_folder(inode, Asker::default()).unwrap();
        let entries = self.view.entries(inode, listing, 0).unwrap();
        let (names, found): (Vec<_>, Vec<_>) =
            entries.map(|entry| (entry.name.to_owned(), entry.attributes)).unzip();
        assert_eq!(names[..2], [".", ".."]);
        assert_eq!([found[0].inode, found[1].inode], [inode, parent]);
        assert_eq!(names[2..], children.keys().cloned().collect::<Vec<_>>(), "in {object:?}");
        let folders = found.iter().filter(|entry| entry.is_folder).count();
        assert_eq!(attributes.links as usize, folders, "links of {object:?}");
        for (child, attributes) in children.values().zip(&found[2..]) {
            self.check_subtree(child, *attributes, inode);
        }
    }

    fn check_attributes(&mut self, object: &Object, attributes: Attributes) {
        let Attributes { inode, is_folder, mode, size, modified, .. } = attributes;
        let first_inode = *self.inodes.entry(object.clone()).or_insert(inode);
        assert_eq!(inode, first_inode, "the inode of {object:?} has changed");
        let first_object = self.objects.entry(inode).or_insert_with(|| object.clone());
        assert_eq!(object, first_object, "inode {inode} is reused");

        let file = self.model.file(object);
        assert_eq!(is_folder, file.is_none(), "type of {object:?}");
        let is_executable = file.is_none_or(|file| file.is_executable);
        assert_eq!(mode, if is_executable { 0o755 } else { 0o644 }, "mode of {object:?}");
        if let Some(file) = file {
            assert_eq!(size, file.bytes.len() as u64, "size of {object:?}");
        }
        if let Object::InSkill { serving, .. } = object {
            self.check_time(self.model.servings[*serving].version.digest(), modified);
        }
    }

    /// Checks that a time is "a date from 2000 to 2020 that follows the skill's digest".
    fn check_time(&mut self, digest: Digest, time: SystemTime) {
        let since_1970 = time.duration_since(UNIX_EPOCH).unwrap();
        assert!(SKILL_TIMES.contains(&since_1970.as_secs()));
        self.times.entry(digest).or_insert(time);
        for (other_digest, other_time) in &self.times {
            assert_eq!(digest == *other_digest, time == *other_time);
        }
    }
}

fn versions_in(fixture: &Fixture, lock: Lock) -> Vec<&Version> {
    let skills = fixture.versions.chunks(REVISIONS).zip(lock);
    skills.filter_map(|(versions, revision)| Some(&versions[revision?])).collect()
}
