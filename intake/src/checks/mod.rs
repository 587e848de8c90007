//! The checks that every imported skill goes through, one to a module.
//!
//! Each check receives the same [`Subject`] and returns an [`Outcome`]: its lines for the signed
//! record, and any [`Fact`] that it has established. The verdict [`Verdict::Hold`] holds the
//! import.
//!
//! # Adding a check
//!
//! 1. Add a variant to [`CheckId`]. Its name in kebab case is what the record shows.
//! 2. Add a module here with a `check` function. `pin.rs` is a short example.
//! 3. Add that function to [`CHECKS`], and describe the check in `docs/imports.md`.
//!
//! If the decision or another check needs more than the verdict, add a [`Fact`]. Nothing may depend
//! on the wording of a result.

mod audience;
mod coverage;
mod fit;
mod id;
mod layout;
mod licence;
mod mirror;
pub mod own;
mod pin;
mod portability;
mod profile;
mod program;
mod references;
mod result;
mod reuse;
mod reviewer;
mod safety_suite;
mod sandbox;
mod scanners;
mod screen;
mod subject;

pub(crate) use self::fit::Rivals;
pub use self::id::CheckId;
pub(crate) use self::layout::Layout;
pub use self::licence::is_permissive;
pub(crate) use self::licence::{LicenceDetector, is_licence_file, licence_of};
pub(crate) use self::program::show_command;
pub use self::result::{Check, Coverage, Verdict};
pub(crate) use self::result::{Fact, Outcome};
pub use self::reuse::{Vouched, Voucher};
pub use self::safety_suite::Probed;
pub(crate) use self::sandbox::Sandboxed;
pub(crate) use self::screen::has_secret;
pub use self::subject::Neighbour;
pub(crate) use self::subject::{Subject, Texts};
use crate::Result;

/// Every check, in the order in which the record lists them.
const CHECKS: &[Step] = &[
    Step::Independent(pin::check),
    Step::Dependent(mirror::check),
    Step::Independent(profile::check),
    Step::Dependent(coverage::check),
    Step::Independent(references::check),
    Step::Independent(licence::check),
    Step::Independent(screen::check),
    Step::Independent(scanners::check),
    Step::Independent(reviewer::check),
    Step::Independent(fit::check),
    Step::Independent(portability::check),
    Step::Independent(sandbox::check),
    Step::Independent(safety_suite::check),
];

/// A check's function. An error ends the whole import, so a fault in the skill is never an error.
enum Step {
    /// The check needs only the subject.
    Independent(fn(&Subject) -> Result<Outcome>),
    /// The check runs after all the independent checks, and also receives their joint outcome.
    Dependent(fn(&Subject, &Outcome) -> Result<Outcome>),
}

/// Puts a skill through every check, and returns their joint outcome.
pub(crate) fn run(subject: &Subject) -> Result<Outcome> {
    let mut outcomes = vec![Outcome::default(); CHECKS.len()];
    for (step, outcome) in CHECKS.iter().zip(&mut outcomes) {
        if let Step::Independent(check) = step {
            *outcome = check(subject)?;
        }
    }
    let independent = Outcome::join(outcomes.clone());
    for (step, outcome) in CHECKS.iter().zip(&mut outcomes) {
        if let Step::Dependent(check) = step {
            *outcome = check(subject, &independent)?;
        }
    }
    let mut outcome = Outcome::join(outcomes);
    if let Some(vouched) = subject.vouched {
        vouched.complete(&mut outcome.checks);
    }
    Ok(outcome)
}
