//! A file as text, for checks that point at a line.

use std::borrow::Cow;

pub use regex::Regex;

use crate::{File, yaml};

/// Returns a [`Regex`] that is compiled when it is first used, from the parts of its text.
#[macro_export]
macro_rules! pattern {
    ($($part:expr),+ $(,)?) => {{
        static PATTERN: std::sync::LazyLock<$crate::text::Regex> =
            std::sync::LazyLock::new(|| $crate::text::compile(&[$($part),+]));
        &*PATTERN
    }};
}

/// Compiles the text of a [`pattern!`]. Its `\b` knows only ASCII, since that of Unicode would rule
/// out the fast engine.
#[doc(hidden)]
pub fn compile(parts: &[&str]) -> Regex {
    let text = parts.concat().replace(r"\b", r"(?-u:\b)");
    Regex::new(&text).expect("the patterns are fixed, and tested")
}

/// Returns the word among `known` that `typed` is most likely a typo of.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MIN_LIKENESS: f64 = 0.8;
    let typed = typed.to_lowercase();
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&typed, word), word));
    let alike = scored.filter(|(score, _)| *score > MIN_LIKENESS);
    alike.max_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, word)| word)
}

pub struct Text<'a> {
    pub path: &'a str,
    pub text: Cow<'a, str>,
    /// Where each line starts.
    starts: Vec<usize>,
}

impl<'a> Text<'a> {
    pub fn of(file: &'a File) -> Option<Self> {
        Some(Self::new(file.path.as_str(), yaml::decode(&file.bytes).ok()?))
    }

    pub fn new(path: &'a str, text: Cow<'a, str>) -> Self {
        let starts =
            [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { path, text, starts }
    }

    pub fn is_markdown(&self) -> bool {
        ["md", "markdown", "mdx"].contains(&&*extension(self.path))
    }

    /// From 1.
    pub fn line_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset)
    }

    pub fn line(&self, number: usize) -> &str {
        let start = number.checked_sub(1).and_then(|index| self.starts.get(index));
        start.and_then(|start| self.text[*start..].lines().next()).unwrap_or_default()
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// In lower case, and empty if there is none.
pub fn extension(path: &str) -> String {
    file_name(path).rsplit_once('.').map(|(_, it)| it.to_lowercase()).unwrap_or_default()
}

/// Enough of a text to know it by, on one line.
pub fn excerpt(text: &str, most_chars: usize) -> String {
    let mut chars = text.trim().chars().map(|c| if c == '\n' || c == '\t' { ' ' } else { c });
    let start = String::from_iter(chars.by_ref().take(most_chars));
    if chars.next().is_some() { start + "…" } else { start }
}
