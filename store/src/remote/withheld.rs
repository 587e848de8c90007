//! Keeps back what a home has done that its key may not do to the fleet, and says so.
//!
//! A home's decisions are never removed, so one that is beyond its role stays there for good. It is
//! an error at the first push that meets it, and a warning afterwards. The rest is always pushed.

use std::collections::{BTreeSet, HashSet};

use super::roles::{Breach, Part};
use super::{Index, Scope};
use crate::roster::Grant;
use crate::{Error, Result, Store};

/// Fails if any of the `breaches` that were left out of a push to `base` is news to the user.
/// Otherwise it returns a warning of the earlier ones, if there are any.
pub(super) fn report(
    store: &Store,
    url: &str,
    base: &Index,
    grant: &Grant,
    scope: Scope,
    breaches: Vec<Breach>,
) -> Result<Option<String>> {
    let own_id = store.keys.own_id()?;
    let origins = grant.origins();
    // A scoped key's imports that wait for review are not published, and neither is their state.
    let mut unpublished: HashSet<_> = (store.versions()?.into_iter())
        .filter(|version| !origins.is_unlimited() && origins.covers(&version.origin))
        .map(|version| version.digest)
        .collect();
    for line in &base.versions {
        unpublished.remove(&line.digest);
    }

    let mut reported: BTreeSet<String> = store.remotes().withheld(url)?;
    let mut news = Vec::new();
    let mut earlier = Vec::new();
    for Breach { part, message } in breaches {
        let mark = match part {
            Part::Other if scope < Scope::All => continue,
            Part::Other => None,
            Part::Version(line) => {
                let is_as_listed = (base.versions.iter())
                    .any(|listed| listed.key() == line.key() && listed.head == line.head);
                if is_as_listed || base.is_before_horizon(&line) {
                    continue;
                }
                Some(format!("{} {} {:?}", line.digest, line.origin, line.head))
            }
            Part::Decision(ruling) => {
                let is_for_fleet = ruling.key == own_id && !unpublished.contains(&ruling.digest);
                if !is_for_fleet || (scope == Scope::Decisions && !ruling.is_urgent()) {
                    continue;
                }
                Some(ruling.id)
            }
        };
        if mark.is_none_or(|mark| reported.insert(mark)) {
            news.push(message);
        } else {
            earlier.push(message);
        }
    }
    let key = grant.name.clone();
    if let Some(first) = news.first() {
        store.remotes().set_withheld(url, &reported)?;
        let more =
            if news.len() > 1 { format!(" (and {} more)", news.len() - 1) } else { "".into() };
        return Err(Error::BeyondRole { url: url.into(), key, fault: format!("{first}{more}") });
    }
    Ok(earlier
        .first()
        .map(|first| format!("some earlier changes stay in this home: its key, `{key}`, {first}")))
}
