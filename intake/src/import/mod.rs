//! Brings in a stranger's skills. Nothing in them runs unless that is asked for, and then only in
//! the sandbox. Every check goes on record.

mod assess;
mod decision;
mod foreign;
mod selection;
mod stored;
mod survey;
mod update;
mod upstream;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use lockmount_sandbox::Sandbox;
use lockmount_skill::{Bundle, Digest, Note};
use lockmount_store::{NewVersion, Progress, Store, Version, arrival};
use serde::Serialize;

use self::assess::{Assessed, Assessor, Fetched};
pub use self::decision::NARROW_RULE_MISSED;
pub use self::foreign::{installed_by_others, is_lock, read_lock};
pub use self::selection::{InPack, Selection};
pub use self::stored::Change;
use self::stored::Stored;
pub use self::survey::{Survey, Surveyed, commit_dates, survey};
pub use self::update::{Orphan, Updates, update};
use crate::checks::Layout;
pub use crate::checks::{
    Check, CheckId, Coverage, Neighbour, Probed, Verdict, Vouched, Voucher, is_permissive,
};
use crate::fetch::Tree;
pub use crate::policy::Policy;
use crate::sandbox::Examiner;
use crate::{Intake, Result};

/// The size past which a skill is not even read: three times the largest known public skill.
const MAX_SKILL_BYTES: u64 = 64 << 20;

/// How to import.
pub struct ImportOptions<'a> {
    /// What the operator accepts.
    pub policy: &'a Policy,
    /// The skills of the sets that the new skills must fit.
    pub neighbours: &'a [Neighbour],
    /// Who imports, for the record of decisions.
    pub actor: &'a str,
    /// Whether to run the checks, and to store and mirror nothing.
    pub dry_run: bool,
    /// Where scanners and the reviewer run.
    pub sandbox: &'a Sandbox,
    /// What runs the skills, if that is asked for; or else why the sandbox does not work.
    pub examiner: Option<Result<&'a Examiner<'a>, String>>,
    /// Runs the safety suite on a skill, if there is an agent for that.
    pub probe: &'a dyn Fn(&Bundle, &NewVersion) -> Option<Probed>,
    /// Returns what a trusted index has lately found for a digest.
    pub vouch: &'a dyn Fn(&Digest) -> Option<Vouched>,
    /// Is called after each skill.
    pub progress: Progress<'a>,
}

/// A skill that has been through the checks.
#[derive(Debug, Serialize)]
pub struct Imported {
    /// The version as the store has it, or would have it after a dry run.
    #[serde(flatten)]
    pub version: Version,
    /// How the skill differs from what the store had at its origin.
    pub change: Change,
    /// Where the skill came from, and what the checks found.
    pub intake: Intake,
    /// The label of the last allowed version, if this version is an update.
    pub updates: Option<String>,
    /// The changes since that version.
    pub diff: Option<String>,
}

/// What [`import`] has done.
#[derive(Debug, Default)]
pub struct ImportResults {
    /// Each skill that was checked, whatever its state.
    pub imported: Vec<Imported>,
    /// The skills that were imported from the same place before, and are no longer there.
    pub gone: Vec<Version>,
    /// What the operator should know about files that were left out.
    pub warnings: Vec<Note>,
    /// A message for each place or skill that could not be checked.
    pub refused: Vec<String>,
}

/// Fetches and checks the selected skills, and stores each with the state that it earns.
///
/// A place or a skill that is refused does not stop the others.
pub fn import(
    store: &Store,
    selections: &[Selection],
    options: &ImportOptions,
) -> Result<ImportResults> {
    let stored = Stored::read(store)?;
    let mut results = ImportResults::default();
    // Several entries of a lock often name one repository, which is fetched once.
    let mut trees = HashMap::new();
    let mut chosen = Vec::new();
    for selection in selections {
        let container = &selection.place.container;
        let tree = match trees.entry(container) {
            Entry::Occupied(open) => Ok(open.into_mut()),
            Entry::Vacant(slot) => {
                let limit = options.policy.most_download_bytes.get();
                Tree::open(container, store.home(), Some(limit)).map(|tree| slot.insert(tree))
            }
        };
        match tree.and_then(|tree| selection.folders(tree, &stored, &mut results)) {
            Ok(folders) => chosen.extend(folders.into_iter().map(|folder| (selection, folder))),
            Err(error) => results.refused.push(error.with_cause()),
        }
    }

    let layouts: HashMap<_, _> =
        trees.iter().map(|(container, tree)| (*container, Layout::of(tree))).collect();
    let mut fetched = Vec::new();
    for (selection, folder) in &chosen {
        let layout = &layouts[&selection.place.container];
        let lock_entry = selection.lock_entry.as_ref();
        let in_pack = selection.in_pack.as_ref();
        match layout.tree().read_skill(folder, MAX_SKILL_BYTES, &mut results.warnings) {
            Ok(skill) => fetched.push(Fetched { skill, layout, lock_entry, in_pack }),
            Err(note) => results.refused.push(note.to_string()),
        }
    }

    results.imported = check_and_store(store, &stored, fetched, options)?;
    let present: HashSet<_> = results.imported.iter().map(|skill| &skill.version.origin).collect();
    for Selection { place, .. } in selections.iter().filter(|selection| takes_all(selection)) {
        if let Some(layout) = layouts.get(&place.container) {
            results.gone.extend(stored.gone_from(layout, &place.path, &present));
        }
    }
    Ok(results)
}

/// Checks each skill, and stores them all unless this is a dry run.
///
/// A skill that has not changed is stored too. That makes no decision, and mends damaged files.
fn check_and_store(
    store: &Store,
    stored: &Stored,
    fetched: Vec<Fetched>,
    options: &ImportOptions,
) -> Result<Vec<Imported>> {
    let assessor = Assessor::new(store, stored, options, &fetched);
    let total = fetched.len();
    (options.progress)(0, total);
    let mut arrivals = Vec::new();
    let mut behind = HashSet::new();
    let mut all = Vec::new();
    for (position, skill) in fetched.into_iter().enumerate() {
        let Assessed { arrival, imported, keeps_head } = assessor.assess(position, skill)?;
        if keeps_head {
            behind.insert(position);
        }
        arrivals.push(arrival);
        all.push(imported);
        (options.progress)(position + 1, total);
    }
    if !options.dry_run && !arrivals.is_empty() {
        let versions = arrival::take_in_keeping_heads(store, &arrivals, options.actor, &behind)?;
        for (imported, version) in all.iter_mut().zip(versions) {
            // Storing can also apply a revocation of the same skill under a former digest.
            let before =
                stored.with_digest(&version.digest).first().map(|known| known.standing.state);
            if imported.change == Change::Unchanged && before != Some(version.standing.state) {
                imported.change = Change::Rejudged;
            }
            imported.version = version;
        }
    }
    Ok(all)
}

/// Returns whether a selection is of every skill at its place.
fn takes_all(selection: &Selection) -> bool {
    selection.names.is_empty() && selection.lock_entry.is_none() && selection.digest.is_none()
}
