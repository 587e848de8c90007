//! Reads the YAML that people write (frontmatter, sets, locks and settings), and quotes text for
//! the YAML that lockmount writes.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
pub use serde_saphyr::Spanned;
use serde_saphyr::{MessageFormatter, NonFiniteFloatPolicy, UserMessageFormatter};

const NO_BREAK_SPACE: char = '\u{a0}';

/// How the parser's messages for the commonest mistakes start, and what is said in their place.
const PLAINER_MESSAGES: [(&str, &str); 4] = [
    ("invalid u", "this must be a whole number, with no quotes"),
    ("expected sequence start", "this must be a list: `[a, b]`, or a line `- a` for each"),
    ("expected mapping start", "this must be made of `key: value` lines"),
    ("reference to unknown value", "a value that starts with `*` needs quotes"),
];

/// What is wrong with a text, and on which line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Problem {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub message: String,
    /// The code that lint reports the problem under, if it is not just invalid YAML.
    pub(crate) code: Option<&'static str>,
}

impl Problem {
    /// Makes a problem at `line`.
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), code: None }
    }

    pub(crate) fn with_code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }
}

/// Decodes a file as UTF-8, or as its byte-order mark says.
///
/// Every line end becomes `\n`, and no-break spaces become plain ones where YAML needs those.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    let (mut text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n").into();
    }
    if text.contains(NO_BREAK_SPACE) {
        text = text.split_inclusive('\n').map(with_plain_spaces).collect::<String>().into();
    }
    let is_binary =
        |character| character == '\0' || (is_malformed && character == char::REPLACEMENT_CHARACTER);
    if let Some(offset) = text.find(is_binary) {
        let line = text[..offset].matches('\n').count() + 1;
        return Err(Problem::new(line, "these bytes are not text; save the file as UTF-8"));
    }
    Ok(text)
}

/// Replaces the no-break spaces in a line's indentation, after a list's dash and after a key.
///
/// Text that was pasted from a web page has them there. Those inside a value stay.
fn with_plain_spaces(line: &str) -> String {
    let mut value = line.trim_start_matches([' ', '-', NO_BREAK_SPACE]);
    if let Some((key, after_key)) = value.split_once(':')
        && key.chars().all(is_key_char)
    {
        value = after_key;
    }
    let (before_value, value) = line.split_at(line.len() - value.trim_start().len());
    before_value.replace(NO_BREAK_SPACE, " ") + value
}

/// Returns whether `character` is one that people use in a key without quotes.
pub(crate) fn is_key_char(character: char) -> bool {
    character.is_alphanumeric() || "-_./".contains(character)
}

/// Parses `text` within a budget, so that aliases and nesting cannot exhaust time or memory.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        budget: serde_saphyr::budget! { max_depth: 32, max_total_scalar_bytes: 16 << 20 },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error.location().map_or(1, |place| place.line().max(1) as usize);
        let message = UserMessageFormatter.format_message(error.without_snippet());
        Problem::new(line, reworded(&message))
    })
}

/// Puts a message of the parser in plainer words, or adds a suggestion for a typo.
fn reworded(message: &str) -> String {
    if let Some((_, plain)) = PLAINER_MESSAGES.iter().find(|(start, _)| message.starts_with(start))
    {
        return (*plain).to_owned();
    }
    match suggestion(message) {
        Some(meant) => format!("{message}; did you mean `{meant}`?"),
        None => message.to_owned(),
    }
}

/// Returns the word that was probably meant, given a message such as
/// ``unknown field `nmae`, expected one of `name`, `mode` ``.
fn suggestion(message: &str) -> Option<&str> {
    let (_, from_typed) = message.strip_prefix("unknown ")?.split_once('`')?;
    let (typed, after_typed) = from_typed.split_once('`')?;
    let (_, expected) = after_typed.split_once("expected")?;
    let expected = expected.trim_start().trim_start_matches("one of");
    let words = expected.split([',', '`', ' ']).filter(|word| !["", "or"].contains(word));
    crate::nearest(typed, words)
}

/// Returns the top-level `version` of a file, whatever else is in it.
pub fn format_version(text: &str) -> Option<u32> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u32,
    }
    parse::<Versioned>(text).ok().map(|file| file.version)
}

/// Writes `text` as a double-quoted scalar on one line, with no character that a terminal acts on.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            _ if is_unprintable(character) => quoted += &escape(character),
            _ => quoted.push(character),
        }
    }
    quoted.push('"');
    quoted
}

/// Escapes the characters in `json` that a terminal acts on, except its line ends.
///
/// A JSON writer escapes only the first 32 code points, which is not enough.
pub fn inert_json(json: &str) -> String {
    let mut inert = String::with_capacity(json.len());
    for character in json.chars() {
        if character != '\n' && is_unprintable(character) {
            inert += &escape(character);
        } else {
            inert.push(character);
        }
    }
    inert
}

/// Returns whether `character` must be escaped in output: a control, a line separator, a mark that
/// reorders text, or a character that YAML forbids.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(character, '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Writes an unprintable character as YAML and JSON both read it. Each fits in four digits.
fn escape(character: char) -> String {
    format!("\\u{:04x}", u32::from(character))
}
