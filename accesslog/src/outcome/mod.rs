//! How sessions turned out, as people type it and as spreadsheets save it.

mod file;
mod number;
mod sheet;

pub use self::file::{OutcomeFile, parse_file};
use self::number::{Mark, Number};
pub use self::sheet::{MAX_COLUMNS, OutcomeFileError};
use crate::SessionId;

/// The key of a session's length in seconds, an outcome that lockmount records itself.
pub const DURATION: &str = "duration";

/// The key of a session's exit code, an outcome that lockmount records itself.
pub const EXIT_CODE: &str = "exit_code";

/// The key of whether a session's work has reached the default branch. It is derived from git, as the
/// next four are.
pub const MERGED: &str = "merged";

/// The key of the hours from a session's start until its work was merged.
pub const HOURS_TO_MERGE: &str = "hours_to_merge";

/// The key of whether merged work was still there after [`SETTLING_DAYS`].
pub const KEPT: &str = "kept";

/// The key of whether merged work was reverted within [`SETTLING_DAYS`].
pub const REVERTED: &str = "reverted";

/// The key of how many fixes followed merged work within [`SETTLING_DAYS`].
pub const FIXES: &str = "fixes";

/// How many days work has to be merged, and for how many days it is then followed.
///
/// Until they have passed only some values can be known, so [`MERGED`] is biased among sessions younger
/// than this, and the other outcomes from git among those younger than twice this.
pub const SETTLING_DAYS: u32 = 14;

/// Returns how many days old a session must be before its value of an outcome from git counts.
/// `packaging/sql/effects.sql` has the same rule.
pub fn days_to_settle(key: &str) -> u32 {
    if key == MERGED { SETTLING_DAYS } else { 2 * SETTLING_DAYS }
}

/// The key by which other tools report a session's safety flags, as a count or as true.
pub const SAFETY_FLAGS: &str = "safety_flags";

/// The key of the number of a session's tool calls that failed.
pub const TOOL_ERRORS: &str = "tool_errors";

/// The key of the number of a session's turns that a person interrupted.
pub const INTERRUPTIONS: &str = "interruptions";

/// The key of the number of a session's loads that were abandoned.
pub const ABANDONED_LOADS: &str = "abandoned_loads";

/// The keys of the outcomes that come from a session's [`Friction`](crate::Friction).
pub const COUNTED: [&str; 3] = [TOOL_ERRORS, INTERRUPTIONS, ABANDONED_LOADS];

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
    #[error("{key}: `{text}` is not true, false or a number")]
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
        let written = Written::parse(value);
        // A typed point begins a fraction, as in any other command.
        let has_point = matches!(written, Written::Number(number) if number.has(Mark::Point));
        let key = checked_key(name, value)?;
        let value = written.value(&key, value, has_point.then_some(Mark::Point))?;
        Ok(Self { session: session.clone(), key, value })
    }
}

/// Returns the key of an outcome that a user may record as `name`. `value` is for the message.
fn checked_key(name: &str, value: &str) -> Result<String, InvalidOutcome> {
    let key = key(name);
    if key.is_empty() {
        Err(InvalidOutcome::Unnamed(value.into()))
    } else if [DURATION, EXIT_CODE].contains(&key.as_str()) {
        Err(InvalidOutcome::Reserved(key))
    } else {
        Ok(key)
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
}

/// What the text of a value is, before its decimal mark is known.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Written {
    /// Nothing, or a word such as `N/A`.
    Missing,
    /// A word for true or false.
    Boolean(bool),
    /// A number.
    Number(Number),
    /// Anything else.
    Text,
}

impl Written {
    fn parse(text: &str) -> Self {
        let word = text.trim().trim_start_matches('\'').to_lowercase().replace('−', "-");
        if ["true", "yes", "y", "t"].contains(&word.as_str()) {
            Self::Boolean(true)
        } else if ["false", "no", "n", "f"].contains(&word.as_str()) {
            Self::Boolean(false)
        } else if MISSING.contains(&word.as_str()) {
            Self::Missing
        } else {
            Number::parse(&word).map_or(Self::Text, Self::Number)
        }
    }

    /// Returns the value, or `None` if it is missing. `decimal_mark` decides for a number that does
    /// not show its own. `key` and `text` are for messages.
    fn value(
        self,
        key: &str,
        text: &str,
        decimal_mark: Option<Mark>,
    ) -> Result<Option<OutcomeValue>, InvalidOutcome> {
        match self {
            Self::Missing => Ok(None),
            Self::Boolean(is_true) => Ok(Some(OutcomeValue::Boolean(is_true))),
            Self::Number(number) => {
                match number.sure_value().or_else(|| number.value_with(decimal_mark?)) {
                    Some(value) => Ok(Some(OutcomeValue::Number(value))),
                    None => Err(InvalidOutcome::Ambiguous { key: key.into(), text: text.into() }),
                }
            }
            Self::Text => Err(InvalidOutcome::Unreadable { key: key.into(), text: text.into() }),
        }
    }
}
