//! Searches a tree for skills, and for files above a skill.

use std::fs;
use std::path::{Path, PathBuf};

use lockmount_skill::text::file_name;
use lockmount_skill::{Frontmatter, Note, SKILL_FILE, SkillName};

use super::listing::{EntryKind, folders_of};
use super::tree::{folders_above, has_litter, joined};
use super::{Container, Tree};

/// The size of the largest `SKILL.md` that is read to learn a skill's name.
const MAX_SKILL_FILE_BYTES: u64 = 64 << 20;

/// The size from which a file above a skill is ignored.
const MAX_FOUND_FILE_BYTES: u64 = 1 << 20;

/// A file that a search has found.
pub(crate) struct FoundFile {
    /// Its path, as messages show it.
    pub path: PathBuf,
    /// Its content, which is empty if it cannot be read.
    pub bytes: Vec<u8>,
}

impl Tree {
    /// Lists the skills' folders at or under `folder`, and warns of what is nearly a skill.
    pub fn skill_folders(&self, folder: &str, warnings: &mut Vec<Note>) -> Vec<String> {
        let mut found = Vec::new();
        for (path, entry) in self.under(folder).filter(|(path, _)| !has_litter(path)) {
            let path = joined(folder, path);
            if file_name(&path) == SKILL_FILE {
                found.push(folders_of(&path).last().unwrap_or_default().to_owned());
            } else if let Some(warning) = self.near_miss(&path, entry.kind)
                && !self.is_inside_skill(&path)
            {
                warnings.push(Note::new(&self.shown(&path), warning));
            }
        }
        found
    }

    /// Says why an entry that a person might take for a skill is not one.
    fn near_miss(&self, path: &str, kind: EntryKind) -> Option<&'static str> {
        if file_name(path).eq_ignore_ascii_case(SKILL_FILE) {
            return Some("harnesses look for `SKILL.md` in exactly that letter case");
        }
        match kind {
            EntryKind::File { .. } => None,
            EntryKind::Link => {
                let leads_to_skill = matches!(self.container, Container::Folder(_))
                    && self.shown(path).join(SKILL_FILE).exists();
                leads_to_skill.then_some("a link to a skill is not followed")
            }
            EntryKind::Other => self.commit.is_some().then_some("a submodule is not searched"),
        }
    }

    fn is_inside_skill(&self, path: &str) -> bool {
        folders_above(path).any(|folder| self.entry(folder, SKILL_FILE).is_some())
    }

    /// Returns the frontmatter of the skill in `folder`, unless its `SKILL.md` is faulty or huge.
    pub fn frontmatter(&self, folder: &str) -> Option<Frontmatter> {
        if self.entry(folder, SKILL_FILE)?.size > MAX_SKILL_FILE_BYTES {
            return None;
        }
        Frontmatter::parse(&self.read(folder, SKILL_FILE).ok()?, &self.folder_name(folder)).ok()
    }

    /// Returns whether `name` is that of `folder`, or that of the skill in it.
    pub fn is_called(&self, folder: &str, name: &str) -> bool {
        self.folder_name(folder) == name
            || self
                .frontmatter(folder)
                .is_some_and(|frontmatter| Some(frontmatter.name) == SkillName::nearest(name))
    }

    /// Returns the files with a wanted name in the nearest folder above a skill that has any.
    ///
    /// If the tree is a folder within a git checkout, the search goes on up to the checkout's root.
    pub fn nearest_above(&self, skill: &str, is_wanted: fn(&str) -> bool) -> Vec<FoundFile> {
        let is_match = |name: &str, size: u64| is_wanted(name) && size < MAX_FOUND_FILE_BYTES;
        let root = self.on_disk("");
        let inside = folders_above(skill).map(|folder| self.files_in(folder, is_match));
        let outside = root
            .iter()
            .flat_map(|root| folders_up_to_checkout(root))
            .map(|folder| files_on_disk(folder, is_match));
        inside.chain(outside).find(|files| !files.is_empty()).unwrap_or_default()
    }

    /// Reads the files directly in `folder` whose name and size match.
    fn files_in(&self, folder: &str, is_match: impl Fn(&str, u64) -> bool) -> Vec<FoundFile> {
        self.under(folder)
            .filter(|(path, entry)| !path.contains('/') && is_match(path, entry.size))
            .map(|(name, _)| FoundFile {
                path: self.shown(&joined(folder, name)),
                bytes: self.read(folder, name).unwrap_or_default(),
            })
            .collect()
    }
}

/// Lists the folders above `folder` that belong to the same git checkout, nearest first.
fn folders_up_to_checkout(folder: &Path) -> impl Iterator<Item = &Path> {
    let levels = folder.ancestors().position(|above| above.join(".git").exists()).unwrap_or(0);
    folder.ancestors().skip(1).take(levels)
}

/// Reads the regular files directly in `folder` whose name and size match.
fn files_on_disk(folder: &Path, is_match: impl Fn(&str, u64) -> bool) -> Vec<FoundFile> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(metadata) = entry.metadata() else { continue };
        if metadata.is_file() && is_match(&entry.file_name().to_string_lossy(), metadata.len()) {
            let path = entry.path();
            files.push(FoundFile { bytes: fs::read(&path).unwrap_or_default(), path });
        }
    }
    files
}
