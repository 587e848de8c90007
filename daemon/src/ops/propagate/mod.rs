//! Enforces a change of the store in this home's running sessions, and announces it to the remotes.
//!
//! Every operation that can change a version's state ends by calling [`propagate`].

mod remotes;
mod sessions;

use std::thread;

use lockmount_skill::State;
use lockmount_store::Version;
use lockmount_store::remote::Scope;

use self::remotes::{Audience, announce};
use self::sessions::enforce;
pub(super) use self::sessions::{Reach, reach, review, revoke};
use crate::error::Result;
use crate::home::Context;

/// What has just been written to the store.
#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    /// A person has put these versions in a state in which they are not served.
    Revoked(&'a [Version], State),
    /// A person has allowed or promoted these versions.
    Approved(&'a [Version]),
    /// A rollout has been stopped. Running sessions keep what they have drawn.
    Stopped,
    /// Versions have come in. Their checks may have revoked a copy that a session has.
    Entered,
    /// A remote's index has been taken in, and may have brought other publishers' decisions.
    Pulled,
}

/// How far a change has got.
pub(super) struct Propagation {
    /// For a revocation, the sessions that had each version.
    pub reaches: Vec<Reach>,
    /// Whether every session and every remote has the change. If not, an error notice says why.
    pub is_complete: bool,
}

/// Takes revoked versions from the running sessions, and pushes the change to the home's remotes.
#[tracing::instrument(level = "debug", skip_all)]
pub(super) fn propagate(cx: &Context, change: Change) -> Result<Propagation> {
    let tell_remotes = || match change {
        // A revocation waits for no upload.
        Change::Revoked(..) | Change::Stopped => {
            announce(cx, Scope::Decisions, Audience::Fleet, None)
        }
        Change::Approved(versions) => {
            announce(cx, Scope::Versions, Audience::Fleet, Some(versions))
        }
        Change::Entered => announce(cx, Scope::Versions, Audience::ThisHost, None),
        Change::Pulled => Ok(None),
    };
    let tell_sessions = || match change {
        Change::Revoked(versions, state) => {
            let reaches: Vec<_> =
                versions.iter().map(|version| revoke(cx, version, state)).collect();
            Propagation { is_complete: reaches.iter().all(|reach| reach.is_complete), reaches }
        }
        Change::Approved(_) => Propagation { is_complete: review(cx), reaches: Vec::new() },
        Change::Stopped => Propagation { is_complete: true, reaches: Vec::new() },
        Change::Entered | Change::Pulled => {
            Propagation { is_complete: enforce(cx), reaches: Vec::new() }
        }
    };
    // Both at once, so that neither a slow remote nor a stuck session holds up the other.
    let (in_sessions, announced) = thread::scope(|scope| {
        let announcing = thread::Builder::new().spawn_scoped(scope, tell_remotes);
        let in_sessions = tell_sessions();
        // A pull has yet to fetch the versions that its decisions are about, and so their names.
        if !matches!(change, Change::Pulled) {
            super::webhooks::wake(cx);
        }
        let announced = match announcing {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => tell_remotes(),
        };
        (in_sessions, announced)
    });
    let is_announced = match announced? {
        // Pushing takes in each remote's index, which may have another publisher's revocation.
        Some(reached_all) => enforce(cx) && reached_all,
        None => true,
    };
    Ok(Propagation { is_complete: in_sessions.is_complete && is_announced, ..in_sessions })
}
