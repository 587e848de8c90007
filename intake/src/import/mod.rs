//! Brings in a stranger's skills. Nothing of them runs, and every check goes on record.

mod check;
mod decision;
mod diff;
mod foreign;
mod judge;
mod licence;
mod mirror;
mod packages;
mod policy;
mod profile;
mod programs;
mod references;
mod screen;

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use lockmount_skill::{Note, Origin};
use lockmount_store::{Progress, Store, Version, arrival};
use serde::Serialize;

pub use self::check::{Check, Coverage, Verdict};
pub use self::foreign::{installed_by_others, is_lock, read_lock};
pub use self::policy::Policy;
use crate::fetch::{Place, Tree};
use crate::{Error, Intake, Result};

/// Three times the largest public skill that is known. Past it, nothing is even read.
const MAX_BYTES: u64 = 64 << 20;

/// The skills at one place.
pub struct Wanted {
    place: Place,
    /// All of them, if there are none.
    names: Vec<String>,
    /// What another tool's lock says of them.
    locked: Option<foreign::Locked>,
}

impl Wanted {
    pub fn at(place: Place, names: Vec<String>) -> Self {
        Self { place, names, locked: None }
    }
}

/// A skill that a target set has.
pub struct Neighbour {
    pub set: String,
    /// With any alias.
    pub name: String,
    pub origin: Origin,
    pub description: String,
}

pub struct Context<'a> {
    pub policy: &'a Policy,
    pub neighbours: &'a [Neighbour],
    pub actor: &'a str,
    pub dry_run: bool,
    pub progress: Progress<'a>,
}

#[derive(Debug, Serialize)]
pub struct Imported {
    #[serde(flatten)]
    pub version: Version,
    pub intake: Intake,
    /// For an update: the label of the last allowed version, and the changes since.
    pub updates: Option<String>,
    pub diff: Option<String>,
}

#[derive(Debug, Default)]
pub struct Report {
    pub imported: Vec<Imported>,
    pub warnings: Vec<Note>,
    /// What was not stored, each with the cause.
    pub refused: Vec<String>,
}

/// A skill that is refused does not stop the others.
pub fn import(store: &Store, all: &[Wanted], with: &Context) -> Result<Report> {
    let (mut report, mut trees, mut chosen) = (Report::default(), HashMap::new(), Vec::new());
    for wanted in all {
        let holder = &wanted.place.holder;
        let tree = match trees.entry(holder) {
            Entry::Occupied(known) => Ok(&*known.into_mut()),
            Entry::Vacant(new) => {
                let most = Some(with.policy.most_download_bytes.get());
                Tree::open(holder, store.home(), most).map(|tree| &*new.insert(tree))
            }
        };
        match tree.and_then(|tree| choose(tree, wanted, &mut report.warnings)) {
            Ok(folders) => chosen.extend(folders.into_iter().map(|folder| (wanted, folder))),
            Err(error) => report.refused.push(error.with_cause()),
        }
    }
    let (known, mut arrivals) = (store.versions()?, Vec::new());
    let mut judge = judge::Judge { store, known: &known, with, licences: Default::default() };
    for ((wanted, folder), done) in chosen.iter().zip(1..) {
        let tree = &trees[&wanted.place.holder];
        match tree.skill(folder, MAX_BYTES, &mut report.warnings) {
            Ok(fetched) => {
                let (arrival, imported) = judge.judge(tree, fetched, wanted.locked.as_ref())?;
                arrivals.push(arrival);
                report.imported.push(imported);
            }
            Err(note) => report.refused.push(note.to_string()),
        }
        (with.progress)(done, chosen.len());
    }
    if !with.dry_run && !arrivals.is_empty() {
        let entered = arrival::take_in(store, &arrivals, with.actor)?;
        report.imported.iter_mut().zip(entered).for_each(|(it, version)| it.version = version);
    }
    Ok(report)
}

/// The folders of the skills that are wanted.
fn choose(
    tree: &Tree,
    Wanted { place, names, locked }: &Wanted,
    warnings: &mut Vec<Note>,
) -> Result<Vec<String>> {
    let source_name = locked.as_ref().map_or_else(|| place.holder.to_string(), ToString::to_string);
    let refused = |cause| Error::Refused { source_name: source_name.clone(), cause };
    let mut folders = tree.skills(&place.path, warnings);
    if folders.is_empty() {
        let under = if place.path.is_empty() { "it" } else { &place.path };
        return Err(refused(format!("there is no SKILL.md under {under}")));
    } else if let Some(name) =
        names.iter().find(|name| !folders.iter().any(|it| tree.is_called(it, name)))
    {
        let meant = lockmount_skill::nearest(
            name,
            folders.iter().map(|it| lockmount_skill::text::file_name(it)),
        );
        let hint = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
        return Err(refused(format!("it has no skill `{name}`{hint}")));
    }
    folders
        .retain(|folder| names.is_empty() || names.iter().any(|name| tree.is_called(folder, name)));
    if let Some(locked) = locked {
        folders = locked.confirm(tree, &place.path, folders).map_err(refused)?;
    }
    // A skill inside another would otherwise be new, and so armed, when a copy is given to a session.
    let inner = folders.iter().flat_map(|folder| tree.skills(folder, &mut Vec::new()));
    let inner = inner.filter(|it| !folders.contains(it) && tree.fields(it).is_some());
    Ok(Vec::from_iter(inner.chain(folders.iter().cloned()).collect::<BTreeSet<_>>()))
}
