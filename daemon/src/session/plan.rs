//! All that is decided before anything is mounted.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use lockmount_accesslog::{Arm, Hook, Journal, Offer, SessionId, Start, Time};
use lockmount_lockfile::catalog::Folders;
use lockmount_lockfile::{Activation, Admitted, Draw, Manual, ServedFile, Skill, admit, catalog};
use lockmount_store::{Digest, Lease, Progress, State, Store};

use super::control::Recipe;
use crate::error::Refusal;
use crate::fleet::skills::staleness;
use crate::harness::Profile;
use crate::harness::setup::{Need, Setup};
use crate::harness::survey::Survey;
use crate::home::Home;
use crate::repository::Repository;
use crate::repository::search::Search;
use crate::repository::workspace::Workspace;
use crate::selection::{Selection, Sources};
use crate::terminal::warn;
use crate::view::{LOCK_FILE, Layout, Offered};

/// How the skills reach the harness, which decides the modes that they can have.
#[derive(Clone, Copy)]
pub enum Delivery<'a> {
    /// To this command line.
    Run(&'a [OsString]),
    /// As to the harness's plain command, but nothing starts.
    Described,
    /// To whatever looks in a folder.
    Mount,
    /// To whoever installs from a static site.
    Published,
    /// To an MCP client.
    Direct,
    /// To a session that runs, with the skills that it has of its repository, and its folders.
    Refresh(&'a HashSet<Digest>, &'a Folders),
}

impl<'a> Delivery<'a> {
    /// The command line, which is empty if nothing is started.
    pub fn command(self) -> &'a [OsString] {
        if let Self::Run(command) = self { command } else { &[] }
    }
}

pub struct Session<'a> {
    pub home: &'a Home,
    pub id: SessionId,
    /// Whether the user chose the id.
    pub is_named: bool,
    pub labels: BTreeMap<String, String>,
    pub profile: Profile,
    pub admitted: Admitted,
    /// Its lock, as YAML.
    pub(super) lock: String,
    pub workspace: Workspace,
    /// None where lockmount has no say in what the harness finds there.
    pub repository: Option<Repository>,
    pub survey: Survey,
    selection: Selection,
    draws: Vec<Draw>,
    /// Until the session can be asked what it uses.
    store: RefCell<Option<(Store, Lease)>>,
}

