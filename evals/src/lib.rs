//! Reads a skill's evals, grades their runs, and says whether a change has made the skill worse.
//!
//! An [`Experiment`] lists what is to be run: each [`Case`], several times in each [`Arm`], on each
//! agent. Whoever runs it returns a [`Run`] for each [`Slot`]. [`Suite`] reads the cases, [`grade()`]
//! and [`judge`] grade a run, and [`summarize`] gives the verdict.
//!
//! This crate opens no database and starts no process.
#![warn(missing_docs)]

mod case;
mod experiment;
mod grade;
pub mod judge;
pub mod results;
mod run;
pub mod safety;
mod suite;
mod summary;

pub use case::{Case, Check, Fixture, Kind, Split, Test};
pub use experiment::{Arm, Budget, Experiment, Gates, Slot, Subject};
pub use grade::{Work, grade};
pub use run::{Grade, Run, ScriptRun, Usage};
pub use suite::{Suite, SuiteError, add_own_queries, is_hidden};
pub use summary::{
    AgentSummary, CaseSummary, Choice, DescriptionRates, Means, Section, Summary, Verdict,
    summarize,
};
