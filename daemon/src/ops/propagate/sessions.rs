//! Takes revoked versions from this home's running sessions.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use lockmount_accesslog::{ExposedSession, Log, SessionId};
use lockmount_skill::{Digest, SkillName, State};
use lockmount_store::Version;

use crate::error::{Error, Result};
use crate::fs::view::Update;
use crate::home::{Context, Home};
use crate::session::control::{self, Answer, Request, SessionState};

/// How long a locked log is waited for. The sessions have lost the version by then.
const LOG_TIMEOUT: Duration = Duration::from_secs(2);

/// The sessions that have, or had, one version.
pub struct Reach {
    /// The running sessions that have it.
    pub sessions: Vec<SessionId>,
    /// All sessions that have loaded it, running or not, or `None` if the log cannot say.
    pub loaded: Option<Vec<ExposedSession>>,
    /// The other versions that running sessions have under its name, each with how many do.
    pub other_versions: BTreeMap<Digest, usize>,
    /// Whether every session that may be running has answered.
    pub is_complete: bool,
}

impl Default for Reach {
    fn default() -> Self {
        Self {
            sessions: Vec::new(),
            loaded: Some(Vec::new()),
            other_versions: BTreeMap::new(),
            is_complete: true,
        }
    }
}

/// Finds the sessions that have a version, and changes nothing.
pub fn reach(cx: &Context, version: &Version) -> Reach {
    ask_about(cx, version, &Request::Describe)
}

/// Takes a version from every running session, and tells the models that have loaded it.
pub fn revoke(cx: &Context, version: &Version, state: State) -> Reach {
    ask_about(cx, version, &Request::Update(Update::Revoke(vec![(version.digest, state)])))
}

fn ask_about(cx: &Context, version: &Version, request: &Request) -> Reach {
    let mut failures = Vec::new();
    let states = ask_all(&cx.home, request, &mut failures);
    let sessions = having(&states, version.digest);
    let loaded = loaders(&cx.home, version.digest, &sessions);
    if let Request::Update(_) = request {
        recall(&cx.home, version.digest, &sessions, loaded.as_deref(), &mut failures);
    }
    for failure in &failures {
        cx.notices.error(format_args!("{failure}; it may still serve this version"));
    }
    let other_versions = others_called(&states, &version.name, version.digest);
    Reach { sessions, loaded, other_versions, is_complete: failures.is_empty() }
}

/// Takes from the running sessions every version that is no longer allowed. Returns whether that
/// is sure to be done.
pub(super) fn enforce(cx: &Context) -> bool {
    let mut failures = Vec::new();
    if let Err(error) = revoke_all(&cx.home, &mut failures) {
        failures.push(error);
    }
    for failure in &failures {
        cx.notices.error(format_args!("{failure}; a version that is revoked may still be served"));
    }
    failures.is_empty()
}

/// Has the running sessions look again at the skills that stay in their own folders. Returns whether
/// all of them have.
pub fn review(cx: &Context) -> bool {
    let mut failures = Vec::new();
    let states = ask_all(&cx.home, &Request::Describe, &mut failures);
    // A session of another release serves no skill from the user's own folders.
    for (session, _) in states.iter().filter(|(_, state)| state.protocol == control::VERSION) {
        let reviewed = control::ask::<SessionState>(cx.home.path(), session, &Request::Review);
        failures.extend(reviewed.err());
    }
    for failure in &failures {
        cx.notices.error(format_args!("{failure}; it may not have this change"));
    }
    failures.is_empty()
}

fn revoke_all(home: &Home, failures: &mut Vec<Error>) -> Result<()> {
    let revoked = home.store_for_decisions()?.not_allowed()?;
    if revoked.is_empty() {
        return Ok(());
    }
    let states = ask_all(home, &Request::Update(Update::Revoke(revoked)), failures);
    let slots = states.iter().flat_map(|(_, state)| &state.slots);
    let untold: HashSet<_> =
        slots.filter(|slot| slot.is_revoked && !slot.is_recalled).map(|slot| slot.digest).collect();
    for digest in untold {
        let sessions = having(&states, digest);
        let loaded = loaders(home, digest, &sessions);
        recall(home, digest, &sessions, loaded.as_deref(), failures);
    }
    Ok(())
}

/// Returns the state of each session that has answered, and adds the others to `failures`.
fn ask_all(
    home: &Home,
    request: &Request,
    failures: &mut Vec<Error>,
) -> Vec<(SessionId, SessionState)> {
    let answers = control::ask_all(home.path(), request).unwrap_or_else(|error| {
        failures.push(error);
        Vec::new()
    });
    let mut states = Vec::new();
    for Answer { session, state } in answers {
        match state {
            Ok(state) => states.push((session, state)),
            Err(error) => failures.push(error),
        }
    }
    states
}

fn having(states: &[(SessionId, SessionState)], digest: Digest) -> Vec<SessionId> {
    let has_it = |state: &SessionState| state.slots.iter().any(|slot| slot.digest == digest);
    states.iter().filter(|(_, state)| has_it(state)).map(|(session, _)| session.clone()).collect()
}

fn others_called(
    states: &[(SessionId, SessionState)],
    name: &SkillName,
    digest: Digest,
) -> BTreeMap<Digest, usize> {
    let mut others = BTreeMap::new();
    for slot in states.iter().flat_map(|(_, state)| &state.slots) {
        if slot.is_current && !slot.is_revoked && slot.name == *name && slot.digest != digest {
            *others.entry(slot.digest).or_default() += 1;
        }
    }
    others
}

/// Lists the sessions that have loaded a version, with those among `running` last.
fn loaders(home: &Home, digest: Digest, running: &[SessionId]) -> Option<Vec<ExposedSession>> {
    let mut log = Log::open_within(home.path(), LOG_TIMEOUT).ok()?;
    let mut running_loaders = Vec::new();
    for session in running {
        if log.journals().has_loaded(session, digest).ok()? {
            running_loaders.push(ExposedSession {
                session: session.to_string(),
                host: None,
                loaded: true,
            });
        }
    }
    let mut all = log.history().loaders(digest).ok()?;
    all.retain(|session| !running_loaders.contains(session));
    all.extend(running_loaders);
    Some(all)
}

/// Has each of `sessions` that may have loaded a revoked version tell its model.
fn recall(
    home: &Home,
    digest: Digest,
    sessions: &[SessionId],
    loaded: Option<&[ExposedSession]>,
    failures: &mut Vec<Error>,
) {
    let request = Request::Update(Update::Recall(digest));
    for session in sessions {
        let is_this = |loader: &ExposedSession| loader.session == session.as_str();
        if loaded.is_none_or(|loaded| loaded.iter().any(is_this)) {
            failures.extend(control::ask::<SessionState>(home.path(), session, &request).err());
        }
    }
}