impl<'a> Session<'a> {
    pub fn resolve(
        home: &'a Home,
        selection: Selection,
        profile: Profile,
        delivery: Delivery,
        progress: Progress,
    ) -> Result<Self> {
        let config = home.config()?;
        let mut store = Store::open(home.path(), config.trusted_keys.clone())?;
        let lease = store.lease()?;
        let selection = match delivery {
            Delivery::Refresh(..) => selection,
            _ => selection.or_default(home, &config, &profile)?,
        };
        let command = delivery.command();
        if selection.is_sealed() {
            profile.ensure_works_here(command)?;
        }
        let workspace = selection.workspace()?;
        let repository = match delivery {
            Delivery::Mount | Delivery::Direct | Delivery::Published => None,
            _ => {
                let search =
                    Search::new(&profile.folders, &workspace, home, selection.is_sealed())?;
                Some(Repository::look(
                    workspace.clone(),
                    search,
                    &selection.directions,
                    &store,
                    &config,
                )?)
            }
        };
        let mut own = repository.as_ref().map(Repository::candidates).unwrap_or_default();
        if let Delivery::Refresh(fixed, _) = delivery {
            own.retain(|candidate| fixed.contains(&candidate.version.digest));
        }
        let sources =
            Sources { home, store: &mut store, profile: &profile, workspace: &workspace, progress };
        let (lock, draws) = selection.lock(sources, &own)?;

        for skill in
            lock.skills().iter().filter(|it| it.repository.is_some() && repository.is_none())
        {
            warn(format_args!(
                "`{}` is a repository's own skill, which only `run` in that repository has",
                skill.name
            ));
        }
        match staleness(&config, &store)? {
            Some(why) if lock.production => bail!(Refusal::new(
                format!("{why}, and this is a production lock"),
                "`lockmount pull` fetches the latest, which a publisher's `lockmount push` signs anew"
            )),
            why => why.iter().for_each(warn),
        }

        let setup = |need| match delivery {
            Delivery::Run(command) => profile.setup_for(need, command),
            Delivery::Described | Delivery::Direct => profile.setup.get(&need),
            Delivery::Mount | Delivery::Published | Delivery::Refresh(..) => None,
        };
        let mut serving = profile.serving.clone();
        serving.has_extra_folder = match delivery {
            Delivery::Refresh(_, folders) => folders.extra.is_some(),
            _ => setup(Need::Imports).is_some(),
        };
        serving.preloads = setup(Need::Preload).is_some();
        serving.preloads_later = matches!(delivery, Delivery::Mount | Delivery::Refresh(..))
            && profile.setup.contains_key(&Need::Preload);
        serving
            .manual
            .take_if(|it| matches!(it, Manual::Settings) && setup(Need::Manual).is_none());
        let mut admitted = admit(&lock, &own, &store, &serving)?;
        admitted.warnings.iter().for_each(warn);
        if matches!(delivery, Delivery::Published) {
            admitted.skills = without_secrets(admitted.skills, &store)?;
        }
        if let Some(most) = setup(Need::Preload).and_then(|setup| setup.most_bytes) {
            keep_preloads_within(most, &mut admitted.skills);
        }
        let hides_named = selection.is_sealed() && repository.is_some();
        let survey = Survey::take(&profile, command, &workspace.current, hides_named)?;
        Ok(Self {
            home,
            id: selection.session.clone().unwrap_or_else(SessionId::random),
            is_named: false,
            labels: BTreeMap::new(),
            profile,
            lock: admitted.lock.to_yaml(),
            admitted,
            workspace,
            repository,
            survey,
            selection,
            draws,
            store: RefCell::new(Some((store, lease))),
        })
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.selection.is_sealed()
    }

    /// Whether the command line has the harness work elsewhere than where it is started.
    pub(super) fn is_moved(&self) -> bool {
        self.selection.directions.moved.is_some()
    }

    /// Those of its versions that are no longer allowed.
    pub(super) fn withdrawn(&self) -> Result<Vec<(Digest, State)>> {
        let mut all =
            self.store.borrow().as_ref().map_or(Ok(Vec::new()), |(store, _)| store.withdrawn())?;
        all.retain(|(digest, _)| self.admitted.skills.iter().any(|it| it.locked.digest == *digest));
        Ok(all)
    }

    pub(super) fn begin_journal(
        &self,
        home: &Path,
        start: &Start,
    ) -> lockmount_accesslog::Result<Journal> {
        if self.is_named { Journal::begin(home, start) } else { Journal::begin_random(home, start) }
    }

    pub(super) fn release_store(&self) {
        self.store.take();
    }

    pub(super) fn recipe(&self, folders: &Folders) -> Recipe {
        Recipe {
            harness: self.profile.id.clone(),
            selection: self.selection.clone(),
            folders: folders.clone(),
        }
    }

    pub fn layout(&self, folders: &Folders) -> Layout {
        let skills = self.admitted.skills.iter().map(|it| offered(it, folders));
        let beside = vec![ServedFile::text(LOCK_FILE, &self.lock)];
        Layout { skills: skills.collect(), beside, is_bare: true, extra: None }
    }

    /// How the harness gets a folder of imported skills, if it needs one.
    pub fn imports(&self) -> Option<&Setup> {
        let is_needed = self.admitted.skills.iter().any(|it| it.served.in_extra_folder);
        self.profile.setup.get(&Need::Imports).filter(|_| is_needed)
    }

