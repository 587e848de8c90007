//! Tests against programs that are not ours. `tests/outside/run` installs them and runs these.

mod analysts;
mod control;
mod harnesses;
mod imports;
mod programs;
#[path = "../support/mod.rs"]
pub mod support;
