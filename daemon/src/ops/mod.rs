//! One function for each thing that a user does.
//!
//! Each takes a [`Context`](crate::home::Context), which has the home and the actor, and returns a
//! typed result. None of them prints: warnings go to the context's notices, as data, and an error
//! has a kind and a hint. An operation of which only a part can fail sends an error notice for that
//! part, and says so in its result.

pub mod advice;
pub mod channels;
pub mod check;
mod codeowners;
pub mod decisions;
pub mod diff;
pub mod disable;
pub mod doctor;
pub mod eval;
pub mod exec;
pub mod field_tasks;
pub mod filter;
pub mod from_git;
mod git;
pub mod hosts;
pub mod import;
pub mod init;
pub mod lint;
pub mod locks;
pub mod log;
pub mod outcomes;
mod own_skills;
pub mod paired_lift;
mod propagate;
pub mod public_index;
pub mod purge;
pub mod records;
pub mod remotes;
pub mod rollouts;
pub mod routing;
pub mod sandbox;
pub mod search;
mod select;
pub mod sessions;
pub mod shipping;
pub mod sources;
mod supply;
pub mod trust;
pub mod upkeep;
pub mod uses;
pub mod versions;
pub mod watch;
pub mod webhooks;
