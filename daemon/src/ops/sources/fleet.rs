//! Syncs a repository that has a `fleet.yaml`: pulls, takes in its skills, moves its channels, and
//! pushes all that with its sets and its policy.

use std::collections::{BTreeMap, HashSet};

use lockmount_intake::fleet_file::{FILE, FleetFile, MovedBy};
use lockmount_intake::sources::{self, Commit, Synced};
use lockmount_lockfile::Set;
use lockmount_skill::lint::{Finding, Rules, Severity};
use lockmount_skill::{Note, Origin};
use lockmount_store::remote::{self, Objects, Repositories, Scope};
use lockmount_store::{PublicKey, Source};
use serde::Serialize;

use super::following::{Moved, follow, take_back};
use super::rolling::{Rolled, roll_out};
use super::{SyncRequest, destination, unshared};
use crate::error::{Error, Result};
use crate::home::{Context, Url};
use crate::ops::propagate::{Change, propagate};
use crate::ops::remotes::{self, Brought, Errand, Fetch, Part, PushError, Pushed};
use crate::remote::{Bucket, Timeouts};

/// What a sync has published besides skills.
#[derive(Debug, Default, Serialize)]
pub struct Governed {
    /// The channels that were moved.
    pub channels: Vec<Moved>,
    /// What has become of the versions on the channels that move by rollouts.
    pub rollouts: Rolled,
    /// The sets that were written or removed.
    pub sets: Vec<String>,
    /// Whether the policy has changed.
    pub policy: bool,
    /// The remote, if there is one.
    pub remote: Option<String>,
    /// The number of its index.
    pub serial: Option<u64>,
    /// The command that joins a host to the fleet, if this home's key is the one to name in it.
    pub join: Option<String>,
    /// Whether nothing had to stay behind.
    #[serde(skip)]
    pub(super) is_complete: bool,
}

