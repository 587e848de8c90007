//! Tests against programs that are not ours. `tests/outside/run` installs them and runs these.

mod analysts;
mod changes;
mod confidential;
mod control;
mod credentials;
mod differential;
mod doors;
mod elsewhere;
mod evals;
mod fleet;
mod guide;
mod harnesses;
mod imports;
mod listing;
mod more_harnesses;
mod open;
mod packaging;
mod programs;
mod record;
mod report;
mod resume;
mod router;
mod sandbox;
mod sidecar;
mod ssh;
#[path = "../support/mod.rs"]
pub mod support;
mod webhooks;
