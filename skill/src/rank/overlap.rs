//! Finds descriptions that are so alike that a model can hardly choose between their skills.
//!
//! Two descriptions overlap if the words that they share are 70% of all their words together.
//!
//! The search finds every such pair without comparing them all. Each description's words are
//! sorted with the rarest first. Two descriptions that overlap then share a word near the start of
//! both, so only those first words are indexed, and words that most descriptions have are seldom
//! looked up.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use super::words::{Splitter, Word};

/// The percentage of their words that two descriptions must have in common to overlap.
const MIN_SHARED_PERCENT: usize = 70;

/// An index of descriptions, each of which is known by its position in the list that was given.
pub struct Overlaps {
    descriptions: Vec<Words>,
    /// For each word's rank, the descriptions that have the word near their start, in order.
    by_word: Vec<BTreeMap<Placement, Vec<usize>>>,
}

/// The distinct words of one description.
struct Words {
    /// Each word's rank among all words, where the rarest has 0. They are sorted.
    ranks: Vec<usize>,
    /// One bit for each rank, modulo 128. Each bit in which two sketches differ stands for a word
    /// that only one of the descriptions has, which rules most pairs out at once.
    sketch: u128,
}

/// Where a word stands in a description.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Placement {
    /// How many words the description has.
    words: usize,
    /// How many of them are this word or come after it.
    remaining: usize,
}

impl Overlaps {
    /// Indexes `descriptions`.
    pub fn of<'a>(descriptions: impl IntoIterator<Item = &'a str>) -> Self {
        let mut splitter = Splitter::default();
        let split: Vec<_> =
            descriptions.into_iter().map(|text| distinct_words(&mut splitter, text)).collect();
        let ranks = rank_by_rarity(&split);
        let descriptions: Vec<_> = split
            .iter()
            .map(|words| Words::new(words.iter().map(|word| ranks[word]).collect()))
            .collect();
        let mut by_word = vec![BTreeMap::<_, Vec<_>>::new(); ranks.len()];
        for (position, words) in descriptions.iter().enumerate() {
            for (rank, placement) in words.rarest() {
                by_word[rank].entry(placement).or_default().push(position);
            }
        }
        Self { descriptions, by_word }
    }

    /// Lists the first `limit` descriptions that overlap the one at `position`, among those at the
    /// positions in `among`. A description overlaps itself, unless it has no word.
    pub fn first(&self, position: usize, among: Range<usize>, limit: usize) -> Vec<usize> {
        let own = &self.descriptions[position];
        let mut found = BTreeSet::new();
        for (rank, own_placement) in own.rarest() {
            for (placement, others) in &self.by_word[rank] {
                // If this is the first word that both have, they share at most the words after it.
                let most_shared = own_placement.remaining.min(placement.remaining);
                if !is_enough(most_shared, own_placement.words + placement.words) {
                    continue;
                }
                let start = others.partition_point(|other| *other < among.start);
                let end = others.partition_point(|other| *other < among.end).max(start);
                let others = others[start..end].iter().copied();
                found.extend(
                    others.filter(|other| own.overlaps(&self.descriptions[*other])).take(limit),
                );
            }
        }
        found.into_iter().take(limit).collect()
    }
}

impl Words {
    fn new(mut ranks: Vec<usize>) -> Self {
        ranks.sort_unstable();
        let sketch = ranks.iter().fold(0, |sketch, rank| sketch | 1 << (rank % 128));
        Self { ranks, sketch }
    }

    /// Lists the first words, of which any overlapping description has at least one.
    fn rarest(&self) -> impl Iterator<Item = (usize, Placement)> {
        let words = self.ranks.len();
        let placements = (1..=words).rev().map(move |remaining| Placement { words, remaining });
        self.ranks.iter().copied().zip(placements).take_while(move |(_, placement)| {
            placement.remaining * 100 >= words * MIN_SHARED_PERCENT
        })
    }

    fn overlaps(&self, other: &Self) -> bool {
        let total = self.ranks.len() + other.ranks.len();
        let least_unshared = (self.sketch ^ other.sketch).count_ones() as usize;
        is_enough((total - least_unshared) / 2, total) && is_enough(self.shared_with(other), total)
    }

    fn shared_with(&self, other: &Self) -> usize {
        let mut own_at = 0;
        let mut other_at = 0;
        let mut shared = 0;
        while own_at < self.ranks.len() && other_at < other.ranks.len() {
            match self.ranks[own_at].cmp(&other.ranks[other_at]) {
                Ordering::Less => own_at += 1,
                Ordering::Greater => other_at += 1,
                Ordering::Equal => {
                    shared += 1;
                    own_at += 1;
                    other_at += 1;
                }
            }
        }
        shared
    }
}

/// Returns whether two descriptions overlap if they have `shared` words in common, and their two
/// counts of words add up to `total`.
fn is_enough(shared: usize, total: usize) -> bool {
    shared > 0 && shared * 100 >= (total - shared) * MIN_SHARED_PERCENT
}

fn distinct_words(splitter: &mut Splitter, description: &str) -> BTreeSet<Word> {
    splitter.words(description, usize::MAX).into_iter().collect()
}

/// Numbers all words from 0, starting with the one that the fewest descriptions have.
fn rank_by_rarity(descriptions: &[BTreeSet<Word>]) -> HashMap<Word, usize> {
    let mut counts = HashMap::<Word, usize>::new();
    for word in descriptions.iter().flatten() {
        *counts.entry(*word).or_default() += 1;
    }
    let mut words: Vec<_> = counts.into_iter().collect();
    words.sort_unstable_by_key(|&(word, count)| (count, word));
    words.into_iter().enumerate().map(|(rank, (word, _))| (word, rank)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn overlap_by_definition(left: &str, right: &str) -> bool {
        let left = distinct_words(&mut Splitter::default(), left);
        let right = distinct_words(&mut Splitter::default(), right);
        let in_both = left.intersection(&right).count();
        in_both > 0 && in_both as f64 >= 0.7 * left.union(&right).count() as f64
    }

    #[test]
    fn a_template_that_falls_just_short_leaves_nothing_to_compare() {
        let template: String = (0..20).map(|word| format!("common{word} ")).collect();
        let descriptions: Vec<_> =
            (0..50).map(|own| format!("{template} a{own} b{own} c{own} d{own} e{own}")).collect();
        let overlaps = Overlaps::of(descriptions.iter().map(String::as_str));
        assert_eq!(overlaps.first(7, 0..50, 50), [7]);
        for (placement, others) in overlaps.by_word.iter().flatten() {
            assert!(others.len() == 1 || !is_enough(placement.remaining, 2 * placement.words));
        }
    }

    proptest! {
        #[test]
        fn the_index_finds_what_comparing_every_pair_finds(
            descriptions in prop::collection::vec("([a-j] ){0,20}([k-z]{2} ){0,2}", 1..30),
            start in 0..10_usize,
            end in 0..30_usize,
            limit in 1..6_usize,
        ) {
            let overlaps = Overlaps::of(descriptions.iter().map(String::as_str));
            for (position, own) in descriptions.iter().enumerate() {
                let expected: Vec<_> = (start..end.min(descriptions.len()))
                    .filter(|other| overlap_by_definition(own, &descriptions[*other]))
                    .take(limit)
                    .collect();
                prop_assert_eq!(overlaps.first(position, start..end, limit), expected);
            }
        }
    }
}
