//! Where a harness looks for skills.

use std::collections::BTreeMap;
use std::fs;
use std::path::{self, Path, PathBuf};

use lockmount_skill::SKILL_FILE;
use serde::Deserialize;

use super::settings::Settings;
use crate::error::Result;
use crate::home::env;
use crate::home::paths::expand;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Folders {
    /// The first shows the lock, and the others are covered.
    user: Vec<Folder>,
    /// The one of those that the harness must be able to write to.
    pub written: Option<Folder>,
    /// Relative to the working directory.
    pub project: Vec<PathBuf>,
    /// Whether it also looks for those in each folder up to the repository's root.
    pub upward: bool,
    /// Whether it does so only in a git repository. Otherwise it then goes all the way up.
    pub upward_needs_git: bool,
    /// Whether, from a linked worktree that has none, it takes those of the main checkout.
    pub main_checkout: bool,
    /// Whether also in each folder below the working directory.
    pub downward: bool,
    /// How many levels down it finds a skill.
    pub depth: usize,
    /// The options that make it work in another folder.
    pub moved_by: Vec<String>,
    /// Whether its first operand does that too.
    pub moved_by_operand: bool,
    /// The options that give it one more folder, each with the project folders that it reads there.
    pub added_by: BTreeMap<String, Vec<PathBuf>>,
    /// Folders that a variable or an option names.
    pub named: Vec<Folder>,
    pub settings: Settings,
    /// Folders that lockmount leaves as they are, by what they hold: `extra`, `plugin`…
    pub other: BTreeMap<String, Vec<Folder>>,
}

impl Default for Folders {
    fn default() -> Self {
        Self {
            user: Vec::new(),
            written: None,
            project: Vec::new(),
            upward: false,
            upward_needs_git: false,
            main_checkout: false,
            downward: false,
            depth: 1,
            moved_by: Vec::new(),
            moved_by_operand: false,
            added_by: BTreeMap::new(),
            named: Vec::new(),
            settings: Settings::default(),
            other: BTreeMap::new(),
        }
    }
}

/// A path that may start with `~`, `${NAME}` or `${NAME:-DEFAULT}`. A variable that is unset and
/// has no default gives no folder.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Folder {
    variable: Option<String>,
    default: Option<PathBuf>,
    rest: PathBuf,
}

impl TryFrom<String> for Folder {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (variable, default, rest) =
            match text.strip_prefix("${").and_then(|it| it.split_once('}')) {
                Some((inside, rest)) => match inside.split_once(":-") {
                    Some((name, default)) => (Some(name), Some(default), rest),
                    None => (Some(inside), None, rest),
                },
                None if text.starts_with(['/', '~']) => (None, Some(&*text), ""),
                None => return Err(format!("`{text}` must start with `/`, `~` or `${{NAME}}`")),
            };
        let rest = rest.trim_start_matches('/').into();
        Ok(Self { variable: variable.map(Into::into), default: default.map(Into::into), rest })
    }
}

/// Gives the paths that a name in a [`Folder`] stands for.
pub type Variables<'a> = &'a dyn Fn(&str) -> Vec<PathBuf>;

impl Folder {
    pub fn path(&self) -> Result<Option<PathBuf>> {
        Ok(self.paths(&|name| Vec::from_iter(env::path(name)))?.pop())
    }

    /// For a variable that may hold a list.
    pub fn paths(&self, variable: Variables) -> Result<Vec<PathBuf>> {
        let mut bases = self.variable.as_deref().map(variable).unwrap_or_default();
        if bases.is_empty() {
            bases.extend(self.default.clone());
        }
        let whole = |base: &PathBuf| {
            let path = path::absolute(expand(base, Path::new("."))?.join(&self.rest))?;
            Ok(path.components().collect())
        };
        bases.iter().filter(|base| !base.as_os_str().is_empty()).map(whole).collect()
    }
}

impl Folders {
    pub fn user(&self) -> Result<Vec<PathBuf>> {
        self.user.iter().filter_map(|folder| folder.path().transpose()).collect()
    }
}

/// The skills in `folder`, as a harness finds them: not under a dot, and not inside each other.
pub fn skills_in(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_plain = |entry: &fs::DirEntry| {
        !entry.file_name().as_encoded_bytes().starts_with(b".")
            && entry.file_name() != "node_modules"
    };
    let mut children = Vec::from_iter(entries.filter(is_plain).map(|entry| entry.path()));
    children.sort();
    let search = |child: PathBuf| match child.join(SKILL_FILE).exists() {
        true => vec![child],
        false if depth > 1 => skills_in(&child, depth - 1),
        false => Vec::new(),
    };
    children.into_iter().flat_map(search).collect()
}
