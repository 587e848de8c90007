//! Finds descriptions that are so alike that a model can hardly choose between their skills.

use std::collections::HashSet;

use super::{Finding, Linted, codes};
use crate::pattern;

/// The share of their words that two descriptions must have in common to compete.
const MIN_SHARED: f64 = 0.7;

/// The distinct words of a description, in lower case and without a plural's `s`.
pub struct Words(HashSet<String>);

impl Words {
    /// Splits a description. In scripts that do not space their words, each character is a word.
    pub fn of(description: &str) -> Self {
        let word = pattern!(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w&&[^\p{Han}]]+");
        let description = description.to_lowercase();
        let words = word.find_iter(&description);
        Self(words.map(|word| word.as_str().trim_end_matches('s').to_owned()).collect())
    }

    /// Returns whether most of the words in either description are in both.
    pub fn competes_with(&self, other: &Self) -> bool {
        let in_both = self.0.intersection(&other.0).count();
        let in_either = self.0.len() + other.0.len() - in_both;
        in_both > 0 && in_both as f64 >= MIN_SHARED * in_either as f64
    }
}

/// Warns of each skill that competes with an earlier one. A model never chooses a manual skill.
pub(super) fn find(skills: &[Linted]) -> Vec<Finding> {
    let mut earlier: Vec<(&Linted, Words)> = Vec::new();
    let mut findings = Vec::new();
    for skill in skills.iter().filter(|skill| !skill.is_manual) {
        let words = Words::of(&skill.description);
        if let Some((other, _)) = earlier.iter().find(|(_, theirs)| words.competes_with(theirs)) {
            let message =
                format!("a model can hardly tell it from `{}`, in {}", other.name, other.cost.file);
            findings.push(skill.warning(codes::COMPETING_DESCRIPTION, message));
        }
        earlier.push((skill, words));
    }
    findings
}
