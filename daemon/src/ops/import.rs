//! Checks a stranger's skills, and stores them.

use std::ffi::OsString;
use std::path::Path;

use lockmount_intake::fetch::Place;
use lockmount_intake::import::{
    self, ImportOptions, Imported, Neighbour, Orphan, Selection, Updates, Verdict, Vouched,
};
use lockmount_lockfile::{Inventory, Set};
use lockmount_skill::{Activation, Digest, Note, Routes, State};
use lockmount_store::{Store, Version};
use serde::Serialize;

use super::eval::safety::SafetySuite;
use super::propagate::{Change, propagate};
use super::public_index::pack;
use super::public_index::vouching::Vouchers;
use super::sandbox::{self, AgentRequest};
use crate::error::{Error, ErrorKind, Result};
use crate::home::indexes::IndexAddress;
use crate::home::{Context, sets, text_file};

/// What to import.
#[derive(Clone, Debug, Default)]
pub struct Import {
    /// `OWNER/REPO`, a git URL, a folder, a zip, or another tool's lock file.
    pub source: String,
    /// A branch, a tag or a commit, if not the default branch.
    pub reference: Option<String>,
    /// The folder of the source to look in, if not all of it.
    pub path: Option<String>,
    /// The names of the skills to take. If there are none, all are taken.
    pub skills: Vec<String>,
    /// The sets that the skills must fit. If there are none, those are all in the home.
    pub sets: Vec<OsString>,
    /// Whether to run the checks, and to store and mirror nothing.
    pub dry_run: bool,
    /// Whether to run the skills in the sandbox, even if the policy does not say so.
    pub sandbox: bool,
    /// The agent that runs their prompts there.
    pub agent: AgentRequest,
    /// A public index. If there is one, the source is the name of one of its entries.
    pub index: Option<IndexAddress>,
}

/// What an import has done.
#[derive(Debug)]
pub struct Imports {
    /// Each skill that was checked, with its checks and its state.
    pub imported: Vec<Imported>,
    /// The skills that were imported from the same place before, and are no longer there.
    pub gone: Vec<Version>,
    /// How many skills or sources were refused. An error notice gives each one's cause.
    pub refused: usize,
    /// Whether nothing was refused or held, and every session and remote knows of the result.
    pub is_clean: bool,
}

/// Fetches skills, puts each through every check, and stores it with the state that it earns.
#[tracing::instrument(level = "debug", skip_all)]
pub fn import(cx: &Context, request: &Import) -> Result<Imports> {
    match &request.index {
        Some(address) => super::public_index::import::import(cx, address, request),
        None => import_selected(cx, request, selections(request)?),
    }
}

/// Imports the `selections` that are not refused already, with the request's options.
pub(super) fn import_selected(
    cx: &Context,
    request: &Import,
    selections: Vec<lockmount_intake::Result<Selection>>,
) -> Result<Imports> {
    let store = cx.home.store()?;
    let mut selected = Vec::new();
    let mut refusals = Vec::new();
    for entry in selections {
        match entry {
            Ok(selection) => selected.push(selection),
            Err(refusal) => refusals.push(refusal.to_string()),
        }
    }
    let vouchers = Vouchers::new(cx, request)?;
    let vouch = |digest: &Digest| vouchers.vouch(digest);
    let results = with_options(cx, &store, request, &vouch, |options| {
        import::import(&store, &selected, options)
    })?;
    refusals.extend(results.refused);
    cx.notices.warn_each(&results.warnings);
    for refusal in &refusals {
        cx.notices.error(refusal);
    }

    let has_stored = !request.dry_run && !results.imported.is_empty();
    let is_propagated = !has_stored || propagate(cx, Change::Entered)?.is_complete;
    let is_clean = is_propagated && refusals.is_empty() && results.imported.iter().all(has_passed);
    Ok(Imports {
        imported: results.imported,
        gone: results.gone,
        refused: refusals.len(),
        is_clean,
    })
}

