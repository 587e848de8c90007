//! Draws a session's side of each trial. Whether a session takes part never depends on its side,
//! or the two sides would not be alike.

use lockmount_skill::{Digest, Origin, SkillName, State};
use lockmount_store::Version;

use super::{Inventory, Notes, Picked};
use crate::Trial;

/// The side of a trial that a session is on. It is no part of the lock, which can be saved.
#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    pub trial: Trial,
    pub is_treated: bool,
    pub name: SkillName,
    pub origin: Origin,
    /// That of the trial's version, if it has one.
    pub digest: Option<Digest>,
    /// That of the version that the set would give with no trial.
    pub usual: Digest,
}

/// With no session, as for a lock to be saved, every skill is as a control has it.
pub(super) fn draw(
    skills: &mut Vec<Picked>,
    session: Option<&str>,
    production: bool,
    inventory: &Inventory,
    notes: &mut Notes,
) -> Vec<Draw> {
    let mut draws = Vec::new();
    skills.retain_mut(|skill| {
        let Some((trial, other)) = skill.trial.take().filter(|_| !skill.locked.required) else {
            return true;
        };
        let is_fit = |it: &Version| {
            it.standing.state == State::Allowed && (!production || inventory.is_vouched_for(it))
        };
        if let Some(Version { name, label, .. }) = other.filter(|it| !is_fit(it)) {
            notes
                .warnings
                .push(format!("trial {} is paused: {name}@{label} cannot be served", trial.id));
            return true;
        } else if other.is_some_and(|it| it.digest == skill.version.digest) {
            notes.warnings.push(format!(
                "trial {} is paused: both sides would get {}",
                trial.id, skill.locked.label
            ));
            return true;
        }
        let is_treated = session.is_some_and(|session| trial.treats(session));
        let (name, origin, digest) =
            (skill.locked.name.clone(), skill.version.origin.clone(), other.map(|it| it.digest));
        draws.extend(session.map(|_| Draw {
            trial: trial.clone(),
            is_treated,
            name,
            origin,
            digest,
            usual: skill.version.digest,
        }));
        match (other, is_treated) {
            (Some(other), true) => skill.change_version(other, skill.locked.layer),
            (None, false) => notes.leave_out(
                &skill.locked,
                format!("only the treated sessions of trial {} get it", trial.id),
            ),
            _ => {}
        }
        is_treated || other.is_some()
    });
    draws
}
