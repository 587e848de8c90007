//! Changes running sessions from outside: a revocation reaches all of them, and a refresh one.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use lockmount_accesslog::{Log, Refresh, SessionId, Time};
use lockmount_lockfile::Locked;
use lockmount_store::{Digest, Progress, State, Version};

use super::control::{self, Recipe, Request, Standing};
use super::{Delivery, Session};
use crate::error::Refusal;
use crate::harness::Profile;
use crate::harness::setup::Need;
use crate::home::Home;
use crate::terminal::{error, warn};
use crate::view::{Slot, Update};

#[derive(Default)]
pub struct Reach {
    /// The running sessions that have the version.
    pub sessions: Vec<SessionId>,
    /// All that have loaded it, running or not. None if the log cannot say.
    pub loaded: Option<Vec<String>>,
    /// Sessions that did not answer.
    pub failures: Vec<anyhow::Error>,
    /// The other versions that running sessions have under its name, each with how many do.
    pub other_versions: BTreeMap<Digest, usize>,
}

/// With a state, which must be in the registry by now, this takes the version from every session.
pub fn reach(home: &Home, version: &Version, state: Option<State>) -> Reach {
    reach_digest(home, version.digest, Some(version.name.as_str()), state)
}

fn reach_digest(home: &Home, digest: Digest, name: Option<&str>, state: Option<State>) -> Reach {
    let request =
        state.map_or(Request::Describe, |it| Request::Update(Update::Revoke(vec![(digest, it)])));
    let mut reach = Reach::default();
    let answers = control::ask_all(home.path(), &request);
    for (session, answer) in answers.map_err(|error| reach.failures.push(error)).unwrap_or_default()
    {
        let slots = answer.map(|standing| standing.slots);
        let slots = slots.map_err(|error| reach.failures.push(error)).unwrap_or_default();
        if slots.iter().any(|slot| slot.digest == digest) {
            reach.sessions.push(session);
        }
        for slot in slots.iter().filter(|slot| slot.is_current && !slot.is_revoked) {
            if slot.digest != digest && Some(slot.name.as_str()) == name {
                *reach.other_versions.entry(slot.digest).or_default() += 1;
            }
        }
    }
    // Only now the log, which may be slow.
    reach.loaded =
        Log::open_within(home.path(), Duration::from_secs(2)).ok().and_then(|mut log| {
            let (digest, mut running) = (digest.to_string(), Vec::new());
            for session in &reach.sessions {
                running.extend(log.has_loaded(session, &digest).ok()?.then(|| session.to_string()));
            }
            let mut all = log.loaders(&digest).ok()?;
            all.retain(|session| !running.contains(session));
            Some([all, running].concat())
        });
    let may_have_loaded = |session: &&SessionId| {
        reach.loaded.as_ref().is_none_or(|all| all.contains(&session.to_string()))
    };
    for session in reach.sessions.iter().filter(|_| state.is_some()).filter(may_have_loaded) {
        let told = control::ask::<Standing>(
            home.path(),
            session,
            &Request::Update(Update::Recall(digest)),
        );
        reach.failures.extend(told.err());
    }
    reach
}

/// Takes from the running sessions every version that is no longer allowed. False, with the cause
/// logged, if one may still serve it.
pub fn enforce(home: &Home) -> bool {
    let failures = revoke_withdrawn(home).unwrap_or_else(|error| vec![error]);
    failures.iter().for_each(|failure| {
        error(format_args!("{failure:#}; a version that is withdrawn may still be served"))
    });
    failures.is_empty()
}

fn revoke_withdrawn(home: &Home) -> Result<Vec<anyhow::Error>> {
    let (withdrawn, mut taken, mut failures) =
        (home.registry()?.withdrawn()?, HashSet::new(), Vec::new());
    for (_, standing) in
        control::ask_all(home.path(), &Request::Update(Update::Revoke(withdrawn.clone())))?
    {
        let slots = standing.map(|it| it.slots).map_err(|error| failures.push(error));
        taken.extend(
            slots
                .iter()
                .flatten()
                .filter(|it| it.is_revoked && !it.is_recalled)
                .map(|it| it.digest),
        );
    }
    // Again, to tell the models that have loaded one.
    for (digest, state) in withdrawn.into_iter().filter(|(digest, _)| taken.contains(digest)) {
        failures.extend(reach_digest(home, digest, None, Some(state)).failures);
    }
    Ok(failures)
}

