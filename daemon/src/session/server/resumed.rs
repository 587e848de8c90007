//! Finds what has been revoked of all that a resumed conversation may have loaded.

use std::path::Path;
use std::time::Duration;

use lockmount_accesslog::{Log, Remembered, SessionId};
use lockmount_skill::Digest;
use lockmount_store::Store;

use crate::error::Result;
use crate::harness::hook::Outdated;

/// How long to wait for the log. The hook is waiting too, and gives up after a few seconds.
const LOG_TIMEOUT: Duration = Duration::from_secs(1);

/// Lists the versions that are no longer allowed, and whose text may be in the conversation that
/// `session` has resumed. `conversation` is the hash of that conversation's id.
pub fn outdated(
    home: &Path,
    session: &SessionId,
    conversation: Option<u32>,
) -> Result<Vec<Outdated>> {
    let revoked = Store::open(home, Vec::new())?.not_allowed()?;
    let digests: Vec<Digest> = revoked.iter().map(|(digest, _)| *digest).collect();
    if digests.is_empty() {
        return Ok(Vec::new());
    }
    let mut log = Log::open_within(home, LOG_TIMEOUT)?;
    // The last session may have been killed, and left its loads in its journal.
    log.journals().catch_up();
    let remembered = log.history().in_conversation(session, conversation, &digests)?;
    let outdated = remembered.into_iter().map(|Remembered { digest, skill }| Outdated {
        conversation,
        digest: digest.to_string(),
        name: skill.to_string(),
    });
    Ok(outdated.collect())
}
