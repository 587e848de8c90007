//! The content-addressed files of the store.
//!
//! ```text
//! store/blobs/ab/cdef…    a file or a manifest, named by its SHA-256; never changed in place
//! store/tmp/XXXXXX/…      one writer's blobs that are not yet durable
//! ```
//!
//! There is no lock. Two writers of one blob write the same bytes, and `rename` is atomic. Data
//! is synced before it gets its name, and names before the registry points to them.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use lockmount_skill::{Digest, FileEntry, Manifest, open_regular};
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use crate::error::IoContext;
use crate::{Error, Result};

/// The most files that are synced one by one. Past this, one `syncfs` is quicker, though it
/// also waits for the data of other programs.
const MAX_SINGLE_SYNCS: usize = 64;

/// The files and manifests of a store. Reading them needs no registry.
#[derive(Clone, Debug)]
pub struct Blobs {
    store: PathBuf,
}

impl Blobs {
    /// Returns the blobs of the store in `home`.
    pub fn in_home(home: &Path) -> Self {
        Self { store: home.join("store") }
    }

    pub(crate) fn path(&self, digest: &Digest) -> PathBuf {
        let hex = digest.hex();
        self.store.join(["blobs", &hex[..2], &hex[2..]].join("/"))
    }

    pub(crate) fn open(&self, digest: &Digest) -> Result<(File, Metadata)> {
        let path = self.path(digest);
        match open_regular(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(Error::MissingBlob(*digest))
            }
            file => file.doing("read", &path),
        }
    }

    pub(crate) fn has(&self, digest: &Digest, size: u64) -> bool {
        fs::symlink_metadata(self.path(digest))
            .is_ok_and(|found| found.is_file() && found.len() == size)
    }

    /// Reads a whole blob, and checks it against its digest.
    pub fn read(&self, digest: &Digest) -> Result<Vec<u8>> {
        let (mut file, found) = self.open(digest)?;
        let mut bytes = vec![0; found.len() as usize];
        file.read_exact(&mut bytes).doing("read", &self.path(digest))?;
        if Digest::of(&bytes) != *digest {
            return Err(Error::DamagedBlob(*digest));
        }
        Ok(bytes)
    }

    /// Reads the manifest of the version that has `digest`. Its signature is not checked.
    pub(crate) fn read_manifest(&self, digest: &Digest) -> Result<Manifest> {
        Ok(Manifest::parse(&self.read(digest)?)?)
    }

    /// Reads the file that a line of a manifest describes.
    pub(crate) fn read_file(&self, entry: &FileEntry) -> Result<lockmount_skill::File> {
        let FileEntry { path, sha256, executable, .. } = entry;
        let bytes = self.read(sha256)?;
        Ok(lockmount_skill::File { path: path.clone(), executable: *executable, bytes })
    }

    /// Lists every file among the blobs, whatever its name.
    pub(crate) fn list(&self) -> impl Iterator<Item = DirEntry> {
        WalkDir::new(self.store.join("blobs")).min_depth(2).into_iter().flatten()
    }

    /// Removes what killed writers have left. No batch may be open in any process.
    pub(crate) fn remove_leftovers(&self) {
        // What cannot be removed only takes room, and is tried again next time.
        let _ = fs::remove_dir_all(self.store.join("tmp"));
    }

    /// Starts a batch that also compares the blobs which the store has, and replaces damaged ones.
    pub(crate) fn repairing_batch(&self) -> Result<Batch<'_>> {
        Ok(Batch { repair: true, ..self.batch()? })
    }

    /// Starts a batch of new blobs.
    pub(crate) fn batch(&self) -> Result<Batch<'_>> {
        let tmp = self.store.join("tmp");
        fs::create_dir_all(&tmp).doing("create", &tmp)?;
        let staging = TempDir::new_in(&tmp).doing("write in", &tmp)?;
        Ok(Batch { blobs: self, staging, staged: Mutex::default(), repair: false })
    }
}

/// Blobs that enter the store together. Dropping it uncommitted leaves nothing behind.
pub(crate) struct Batch<'a> {
    blobs: &'a Blobs,
    staging: TempDir,
    staged: Mutex<HashSet<Digest>>,
    /// Whether to compare the blobs that the store already has, and replace damaged ones.
    repair: bool,
}

impl Batch<'_> {
    /// Stages `bytes` unless the store or the batch has them, and returns their digest.
    pub fn put(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        if !self.is_stored(&digest, bytes)
            && self.staged.lock().unwrap_or_else(PoisonError::into_inner).insert(digest)
        {
            let path = self.staging.path().join(digest.hex());
            let file = File::options().write(true).create_new(true).mode(0o400).open(&path);
            file.and_then(|mut file| file.write_all(bytes)).doing("write", &path)?;
        }
        Ok(digest)
    }

    fn is_stored(&self, digest: &Digest, bytes: &[u8]) -> bool {
        self.blobs.has(digest, bytes.len() as u64)
            && (!self.repair
                || fs::read(self.blobs.path(digest)).is_ok_and(|stored| stored == bytes))
    }

    /// Makes the staged blobs that are `wanted` durable, and discards the rest.
    pub fn commit(self, wanted: &HashSet<Digest>) -> Result<()> {
        let staged = self.staged.into_inner().unwrap_or_else(PoisonError::into_inner);
        let (sources, targets): (Vec<_>, Vec<_>) = staged
            .intersection(wanted)
            .map(|digest| (self.staging.path().join(digest.hex()), self.blobs.path(digest)))
            .unzip();
        sync(&sources)?;
        let mut folders = BTreeSet::new();
        for (source, target) in sources.iter().zip(&targets) {
            if let Some(folder) = target.parent().filter(|folder| !folders.contains(folder)) {
                fs::create_dir_all(folder).doing("create", folder)?;
                folders.extend(folder.ancestors().take(3));
            }
            fs::rename(source, target).doing("write", target)?;
        }
        sync(&Vec::from_iter(folders))
    }
}

fn sync(paths: &[impl AsRef<Path>]) -> Result<()> {
    for path in paths.iter().map(AsRef::as_ref) {
        let file = File::open(path).doing("sync", path)?;
        if paths.len() > MAX_SINGLE_SYNCS {
            return nix::unistd::syncfs(&file).doing("sync", path);
        }
        file.sync_all().doing("sync", path)?;
    }
    Ok(())
}
