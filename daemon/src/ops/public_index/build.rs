//! Runs the import checks over a list of repositories, and writes a public index.
//!
//! No skill enters the store, so none can be served from the operator's home or pushed to a fleet.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use lockmount_intake::import::{self, Check, CheckId, ImportOptions, Surveyed, Verdict};
use lockmount_skill::rank::Document;
use lockmount_skill::{Digest, State};
use lockmount_store::{Store, Timestamp};
use serde::Serialize;

use super::credit::Gatherer;
use super::figures;
use super::format::{CheckVerdict, Report};
use super::list::{self, List};
use super::reader::PublicIndex;
use super::write::{Contents, Terms};
use crate::error::{Error, Result, ResultExt};
use crate::home::Context;
use crate::home::indexes::HEAD_FILE;
use crate::ops::import::{Import, with_options};
use crate::ops::sandbox::AgentRequest;

/// The checks whose verdict is about a home or a place, and says nothing of the content.
const UNPUBLISHED: [CheckId; 4] = [CheckId::Pin, CheckId::Mirror, CheckId::Fit, CheckId::Licence];

/// What to build.
#[derive(Clone, Debug, Default)]
pub struct Build {
    /// The site's folder.
    pub folder: PathBuf,
    /// The file that lists the repositories and the packs.
    pub list: PathBuf,
    /// Whether to check every skill, however lately that was done.
    pub recheck: bool,
    /// Whether to run the skills in the sandbox, even if the policy does not say so.
    pub sandbox: bool,
    /// The agent that runs their prompts there.
    pub agent: AgentRequest,
}

/// What [`build`] has done.
#[derive(Debug, Default, Serialize)]
pub struct Built {
    /// How many entries the index has.
    pub entries: usize,
    /// How many further places have the same content as an entry.
    pub copies: usize,
    /// How many entries this build has checked.
    pub checked: usize,
    /// How many entries some check holds.
    pub held: usize,
    /// How many packs the index has.
    pub packs: usize,
    /// How many repositories and packs have failed, and stay as they were. An error notice names each.
    pub failed: usize,
    /// The id of the key that has signed the index.
    pub key: String,
}

