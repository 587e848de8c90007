//! A skill's files in memory, wherever they came from.

use std::path::{Path, PathBuf};

use super::text::Text;
use super::{Folder, Frontmatter, Note, SKILL_FILE, list_files};
use crate::{Digest, FileEntry, Manifest, SkillPath};

pub(crate) struct File {
    pub path: SkillPath,
    pub executable: bool,
    pub bytes: Vec<u8>,
}

pub(crate) struct Bundle {
    /// Its folder, for messages.
    pub shown: PathBuf,
    pub fields: Frontmatter,
    pub files: Vec<File>,
}

impl Bundle {
    pub fn new(shown: PathBuf, folder_name: &str, files: Vec<File>) -> Result<Self, Note> {
        let place = shown.join(SKILL_FILE);
        let file = files.iter().find(|file| file.path.as_str() == SKILL_FILE);
        let file = file.ok_or_else(|| Note::new(&place, super::NOT_A_FILE))?;
        let fields = Frontmatter::parse(&file.bytes, folder_name);
        Ok(Self { fields: fields.map_err(|problem| Note::at(&place, problem))?, shown, files })
    }

    pub fn read(folder: &Folder, avoid: &Path, warnings: &mut Vec<Note>) -> Result<Self, Note> {
        let files = list_files(folder, avoid, warnings)?.into_iter().map(|source| {
            let bytes = source.read(&folder.shown)?;
            Ok(File { path: source.path, executable: source.executable, bytes })
        });
        Self::new(folder.shown.clone(), &folder.name(), files.collect::<Result<_, _>>()?)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> + Clone {
        self.files.iter().map(|file| file.path.as_str())
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes.len() as u64).sum()
    }

    /// Those of its files that are text.
    pub fn texts(&self) -> impl Iterator<Item = Text<'_>> {
        self.files.iter().filter_map(Text::of)
    }

    pub fn manifest(&self) -> Manifest {
        let entry = |File { path, executable, bytes }: &File| FileEntry {
            path: path.clone(),
            size: bytes.len() as u64,
            sha256: Digest::of(bytes),
            executable: *executable,
        };
        Manifest::new(self.files.iter().map(entry).collect())
    }
}