/// What [`update`] has done.
#[derive(Debug, Serialize)]
pub struct Updated {
    /// How many imported skills were looked for.
    pub skills: usize,
    /// Each skill that has changed upstream, with its checks and its state.
    pub changed: Vec<Imported>,
    /// The versions that were held, or that would be, since their owner or upstream has gone.
    pub held: Vec<Held>,
    /// Why each place that could not be read was not. Nothing from there is held.
    pub unreachable: Vec<String>,
    /// Whether all could be read, nothing is newly held, and every session and remote knows.
    #[serde(skip)]
    pub is_clean: bool,
}

/// A version that is held since its owner or upstream has gone.
#[derive(Debug, Serialize)]
pub struct Held {
    /// The version, with the state that it had before.
    #[serde(flatten)]
    pub version: Version,
    /// What has happened.
    pub reason: String,
}

/// Looks upstream for every import, or for the request's `skills`. It takes in what has changed, and
/// holds the versions whose owner or upstream has gone. The request's source is not used.
#[tracing::instrument(level = "debug", skip_all)]
pub fn update(cx: &Context, request: &Import) -> Result<Updated> {
    let store = cx.home.store()?;
    let vouchers = Vouchers::new(cx, request)?;
    let vouch = |digest: &Digest| vouchers.vouch(digest);
    let Updates { mut results, orphans, mut unreachable, skills } =
        with_options(cx, &store, request, &vouch, |options| {
            import::update(&store, &request.skills, options)
        })?;
    cx.notices.warn_each(&results.warnings);
    for Version { name, origin, .. } in &results.gone {
        cx.notices.warn(format_args!("{name} is no longer at {origin}, and stays as it is"));
    }
    for failure in results.refused.iter().chain(&unreachable) {
        cx.notices.error(failure);
    }

    let mut is_propagated = true;
    if !request.dry_run && !orphans.is_empty() {
        for Orphan { version, reason } in &orphans {
            store.decide(
                &version.digest,
                State::Held,
                &Routes::new(),
                cx.actor.as_str(),
                reason,
            )?;
        }
        let versions: Vec<_> = orphans.iter().map(|orphan| orphan.version.clone()).collect();
        is_propagated = propagate(cx, Change::Revoked(&versions, State::Held))?.is_complete;
    }
    if !request.dry_run && !results.imported.is_empty() {
        is_propagated &= propagate(cx, Change::Entered)?.is_complete;
    }
    let are_packs_clean = !request.skills.is_empty()
        || update_packs(cx, request, &mut results.imported, &mut unreachable)?;
    let has_read_all = unreachable.is_empty() && results.refused.is_empty() && are_packs_clean;
    let has_no_hold = orphans.is_empty() && results.imported.iter().all(has_passed);
    Ok(Updated {
        is_clean: is_propagated && has_read_all && has_no_hold,
        skills,
        changed: results.imported,
        held: orphans
            .into_iter()
            .map(|Orphan { version, reason }| Held { version, reason })
            .collect(),
        unreachable,
    })
}

/// Imports each pack of the home again, and adds to the skills that have `changed` and the places that
/// are `unreachable`. Returns whether nothing was refused or held.
fn update_packs(
    cx: &Context,
    request: &Import,
    changed: &mut Vec<Imported>,
    unreachable: &mut Vec<String>,
) -> Result<bool> {
    let mut is_clean = true;
    for followed in pack::followed(cx)? {
        match pack::import(cx, &followed, request) {
            Ok(pack::ImportedPack { imports, .. }) => {
                is_clean &= imports.is_clean;
                let imported = imports.imported.into_iter();
                changed.extend(imported.filter(|skill| skill.change != import::Change::Unchanged));
            }
            // The set is a person's now.
            Err(error) if error.kind() == ErrorKind::Conflict => cx.notices.warn(error),
            Err(error) => {
                let failure = format!("pack {}: {error}", followed.name);
                cx.notices.error(&failure);
                unreachable.push(failure);
            }
        }
    }
    Ok(is_clean)
}

