//! The skills that a harness would find without lockmount, and what to tell the user of them.

use std::collections::{BTreeSet, HashSet};
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use lockmount_lockfile::Admitted;
use lockmount_skill::SKILL_FILE;

use super::directions::Arguments;
use super::{Folder, Profile, skills_in};
use crate::error::Result;
use crate::home::paths::{name_of, real};
use crate::notice::{Level, Notice, Notices};
use crate::text::{count, some_of};

/// As deep as a plugin's skills lie in any harness's cache.
const OTHER_DEPTH: usize = 5;

/// The kind of the skills that the user's settings name.
const EXTRA: &str = "extra";

/// In a profile's folders, where the harness's program really is.
const PROGRAM: &str = "PROGRAM_FOLDER";

pub struct Survey {
    /// The user's folders, each with its skills.
    pub user: Vec<(PathBuf, Vec<PathBuf>)>,
    /// What the user's settings name, where the session hides that.
    pub named: Vec<PathBuf>,
    pub outside: Vec<Outside>,
}

/// Skills of one kind that the harness has besides the lock.
pub struct Outside {
    kind: String,
    pub folders: Vec<PathBuf>,
    pub names: BTreeSet<String>,
}

/// Those of `folders` that have skills, each with them.
pub fn user_skills(folders: &[PathBuf], depth: usize) -> Vec<(PathBuf, Vec<PathBuf>)> {
    let mut seen = HashSet::new();
    let folders = folders.iter().filter(|folder| seen.insert(real(folder)));
    let found = folders.map(|folder| (folder.clone(), skills_in(folder, depth)));
    found.filter(|(_, skills)| !skills.is_empty()).collect()
}

/// The skills at a path that a setting names, which may be one itself.
fn skills_at(path: &Path, depth: usize) -> Vec<PathBuf> {
    match path.parent() {
        Some(folder) if path.ends_with(SKILL_FILE) && path.exists() => vec![folder.into()],
        _ if path.is_file() || path.join(SKILL_FILE).exists() => vec![path.into()],
        _ => skills_in(path, depth),
    }
}

impl Survey {
    /// For a harness that works in `current`. `is_sealed` says that the session hides what the
    /// user's settings name, as it does the user folders.
    pub fn take(
        profile: &Profile,
        command: &[OsString],
        current: &Path,
        is_sealed: bool,
    ) -> Result<Self> {
        let depth = profile.folders.depth;
        let mut this = Self::outside(profile, command, current)?;
        this.user = user_skills(&profile.folders.user()?, depth);
        if is_sealed {
            let extra = this.outside.extract_if(.., |outside| outside.kind == EXTRA);
            this.named = extra.flat_map(|outside| outside.folders).collect();
            this.user.extend(this.named.iter().map(|path| (path.clone(), skills_at(path, depth))));
        }
        Ok(this)
    }

    /// Without a look at the user's folders, which a mount would take for the harness's.
    pub fn outside(profile: &Profile, command: &[OsString], current: &Path) -> Result<Self> {
        let arguments = Arguments::of(profile, command);
        let variable = |name: &str| match name {
            PROGRAM => Vec::from_iter(
                command.iter().find(|word| profile.is_command(word)).and_then(program_folder),
            ),
            _ if name.starts_with('-') => arguments.values(name).map(Into::into).collect(),
            _ => env::var(name)
                .iter()
                .flat_map(|list| list.split([':', ',']))
                .map(Into::into)
                .collect(),
        };
        let paths = |folders: &[Folder]| {
            let paths = folders.iter().map(|folder| folder.paths(&variable));
            paths.collect::<Result<Vec<_>>>().map(|lists| lists.concat())
        };
        let of_kind = |kind: &str, folders: Vec<PathBuf>, depth| {
            let skills = folders.iter().flat_map(|folder| skills_at(folder, depth));
            Outside { kind: kind.into(), names: skills.map(|it| name_of(&it)).collect(), folders }
        };
        let mut named = paths(&profile.folders.named)?;
        named.extend(profile.folders.settings.of_user(&variable, current)?);
        if !named.is_empty() {
            let usual = Vec::from_iter(profile.folders.user()?.iter().map(|folder| real(folder)));
            let is_usual = |path: &Path| usual.iter().any(|usual| real(path).starts_with(usual));
            named.retain(|path| !is_usual(path));
        }
        let mut outside = vec![of_kind(EXTRA, named, profile.folders.depth)];
        for (kind, folders) in &profile.folders.other {
            outside.push(of_kind(kind, paths(folders)?, OTHER_DEPTH));
        }
        Ok(Self { user: Vec::new(), named: Vec::new(), outside })
    }

    /// Whether a load by this name may be of another skill than the lock's. A harness lets the
    /// user's skill replace one that it ships, and puts a plugin's name before that plugin's.
    pub fn contests(&self, name: &str) -> Option<&str> {
        let rivals = self.outside.iter().filter(|it| !["bundled", "plugin"].contains(&&*it.kind));
        rivals.into_iter().find(|it| it.names.contains(name)).map(|it| &*it.kind)
    }

    /// Tells the user which skills the session hides, and which the harness has besides the lock.
    pub fn tell(&self, admitted: &Admitted, notices: &Notices) {
        let locked =
            HashSet::<&str>::from_iter(admitted.skills.iter().map(|it| it.locked.name.as_str()));
        let origins =
            Vec::from_iter(admitted.skills.iter().map(|it| Path::new(it.version.origin.as_str())));
        for (folder, skills) in &self.user {
            let is_hidden = |skill: &&PathBuf| {
                let name = name_of(skill);
                !locked.contains(&*name)
                    && !admitted.lock.left_out().iter().any(|it| it.name == name)
                    && !origins.contains(&&*real(skill))
            };
            let hidden = Vec::from_iter(skills.iter().filter(is_hidden).map(|it| name_of(it)));
            if !hidden.is_empty() {
                let (number, folder) = (count(hidden.len(), "skill"), folder.display());
                let message =
                    format!("this session hides {number} in {folder}: {}", some_of(&hidden));
                let hint = format!("to include what is there, add `--skills {folder}`");
                notices.send(Notice::new(Level::Warning, message).with_hint(hint));
            }
        }
        for Outside { kind, names, .. } in self.outside.iter().filter(|it| !it.names.is_empty()) {
            notices.note(format_args!("{kind} skills outside the lock: {}", some_of(names)));
        }
        for name in admitted.skills.iter().map(|skill| skill.locked.name.as_str()) {
            if let Some(kind) = self.contests(name) {
                notices.warn(format_args!(
                    "`{name}` is also among the {kind} skills, so its loads are unobserved"
                ));
            }
        }
    }
}

/// A user folder is sometimes a link into the very repository that the session works on.
pub fn warn_of_repository(targets: &[PathBuf], root: &Path, notices: &Notices) {
    let is_in_use = |target: &&PathBuf| target.read_dir().is_ok_and(|mut it| it.next().is_some());
    for target in targets.iter().filter(is_in_use).filter(|it| real(it).starts_with(root)) {
        let (target, root) = (target.display(), root.display());
        notices.warn(format_args!(
            "{target} is in the repository at {root}; git will see the lock's files there"
        ));
    }
}

fn program_folder(program: &OsString) -> Option<PathBuf> {
    Some(installed(program)?.parent()?.to_owned())
}

/// Finds where a command really is, as a shell would look for it.
pub fn installed(program: impl AsRef<OsStr>) -> Option<PathBuf> {
    which::which(program).ok()?.canonicalize().ok()
}
