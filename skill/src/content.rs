//! What a skill's files say about it.

use crate::{Frontmatter, Manifest, Route, Routes, tokens};

/// The facts about a version that follow from its files, and so never change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Content {
    /// The text by which a model decides whether to load the skill.
    pub description: String,
    /// How many files the version has.
    pub files: u64,
    /// The size of those files together.
    pub bytes: u64,
    /// An estimate of the tokens that its name and description cost in every session.
    pub catalog_tokens: u64,
    /// An estimate of the tokens that a load costs.
    pub body_tokens: u64,
    /// Whether every harness can read its frontmatter as it is written.
    pub is_regular: bool,
    /// Whether its own frontmatter keeps it from the model.
    pub is_manual: bool,
    /// Its `metadata.job`. A lock has at most one skill for each job.
    pub job: Option<String>,
    /// Its `metadata.extends`, which names the skill that it builds on.
    pub extends: Option<String>,
    /// The ways in which it makes a harness act unasked.
    pub routes: Routes,
}

impl Content {
    /// Describes a version. `routes_within` are those that [`Route::within`] found in its files.
    pub fn new(fields: &Frontmatter, manifest: &Manifest, routes_within: Routes) -> Self {
        let files = manifest.files();
        let mut routes = Route::all_of(fields, files.iter().map(|file| file.path.as_str()));
        routes.extend(routes_within);
        Self {
            description: fields.description.clone(),
            files: files.len() as u64,
            bytes: files.iter().map(|file| file.size).sum(),
            catalog_tokens: tokens::catalog_entry(fields.name.as_str(), &fields.description),
            body_tokens: tokens::estimate(&fields.body),
            is_regular: fields.is_regular,
            is_manual: fields.is_manual(),
            job: fields.metadata("job"),
            extends: fields.metadata("extends"),
            routes,
        }
    }
}
