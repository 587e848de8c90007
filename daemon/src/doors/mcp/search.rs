//! Ranks skills by the words of a query.

use crate::doors::ServedSkill;

/// The most words of a query that count.
const MAX_WORDS: usize = 50;

/// A shorter word, such as `a` or `go`, matches only a whole part of a name.
const MIN_SUBSTRING_BYTES: usize = 3;

/// A skill, and how well it matches so far.
struct Candidate<'a> {
    skill: &'a ServedSkill,
    /// Its name and description, in lower case.
    text: String,
    score: f64,
}

impl<'a> Candidate<'a> {
    fn new(skill: &'a ServedSkill) -> Self {
        let text = format!("{} {}", skill.name, skill.frontmatter.description.to_lowercase());
        Self { skill, text, score: 0.0 }
    }

    fn matches(&self, stem: &str) -> bool {
        if stem.len() < MIN_SUBSTRING_BYTES {
            self.skill.name.split('-').any(|part| part == stem)
        } else {
            self.text.contains(stem)
        }
    }
}

/// Returns the skills that have any word of the query, the best first.
///
/// A word counts twice in a name, and counts for less the more skills have it.
pub(super) fn rank<'a>(skills: &'a [ServedSkill], query: &str) -> Vec<&'a ServedSkill> {
    let mut candidates: Vec<_> = skills.iter().map(Candidate::new).collect();
    let query = query.to_lowercase();
    let words = query.split(|letter: char| !letter.is_alphanumeric());
    for stem in words.filter(|word| !word.is_empty()).take(MAX_WORDS).map(singular) {
        let matching: Vec<_> =
            candidates.iter_mut().filter(|candidate| candidate.matches(stem)).collect();
        let count = matching.len() as f64;
        for candidate in matching {
            let weight = if candidate.skill.name.contains(stem) { 2.0 } else { 1.0 };
            candidate.score += weight / count;
        }
    }
    candidates.retain(|candidate| candidate.score > 0.0);
    candidates.sort_by(|left, right| right.score.total_cmp(&left.score));
    candidates.into_iter().map(|candidate| candidate.skill).collect()
}

/// Drops the `s` of a plural, unless too short a word would be left.
fn singular(word: &str) -> &str {
    word.strip_suffix('s').filter(|stem| stem.len() >= MIN_SUBSTRING_BYTES).unwrap_or(word)
}
