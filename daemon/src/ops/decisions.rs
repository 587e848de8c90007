//! Decides a version's state, and lists what has been decided.

use std::collections::{BTreeMap, HashSet};

use lockmount_accesslog::{SessionId, Time};
use lockmount_lockfile::Set;
use lockmount_skill::{Digest, Route, Routes, SkillName, State};
use lockmount_store::{Decision, DecisionFilter, DecisionKind, Store, Version};
use serde::Serialize;

use super::filter::Filter;
use super::own_skills::{self, Holder, OwnSkills};
use super::propagate::{self, Change, Propagation, Reach, propagate};
use super::public_index::pack;
use super::select::{Lookup, Subject};
pub use super::supply::Replacement;
use super::{remotes, supply};
use crate::error::{Error, ErrorKind, Result};
use crate::home::{Context, DecisionStore, reserve, sets};
use crate::notice::{Level, Notice};
use crate::text::{count, some_of};

/// The label by which a dry run calls an edit that is not stored yet.
const UNSTORED_LABEL: &str = "edited";

/// A decision on the state of some versions.
#[derive(Clone, Debug)]
pub struct Decide {
    /// The versions: each a name or an origin with an optional pin, or a digest.
    pub skills: Vec<String>,
    /// The state that they are to have.
    pub state: State,
    /// What an imported version may do unasked. These take the place of any earlier grants.
    pub grants: Routes,
    /// Why, for the record. To allow a version that is held, it must not be blank.
    pub reason: String,
    /// Whether only to find out what the decision would reach.
    pub dry_run: bool,
}

/// A decision that has been made, and what it has reached.
#[derive(Clone, Debug, Serialize)]
pub struct Decided {
    /// The skill's name.
    pub name: SkillName,
    /// The version's label.
    pub label: String,
    /// The version's digest.
    pub digest: Digest,
    /// The state that holds now, which another publisher's decision may have made stricter.
    pub state: State,
    /// The state before.
    pub was: State,
    /// What the version may do unasked.
    pub grants: Routes,
    /// Whether nothing was changed.
    pub dry_run: bool,
    /// The sets that give the version, or that gave it.
    pub sets: Vec<String>,
    /// What is given in its place.
    pub replacements: Vec<Replacement>,
    /// The running sessions that have it, or had it.
    pub sessions: Vec<SessionId>,
    /// All sessions that have loaded it, or `None` if the log cannot say.
    pub loaded: Option<Vec<String>>,
    /// The host of each of those that was collected, by the session's id.
    pub hosts: BTreeMap<String, String>,
}

/// What [`decide`] has done.
#[derive(Clone, Debug)]
pub struct Decisions {
    /// The decision on each version, in the order in which they were named.
    pub decided: Vec<Decided>,
    /// Whether every version was found, and the decisions hold in every session and at every remote.
    pub is_complete: bool,
}

/// Decisions that are in the registry, or that would be but for a dry run.
struct Recorded {
    store: DecisionStore,
    /// The versions, with the states that they had before.
    versions: Vec<Version>,
    /// Whether every version that was named has been found.
    has_all: bool,
    /// The store and the user's own folders, as they were before.
    lookup: Lookup,
}

/// Allows, holds, blocks or yanks versions, in this home, its running sessions and its remotes.
///
/// Either all of them are allowed or none is. A revocation goes ahead for those that are found.
#[tracing::instrument(level = "debug", skip_all, fields(skills = ?request.skills, state = %request.state))]
pub fn decide(cx: &Context, request: &Decide) -> Result<Decisions> {
    // An approval is for what a person has seen, so it does not look for anything newer.
    if request.state.is_revoked() {
        remotes::catch_up_on(cx, &request.skills, remotes::NamedFor::Revocation);
    }
    match decide_on_known(cx, request) {
        Err(error)
            if error.kind() == ErrorKind::NotFound
                && request.state.is_revoked()
                && remotes::pull_first(cx) =>
        {
            decide_on_known(cx, request)
        }
        decided => decided,
    }
}

