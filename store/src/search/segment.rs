//! One file of the search index, which is never changed once it is written.
//!
//! ```text
//! 8 bytes     the length of the header
//! header      a `Header`, in postcard
//! postings    8 bytes each, sorted
//! ```
//!
//! A search reads the header, and then only the blocks that can have its terms.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use lockmount_skill::Digest;
use lockmount_skill::rank::{Index, Lengths, Posting, Term, postings_of};
use serde::{Deserialize, Serialize};

use super::Key;
use crate::error::IoContext;
use crate::{Result, save};

/// The extension of a segment's file.
pub(super) const EXTENSION: &str = "segment";

/// How many postings a block has.
const BLOCK: usize = 512;

const NUMBER_BYTES: usize = size_of::<u64>();

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    /// Each skill, in the order of its position.
    skills: Vec<(Key, Lengths)>,
    /// How many postings there are.
    postings: usize,
    /// The first posting of each block.
    block_starts: Vec<Posting>,
}

/// An open segment.
pub(super) struct Segment {
    pub path: PathBuf,
    file: File,
    header: Header,
    /// Where the postings begin.
    offset: u64,
}

impl Segment {
    /// Writes the `index` of the skills that have `keys` to a new file in `folder`.
    pub fn write(folder: &Path, keys: &[Key], index: &Index) -> Result<Self> {
        let header = Header {
            format: Index::FORMAT,
            skills: keys.iter().copied().zip(index.lengths.iter().copied()).collect(),
            postings: index.postings.len(),
            block_starts: index.postings.iter().step_by(BLOCK).copied().collect(),
        };
        let encoded =
            postcard::to_stdvec(&header).map_err(io::Error::other).doing("write", folder)?;
        let path = folder.join(Digest::of(&encoded).hex()).with_extension(EXTENSION);
        let mut bytes = [&(encoded.len() as u64).to_le_bytes(), &encoded[..]].concat();
        let offset = bytes.len() as u64;
        for posting in &index.postings {
            bytes.extend_from_slice(&posting.0.to_le_bytes());
        }
        save(&path, bytes).doing("write", &path)?;
        Ok(Self { file: File::open(&path).doing("read", &path)?, path, header, offset })
    }

    /// Opens a segment, or returns `None` if it is damaged or has another format.
    pub fn open(path: PathBuf) -> Option<Self> {
        let mut file = File::open(&path).ok()?;
        let mut length = [0; NUMBER_BYTES];
        file.read_exact(&mut length).ok()?;
        let mut encoded = Vec::new();
        (&file).take(u64::from_le_bytes(length)).read_to_end(&mut encoded).ok()?;
        let header: Header = postcard::from_bytes(&encoded).ok()?;
        let offset = (NUMBER_BYTES + encoded.len()) as u64;
        let postings_bytes = file.metadata().ok()?.len().checked_sub(offset)?;
        let is_sound = header.format == Index::FORMAT
            && *path.file_stem()? == *Digest::of(&encoded).hex()
            && header.postings.checked_mul(NUMBER_BYTES)? as u64 == postings_bytes;
        is_sound.then_some(Self { path, file, header, offset })
    }

    /// Lists its skills, in the order of their positions.
    pub fn skills(&self) -> &[(Key, Lengths)] {
        &self.header.skills
    }

    /// Reads the postings of `term`.
    pub fn postings(&self, term: Term) -> Result<Vec<Posting>> {
        let starts = &self.header.block_starts;
        // The term may begin within the block before the first that starts with it.
        let first_block = starts.partition_point(|start| start.term() < term).saturating_sub(1);
        let end_block = starts.partition_point(|start| start.term() <= term);
        let start = first_block * BLOCK;
        let end = (end_block * BLOCK).min(self.header.postings);
        let mut bytes = vec![0; end.saturating_sub(start) * NUMBER_BYTES];
        let offset = self.offset + (start * NUMBER_BYTES) as u64;
        self.file.read_exact_at(&mut bytes, offset).doing("read", &self.path)?;
        let (numbers, _) = bytes.as_chunks();
        let read: Vec<_> =
            numbers.iter().map(|number| Posting(u64::from_le_bytes(*number))).collect();
        Ok(postings_of(&read, term).to_vec())
    }
}
