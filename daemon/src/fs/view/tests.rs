//! Examples of what a view serves and records. `model_test` checks random sequences.

use std::collections::BTreeSet;

use lockmount_lockfile::{Content, Served, ServedFile};
use lockmount_skill::Digest;
use proptest::collection::btree_set;

use super::tree::ROOT;
use super::*;

impl Observer for Vec<String> {
    fn access(&mut self, access: Access, _: Asker) {
        let what = access.path.or(access.name).unwrap_or_default();
        self.push(format!("{:?} {:?} {what}", access.op, access.slot));
    }

    fn read(&mut self, _: u64, bytes: u64, to_end: bool) {
        self.push(format!("read {bytes} {to_end}"));
    }

    fn set_progress(&mut self, _: u64, _: u64) {}

    fn progress(&self, _: u64) -> u64 {
        0
    }

    fn damaged(&mut self, _: usize, path: &str, _: &lockmount_store::Error) {
        self.push(format!("damaged {path}"));
    }
}

type TestView = View<Vec<String>>;

fn text(path: &str, text: &str) -> ServedFile {
    ServedFile::text(path, text)
}

fn offered(version: &str, files: Vec<ServedFile>) -> Offered {
    let name = "demo".to_owned().try_into().unwrap();
    let digest = Digest::of(version.as_bytes());
    let served = Served {
        name,
        digest,
        files,
        writable: Vec::new(),
        changes: Vec::new(),
        in_extra_folder: false,
        is_also_with_the_rest: false,
    };
    Offered { served, terms: digest, extends: None, preload: None, card: None }
}

fn view(version: &str, files: Vec<ServedFile>) -> TestView {
    let skills = vec![offered(version, files)];
    View::new(
        Layout { skills, beside: Vec::new(), is_bare: true, extra: None },
        Blobs::in_home("/nonexistent".as_ref()),
        Vec::new(),
    )
}

fn find(view: &mut TestView, path: &str) -> Attributes {
    let root = view.attributes(ROOT).unwrap();
    path.split('/').fold(root, |folder, name| {
        view.lookup(folder.inode, name.as_ref(), Asker::default()).unwrap().unwrap()
    })
}

fn open(view: &mut TestView, path: &str) -> Result<(Inode, u64)> {
    let inode = find(view, path).inode;
    view.open(inode, Purpose::Read, Asker { thread: 0, request: inode })
        .map(|opened| (inode, opened.handle))
}

#[test]
fn the_end_is_reached_by_covering_every_byte() {
    let mut view = view("1", vec![text("a", "0123456789")]);
    let (inode, handle) = open(&mut view, "demo/a").unwrap();
    assert_eq!(view.read(inode, handle, 6, 99).unwrap(), b"6789");
    assert_eq!(view.read(inode, handle, u64::MAX, 9).unwrap(), b"");
    assert_eq!(view.read(inode, handle, 0, 7).unwrap(), b"0123456");
    view.close(handle);
    assert_eq!(view.observer, ["Open Some(0) a", "read 4 false", "read 10 true"]);
}

#[test]
fn reading_by_the_byte_makes_few_records_and_an_exact_last_one() {
    let mut view = view("1", vec![text("a", &"x".repeat(2000))]);
    let (inode, handle) = open(&mut view, "demo/a").unwrap();
    for offset in 0..1000 {
        view.read(inode, handle, offset, 1).unwrap();
    }
    view.close_all();
    assert_eq!(view.observer.len(), 12);
    assert_eq!(view.observer.last().unwrap(), "read 1000 false");
}

#[test]
fn only_a_miss_among_the_skills_is_recorded() {
    let mut view = view("1", vec![text("a", "")]);
    let skill = find(&mut view, "demo").inode;
    assert_eq!(view.lookup(skill, "b".as_ref(), Asker::default()), Ok(None));
    assert_eq!(view.lookup(ROOT, "other".as_ref(), Asker::default()), Err(Error::NotFound));
    assert_eq!(view.observer, ["Miss None other"]);
}

#[test]
fn a_missing_blob_is_damage_and_is_reported_once() {
    let content = Content::Signed { sha256: Digest::of(b"x"), size: 1 };
    let mut view = view("1", vec![ServedFile { content, ..text("a", "") }]);
    assert_eq!([open(&mut view, "demo/a"), open(&mut view, "demo/a")], [Err(Error::Damaged); 2]);
    assert_eq!(view.observer, ["damaged a", "Open Some(0) a", "Open Some(0) a"]);
}

#[test]
fn times_follow_the_version() {
    let time = |version| find(&mut view(version, vec![text("a", "")]), "demo/a").modified;
    assert_eq!(time("1"), time("1"));
    assert_ne!(time("1"), time("2"));
}

#[test]
fn a_swap_leaves_open_files_and_listings_as_they_were() {
    let mut view = view("1", vec![text("a", "old")]);
    let old = open(&mut view, "demo/a").unwrap();
    let listing = view.open_folder(ROOT, Asker::default()).unwrap();
    let listed = |view: &TestView| -> Vec<Inode> {
        view.entries(ROOT, listing, 2).unwrap().map(|entry| entry.attributes.inode).collect()
    };
    let before = listed(&view);
    let added = vec![offered("2", vec![text("a", "new")])];
    let stale = view.apply(Update::Swap { removed: vec![0], added, lock: String::new() });
    assert!(stale.entries.contains(&(ROOT, "demo".into())));
    assert_eq!(listed(&view), before);
    let new = open(&mut view, "demo/a").unwrap();
    assert_eq!(
        [view.read(old.0, old.1, 0, 9).unwrap(), view.read(new.0, new.1, 0, 9).unwrap()],
        [b"old", b"new"]
    );

    view.apply(Update::Revoke(vec![(Digest::of(b"1"), lockmount_skill::State::Yanked)]));
    assert_eq!(view.read(old.0, old.1, 0, 9), Err(Error::Revoked));
    assert_eq!(view.read(new.0, new.1, 0, 9).unwrap(), b"new");
}

/// Collects the files below a folder, and checks its link count and its offsets on the way.
fn walk(view: &TestView, folder: Inode, prefix: &str, found: &mut Vec<(String, Inode)>) {
    let entries_from = |offset| view.entries(folder, Listing::ORIGINAL, offset).unwrap();
    let folders = entries_from(0).filter(|entry| entry.attributes.is_folder).count();
    assert_eq!(view.attributes(folder).unwrap().links as usize, folders);
    for (offset, entry) in entries_from(0).enumerate().skip(2) {
        assert_eq!(entries_from(offset).next(), Some(entry));
        assert_eq!(entry.next_offset, offset + 1);
        let path = format!("{prefix}{}", entry.name);
        if entry.attributes.is_folder {
            walk(view, entry.attributes.inode, &format!("{path}/"), found);
        } else {
            found.push((path, entry.attributes.inode));
        }
    }
}

proptest::proptest! {
    #[test]
    fn any_tree_is_served_as_it_was_given(
        paths in btree_set("([ab-]{1,2}/){0,3}[aé]\\.f", 1..20),
    ) {
        let mut view = view("1", paths.iter().map(|path| text(path, path)).collect());
        let skill = find(&mut view, "demo").inode;
        let mut found = Vec::new();
        walk(&view, skill, "", &mut found);
        assert_eq!(found.iter().map(|(path, _)| path.clone()).collect::<BTreeSet<_>>(), paths);
        for (path, inode) in found {
            let (opened, handle) = open(&mut view, &format!("demo/{path}")).unwrap();
            assert_eq!(opened, inode);
            assert_eq!(view.read(inode, handle, 0, 99).unwrap(), path.as_bytes());
        }
    }
}
