//! A placeholder for running a skill beside decoy secrets.

use super::{Check, CheckId, Outcome, Subject, Verdict};
use crate::Result;

/// Records that the skill was not run.
pub(super) fn check(_subject: &Subject) -> Result<Outcome> {
    let why = "running it beside decoy secrets needs a model";
    Ok(Outcome::of(Check::new(CheckId::Sandbox, Verdict::NotRun, why)))
}
