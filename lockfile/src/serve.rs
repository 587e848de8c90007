//! The bytes that a session is served: the signed ones, but for a few small, listed changes.

use lockmount_skill::{Activation, Digest, FileEntry, MANUAL_FIELD, SKILL_FILE, SkillName, yaml};
use lockmount_store::{Blobs, Store, Trusted, Version};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::disarm::Disarming;
use crate::{Locked, Skill};

/// What a harness needs of the files. A profile embeds it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Serving {
    /// Whether frontmatter that a strict parser would refuse, or misread, is served mended.
    pub mend: bool,
    /// Whether the harness would take a `SKILL.md` inside a skill for another skill.
    pub unlist_nested: bool,
    /// How a skill is hidden from the model, if it can be.
    pub manual: Option<Manual>,
    /// Whether it runs a `!` before a backtick even in the middle of a word.
    pub shell_anywhere: bool,
    /// Whether it attaches the file of an `@` that follows punctuation, such as a backslash.
    pub mentions_anywhere: bool,
    /// Ends the description of an imported skill, where nothing else tells it from the user's.
    pub import_mark: Option<String>,
    /// Whether this session has a folder for imported skills.
    #[serde(skip)]
    pub has_extra_folder: bool,
    /// Whether this session can be given text at its start.
    #[serde(skip)]
    pub preloads: bool,
    /// Whether a harness that joins it later can.
    #[serde(skip)]
    pub preloads_later: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Manual {
    /// By `disable-model-invocation`.
    Frontmatter,
    /// By a key, with dots between its levels, that is false in a YAML file of the skill.
    File { path: String, key: String },
    /// By the harness's settings, so the files stay as they are.
    Settings,
}

/// The shortest description that no harness drops a skill for.
pub(crate) const NO_DESCRIPTION: &str = ".";

/// One skill's folder, as a session sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Served {
    pub name: SkillName,
    pub digest: Digest,
    pub files: Vec<ServedFile>,
    pub changes: Vec<Change>,
    pub in_extra_folder: bool,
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

    /// Empty if there is no such file.
    pub(crate) fn bytes(&self, path: &str, blobs: &Blobs) -> lockmount_store::Result<Vec<u8>> {
        match self.files.iter().find(|file| file.path == path).map(|file| &file.content) {
            Some(Content::Signed { sha256, .. }) => blobs.read(sha256),
            Some(Content::Text(text)) => Ok(text.clone().into()),
            None => Ok(Vec::new()),
        }
    }

    /// Null if it cannot be read.
    pub(crate) fn yaml(&self, path: &str, blobs: &Blobs) -> lockmount_store::Result<Value> {
        Ok(yaml::decode(&self.bytes(path, blobs)?)
            .and_then(|text| yaml::parse(&text))
            .unwrap_or_default())
    }

    pub(crate) fn leave_out(&mut self, path: &str, why: &str) {
        self.files.retain(|file| file.path != path);
        self.note(path, why);
    }

    pub(crate) fn note(&mut self, path: &str, what: impl Into<String>) {
        self.changes.push(Change { path: path.into(), what: what.into() });
    }

    pub(crate) fn replace(&mut self, path: &str, text: String) {
        match self.files.iter_mut().find(|file| file.path == path) {
            Some(file) => file.content = Content::Text(text),
            None => self.files.push(ServedFile::text(path, text)),
        }
    }
}

/// The nearest mode that the harness has.
fn mode(locked: &Locked, version: &Version, is_served: bool, serving: &Serving) -> Activation {
    match (locked.activation, &serving.manual) {
        (Activation::Preload, _) if serving.preloads && is_served => Activation::Preload,
        (_, Some(Manual::Frontmatter)) if version.content.is_manual => Activation::Manual,
        (Activation::Preload, _) => Activation::Auto,
        (Activation::Manual, None) => Activation::NameOnly,
        (mode, _) => mode,
    }
}

