//! Decides all about a session that can be decided before anything is mounted.
//!
//! [`make`] turns [`Inputs`] into a [`Plan`]: it resolves the lock, and admits it under the
//! [`Capabilities`] that the session will have. `lock`, `catalog` and `publish` make a plan too, and
//! start nothing.

mod adoption;
mod capabilities;
mod inputs;
mod preload;
mod records;

use lockmount_accesslog::SessionId;
use lockmount_lockfile::{Admitted, Draw, Lock, Skill, admit};
use lockmount_skill::{Activation, Digest, State};
use lockmount_store::{Lease, Store};

pub use self::capabilities::{Capabilities, Preload, RepositorySkills};
pub use self::inputs::{Inputs, read_lock};
pub(super) use self::preload::fits as preload_fits;
pub use self::records::offered;
use super::Options;
use crate::error::{Error, ErrorKind, Result};
use crate::harness::Profile;
use crate::harness::repository::Repository;
use crate::harness::repository::search::Search;
use crate::harness::repository::workspace::Workspace;
use crate::harness::setup::{Need, Setup};
use crate::harness::survey::Survey;
use crate::home::Context;
use crate::home::config::Config;
use crate::notice::Notices;

/// What a session gets, and what surrounds it.
pub struct Plan {
    /// The session's id.
    pub id: SessionId,
    /// What the plan was made from.
    pub inputs: Inputs,
    /// The harness's profile.
    pub profile: Profile,
    /// The lock as it holds for this session, and the files to serve.
    pub admitted: Admitted,
    /// The session's side of each trial.
    pub draws: Vec<Draw>,
    /// The folder that the harness works in.
    pub workspace: Workspace,
    /// The workspace's own skills, or `None` where lockmount has no say in what is found there.
    pub repository: Option<Repository>,
    /// The skills that the harness would find without lockmount.
    pub survey: Survey,
}

/// Keeps `gc` from removing a plan's versions, until the session runs and can be asked what it uses.
pub struct StoreHold {
    store: Store,
    _lease: Lease,
}

impl StoreHold {
    /// Returns the store.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Lists those of the plan's versions that have been revoked since it was made.
    pub fn revoked_since(&self, plan: &Plan) -> Result<Vec<(Digest, State)>> {
        let mut revoked = self.store.not_allowed()?;
        let skills = &plan.admitted.skills;
        revoked.retain(|(digest, _)| skills.iter().any(|skill| skill.locked.digest == *digest));
        Ok(revoked)
    }
}

/// Makes the plan of a session that is about to start, and warns of modes that it cannot have.
pub fn for_session(
    cx: &Context,
    options: &Options,
    profile: Profile,
    capabilities: &Capabilities,
) -> Result<(Plan, StoreHold)> {
    let id = options.id.clone().unwrap_or_else(SessionId::random);
    let inputs =
        Inputs::new(&cx.home, &options.selection, &profile, &capabilities.command, Some(id))?;
    let (plan, hold) = make(cx, inputs, profile, capabilities)?;
    warn_of_modes(&plan.admitted.skills, &cx.notices);
    Ok((plan, hold))
}

/// Resolves and admits a lock. Warns of every skill that is left out against the user's expectation.
#[tracing::instrument(level = "debug", name = "plan", skip_all, fields(harness = profile.id))]
pub fn make(
    cx: &Context,
    inputs: Inputs,
    profile: Profile,
    capabilities: &Capabilities,
) -> Result<(Plan, StoreHold)> {
    let config = cx.home.config()?;
    let store = Store::open(cx.home.path(), config.trusted_keys.clone())?;
    let lease = store.locks().lease()?;
    if inputs.is_sealed() {
        profile.ensure_works_here(&capabilities.command)?;
    }
    let workspace = inputs.workspace()?;
    let repository = if capabilities.repository == RepositorySkills::Ignored {
        None
    } else {
        let search = Search::new(&profile.folders, &workspace, &cx.home, inputs.is_sealed())?;
        Some(Repository::look(workspace.clone(), search, &inputs.directions, &store, &config)?)
    };
    let mut own_skills = repository.as_ref().map(Repository::candidates).unwrap_or_default();
    if let RepositorySkills::Only(digests) = &capabilities.repository {
        own_skills.retain(|candidate| digests.contains(&candidate.version.digest));
    }

    let (lock, draws) = inputs.resolve(cx, &store, &profile, &workspace, &own_skills)?;
    if repository.is_none() {
        for skill in lock.skills().iter().filter(|skill| skill.repository.is_some()) {
            cx.notices.warn(format_args!(
                "`{}` is a repository's own skill, which only `run` in that repository has",
                skill.name
            ));
        }
    }
    check_staleness(&lock, &config, &store, &cx.notices)?;

    let mut admitted = admit(&lock, &own_skills, &store, &capabilities.serving(&profile))?;
    cx.notices.warn_each(&admitted.warnings);
    if let Preload::AtStart { max_bytes: Some(max_bytes) } = capabilities.preload {
        preload::keep_within(max_bytes, &mut admitted.skills);
    }
    let hides_named_folders = inputs.is_sealed() && repository.is_some();
    let survey =
        Survey::take(&profile, &capabilities.command, &workspace.current, hides_named_folders)?;
    let id = inputs.session.clone().unwrap_or_else(SessionId::random);
    let plan = Plan { id, inputs, profile, admitted, draws, workspace, repository, survey };
    Ok((plan, StoreHold { store, _lease: lease }))
}

/// An index that is too old may lack a revocation, which a production lock must not risk.
fn check_staleness(lock: &Lock, config: &Config, store: &Store, notices: &Notices) -> Result<()> {
    let Some(staleness) = config.staleness(store)? else { return Ok(()) };
    if lock.production {
        let message = format!("{staleness}, and this is a production lock");
        let hint =
            "`lockmount pull` fetches the latest, which a publisher's `lockmount push` signs anew";
        return Err(Error::new(ErrorKind::Denied, message).with_hint(hint));
    }
    notices.warn(staleness);
    Ok(())
}

impl Plan {
    /// Returns how the harness is given a folder of imported skills, if this session needs one.
    pub fn imports_setup(&self) -> Option<&Setup> {
        let is_needed = self.admitted.skills.iter().any(|skill| skill.served.in_extra_folder);
        self.profile.setup.get(&Need::Imports).filter(|_| is_needed)
    }
}

/// Warns of each skill that cannot be in the mode that its set asks for.
pub fn warn_of_modes<'a>(skills: impl IntoIterator<Item = &'a Skill>, notices: &Notices) {
    for skill in skills {
        let name = &skill.locked.name;
        let wanted = skill.locked.activation;
        let actual = skill.activation;
        if wanted == actual {
            continue;
        }
        if skill.body.is_some() {
            notices.warn(format_args!(
                "`{name}` is preloaded only by a later `lockmount attach`, and is {actual} instead"
            ));
        } else if wanted != Activation::Auto {
            notices.warn(format_args!(
                "`{name}` cannot be in {wanted} mode with this harness and command, and is {actual} instead"
            ));
        }
    }
}
