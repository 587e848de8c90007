//! Helpers for checks that search text and point at a line of it.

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

/// Compiles the text of a [`pattern!`]. Its `\b` knows only ASCII, since a Unicode word boundary
/// would keep `regex` from using its fastest engine.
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
    alike.max_by(|(left, _), (right, _)| left.total_cmp(right)).map(|(_, word)| word)
}

/// Spells out the characters that would act on a terminal, or would reorder the text around them.
/// Line feeds and tabs stay.
pub fn without_controls(text: &str) -> Cow<'_, str> {
    let is_control =
        |character: char| yaml::is_unprintable(character) && !matches!(character, '\n' | '\t');
    if !text.contains(is_control) {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        if is_control(character) {
            plain.extend(character.escape_default());
        } else {
            plain.push(character);
        }
    }
    plain.into()
}

/// A file of a skill as text, with an index of its lines.
pub struct Text<'a> {
    /// The file's path within the skill.
    pub path: &'a str,
    /// The file's content.
    pub text: Cow<'a, str>,
    /// The byte offset at which each line starts.
    line_starts: Vec<usize>,
}

impl<'a> Text<'a> {
    /// Decodes `file` as [`yaml::decode`] does. Returns `None` if the file is not text.
    pub fn of(file: &'a File) -> Option<Self> {
        Some(Self::new(file.path.as_str(), yaml::decode(&file.bytes).ok()?))
    }

    /// Indexes text that is already decoded.
    pub fn new(path: &'a str, text: Cow<'a, str>) -> Self {
        let mut line_starts = vec![0];
        line_starts.extend(text.match_indices('\n').map(|(offset, _)| offset + 1));
        Self { path, text, line_starts }
    }

    /// Returns whether the file has an extension of Markdown.
    pub(crate) fn is_markdown(&self) -> bool {
        matches!(extension(self.path).as_str(), "md" | "markdown" | "mdx")
    }

    /// Returns the number of the line that holds the byte at `offset`, counted from 1.
    pub fn line_at(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    /// Returns a line by its number, without its line end. It is empty if there is no such line.
    pub fn line(&self, number: usize) -> &str {
        let start = number.checked_sub(1).and_then(|index| self.line_starts.get(index));
        start.and_then(|start| self.text[*start..].lines().next()).unwrap_or_default()
    }
}

/// Returns what follows the last `/` of `path`.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Returns what follows the last `.` of a file's name, in lower case. It is empty if there is no
/// `.`.
pub fn extension(path: &str) -> String {
    match file_name(path).rsplit_once('.') {
        Some((_, extension)) => extension.to_lowercase(),
        None => String::new(),
    }
}

/// Returns the longest start of `text` that has at most `max_bytes`.
pub fn start_within(text: &str, max_bytes: usize) -> &str {
    (0..=max_bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// Returns the first `max_chars` characters of `text` on one line, and `…` if there are more.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    let mut characters = text.trim().chars();
    let start: String = characters.by_ref().take(max_chars).collect();
    let start = start.replace(['\n', '\t'], " ");
    if characters.next().is_some() { start + "…" } else { start }
}
