//! The skills and folders that a hook knows of, by which it turns a path into a skill's name.

use std::collections::BTreeSet;
use std::path::{self, Component, Path, PathBuf};

use lockmount_accesslog::{Signal, SignalKind};
use lockmount_skill::SKILL_FILE;
use serde::{Deserialize, Serialize};

use super::Message;
use crate::harness::survey::Survey;
use crate::home::paths::{expand, name_of, real};

/// The skills and the folders that a hook may name. Every path has had its links resolved.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Known {
    /// The names of the skills that lockmount has found, in the lock or outside it.
    pub names: BTreeSet<String>,
    /// The folders that show the lock.
    pub roots: Vec<PathBuf>,
    /// The folders in which the harness finds skills outside the lock.
    pub outside: Vec<PathBuf>,
    /// The folders of the lock's skills that are in the repository, each with the skill's name.
    pub repository: Vec<(PathBuf, String)>,
    /// The names that both a locked skill and an outside one have. Only a path says which is meant.
    pub contested: BTreeSet<String>,
    /// What the harness puts before the name of an imported skill, in this session.
    pub import_prefix: Option<String>,
}

impl Known {
    /// Returns what is known besides the lock: the survey's outside skills, and `project` folders.
    pub fn besides(survey: &Survey, project: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut known = Self::default();
        for outside in &survey.outside {
            known.names.extend(outside.names.iter().cloned());
            known.outside.extend(outside.folders.iter().map(|folder| real(folder)));
        }
        known.outside.extend(project.into_iter().map(|folder| real(&folder)));
        known
    }

    /// Returns a skill's name as the lock has it, without the prefix of an imported skill.
    pub(super) fn without_prefix<'a>(&self, name: &'a str) -> &'a str {
        self.import_prefix.as_ref().and_then(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
    }

    /// Returns whether the lock's skill of this name is read from the repository, not the mount.
    pub(super) fn is_in_repository(&self, skill: &str) -> bool {
        self.repository.iter().any(|(_, name)| name == skill)
    }

    /// Completes `template` with the skill that `file` belongs to.
    ///
    /// Returns `None` for a file of no skill, since its path must not leave the hook.
    pub(super) fn locate(&self, file: &str, template: Message) -> Option<Message> {
        // No file has so long a path, and resolving one could outlast the hook's timeout.
        if file.len() >= libc::PATH_MAX as usize {
            return None;
        }
        let file = path::absolute(expand(Path::new(file), Path::new(".")).ok()?).ok()?;
        // The path is first tried as it is written. Resolving its links would look into the mount,
        // where a failed lookup is recorded as an access.
        let is_direct = !file.components().any(|part| part == Component::ParentDir);
        if is_direct && let Some(within) = self.within_mount(&file) {
            return of_mounted_file(within, template);
        }
        let resolved = real(&file);
        if let Some(within) = self.within_mount(&resolved) {
            return of_mounted_file(within, template);
        }
        for (folder, name) in &self.repository {
            if let Some(path) = resolved.strip_prefix(folder).ok().and_then(Path::to_str)
                && resolved.is_file()
            {
                let skill = Some(name.clone());
                return Some(Message { skill, path: Some(path.into()), ..template });
            }
        }
        self.of_outside_file(&file, template)
    }

    /// Returns the part of `file` below a folder that shows the lock.
    fn within_mount<'a>(&self, file: &'a Path) -> Option<&'a str> {
        self.roots.iter().find_map(|root| file.strip_prefix(root).ok())?.to_str()
    }

    /// Returns a load of the skill outside the lock whose `SKILL.md` is `file`.
    ///
    /// Either the harness must have called it a load, or the skill must be where the harness finds
    /// skills. Any other `SKILL.md` is only a file that the agent works on.
    fn of_outside_file(&self, file: &Path, template: Message) -> Option<Message> {
        let folder = file.parent().filter(|_| file.ends_with(SKILL_FILE))?;
        let is_where_harness_looks = || {
            let above = real(folder.parent().unwrap_or(folder));
            self.outside.iter().any(|root| above.starts_with(root))
        };
        let is_load = template.signal.kind == SignalKind::Load || is_where_harness_looks();
        let signal = Signal { kind: SignalKind::Load, ..template.signal };
        let message = Message { signal, skill: Some(name_of(folder)), outside: true, ..template };
        (is_load && file.exists()).then_some(message)
    }
}

/// Completes `template` for a file of the mount, given as `SKILL/PATH`.
fn of_mounted_file(within: &str, template: Message) -> Option<Message> {
    let (skill, path) = within.split_once('/')?;
    Some(Message { skill: Some(skill.into()), path: Some(path.into()), ..template })
}
