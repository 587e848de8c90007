//! Decides all about a session that can be decided before anything is mounted.
//!
//! [`make`] turns [`Inputs`] into a [`Plan`]: it resolves the lock, and admits it under the
//! [`Capabilities`] that the session will have. `lock`, `catalog` and `publish` make a plan too, and
//! start nothing.

mod absent;
mod capabilities;
mod inputs;
mod mode;
mod preload;
mod records;
mod residents;
mod routing;

use std::path::PathBuf;

use lockmount_accesslog::SessionId;
use lockmount_lockfile::{Admitted, Draw, Lock, Skill, admit};
use lockmount_skill::dialect::Unlisted;
use lockmount_skill::{Activation, Digest, State};
use lockmount_store::{Lease, Store};

pub use self::capabilities::{Capabilities, InPlace, Preload, RepositorySkills};
use self::inputs::{Found, Resolved};
pub use self::inputs::{Inputs, read_lock};
pub use self::mode::Mode;
pub(super) use self::preload::fits as preload_fits;
pub(super) use self::residents::of_repository;
pub use self::routing::Router;
use super::Options;
use super::own::{Scope, Stock};
use crate::error::{Error, ErrorKind, Result};
use crate::harness::Profile;
use crate::harness::repository::Repository;
use crate::harness::repository::search::Search;
use crate::harness::repository::workspace::Workspace;
use crate::harness::setup::{Need, Setup};
use crate::harness::survey::Survey;
use crate::home::Context;
use crate::home::config::Config;
use crate::home::fleet::Fleet;
use crate::notice::Notices;

/// What a session gets, and what surrounds it.
pub struct Plan {
    /// The session's id.
    pub id: SessionId,
    /// What the plan was made from.
    pub inputs: Inputs,
    /// The harness's profile.
    pub profile: Profile,
    /// What the session makes of the user's own skills.
    pub mode: Mode,
    /// The lock as it holds for this session, and the files to serve.
    pub admitted: Admitted,
    /// Where the skills are that stay in their own folders.
    pub(super) scope: Scope,
    /// Those skills, for a session that starts its harness. They are not among the admitted
    /// skills.
    pub(super) stock: Stock,
    /// The session's side of each trial.
    pub draws: Vec<Draw>,
    /// The folder that the harness works in.
    pub workspace: Workspace,
    /// The workspace's own skills, or `None` where lockmount has no say in what is found there.
    pub repository: Option<Repository>,
    /// The skills that the harness would find without lockmount.
    pub survey: Survey,
    /// How the router takes part, if it does.
    pub router: Option<Router>,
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
        revoked.retain(|(digest, state)| {
            let is_resident =
                || plan.stock.offered().any(|resident| resident.locked.digest == *digest);
            skills.iter().any(|skill| skill.locked.digest == *digest)
                || (state.is_revoked() && is_resident())
        });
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
    let (mut plan, hold) = make(cx, inputs, profile, capabilities)?;
    warn_of_modes(&plan.admitted.skills, &cx.notices);
    if let Some(in_place) = &capabilities.in_place {
        plan.add_residents(cx, &hold.store, in_place)?;
    }
    plan.tell_of_dropped(&cx.notices);
    plan.start_router(cx, &hold.store, options.task.as_ref(), capabilities)?;
    Ok((plan, hold))
}

