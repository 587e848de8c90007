//! One thing that lint has to say.

use serde::Serialize;

use super::codes;
use crate::{Note, SkillName};

/// How much a finding matters. The most severe sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The skill is broken, or breaks the specification or the policy.
    Error,
    /// The skill probably works worse than its author expects.
    Warning,
    /// Nothing needs to change.
    Note,
}

/// A message about one line of a skill.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The kind of finding, such as `link-missing`.
    pub code: &'static str,
    /// How much the finding matters.
    pub severity: Severity,
    /// The skill's name. It is `None` for a finding that was made from a [`Note`].
    pub skill: Option<SkillName>,
    /// The file, as the user would name it.
    pub file: String,
    /// The line of that file, counted from 1.
    pub line: usize,
    /// What was found there.
    pub message: String,
    /// The start of that line's text, or nothing if the file was not read as text.
    pub snippet: String,
}

impl Finding {
    /// Makes the error for a skill that cannot be read, for the reason in `note`.
    pub fn unreadable(note: Note) -> Self {
        Self::of_note(codes::UNREADABLE, Severity::Error, note)
    }

    /// Makes a finding with the place and the message of `note`.
    pub fn of_note(code: &'static str, severity: Severity, note: Note) -> Self {
        Self {
            code,
            severity,
            skill: None,
            file: note.path.display().to_string(),
            line: note.line.unwrap_or(1),
            message: note.message,
            snippet: String::new(),
        }
    }

    /// Returns whether this is the note on what a skill costs in tokens, which every skill has.
    pub fn is_cost(&self) -> bool {
        self.code == codes::TOKENS
    }
}
