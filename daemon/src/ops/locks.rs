//! Shows what a session would get, and starts none.

use std::path::Path;

use lockmount_lockfile::catalog::{self, Cut, Folders};
use lockmount_lockfile::{Change, Lock, Skill};
use lockmount_skill::dialect::Unlisted;
use lockmount_skill::{Activation, Digest, SkillName};
use lockmount_store::save;
use serde::Serialize;

use crate::error::{Result, ResultExt};
use crate::harness::Profile;
use crate::home::Context;
use crate::session::Selection;
use crate::session::plan::{self, Capabilities, Inputs, Plan};

/// Plans a session of the harness's plain command, with every trial on its control side.
pub(super) fn describe(cx: &Context, selection: &Selection, harness: Option<&str>) -> Result<Plan> {
    let profile = Profile::find(&cx.home, harness, &[])?;
    let inputs = Inputs::new(&cx.home, selection, &profile, &[], None)?;
    let capabilities = Capabilities::of_plain_command(&profile);
    let (plan, _) = plan::make(cx, inputs, profile, &capabilities)?;
    if let Some(repository) = &plan.repository {
        repository.warn_of_untrusted(&cx.notices);
    }
    Ok(plan)
}

/// Returns the lock that a session would get, and saves it as YAML if `save_to` is given.
#[tracing::instrument(level = "debug", skip_all)]
pub fn lock(
    cx: &Context,
    selection: &Selection,
    harness: Option<&str>,
    save_to: Option<&Path>,
) -> Result<Lock> {
    let lock = describe(cx, selection, harness)?.admitted.lock;
    if let Some(path) = save_to {
        save(path, lock.to_yaml()).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(lock)
}

/// What a harness would tell its model in every session.
#[derive(Clone, Debug)]
pub struct Catalog {
    /// The id of the harness.
    pub harness: String,
    /// Whether the harness lists descriptions at all.
    pub lists_descriptions: bool,
    /// An entry for each skill of the lock.
    pub entries: Vec<CatalogEntry>,
    /// The lowest `budget` of the lock's sets, in tokens.
    pub budget: Option<u64>,
}

/// What a harness would tell its model of one skill.
#[derive(Clone, Debug, Serialize)]
pub struct CatalogEntry {
    /// The name that the skill is served under.
    pub name: SkillName,
    /// Its version's label.
    pub label: String,
    /// Its version's digest.
    pub digest: Digest,
    /// The mode that it has in this harness.
    pub activation: Activation,
    /// The entry as the harness would send it.
    pub text: String,
    /// Why the harness would not list it though its mode says so, if it would not.
    pub unlisted: Option<String>,
    /// What the harness would cut from it.
    pub cut: Option<Cut>,
    /// The estimated tokens of the entry.
    pub tokens: u64,
    /// The estimated tokens of its text, if that is preloaded.
    pub preload_tokens: u64,
    /// How what is served differs from what was signed.
    pub changes: Vec<Change>,
    /// Whether it came from a stranger.
    pub imported: bool,
    /// Its whole description.
    #[serde(skip)]
    pub description: String,
}

impl Catalog {
    /// Returns the estimated tokens that every session spends before any skill is asked for.
    pub fn tokens(&self) -> u64 {
        self.entries.iter().map(|entry| entry.tokens + entry.preload_tokens).sum()
    }

    /// Returns whether that is more than the budget.
    pub fn is_over_budget(&self) -> bool {
        self.budget.is_some_and(|budget| self.tokens() > budget)
    }
}

/// Returns what a harness would list to its model, and what that costs.
#[tracing::instrument(level = "debug", skip_all)]
pub fn catalog(cx: &Context, selection: &Selection, harness: Option<&str>) -> Result<Catalog> {
    let plan = describe(cx, selection, harness)?;
    let skills = &plan.admitted.skills;
    plan::warn_of_modes(skills, &cx.notices);
    let own = plan.profile.folders.user()?.into_iter().next().unwrap_or_default();
    // A session's temporary folder has no name yet, but its length counts.
    let setup_folder = std::env::temp_dir().join("lockmount-XXXXXX/view/setup");
    let extra = plan.imports_setup().map(|setup| setup.extra_folder(&setup_folder)).transpose()?;
    let folders = Folders { own: own.to_string_lossy().into(), extra };
    let listed = catalog::list(&plan.profile.catalog, &folders.items(skills));
    Ok(Catalog {
        entries: skills.iter().zip(listed).map(|(skill, listed)| entry(skill, listed)).collect(),
        lists_descriptions: plan.profile.catalog.entry.contains("{description}"),
        budget: plan.admitted.lock.budget,
        harness: plan.profile.id,
    })
}

fn entry(skill: &Skill, listed: catalog::Entry) -> CatalogEntry {
    let is_preloaded = skill.activation == Activation::Preload;
    CatalogEntry {
        name: skill.locked.name.clone(),
        label: skill.locked.label.clone(),
        digest: skill.locked.digest,
        activation: skill.activation,
        text: listed.text,
        unlisted: skill.reading.unlisted.as_ref().map(Unlisted::to_string),
        cut: listed.cut,
        tokens: listed.tokens,
        preload_tokens: if is_preloaded { skill.version.content.body_tokens } else { 0 },
        changes: skill.served.changes.clone(),
        imported: skill.version.standing.is_imported,
        description: skill.version.content.description.clone(),
    }
}
