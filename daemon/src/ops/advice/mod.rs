//! Proposes changes to skills and sets, finds where a skill is missing, and writes the report.

mod advisor;
mod changes;
mod hunks;
mod patch;
mod report;

use lockmount_accesslog::analysis::{Filter, Suggestion};
use lockmount_accesslog::{Log, Time, outcome};
use serde::Serialize;

use self::advisor::Advisor;
pub use self::patch::Patch;
pub use self::report::{Report, Reported, report};
use super::outcomes::{known_outcome, tell_of_unsettled};
use super::{log, webhooks};
use crate::error::{Error, Result};
use crate::home::Context;

/// Which suggestions, or gaps, are wanted.
#[derive(Clone, Debug)]
pub enum Pick {
    /// Those that have not been dismissed.
    Open,
    /// All of them.
    All,
    /// Those with these ids.
    Only(Vec<String>),
    /// Those with these ids, which are then set aside until their subject or their evidence
    /// changes.
    Dismiss(Vec<String>),
}

/// The suggestions, or the gaps, that were picked.
#[derive(Debug)]
pub struct Advice {
    /// Each of them.
    pub items: Vec<Advised>,
    /// Their changes to sets, together, with one patch for each set.
    pub patches: Vec<Patch>,
}

/// One suggestion or gap.
#[derive(Debug, Serialize)]
pub struct Advised {
    /// What is proposed, and why.
    #[serde(flatten)]
    pub suggestion: Suggestion,
    /// Its changes to sets, for `git apply`, if it has any.
    pub patch: Option<String>,
}

/// Proposes changes to skills and sets, from the sessions that `filter` takes.
#[tracing::instrument(level = "debug", skip_all)]
pub fn suggestions(cx: &Context, filter: &Filter, pick: &Pick) -> Result<Advice> {
    let log = log::open_for(cx, filter)?;
    let advisor = Advisor::new(cx)?;
    let settings = cx.home.analysis()?;
    let facts = log.summaries().all_facts(filter)?;
    let judged_by = Vec::from_iter(settings.directions.keys().map(|name| outcome::key(name)));
    tell_of_unsettled(cx, &facts, &judged_by, None);
    let all = advisor.suggestions(&facts, &settings, end_of(filter))?;
    let picked = pick.among(&log, all.clone())?;
    if is_whole_log(filter) {
        webhooks::announce_suggestions(cx, &undismissed(&log, all)?);
    }
    Ok(with_patches(picked, &advisor))
}

/// Finds where a skill is missing. `friction` is the outcome that shows where work goes badly.
/// Without one, the duration and each count of friction are looked at.
#[tracing::instrument(level = "debug", skip_all)]
pub fn gaps(cx: &Context, filter: &Filter, friction: Option<&str>, pick: &Pick) -> Result<Advice> {
    let log = log::open_for(cx, filter)?;
    let advisor = Advisor::new(cx)?;
    let facts = log.summaries().all_facts(filter)?;
    let friction = friction.map(|name| known_outcome(name, &facts)).transpose()?;
    let settings = cx.home.analysis()?;
    if let Some(friction) = friction.as_ref().filter(|key| settings.direction(key).is_none()) {
        let hint = format!(
            "put `outcomes: {{{friction}: lower}}`, or `higher`, in the home's config.yaml"
        );
        return Err(Error::invalid(format!("which way `{friction}` is better is not known"))
            .with_hint(hint));
    }
    tell_of_unsettled(cx, &facts, friction.as_slice(), None);
    let all = advisor.gaps(&facts, friction.as_deref(), &settings, end_of(filter));
    let picked = pick.among(&log, all.clone())?;
    if is_whole_log(filter) && friction.is_none() {
        webhooks::announce_gaps(cx, &undismissed(&log, all)?);
    }
    Ok(with_patches(picked, &advisor))
}

/// Returns whether `filter` takes every session. What a narrower look finds is not announced.
fn is_whole_log(filter: &Filter) -> bool {
    filter.since.is_none() && filter.until.is_none() && filter.labels.is_empty()
}

impl Pick {
    fn among(&self, log: &Log, mut all: Vec<Suggestion>) -> Result<Vec<Suggestion>> {
        let ids = match self {
            Self::Open => return undismissed(log, all),
            Self::All => return Ok(all),
            Self::Only(ids) | Self::Dismiss(ids) => ids,
        };
        if let Some(id) = ids.iter().find(|id| all.iter().all(|known| known.id != **id)) {
            return Err(Error::not_found(format!("there is no `{id}` now"))
                .with_hint("leave it out to see what there is"));
        }
        all.retain(|suggestion| ids.contains(&suggestion.id));
        if let Self::Dismiss(_) = self {
            for suggestion in &all {
                log.dismissals().add(suggestion)?;
            }
        }
        Ok(all)
    }
}

fn undismissed(log: &Log, all: Vec<Suggestion>) -> Result<Vec<Suggestion>> {
    let mut open = Vec::new();
    for suggestion in all {
        if !log.dismissals().contains(&suggestion)? {
            open.push(suggestion);
        }
    }
    Ok(open)
}

fn with_patches(suggestions: Vec<Suggestion>, advisor: &Advisor) -> Advice {
    let patches = advisor.patches(&suggestions);
    let advised = |suggestion: Suggestion| {
        let own = advisor.patches([&suggestion]);
        let patch = (!own.is_empty()).then(|| own.into_iter().map(|patch| patch.text).collect());
        Advised { suggestion, patch }
    };
    Advice { items: suggestions.into_iter().map(advised).collect(), patches }
}

/// Returns the time at which a period such as "the last 14 days" ends.
fn end_of(filter: &Filter) -> Time {
    let now = Time::now();
    filter.until.map_or(now, |until| until.min(now))
}
