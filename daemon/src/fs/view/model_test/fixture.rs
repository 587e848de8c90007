//! The skill versions that the model test draws from, and a real store that holds them.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use lockmount_lockfile::{Served, ServedFile};
use lockmount_skill::{Digest, SKILL_FILE};
use lockmount_store::add::{self, Intent};
use lockmount_store::{Blobs, Store};
use tempfile::TempDir;

use crate::fs::view::Offered;

/// The names of the skills. `extension` extends `base`, and `imported` is an import.
pub const NAMES: [&str; 3] = ["base", "extension", "imported"];

/// How many versions each skill has.
pub const REVISIONS: usize = 3;

/// The size of the pieces in which the store checks a blob.
pub const CHUNK_BYTES: u64 = 128 * 1024;

/// A file as its author wrote it.
pub struct SourceFile {
    pub bytes: Vec<u8>,
    pub is_executable: bool,
    /// Whether the store has lost its bytes.
    pub is_damaged: bool,
}

/// One version of a skill.
pub struct Version {
    pub name: &'static str,
    pub extends: Option<&'static str>,
    pub is_imported: bool,
    /// Its source files by path, which is all that the model knows of its content.
    pub files: BTreeMap<&'static str, SourceFile>,
    /// The version as the store gives it, for the view.
    pub offered: Offered,
}

impl Version {
    pub fn digest(&self) -> Digest {
        self.offered.served.digest
    }
}

/// A store in a scratch folder.
pub struct Fixture {
    scratch: TempDir,
    /// Every version, by skill and then by revision.
    pub versions: Vec<Version>,
}

impl Fixture {
    pub fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let home = scratch.path().join("home");
        fs::create_dir(&home).unwrap();
        let store = Store::open(&home, Vec::new()).unwrap();
        let mut versions = Vec::new();
        for name in NAMES {
            for revision in 0..REVISIONS {
                let folder = scratch.path().join(revision.to_string()).join(name);
                versions.push(add_version(&store, &folder, name, revision));
            }
        }
        let files = versions.iter().flat_map(|version| version.files.values());
        for file in files.filter(|file| file.is_damaged) {
            damage(&home, &file.bytes);
        }
        Self { scratch, versions }
    }

    pub fn blobs(&self) -> Blobs {
        Blobs::in_home(&self.scratch.path().join("home"))
    }
}

/// Returns the files of a version. From one revision to the next, files change, stay, come and go,
/// and `docs` turns from a folder into a file.
fn source_files(name: &str, revision: usize) -> BTreeMap<&'static str, SourceFile> {
    let plain = |bytes: Vec<u8>| SourceFile { bytes, is_executable: false, is_damaged: false };
    let own_text = |what: &str| plain(format!("{what} of {name} {revision}\n").into());
    let instructions = format!("---\nname: {name}\ndescription: Revision {revision}.\n---\nDo.\n");
    let mut files = BTreeMap::from([
        (SKILL_FILE, plain(instructions.into())),
        ("shared.txt", plain("the same in every version\n".into())),
        ("run.sh", SourceFile { is_executable: revision != 1, ..own_text("script") }),
    ]);
    match revision {
        0 => {
            let numbers = (0..CHUNK_BYTES + 100).map(|index| (index % 251) as u8);
            files.insert("docs/deep/long.bin", plain(numbers.collect()));
            files.insert("docs/guide.txt", own_text("guide"));
        }
        1 => {
            files.insert("docs/empty.txt", plain(Vec::new()));
            files.insert("docs/guide.txt", SourceFile { is_damaged: true, ..own_text("guide") });
        }
        _ => _ = files.insert("docs", own_text("notes")),
    }
    files
}

/// Writes a version to `folder`, and adds it to the store.
fn add_version(store: &Store, folder: &Path, name: &'static str, revision: usize) -> Version {
    let files = source_files(name, revision);
    for (path, file) in &files {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &file.bytes).unwrap();
        let mode = if file.is_executable { 0o700 } else { 0o600 };
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
    }
    let report = add::add(store, &[folder.into()], Intent::Vouch, "test", &|_, _| ()).unwrap();
    let trusted = store.trusted_version(&report.added[0].version).unwrap();
    let digest = trusted.version.digest;
    let extends = (name == "extension").then_some("base");
    let is_imported = name == "imported";
    let served = Served {
        writable: Vec::new(),
        name: trusted.version.name.clone(),
        digest,
        files: trusted.manifest.files().iter().map(ServedFile::from).collect(),
        changes: Vec::new(),
        in_extra_folder: is_imported,
        is_also_with_the_rest: false,
    };
    let base = extends.map(|base| base.to_owned().try_into().unwrap());
    let offered = Offered { served, terms: digest, extends: base, preload: None, card: None };
    Version { name, extends, is_imported, files, offered }
}

/// Replaces a blob with other bytes of the same length.
fn damage(home: &Path, bytes: &[u8]) {
    let hex = Digest::of(bytes).hex();
    let blob = home.join("store/blobs").join(&hex[..2]).join(&hex[2..]);
    fs::remove_file(&blob).unwrap();
    fs::write(blob, vec![b'?'; bytes.len()]).unwrap();
}
