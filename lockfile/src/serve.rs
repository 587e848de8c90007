//! The bytes that a session is served: the signed ones, but for a few small, listed changes.

use lockmount_store::skill::SKILL_FILE;
use lockmount_store::{Digest, FileEntry, SkillName, Store, Trusted};
use serde::{Deserialize, Serialize};
use serde_json::Map;

use crate::Locked;

/// What a harness needs of the files. A profile embeds it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Serving {
    /// Whether frontmatter that a strict parser would refuse, or misread, is served mended.
    pub mend: bool,
    /// Whether the harness would take a `SKILL.md` inside a skill for another skill.
    pub unlist_nested: bool,
}

/// One skill's folder, as a session sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Served {
    pub name: SkillName,
    pub digest: Digest,
    pub files: Vec<ServedFile>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServedFile {
    pub path: String,
    pub executable: bool,
    /// If not, it opens by its name and no listing shows it.
    pub listed: bool,
    pub content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Content {
    /// A blob, to be checked against its hash when it is read.
    Signed { sha256: Digest, size: u64 },
    /// Made for this session.
    Text(String),
}

/// A difference between what is served and what was signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    pub path: String,
    pub what: String,
}

impl ServedFile {
    pub fn text(path: impl Into<String>, text: impl Into<String>) -> Self {
        let content = Content::Text(text.into());
        Self { path: path.into(), executable: false, listed: true, content }
    }
}

impl From<&FileEntry> for ServedFile {
    fn from(file: &FileEntry) -> Self {
        let content = Content::Signed { sha256: file.sha256, size: file.size };
        Self { path: file.path.to_string(), executable: file.executable, listed: true, content }
    }
}

impl Served {
    /// How many folders it has, with its own.
    pub fn folders(&self) -> usize {
        let above = self
            .files
            .iter()
            .flat_map(|file| file.path.match_indices('/').map(|(end, _)| &file.path[..end]));
        1 + std::collections::HashSet::<&str>::from_iter(above).len()
    }

    fn note(&mut self, path: &str, what: impl Into<String>) {
        self.changes.push(Change { path: path.into(), what: what.into() });
    }

    fn replace(&mut self, path: &str, text: String) {
        match self.files.iter_mut().find(|file| file.path == path) {
            Some(file) => file.content = Content::Text(text),
            None => self.files.push(ServedFile::text(path, text)),
        }
    }
}

pub(crate) fn serve(
    skill: &Locked,
    trusted: &Trusted,
    store: &Store,
    serving: &Serving,
) -> lockmount_store::Result<Served> {
    let files = trusted.manifest.files().iter().map(ServedFile::from).collect();
    let mut served =
        Served { name: skill.name.clone(), digest: skill.digest, files, changes: Vec::new() };
    let mut fields = Map::new();
    if skill.name != trusted.version.name {
        served.note(SKILL_FILE, format!("`name` is `{}`", skill.name));
        fields.insert("name".into(), skill.name.as_str().into());
    }
    if !trusted.version.is_regular && (serving.mend || !served.changes.is_empty()) {
        served.note(SKILL_FILE, "its frontmatter is mended, so that any parser reads it");
    }
    if !served.changes.is_empty() {
        served.replace(SKILL_FILE, store.frontmatter(trusted)?.rewritten(&fields));
    }
    let is_nested = |path: &str| path.rsplit_once('/').is_some_and(|(_, name)| name == SKILL_FILE);
    for file in
        served.files.iter_mut().filter(|file| serving.unlist_nested && is_nested(&file.path))
    {
        file.listed = false;
        let what = "it opens by its name, and is left out of listings".into();
        served.changes.push(Change { path: file.path.clone(), what });
    }
    Ok(served)
}
