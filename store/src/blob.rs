//! Reading blobs so that the bytes returned are the bytes that were hashed.
//!
//! A small blob is hashed at every open and then served from memory. A large one is hashed whole
//! once, which also yields a hash for each chunk; every chunk read later is checked against it.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, Weak};

use sha2::{Digest as _, Sha256};

use crate::{Blobs, Digest, Error, Result};

const CHUNK: u64 = 128 * 1024;

/// Opens blobs, and remembers enough to make the next open cheap.
pub struct BlobReader {
    blobs: Blobs,
    /// Open handles on one small blob share its bytes.
    small: HashMap<Digest, Weak<Vec<u8>>>,
    large: HashMap<Digest, (Stamp, Arc<[Digest]>)>,
}

/// Inode and change time: when either moves, a large blob is hashed again.
type Stamp = (u64, i64, i64);

/// An open blob that matched its digest.
pub struct Blob(Body);

enum Body {
    Small(Arc<Vec<u8>>),
    Large { chunks: Chunks, hashes: Arc<[Digest]>, last: Option<(u64, Vec<u8>)> },
}

struct Chunks {
    file: File,
    digest: Digest,
    size: u64,
}

impl BlobReader {
    pub fn new(blobs: Blobs) -> Self {
        Self { blobs, small: HashMap::new(), large: HashMap::new() }
    }

    pub fn open(&mut self, digest: Digest, size: u64) -> Result<Blob> {
        let file = self.blobs.open(&digest)?;
        let found = file.metadata().ok().filter(|found| found.len() == size);
        let found = found.ok_or(Error::DamagedBlob(digest))?;
        let chunks = Chunks { file, digest, size };
        if size <= CHUNK {
            let bytes = chunks.checked(0, &digest)?;
            let known = self.small.entry(digest).or_default();
            let shared = known.upgrade().unwrap_or_else(|| Arc::new(bytes));
            *known = Arc::downgrade(&shared);
            return Ok(Blob(Body::Small(shared)));
        }
        let stamp = (found.ino(), found.ctime(), found.ctime_nsec());
        let hashes = match self.large.get(&digest) {
            Some((known, hashes)) if *known == stamp => hashes.clone(),
            _ => chunks.hash_all()?,
        };
        self.large.insert(digest, (stamp, hashes.clone()));
        Ok(Blob(Body::Large { chunks, hashes, last: None }))
    }
}

impl Chunks {
    fn unchecked(&self, index: u64) -> Result<Vec<u8>> {
        let start = index * CHUNK;
        let mut bytes = vec![0; CHUNK.min(self.size - start) as usize];
        self.file.read_exact_at(&mut bytes, start).map_err(|_| Error::DamagedBlob(self.digest))?;
        Ok(bytes)
    }

    fn checked(&self, index: u64, hash: &Digest) -> Result<Vec<u8>> {
        let bytes = self.unchecked(index)?;
        (Digest::of(&bytes) == *hash).then_some(bytes).ok_or(Error::DamagedBlob(self.digest))
    }

    fn hash_all(&self) -> Result<Arc<[Digest]>> {
        let mut whole = Sha256::new();
        let mut hashes = Vec::new();
        for index in 0..self.size.div_ceil(CHUNK) {
            let bytes = self.unchecked(index)?;
            whole.update(&bytes);
            hashes.push(Digest::of(&bytes));
        }
        let intact = Digest(whole.finalize().into()) == self.digest;
        intact.then(|| hashes.into()).ok_or(Error::DamagedBlob(self.digest))
    }
}

impl Blob {
    /// Up to `length` bytes from `offset`; fewer only at the end.
    pub fn read_at(&mut self, offset: u64, length: usize) -> Result<Vec<u8>> {
        match &mut self.0 {
            Body::Small(bytes) => Ok(window(bytes, offset, length).to_vec()),
            Body::Large { chunks, hashes, last } => {
                let mut read = Vec::with_capacity(length);
                let mut at = offset;
                while read.len() < length && at < chunks.size {
                    let index = at / CHUNK;
                    let bytes = match last.take() {
                        Some((held, bytes)) if held == index => bytes,
                        _ => chunks.checked(index, &hashes[index as usize])?,
                    };
                    read.extend_from_slice(window(&bytes, at % CHUNK, length - read.len()));
                    at = offset + read.len() as u64;
                    *last = Some((index, bytes));
                }
                Ok(read)
            }
        }
    }
}

/// Bytes that are not from the store, read in the same way.
impl From<Arc<Vec<u8>>> for Blob {
    fn from(bytes: Arc<Vec<u8>>) -> Self {
        Self(Body::Small(bytes))
    }
}

fn window(bytes: &[u8], offset: u64, length: usize) -> &[u8] {
    let rest = &bytes[offset.min(bytes.len() as u64) as usize..];
    &rest[..length.min(rest.len())]
}
