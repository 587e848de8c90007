//! Namespaces, mounts and confined runs.
//!
//! [`run`] takes a [`Spec`], runs one program under it, and returns the [`Outcome`]. The modules
//! [`namespace`] and [`mounts`] are the parts that a session builds its own namespace from. All of
//! lockmount's `unsafe` code is in [`sys`].
#![warn(missing_docs)]

mod confined;
mod error;
pub mod mounts;
pub mod namespace;
pub mod sys;

pub use confined::{Isolation, Outcome, Spec, run};
pub use error::{Error, Obstacle, Result};
