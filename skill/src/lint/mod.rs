//! Finds what an author should know about a skill before others use it.
//!
//! [`check`] looks at one skill. A [`Report`] gathers the results for several skills, and adds what
//! shows only when they are compared. `docs/lint.md` lists the codes of all findings.

mod check;
pub(crate) mod codes;
mod competing;
mod explanations;
mod fields;
mod finding;
mod habits;
mod harness;
mod linter;
mod paths;
mod report;
pub mod sarif;
mod writes;

pub use check::{Rules, check};
pub use finding::{Finding, Severity};
pub use harness::{Harness, Limits};
pub use report::{Linted, Report};
pub use writes::{OwnWrites, is_own_project_file};