/// Syncs and publishes `commit`. Returns `None` if another home has published a commit of the same
/// repository meanwhile, in which case the sync must start again.
pub(super) fn sync(
    cx: &Context,
    request: &SyncRequest,
    source: &Source,
    commit: &mut Commit,
    settings: &FleetFile,
) -> Result<Option<(Synced, Governed)>> {
    let url = destination::of(cx, settings)?;
    if url.is_some() && !request.force && commit.is_unmerged()? {
        let message =
            format!("{} is not on the default branch of {}", commit.id, commit.repository);
        return Err(Error::conflict(message).with_hint(
            "push or merge it first; `git remote set-head origin --auto` tells a clone which branch \
             that is",
        ));
    }
    let published = match &url {
        Some(url) => catch_up(cx, request, commit, settings, url)?,
        None => Some(unshared::repositories(&cx.home)?),
    };
    let scope = if published.is_some() { Scope::Versions } else { Scope::All };
    let published = published.unwrap_or_default();
    let follows = published.get(&commit.repository).map(|earlier| earlier.commit.clone());
    if let Some(earlier) = follows.as_ref().filter(|_| url.is_some() && !request.force) {
        ensure_no_older(commit, earlier)?;
    }

    let store = cx.home.store()?;
    let imports = settings.good_policy().and_then(|policy| policy.imports());
    let policy = imports.map_or_else(|| cx.home.import_policy(), Ok)?;
    let rules = Rules { allowed_tools: policy.allowed_tools.as_deref(), ..Rules::default() };
    let progress = cx.notices.progress("reading");
    let mut synced = sources::sync(&store, source, commit, rules, cx.actor.as_str(), &progress)?;
    let mut governed = Governed::default();
    for way in [MovedBy::Merge, MovedBy::Rollout] {
        for channel in settings.channels_moved_by(way) {
            governed.channels.extend(follow(&store, &synced, channel, way, cx.actor.as_str())?);
        }
    }
    let brought = Brought {
        repository: commit.repository.clone(),
        commit: commit.id.clone(),
        follows,
        texts: texts(commit, settings, &mut synced.errors),
        written_policy: settings.written_policy.clone(),
        takes_over: request.force,
        former_urls: if request.force {
            leave_former_urls(cx, commit, &published)?
        } else {
            Vec::new()
        },
    };
    let Some(url) = url else {
        unshared::apply(cx, &brought, &mut governed)?;
        start_rollouts(cx, settings, &synced, &HashSet::new(), &mut governed)?;
        return Ok(Some((synced, governed)));
    };
    let Some(pushed) = push(cx, &url, scope, &brought)? else {
        let bucket = Bucket::open(&url, Timeouts::Usual)?;
        let index = remote::pull_index(&store, &bucket, None)?.index;
        take_back(&store, &synced, &governed.channels, &index, cx.actor.as_str())?;
        return Ok(None);
    };
    let is_kept = |origin| pushed.kept_back.iter().any(|kept| kept.origin.as_ref() == Some(origin));
    let channels = governed.channels.iter().filter(|moved| !is_kept(&moved.origin));
    governed.channels = channels.cloned().collect();
    store.sources().mark_published(&source.name)?;
    remotes::report_kept_back(cx, &pushed, |_| true);
    cx.notices.warn_each(&pushed.left_out);
    cx.notices.warn_each(&pushed.index_warnings);
    // This writes the published sets and policy to the home.
    let is_pulled = remotes::pull(cx, Some(&url), &Fetch::default())?.is_complete;
    governed.is_complete = pushed.is_tidy(&cx.notices) && is_pulled && pushed.kept_back.is_empty();
    let kept_back = pushed.kept_back.iter().filter_map(|kept| kept.origin.as_ref()).collect();
    start_rollouts(cx, settings, &synced, &kept_back, &mut governed)?;
    governed.sets = pushed.sets;
    governed.policy = pushed.policy;
    governed.serial = Some(pushed.serial);
    governed.remote = Some(url.to_string());
    let is_governed_elsewhere =
        published.iter().any(|(url, other)| other.has_policy && *url != commit.repository);
    if !is_governed_elsewhere {
        let quoted = shlex::try_quote(url.as_str()).unwrap_or_default();
        governed.join = Some(format!("lockmount join {quoted} --key {}", store.public_key()?.id()));
    }
    Ok(Some((synced, governed)))
}

/// Starts the rollouts that the repository's rule calls for, and pushes them. This comes after the
/// commit is published, so that one which another has overtaken starts none.
fn start_rollouts(
    cx: &Context,
    settings: &FleetFile,
    synced: &Synced,
    kept_back: &HashSet<&Origin>,
    governed: &mut Governed,
) -> Result<()> {
    let rolled = &mut governed.rollouts;
    for channel in settings.channels_moved_by(MovedBy::Rollout) {
        roll_out(cx, synced, channel, kept_back, rolled)?;
    }
    if !rolled.started.is_empty() || !rolled.aborted.is_empty() {
        let versions: Vec<_> = synced.skills.iter().map(|(_, version)| version.clone()).collect();
        governed.is_complete &= propagate(cx, Change::Approved(&versions))?.is_complete;
    }
    Ok(())
}

/// Pulls, and returns what the index knows of repositories, or `None` if this is to be the first.
fn catch_up(
    cx: &Context,
    request: &SyncRequest,
    commit: &Commit,
    settings: &FleetFile,
    url: &Url,
) -> Result<Option<Repositories>> {
    if !destination::has_index(url)? {
        if !request.start {
            destination::ensure_fleet_is_new(cx, commit, url)?;
        }
        return Ok(None);
    }
    let bucket = Bucket::open(url, Timeouts::Usual)?;
    // This comes first, so that the home has at least what the record says was published.
    let store = cx.home.open_store(trusted_keys(cx, settings, &bucket)?)?;
    let index = remote::pull_index(&store, &bucket, None)?.index;
    remotes::pull(cx, Some(url), &Fetch::default())?;
    if !store.remotes().get(url.as_str())?.is_some_and(|known| known.is_publisher) {
        return Err(lockmount_store::Error::NotPublisher(url.to_string()).into());
    }
    Ok(Some(index.repositories))
}

