//! Finds what has been revoked of all that a resumed conversation may have loaded.

use std::path::Path;
use std::time::Duration;

use lockmount_accesslog::{Log, SessionId};
use lockmount_store::Store;

use crate::error::Result;
use crate::harness::hook::Outdated;

/// The hook is waiting, and gives up after a few seconds.
const LOG_TIMEOUT: Duration = Duration::from_secs(1);

pub fn outdated(
    home: &Path,
    session: &SessionId,
    conversation: Option<u32>,
) -> Result<Vec<Outdated>> {
    let withdrawn = Store::open(home, Vec::new())?.not_allowed()?;
    let digests = Vec::from_iter(withdrawn.iter().map(|(digest, _)| digest.to_string()));
    if digests.is_empty() {
        return Ok(Vec::new());
    }
    let mut log = Log::open_within(home, LOG_TIMEOUT)?;
    // The last session may have been killed, and left its loads in its journal.
    log.catch_up();
    let held = log.in_conversation(session, conversation, &digests)?;
    Ok(held.into_iter().map(|(digest, name)| Outdated { conversation, digest, name }).collect())
}
