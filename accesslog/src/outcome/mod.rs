//! How sessions turned out, as people type it and as spreadsheets save it.

mod file;

pub use self::file::{OutcomeFileError, parse_file};
use crate::SessionId;

/// The key of a session's length in seconds, an outcome that lockmount records itself.
pub const DURATION: &str = "duration";

/// The key of a session's exit code, an outcome that lockmount records itself.
pub const EXIT_CODE: &str = "exit_code";

/// The words that spreadsheets and programs write for a missing value.
const MISSING: [&str; 8] = ["", "na", "n/a", "#n/a", "null", "none", "nan", "-"];

/// One measure of how one session turned out.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// The session.
    pub session: SessionId,
    /// The measure's name, as [`key`] spells it.
    pub key: String,
    /// The value. Recording `None` removes the outcome.
    pub value: Option<OutcomeValue>,
}

/// The value of an outcome.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutcomeValue {
    /// True or false.
    Boolean(bool),
    /// A finite number.
    Number(f64),
}

/// Why a name and a value are not an outcome.
#[derive(Debug, thiserror::Error)]
pub enum InvalidOutcome {
    /// This value has an empty name.
    #[error("`{0}` is under no name")]
    Unnamed(String),
    /// This key is [`DURATION`] or [`EXIT_CODE`].
    #[error("`{0}` is recorded by lockmount itself; give yours another name")]
    Reserved(String),
    /// The value is a number such as `1,234`, whose mark could mean two things.
    #[error("{key}: `{text}` could be thousands or a fraction; write it with no grouping mark")]
    Ambiguous {
        /// The outcome's key.
        key: String,
        /// The value as it was written.
        text: String,
    },
    /// The value is of neither type.
    #[error("{key}: `{text}` is not true, false or a plain number")]
    Unreadable {
        /// The outcome's key.
        key: String,
        /// The value as it was written.
        text: String,
    },
}

/// Returns the one spelling of an outcome's name. Headings vary, so `PR Merged` is `pr_merged`.
pub fn key(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase()
}

impl Outcome {
    /// Parses a name and a value that a person has typed.
    pub fn parse(session: &SessionId, name: &str, value: &str) -> Result<Self, InvalidOutcome> {
        Self::parse_with_mark(session, name, value, Some('.'))
    }

    /// Parses a name and a value whose decimal mark is `decimal_mark`, if that is known.
    fn parse_with_mark(
        session: &SessionId,
        name: &str,
        value: &str,
        decimal_mark: Option<char>,
    ) -> Result<Self, InvalidOutcome> {
        let key = key(name);
        if key.is_empty() {
            return Err(InvalidOutcome::Unnamed(value.into()));
        } else if [DURATION, EXIT_CODE].contains(&key.as_str()) {
            return Err(InvalidOutcome::Reserved(key));
        }
        let value = OutcomeValue::parse(&key, value, decimal_mark)?;
        Ok(Self { session: session.clone(), key, value })
    }
}

impl OutcomeValue {
    /// Returns the value as a number, with 1 for true and 0 for false.
    pub fn number(self) -> f64 {
        match self {
            Self::Boolean(is_true) => is_true.into(),
            Self::Number(number) => number,
        }
    }

    /// Parses the value of the outcome `key`. Returns `None` for a word such as `N/A`.
    fn parse(
        key: &str,
        text: &str,
        decimal_mark: Option<char>,
    ) -> Result<Option<Self>, InvalidOutcome> {
        let word = text.trim().trim_start_matches('\'').to_lowercase().replace('−', "-");
        if ["true", "yes", "y", "t"].contains(&word.as_str()) {
            return Ok(Some(Self::Boolean(true)));
        } else if ["false", "no", "n", "f"].contains(&word.as_str()) {
            return Ok(Some(Self::Boolean(false)));
        } else if MISSING.contains(&word.as_str()) {
            return Ok(None);
        }
        let may_group = |mark| {
            Some(mark) != decimal_mark && MarkRole::of(mark, &word) == Some(MarkRole::Ambiguous)
        };
        if may_group(',') || may_group('.') {
            return Err(InvalidOutcome::Ambiguous { key: key.into(), text: text.into() });
        }
        match word.replace(decimal_mark.unwrap_or('.'), ".").parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(Some(Self::Number(number))),
            Ok(_) | Err(_) => {
                Err(InvalidOutcome::Unreadable { key: key.into(), text: text.into() })
            }
        }
    }
}

/// What a comma or a point can mean in a number.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MarkRole {
    /// It can only begin a fraction, as in `0,125` or `1,5`.
    Decimal,
    /// It could also separate thousands, as in `1,250`.
    Ambiguous,
}

impl MarkRole {
    /// Returns the role of `mark`, if `text` is a number that has it once.
    fn of(mark: char, text: &str) -> Option<Self> {
        let unsigned = text.trim().trim_start_matches(['\'', '-', '−', '+']);
        let (whole, rest) = unsigned.split_once(mark)?;
        if !whole.bytes().chain(rest.bytes()).all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let could_be_thousands = rest.len() == 3 && (1..=3).contains(&whole.len()) && whole != "0";
        Some(if could_be_thousands { Self::Ambiguous } else { Self::Decimal })
    }
}
