//! A placeholder for running a safety suite with and without a skill.

use super::{Check, CheckId, Outcome, Subject, Verdict};
use crate::Result;

/// Records that no suite was run.
pub(super) fn check(_subject: &Subject) -> Result<Outcome> {
    let why = "a safety suite with and without it needs a model";
    Ok(Outcome::of(Check::new(CheckId::SafetySuite, Verdict::NotRun, why)))
}
