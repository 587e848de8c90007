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

use nix::fcntl::OFlag;
use tempfile::TempDir;

use crate::error::IoContext;
use crate::{Digest, Error, Result};

/// Past this many, one `syncfs` beats an `fsync` each, though it also waits for others' data.
const MAX_SINGLE_SYNCS: usize = 64;

#[derive(Clone, Debug)]
pub struct Blobs {
    store: PathBuf,
}

impl Blobs {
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

    /// The whole blob, checked against its name.
    pub fn read(&self, digest: &Digest) -> Result<Vec<u8>> {
        let (mut file, found) = self.open(digest)?;
        let mut bytes = vec![0; found.len() as usize];
        file.read_exact(&mut bytes).doing("read", &self.path(digest))?;
        if Digest::of(&bytes) != *digest {
            return Err(Error::DamagedBlob(*digest));
        }
        Ok(bytes)
    }

    pub(crate) fn batch(&self, repair: bool) -> Result<Batch<'_>> {
        let tmp = self.store.join("tmp");
        fs::create_dir_all(&tmp).doing("create", &tmp)?;
        let staging = TempDir::new_in(&tmp).doing("write in", &tmp)?;
        Ok(Batch { blobs: self, staging, staged: Mutex::default(), repair })
    }
}

/// Opens a regular file. A FIFO or a link put in its place is an error, and never a wait.
pub(crate) fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW | OFlag::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags.bits()).open(path)?;
    let found = file.metadata()?;
    match found.is_file() {
        true => Ok((file, found)),
        false => Err(io::Error::other("not a regular file")),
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