    pub(super) fn offers(&self, folders: &Folders) -> Vec<Offer> {
        let skills = &self.admitted.skills;
        let entries = catalog::list(&self.profile.catalog, &folders.items(skills));
        let offer = |(skill, entry): (&Skill, catalog::Entry)| {
            let Skill { locked, version, served, activation, .. } = skill;
            Offer {
                skill: locked.name.to_string(),
                // The store's word, since anyone can edit a lock.
                origin: version.origin.to_string(),
                digest: locked.digest.to_string(),
                label: version.label.clone(),
                activation: activation.to_string(),
                layer: locked.layer.to_string(),
                set: locked.set.clone(),
                required: locked.required,
                in_scope: !locked.when.is_empty(),
                contested: self.survey.contests(locked.name.as_str()).is_some(),
                in_extra_folder: served.in_extra_folder,
                since: None,
                until: None,
                files: served.files.len(),
                folders: served.folders(),
                catalog_tokens: entry.tokens,
                body_tokens: version.body_tokens,
            }
        };
        skills.iter().zip(entries).map(offer).collect()
    }

    pub(super) fn start_record(&self, confined: bool, hook: Hook, folders: &Folders) -> Start {
        let lock = self.lock.clone();
        Start {
            session: self.id.clone(),
            time: Time::now(),
            harness: self.profile.id.clone(),
            lock_digest: Digest::of(lock.as_bytes()).to_string(),
            lock,
            labels: self.labels.clone(),
            repository: self.workspace.name(),
            confined,
            hook,
            rules: self.profile.rules.clone(),
            offers: self.offers(folders),
            arms: Vec::from_iter(self.draws.iter().map(|draw| Arm {
                trial: draw.trial.id.clone(),
                share: draw.trial.share,
                is_treated: draw.is_treated,
                skill: draw.name.to_string(),
                origin: draw.origin.to_string(),
                digest: draw.digest.map(|digest| digest.to_string()),
                usual: draw.usual.to_string(),
            })),
        }
    }
}

pub(super) fn offered(skill: &Skill, folders: &Folders) -> Offered {
    let (Skill { locked, version, served, body, .. }, folder) = (skill, folders.of(skill));
    let arms = version.imported.then_some(&version.grants);
    let (name, is_served) = (&locked.name, locked.repository.is_none());
    let terms = format!(
        "{name} {} {} {:?} {is_served} {arms:?}",
        locked.digest, locked.activation, locked.extends
    );
    let preload = body.as_ref().map(|body| {
        format!("<skill name=\"{name}\" folder=\"{folder}/{name}\">\n{}\n</skill>\n", body.trim())
    });
    Offered {
        served: served.clone(),
        terms: Digest::of(terms.as_bytes()),
        extends: locked.extends.clone(),
        preload,
    }
}

/// Leaves out, and names, each version that was stored with a local secret.
fn without_secrets(skills: Vec<Skill>, store: &Store) -> Result<Vec<Skill>> {
    let mut clean = Vec::new();
    for skill in skills {
        let is_stored = skill.locked.repository.is_none();
        match is_stored.then(|| store.secret_in(&skill.version)).transpose()?.flatten() {
            Some(secret) => warn(secret),
            None => clean.push(skill),
        }
    }
    Ok(clean)
}

/// Room for the lines around a body.
pub(super) const FRAME: usize = 512;

/// Required skills come first.
fn keep_preloads_within(most: usize, skills: &mut [Skill]) {
    let mut preloaded = Vec::from_iter(skills.iter_mut().filter(|skill| skill.body.is_some()));
    preloaded.sort_by_key(|skill| !skill.locked.required);
    let mut room = most;
    for skill in preloaded {
        match room.checked_sub(serde_json::json!(skill.body).to_string().len() + FRAME) {
            Some(left) => room = left,
            None => (skill.activation, skill.body) = (Activation::Auto, None),
        }
    }
}

pub fn warn_of_modes<'a>(skills: impl IntoIterator<Item = &'a Skill>) {
    for Skill { locked, activation, body, .. } in skills {
        let (name, wanted) = (&locked.name, locked.activation);
        if body.is_some() && wanted != *activation {
            warn(format_args!(
                "`{name}` is preloaded only by a later `lockmount attach`, and is {activation} instead"
            ));
        } else if wanted != *activation && wanted != Activation::Auto {
            warn(format_args!(
                "`{name}` cannot be in {wanted} mode with this harness and command, and is {activation} instead"
            ));
        }
    }
}
