//! What is said over a session's control socket: one request, and one reply.
//!
//! A session can outlive an upgrade, and a revocation must still reach it. So a core of the protocol
//! is frozen, and is the same in every version:
//!
//! - the requests `Describe`, `Unmount`, and `Update` with `Revoke` or `Recall`;
//! - in a reply, `protocol`, the [`SlotState`]s, and an error's `message` and `hint`.
//!
//! All else may change, and [`VERSION`] is then raised. A client uses such a part only after it has
//! seen that the session's version is its own.

use lockmount_accesslog::{Refresh, SessionId};
use lockmount_lockfile::catalog::Folders;
use lockmount_skill::{Digest, SkillName};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fs::view::{Offered, Slot, Update};
use crate::harness::hook::Message;
use crate::session::own::Resident;
use crate::session::plan::{Inputs, Mode, Plan, Router};

/// The version of the parts of the protocol that are not frozen.
pub const VERSION: u32 = 3;

/// What a session can be asked. Each reply is a `Result`.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Changes nothing. The reply is a [`SessionState`].
    Describe,
    /// Changes the session's skills. The reply is the [`SessionState`] after that.
    Update(Update),
    /// Records a refresh, and adds these skills. The reply is the [`SessionState`] after that.
    Refresh(Box<Refresh>, Vec<Offered>),
    /// Has the session look again at the skills that stay in their own folders, since one has been
    /// allowed, trusted, disabled or enabled. The reply is the [`SessionState`] after that.
    Review,
    /// Gives slots to these skills of the repository, which a cover is about to show. The reply is the
    /// [`SessionState`] after that.
    Show(Vec<Resident>),
    /// Says that the command has ended. The reply is the `Status` that a hook would read.
    Conclude,
    /// Converts a hook's messages to accesses. The reply is a `Vec<Access>`.
    Understand(Vec<Message>),
    /// Ends a mount. Each reply is `()`, and the socket closes once the session has ended.
    Unmount {
        /// Whether to unmount even while files are open.
        force: bool,
    },
}

/// A running session's skills.
#[derive(Debug, Serialize, Deserialize)]
pub struct SessionState {
    /// The session's [`VERSION`]. Version 1 does not send it.
    #[serde(default = "first_version")]
    pub protocol: u32,
    /// Each skill that the session has or had.
    pub slots: Vec<SlotState>,
    /// The [`Details`], which only a client of the same version can read.
    #[serde(default)]
    details: serde_json::Value,
}

fn first_version() -> u32 {
    1
}

/// What every version says of one of a session's skills.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlotState {
    /// The name that the skill is served under.
    pub name: SkillName,
    /// Its version.
    pub digest: Digest,
    /// Whether it is in the lock as that is now.
    pub is_current: bool,
    /// Whether it has been revoked.
    pub is_revoked: bool,
    /// Whether the model is to be told of that.
    pub is_recalled: bool,
}

/// What a refresh needs to know of a session.
#[derive(Serialize, Deserialize)]
pub struct Details {
    /// How the session came by its lock.
    pub source: Source,
    /// Each skill that it has or had.
    pub slots: Vec<Slot>,
}

/// How a session came by its lock.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    /// The id of its harness's profile.
    pub harness: String,
    /// What the lock was resolved from.
    pub inputs: Inputs,
    /// What it makes of the user's own skills.
    pub mode: Mode,
    /// Where the harness finds the skills.
    pub folders: Folders,
    /// How the router takes part, if it does.
    #[serde(default)]
    pub router: Option<Router>,
}

impl Source {
    pub(in crate::session) fn of(plan: &Plan, folders: &Folders) -> Self {
        let harness = plan.profile.id.clone();
        Self {
            harness,
            inputs: plan.inputs.clone(),
            mode: plan.mode,
            folders: folders.clone(),
            router: plan.router.clone(),
        }
    }
}

impl SessionState {
    pub(in crate::session) fn new(details: &Details) -> Result<Self> {
        let state = |slot: &Slot| SlotState {
            name: slot.name.clone(),
            digest: slot.digest,
            is_current: slot.is_current,
            is_revoked: slot.is_revoked,
            is_recalled: slot.is_recalled,
        };
        let slots = details.slots.iter().map(state).collect();
        Ok(Self { protocol: VERSION, slots, details: serde_json::to_value(details)? })
    }

    /// Returns the details, or refuses if another release started the session `id`.
    pub fn into_details(self, id: &SessionId) -> Result<Details> {
        if self.protocol != VERSION {
            let message = format!("session {id} was started by another release of lockmount");
            return Err(Error::unsupported(message)
                .with_hint("start it again; revocations still reach it as it is"));
        }
        Ok(serde_json::from_value(self.details)?)
    }
}

#[cfg(test)]
mod tests {
    use lockmount_skill::State;
    use serde_json::json;

    use super::*;
    use crate::error::ErrorKind;

    /// If this fails, an upgraded `yank` can no longer reach the sessions that are running.
    #[test]
    fn the_frozen_requests_have_the_form_of_version_1() {
        let digest = Digest::of(b"");
        let requests = [
            Request::Describe,
            Request::Unmount { force: true },
            Request::Update(Update::Revoke(vec![(digest, State::Yanked)])),
            Request::Update(Update::Recall(digest)),
        ];
        let digest = "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
        assert_eq!(
            json!(requests),
            json!([
                "Describe",
                {"Unmount": {"force": true}},
                {"Update": {"Revoke": [[digest, "yanked"]]}},
                {"Update": {"Recall": digest}},
            ])
        );
    }

    #[test]
    fn the_reply_of_another_version_gives_its_slots_and_no_details() {
        let slot = json!({
            "name": "a", "digest": Digest::of(b""), "terms": Digest::of(b""), "folder": 5,
            "is_current": false, "is_revoked": true, "is_recalled": false,
        });
        let older = json!({"slots": [slot], "recipe": {"harness": "generic"}, "resends": true});
        let newer = json!({"protocol": VERSION + 1, "slots": [slot], "details": "unknown"});
        for reply in [older, newer] {
            let state: SessionState = serde_json::from_value(reply).unwrap();
            assert!(state.slots[0].is_revoked);
            let refusal = state.into_details(&"s".parse().unwrap()).err().unwrap();
            assert_eq!(refusal.kind(), ErrorKind::Unsupported);
        }
    }
}
