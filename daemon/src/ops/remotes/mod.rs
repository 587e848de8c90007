//! Publishes the store to a remote, and takes in what a remote has.

mod catching_up;
mod changes;
mod download;
mod from_repository;
mod publish;
mod screen;
mod vetting;

use lockmount_store::remote::{self, PulledIndex, Scope};
use lockmount_store::{Error as StoreError, Store, Timestamp};
use serde::Serialize;

pub(super) use self::catching_up::{NamedFor, catch_up, catch_up_on, pull_first};
pub(super) use self::download::download;
pub use self::download::{Fetch, Pulled};
pub(super) use self::from_repository::Brought;
pub use self::publish::Pushed;
pub(super) use self::publish::{Errand, PushError, publish, updates};
pub(super) use self::screen::{Offer, Part, harmful};
pub use self::vetting::KeptBack;
use super::hosts::status;
use super::propagate::{Change, propagate};
use super::purge::erase_pending;
use crate::error::{Error, ErrorKind, Result};
use crate::home::{Context, Home, Url, reserve};
use crate::notice::{Level, Notice};
use crate::remote::{Bucket, Timeouts};
use crate::text::some_of;

/// Returns the remote that is `given`, else the configured one, else the only one that the home has used.
///
/// It refuses any other than the one that the machine's administrator has fixed.
pub(super) fn choose(home: &Home, given: Option<&Url>) -> Result<Url> {
    let url = choose_for_records(home, given)?;
    home.config()?.machine.ensure_remote(&url)?;
    Ok(url)
}

/// Does the same for records, which may go elsewhere, as when the remote is a web server.
pub(super) fn choose_for_records(home: &Home, given: Option<&Url>) -> Result<Url> {
    if let Some(url) = given.cloned().or(home.config()?.remote) {
        return Ok(url);
    }
    match &home.store_for_decisions()?.remotes().list()?[..] {
        [only] => only.url.parse(),
        [] => Err(Error::not_found("no remote is named")
            .with_hint("give its URL, or put it under `remote` in config.yaml")),
        several => {
            let urls = some_of(several.iter().map(|remote| &remote.url));
            Err(Error::new(ErrorKind::Ambiguous, format!("this home has several remotes: {urls}"))
                .with_hint("give one's URL, or `lockmount pull --forget` the others"))
        }
    }
}

/// Returns whether the home's settings name a remote, or it has used one.
pub(super) fn has_any(home: &Home, store: &Store) -> Result<bool> {
    Ok(home.config()?.remote.is_some() || !store.remotes().list()?.is_empty())
}

/// How to push.
#[derive(Clone, Debug, Default)]
pub struct Push {
    /// The remote, if not the home's.
    pub url: Option<Url>,
    /// Whether to write every object again, and replace an index that is gone or refused.
    pub repair: bool,
    /// Whether first to sign every version with this home's key too.
    pub sign: bool,
    /// Whether only to sign the index anew, and to send none of the home's versions, channels or sets.
    pub renew: bool,
}

/// What [`push`] has done.
#[derive(Debug)]
pub struct Publication {
    /// The remote.
    pub url: Url,
    /// What was written there.
    pub pushed: Pushed,
    /// Whether every set was pushed, and the running sessions know of the remote's decisions.
    pub is_complete: bool,
}

/// Publishes the store's versions, decisions and sets.
#[tracing::instrument(level = "debug", skip_all)]
pub fn push(cx: &Context, request: &Push) -> Result<Publication> {
    let url = choose(&cx.home, request.url.as_ref())?;
    let store = cx.home.store()?;
    if request.sign {
        remote::sign_again(&store)?;
    }
    let bucket = Bucket::open(&url, Timeouts::Usual)?;
    let (scope, errand) = match request {
        Push { renew: true, .. } => (Scope::Decisions, Errand::Renewal),
        Push { repair: true, .. } => (Scope::Repair, Errand::Home),
        Push { .. } => (Scope::All, Errand::Home),
    };
    let pushed = publish(cx, &store, &bucket, scope, errand, &cx.notices.progress("pushing"));
    // Even a push that has failed may have taken in the remote's index.
    let is_enforced = propagate(cx, Change::Pulled)?.is_complete;
    erase_pending(&cx.home, &store)?;
    let pushed = pushed.map_err(PushError::into_error)?;
    cx.notices.warn_each(&pushed.left_out);
    cx.notices.warn_each(&pushed.index_warnings);
    for set in &pushed.conflicts {
        let message = format!("{set} is not pushed: another publisher has changed it too");
        let hint = format!("`lockmount pull` takes theirs, and keeps yours as {set}.local");
        cx.notices.send(Notice::new(Level::Error, message).with_hint(hint));
    }
    let is_whole = report_kept_back(cx, &pushed, |_| true) && pushed.conflicts.is_empty();
    let is_complete = pushed.is_tidy(&cx.notices) && is_enforced && is_whole;
    Ok(Publication { url, is_complete, pushed })
}

