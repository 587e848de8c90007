//! Runs, joins, refreshes and ends sessions.
//!
//! [`run`] and [`attach`] give the calling process over to one session. To start sessions beside
//! other work, call [`crate::session::spawn`].

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use lockmount_accesslog::{Refresh, SessionId, Time};
use lockmount_skill::{Digest, SkillName};
use serde::Serialize;

use super::shipping::{self, Shipment};
use super::webhooks::Refreshing;
use crate::error::{Error, Result};
use crate::fs::view::{Slot, Update};
use crate::harness::Profile;
use crate::harness::setup::Need;
use crate::home::{Context, Url};
use crate::session::control::{self, Details, Request, SessionState, SlotState, Source};
use crate::session::plan::{self, Capabilities, Mode, RepositorySkills};
use crate::session::{self, CommandSpec, Ended, Exit, Kind, Ready, Report, Spec};

/// A point in the life of a session that [`run`] supervises.
#[derive(Debug)]
pub enum Stage<'a> {
    /// Its skills can be read.
    Ready(Ready),
    /// It has ended, and its records are yet to be shipped.
    Ended(&'a Report),
}

/// A session that [`run`] has seen to its end.
#[derive(Debug)]
pub struct Finished {
    /// What happened in it.
    pub report: Report,
    /// How shipping went, if that was asked for. A failure has been sent as a notice too.
    pub shipment: Option<Result<Shipment>>,
}

/// Runs a session with this process as its launcher, and then ships the home's finished sessions
/// to `ship_to`, if that is given. See [`session::supervise`] for what that asks of the process.
#[tracing::instrument(level = "debug", skip_all)]
pub fn run(
    cx: &Context,
    spec: &Spec,
    ship_to: Option<&Url>,
    mut on_stage: impl FnMut(Stage),
) -> Result<Finished> {
    let Ended { report, unmount_caller } =
        session::supervise(cx, spec, |ready| on_stage(Stage::Ready(ready)))?;
    on_stage(Stage::Ended(&report));
    let shipment = ship_to.map(|url| shipping::ship_after_session(cx, url));
    if let Some(caller) = unmount_caller {
        caller.answer(shipment.as_ref().and_then(|shipment| shipment.as_ref().err()));
    }
    Ok(Finished { report, shipment })
}

/// Makes this process the command of `spec` if that starts no session of its harness, as `claude
/// --version` does not. It returns if the command does start one.
pub fn execute_if_no_session(cx: &Context, spec: &Spec) -> Result<()> {
    let Kind::Command(CommandSpec { command, .. }) = &spec.kind else { return Ok(()) };
    let profile = Profile::find(&cx.home, spec.options.harness.as_deref(), command)?;
    if profile.starts_session(command) {
        Ok(())
    } else {
        Err(session::execute(command, Vec::new()))
    }
}

/// Runs a harness with the skills of the session that is mounted at `folder`.
#[tracing::instrument(level = "debug", skip(cx, command))]
pub fn attach(cx: &Context, folder: &Path, command: &[OsString]) -> Result<Exit> {
    session::attach::run(cx, folder, command)
}

/// Ends the session at `folder`, and returns once its records are in the log.
///
/// With `force`, it does so even while files are open, whose reads then fail.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn unmount(cx: &Context, folder: &Path, force: bool) -> Result<()> {
    session::unmount(&cx.home, folder, force)
}

/// One skill that a refresh has taken away or brought.
#[derive(Clone, Debug, Serialize)]
pub struct Swap {
    /// Which of the two.
    pub change: SwapKind,
    /// The name that the skill is served under.
    pub name: SkillName,
    /// Its version.
    pub digest: Digest,
}

/// What a refresh has done with a skill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SwapKind {
    /// The session no longer has it.
    Removed,
    /// The session has it now.
    Added,
}

