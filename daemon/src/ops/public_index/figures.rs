//! Adds to entries what the operator's home has measured of the same content.
//!
//! Each figure is over all sessions, so none names a label, a host, a repository or a trial.

use std::collections::BTreeMap;

use lockmount_accesslog::analysis::{self, By, Comparison, Filter, GroupKey, Method, Use};
use lockmount_skill::{Digest, Pin};
use lockmount_store::Store;
use lockmount_store::evaluated::{self, EvalResult};

use super::format::{Entry, Eval, Lift, Usage};
use super::list::List;
use crate::error::{Error, Result};
use crate::home::Context;
use crate::ops::log;

/// The fewest sessions behind a figure of use, and in each arm behind a lift.
const MIN_SESSIONS: u64 = 50;

/// Replaces each entry's evals and figures.
pub(super) fn add(
    cx: &Context,
    store: &Store,
    list: &List,
    entries: &mut BTreeMap<Digest, Entry>,
) -> Result<()> {
    for entry in entries.values_mut() {
        let results = evaluated::of(store, &entry.digest, &entry.source.origin())?;
        entry.evals = results.into_iter().filter_map(public_eval).collect();
        entry.usage = None;
        entry.lift = None;
    }
    if !list.publish_use && list.publish_lift.is_none() {
        return Ok(());
    }

    let settings = cx.home.analysis()?;
    let facts = log::open(cx)?.summaries().all_facts(&Filter::default())?;
    let mut rows = analysis::uses(&facts, None, &[By::Version], &settings);
    // Where a content was served from several origins, the one with the most sessions counts.
    rows.sort_by_key(|row| row.choosable);
    for row in rows.iter().filter(|row| row.offered >= MIN_SESSIONS) {
        let Some(entry) = digest_of(row).and_then(|digest| entries.get_mut(digest)) else {
            continue;
        };
        if list.publish_use && row.choosable >= MIN_SESSIONS {
            entry.usage = row.use_rate.map(|rate| Usage { sessions: row.choosable, rate });
        }
        if let (Some(outcome), Some(origin)) = (&list.publish_lift, row.group.origin())
            && let Some(direction) = settings.direction(outcome)
        {
            let pin = entry.digest.to_string();
            let trials = analysis::lift(&facts, origin, Some(Pin(&pin)), outcome, None);
            let largest = trials.into_iter().filter(is_public).max_by_key(sessions);
            entry.lift = largest.and_then(|trial| {
                let benefit = trial.benefit(direction)?;
                let interval = (benefit.worst, benefit.best);
                Some(Lift { outcome: outcome.clone(), sessions: sessions(&trial), interval })
            });
        }
    }
    Ok(())
}

/// Refuses an outcome of which the home does not say which way is better.
pub(super) fn ensure_known_outcome(cx: &Context, list: &List) -> Result<()> {
    let Some(outcome) = &list.publish_lift else { return Ok(()) };
    if cx.home.analysis()?.direction(outcome).is_some() {
        return Ok(());
    }
    Err(Error::invalid(format!("`publish_lift` names `{outcome}`, which is no known outcome"))
        .with_hint(format!("add `outcomes: {{{outcome}: higher}}` to config.yaml, or `lower`")))
}

/// A replay is made from the operator's own sessions, and a baseline may be a private version.
fn public_eval(result: EvalResult) -> Option<Eval> {
    let EvalResult { kind, agent, verdict, baseline, cases, pass_rate, interval, .. } = result;
    let is_public = kind != "replay" && baseline.is_none();
    is_public.then_some(Eval { kind, agent, verdict, cases, pass_rate, interval })
}

/// Returns whether a comparison is a large enough trial of the skill against none.
fn is_public(comparison: &Comparison) -> bool {
    comparison.method == Method::OfferEffect
        && comparison.version.is_none()
        && comparison.with.sessions.min(comparison.without.sessions) >= MIN_SESSIONS
}

fn sessions(comparison: &Comparison) -> u64 {
    comparison.with.sessions + comparison.without.sessions
}

fn digest_of(row: &Use) -> Option<&Digest> {
    row.group.columns().iter().find_map(|column| match &column.key {
        GroupKey::Digest(digest) => digest.known(),
        _ => None,
    })
}