/// Sets up the checks as the request and the policy say, and does `work` with them.
pub(super) fn with_options<T>(
    cx: &Context,
    store: &Store,
    request: &Import,
    vouch: &dyn Fn(&Digest) -> Option<Vouched>,
    work: impl FnOnce(&ImportOptions) -> lockmount_intake::Result<T>,
) -> Result<T> {
    let policy = cx.home.import_policy()?;
    let sandbox = sandbox::sandbox(cx);
    let agent = request.agent.agent(cx)?;
    let runs_skills = request.sandbox || policy.sandbox;
    if agent.is_some() && !runs_skills {
        return Err(
            Error::invalid("an agent runs a skill only in the sandbox").with_hint("add --sandbox")
        );
    }
    let running = cx.notices.progress("running");
    let examiner =
        runs_skills.then(|| sandbox::examiner(&sandbox, &policy, agent.as_ref(), &running));
    let examiner = examiner.transpose()?;
    if let Some(Err(error)) = &examiner {
        let hint = error.hint().map(|hint| format!("; {hint}")).unwrap_or_default();
        cx.notices.warn(format_args!("nothing is run, and each skill is held: {error}{hint}"));
    }
    let has_suite = policy.safety_suite && agent.is_some() && matches!(examiner, Some(Ok(_)));
    let suite = has_suite.then(|| SafetySuite::new(cx, &request.agent, &policy, !request.dry_run));
    let suite = suite.transpose()?;
    let probe = |bundle: &_, version: &_| Some(suite.as_ref()?.examine(bundle, version));
    let options = ImportOptions {
        probe: &probe,
        vouch,
        sandbox: &sandbox,
        examiner: examiner.as_ref().map(|examiner| examiner.as_ref().map_err(Error::to_string)),
        policy: &policy,
        neighbours: &neighbours(cx, store, &request.sets)?,
        actor: cx.actor.as_str(),
        dry_run: request.dry_run,
        progress: &cx.notices.progress("checking"),
    };
    Ok(work(&options)?)
}

/// A skill that is still held fails again, so that a script's retry cannot get it past the checks.
/// Once a person has allowed it, the same holds are no longer a failure.
fn has_passed(imported: &Imported) -> bool {
    let has_hold = imported.intake.checks.iter().any(|check| check.verdict == Verdict::Hold);
    let has_new_hold = has_hold && imported.change != import::Change::Unchanged;
    !imported.version.standing.state.is_revoked() && !has_new_hold
}

/// Lists what to fetch. A lock file can name several places, of which some may be refused.
fn selections(request: &Import) -> Result<Vec<lockmount_intake::Result<Selection>>> {
    let Import { source, reference, path, skills, .. } = request;
    let file = Path::new(source);
    if !import::is_lock(file) {
        let place = Place::parse(source, reference.as_deref(), path.as_deref(), Path::new(""))?;
        return Ok(vec![Ok(Selection::new(place, skills.clone()))]);
    }
    if reference.is_some() || path.is_some() {
        let message = "a lock has its own refs and paths; choose among its skills with --skill";
        return Err(Error::invalid(message));
    }
    let entries = import::read_lock(&text_file::read(file)?, file.parent().unwrap_or(file), skills);
    Ok(entries.map_err(|problem| Note::at(file, problem))?)
}

/// Lists the skills that the `asked` sets, or else all sets in the home, could give a session.
fn neighbours(cx: &Context, store: &Store, asked: &[OsString]) -> Result<Vec<Neighbour>> {
    let sets: Vec<Set> = if asked.is_empty() {
        sets::all_readable(cx)?
    } else {
        sets::load_all(&cx.home, asked, Path::new(""))?
    };
    let inventory = Inventory::of(store)?;
    let mut neighbours = Vec::new();
    for set in &sets {
        for entry in set.entries.iter().filter(|entry| entry.activation != Some(Activation::Off)) {
            let Some(version) = inventory.version_of(entry).map(|found| found.version) else {
                continue;
            };
            neighbours.push(Neighbour {
                set: set.name.clone(),
                name: entry.alias.as_ref().unwrap_or(&version.name).to_string(),
                origin: version.origin.clone(),
                description: version.content.description.clone(),
            });
        }
    }
    Ok(neighbours)
}