/// Whether a running session's kernel could hand its requests to another server.
pub fn resends(home: &Path, session: &SessionId) -> Result<Option<bool>> {
    Ok(control::ask::<Standing>(home, session, &Request::Describe)?.map(|it| it.resends))
}

/// Every version that a running session can still read.
pub fn in_use(home: &Home) -> Result<Vec<Digest>> {
    let mut digests = Vec::new();
    for (_, standing) in control::ask_all(home.path(), &Request::Describe)? {
        digests.extend(standing?.slots.iter().map(|slot| slot.digest));
    }
    Ok(digests)
}

pub struct Refreshed {
    pub removed: Vec<Slot>,
    pub added: Vec<Locked>,
}

pub fn refresh(home: &Home, id: &SessionId, progress: Progress) -> Result<Refreshed> {
    let ask = |request| -> Result<Standing> {
        let not_running = || {
            Refusal::new(format!("session {id} is not running"), "`lockmount sessions` lists them")
        };
        Ok(control::ask(home.path(), id, &request)?.ok_or_else(not_running)?)
    };
    let Standing { slots, recipe: Recipe { harness, selection, folders }, .. } =
        ask(Request::Describe)?;
    selection.enter().context("cannot enter the folder that the session started in")?;
    // The covers over the repository stay as they are, and so its skills do.
    let is_fixed = |slot: &Slot| slot.is_current && slot.folder.is_none();
    let fixed =
        HashSet::from_iter(slots.iter().filter(|slot| is_fixed(slot)).map(|slot| slot.digest));
    let profile = Profile::find(home, Some(&harness), None)?;
    let session =
        Session::resolve(home, selection, profile, Delivery::Refresh(&fixed, &folders), progress)?;

    let offered =
        Vec::from_iter(session.admitted.skills.iter().map(|skill| super::offered(skill, &folders)));
    let wanted = HashSet::<_>::from_iter(offered.iter().map(|skill| skill.terms));
    let had = HashSet::<_>::from_iter(slots.iter().filter(|it| it.is_current).map(|it| it.terms));
    let is_gone = |at: &usize| {
        slots[*at].is_current && !is_fixed(&slots[*at]) && !wanted.contains(&slots[*at].terms)
    };
    let removed = Vec::from_iter((0..slots.len()).filter(is_gone));
    let new = Vec::from_iter((0..offered.len()).filter(|at| !had.contains(&offered[*at].terms)));
    let (skills, offers) = (&session.admitted.skills, session.offers(&folders));
    super::warn_of_modes(new.iter().map(|at| &skills[*at]));

    let has_no_place =
        folders.extra.is_none() && session.profile.setup.contains_key(&Need::Imports);
    for skill in new.iter().map(|at| &skills[*at]).filter(|it| has_no_place && it.version.imported)
    {
        warn(format_args!(
            "`{}` is imported, but shows among the user's skills: this session began with no extra folder",
            skill.locked.name
        ));
    }

    let refreshed = Refreshed {
        removed: removed.iter().map(|at| slots[*at].clone()).collect(),
        added: new.iter().map(|at| skills[*at].locked.clone()).collect(),
    };
    let (lock, first_slot) = (session.lock.clone(), slots.len());
    let added = new.iter().map(|at| offers[*at].clone()).collect();
    let record = Refresh { time: Time::now(), lock, removed, first_slot, added };
    ask(Request::Refresh(Box::new(record), new.iter().map(|at| offered[*at].clone()).collect()))?;
    // A decision made meanwhile found the session without that version.
    ask(Request::Update(Update::Revoke(session.withdrawn()?)))?;
    Ok(refreshed)
}