/// `signed` is none for a skill of the repository.
pub(crate) fn serve(
    locked: Locked,
    version: &Version,
    signed: Option<&Trusted>,
    store: &Store,
    serving: &Serving,
) -> lockmount_store::Result<Skill> {
    let activation = mode(&locked, version, signed.is_some(), serving);
    let served = Served {
        name: locked.name.clone(),
        digest: locked.digest,
        files: Vec::new(),
        changes: Vec::new(),
        in_extra_folder: version.standing.is_imported
            && signed.is_some()
            && serving.has_extra_folder,
    };
    let mut skill = Skill { locked, version: version.clone(), served, activation, body: None };
    if let Some(trusted) = signed {
        fill(&mut skill, trusted, store, serving)?;
    }
    Ok(skill)
}

fn fill(
    skill: &mut Skill,
    trusted: &Trusted,
    store: &Store,
    serving: &Serving,
) -> lockmount_store::Result<()> {
    let Skill { locked, version, served, activation, body } = skill;
    served.files = trusted.manifest.files().iter().map(ServedFile::from).collect();
    let disarming = version
        .standing
        .is_imported
        .then_some(Disarming { grants: &version.standing.grants, serving });
    disarming.iter().try_for_each(|it| it.files(served, store.blobs()))?;
    let mut fields = Map::new();
    if locked.name != version.name {
        fields.insert("name".into(), locked.name.as_str().into());
    }
    match (*activation, &serving.manual) {
        (Activation::NameOnly, _) => _ = fields.insert("description".into(), NO_DESCRIPTION.into()),
        (Activation::Manual, Some(Manual::Frontmatter)) if !version.content.is_manual => {
            fields.insert(MANUAL_FIELD.into(), true.into());
        }
        (Activation::Manual, Some(Manual::File { path, key })) => {
            served.replace(path, with_false(served.yaml(path, store.blobs())?, key));
            served.note(path, format!("`{key}` is false"));
        }
        _ => {}
    }
    if let Some(mark) = serving.import_mark.as_ref().filter(|_| version.standing.is_imported) {
        let own = fields
            .get("description")
            .and_then(Value::as_str)
            .unwrap_or(&version.content.description);
        fields.insert("description".into(), format!("{own}{mark}").into());
    }
    let mut changes =
        Vec::from_iter(fields.iter().map(|(key, value)| format!("`{key}` is {value}")));
    changes.extend(
        locked
            .extends
            .as_ref()
            .map(|base| format!("its text begins by saying that it extends `{base}`")),
    );
    if !version.content.is_regular && (serving.mend || !changes.is_empty()) {
        changes.push("its frontmatter is mended, so that any parser reads it".into());
    }
    let needs_body = *activation == Activation::Preload
        || (serving.preloads_later && locked.activation == Activation::Preload);
    if !changes.is_empty() || needs_body || version.standing.is_imported {
        let mut text = trusted.frontmatter(store.blobs())?;
        changes.extend(disarming.iter().flat_map(|it| it.text(&mut text, &mut fields)));
        if let Some(base) = &locked.extends {
            text.body.insert_str(0, &format!(
                "This skill extends the skill `{base}`. Follow both; where the two differ, the rules here win.\n\n"
            ));
        }
        if !changes.is_empty() {
            served.replace(
                SKILL_FILE,
                if version.standing.is_imported {
                    text.flattened(&fields)
                } else {
                    text.rewritten(&fields)
                },
            );
        }
        *body = needs_body.then_some(text.body);
    }
    changes.into_iter().for_each(|what| served.note(SKILL_FILE, what));

    let is_nested = |path: &str| path.rsplit_once('/').is_some_and(|(_, name)| name == SKILL_FILE);
    for file in
        served.files.iter_mut().filter(|file| serving.unlist_nested && is_nested(&file.path))
    {
        file.listed = false;
        let what = "it opens by its name, and is left out of listings".into();
        served.changes.push(Change { path: file.path.clone(), what });
    }
    Ok(())
}

/// With one key set, as JSON, which is YAML too.
fn with_false(mut all: Value, key: &str) -> String {
    *key.split('.').fold(&mut all, |at, key| {
        if !at.is_object() {
            *at = json!({});
        }
        &mut at[key]
    }) = false.into();
    format!("{all:#}\n")
}
