//! The skill folders that a harness's settings name, besides its usual ones.

use std::env;
use std::path::{Path, PathBuf};

use crate::error::Result;
use regex_lite::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use super::Folder;
use super::folders::Variables;
use crate::home::paths::expand;
use crate::home::text_file;

/// Where a harness has settings, in JSON that may have comments, and which of them names folders.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A JSON pointer to a list of paths, or to one text with `:` between them.
    key: String,
    /// The user's files.
    user: Vec<Folder>,
    /// A variable that holds the text of such a file.
    variable: Option<String>,
    /// A repository's files, which are looked for wherever its project folders are.
    project: Vec<PathBuf>,
    /// Whether a relative path starts at its file, and not at the working directory.
    relative_to_file: bool,
}

impl Settings {
    /// What the user's own settings name, for a harness that works in `current`.
    pub fn of_user(&self, variables: Variables, current: &Path) -> Result<Vec<PathBuf>> {
        let mut named = Vec::new();
        for file in &self.user {
            named
                .extend(file.paths(variables)?.iter().flat_map(|file| self.in_file(file, current)));
        }
        if let Some(text) = self.variable.as_ref().and_then(|name| env::var(name).ok()) {
            named.extend(self.in_text(&text, current));
        }
        Ok(named)
    }

    /// What a repository's settings in the folder `level` name.
    pub fn of_project(&self, level: &Path, current: &Path) -> Vec<PathBuf> {
        self.project.iter().flat_map(|file| self.in_file(&level.join(file), current)).collect()
    }

    /// Settings that cannot be read name nothing, as they do for the harness.
    fn in_file(&self, file: &Path, current: &Path) -> Vec<PathBuf> {
        let base = file.parent().filter(|_| self.relative_to_file).unwrap_or(current);
        let text = file.is_file().then(|| text_file::read(file).ok()).flatten();
        text.map(|text| self.in_text(&text, base)).unwrap_or_default()
    }

    fn in_text(&self, text: &str, base: &Path) -> Vec<PathBuf> {
        let settings: Value =
            jsonc_parser::parse_to_serde_value(text, &Default::default()).unwrap_or_default();
        let paths: Vec<&str> = match settings.pointer(&self.key) {
            Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
            Some(Value::String(list)) => list.split(':').collect(),
            _ => Vec::new(),
        };
        let paths = paths.into_iter().map(str::trim).filter(|path| !path.is_empty());
        paths.filter_map(|path| expand(with_variables(path).as_ref(), base).ok()).collect()
    }
}

/// Fills in `$NAME`, `${NAME}` and `{env:NAME}`.
fn with_variables(path: &str) -> String {
    let variable = Regex::new(r"\$(\w+)|(?:\$\{|\{env:)(\w+)\}").expect("the pattern is fixed");
    let value = |found: &Captures| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        env::var(name).unwrap_or_else(|_| found[0].to_owned())
    };
    variable.replace_all(path, value).into_owned()
}
