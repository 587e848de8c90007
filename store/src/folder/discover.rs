//! Finds the folders that hold a `SKILL.md`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};

use lockmount_skill::{Note, SKILL_FILE, is_litter};

use crate::Result;
use crate::error::IoContext;

/// A folder on this machine.
pub struct Folder {
    /// The path by which it was reached from what the user typed, for messages.
    pub shown: PathBuf,
    /// Its canonical path.
    pub real: PathBuf,
}

impl Folder {
    /// Returns the last part of its canonical path, which names a skill that has no `name` field.
    pub fn name(&self) -> String {
        self.real.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// What a search has found.
#[derive(Default)]
pub struct Discovery {
    /// The skills' folders, each once, in the order of the paths given and then by name.
    pub skills: Vec<Folder>,
    /// Links that could not be followed.
    pub warnings: Vec<Note>,
    /// Folders that could not be searched, and files whose name is `SKILL.md` in another case.
    pub refused: Vec<Note>,
    /// The paths given under which there is nothing like a skill.
    pub empty: Vec<PathBuf>,
    visited: HashSet<PathBuf>,
}

/// A folder that is still to be searched.
struct Pending {
    folder: Folder,
    is_inside_skill: bool,
}

/// Searches `paths` at any depth, leaving out the folder `avoid`.
pub fn discover(paths: &[PathBuf], avoid: &Path) -> Result<Discovery> {
    let mut found = Discovery::default();
    found.visited.insert(avoid.to_owned());
    for path in paths {
        let folder = starting_folder(path)?;
        let was_searched = found.skills.iter().any(|skill| skill.real.starts_with(&folder.real));
        let found_before = found.skills.len() + found.refused.len();
        let mut stack = vec![Pending { folder, is_inside_skill: false }];
        while let Some(pending) = stack.pop() {
            stack.extend(found.visit(pending).into_iter().rev());
        }
        if !was_searched && found_before == found.skills.len() + found.refused.len() {
            found.empty.push(path.clone());
        }
    }
    Ok(found)
}

/// Returns the folder that `path` names. The path of a `SKILL.md` stands for its folder.
fn starting_folder(path: &Path) -> Result<Folder> {
    let shown = match path.parent() {
        Some(folder) if path.ends_with(SKILL_FILE) && path.is_file() => folder,
        _ => path,
    };
    let shown = if shown.as_os_str().is_empty() { Path::new(".") } else { shown };
    fs::read_dir(shown).doing("search", shown)?;
    Ok(Folder { shown: shown.to_owned(), real: shown.canonicalize().doing("search", shown)? })
}

fn sorted_entries(folder: &Path) -> io::Result<Vec<(OsString, FileType)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        entries.push((entry.file_name(), entry.file_type()?));
    }
    entries.sort_by(|(left, _), (right, _)| left.cmp(right));
    Ok(entries)
}

impl Discovery {
    /// Looks into one folder, and returns the folders to search next.
    fn visit(&mut self, Pending { folder, is_inside_skill }: Pending) -> Vec<Pending> {
        if !self.visited.insert(folder.real.clone()) {
            return Vec::new();
        }
        let entries = sorted_entries(&folder.real).unwrap_or_else(|error| {
            self.refused.push(Note::new(&folder.shown, format!("cannot be searched: {error}")));
            Vec::new()
        });

        let is_skill = entries.iter().any(|(name, _)| name == SKILL_FILE);
        let is_inside_skill = is_inside_skill || is_skill;
        let mut below = Vec::new();
        for (name, kind) in entries.into_iter().filter(|(name, _)| !is_litter(name)) {
            let shown = folder.shown.join(&name);
            let real = folder.real.join(&name);
            if kind.is_dir() {
                below.push(Pending { folder: Folder { shown, real }, is_inside_skill });
            } else if is_inside_skill {
                // Whatever else is in a skill is one of its files.
            } else if name.eq_ignore_ascii_case(SKILL_FILE) {
                let message =
                    "harnesses look for `SKILL.md` in exactly that letter case; rename it";
                self.refused.push(Note::new(&shown, message));
            } else if kind.is_symlink() {
                match real.canonicalize() {
                    // A link to a folder above is a loop, and may be a way to the whole disk.
                    Ok(real) if real.is_dir() && !folder.real.starts_with(&real) => {
                        below.push(Pending { folder: Folder { shown, real }, is_inside_skill });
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
