//! Takes over the verdicts that a trusted public index has for the very same content.
//!
//! Only the checks that run a program are reused, since they are slow, need tools, and depend on
//! nothing but the content. The others are quick and follow the home's own policy, so they always run.

use lockmount_store::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Check, CheckId, Verdict};
use crate::policy::Policy;

/// Whose verdict a check is, if it is not this home's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Voucher {
    /// The address of the index.
    pub index: String,
    /// The id of the key that has signed the index.
    pub key: String,
    /// When the index ran the check.
    pub checked: Timestamp,
}

/// What a trusted index has found for one digest.
#[derive(Clone, Debug)]
pub struct Vouched {
    /// The index.
    pub voucher: Voucher,
    /// Each check that it lists, with its verdict.
    pub verdicts: Vec<(CheckId, Verdict)>,
}

impl Vouched {
    /// Drops the verdicts that cannot be reused under `policy`.
    ///
    /// A pass counts only if the index's checks have read every byte, and never for a check that the
    /// fleet demands: a host must not get below that floor by trusting an index of its own.
    pub(crate) fn reusable(mut self, policy: &Policy) -> Self {
        let has_read_all = self.verdicts.contains(&(CheckId::Coverage, Verdict::Pass));
        self.verdicts.retain(|(id, verdict)| {
            let runs_program = matches!(
                id,
                CheckId::Scanner(_) | CheckId::Reviewer | CheckId::Sandbox | CheckId::SafetySuite
            );
            let counts = match verdict {
                Verdict::Hold => true,
                Verdict::Pass => has_read_all && !policy.demanded_by_fleet.contains(id),
                Verdict::NotRun => false,
            };
            runs_program && counts
        });
        self
    }

    /// Returns the index's result of the check `id`, if it has one.
    pub(crate) fn check(&self, id: &CheckId) -> Option<Check> {
        let (_, verdict) = self.verdicts.iter().find(|(listed, _)| listed == id)?;
        Some(self.reused(id, *verdict))
    }

    /// Adds the index's results to the home's own `checks`. A hold by either stands, and a pass takes
    /// the place only of a check that was not tried here.
    pub(crate) fn complete(&self, checks: &mut Vec<Check>) {
        for (id, verdict) in &self.verdicts {
            let reused = self.reused(id, *verdict);
            let Some(own) = checks.iter_mut().find(|check| check.id == *id) else {
                // The home has no scanner of this name.
                checks.retain(|check| check.id != CheckId::Scanners);
                let reviewer = checks.iter().position(|check| check.id == CheckId::Reviewer);
                checks.insert(reviewer.unwrap_or(checks.len()), reused);
                continue;
            };
            let was_tried = own.verdict != Verdict::NotRun || own.has_failed();
            if !was_tried || (*verdict == Verdict::Hold && own.verdict != Verdict::Hold) {
                *own = reused;
            }
        }
    }

    fn reused(&self, id: &CheckId, verdict: Verdict) -> Check {
        let Voucher { index, key, checked } = &self.voucher;
        let why = format!("reused from {index}, whose key {key} checked it at {checked}");
        Check { reused: Some(self.voucher.clone()), ..Check::new(id.clone(), verdict, why) }
    }
}
