//! The one way in for YAML that people write: frontmatter, locks, settings.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_saphyr::{NonFiniteFloatPolicy, UserMessageFormatter};

pub use serde_saphyr::Spanned;

const NO_BREAK_SPACE: char = '\u{a0}';

/// The parser's words for the commonest slips, and ours.
const PLAINER: [(&str, &str); 4] = [
    ("invalid u", "this must be a whole number, with no quotes"),
    ("expected sequence start", "this must be a list: `[a, b]`, or a line `- a` for each"),
    ("expected mapping start", "this must be made of `key: value` lines"),
    ("reference to unknown value", "a value that starts with `*` needs quotes"),
];

/// What is wrong with a text, and on which line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Problem {
    pub line: usize,
    pub message: String,
    /// Its code in lint, if it has one of its own.
    pub code: Option<&'static str>,
}

impl Problem {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), code: None }
    }

    pub fn coded(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }
}

/// UTF-8, or what a byte-order mark says, with every line ending in `\n`.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    let (mut text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n").into();
    }
    if text.contains(NO_BREAK_SPACE) {
        text = text.split_inclusive('\n').map(with_plain_spaces).collect::<String>().into();
    }
    match text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        None => Ok(text),
        Some(at) => {
            let line = text[..at].matches('\n').count() + 1;
            Err(Problem::new(line, "these bytes are not text; save the file as UTF-8"))
        }
    }
}

/// Parses within a budget, so that aliases and nesting cannot exhaust time or memory.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        budget: serde_saphyr::budget! { max_depth: 32, max_total_scalar_bytes: 16 << 20 },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        use serde_saphyr::MessageFormatter;
        let line = error.location().map_or(1, |place| place.line().max(1) as usize);
        let message = UserMessageFormatter.format_message(error.without_snippet());
        if let Some((_, plain)) = PLAINER.iter().find(|(start, _)| message.starts_with(start)) {
            return Problem::new(line, *plain);
        }
        match suggestion(&message) {
            Some(meant) => Problem::new(line, format!("{message}; did you mean `{meant}`?")),
            None => Problem::new(line, message),
        }
    })
}

/// The nearest of the words that serde says it expected.
fn suggestion(message: &str) -> Option<&str> {
    let (typed, expected) = message.strip_prefix("unknown ")?.split_once('`')?.1.split_once('`')?;
    let expected = expected.split_once("expected")?.1.trim_start().trim_start_matches("one of");
    crate::nearest(typed, expected.split([',', '`', ' ']).filter(|word| !["", "or"].contains(word)))
}

/// The top-level `version` of a file, whatever else is in it.
pub fn format_version(text: &str) -> Option<u32> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u32,
    }
    parse::<Versioned>(text).ok().map(|head| head.version)
}

/// Text pasted from a page has no-break spaces where YAML needs plain ones: in the indentation,
/// after a list's dash and after a key. Those inside a value stay.
fn with_plain_spaces(line: &str) -> String {
    let value = line.trim_start_matches([' ', '-', NO_BREAK_SPACE]);
    let is_key = |key: &str| key.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
    let value = value.split_once(':').filter(|(key, _)| is_key(key)).map_or(value, |(_, v)| v);
    let (head, value) = line.split_at(line.len() - value.trim_start().len());
    head.replace(NO_BREAK_SPACE, " ") + value
}

/// `text` as a double-quoted scalar on one line, with no character that a terminal would act on.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2) + "\"";
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            _ if is_unprintable(c) => quoted += &format!("\\u{:04x}", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// Controls, line separators, the marks that reorder text, and what YAML forbids.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// JSON must escape only the first 32 characters, and a terminal acts on more.
pub fn inert_json(json: &str) -> String {
    let mut inert = String::with_capacity(json.len());
    for c in json.chars() {
        match c != '\n' && is_unprintable(c) {
            true => inert += &format!("\\u{:04x}", u32::from(c)),
            false => inert.push(c),
        }
    }
    inert
}
