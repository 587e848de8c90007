//! Counts the terms of skills' texts, in a form that can be searched where it lies.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::words::{Splitter, Word};
use super::{Hit, Query, rank};
use crate::Frontmatter;

/// How many words of a field count.
pub(super) const MAX_WORDS: usize = 10_000;

/// Among how many of a field's first words pairs count. Most pairs are in one skill alone, so they are
/// most of an index.
const MAX_PAIRED_WORDS: usize = 1000;

const COUNT_BITS: u32 = 5;
const POSITION_BITS: u32 = 19;

/// What is ranked of one skill.
#[derive(Clone, Copy, Debug)]
pub struct Document<'a> {
    /// The skill's name.
    pub name: &'a str,
    /// Its description.
    pub description: &'a str,
    /// The rest of its `SKILL.md`.
    pub body: &'a str,
}

impl<'a> Document<'a> {
    /// Takes the texts of a skill that goes by `name`.
    pub fn of(name: &'a str, text: &'a Frontmatter) -> Self {
        Self { name, description: &text.description, body: &text.body }
    }
}

/// A part of a skill that is scored by itself.
#[derive(Clone, Copy, Debug)]
pub(super) enum Field {
    /// The name, twice, and the description.
    Summary,
    Body,
}

impl Field {
    pub const ALL: [Self; 2] = [Self::Summary, Self::Body];
}

/// How many words each of a skill's fields has.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Lengths([u32; 2]);

impl Lengths {
    pub(super) fn of(self, field: Field) -> f64 {
        self.0[field as usize].into()
    }
}

/// A word or a pair of neighbouring words, in one field. It is the first 40 bits of their hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(u64);

impl Term {
    pub(super) fn new(field: Field, words: &[Word]) -> Self {
        let mix =
            |seed, Word(word): &Word| XxHash3_64::oneshot_with_seed(seed, &word.to_le_bytes());
        Self(words.iter().fold(field as u64, mix) >> (POSITION_BITS + COUNT_BITS))
    }
}

/// How often one skill has one term.
///
/// ```text
/// 40 bits: the term    19 bits: the skill's position    5 bits: the count, up to 31
/// ```
///
/// So in the order of their numbers, all postings of a term stand together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Posting(pub u64);

impl Posting {
    fn new(Term(term): Term, position: usize, count: usize) -> Self {
        let count = count.min((1 << COUNT_BITS) - 1);
        Self((((term << POSITION_BITS) | position as u64) << COUNT_BITS) | count as u64)
    }

    /// Returns the same posting for a skill at another position, below [`Index::MAX_SKILLS`].
    #[must_use]
    pub fn moved_to(self, position: usize) -> Self {
        Self::new(self.term(), position, self.count().into())
    }

    /// Returns the term.
    pub fn term(self) -> Term {
        Term(self.0 >> (POSITION_BITS + COUNT_BITS))
    }

    /// Returns the skill's position in its index.
    pub fn position(self) -> usize {
        ((self.0 >> COUNT_BITS) & ((1 << POSITION_BITS) - 1)) as usize
    }

    /// Returns how often the skill has the term.
    pub fn count(self) -> u8 {
        (self.0 & ((1 << COUNT_BITS) - 1)) as u8
    }
}

/// The terms of some skills, each of which is known by its position in the list that was given.
#[derive(Clone, Debug, Default)]
pub struct Index {
    /// The lengths of each skill.
    pub lengths: Vec<Lengths>,
    /// The postings, sorted.
    pub postings: Vec<Posting>,
}

impl Index {
    /// The most skills that one index has.
    pub const MAX_SKILLS: usize = 1 << POSITION_BITS;

    /// Raised whenever the same text would give other postings, so that a kept index is made anew.
    pub const FORMAT: u32 = 1;

    /// Indexes the first [`Self::MAX_SKILLS`] of `documents`.
    pub fn of<'a>(documents: impl IntoIterator<Item = Document<'a>>) -> Self {
        let mut splitter = Splitter::default();
        let mut index = Self::default();
        for Document { name, description, body } in documents.into_iter().take(Self::MAX_SKILLS) {
            let position = index.lengths.len();
            let summary = format!("{name} {name} {description}");
            let length = |(field, text): (Field, &str)| {
                let words = splitter.words(text, MAX_WORDS);
                index.add(position, field, &words);
                words.len() as u32
            };
            let lengths = [(Field::Summary, summary.as_str()), (Field::Body, body)].map(length);
            index.lengths.push(Lengths(lengths));
        }
        index.postings.sort_unstable();
        index
    }

    fn add(&mut self, position: usize, field: Field, words: &[Word]) {
        let pairs = words.windows(2).take(MAX_PAIRED_WORDS);
        let mut terms: Vec<_> =
            words.chunks(1).chain(pairs).map(|run| Term::new(field, run)).collect();
        terms.sort_unstable();
        let same_terms = terms.chunk_by(PartialEq::eq);
        self.postings.extend(same_terms.map(|same| Posting::new(same[0], position, same.len())));
    }

    /// Lists the skills that have any term of `query`, the best first.
    pub fn search(&self, query: &Query) -> Vec<Hit> {
        let counts = |term| {
            let found = postings_of(&self.postings, term).iter();
            Ok::<_, std::convert::Infallible>(
                found.map(|one| (one.position(), one.count())).collect(),
            )
        };
        let Ok(hits) = rank(query, &self.lengths, counts);
        hits
    }
}

/// Returns those of some sorted `postings` that are of `term`.
pub fn postings_of(postings: &[Posting], term: Term) -> &[Posting] {
    let start = postings.partition_point(|posting| posting.term() < term);
    let end = postings.partition_point(|posting| posting.term() <= term);
    // Postings from a damaged file may be out of order.
    postings.get(start..end).unwrap_or_default()
}
