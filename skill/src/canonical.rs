//! Decides which bytes a version holds for each file that is found in a skill.
//!
//! Folders, zips and git's objects all pass through here, so that one skill has one digest.

use std::collections::BTreeMap;
use std::path::Path;

use crate::attributes::Conversion;
use crate::lfs::Pointer;
use crate::{Digest, File, FileEntry, Manifest, Note, Secret, SkillPath};

/// Converts a skill's files, one at a time, to the form that a version holds.
///
/// It remembers the other forms of each file, for [`former_digests`](Self::former_digests).
pub struct Canonical<'a> {
    /// The skill's folder, for messages.
    shown: &'a Path,
    /// The files that were left out or changed, as they were found.
    as_found: Vec<FileEntry>,
    /// The files that git's objects hold with other line ends, as they are there.
    as_committed: Vec<FileEntry>,
}

impl<'a> Canonical<'a> {
    /// Starts on the skill whose folder messages call `shown`.
    pub fn new(shown: &'a Path) -> Self {
        Self { shown, as_found: Vec::new(), as_committed: Vec::new() }
    }

    /// Returns the file as a version holds it, or `None` for a secret, which a warning names.
    ///
    /// `secret` is what the caller can tell from outside the file, such as from its mode. A Git
    /// LFS pointer is an error.
    pub fn take(
        &mut self,
        found: File,
        conversion: &Conversion,
        secret: Option<Secret>,
        warnings: &mut Vec<Note>,
    ) -> Result<Option<File>, Note> {
        let shown = self.shown.join(found.path.as_str());
        if let Some(secret) = Secret::in_file(found.path.as_str(), &found.bytes).or(secret) {
            warnings.push(Note::new(&shown, format!("left out as a local secret: it is {secret}")));
            self.as_found.push(found.entry());
            return Ok(None);
        }
        if Pointer::parse(&found.bytes).is_some() {
            let message = "it is only a Git LFS pointer; `git lfs pull` fetches the file itself";
            return Err(Note::new(&shown, message));
        }
        let committed = conversion.committed(&found.bytes);
        let canonical = conversion.checked_out(&committed);
        if canonical != committed {
            let size = committed.len() as u64;
            let sha256 = Digest::of(&committed);
            self.as_committed.push(FileEntry { size, sha256, ..found.entry() });
        }
        if *canonical == found.bytes {
            return Ok(Some(found));
        }
        let bytes = canonical.into_owned();
        self.as_found.push(found.entry());
        Ok(Some(File { bytes, ..found }))
    }

    /// Records the original of a file that the caller has itself converted, or fetched from LFS.
    pub fn replaced(&mut self, found: &File) {
        self.as_found.push(found.entry());
    }

    /// Returns the digests that the same skill has with its secrets, or with other line ends.
    ///
    /// A store may know the skill by one of those, and a decision about that digest must still
    /// hold.
    pub fn former_digests(&self, manifest: &Manifest) -> Vec<Digest> {
        [&self.as_found, &self.as_committed]
            .into_iter()
            .filter(|changed| !changed.is_empty())
            .map(|changed| digest_with(manifest, changed))
            .collect()
    }
}

/// Returns the digest that `manifest` would have with the `changed` files added or replaced.
fn digest_with(manifest: &Manifest, changed: &[FileEntry]) -> Digest {
    let files = manifest.files().iter().chain(changed);
    let by_path: BTreeMap<&SkillPath, &FileEntry> = files.map(|file| (&file.path, file)).collect();
    Digest::of(&Manifest::new(by_path.into_values().cloned().collect()).to_bytes())
}
