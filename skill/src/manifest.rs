//! The list of a version's files. Its bytes are canonical, and their SHA-256 is the version's
//! digest, so nothing about a machine, a folder or a time may enter it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Digest;

/// The version of the format that is written, and the newest that is read.
const FORMAT: u32 = 1;

/// Why a manifest cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    /// It is malformed, for the reason given.
    #[error("the manifest is not valid: {0}")]
    Invalid(String),
    /// A later release of lockmount wrote it.
    #[error("the manifest has format version {found}, and this lockmount reads up to {FORMAT}")]
    NewerFormat {
        /// Its format version.
        found: u32,
    },
}

/// A path inside a skill: relative, with `/` between names, and unable to leave the skill.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SkillPath(String);

impl SkillPath {
    /// Returns the path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for SkillPath {
    type Error = ManifestError;

    fn try_from(path: String) -> Result<Self, ManifestError> {
        let is_name = |name: &str| !matches!(name, "" | "." | "..") && !name.contains('\0');
        if !path.split('/').all(is_name) {
            return Err(ManifestError::Invalid(format!("`{path}` is not a path inside a skill")));
        }
        Ok(Self(path))
    }
}

impl fmt::Display for SkillPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a manifest says about one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEntry {
    /// Its path within the skill.
    pub path: SkillPath,
    /// Its size in bytes.
    pub size: u64,
    /// The hash of its content.
    #[serde(with = "bare_hex")]
    pub sha256: Digest,
    /// Whether it may be run. No other part of its mode is kept.
    pub executable: bool,
}

/// The list of a version's files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    files: Vec<FileEntry>,
}

impl Manifest {
    /// Makes the manifest of `files`, which may be in any order.
    pub fn new(mut files: Vec<FileEntry>) -> Self {
        files.sort_by(|left, right| left.path.cmp(&right.path));
        Self { version: FORMAT, files }
    }

    /// Parses a manifest, and checks that its paths are sorted and can form a tree.
    pub fn parse(bytes: &[u8]) -> Result<Self, ManifestError> {
        let manifest: Self = serde_json::from_slice(bytes)
            .map_err(|error| ManifestError::Invalid(error.to_string()))?;
        if manifest.version > FORMAT {
            return Err(ManifestError::NewerFormat { found: manifest.version });
        }
        if !manifest.files.is_sorted_by(|left, right| left.path < right.path) {
            return Err(ManifestError::Invalid("its paths are repeated or out of order".into()));
        }
        if let Some(path) = manifest.file_that_is_also_a_folder() {
            return Err(ManifestError::Invalid(format!("`{path}` is both a file and a folder")));
        }
        Ok(manifest)
    }

    /// Returns the canonical bytes, whose hash is the version's digest.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a manifest holds only strings, numbers and booleans")
    }

    /// Returns the files, sorted by the bytes of their paths.
    pub fn files(&self) -> &[FileEntry] {
        &self.files
    }

    /// Finds a file that other files lie under. The files must be sorted.
    fn file_that_is_also_a_folder(&self) -> Option<&SkillPath> {
        self.files.iter().enumerate().find_map(|(index, file)| {
            // In sorted order, all paths that start with this one come right after it.
            let later = self.files[index + 1..].iter();
            let mut suffixes = later.map_while(|other| other.path.0.strip_prefix(&file.path.0));
            suffixes.any(|suffix| suffix.starts_with('/')).then_some(&file.path)
        })
    }
}

/// Writes and reads a digest without its prefix, as `sha256sum` prints it.
mod bare_hex {
    use serde::de::{Deserialize, Deserializer, Error};

    use crate::Digest;

    pub fn serialize<S: serde::Serializer>(digest: &Digest, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&digest.hex())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Digest, D::Error> {
        Digest::from_hex(<&str>::deserialize(from)?)
            .ok_or_else(|| D::Error::custom("a SHA-256 has 64 hex digits"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(version: u32, paths: &[&str]) -> Result<Manifest, ManifestError> {
        let sha256 = Digest::of(b"").hex();
        let file = |path| json!({"path": path, "size": 0, "sha256": sha256, "executable": false});
        let files: Vec<_> = paths.iter().map(file).collect();
        let manifest = json!({"version": version, "files": files});
        Manifest::parse(manifest.to_string().as_bytes())
    }

    #[test]
    fn paths_that_could_escape_or_clash_are_refused() {
        assert!(parse(1, &["a", "b/c"]).is_ok());
        let bad: [&[&str]; 6] =
            [&["../a"], &["/a"], &["a//b"], &["a", "a"], &["b", "a"], &["a", "a.md", "a/b"]];
        for paths in bad {
            assert!(matches!(parse(1, paths), Err(ManifestError::Invalid(_))), "{paths:?}");
        }
    }

    #[test]
    fn a_newer_format_is_refused() {
        assert!(matches!(parse(2, &[]), Err(ManifestError::NewerFormat { found: 2 })));
    }
}