/// Tells of each change that a push has kept back: with an error if it `is_wanted` by this command,
/// and else with a warning. Returns whether there was no error.
pub(super) fn report_kept_back(
    cx: &Context,
    pushed: &Pushed,
    is_wanted: impl Fn(&KeptBack) -> bool,
) -> bool {
    for kept @ KeptBack { what, origin, cause } in &pushed.kept_back {
        let level = if is_wanted(kept) { Level::Error } else { Level::Warning };
        let message = format!("NOT PUSHED: {what} stays as it was, since {cause}");
        let notice = Notice::new(level, message);
        cx.notices.send(match origin.as_ref().filter(|_| cause.contains("could mean")) {
            Some(_) => notice.with_hint("if it was added from there by mistake, yank its versions"),
            None => notice,
        });
    }
    !pushed.kept_back.iter().any(is_wanted)
}

/// What [`pull`] has taken in.
#[derive(Debug, Serialize)]
pub struct Pull {
    /// The remote.
    #[serde(skip)]
    pub url: Url,
    /// The versions and the sets.
    #[serde(flatten)]
    pub pulled: Pulled,
    /// The number of the remote's index.
    pub serial: u64,
    /// When that was signed.
    pub signed: Timestamp,
    /// How many decisions were new.
    pub decisions: usize,
    /// Whether no version was refused, and the running sessions know of the decisions.
    #[serde(skip)]
    pub is_complete: bool,
}

/// Verifies and takes in what a remote has. Decisions come first, since they may be urgent.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn pull(cx: &Context, url: Option<&Url>, fetch: &Fetch) -> Result<Pull> {
    // What is pulled may be a revocation, which a full disk must not hold up.
    let _loan = reserve::lend(cx.home.path());
    let url = choose(&cx.home, url)?;
    let store = cx.home.store()?;
    let known_serial = store.remotes().get(url.as_str())?.map(|known| known.serial);
    let bucket = Bucket::open(&url, Timeouts::Usual)?;
    let PulledIndex { index, new_decisions: decisions, .. } = take_in_index(cx, &store, &bucket)?;
    let is_enforced = propagate(cx, Change::Pulled)?.is_complete;

    let pulled =
        download(&cx.home, &store, &bucket, &index, fetch, &cx.notices.progress("pulling"))?;
    cx.notices.warn_each(&pulled.warnings);
    if fetch.all && !pulled.closed_groups.is_empty() {
        let groups = some_of(&pulled.closed_groups);
        cx.notices.note(format_args!("this host may not read the confidential skills of {groups}"));
    }
    if let Some((last, others)) = pulled.refused.split_last() {
        for refusal in others {
            cx.notices.error(refusal);
        }
        let hint = if pulled.lacks_permission {
            "the sets stay as they were until this host may read that prefix, or follows no set \
             that needs it"
        } else {
            "the sets stay as they were until a publisher yanks it, or runs \
             `lockmount push --repair --sign`"
        };
        cx.notices.send(Notice::new(Level::Error, last).with_hint(hint));
    }
    cx.notices.warn_each(cx.home.config()?.staleness(&store)?);
    if known_serial != Some(index.serial) {
        status::write_after_pull(&cx.home, &url);
    }
    let is_complete = is_enforced && pulled.refused.is_empty();
    Ok(Pull { url, pulled, serial: index.serial, signed: index.signed, decisions, is_complete })
}

/// Pulls a remote's index, and prints its warnings. An index that is refused may still bring
/// revocations, and the running sessions are told of those before the error is returned.
fn take_in_index(cx: &Context, store: &Store, bucket: &Bucket) -> Result<PulledIndex> {
    let pulled = remote::pull_index(store, bucket, None);
    if matches!(pulled, Err(StoreError::OnlyRevocations(_))) {
        propagate(cx, Change::Pulled)?;
    }
    let pulled = pulled?;
    cx.notices.warn_each(&pulled.warnings);
    Ok(pulled)
}

/// Takes in the old decisions that a remote's index has shed, and returns how many were new.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn pull_history(cx: &Context, url: &Url) -> Result<usize> {
    let store = cx.home.store()?;
    let bucket = Bucket::open(url, Timeouts::Usual)?;
    let index = remote::pull_index(&store, &bucket, None)?.index;
    Ok(remote::pull_history(&store, &bucket, &index)?)
}

/// Forgets a remote and its latest index, and returns its URL. What came from it stays.
///
/// The home stays bound by that fleet's decisions for as long as its settings name the remote.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn forget(cx: &Context, url: Option<&Url>) -> Result<Url> {
    let url = choose_for_records(&cx.home, url)?;
    let store = cx.home.store_for_decisions()?;
    let was_followed = store.following().list()?.iter().any(|fleet| fleet.url == url.as_str());
    let is_leaving = was_followed && cx.home.config()?.remote.as_ref() != Some(&url);
    if !store.remotes().forget(url.as_str())? && !is_leaving {
        return Err(Error::not_found(format!("this home has no index of {url}")));
    }
    if is_leaving {
        store.following().leave(url.as_str())?;
        // Without a fleet, the pulled file would count as the home's own policy.
        let policy = cx.home.path().join(lockmount_store::fleet_policy::FILE);
        if policy.exists() {
            std::fs::remove_file(policy)?;
        }
    }
    Ok(url)
}
