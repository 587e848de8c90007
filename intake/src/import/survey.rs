//! Reads and checks a repository's skills for a public index, and stores nothing.

use lockmount_skill::Digest;
use lockmount_store::{NewVersion, Store, Timestamp};

use super::assess::{Assessor, Fetched};
use super::stored::Stored;
use super::{Check, ImportOptions, ImportResults, MAX_SKILL_BYTES, Policy, Selection};
use crate::Result;
use crate::checks::{self, Layout, LicenceDetector};
use crate::fetch::{Container, Place, Repository, Tree};

/// What [`survey`] has found at one place.
#[derive(Debug, Default)]
pub struct Survey {
    /// The commit that was read.
    pub commit: String,
    /// The skills, but for those that have a secret.
    pub skills: Vec<Surveyed>,
    /// The folders that could not be read, and so may still have what they had before.
    pub unread: Vec<String>,
    /// Why each skill that is left out is.
    pub warnings: Vec<String>,
}

/// One skill of a [`Survey`].
#[derive(Debug)]
pub struct Surveyed {
    /// Its name, digest, origin and cost.
    pub version: NewVersion,
    /// Its `SKILL.md`, after the frontmatter.
    pub body: String,
    /// Its folder in the repository.
    pub folder: String,
    /// Its licence in that repository, as an SPDX expression.
    pub licence: Option<String>,
    /// What the checks have found, if they were run.
    pub checks: Option<Vec<Check>>,
}

/// Fetches the skills at `place`, and checks those whose digest `needs_check`.
pub fn survey(
    store: &Store,
    place: &Place,
    options: &ImportOptions,
    needs_check: &mut dyn FnMut(&Digest) -> bool,
) -> Result<Survey> {
    let options = &ImportOptions { dry_run: true, examiner: options.examiner.clone(), ..*options };
    let stored = Stored::read(store)?;
    let limit = options.policy.most_download_bytes.get();
    let mut tree = Tree::open(&place.container, store.home(), Some(limit))?;
    let mut results = ImportResults::default();
    let selection = Selection::new(place.clone(), Vec::new());
    let folders = selection.folders(&mut tree, &stored, &mut results)?;

    let mut survey = Survey {
        commit: tree.commit.as_ref().map(|commit| commit.id.clone()).unwrap_or_default(),
        skills: Vec::new(),
        unread: tree.unfetched_submodules().map(str::to_owned).collect(),
        warnings: results.refused,
    };
    let layout = Layout::of(&tree);
    let mut fetched = Vec::new();
    for folder in folders {
        match tree.read_skill(&folder, MAX_SKILL_BYTES, &mut results.warnings) {
            Ok(skill) if checks::has_secret(&skill.bundle) => {
                survey.warnings.push(format!("{} is left out: it has a secret", skill.origin));
            }
            Ok(skill) => fetched.push(Fetched::new(skill, &layout)),
            Err(note) => {
                survey.warnings.push(note.to_string());
                survey.unread.push(folder);
            }
        }
    }

    let assessor = Assessor::new(store, &stored, options, &fetched);
    let licences = LicenceDetector::default();
    let total = fetched.len();
    for (position, fetched) in fetched.into_iter().enumerate() {
        let skill = &fetched.skill;
        let mut surveyed = Surveyed {
            version: NewVersion::of(&skill.bundle, &skill.origin),
            body: skill.bundle.fields.body.clone(),
            folder: skill.folder.clone(),
            licence: checks::licence_of(skill, &layout, &licences),
            checks: None,
        };
        if needs_check(&surveyed.version.digest) {
            surveyed.checks = Some(assessor.assess(position, fetched)?.imported.intake.checks);
        }
        survey.skills.push(surveyed);
        (options.progress)(position + 1, total);
    }
    Ok(survey)
}

/// Returns when each of `folders` was last changed up to `commit`, as the history of the repository at
/// `place` claims. Whoever makes a commit chooses its date.
pub fn commit_dates(
    place: &Place,
    commit: &str,
    folders: &[&str],
    policy: &Policy,
) -> Result<Vec<Option<Timestamp>>> {
    let Container::Git { remote, .. } = &place.container else {
        return Ok(vec![None; folders.len()]);
    };
    let repository = Repository::new(remote, Some(policy.most_download_bytes.get()))?;
    repository.fetch(Some(commit))?;
    let date_of = |folder: &&str| {
        let path = format!(":(top,literal){folder}");
        let arguments = ["log", "-1", "--no-show-signature", "--format=%ct", commit, "--", &path];
        let seconds: i64 = repository.run("read the history", &arguments).ok()?.parse().ok()?;
        Some(Timestamp::from_microseconds(seconds.checked_mul(1_000_000)?))
    };
    Ok(folders.iter().map(date_of).collect())
}
