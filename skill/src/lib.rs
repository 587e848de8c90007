//! The Agent Skills format as people really write it, and the words that all of lockmount shares.
//!
//! A skill has a [`SkillName`] and lives at an [`Origin`]. Each of its versions is known by the
//! [`Digest`] of its [`Manifest`], and is in a [`State`]. [`Frontmatter`] reads a `SKILL.md`, a
//! [`Bundle`] holds a whole skill in memory, and [`lint`] finds what is wrong with one. [`rank`] says
//! which skills suit a task.
//!
//! This crate opens no database and starts no process.
#![warn(missing_docs)]

pub mod attributes;
mod bundle;
mod canonical;
pub mod clock;
mod commands;
mod content;
pub mod dialect;
mod digest;
mod frontmatter;
pub mod hidden;
pub mod lfs;
pub mod links;
pub mod lint;
mod manifest;
mod mentions;
mod modes;
mod name;
mod note;
mod origin;
mod placeholders;
pub mod rank;
mod regular_file;
mod repair;
mod rewrite;
pub mod routes;
pub mod secrets;
mod selector;
pub mod sidecar;
mod state;
pub mod text;
pub mod tokens;
mod value;
pub mod yaml;

pub use bundle::{Bundle, File};
pub use canonical::Canonical;
pub use content::Content;
pub use digest::{Digest, InvalidDigest};
pub use frontmatter::{Frontmatter, MAX_DESCRIPTION_CHARS};
pub use hidden::is_invisible;
pub use links::missing_paths;
pub use manifest::{FileEntry, Manifest, ManifestError, SkillPath};
pub use mentions::without_mentions;
pub use modes::{Activation, Layer};
pub use name::{InvalidName, SkillName, look};
pub use note::Note;
pub use origin::{Origin, canonical_url, over_https};
pub use regular_file::open_regular;
pub use routes::{Route, Routes};
pub use secrets::Secret;
pub use selector::{Pin, Selector};
pub use state::State;
pub use text::nearest;

/// The name of the file that makes a folder a skill.
pub const SKILL_FILE: &str = "SKILL.md";

/// The frontmatter field that, when it is true, makes most harnesses keep a skill from the model.
pub const MANUAL_FIELD: &str = "disable-model-invocation";

/// The largest frontmatter that is read.
pub const MAX_FRONTMATTER_BYTES: usize = 64 * 1024;

/// The most files that a skill may have.
pub const MAX_FILES: usize = 10_000;

/// The most bytes that a skill's files may have together.
pub const MAX_BYTES: u64 = 256 * 1024 * 1024;

/// How many folders deep a skill's files may lie.
pub const MAX_DEPTH: usize = 32;

/// The message for a `SKILL.md` that is a folder, a device or a link out of its skill.
pub const NOT_A_FILE: &str = "this must be a regular file, or a link to one inside the skill";

/// The folder in which `checkout` puts a version's manifest, signature and key.
pub const PROOF_FOLDER: &str = ".lockmount";

/// Returns whether `name` is that of something which tools leave in a skill's folder.
///
/// Such files are no part of a version. If they were, running a skill would change its digest.
pub fn is_litter(name: &std::ffi::OsStr) -> bool {
    [".git", "node_modules", "__pycache__", ".venv", ".DS_Store", PROOF_FOLDER]
        .iter()
        .any(|litter| name == *litter)
}