/// Builds the index in a folder, or brings the one that is there up to date.
#[tracing::instrument(level = "debug", skip_all)]
pub fn build(cx: &Context, request: &Build) -> Result<Built> {
    let Build { folder, sandbox, agent, .. } = request;
    let list = List::read(&request.list)?;
    figures::ensure_known_outcome(cx, &list)?;
    let store = cx.home.store()?;
    let _turn = lock(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let earlier = earlier_build(&store, folder)?;
    let mut contents = earlier.as_ref().map(Contents::of).transpose()?.unwrap_or_default();

    let mut built = Built { key: store.public_key()?.id().to_owned(), ..Built::default() };
    let checks =
        Import { dry_run: true, sandbox: *sandbox, agent: agent.clone(), ..Import::default() };
    with_options(cx, &store, &checks, &|_| None, |options| {
        gather(cx, &store, request, &list, options, &mut contents, &mut built);
        Ok(())
    })?;
    remove_rejected(cx, &store, &mut contents)?;
    figures::add(cx, &store, &list, &mut contents.entries)?;

    contents.packs.retain(|name, _| list.packs.contains_key(name));
    contents.withdrawn.retain(|name, _| list.packs.contains_key(name));
    for (name, items) in &list.packs {
        let before = contents.packs.get(name).map_or(&[][..], Vec::as_slice);
        let withdrawn = contents.withdrawn.get(name).map_or(&[][..], Vec::as_slice);
        match list::members(items, &contents.entries, before, withdrawn) {
            Ok(members) => {
                contents.packs.insert(name.clone(), members);
                contents.withdrawn.remove(name);
            }
            Err(error) => {
                cx.notices.error(format_args!("pack {name} stays as it was: {error}"));
                built.failed += 1;
            }
        }
    }

    let entries = contents.entries.values();
    built.entries = entries.len();
    built.copies = entries.clone().map(|entry| entry.copies.len()).sum();
    built.held = entries.filter(|entry| entry.report.with(Verdict::Hold).next().is_some()).count();
    built.packs = contents.packs.len();
    contents.write(&store, folder, earlier.as_ref().map(|index| &index.head))?;
    Ok(built)
}

/// Makes the site's folder, and waits until no other build writes there.
fn lock(folder: &Path) -> std::io::Result<File> {
    fs::create_dir_all(folder)?;
    let turn = File::open(folder)?;
    turn.lock()?;
    Ok(turn)
}

/// Opens the index in `folder`. It must be this key's, since its verdicts are signed again.
fn earlier_build(store: &Store, folder: &Path) -> Result<Option<PublicIndex>> {
    let hint = format!("to start anew, remove {}", folder.join(HEAD_FILE).display());
    let earlier = PublicIndex::built_in(folder).map_err(|error| error.with_hint(&hint))?;
    match &earlier {
        Some(PublicIndex { key, .. }) if *key != store.public_key()? => {
            let message = format!("the index in {} is signed by {}", folder.display(), key.id());
            Err(Error::conflict(format!("{message}, which is not this home's key")).with_hint(hint))
        }
        _ => Ok(earlier),
    }
}

/// Takes what the operator has blocked or yanked out of the entries and the packs.
fn remove_rejected(cx: &Context, store: &Store, contents: &mut Contents) -> Result<()> {
    let mut rejected = store.not_allowed()?;
    rejected.retain(|(_, state)| matches!(state, State::Blocked | State::Yanked));
    for (digest, state) in rejected {
        if let Some(entry) = contents.entries.remove(&digest) {
            cx.notices.note(format_args!("{} is left out, since it is {state} here", entry.name));
        }
        for (pack, members) in &mut contents.packs {
            if let Some(position) = members.iter().position(|member| member.digest == digest) {
                contents.withdrawn.entry(pack.clone()).or_default().push(members.remove(position));
            }
        }
    }
    Ok(())
}

/// Replaces the entries of `contents` by what the listed repositories have now.
fn gather(
    cx: &Context,
    store: &Store,
    request: &Build,
    list: &List,
    options: &ImportOptions,
    contents: &mut Contents,
    built: &mut Built,
) {
    let earlier = std::mem::take(&mut contents.entries);
    let mut reports: BTreeMap<Digest, Report> = (earlier.values())
        .filter(|entry| !request.recheck && entry.report.is_complete && entry.report.is_fresh())
        .map(|entry| (entry.digest, entry.report.clone()))
        .collect();
    let mut gatherer = Gatherer::new(&earlier);
    let base = request.list.parent().unwrap_or(Path::new(""));
    for (number, item) in (1..).zip(&list.repositories) {
        // The item may hold credentials, so it is named by its number.
        let mut report_failure = |error: Error| {
            cx.notices.error(format_args!("repository {number} stays as it was: {error}"));
            built.failed += 1;
        };
        let (place, url) = match list::place_of(item, base) {
            Ok(found) => found,
            Err(error) => {
                report_failure(error);
                gatherer.fail_unknown();
                continue;
            }
        };
        if !url.starts_with("https://") {
            cx.notices
                .warn(format_args!("other machines will not import from {url}: it is not https"));
        }
        let mut begun = HashSet::new();
        let mut needs_check =
            |digest: &Digest| !reports.contains_key(digest) && begun.insert(*digest);
        let survey = match import::survey(store, &place, options, &mut needs_check) {
            Ok(survey) => survey,
            Err(error) => {
                report_failure(error.into());
                gatherer.fail(&url, place.folder());
                continue;
            }
        };
        cx.notices.warn_each(&survey.warnings);
        for Surveyed { version, body, checks, .. } in &survey.skills {
            let description = &version.content.description;
            let document = Document { name: version.name.as_str(), description, body };
            contents.terms.entry(version.digest).or_insert_with(|| Terms::of(document));
            if let Some(checks) = checks {
                let before = earlier.get(&version.digest).map(|entry| &entry.report);
                reports.insert(version.digest, report_of(checks, before));
                built.checked += 1;
            }
        }
        gatherer.enter(&url, place, &survey, &reports);
    }
    contents.entries = gatherer.finish(cx, options.policy);
}

/// Returns what is published of `checks`. A hold from `before` stays until its check is run again.
fn report_of(checks: &[Check], before: Option<&Report>) -> Report {
    let held_before: Vec<_> = before.iter().flat_map(|report| report.with(Verdict::Hold)).collect();
    let verdict = |Check { id, verdict, .. }: &Check| {
        let is_still_held = *verdict == Verdict::NotRun && held_before.contains(&id);
        CheckVerdict {
            check: id.clone(),
            verdict: if is_still_held { Verdict::Hold } else { *verdict },
        }
    };
    let published = checks.iter().filter(|check| !UNPUBLISHED.contains(&check.id));
    Report {
        checked: Timestamp::now(),
        verdicts: published.map(verdict).collect(),
        is_complete: !checks.iter().any(Check::has_failed),
    }
}
