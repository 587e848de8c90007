//! Keeps the skills of the operator's own repositories in the store, and publishes the repositories
//! that govern a fleet.

mod chosen;
mod destination;
mod fleet;
mod following;
mod rolling;
mod unshared;

use std::path::Path;

use lockmount_intake::fetch::Place;
use lockmount_intake::sources::{self, AddedSource, Change, Commit, Synced};
use lockmount_lockfile::{Inventory, Reach};
use lockmount_skill::lint::{Finding, Rules};
use lockmount_store::{Source, Store, Version};
use serde::Serialize;

pub use self::chosen::is_location;
use self::chosen::{Chosen, chosen};
pub use self::fleet::Governed;
pub use self::following::Moved;
pub use self::rolling::{Rolled, Unstarted};
use super::propagate::{self, propagate};
use super::remotes;
use crate::error::{Error, Result};
use crate::home::{Context, sets};
use crate::notice::{Level, Notice};

/// How often a sync starts again, because another home has published the same repository meanwhile.
const MAX_ATTEMPTS: usize = 3;

/// A repository to sync from.
#[derive(Clone, Debug, Default)]
pub struct NewSource {
    /// Any URL or path that git can fetch.
    pub url: String,
    /// The source's name, if not the repository's.
    pub name: Option<String>,
    /// The branch, if not the default one.
    pub branch: Option<String>,
    /// The folder to look in, if not the whole repository.
    pub path: Option<String>,
    /// Whether what it brings is allowed at once.
    pub allow: bool,
}

/// Names a repository to sync from, and fetches nothing yet.
#[tracing::instrument(level = "debug", name = "add_source", skip_all)]
pub fn add(cx: &Context, new: &NewSource) -> Result<Source> {
    let place = Place::parse(&new.url, new.branch.as_deref(), new.path.as_deref(), Path::new(""))?;
    let AddedSource { source, had_credentials, .. } =
        sources::add(&cx.home.store()?, &place, new.name.as_deref(), new.allow)?;
    if had_credentials {
        cx.notices.warn(
            "the URL's credentials are not kept; give them to git, as by a credential helper",
        );
    }
    Ok(source)
}

/// Lists the sources, by name.
#[tracing::instrument(level = "debug", name = "list_sources", skip_all)]
pub fn list(cx: &Context) -> Result<Vec<Source>> {
    Ok(cx.home.store()?.sources().list()?)
}

/// Forgets a source, and keeps its skills.
#[tracing::instrument(level = "debug", name = "remove_source", skip(cx))]
pub fn remove(cx: &Context, name: &str) -> Result<()> {
    Ok(cx.home.store()?.sources().remove(name)?)
}

/// What to sync.
#[derive(Clone, Debug, Default)]
pub struct SyncRequest {
    /// The sources, each by its name, URL or folder. If there are none, all are synced.
    pub sources: Vec<String>,
    /// Whether to publish a commit that does not follow the published one, and to take over sets and a
    /// policy that another repository has brought.
    pub force: bool,
    /// Whether to write a first index, whatever shows that the fleet has one already.
    pub start: bool,
}

/// What [`sync`] has done.
#[derive(Debug)]
pub struct Syncs {
    /// The result for each source.
    pub sources: Vec<SourceSync>,
    /// Whether every skill came in, and every session and remote knows of the result.
    pub is_clean: bool,
}

/// What syncing has done for one source.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum SourceSync {
    /// The repository was read.
    Synced {
        /// The source's name.
        source: String,
        /// The commit that was read.
        commit: String,
        /// Each of its skills, changed or not.
        skills: Vec<SyncedSkill>,
        /// Why some skills or sets were left out.
        errors: Vec<Finding>,
        /// What else has come from a repository with a `fleet.yaml`.
        #[serde(skip_serializing_if = "Option::is_none")]
        fleet: Option<Box<Governed>>,
    },
    /// The repository could not be read.
    Failed {
        /// The source's name.
        source: String,
        /// The cause.
        error: String,
    },
}

/// One skill of a source.
#[derive(Debug, Serialize)]
pub struct SyncedSkill {
    /// Its head.
    #[serde(flatten)]
    pub version: Version,
    /// How that differs from the last sync.
    pub change: Change,
    /// The sets that a change reaches, once the version is allowed.
    pub sets: Vec<String>,
}