/// Decides on versions that the home knows already.
fn decide_on_known(cx: &Context, request: &Decide) -> Result<Decisions> {
    let mut sets = sets::all_readable(cx)?;
    let is_revocation = request.state != State::Allowed;
    let Recorded { store, versions, has_all, lookup } =
        match record_with_retries(cx, request, &sets) {
            Err(error)
                if error.kind() == ErrorKind::DiskFull && is_revocation && !request.dry_run =>
            {
                return Err(revoke_unrecorded(cx, request, &sets)?);
            }
            recorded => recorded?,
        };
    if !is_revocation && !request.dry_run {
        match pack::pin_allowed_updates(cx, &store) {
            Ok(true) => sets = sets::all_readable(cx)?,
            Ok(false) => {}
            Err(error) => cx.notices.warn(format_args!(
                "a pack's set may keep its earlier version until `lockmount import --update`: {error}"
            )),
        }
    }

    let Propagation { reaches, mut is_complete } = match (request.dry_run, is_revocation) {
        (false, true) => propagate(cx, Change::Revoked(&versions, request.state))?,
        (false, false) => propagate(cx, Change::Approved(&versions))?,
        (true, true) => {
            let reaches: Vec<_> =
                versions.iter().map(|version| propagate::reach(cx, version)).collect();
            Propagation { is_complete: reaches.iter().all(|reach| reach.is_complete), reaches }
        }
        (true, false) => Propagation { reaches: Vec::new(), is_complete: true },
    };
    let inventory = &lookup.inventory;
    let reach_in_sets = lockmount_lockfile::Reach::new(&sets, inventory);
    let mut reaches = reaches.into_iter();
    let mut decided = Vec::new();
    for version in &versions {
        let reach = reaches.next().unwrap_or_default();
        let mut state = request.state;
        if !request.dry_run {
            state = store.state(&version.digest)?.unwrap_or(state);
            is_complete &= is_revocation || is_still_allowed(cx, &store, version)?;
        }
        warn_of_limits(cx, version, &reach, &versions);
        // A version that was never added to the registry is a dry run's preview of an edit.
        if is_revocation && version.history.added.is_some() {
            warn_of_own_folders(cx, &lookup.own, version);
        }
        let loaders = reach.loaded.iter().flatten();
        decided.push(Decided {
            hosts: loaders
                .filter_map(|one| Some((one.session.clone(), one.host.clone()?)))
                .collect(),
            sets: reach_in_sets.sets_giving(version.digest),
            replacements: supply::replacements(inventory, &sets, version, &versions, request.state),
            name: version.name.clone(),
            label: version.label.clone(),
            digest: version.digest,
            state,
            was: version.standing.state,
            grants: request.grants.clone(),
            dry_run: request.dry_run,
            sessions: reach.sessions,
            loaded: reach.loaded.map(|all| all.into_iter().map(|one| one.session).collect()),
        });
    }
    if is_revocation && request.dry_run && remotes::has_any(&cx.home, &store).unwrap_or(false) {
        cx.notices
            .note("another host's session is listed only once it has ended, and is collected");
    }
    Ok(Decisions { decided, is_complete: is_complete && has_all })
}

/// Whatever is filling the disk can take a slice of the reserve before the registry does, so the
/// decision is tried once for each slice.
fn record_with_retries(cx: &Context, request: &Decide, sets: &[Set]) -> Result<Recorded> {
    for _ in 1..reserve::SLICES {
        match record(cx, request, sets) {
            Err(error) if error.kind() == ErrorKind::DiskFull => {}
            recorded => return recorded,
        }
    }
    record(cx, request, sets)
}

fn record(cx: &Context, request: &Decide, sets: &[Set]) -> Result<Recorded> {
    let store = cx.home.store_for_decisions()?;
    let mut lookup = Lookup::for_deciding(&store)?;
    let mut found = find_subjects(&store, &lookup, request, sets);
    // To revoke one of the user's own skills is to revoke what its folder holds now. No other
    // revocation waits for the folders, and an approval is for what a person has seen.
    let follows_folder =
        |subject: &Subject| request.state.is_revoked() && subject.version.history.is_snapshot;
    if request.dry_run {
        for subject in found.iter_mut().flatten().filter(|subject| follows_folder(subject)) {
            subject.version = supposing_caught_up(&store, &lookup, subject)?;
        }
    } else if found.iter().flatten().any(follows_folder) && own_skills::catch_up(cx, &store) {
        lookup = Lookup::for_deciding(&store)?;
        found = find_subjects(&store, &lookup, request, sets);
    }
    let has_all = found.iter().all(Result::is_ok);
    let versions = versions_among(cx, request, found)?;
    let Decide { state, grants, reason, .. } = request;
    if *state == State::Allowed {
        // The store checks this too, but not in a dry run.
        versions.iter().try_for_each(|version| store.ensure_may_allow(&version.digest, grants))?;
        ensure_can_allow(&versions, request)?;
    }
    if !request.dry_run {
        let digests: Vec<_> = versions.iter().map(|version| version.digest).collect();
        store.decide_all(&digests, *state, grants, cx.actor.as_str(), reason)?;
    }
    if *state == State::Allowed {
        for version in &versions {
            explain_grants(cx, version, grants, versions.len() == 1);
        }
    }
    Ok(Recorded { store, versions, has_all, lookup })
}

