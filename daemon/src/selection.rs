//! From what a command line asks for to a lock that may be served.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockmount_lockfile::{Admitted, Candidate, Lock, admit, resolve};
use lockmount_store::{Added, Intent, Progress, Store};

use crate::harness::Profile;
use crate::harness::survey::user_skills;
use crate::home::{self, Home};
use crate::terminal::{count, hint, warn};

/// Far more than any real lock, so that `--lock /dev/zero` ends.
const MOST_LOCK_BYTES: u64 = 64 << 20;

const INSTALLED: [&str; 2] = ["node_modules", ".venv"];

pub enum Selection {
    Folders(Vec<PathBuf>),
    Saved(PathBuf),
    /// The folders in `config.yaml`, else the skills that the harness already has.
    Default,
}

impl Selection {
    /// Warns of every skill that is left out.
    pub fn admit(self, home: &Home, profile: &Profile, progress: Progress) -> Result<Admitted> {
        let mut store = home.store()?;
        let lock = match self {
            Self::Saved(path) => read_lock(&path)
                .with_context(|| format!("cannot use {} as a lock", path.display()))?,
            Self::Folders(folders) => lock(store_folders(&mut store, &folders, progress)?)?,
            Self::Default => match home.config()?.skills {
                folders if folders.is_empty() => lock(adopt(&mut store, home, profile, progress)?)?,
                folders => lock(store_folders(&mut store, &folders, progress)?)?,
            },
        };
        let admitted = admit(&lock, &store, &profile.serving)?;
        admitted.withheld.iter().for_each(warn);
        for (locked, version) in admitted.lock.skills().iter().zip(&admitted.versions) {
            if locked.origin != version.origin {
                let (name, claimed, known) = (&locked.name, &locked.origin, &version.origin);
                warn(format_args!(
                    "the lock has `{name}` from {claimed}; it is recorded as from {known}, where this store found it"
                ));
            }
        }
        Ok(admitted)
    }
}

fn read_lock(path: &Path) -> Result<Lock> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_LOCK_BYTES).read_to_end(&mut bytes)?;
    Ok(Lock::parse(&bytes)?)
}

fn store_folders(store: &mut Store, folders: &[PathBuf], progress: Progress) -> Result<Vec<Added>> {
    let report = store.add(folders, Intent::Session, &home::actor(), progress)?;
    report.warnings.iter().for_each(warn);
    for note in &report.refused {
        warn(format_args!("{note}; this skill is left out"));
    }
    for folder in &report.empty {
        warn(format_args!("there is no SKILL.md under {}", folder.display()));
    }
    Ok(report.added)
}

/// The skills that the harness would list from its user folders. As there, the first of a name wins.
fn adopt(
    store: &mut Store,
    home: &Home,
    profile: &Profile,
    progress: Progress,
) -> Result<Vec<Added>> {
    let folders = Vec::from_iter(user_skills(profile)?.into_iter().flat_map(|(_, skills)| skills));
    if folders.is_empty() {
        point_elsewhere(home, profile)?;
        return Ok(Vec::new());
    }
    let mut added = store_folders(store, &folders, progress)?;
    let mut first = HashMap::new();
    added.retain(|Added { version, folder, .. }| {
        if !folders.contains(folder) {
            return false;
        }
        let (digest, winner) =
            first.entry(version.name.clone()).or_insert((version.digest, folder.clone()));
        if *digest != version.digest {
            let (folder, winner) = (folder.display(), winner.display());
            warn(format_args!("{folder} is left out: {winner} has the same name"));
        }
        *digest == version.digest
    });
    for folder in added.iter().map(|added| &added.folder) {
        for installed in installed_in(folder) {
            warn(format_args!(
                "{} is not served, and the skill is read-only; a script that needs it will fail",
                installed.display()
            ));
        }
    }
    Ok(added)
}

/// What a package manager has put in a skill, at its top or beside its scripts.
fn installed_in(skill: &Path) -> impl Iterator<Item = PathBuf> {
    let below = skill.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let folders = below
        .filter(|it| !INSTALLED.iter().any(|name| it.ends_with(name)))
        .chain([skill.to_owned()]);
    folders.flat_map(|folder| INSTALLED.map(|name| folder.join(name))).filter(|it| it.is_dir())
}

fn point_elsewhere(home: &Home, profile: &Profile) -> Result<()> {
    let folders = Vec::from_iter(profile.folders.user()?.iter().map(|it| it.display().to_string()));
    match folders.is_empty() {
        true => warn("the lock is empty: no skills were named"),
        false => {
            warn(format_args!("the lock is empty: there are no skills in {}", folders.join(", ")))
        }
    }
    let mut others = BTreeMap::new();
    for other in Profile::all(home)? {
        for (folder, skills) in user_skills(&other)? {
            others.entry(folder).or_insert(skills.len());
        }
    }
    for (folder, skills) in others {
        let (folder, skills) = (folder.display(), count(skills, "skill"));
        hint(format_args!("{folder} has {skills}; to use what is there, add `--skills {folder}`"));
    }
    Ok(())
}

fn lock(added: Vec<Added>) -> Result<Lock> {
    let resolution = resolve(added.into_iter().map(|added| Candidate {
        source: added.folder.display().to_string(),
        version: added.version,
    }))?;
    resolution.withheld.iter().for_each(warn);
    Ok(resolution.lock)
}
