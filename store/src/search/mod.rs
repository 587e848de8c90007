//! Ranks stored skills for a task, by an index that is kept between searches.
//!
//! ```text
//! store/search/DIGEST.segment    the terms of up to 4,096 versions
//! ```
//!
//! The index is a cache, which a search brings up to date. The versions that no segment has go into a
//! new one, and a segment that is mostly of old versions is removed. Processes need no lock among
//! themselves: a file appears whole, and a version that is in two is counted once.

mod segment;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use lockmount_evals::add_own_queries;
use lockmount_skill::rank::{self, Document, Hit, Index, Lengths, Query};
use lockmount_skill::{Digest, Frontmatter, SKILL_FILE, SkillName};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use self::segment::Segment;
use crate::error::IoContext;
use crate::{Blobs, Error, Progress, Result, Store, Version};

/// The most skills in one segment, which bounds the memory that indexing takes.
const SEGMENT_SKILLS: usize = 4096;

/// How many segments of under a quarter of that size there may be, before they are made anew as one.
const MAX_SMALL_SEGMENTS: usize = 16;

/// A version to rank, under the name that it goes by.
#[derive(Clone, Debug)]
pub struct Searched {
    /// The name.
    pub name: SkillName,
    /// The version.
    pub digest: Digest,
}

/// What the index knows a [`Searched`] by.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Key(u64);

impl Searched {
    fn key(&self) -> Key {
        let of_name = XxHash3_64::oneshot(self.name.as_str().as_bytes());
        Key(XxHash3_64::oneshot_with_seed(of_name, self.digest.as_bytes()))
    }

    /// Reads the version's `SKILL.md` and its own queries. A `SKILL.md` whose frontmatter cannot be
    /// parsed is all body.
    fn read(&self, blobs: &Blobs) -> Result<Frontmatter> {
        let manifest = blobs.read_manifest(&self.digest)?;
        let read = |path: &str| {
            let file = manifest.files().iter().find(|file| file.path.as_str() == path);
            blobs.read(&file.ok_or(Error::MissingVersion(self.digest))?.sha256)
        };
        let bytes = read(SKILL_FILE)?;
        let mut text = Frontmatter::parse(&bytes, self.name.as_str())
            .unwrap_or_else(|problem| Frontmatter::absent(&bytes, self.name.clone(), problem));
        let files = manifest.files().iter().map(|file| (file.path.as_str(), file.size));
        add_own_queries(&mut text, self.name.as_str(), files, |path| read(path).ok());
        Ok(text)
    }
}

/// What a search has found.
#[derive(Debug)]
pub struct Found<T> {
    /// The best skills, the best first, each with its score.
    pub best: Vec<(T, f64)>,
    /// How many skills were searched.
    pub searched: usize,
    /// The skills that were left out, because their files cannot be read.
    pub unreadable: Vec<(SkillName, Error)>,
}

/// Ranks one version of each skill in the store: its latest allowed one, or else its latest candidate.
pub fn whole_store(
    store: &Store,
    query: &Query,
    limit: usize,
    progress: Progress,
) -> Result<Found<Version>> {
    let _lease = store.locks().lease()?;
    let (rows, skills): (Vec<i64>, Vec<Searched>) = store.registry.searched()?.into_iter().unzip();
    let mut shelf = Shelf::open(store, &skills)?;
    shelf.drop_outdated();
    let Found { best, searched, unreadable } = shelf.search(query, limit, progress)?;
    let mut versions = Vec::new();
    for (position, score) in best {
        versions.push((store.registry.searched_version(rows[position])?, score));
    }
    Ok(Found { best: versions, searched, unreadable })
}

/// Ranks some stored versions, and gives each by its position in `skills`.
pub fn among(
    store: &Store,
    skills: &[Searched],
    query: &Query,
    limit: usize,
    progress: Progress,
) -> Result<Found<usize>> {
    let _lease = store.locks().lease()?;
    Shelf::open(store, skills)?.search(query, limit, progress)
}

/// Removes the index, which has hashes of the words of versions that may have been purged.
pub(crate) fn erase(store: &Store) -> Result<()> {
    let folder = folder(store);
    match fs::remove_dir_all(&folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.doing("remove", &folder),
    }
}

fn folder(store: &Store) -> PathBuf {
    store.home().join("store/search")
}

/// The segments of the index, and the skills that one search is among.
struct Shelf<'a> {
    blobs: &'a Blobs,
    folder: PathBuf,
    skills: &'a [Searched],
    /// The position of each skill. Of identical copies, the first counts.
    positions: HashMap<Key, usize>,
    segments: Vec<Segment>,
}