/// Finds the version that each of the request's names means.
fn find_subjects(
    store: &Store,
    lookup: &Lookup,
    request: &Decide,
    sets: &[Set],
) -> Vec<Result<Subject>> {
    let find = |asked: &String| {
        let subject = lookup.for_decision(store, asked)?;
        if request.state != State::Allowed && !subject.is_pinned {
            supply::ensure_only_version(&lookup.inventory, sets, &subject.version)?;
        }
        Ok(subject)
    };
    request.skills.iter().map(find).collect()
}

/// Returns the versions that were `found`, each once. A name that was not found is an error, unless
/// that would stop the revocation of another. It is then a notice.
fn versions_among(
    cx: &Context,
    request: &Decide,
    found: Vec<Result<Subject>>,
) -> Result<Vec<Version>> {
    let goes_ahead = request.state != State::Allowed && found.iter().any(Result::is_ok);
    let mut seen = HashSet::new();
    let mut versions = Vec::new();
    for (asked, subject) in request.skills.iter().zip(found) {
        match subject {
            Ok(Subject { version, .. }) if seen.insert(version.digest) => versions.push(version),
            Ok(_) => {}
            Err(error) if goes_ahead => {
                let message = format!("{asked} is NOT {}: {error}", request.state);
                let hint =
                    format!("name it alone to see more: {}", error.hint().unwrap_or_default());
                let notice = Notice::new(Level::Error, message);
                cx.notices.send(notice.with_hint(hint.trim_end_matches(": ")));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(versions)
}

/// Refuses a grant that a version cannot have, and the overruling of a hold without a reason.
fn ensure_can_allow(versions: &[Version], request: &Decide) -> Result<()> {
    let needs_import = !request.grants.iter().all(|route| route.is_for_entries());
    if needs_import && let Some(own) = versions.iter().find(|version| !version.standing.is_imported)
    {
        let message = format!("{} is not imported, so nothing of it is turned off", own.name);
        return Err(Error::invalid(message));
    }
    let held = versions.iter().filter(|version| version.standing.state == State::Held);
    let held: Vec<_> = held.map(|version| format!("{}@{}", version.name, version.label)).collect();
    if held.is_empty() || request.dry_run || !request.reason.trim().is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!("overruling the hold on {} needs a reason", some_of(&held)))
        .with_hint("give --reason TEXT; `lockmount list --state held` says why each is held"))
}

/// Says what an allowed version is served without, given its new `grants`.
fn explain_grants(cx: &Context, version: &Version, grants: &Routes, is_alone: bool) {
    let mut granted = version.clone();
    granted.standing.grants = grants.clone();
    let disarmed = granted.disarmed();
    if !disarmed.is_empty() {
        cx.notices.note(format_args!(
            "{} is imported, and is served without {}; --grant turns each on",
            if is_alone { "it" } else { version.name.as_str() },
            Route::list(&disarmed)
        ));
    }
    if version.standing.grants.difference(grants).any(|route| !route.is_for_entries()) {
        cx.notices.warn("a running session keeps the earlier grants until it is refreshed");
    }
}

/// Returns the version that `subject` would be if its folder's latest edit were stored.
fn supposing_caught_up(store: &Store, lookup: &Lookup, subject: &Subject) -> Result<Version> {
    let edit = if subject.is_pinned {
        None
    } else {
        own_skills::preview_edit(store, &lookup.own, &subject.version)?
    };
    let Some(edit) = edit else { return Ok(subject.version.clone()) };
    let is_same = |known: &&Version| known.digest == edit.digest && known.origin == edit.origin;
    let known = lookup.versions.iter().find(is_same).cloned();
    Ok(known.unwrap_or_else(|| edit.preview(UNSTORED_LABEL)))
}

/// Takes the versions from the running sessions, which need no room on the disk to lose them.
/// Returns the error that says that the decisions are not recorded.
fn revoke_unrecorded(cx: &Context, request: &Decide, sets: &[Set]) -> Result<Error> {
    let versions = {
        // The store keeps every other process out, so it is closed before sessions are told.
        let store = Store::open_on_full_disk(cx.home.path())?;
        versions_among(cx, request, find_subjects(&store, &Lookup::of(&store)?, request, sets))?
    };
    let mut taken = Vec::new();
    for version in &versions {
        let reach = propagate::revoke(cx, version, request.state);
        let sessions = count(reach.sessions.len(), "running session");
        taken.push(format!("{} {} was taken from {sessions}", version.name, version.label));
    }
    let message = format!(
        "NOT RECORDED, since the disk is full: {}, but new ones still get it",
        some_of(&taken)
    );
    Ok(Error::new(ErrorKind::DiskFull, message)
        .with_hint("make room on the disk, and run this again"))
}

/// Warns of what a revocation could not find out, and of what it has left alone.
fn warn_of_limits(cx: &Context, version: &Version, reach: &Reach, revoked: &[Version]) {
    if reach.loaded.is_none() {
        cx.notices.warn("the access log cannot be read, so who loaded it is not known");
    }
    for (other, sessions) in &reach.other_versions {
        if revoked.iter().any(|version| version.digest == *other) {
            continue;
        }
        cx.notices.warn(format_args!(
            "{}@{} is another version, and stays in {}",
            version.name,
            other.short(),
            count(sessions, "running session")
        ));
    }
}

/// Says that revoking a version of a user's own skill does not turn the skill off.
fn warn_of_own_folders(cx: &Context, own: &OwnSkills, version: &Version) {
    for Holder { folder, version: held } in own.holders(version) {
        let folder = folder.display();
        let notice = if held.digest == version.digest {
            Notice::new(Level::Note, format!("an edit in {folder} makes a new, allowed version"))
        } else if held.is_allowed() {
            let label = &held.label;
            Notice::new(Level::Warning, format!("{folder} has {label}, which stays allowed"))
        } else {
            continue;
        };
        let hint = format!("`lockmount disable {}` turns the skill off", version.name);
        cx.notices.send(notice.with_hint(hint));
    }
}

/// Checks that pushing has not brought a revocation that this home had not seen.
pub(super) fn is_still_allowed(cx: &Context, store: &Store, version: &Version) -> Result<bool> {
    let Some(state) = store.state(&version.digest)?.filter(|state| *state != State::Allowed) else {
        return Ok(true);
    };
    let Version { name, label, .. } = version;
    let message = format!(
        "{name}@{label}: another publisher has {state} this version meanwhile, and that holds"
    );
    let hint = "`lockmount decisions` says why; an `allow` now overrules it";
    cx.notices.send(Notice::new(Level::Error, message).with_hint(hint));
    Ok(false)
}

/// Lists the decisions that `filter` takes, oldest first.
#[tracing::instrument(level = "debug", name = "decisions", skip_all)]
pub fn list(cx: &Context, filter: &Filter<DecisionKind>) -> Result<Vec<Decision>> {
    filter.ensure_consistent()?;
    let store = cx.home.store_for_decisions()?;
    let has_labels = !filter.version_labels.is_empty() || !filter.session_labels.is_empty();
    let mut digests = None;
    if filter.skill.is_some() || has_labels {
        let mut versions = Lookup::of(&store)?.all_known(&store, filter.skill.as_deref())?;
        filter.keep_labelled(&mut versions)?;
        digests = Some(versions.iter().map(|version| version.digest).collect());
    }
    // Only the longest ages are beyond the calendar, and those lie before every decision.
    let timestamp = |time: Time| jiff::Timestamp::from_microsecond(time.0).unwrap_or_default();
    let mut decisions = store.decisions_where(&DecisionFilter {
        since: filter.period.since.map(timestamp),
        until: filter.period.until.map(timestamp),
        digests,
        kinds: filter.states.clone(),
    })?;
    // The registry has them in the order in which they have reached this home.
    decisions.sort_by_key(|decision| decision.time);
    Ok(decisions)
}

/// Which decisions are wanted, beyond what all lists can be filtered by.
#[derive(Clone, Debug, Default)]
pub struct Narrowing {
    /// The set whose changes they must be.
    pub set: Option<String>,
    /// A text that the name of their actor or their host, or their key's id, must have in it.
    pub by: Option<String>,
}

impl Narrowing {
    /// Returns whether `decision` fits every part that is given.
    pub fn takes(&self, decision: &Decision) -> bool {
        let makers = [Some(&decision.actor), decision.host.as_ref(), decision.key.as_ref()];
        let is_by = |text: &String| {
            makers.iter().flatten().any(|maker| maker.to_lowercase().contains(&text.to_lowercase()))
        };
        self.by.as_ref().is_none_or(is_by)
            && self.set.as_deref().is_none_or(|set| decision.set() == Some(set))
    }
}
