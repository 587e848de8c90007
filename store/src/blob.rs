//! Reads blobs so that the bytes returned are the bytes that were hashed.
//!
//! A blob is hashed whole at its first open, which also yields a hash for each chunk. Every chunk
//! that is read from it later is checked against that. The chunks' hashes are never stored, so
//! they can be BLAKE3, which is several times as fast.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use blake3::Hash;
use lockmount_skill::Digest;
use sha2::{Digest as _, Sha256};

use crate::{Blobs, Error, Result};

const CHUNK: u64 = 128 * 1024;

/// Opens blobs, and remembers enough to make the next open cheap.
pub struct BlobReader {
    blobs: Blobs,
    known: HashMap<Digest, (Stamp, Arc<[Hash]>)>,
}

/// A blob's inode and change time. When either moves, the blob is hashed whole again.
type Stamp = (u64, i64, i64);

/// A chunk's index and its bytes.
type Chunk = (u64, Vec<u8>);

/// An open blob that matched its digest.
pub struct Blob(Body);

enum Body {
    /// Bytes that lockmount has made, and holds in memory.
    Made(Vec<u8>),
    /// A file of the store, with the chunk that was read `last`.
    Stored { chunks: Chunks, hashes: Arc<[Hash]>, last: Option<Chunk> },
}

struct Chunks {
    file: File,
    digest: Digest,
    size: u64,
}

impl BlobReader {
    /// Makes a reader that has opened nothing yet.
    pub fn new(blobs: Blobs) -> Self {
        Self { blobs, known: HashMap::new() }
    }

    /// Opens a blob, which must have the `size` that its manifest gives and match its `digest`.
    pub fn open(&mut self, digest: Digest, size: u64) -> Result<Blob> {
        let (file, found) = self.blobs.open(&digest)?;
        if found.len() != size {
            return Err(Error::DamagedBlob(digest));
        }
        let chunks = Chunks { file, digest, size };
        let stamp = (found.ino(), found.ctime(), found.ctime_nsec());
        let (hashes, last) = match self.known.get(&digest) {
            Some((known, hashes)) if *known == stamp => (hashes.clone(), None),
            _ => chunks.hash_all()?,
        };
        self.known.insert(digest, (stamp, hashes.clone()));
        Ok(Blob(Body::Stored { chunks, hashes, last }))
    }
}

impl Chunks {
    fn unchecked(&self, index: u64) -> Result<Vec<u8>> {
        let start = index * CHUNK;
        let length = CHUNK.min(self.size - start) as usize;
        // Buffers come in few sizes. Otherwise the gaps that closed files leave in the heap would
        // fit no later buffer, and the heap would grow.
        let mut bytes = Vec::with_capacity(length.next_power_of_two());
        bytes.resize(length, 0);
        self.file.read_exact_at(&mut bytes, start).map_err(|_| Error::DamagedBlob(self.digest))?;
        Ok(bytes)
    }

    fn checked(&self, index: u64, hash: &Hash) -> Result<Vec<u8>> {
        let bytes = self.unchecked(index)?;
        (blake3::hash(&bytes) == *hash).then_some(bytes).ok_or(Error::DamagedBlob(self.digest))
    }

    /// Checks the whole blob, and returns the hash of each chunk. It also returns the first chunk,
    /// which most readers want next and most files fit in.
    fn hash_all(&self) -> Result<(Arc<[Hash]>, Option<Chunk>)> {
        let mut whole = Sha256::new();
        let mut hashes = Vec::new();
        let mut first = None;
        for index in 0..self.size.div_ceil(CHUNK) {
            let bytes = self.unchecked(index)?;
            whole.update(&bytes);
            hashes.push(blake3::hash(&bytes));
            first.get_or_insert((index, bytes));
        }
        let intact = Digest::from(<[u8; 32]>::from(whole.finalize())) == self.digest;
        intact.then(|| (hashes.into(), first)).ok_or(Error::DamagedBlob(self.digest))
    }
}

impl Blob {
    /// Reads `length` bytes from `offset`, or fewer at the end of the blob.
    pub fn read_at(&mut self, offset: u64, length: usize) -> Result<Vec<u8>> {
        match &mut self.0 {
            Body::Made(bytes) => Ok(window(bytes, offset, length).to_vec()),
            Body::Stored { chunks, hashes, last } => {
                let mut read = Vec::with_capacity(length.min(chunks.size as usize));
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

/// Lets bytes that are not from the store be read in the same way.
impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Body::Made(bytes))
    }
}

fn window(bytes: &[u8], offset: u64, length: usize) -> &[u8] {
    let rest = &bytes[offset.min(bytes.len() as u64) as usize..];
    &rest[..length.min(rest.len())]
}
