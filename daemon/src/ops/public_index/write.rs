//! Writes a public index's files, and reads an earlier build's back.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use lockmount_skill::Digest;
use lockmount_skill::rank::{Document, Index, Lengths, Posting};
use lockmount_store::statement::{self, Kind};
use lockmount_store::{Store, Timestamp, save};

use super::format::{
    ENTRIES_PER_PART, Entry, FORMAT, Head, PARTS_FOLDER, POSTINGS_PER_PART, Packs, Part,
};
use super::reader::{PublicIndex, remove_unused_parts};
use crate::error::{Result, ResultExt};
use crate::home::indexes::HEAD_FILE;

/// All that an index holds.
#[derive(Default)]
pub(super) struct Contents {
    pub entries: BTreeMap<Digest, Entry>,
    /// The terms of each entry, and perhaps of others.
    pub terms: BTreeMap<Digest, Terms>,
    pub packs: Packs,
    /// See [`Head::withdrawn`].
    pub withdrawn: Packs,
}

/// What the ranker knows of one skill. The positions in its postings mean nothing.
#[derive(Default)]
pub(super) struct Terms {
    lengths: Lengths,
    postings: Vec<Posting>,
}

impl Terms {
    pub fn of(document: Document) -> Self {
        let Index { lengths, postings } = Index::of([document]);
        Self { lengths: lengths[0], postings }
    }
}

impl Contents {
    /// Reads all of an earlier build. It gives no terms if those are another ranker's.
    pub fn of(index: &PublicIndex) -> Result<Self> {
        let entries = index.entries(|_| true)?;
        let mut terms = Vec::new();
        if index.head.ranker == Index::FORMAT {
            let lengths: Vec<Lengths> = index.json(&index.head.lengths)?;
            terms
                .extend(lengths.into_iter().map(|lengths| Terms { lengths, postings: Vec::new() }));
            for (_, part) in &index.head.postings {
                for posting in index.postings_in(part)? {
                    if let Some(terms) = terms.get_mut(posting.position()) {
                        terms.postings.push(posting);
                    }
                }
            }
        }
        Ok(Self {
            terms: entries.iter().map(|entry| entry.digest).zip(terms).collect(),
            entries: entries.into_iter().map(|entry| (entry.digest, entry)).collect(),
            packs: index.json(&index.head.packs)?,
            withdrawn: index.head.withdrawn.clone(),
        })
    }

    /// Writes the parts, and then replaces the head, so that a reader gets one build or the other.
    /// The parts of the `earlier` head stay, for a reader who has just fetched it.
    pub fn write(mut self, store: &Store, folder: &Path, earlier: Option<&Head>) -> Result<()> {
        let parts = folder.join(PARTS_FOLDER);
        fs::create_dir_all(&parts).with_context(|| format!("cannot make {}", parts.display()))?;
        let Index { lengths, postings } = self.take_terms();
        let mut head = Head {
            format: FORMAT,
            built: Timestamp::now(),
            ranker: Index::FORMAT,
            size: self.entries.len(),
            entries: Vec::new(),
            postings: Vec::new(),
            lengths: write_part(&parts, &serde_json::to_vec(&lengths)?)?,
            packs: write_part(&parts, &serde_json::to_vec(&self.packs)?)?,
            withdrawn: self.withdrawn,
        };
        for entries in Vec::from_iter(self.entries.values()).chunks(ENTRIES_PER_PART) {
            let mut bytes = Vec::new();
            for entry in entries {
                serde_json::to_writer(&mut bytes, entry)?;
                bytes.push(b'\n');
            }
            head.entries.push((entries[0].digest, write_part(&parts, &bytes)?));
        }
        for postings in postings.chunks(POSTINGS_PER_PART) {
            let bytes: Vec<_> = postings.iter().flat_map(|one| one.0.to_le_bytes()).collect();
            head.postings.push((postings[0], write_part(&parts, &bytes)?));
        }
        head.ensure_sound().context("no reader would accept the index")?;

        let path = folder.join(HEAD_FILE);
        let file = statement::sign(store, Kind::PublicIndex, &head)?;
        save(&path, file).with_context(|| format!("cannot write {}", path.display()))?;
        remove_unused_parts(&parts, &[&head, earlier.unwrap_or(&head)]);
        Ok(())
    }

    /// Joins the entries' terms, in the entries' order. One that has none is known by its description.
    fn take_terms(&mut self) -> Index {
        let mut index = Index::default();
        for (position, Entry { digest, name, description, .. }) in self.entries.values().enumerate()
        {
            let summary = || Terms::of(Document { name: name.as_str(), description, body: "" });
            let Terms { lengths, postings } = self.terms.remove(digest).unwrap_or_else(summary);
            index.lengths.push(lengths);
            index.postings.extend(postings.into_iter().map(|one| one.moved_to(position)));
        }
        index.postings.sort_unstable();
        index
    }
}

fn write_part(folder: &Path, bytes: &[u8]) -> Result<Part> {
    let hash = Digest::of(bytes);
    let path = folder.join(hash.hex());
    if !fs::read(&path).is_ok_and(|written| written == bytes) {
        save(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(Part { hash, bytes: bytes.len() as u64 })
}
