//! The Agent Skills format, as people really write it.

pub(crate) mod attributes;
mod bundle;
mod canonical;
mod discover;
mod files;
mod frontmatter;
pub(crate) mod hidden;
pub(crate) mod lfs;
pub(crate) mod links;
mod mentions;
mod name;
mod repair;
mod rewrite;
pub mod routes;
pub(crate) mod secrets;
pub(crate) mod text;
mod value;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub(crate) use bundle::{Bundle, File};
pub(crate) use canonical::Canonical;
pub(crate) use discover::{Folder, discover};
pub(crate) use files::{SourceFile, is_executable, list_files, read_files, stamp};
pub use frontmatter::Frontmatter;
pub(crate) use frontmatter::MAX_DESCRIPTION_CHARS;
pub use hidden::is_invisible;
pub use links::missing_paths;
pub use mentions::without_mentions;
pub use name::{SkillName, look};
pub use routes::{Route, Routes};
pub use secrets::Secret;

pub const SKILL_FILE: &str = "SKILL.md";

/// With this field true, most harnesses leave a skill to people.
pub const MANUAL_FIELD: &str = "disable-model-invocation";

pub const MAX_FRONTMATTER_BYTES: usize = 64 * 1024;
pub const MAX_FILES: usize = 10_000;
pub const MAX_BYTES: u64 = 256 * 1024 * 1024;
pub const MAX_DEPTH: usize = 32;

pub(crate) const NOT_A_FILE: &str =
    "this must be a regular file, or a link to one inside the skill";

/// Where `checkout` puts a version's manifest, signature and key.
pub(crate) const PROOF_FOLDER: &str = ".lockmount";

/// What tools leave in a skill. Without these, running a skill would change its digest.
pub(crate) fn is_litter(name: &std::ffi::OsStr) -> bool {
    [".git", "node_modules", "__pycache__", ".venv", ".DS_Store", PROOF_FOLDER]
        .iter()
        .any(|litter| name == *litter)
}

/// A warning about a skill, or the reason that it was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Note {
    pub path: PathBuf,
    pub line: Option<usize>,
    pub message: String,
}

impl Note {
    pub(crate) fn new(path: &Path, message: impl ToString) -> Self {
        Self { path: path.to_owned(), line: None, message: message.to_string() }
    }

    pub fn at(path: &Path, problem: crate::yaml::Problem) -> Self {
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