impl<'a> Shelf<'a> {
    /// Opens the segments, and removes those that are damaged, and the small ones if they are many.
    fn open(store: &'a Store, skills: &'a [Searched]) -> Result<Self> {
        let folder = folder(store);
        fs::create_dir_all(&folder).doing("create", &folder)?;
        let mut segments = Vec::new();
        for entry in fs::read_dir(&folder).doing("read", &folder)? {
            let path = entry.doing("read", &folder)?.path();
            if path.extension().is_some_and(|extension| extension == segment::EXTENSION) {
                match Segment::open(path.clone()) {
                    Some(segment) => segments.push(segment),
                    None => discard(&path),
                }
            }
        }
        let positions =
            skills.iter().enumerate().rev().map(|(at, skill)| (skill.key(), at)).collect();
        let mut shelf = Self { blobs: store.blobs(), folder, skills, positions, segments };
        let is_small = |segment: &Segment| segment.skills().len() < SEGMENT_SKILLS / 4;
        if shelf.segments.iter().filter(|segment| is_small(segment)).count() > MAX_SMALL_SEGMENTS {
            shelf
                .segments
                .extract_if(.., |segment| is_small(segment))
                .for_each(|small| discard(&small.path));
        }
        Ok(shelf)
    }

    /// Removes the segments of whose versions fewer than half are among the skills.
    fn drop_outdated(&mut self) {
        let is_outdated = |segment: &mut Segment| {
            let all = segment.skills();
            2 * all.iter().filter(|(key, _)| self.positions.contains_key(key)).count() < all.len()
        };
        self.segments.extract_if(.., is_outdated).for_each(|outdated| discard(&outdated.path));
    }

    fn search(mut self, query: &Query, limit: usize, progress: Progress) -> Result<Found<usize>> {
        let unreadable = self.index_missing(progress)?;
        let mut lengths = vec![Lengths::default(); self.skills.len()];
        let mut unplaced = self.positions;
        // Each segment that takes part, with the position in this search of each of its skills that does.
        let mut placed = Vec::new();
        for segment in &self.segments {
            let place = |(key, own_lengths): &(Key, Lengths)| {
                let position = unplaced.remove(key)?;
                lengths[position] = *own_lengths;
                Some(position)
            };
            let places: Vec<_> = segment.skills().iter().map(place).collect();
            if places.iter().any(Option::is_some) {
                placed.push((segment, places));
            }
        }
        let counts = |term| {
            let mut counts = Vec::new();
            for (segment, places) in &placed {
                for posting in segment.postings(term)? {
                    let position = places.get(posting.position()).copied().flatten();
                    counts.extend(position.map(|position| (position, posting.count())));
                }
            }
            Ok::<_, Error>(counts)
        };
        let hits = rank::rank(query, &lengths, counts)?.into_iter().take(limit);
        let best = hits.map(|Hit { position, score }| (position, score)).collect();
        Ok(Found { best, searched: self.skills.len(), unreadable })
    }

    /// Writes segments for the skills that none has, and returns those that cannot be read.
    fn index_missing(&mut self, progress: Progress) -> Result<Vec<(SkillName, Error)>> {
        let mut missing = self.positions.clone();
        for (key, _) in self.segments.iter().flat_map(Segment::skills) {
            missing.remove(key);
        }
        let mut missing: Vec<usize> = missing.into_values().collect();
        missing.sort_unstable();

        let mut unreadable = Vec::new();
        for (round, positions) in missing.chunks(SEGMENT_SKILLS).enumerate() {
            progress(round * SEGMENT_SKILLS, missing.len());
            let skills = positions.par_iter().map(|&position| &self.skills[position]);
            let results: Vec<_> = skills.map(|skill| (skill, skill.read(self.blobs))).collect();
            let mut keys = Vec::new();
            let mut texts = Vec::new();
            for (skill, result) in results {
                match result {
                    Ok(text) => {
                        keys.push(skill.key());
                        texts.push((skill.name.as_str(), text));
                    }
                    Err(error) => unreadable.push((skill.name.clone(), error)),
                }
            }
            if !keys.is_empty() {
                let index = Index::of(texts.iter().map(|(name, text)| Document::of(name, text)));
                self.segments.push(Segment::write(&self.folder, &keys, &index)?);
            }
        }
        Ok(unreadable)
    }
}

/// Removes a segment's file. One that stays does no harm, and another search may have removed it first.
fn discard(path: &Path) {
    let _ = fs::remove_file(path);
}
