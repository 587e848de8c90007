//! A workspace's own skills: where they are, which are trusted, and what must be hidden.

pub mod veil;
pub mod workspace;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use lockmount_lockfile::{Candidate, Lock};
use lockmount_store::skill::SKILL_FILE;
use lockmount_store::{AddReport, Added, Digest, Note, State, Store};

use self::workspace::Workspace;
use crate::config::Config;
use crate::error::Refusal;
use crate::harness::{Folders, real, skills_in};
use crate::terminal::{count, warn};

pub struct Repository {
    pub workspace: Workspace,
    /// The project folders that exist, free of links.
    pub folders: Vec<ProjectFolder>,
    is_trusted: bool,
}

pub struct ProjectFolder {
    pub path: PathBuf,
    /// None if nothing in the repository is trusted, so that nothing needs to be read.
    entries: Option<Vec<Entry>>,
}

/// What is at the top of a project folder. It is shown or hidden whole.
struct Entry {
    name: OsString,
    is_trusted: bool,
    /// Those that the harness lists.
    skills: Vec<Added>,
}

/// A folder to cover, and the entries that stay in sight.
pub struct Cover {
    pub folder: PathBuf,
    pub visible: HashSet<OsString>,
}

impl Repository {
    pub fn look(
        workspace: Workspace,
        folders: &Folders,
        store: &Store,
        config: &Config,
    ) -> Result<Self> {
        let paths = workspace.project_folders(folders)?;
        let mut this = Self { workspace, folders: Vec::new(), is_trusted: false };
        if paths.is_empty() {
            return Ok(this);
        }
        let is_configured = config.trusts(&this.workspace.root);
        let digests = store.trusted_in(&this.workspace.root)?;
        this.is_trusted = is_configured || !digests.is_empty();
        let trust = Trust { is_configured, digests, depth: folders.depth };
        for path in paths {
            let entries = this.is_trusted.then(|| trust.entries(&path, store)).transpose()?;
            this.folders.push(ProjectFolder { path, entries });
        }
        Ok(this)
    }

    /// The trusted skills, whatever their state.
    pub fn candidates(&self) -> Vec<Candidate> {
        let entries = self.folders.iter().flat_map(|folder| folder.entries.iter().flatten());
        let skills = entries.filter(|entry| entry.is_trusted).flat_map(|entry| &entry.skills);
        let candidate = |added: &Added| Candidate {
            version: added.version.clone(),
            source: self.workspace.shown(&added.folder),
        };
        skills.map(candidate).collect()
    }

    /// What to cover so that the harness finds no skill here but those of `lock`. It tells the user.
    pub fn covers(&self, lock: &Lock, depth: usize) -> Result<Vec<Cover>> {
        let own = lock.skills().iter().filter(|skill| skill.repository.is_some());
        let locked = HashSet::<Digest>::from_iter(own.map(|skill| skill.digest));
        let is_shown = |entry: &&Entry| {
            entry.is_trusted && entry.skills.iter().all(|it| locked.contains(&it.version.digest))
        };
        let (mut covers, mut untrusted, mut places) = (Vec::new(), BTreeSet::new(), Vec::new());
        for ProjectFolder { path, entries } in &self.folders {
            let shown = Vec::from_iter(entries.iter().flatten().filter(is_shown));
            if entries.as_ref().is_some_and(|all| all.len() == shown.len()) {
                continue;
            }
            let hidden = match entries {
                Some(all) => {
                    all.iter().filter(|it| !it.is_trusted).map(|it| it.name.clone()).collect()
                }
                None => Vec::from_iter(
                    skills_in(path, depth).iter().filter_map(|it| Some(it.file_name()?.to_owned())),
                ),
            };
            if !self.workspace.can_cover(path) {
                let message = format!(
                    "a skills folder of this repository leads to {}, which cannot be hidden",
                    path.display()
                );
                return Err(Refusal::new(message, "remove that link, or put the repository under `trusted_repositories` in config.yaml").into());
            }
            places.extend((!hidden.is_empty()).then(|| self.workspace.shown(path)));
            untrusted.extend(hidden);
            covers.push(Cover {
                folder: path.clone(),
                visible: shown.iter().map(|it| it.name.clone()).collect(),
            });
        }
        if !untrusted.is_empty() {
            let what = if self.is_trusted { "new or changed skill" } else { "untrusted skill" };
            let (skills, places) = (count(untrusted.len(), what), places.join(", "));
            warn(format_args!(
                "hiding {skills} of this repository, in {places}; `lockmount trust` shows and allows them"
            ));
        }
        Ok(covers)
    }
}

