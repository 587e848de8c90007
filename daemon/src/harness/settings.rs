//! Finds the folders of skills that a harness's settings name, besides its usual ones.

use std::env;
use std::path::{Path, PathBuf};

use regex_lite::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use super::Folder;
use super::folders::Variables;
use crate::error::Result;
use crate::home::paths::expand;
use crate::home::text_file;

/// The `folders.settings` section of a profile: the harness's settings files, and the setting in
/// them that names folders of skills. The files are JSON, and may have comments.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A JSON pointer to a list of paths, or to one text with `:` between them.
    key: String,
    /// The user's settings files.
    user: Vec<Folder>,
    /// An environment variable that holds the text of a settings file.
    variable: Option<String>,
    /// A repository's settings files, which are looked for wherever project folders are.
    project: Vec<PathBuf>,
    /// Whether a relative path starts at the settings file's folder, not the working directory.
    relative_to_file: bool,
}

impl Settings {
    /// Returns the paths that the user's own settings name, for a harness that works in `current`.
    pub fn of_user(&self, variables: Variables, current: &Path) -> Result<Vec<PathBuf>> {
        let mut named = Vec::new();
        for file in &self.user {
            for path in file.paths(variables)? {
                named.extend(self.in_file(&path, current));
            }
        }
        if let Some(text) = self.variable.as_ref().and_then(|name| env::var(name).ok()) {
            named.extend(self.in_text(&text, current));
        }
        Ok(named)
    }

    /// Returns the paths that a repository's settings in `folder` name.
    pub fn of_project(&self, folder: &Path, current: &Path) -> Vec<PathBuf> {
        self.project.iter().flat_map(|file| self.in_file(&folder.join(file), current)).collect()
    }

    /// Returns the paths that one file names. A file that cannot be read names none, as it does for
    /// the harness.
    fn in_file(&self, file: &Path, current: &Path) -> Vec<PathBuf> {
        let base = file.parent().filter(|_| self.relative_to_file).unwrap_or(current);
        if !file.is_file() {
            return Vec::new();
        }
        text_file::read(file).map(|text| self.in_text(&text, base)).unwrap_or_default()
    }

    /// Returns the paths that the text of a settings file names. Relative ones start at `base`.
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

/// Fills in `$NAME`, `${NAME}` and `{env:NAME}` from the environment. An unset variable stays.
fn with_variables(path: &str) -> String {
    let variable = Regex::new(r"\$(\w+)|(?:\$\{|\{env:)(\w+)\}").expect("the pattern is fixed");
    let value = |found: &Captures| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        env::var(name).unwrap_or_else(|_| found[0].to_owned())
    };
    variable.replace_all(path, value).into_owned()
}
