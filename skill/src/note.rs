//! A message about a place in a skill.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::yaml::Problem;

/// A warning about a skill, or the reason that it was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Note {
    /// The file or folder, as the user would name it.
    pub path: PathBuf,
    /// The line of that file, counted from 1, if the note is about one line.
    pub line: Option<usize>,
    /// What is wrong there.
    pub message: String,
}

impl Note {
    /// Makes a note about a whole file or folder.
    pub fn new(path: &Path, message: impl ToString) -> Self {
        Self { path: path.to_owned(), line: None, message: message.to_string() }
    }

    /// Makes a note of a problem at a line of the file `path`.
    pub fn at(path: &Path, problem: Problem) -> Self {
        Self { line: Some(problem.line), ..Self::new(path, problem.message) }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.path.display(), self.message),
            None => write!(f, "{}: {}", self.path.display(), self.message),
        }
    }
}

impl std::error::Error for Note {}