struct Trust {
    is_configured: bool,
    digests: HashSet<Digest>,
    depth: usize,
}

impl Trust {
    fn entries(&self, folder: &Path, store: &Store) -> Result<Vec<Entry>> {
        let entry = |(path, report): (PathBuf, Option<AddReport>)| {
            let name = path.file_name().unwrap_or_default().to_owned();
            let Some(AddReport { added, refused, .. }) = report else {
                return Entry {
                    name,
                    is_trusted: self.is_configured || !has_frontmatter(&path),
                    skills: Vec::new(),
                };
            };
            let is_bound = refused.is_empty()
                && added.iter().all(|it| self.digests.contains(&it.version.digest))
                && !self.has_stray_skill(&path, &added);
            let is_listed = |it: &&Added| {
                it.folder
                    .strip_prefix(folder)
                    .is_ok_and(|below| below.components().count() <= self.depth)
                    && !added.iter().any(|outer| {
                        outer.folder != it.folder && it.folder.starts_with(&outer.folder)
                    })
            };
            // One that is withdrawn is always judged, so that it cannot stay in sight unlisted.
            let skills = added.iter().filter(|it| {
                is_listed(it)
                    || it.version.state != State::Allowed
                    || !it.version.disarmed().is_empty()
            });
            Entry {
                name,
                is_trusted: self.is_configured || is_bound,
                skills: skills.cloned().collect(),
            }
        };
        Ok(inspect(folder, store)?.into_iter().map(entry).collect())
    }

    /// One in `node_modules` or behind a link, which no digest covers.
    fn has_stray_skill(&self, entry: &Path, known: &[Added]) -> bool {
        let mut walk = ignore::WalkBuilder::new(entry);
        walk.standard_filters(false).follow_links(true).max_depth(Some(self.depth));
        let is_known = |file: &Path| {
            known.iter().any(|it| {
                real(&it.folder).join(SKILL_FILE)
                    == real(file.parent().unwrap_or(file)).join(SKILL_FILE)
            })
        };
        walk.build()
            .flatten()
            .any(|found| found.file_name() == SKILL_FILE && !is_known(found.path()))
    }
}

/// Each entry of a project folder, with the skills in it if it is a folder.
fn inspect(folder: &Path, store: &Store) -> Result<Vec<(PathBuf, Option<AddReport>)>> {
    let mut entries = Vec::from_iter(fs::read_dir(folder)?.flatten().map(|entry| entry.path()));
    entries.sort();
    let (folders, files): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.is_dir());
    let reports = store.inspect(&folders)?.into_iter().map(Some);
    Ok(folders.into_iter().zip(reports).chain(files.into_iter().map(|file| (file, None))).collect())
}

/// Some harnesses take a lone Markdown file for a skill.
fn has_frontmatter(file: &Path) -> bool {
    let mut start = Vec::new();
    let is_read = file.is_file()
        && File::open(file).and_then(|it| it.take(16).read_to_end(&mut start)).is_ok();
    is_read
        && file.extension().is_some_and(|it| it == "md")
        && start.windows(3).any(|it| it == b"---")
}

/// The skills in these project folders, and why any cannot be read.
pub fn skills(folders: &BTreeSet<PathBuf>, store: &Store) -> Result<(Vec<Added>, Vec<Note>)> {
    let (mut skills, mut refused) = (Vec::new(), Vec::new());
    for folder in folders {
        for report in inspect(folder, store)?.into_iter().filter_map(|(_, report)| report) {
            skills.extend(report.added);
            refused.extend(report.refused);
        }
    }
    Ok((skills, refused))
}