/// Enters the skills that have changed and pass lint. A repository with a `fleet.yaml` also brings its
/// sets and its policy, and is published.
///
/// A source that fails stops no other.
#[tracing::instrument(level = "debug", skip_all)]
pub fn sync(cx: &Context, request: &SyncRequest) -> Result<Syncs> {
    let store = cx.home.store()?;
    let mut syncer = Syncer { cx, request, has_pulled: false, has_unpushed: false };
    let mut results = Vec::new();
    let mut is_clean = true;
    for mut chosen in chosen(&store, &request.sources)? {
        let source = chosen.source.name.clone();
        match syncer.sync(&store, &mut chosen) {
            Ok((synced, governed)) => {
                is_clean &= synced.errors.is_empty();
                is_clean &= governed.as_ref().is_none_or(|governed| governed.is_complete);
                results.push(describe(cx, &store, source, synced, governed)?);
            }
            Err(error) => {
                let notice = Notice::new(Level::Error, format_args!("{source}: {error}"));
                cx.notices.send(error.hint().into_iter().fold(notice, Notice::with_hint));
                results.push(SourceSync::Failed { source, error: error.to_string() });
                is_clean = false;
            }
        }
    }
    let change =
        if syncer.has_unpushed { propagate::Change::Entered } else { propagate::Change::Pulled };
    is_clean &= propagate(cx, change)?.is_complete;
    Ok(Syncs { sources: results, is_clean })
}

/// Syncs sources one after another.
struct Syncer<'a> {
    cx: &'a Context,
    request: &'a SyncRequest,
    /// Whether the home's remote has been pulled for the sources that have no `fleet.yaml`.
    has_pulled: bool,
    /// Whether such a source has been synced, whose skills are pushed at the end.
    has_unpushed: bool,
}

impl Syncer<'_> {
    fn sync(&mut self, store: &Store, chosen: &mut Chosen) -> Result<(Synced, Option<Governed>)> {
        let _turn = store.locks().syncing()?;
        let source = &chosen.source;
        for _ in 0..MAX_ATTEMPTS {
            let mut commit = Commit::fetch(source, store.home())?;
            if let Some(new) = chosen.new.take() {
                if commit.settings.is_none() {
                    return Err(Error::not_found("it has no fleet.yaml, and is not a source")
                        .with_hint(
                            "`lockmount source add` makes it one, and `init` writes that file",
                        ));
                }
                sources::keep(store, &new)?;
            }
            let Some(settings) = commit.settings.clone().filter(|_| source.allow) else {
                return Ok((self.sync_skills(source, &mut commit)?, None));
            };
            let done = fleet::sync(self.cx, self.request, source, &mut commit, &settings)?;
            if let Some((synced, governed)) = done {
                return Ok((synced, Some(governed)));
            }
        }
        Err(Error::conflict("NOT PUSHED: other homes keep publishing the same repository")
            .with_hint("let one job publish at a time"))
    }

    /// Takes only the skills of a commit.
    fn sync_skills(&mut self, source: &Source, commit: &mut Commit) -> Result<Synced> {
        let cx = self.cx;
        if commit.settings.is_some() {
            cx.notices.warn(format_args!(
                "{} was added without --allow, so its sets, channels and policy are not taken",
                source.name
            ));
        }
        // Without the fleet's decisions, a fresh home would make each of them again. If the remote
        // cannot be reached, the push says so.
        if !std::mem::replace(&mut self.has_pulled, true)
            && let Err(error) = remotes::pull(cx, None, &remotes::Fetch::default())
        {
            tracing::debug!("nothing is pulled before the sync: {error}");
        }
        let policy = cx.home.import_policy()?;
        let rules = Rules { allowed_tools: policy.allowed_tools.as_deref(), ..Rules::default() };
        let progress = cx.notices.progress("reading");
        self.has_unpushed = true;
        Ok(sources::sync(&cx.home.store()?, source, commit, rules, cx.actor.as_str(), &progress)?)
    }
}

/// Adds to each change the sets that it reaches.
fn describe(
    cx: &Context,
    store: &Store,
    source: String,
    synced: Synced,
    governed: Option<Governed>,
) -> Result<SourceSync> {
    cx.notices.warn_each(&synced.warnings);
    let inventory = Inventory::of(store)?;
    let all_sets = sets::all_readable(cx)?;
    let reach = Reach::new(&all_sets, &inventory);
    let mut skills = Vec::new();
    for (change, version) in synced.skills {
        let sets = match change {
            Change::Unchanged => Vec::new(),
            Change::Added | Change::Changed | Change::Removed => reach.sets_giving(version.digest),
        };
        skills.push(SyncedSkill { version, change, sets });
    }
    Ok(SourceSync::Synced {
        source,
        commit: synced.commit,
        skills,
        errors: synced.errors,
        fleet: governed.map(Box::new),
    })
}
