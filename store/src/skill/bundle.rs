//! A skill's files in memory, wherever they came from.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::text::Text;
use super::{Folder, Frontmatter, Note, Route, SKILL_FILE, list_files, read_files};
use crate::{Digest, FileEntry, Manifest, Origin, SkillPath, Version};

pub(crate) struct File {
    pub path: SkillPath,
    pub executable: bool,
    pub bytes: Vec<u8>,
}

impl File {
    /// Its line in a manifest.
    pub fn entry(&self) -> FileEntry {
        FileEntry {
            path: self.path.clone(),
            size: self.bytes.len() as u64,
            sha256: Digest::of(&self.bytes),
            executable: self.executable,
        }
    }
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

    /// Files that cannot be part of a skill go to `left_out`, and local secrets to `secrets`.
    pub fn read(
        folder: &Folder,
        avoid: &Path,
        left_out: &mut Vec<Note>,
        secrets: &mut Vec<Note>,
    ) -> Result<Self, Note> {
        let mut files = Vec::new();
        read_files::<Note>(folder, list_files(folder, avoid, left_out)?, secrets, |file| {
            files.push(file);
            Ok(())
        })?;
        Self::new(folder.shown.clone(), &folder.name(), files)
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

    /// What YAML's escapes and folding spell in its frontmatter, each on the line of its field.
    pub fn spelled(&self) -> Text<'_> {
        let raw =
            self.files.iter().find(|file| file.path.as_str() == SKILL_FILE).and_then(Text::of);
        let head = raw
            .as_ref()
            .map_or("", |it| &it.text[..it.text.len().saturating_sub(self.fields.body.len())]);
        let mut lines = vec![String::new(); head.lines().count() + 1];
        for (key, value) in &self.fields.fields {
            let at = self.fields.line(key).clamp(1, lines.len()) - 1;
            for text in
                [key.as_str()].into_iter().chain(strings(value)).filter(|text| !head.contains(text))
            {
                lines[at] += &format!("{} ", text.replace('\n', " "));
            }
        }
        Text::new(SKILL_FILE, lines.join("\n").into())
    }

    /// As it is before it is entered.
    pub fn version(&self, origin: &Origin) -> Version {
        let mut version = Version::of(&self.fields, &self.manifest(), origin);
        version
            .routes
            .extend(self.files.iter().flat_map(|it| Route::within(it.path.as_str(), &it.bytes)));
        version
    }

    pub fn manifest(&self) -> Manifest {
        Manifest::new(self.files.iter().map(File::entry).collect())
    }
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(all) => {
            all.iter().flat_map(|(key, it)| [vec![key.as_str()], strings(it)].concat()).collect()
        }
        _ => Vec::new(),
    }
}
