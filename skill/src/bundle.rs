//! A skill's files in memory, wherever they came from.

use std::path::PathBuf;

use serde_json::Value;

use crate::text::Text;
use crate::{
    Content, Digest, FileEntry, Frontmatter, Manifest, Note, Route, SKILL_FILE, SkillPath,
};

pub struct File {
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

pub struct Bundle {
    /// Its folder, for messages.
    pub shown: PathBuf,
    pub fields: Frontmatter,
    pub files: Vec<File>,
}

impl Bundle {
    pub fn new(shown: PathBuf, folder_name: &str, files: Vec<File>) -> Result<Self, Note> {
        let place = shown.join(SKILL_FILE);
        let file = files.iter().find(|file| file.path.as_str() == SKILL_FILE);
        let file = file.ok_or_else(|| Note::new(&place, crate::NOT_A_FILE))?;
        let fields = Frontmatter::parse(&file.bytes, folder_name);
        Ok(Self { fields: fields.map_err(|problem| Note::at(&place, problem))?, shown, files })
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

    /// Returns what its files say about it. `manifest` must be its own.
    pub fn content(&self, manifest: &Manifest) -> Content {
        let within =
            self.files.iter().flat_map(|file| Route::within(file.path.as_str(), &file.bytes));
        Content::new(&self.fields, manifest, within.collect())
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
