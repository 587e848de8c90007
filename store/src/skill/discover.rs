//! Finds the folders that hold a `SKILL.md`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Note, SKILL_FILE, is_litter};
use crate::Result;
use crate::error::IoContext;

pub(crate) struct Folder {
    /// As it was reached from what the user typed, for messages.
    pub shown: PathBuf,
    pub real: PathBuf,
}

impl Folder {
    pub fn name(&self) -> String {
        self.real.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

#[derive(Default)]
pub(crate) struct Discovery {
    /// In the order of the paths given, then by name; once per real folder.
    pub skills: Vec<Folder>,
    pub warnings: Vec<Note>,
    pub refused: Vec<Note>,
    /// The paths given under which there is nothing like a skill.
    pub empty: Vec<PathBuf>,
    visited: HashSet<PathBuf>,
}

/// Searches `paths` at any depth, leaving out the folder `avoid`.
pub(crate) fn discover(paths: &[PathBuf], avoid: &Path) -> Result<Discovery> {
    let mut found = Discovery::default();
    found.visited.insert(avoid.to_owned());
    for path in paths {
        let shown = match path.parent() {
            Some(folder) if path.ends_with(SKILL_FILE) && path.is_file() => folder,
            _ => path,
        };
        let shown = if shown.as_os_str().is_empty() { Path::new(".") } else { shown };
        fs::read_dir(shown).doing("search", shown)?;
        let real = shown.canonicalize().doing("search", shown)?;

        let known = found.skills.iter().any(|skill| skill.real.starts_with(&real));
        let before = found.skills.len() + found.refused.len();
        let mut pending = vec![(Folder { shown: shown.to_owned(), real }, false)];
        while let Some((folder, in_skill)) = pending.pop() {
            pending.extend(found.visit(folder, in_skill).into_iter().rev());
        }
        if !known && before == found.skills.len() + found.refused.len() {
            found.empty.push(path.clone());
        }
    }
    Ok(found)
}

impl Discovery {
    /// Returns the folders to search next, each with whether it is inside a skill.
    fn visit(&mut self, folder: Folder, in_skill: bool) -> Vec<(Folder, bool)> {
        if !self.visited.insert(folder.real.clone()) {
            return Vec::new();
        }
        let entries = fs::read_dir(&folder.real).and_then(|entries| {
            entries.map(|entry| entry.and_then(|e| Ok((e.file_name(), e.file_type()?)))).collect()
        });
        let mut entries: Vec<(_, fs::FileType)> = entries.unwrap_or_else(|error| {
            self.refused.push(Note::new(&folder.shown, format!("cannot be searched: {error}")));
            Vec::new()
        });
        entries.sort_by(|a, b| a.0.cmp(&b.0));

        let is_skill = entries.iter().any(|(name, _)| name == SKILL_FILE);
        let in_skill = in_skill || is_skill;
        let mut below = Vec::new();
        for (name, kind) in entries.into_iter().filter(|(name, _)| !is_litter(name)) {
            let (shown, real) = (folder.shown.join(&name), folder.real.join(&name));
            if kind.is_dir() {
                below.push((Folder { shown, real }, in_skill));
            } else if in_skill {
                // Whatever else is in a skill is one of its files.
            } else if name.eq_ignore_ascii_case(SKILL_FILE) {
                let message =
                    "harnesses look for `SKILL.md` in exactly that letter case; rename it";
                self.refused.push(Note::new(&shown, message));
            } else if kind.is_symlink() {
                match real.canonicalize() {
                    // A link to a folder above is a loop, and may be a way to the whole disk.
                    Ok(real) if real.is_dir() && !folder.real.starts_with(&real) => {
                        below.push((Folder { shown, real }, false));
                    }
                    Ok(_) => {}
                    Err(error) => {
                        let message = format!("this link cannot be followed: {error}");
                        self.warnings.push(Note::new(&shown, message));
                    }
                }
            }
        }
        if is_skill {
            self.skills.push(folder);
        }
        below
    }
}