/// Resolves a running session's lock again, and swaps the skills that differ.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn refresh(cx: &Context, id: &SessionId) -> Result<Vec<Swap>> {
    let Details { source, slots } = ask(cx, id, &Request::Describe)?.into_details(id)?;
    let Source { harness, inputs, mode, folders, router } = source;
    if mode == Mode::Open {
        let refreshing = Refreshing::begin(cx, id);
        let result = ask(cx, id, &Request::Review).map(|state| swaps_between(&slots, &state.slots));
        refreshing.end(&result);
        return result;
    }
    // The skills that stay in their own folders are the server's to follow.
    let is_resident = |slot: &Slot| slot.folder.is_none();
    let current = || slots.iter().enumerate().filter(|(_, slot)| slot.is_current);
    let fixed = current().filter(|(_, slot)| is_resident(slot)).map(|(_, slot)| slot.digest);
    let profile = Profile::named(&cx.home, &harness)?;
    let capabilities = Capabilities {
        repository: RepositorySkills::Only(fixed.collect()),
        has_imports_folder: folders.extra.is_some(),
        ..Capabilities::of_mount(&profile)
    };
    let (mut plan, hold) = plan::make(cx, inputs, profile, &capabilities)?;
    if let Some(router) = router {
        plan.continue_router(router, hold.store())?;
    }
    let lacks_imports_folder =
        folders.extra.is_none() && plan.profile.setup.contains_key(&Need::Imports);

    let mut swaps = Vec::new();
    let mut record = Refresh {
        time: Time::now(),
        lock: plan.admitted.lock.to_yaml(),
        removed: Vec::new(),
        first_slot: slots.len(),
        added: Vec::new(),
    };
    let skills = &plan.admitted.skills;
    let offered: Vec<_> = skills.iter().map(|skill| plan.offered(skill, &folders)).collect();
    let wanted: HashSet<_> = offered.iter().map(|skill| skill.terms).collect();
    for (index, slot) in current() {
        if !is_resident(slot) && !wanted.contains(&slot.terms) {
            record.removed.push(index);
            swaps.push(Swap {
                change: SwapKind::Removed,
                name: slot.name.clone(),
                digest: slot.digest,
            });
        }
    }
    let had: HashSet<_> = current().map(|(_, slot)| slot.terms).collect();
    let mut added = Vec::new();
    for ((skill, offered), offer) in skills.iter().zip(offered).zip(plan.offers(&folders)) {
        if had.contains(&offered.terms) || skill.locked.repository.is_some() {
            continue;
        }
        let name = skill.locked.name.clone();
        plan::warn_of_modes([skill], &cx.notices);
        if lacks_imports_folder && skill.version.standing.is_imported {
            cx.notices.warn(format_args!(
                "`{name}` is imported, but shows among the user's skills: this session began with no extra folder"
            ));
        }
        if !skill.served.writable.is_empty() {
            cx.notices
                .warn(format_args!("`{name}` gets its writable folders only in a new session"));
        }
        swaps.push(Swap { change: SwapKind::Added, name, digest: skill.locked.digest });
        record.added.push(offer);
        added.push(offered);
    }

    let refreshing = Refreshing::begin(cx, id);
    let result = ask(cx, id, &Request::Refresh(Box::new(record), added)).map(|_| swaps);
    // A decision that was made meanwhile has found the session without that version.
    let revoke = || ask(cx, id, &Request::Update(Update::Revoke(hold.revoked_since(&plan)?)));
    let revoked = result.is_ok().then(revoke).transpose();
    refreshing.end(&result);
    revoked.and(result)
}

/// Lists what a session that had the slots `before` has lost and gained.
fn swaps_between(before: &[Slot], after: &[SlotState]) -> Vec<Swap> {
    let swap = |(index, slot): (usize, &SlotState)| {
        let change = match (before.get(index).is_some_and(|was| was.is_current), slot.is_current) {
            (true, false) => SwapKind::Removed,
            (false, true) => SwapKind::Added,
            (true, true) | (false, false) => return None,
        };
        Some(Swap { change, name: slot.name.clone(), digest: slot.digest })
    };
    after.iter().enumerate().filter_map(swap).collect()
}

fn ask(cx: &Context, id: &SessionId, request: &Request) -> Result<SessionState> {
    control::ask(cx.home.path(), id, request)?.ok_or_else(|| {
        Error::not_found(format!("session {id} is not running"))
            .with_hint("`lockmount sessions` lists them")
    })
}
