//! Takes in what other publishers have pushed, before a decision that depends on it.

use lockmount_skill::{Digest, Selector};
use lockmount_store::OwnRole;
use lockmount_store::remote::{self, Wanted};

use super::{Fetch, pull, take_in_index};
use crate::error::Result;
use crate::home::{Context, DecisionStore};
use crate::ops::propagate::{Change, propagate};
use crate::remote::{Bucket, Timeouts};
use crate::text::some_of;

/// What the names are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NamedFor {
    /// A hold, a block or a yank, for which a limited key needs no files.
    Revocation,
    /// A promotion.
    Promotion,
    /// A step of a rollout.
    Rollout,
}

/// How a home stands with the remotes that it publishes to.
#[derive(Clone, Copy)]
pub struct CaughtUp {
    /// Whether it has the latest index of each.
    pub is_current: bool,
    /// Whether one of them lacks a step of a rollout that was taken here.
    pub has_unpushed_steps: bool,
}

/// Makes those names among `asked` that have no pin mean the same here as in the fleet.
pub fn catch_up_on(cx: &Context, asked: &[String], purpose: NamedFor) {
    let is_bare = |text: &&String| {
        !text.starts_with(Digest::PREFIX) && Selector::parse(text, |_| false).pin.is_none()
    };
    let names: Vec<&str> = asked.iter().filter(is_bare).map(String::as_str).collect();
    if !names.is_empty() {
        catch_up(cx, &names, purpose);
    }
}

/// Fetches other publishers' decisions, and their versions of the skills with these `names`. It leaves
/// the home's sets alone. A failure is only a warning, since a revocation must go ahead.
pub fn catch_up(cx: &Context, names: &[&str], purpose: NamedFor) -> CaughtUp {
    let mut caught_up = CaughtUp { is_current: true, has_unpushed_steps: false };
    // A store that cannot be opened is reported by the command itself.
    let known = cx.home.store_for_decisions().and_then(|store| Ok(store.remotes().list()?));
    for remote in known.iter().flatten().filter(|remote| remote.is_publisher) {
        match fetch(cx, &remote.url, names, purpose) {
            Ok(has_unpushed_steps) => caught_up.has_unpushed_steps |= has_unpushed_steps,
            Err(error) => {
                let what = match names {
                    [] => "decisions".into(),
                    _ => format!("versions of {}", some_of(names)),
                };
                let url = &remote.url;
                cx.notices
                    .warn(format_args!("{url} may have newer {what} than this home: {error}"));
                caught_up.is_current = false;
            }
        }
    }
    caught_up
}

/// Pulls the remote of the settings if this home never has, so that whoever is on call can revoke
/// from a new home. Returns whether it has tried.
pub fn pull_first(cx: &Context) -> bool {
    let Ok(Some(url)) = cx.home.config().map(|config| config.remote) else { return false };
    let is_new = |store: DecisionStore| matches!(store.remotes().get(url.as_str()), Ok(None));
    if !cx.home.store_for_decisions().is_ok_and(is_new) {
        return false;
    }
    cx.notices.note(format_args!("pulling {url} first, since this home never has"));
    if let Err(error) = pull(cx, Some(&url), &Fetch::default()) {
        cx.notices.warn(error);
    }
    true
}

/// Catches up with one remote, and returns whether that lacks a step of a rollout.
fn fetch(cx: &Context, url: &str, names: &[&str], purpose: NamedFor) -> Result<bool> {
    let store = cx.home.store()?;
    let bucket = Bucket::open(&url.parse()?, Timeouts::Short)?;
    let pulled = take_in_index(cx, &store, &bucket)?;
    if pulled.new_decisions > 0 {
        propagate(cx, Change::Pulled)?;
    }

    remote::list_versions(&store, &pulled.index)?;
    let needs_no_files =
        purpose == NamedFor::Revocation && OwnRole::at_url(&store, url)?.is_limited();
    if !needs_no_files {
        let essential = names.iter().flat_map(|name| pulled.index.versions_of(name)).collect();
        let wanted = Wanted { essential, ..Wanted::default() };
        let fetched =
            remote::pull_versions(&store, &bucket, &pulled.index, &wanted, false, &|_, _| ())?;
        cx.notices.warn_each(&fetched.refused);
    }
    Ok(purpose == NamedFor::Rollout && remote::has_unpushed_steps(&store, url, &pulled.index)?)
}
