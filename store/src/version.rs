//! A version of a skill, and its state.

use serde::{Deserialize, Serialize};

use crate::skill::{Frontmatter, Route, Routes};
use crate::{Digest, Manifest, Origin, SkillName, tokens};

/// Only `Allowed` versions are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Candidate,
    Allowed,
    Held,
    Blocked,
    Yanked,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One immutable state of a skill, as found at one origin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Version {
    pub name: SkillName,
    pub description: String,
    pub origin: Origin,
    pub digest: Digest,
    pub label: String,
    pub state: State,
    /// Whether this is what was last added, synced or imported at the origin.
    pub head: bool,
    pub files: u64,
    pub bytes: u64,
    pub catalog_tokens: u64,
    pub body_tokens: u64,
    pub added: String,
    /// Whether its frontmatter can be read as it is.
    #[serde(skip)]
    pub is_regular: bool,
    /// `metadata.job` and `metadata.extends`.
    pub job: Option<String>,
    pub extends: Option<String>,
    /// Whether its own frontmatter keeps it from the model.
    #[serde(skip)]
    pub is_manual: bool,
    /// Higher for a later head of its origin; none if it never was one.
    #[serde(skip)]
    pub head_order: Option<u64>,
    /// Whether a sync has found its origin gone.
    #[serde(skip)]
    pub is_removed: bool,
    /// Whether it came from a stranger, and so is served disarmed.
    pub imported: bool,
    /// Whether it came by `import` or `sync`, and no person has decided on it since.
    pub provisional: bool,
    /// How it acts unasked, and how much of that is granted to an imported one.
    pub routes: Routes,
    pub grants: Routes,
}

impl Version {
    /// As it is before it is entered. Its label is empty if it gives itself none.
    pub(crate) fn of(fields: &Frontmatter, manifest: &Manifest, origin: &Origin) -> Self {
        Self {
            name: fields.name.clone(),
            description: fields.description.clone(),
            origin: origin.clone(),
            digest: Digest::of(&manifest.to_bytes()),
            label: fields.version.clone().unwrap_or_default(),
            state: State::Allowed,
            head: false,
            files: manifest.files().len() as u64,
            bytes: manifest.files().iter().map(|file| file.size).sum(),
            catalog_tokens: tokens::catalog_entry(fields.name.as_str(), &fields.description),
            body_tokens: tokens::estimate(&fields.body),
            added: String::new(),
            is_regular: fields.is_regular,
            job: fields.metadata("job"),
            extends: fields.metadata("extends"),
            is_manual: fields.is_manual(),
            head_order: None,
            is_removed: false,
            imported: false,
            provisional: false,
            routes: Route::all_of(fields, manifest.files().iter().map(|file| file.path.as_str())),
            grants: Routes::new(),
        }
    }

    /// The routes that are turned off when it is served.
    pub fn disarmed(&self) -> Routes {
        self.routes.difference(&self.grants).copied().filter(|_| self.imported).collect()
    }

    /// Its state, to follow "it is".
    pub fn standing(&self) -> String {
        match self.state {
            State::Candidate => "a candidate until a person allows it".into(),
            state => state.to_string(),
        }
    }
}
