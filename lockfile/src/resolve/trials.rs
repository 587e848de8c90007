//! Draws a session's arm in each trial.
//!
//! Whether a session takes part never depends on its arm. If it did, the treated sessions and the
//! controls would differ in more than the skill.

use lockmount_skill::{Digest, Origin, SkillName};
use lockmount_store::Version;

use super::picked::PendingTrial;
use super::{Picked, Resolver};
use crate::Trial;

/// The arm of a trial that a session is in. It is no part of the lock, because a lock can be saved
/// and used for other sessions.
#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    /// The trial, as its set has it.
    pub trial: Trial,
    /// Whether the session is treated. If not, it is a control.
    pub is_treated: bool,
    /// The name that the skill is served under.
    pub name: SkillName,
    /// Where the skill lives.
    pub origin: Origin,
    /// The version that is on trial, or `None` if the skill itself is.
    pub digest: Option<Digest>,
    /// The version that the set would give with no trial.
    pub usual: Digest,
}

impl<'a> Resolver<'a> {
    /// Gives each skill that is in a trial what the session's arm gets, and returns those arms.
    ///
    /// A request with no session, such as for a lock to be saved, gets what a control gets.
    pub(super) fn draw_trials(&mut self) -> Vec<Draw> {
        let mut draws = Vec::new();
        for mut skill in std::mem::take(&mut self.picked) {
            let Some(PendingTrial { trial, tried }) = self.running_trial(&mut skill) else {
                self.picked.push(skill);
                continue;
            };
            let session = self.request.session.as_deref();
            let is_treated = session.is_some_and(|session| trial.treats(session));
            if session.is_some() {
                draws.push(Draw {
                    trial: trial.clone(),
                    is_treated,
                    name: skill.locked.name.clone(),
                    origin: skill.version.origin.clone(),
                    digest: tried.map(|version| version.digest),
                    usual: skill.version.digest,
                });
            }
            if is_treated && let Some(version) = tried {
                skill.change_version(version, skill.locked.layer);
            }
            if is_treated || tried.is_some() {
                self.picked.push(skill);
            } else {
                let reason = format!("only the treated sessions of trial {} get it", trial.id);
                self.notes.leave_out(&skill.locked, reason);
            }
        }
        draws
    }

    /// Takes the skill's trial, unless the skill is required or the trial is paused.
    fn running_trial(&mut self, skill: &mut Picked<'a>) -> Option<PendingTrial<'a>> {
        let pending = skill.trial.take()?;
        if skill.locked.required {
            return None;
        }
        if let Some(reason) = pending.tried.and_then(|tried| self.reason_to_pause(skill, tried)) {
            self.notes.warnings.push(format!("trial {} is paused: {reason}", pending.trial.id));
            return None;
        }
        Some(pending)
    }

    fn reason_to_pause(&self, usual: &Picked, tried: &Version) -> Option<String> {
        let is_barred_from_production = self.is_production && !self.inventory.is_vouched_for(tried);
        if !tried.is_allowed() || is_barred_from_production {
            Some(format!("{}@{} cannot be served", tried.name, tried.label))
        } else if tried.digest == usual.version.digest {
            Some(format!("both sides would get {}", usual.locked.label))
        } else {
            None
        }
    }
}
