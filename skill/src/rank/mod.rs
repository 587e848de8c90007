//! Ranks skills by how well they suit a task, with no model.
//!
//! A skill's score is the sum of two BM25 scores, one for its name and description and one for its
//! body. Both use BM25's usual constants, so that nothing is fitted to one collection of skills. Two
//! words that stand side by side in both the task and the skill count once more, at half the weight.
//! Such pairs also stand for the words of Chinese or Japanese, where each character is a word here.
//!
//! [`Overlaps`] finds descriptions that compete with each other, by the same words.

mod index;
mod overlap;
mod words;

use std::collections::{BTreeMap, HashSet};

use self::index::Field;
pub use self::index::{Document, Index, Lengths, Posting, Term, postings_of};
pub use self::overlap::Overlaps;
use self::words::{Splitter, Word};

/// BM25's `k1`, which says how soon more repeats of a term stop counting.
const SATURATION: f64 = 1.2;

/// BM25's `b`, which says how much a long text is marked down.
const LENGTH_WEIGHT: f64 = 0.75;

/// How much a pair of words counts, beside a single word.
const PAIR_WEIGHT: f64 = 0.5;

/// The words of a task.
#[derive(Clone, Debug)]
pub struct Query {
    /// Each word and each pair, with its weight.
    runs: Vec<(Vec<Word>, f64)>,
}

impl Query {
    /// How many words of a task count.
    pub const MAX_WORDS: usize = 500;

    /// Takes the words of `task`. One that it repeats counts for a little more.
    pub fn new(task: &str) -> Self {
        let words = Splitter::default().words(task, Self::MAX_WORDS);
        let mut counts = BTreeMap::<&[Word], f64>::new();
        for run in words.chunks(1).chain(words.windows(2)) {
            *counts.entry(run).or_default() += 1.0;
        }
        let weighed = counts.into_iter().map(|(run, count)| {
            let weight = if run.len() == 1 { 1.0 } else { PAIR_WEIGHT };
            (run.to_vec(), weight * (1.0 + count.ln()))
        });
        Self { runs: weighed.collect() }
    }

    /// Returns whether the task has no word that counts.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }
}

/// Lists the words of `task` that `text` has too, in any form. Each is spelt as the task has it first.
pub fn shared_words<'a>(task: &'a str, text: &str) -> Vec<&'a str> {
    let mut splitter = Splitter::default();
    let counted = splitter.words(task, Query::MAX_WORDS);
    let mut shared: HashSet<Word> = splitter.words(text, index::MAX_WORDS).into_iter().collect();
    shared.retain(|word| counted.contains(word));
    let is_new = |spelling: &&str| {
        let before = shared.len();
        for word in splitter.words(spelling, Query::MAX_WORDS) {
            shared.remove(&word);
        }
        shared.len() < before
    };
    task.split(|letter: char| !letter.is_alphanumeric()).filter(is_new).collect()
}

/// A skill that suits a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// The skill's position among those that were ranked.
    pub position: usize,
    /// Its score, which can be compared only with others of the same search.
    pub score: f64,
}

/// Lists the skills that have any term of `query`, the best first, and equals in their own order.
///
/// `lengths` has an item for each skill. `counts` lists the positions of those that have a term, each
/// with how often it does.
pub fn rank<E>(
    query: &Query,
    lengths: &[Lengths],
    mut counts: impl FnMut(Term) -> Result<Vec<(usize, u8)>, E>,
) -> Result<Vec<Hit>, E> {
    let skills = lengths.len() as f64;
    let mut scores = vec![0.0; lengths.len()];
    for field in Field::ALL {
        let total_length: f64 = lengths.iter().map(|length| length.of(field)).sum();
        let mean_length = total_length.max(1.0) / skills;
        for (run, weight) in &query.runs {
            let counts = counts(Term::new(field, run))?;
            let having = counts.len() as f64;
            let rarity = (1.0 + (skills - having + 0.5) / (having + 0.5)).ln();
            for (position, count) in counts {
                let relative_length = lengths[position].of(field) / mean_length;
                let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * relative_length);
                let count = f64::from(count);
                scores[position] += weight * rarity * count / (count + damping);
            }
        }
    }
    let hits = scores.into_iter().enumerate().map(|(position, score)| Hit { position, score });
    let mut hits: Vec<_> = hits.filter(|hit| hit.score > 0.0).collect();
    hits.sort_by(|left, right| right.score.total_cmp(&left.score));
    Ok(hits)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SKILLS: [[&str; 3]; 10] = [
        ["native", "Builds C and C++.", ""],
        ["dotnet", "Builds C#, and much else besides.", ""],
        ["pdf", "Fills in forms.", "Use qpdf to merge files."],
        ["reports", "Writes a PDF, or a PDF with charts.", "Ask who will read it."],
        ["review", "Reads a pull request.", "Begin with the tests."],
        ["gym", "Plans a workout.", "On request, add a pull exercise."],
        ["cv", "Improves a résumé.", ""],
        ["shujuku", "数据库迁移和备份", "先检查表结构。"],
        ["baobiao", "根据数字生成库存报表", ""],
        ["honyaku", "文書を翻訳します", "데이터베이스를 번역"],
    ];

    fn best(task: &str) -> Vec<&'static str> {
        let documents =
            SKILLS.map(|[name, description, body]| Document { name, description, body });
        let hits = Index::of(documents).search(&Query::new(task));
        hits.iter().map(|hit| SKILLS[hit.position][0]).collect()
    }

    #[test]
    fn the_skill_that_suits_a_task_comes_first() {
        for (task, first) in [
            ("PDF", "pdf"),
            ("ＰＤＦ", "pdf"),
            ("I am merging two of these", "pdf"),
            ("look at my pull requests", "review"),
            ("my resume", "cv"),
            ("c#", "dotnet"),
            ("C++", "native"),
            ("请帮我迁移数据库", "shujuku"),
            ("このPRの文書を翻訳して", "honyaku"),
            ("데이터베이스 백업", "honyaku"),
        ] {
            assert_eq!(best(task).first(), Some(&first), "{task}");
        }
    }

    #[test]
    fn a_skill_with_no_word_of_the_task_is_not_listed() {
        assert_eq!(best("what is a PDF for?"), ["pdf", "reports"]);
        assert_eq!(best("zebra"), [""; 0]);
        assert!(Query::new(" ... the, of ").is_empty());
    }

    proptest! {
        #[test]
        fn any_text_with_a_word_finds_itself(text in "\\PC{0,60}", other in "\\PC{0,60}") {
            let index = Index::of([&other, &text].map(|body| Document { name: "", description: "", body }));
            let query = Query::new(&text);
            let hits = index.search(&query);
            prop_assert_eq!(hits.iter().any(|hit| hit.position == 1), !query.is_empty());
            prop_assert!(hits.iter().all(|hit| hit.score.is_finite()));
        }
    }
}