/// Lists the keys by which to verify the index. A home that has never seen it takes the repository's
/// word for whose it is, and from then on the index's own policy says.
fn trusted_keys(cx: &Context, settings: &FleetFile, from: &Bucket) -> Result<Vec<PublicKey>> {
    let mut keys = cx.home.config()?.trusted_keys;
    if cx.home.store()?.remotes().get(from.url())?.is_some() {
        return Ok(keys);
    }
    if let Some(fingerprint) = &settings.fleet_key {
        keys.push(remote::key_with_fingerprint(from, fingerprint)?);
    }
    let grants = settings.good_policy().into_iter().flat_map(|policy| policy.parsed.keys.values());
    for grant in grants.filter(|grant| grant.is_full()) {
        keys.push(PublicKey::from_pem(&grant.key, FILE)?);
    }
    Ok(keys)
}

fn ensure_no_older(commit: &Commit, published: &str) -> Result<()> {
    if commit.descends_from(published)? {
        return Ok(());
    }
    let message = format!(
        "{} is not published, since its history lacks {published}, which is published already",
        commit.id
    );
    Err(Error::conflict(message).with_hint(
        "sync the branch's latest commit, from a clone with all its history; if that history was \
         rewritten, use --force",
    ))
}

/// Pushes, and returns `None` if another commit of the repository was published meanwhile.
fn push(cx: &Context, url: &Url, scope: Scope, brought: &Brought) -> Result<Option<Pushed>> {
    let bucket = Bucket::open(url, Timeouts::Usual)?;
    let errand = Errand::Repository(brought);
    let progress = cx.notices.progress("pushing");
    match remotes::publish(cx, &cx.home.store()?, &bucket, scope, errand, &progress) {
        Ok(pushed) => Ok(Some(pushed)),
        Err(PushError::Overtaken(_)) => Ok(None),
        Err(failure) => Err(failure.into_error().context("NOT PUSHED")),
    }
}

/// Reads the commit's sets and policy. Each that has a mistake gets no text, and is added to `errors`.
fn texts(
    commit: &Commit,
    settings: &FleetFile,
    errors: &mut Vec<Finding>,
) -> BTreeMap<Part, Option<String>> {
    let mut texts = BTreeMap::new();
    let mut add = |part, code, text: Result<String, Note>| {
        let text = text.map_err(|note| errors.push(Finding::of_note(code, Severity::Error, note)));
        texts.insert(part, text.ok());
    };
    for (file, text) in commit.sets() {
        let path = std::path::Path::new(settings.folders.sets.as_str()).join(&file);
        let checked = text.and_then(|text| match Set::parse(&file, &file, &text) {
            Ok(_) => Ok(text),
            Err(problem) => Err(Note::at(&path, problem)),
        });
        add(Part::Set(file), "set-invalid", checked);
    }
    if let Some(section) = settings.policy.clone() {
        add(Part::Policy, "fleet-invalid", section.map(|section| section.text));
    }
    texts
}

/// Returns the other URLs under which this history was published, and marks their skills as removed.
fn leave_former_urls(
    cx: &Context,
    commit: &Commit,
    published: &Repositories,
) -> Result<Vec<String>> {
    let store = cx.home.store()?;
    let mut urls = Vec::new();
    for (url, earlier) in published.iter().filter(|(url, _)| **url != commit.repository) {
        if commit.descends_from(&earlier.commit)? {
            let root = Origin::in_git(url, "");
            let mut origins: Vec<_> =
                store.versions()?.into_iter().map(|version| version.origin).collect();
            origins.retain(|origin| origin.is_within(&root));
            store.sources().mark_removed(&origins)?;
            urls.push(url.clone());
        }
    }
    Ok(urls)
}
