//! Runs the entries that skills declare, in the sandbox and with JSON in and out.

mod entry;
mod schema;

use lockmount_accesslog::SessionId;
use lockmount_store::Store;
use serde::Serialize;

pub(crate) use self::entry::{Declared, Ran};
use super::select::Lookup;
use crate::error::{Error, Result};
use crate::harness::Profile;
use crate::home::Context;
use crate::session::direct::Direct;
use crate::session::plan::{self, Capabilities};
use crate::session::{Options, Selection};

/// The profile of the session that a run by itself makes.
const PROFILE: &str = "exec";

/// Which entry to run.
#[derive(Clone, Debug)]
pub struct Exec {
    /// A name or an origin, with an optional pin.
    pub skill: String,
    /// The entry's name.
    pub entry: String,
    /// The session's id, or `None` for a random one.
    pub session: Option<SessionId>,
    /// The labels to record with the session.
    pub labels: Vec<(String, String)>,
}

/// Whether an entry could be run now.
#[derive(Clone, Debug, Serialize)]
pub struct Readiness {
    /// Whether there are no problems.
    pub ready: bool,
    /// What stands in the way, each with its remedy.
    pub problems: Vec<String>,
}

/// Says whether an entry could be run, and runs nothing of it.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn check(cx: &Context, request: &Exec) -> Result<Readiness> {
    let declared = declared(cx, &cx.home.store()?, request)?;
    let problems = declared.entry(&request.entry)?.problems(cx)?;
    Ok(Readiness { ready: problems.is_empty(), problems })
}

/// Runs an entry in a session of its own, and returns its output. Both that and `input` are JSON.
#[tracing::instrument(level = "debug", skip(cx, input))]
pub fn run(cx: &Context, request: &Exec, input: &str) -> Result<String> {
    let declared = declared(cx, &cx.home.store()?, request)?;
    let entry = declared.entry(&request.entry)?;
    let prepared = entry.prepare(cx, input)?;

    let version = &declared.version;
    let options = Options {
        selection: Selection {
            single: Some(format!("{}@{}", version.origin, version.digest)),
            ..Selection::default()
        },
        harness: None,
        task: None,
        id: request.session.clone(),
        labels: request.labels.iter().cloned().collect(),
    };
    let profile = Profile::named(&cx.home, PROFILE)?;
    let (plan, hold) = plan::for_session(cx, &options, profile, &Capabilities::default())?;
    let name = version.name.as_str();
    let session = Direct::start(cx, &plan, hold, &options.labels, "/skills")?;
    // A revocation may have come since the version was looked up.
    let is_served = session.view.lock().files_of(name).is_some();
    let ran = if is_served {
        prepared.run(cx)
    } else {
        Err(Error::conflict(format!("{name} is not served")))
    };
    if let Ok(Ran { access, .. }) = &ran {
        session.view.lock().record_entry_run(name, version.digest, access.clone());
    }
    session.finish(ran.is_ok());
    ran?.output
}

/// Finds the version that a set would give for a name: its head, or else the last allowed one.
fn declared(cx: &Context, store: &Store, request: &Exec) -> Result<Declared> {
    let lookup = Lookup::of(store)?;
    let subject = lookup.for_decision(store, &request.skill)?;
    let mut version = subject.version;
    if !subject.is_pinned && !version.is_allowed() {
        let same_skill = lookup.versions.iter().filter(|other| other.origin == version.origin);
        let allowed =
            same_skill.filter(|other| other.is_allowed() && other.history.head_order.is_some());
        if let Some(last) = allowed.max_by_key(|other| other.history.head_order) {
            if version.standing.state.is_revoked() {
                let state = version.standing.state;
                cx.notices.warn(format_args!(
                    "{}@{} is {state}; using {}",
                    version.name, version.label, last.label
                ));
            }
            version = last.clone();
        }
    }
    Declared::read(store, &store.trusted_version(&version)?)
}
