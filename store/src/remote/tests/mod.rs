//! Homes that meet at a folder. Some tests write links as a tampered client would.

mod chain;
mod roles;
mod rollouts;
mod shedding;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use lockmount_skill::{Digest, Routes, State};

use super::change::Change;
use super::link::{self, FORMAT, Link};
use super::objects::Kind;
use super::{
    Got, INDEX_PATH, Objects, PulledIndex, Push, Scope, Sent, Wanted, pull_index, pull_versions,
};
use crate::add::{self, Intent};
use crate::ruling::{Basis, Ruling};
use crate::{Result, Store, Timestamp, Version};

/// A remote in a folder, which counts the bytes that are read from it.
struct Folder {
    root: PathBuf,
    bytes_read: AtomicUsize,
}

impl Objects for Folder {
    fn url(&self) -> &str {
        "file:///remote"
    }

    fn get(&self, path: &str, _: u64, unless: Option<&str>) -> Result<Got> {
        let bytes = match fs::read(self.root.join(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Got::Missing),
            read => read.unwrap(),
        };
        let tag = Digest::of(&bytes).hex();
        if unless == Some(&tag) {
            return Ok(Got::Unchanged);
        }
        self.bytes_read.fetch_add(bytes.len(), Ordering::Relaxed);
        Ok(Got::Found { bytes, tag: Some(tag) })
    }

    fn has(&self, path: &str) -> Result<bool> {
        Ok(self.root.join(path).exists())
    }

    fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        write(self.root.join(path), bytes);
        Ok(())
    }

    fn remove(&self, path: &str) -> Result<()> {
        fs::remove_file(self.root.join(path)).unwrap();
        Ok(())
    }

    fn swap(&self, path: &str, bytes: Vec<u8>, tag: Option<&str>) -> Result<bool> {
        let found = fs::read(self.root.join(path)).ok().map(|bytes| Digest::of(&bytes).hex());
        if found.as_deref() != tag {
            return Ok(false);
        }
        self.put(path, bytes).map(|()| true)
    }
}

fn write(path: PathBuf, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// A remote, and homes that all trust the key of the home `admin`, and no other.
struct Fleet {
    scratch: tempfile::TempDir,
    remote: Folder,
    admin: Store,
}

impl Fleet {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let remote = Folder { root: scratch.path().join("remote"), bytes_read: 0.into() };
        let admin = Store::open(&scratch.path().join("admin"), Vec::new()).unwrap();
        Self { scratch, remote, admin }
    }

    fn home(&self, name: &str) -> Store {
        let trusted = vec![self.admin.public_key().unwrap()];
        Store::open(&self.scratch.path().join(name), trusted).unwrap()
    }

    /// Adds the skill in `folder`, with this `body`, to a home.
    fn add(&self, store: &Store, folder: &str, body: &str) -> Version {
        let folder = self.scratch.path().join("skills").join(folder);
        let name = folder.file_name().unwrap().display();
        let text = format!("---\nname: {name}\ndescription: A test.\n---\n{body}\n");
        write(folder.join("SKILL.md"), text);
        let mut report = add::add(store, &[folder], Intent::Vouch, "tester", &|_, _| ()).unwrap();
        report.added.remove(0).version
    }

    /// Writes a home's policy. Each key comes with its name and the rest of its grant.
    fn write_policy(&self, store: &Store, keys: &[(&str, &Store, &str)]) {
        let grant = |(name, home, rest): &(&str, &Store, &str)| {
            format!("{name}: {{key: {:?}, {rest}}}", home.public_key().unwrap().to_pem())
        };
        let grants: Vec<_> = keys.iter().map(grant).collect();
        write(store.home().join("policy.yaml"), format!("keys: {{{}}}\n", grants.join(", ")));
    }

    fn push(&self, store: &Store, scope: Scope) -> Result<Sent> {
        self.push_sets(store, scope, &[])
    }

    fn push_sets(&self, store: &Store, scope: Scope, sets: &[(&str, &str)]) -> Result<Sent> {
        let mut push = Push::begin(store, &self.remote, scope)?;
        let mut draft = push.draft(&|_, _| ())?;
        let mut texts = draft.sets().clone();
        texts.extend(sets.iter().map(|(file, text)| (file.to_string(), text.to_string())));
        draft.replace_sets(texts);
        Ok(push.publish(draft)?.expect("no other publisher is at work"))
    }

    fn pull_index(&self, store: &Store) -> Result<PulledIndex> {
        pull_index(store, &self.remote, None)
    }

    fn pull(&self, store: &Store) -> PulledIndex {
        let pulled = self.pull_index(store).unwrap();
        pull_versions(store, &self.remote, &pulled.index, &Wanted::everything(), false, &|_, _| ())
            .unwrap();
        pulled
    }

    /// Returns how many bytes it costs a home to pull the index.
    fn cost_of_pull(&self, store: &Store) -> usize {
        self.remote.bytes_read.store(0, Ordering::Relaxed);
        self.pull_index(store).unwrap();
        self.remote.bytes_read.load(Ordering::Relaxed)
    }

    fn latest(&self) -> Vec<u8> {
        fs::read(self.remote.root.join(INDEX_PATH)).unwrap()
    }

    fn put_back(&self, link: Vec<u8>) {
        self.remote.put(INDEX_PATH, link).unwrap();
    }

    /// Appends a link with no check of its signer's role. `edit` may change it before it is signed.
    fn forge(&self, signer: &Store, change: &Change, edit: impl FnOnce(&mut Link)) {
        let latest = Link::open(&self.latest(), "").unwrap();
        let mut link = Link {
            version: FORMAT,
            id: latest.value.id,
            serial: latest.value.serial.saturating_add(1),
            signed: Timestamp::now(),
            previous: Some(latest.digest),
            snapshot: None,
            change: serde_json::json!(change),
        };
        edit(&mut link);
        let envelope = link.seal(&signer.keys.signing_key().unwrap());
        link::put(&self.remote, Kind::Change, envelope.clone()).unwrap();
        self.put_back(envelope);
    }
}

fn decide(store: &Store, version: &Version, state: State) {
    store.decide(&version.digest, state, &Routes::new(), "tester", "a test").unwrap();
}

/// Returns the state that a home's decisions give a version, which it need not have.
fn state(store: &Store, version: &Version) -> State {
    store.registry.rulings().holding(&version.digest).unwrap().unwrap().state
}

/// Makes a ruling in the name of a home's key, which overrules all that are in force there.
fn ruling(store: &Store, version: &Version, state: State) -> Ruling {
    let mut ruling = Ruling::new(version.digest, state, Basis::Operator, "tester", "").unwrap();
    ruling.key = Some(store.public_key().unwrap().id().into());
    let in_force = store.registry.rulings().in_force(&version.digest).unwrap();
    ruling.overrules = in_force.into_iter().map(|earlier| earlier.id).collect();
    ruling
}

fn deciding(ruling: Ruling) -> Change {
    Change { decisions: vec![ruling], ..Change::default() }
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, cause: &str) {
    let message = result.err().expect("it should fail").with_cause();
    assert!(message.contains(cause), "{message}");
}