/// Resolves and admits a lock. Warns of every skill that is left out against the user's expectation.
#[tracing::instrument(level = "debug", name = "plan", skip_all, fields(harness = profile.id))]
pub fn make(
    cx: &Context,
    mut inputs: Inputs,
    profile: Profile,
    capabilities: &Capabilities,
) -> Result<(Plan, StoreHold)> {
    let config = cx.home.config()?;
    let store = cx.home.open_store(config.trusted_keys.clone())?;
    let lease = store.locks().lease()?;
    let mut fleet = Fleet::of(&cx.home, &config, &store)?;
    inputs.follow(&mut fleet, capabilities)?;
    let mode = Mode::of(&inputs, capabilities)?;
    let command = &capabilities.command;
    if mode.has_lock() {
        profile.ensure_works_here(command)?;
    }
    let workspace = inputs.workspace()?;
    let is_sealed = mode == Mode::Sealed;
    let repository = if capabilities.repository == RepositorySkills::Ignored {
        None
    } else {
        let search = Search::new(&profile.folders, &workspace, &cx.home, is_sealed)?;
        Some(Repository::look(workspace.clone(), search, &inputs.directions, &store, &config)?)
    };
    let survey = if mode.passes_through() {
        Survey::outside(&profile, command, &workspace.current)?
    } else {
        Survey::take(&profile, command, &workspace.current, is_sealed && repository.is_some())?
    };

    let mut scope = Scope::new(&profile, &survey, &inputs.switches);
    let mut found = Found { copies: Vec::new(), repository: Vec::new() };
    if mode != Mode::Open {
        found.repository = repository.as_ref().map(Repository::candidates).unwrap_or_default();
    }
    if let RepositorySkills::Only(digests) = &capabilities.repository {
        found.repository.retain(|candidate| digests.contains(&candidate.version.digest));
    }
    if let Some(folders) = inputs.user_folders.as_ref().filter(|_| mode == Mode::Copied) {
        let mut own = scope.clone();
        own.search(&profile, &folders.iter().map(PathBuf::from).collect::<Vec<_>>());
        found = residents::copies(
            cx,
            &store,
            &own,
            repository.as_ref(),
            found.repository,
            capabilities.may_be_empty,
        )?;
    }
    let candidates = found.repository.clone();
    let Resolved { lock, draws, turned_off } =
        inputs.resolve(cx, &store, &fleet, &workspace, found, mode)?;
    scope.turned_off = turned_off;
    inputs.arms.get_or_insert_with(|| draws.iter().map(Draw::arm).collect());
    if repository.is_none() {
        warn_of_repository_skills(&lock, &cx.notices);
    }
    check_staleness(&lock, &config, &store, &cx.notices)?;

    let mut serving = capabilities.serving(&profile);
    serving.host = (!capabilities.is_for_other_hosts).then_some(config.capabilities);
    let mut admitted = admit(&lock, &candidates, &store, &serving)?;
    cx.notices.warn_each(&admitted.warnings);
    if let Preload::AtStart { max_bytes: Some(max_bytes) } = capabilities.preload {
        preload::keep_within(max_bytes, &mut admitted.skills);
    }
    let id = inputs.session.clone().unwrap_or_else(SessionId::random);
    let stock = Stock::default();
    let plan = Plan {
        id,
        inputs,
        profile,
        mode,
        admitted,
        scope,
        stock,
        draws,
        workspace,
        repository,
        survey,
        router: None,
    };
    Ok((plan, StoreHold { store, _lease: lease }))
}

/// Returns what a harness's plain command would be served of `lock`, on a host that has all that
/// the skills require. It looks at no workspace and at none of the user's settings.
pub fn admit_anywhere(lock: &Lock, store: &Store, profile: &Profile) -> Result<Admitted> {
    let capabilities = Capabilities::of_client(profile);
    let mut admitted = admit(lock, &[], store, &capabilities.serving(profile))?;
    if let Preload::AtStart { max_bytes: Some(max_bytes) } = capabilities.preload {
        preload::keep_within(max_bytes, &mut admitted.skills);
    }
    Ok(admitted)
}

fn warn_of_repository_skills(lock: &Lock, notices: &Notices) {
    for skill in lock.skills().iter().filter(|skill| skill.repository.is_some()) {
        notices.warn(format_args!(
            "`{}` is a repository's own skill, which only `run` in that repository has",
            skill.name
        ));
    }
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
    /// Takes stock of the skills that stay in their own folders.
    fn add_residents(&mut self, cx: &Context, store: &Store, in_place: &InPlace) -> Result<()> {
        let Self { profile, admitted, scope, workspace, .. } = self;
        if self.mode.passes_through() {
            residents::pass_through(cx, scope, profile, in_place)?;
        }
        let repository = if self.mode == Mode::Open {
            residents::all_of_repository(self.repository.as_ref(), scope)
        } else {
            residents::take_from_lock(admitted, workspace, profile, scope)
        };
        self.stock = residents::take_stock(cx, store, scope, &repository, admitted)?;
        Ok(())
    }

    /// Names each skill whose files the harness does not take, since it says nothing of that itself.
    fn tell_of_dropped(&self, notices: &Notices) {
        let served = self.admitted.skills.iter().map(|skill| (&skill.locked, &skill.reading));
        let residents = self.stock.offered().map(|skill| (&skill.locked, &skill.reading));
        for (locked, reading) in served.chain(residents) {
            if let Some(Unlisted::Dropped(reason)) = &reading.unlisted {
                notices.note(format_args!(
                    "`{}` does not count as offered to {}, since {reason}",
                    locked.name, self.profile.id
                ));
            }
        }
    }

    /// Returns the lock that the session records, which has the user's own skills too.
    pub fn lock(&self) -> Lock {
        let lock = self.admitted.lock.clone();
        if !self.mode.passes_through() {
            return lock;
        }
        self.stock.in_lock(lock, |locked| locked.repository.is_none())
    }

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
