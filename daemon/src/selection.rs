//! From what a command line asks for to a lock that may be served.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockmount_lockfile::{Admitted, Candidate, Lock, admit, resolve};
use lockmount_store::{Intent, Progress, Store};

use crate::harness::Profile;
use crate::home::{self, Home};
use crate::terminal::warn;

/// Far more than any real lock, so that `--lock /dev/zero` ends.
const MOST_LOCK_BYTES: u64 = 64 << 20;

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
            Self::Folders(folders) => lock_folders(&mut store, &folders, progress)?,
            Self::Default => {
                let mut folders = home.config()?.skills;
                if folders.is_empty() {
                    folders = profile.user_folders()?;
                    folders.retain(|folder| folder.is_dir());
                }
                lock_folders(&mut store, &folders, progress)?
            }
        };
        let admitted = admit(&lock, &store)?;
        admitted.withheld.iter().for_each(warn);
        Ok(admitted)
    }
}

fn read_lock(path: &Path) -> Result<Lock> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_LOCK_BYTES).read_to_end(&mut bytes)?;
    Ok(Lock::parse(&bytes)?)
}

fn lock_folders(store: &mut Store, folders: &[PathBuf], progress: Progress) -> Result<Lock> {
    let report = store.add(folders, Intent::Session, &home::actor(), progress)?;
    report.warnings.iter().for_each(warn);
    for note in &report.refused {
        warn(format_args!("{note}; this skill is left out"));
    }
    for folder in &report.empty {
        warn(format_args!("there is no SKILL.md under {}", folder.display()));
    }
    let resolution = resolve(report.added.into_iter().map(|added| Candidate {
        source: added.folder.display().to_string(),
        version: added.version,
    }))?;
    resolution.withheld.iter().for_each(warn);
    Ok(resolution.lock)
}
