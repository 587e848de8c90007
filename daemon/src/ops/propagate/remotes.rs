//! Pushes what was just decided to each of the home's remotes.

use lockmount_store::remote::Scope;
use lockmount_store::{Error as StoreError, Version};

use crate::error::Result;
use crate::home::Context;
use crate::notice::{Level, Notice};
use crate::ops::remotes::{Errand, KeptBack, PushError, Pushed, publish, report_kept_back};
use crate::remote::{Bucket, Timeouts};

/// Whom a change is meant for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    /// Every host, so it is a failure if this home may not push.
    Fleet,
    /// This host, and the others too if this home may push.
    ThisHost,
}

/// A remote that is to be told.
struct Target {
    url: String,
    /// Whether this home may push there, or `None` if it has never seen the remote's index.
    is_publisher: Option<bool>,
}

/// Pushes to each remote. Returns whether that reached them all, or `None` if there are none.
///
/// If the change is `about` some versions, a mistake in another skill is only a warning.
pub(super) fn announce(
    cx: &Context,
    scope: Scope,
    audience: Audience,
    about: Option<&[Version]>,
) -> Result<Option<bool>> {
    let targets = targets(cx)?;
    let is_wanted = |kept: &KeptBack| {
        about.is_none_or(|about| about.iter().any(|own| kept.origin.as_ref() == Some(&own.origin)))
    };
    let mut reached_all = true;
    for target in &targets {
        reached_all &= tell(cx, target, scope, audience, &is_wanted);
    }
    Ok((!targets.is_empty()).then_some(reached_all))
}

/// Lists the remotes that the home has used, and the one in its settings.
fn targets(cx: &Context) -> Result<Vec<Target>> {
    let known = cx.home.store_for_decisions()?.remotes().list()?.into_iter();
    let mut targets: Vec<_> = known
        .map(|known| Target { url: known.url, is_publisher: Some(known.is_publisher) })
        .collect();
    match cx.home.config().map(|config| config.remote) {
        Ok(Some(url)) if targets.iter().all(|target| target.url != url.as_str()) => {
            targets.push(Target { url: url.to_string(), is_publisher: None });
        }
        Err(error) if targets.is_empty() => {
            cx.notices.warn(error.context("if this home has a remote, it is not told"));
        }
        _ => {}
    }
    Ok(targets)
}

/// Pushes to one remote, and tells the user how that went. Returns false if it has fallen short.
fn tell(
    cx: &Context,
    Target { url, is_publisher }: &Target,
    scope: Scope,
    audience: Audience,
    is_wanted: &dyn Fn(&KeptBack) -> bool,
) -> bool {
    let pushed = if audience == Audience::ThisHost && *is_publisher == Some(false) {
        Err(StoreError::NotPublisher(url.clone()).into())
    } else {
        push(cx, url, scope)
    };
    match pushed {
        Ok(pushed) => {
            let is_whole = report_kept_back(cx, &pushed, is_wanted);
            let what = if is_whole { "it" } else { "the rest" };
            cx.notices.note(format_args!("{url} has {what}, in index {}", pushed.serial));
            cx.notices.warn_each(&pushed.left_out);
            cx.notices.warn_each(&pushed.index_warnings);
            if !pushed.is_tidy(&cx.notices) {
                return false;
            }
            if scope == Scope::Decisions {
                match push(cx, url, Scope::Versions) {
                    Ok(pushed) => drop(report_kept_back(cx, &pushed, |_| false)),
                    Err(failure) => cx.notices.warn(format_args!(
                        "earlier versions of this home's are still not pushed: {}",
                        failure.error()
                    )),
                }
            }
            return is_whole;
        }
        Err(PushError::NoIndex(_)) if is_publisher.is_none() => cx.notices.warn(format_args!(
            "this is not pushed: {url} has no index until a publisher's `lockmount push`"
        )),
        Err(PushError::NotPublisher(error)) if audience == Audience::ThisHost => {
            cx.notices.warn(error.context("this holds on this host alone"));
        }
        Err(failure) => {
            let message =
                format!("NOT PUSHED, so no other host knows of this: {}", failure.error());
            let hint = match failure {
                PushError::NotPublisher(_) => {
                    "it holds in this home; for the fleet, run this again in a publisher's"
                }
                PushError::BeyondRole(_) => {
                    "all else is pushed; a full publisher can make this change, or widen the key's role"
                }
                PushError::NoIndex(_) | PushError::Overtaken(_) | PushError::Other(_) => {
                    "it holds in this home; run `lockmount push` as soon as you can"
                }
            };
            cx.notices.send(Notice::new(Level::Error, message).with_hint(hint));
            return false;
        }
    }
    true
}

fn push(cx: &Context, url: &str, scope: Scope) -> Result<Pushed, PushError> {
    let bucket = Bucket::open(&url.parse()?, Timeouts::Usual)?;
    let store = match cx.home.store() {
        // A mistake in the settings must not keep a revocation from the fleet. Without them, the
        // index is trusted only by the home's own key and by those that the fleet's policy names.
        Err(error) if scope == Scope::Decisions => {
            cx.notices.warn(error);
            cx.home.open_store(Vec::new())?
        }
        store => store?,
    };
    publish(cx, &store, &bucket, scope, Errand::Home, &|_, _| ())
}
