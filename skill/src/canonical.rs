//! Decides which bytes a version holds for each file that is found in a skill.
//!
//! Folders, zips and git's objects all pass through here, so that one skill has one digest.

use std::collections::BTreeMap;
use std::path::Path;

use crate::attributes::Conversion;
use crate::lfs::Pointer;
use crate::{Digest, File, FileEntry, Manifest, Note, Secret, SkillPath};

/// Takes a skill's files one at a time, and remembers how they differed from what it returned.
pub struct Canonical<'a> {
    /// The skill's folder, for messages.
    shown: &'a Path,
    /// The files that were left out or changed, as they were found.
    as_found: Vec<FileEntry>,
    /// The files that git's objects hold with other line ends, as they are there.
    as_committed: Vec<FileEntry>,
}

impl<'a> Canonical<'a> {
    pub fn new(shown: &'a Path) -> Self {
        Self { shown, as_found: Vec::new(), as_committed: Vec::new() }
    }

    /// Returns the file as a version holds it, or `None` for a secret, which a warning names.
    /// `secret` is what the caller can tell from outside the file, such as from its mode.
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
            let (size, sha256) = (committed.len() as u64, Digest::of(&committed));
            self.as_committed.push(FileEntry { size, sha256, ..found.entry() });
        }
        if *canonical == found.bytes {
            return Ok(Some(found));
        }
        let bytes = canonical.into_owned();
        self.as_found.push(found.entry());
        Ok(Some(File { bytes, ..found }))
    }

    /// Notes what was found in the place of a file that the caller has converted or fetched.
    pub fn replaced(&mut self, found: &File) {
        self.as_found.push(found.entry());
    }

    /// The digests that the same skill has with its secrets, or with other line ends. A store may
    /// know it by one of those, and what was decided about that digest must go on holding.
    pub fn former_digests(&self, manifest: &Manifest) -> Vec<Digest> {
        let with = |changed: &Vec<FileEntry>| {
            let files = manifest.files().iter().chain(changed).cloned();
            let by_path: BTreeMap<SkillPath, _> =
                files.map(|file| (file.path.clone(), file)).collect();
            Digest::of(&Manifest::new(by_path.into_values().collect()).to_bytes())
        };
        let forms = [&self.as_found, &self.as_committed];
        forms.into_iter().filter(|changed| !changed.is_empty()).map(with).collect()
    }
}
