//! Gathers what the report says from the log and the store, and writes the page.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use lockmount_accesslog::analysis::{
    self, By, Estimate, EvalLift, Facts, Filter, Settings, Suggestion,
};
use lockmount_accesslog::outcome::{COUNTED, DURATION};
use lockmount_accesslog::{Answer, HtmlReport, Log, Summaries};
use lockmount_skill::{Digest, Origin};
use lockmount_store::evaluated::{self, EvalResult};
use lockmount_store::{Store, Version, save};
use serde::Serialize;

use super::advisor::Advisor;
use super::{changes, end_of, undismissed};
use crate::error::{Error, Result, ResultExt};
use crate::home::Context;
use crate::notice::{Level, Notice};
use crate::ops::log;
use crate::ops::outcomes::{known_outcome, tell_of_unsettled};
use crate::ops::uses::ensure_labels_exist;

/// What a report is to be about.
#[derive(Clone, Debug)]
pub struct Report {
    /// The file to write.
    pub file: PathBuf,
    /// Which sessions count.
    pub filter: Filter,
    /// The outcomes to judge skills by. If there are none, the usual ones are chosen.
    pub outcomes: Vec<String>,
    /// The words of `--by` to break the sessions down by. If there are none, some are chosen.
    pub by: Vec<String>,
}

/// A report that was written.
#[derive(Debug, Serialize)]
pub struct Reported {
    /// How many sessions it covers.
    pub sessions: usize,
    /// The outcomes that it judges skills by.
    pub outcomes: Vec<String>,
    /// The answers that it opens with.
    pub summary: Vec<Answer>,
}

/// Writes a page that says which skills help, what they cost, and what is changing.
#[tracing::instrument(level = "debug", skip_all)]
pub fn report(cx: &Context, request: &Report) -> Result<Reported> {
    let Report { file, filter, .. } = request;
    let log = log::open_for(cx, filter)?;
    let store = cx.home.store()?;
    let advisor = Advisor::new(cx)?;
    let mut facts = log.summaries().all_facts(filter)?;
    // A suggestion must not call a skill harmful where the report has put that down to chance.
    let settings = Settings { trials_together: facts.trial_count(), ..cx.home.analysis()? };
    let outcomes = outcomes(cx, &request.outcomes, &facts, &settings)?;
    tell_of_unsettled(cx, &facts, &outcomes, None);
    let suggestions = undismissed(&log, advisor.suggestions(&facts, &settings, end_of(filter))?)?;
    let gaps = undismissed(&log, gaps(&advisor, &facts, &outcomes, &settings, filter))?;
    // This may give the sessions a label, which must not change the gaps above.
    let groupings = groupings(&request.by, &log, &mut facts)?;
    let page = HtmlReport {
        facts: &facts,
        settings: &settings,
        descriptions: &advisor.descriptions(),
        outcomes: &outcomes,
        groupings: &groupings,
        evals: &evals(cx, &store, &facts)?,
        rollouts: &changes::rollouts(cx, &store, filter)?,
        revocations: &changes::revocations(&store, &facts, filter)?,
        suggestions: &suggestions,
        gaps: &gaps,
        scope: &scope_in_words(filter),
    }
    .page()?;
    save(file, page.html).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(Reported { sessions: facts.sessions(), outcomes, summary: page.summary })
}

/// Returns the keys of the outcomes that were `asked` for, or else of the usual ones.
fn outcomes(
    cx: &Context,
    asked: &[String],
    facts: &Facts,
    settings: &Settings,
) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    for typed in asked {
        let key = known_outcome(typed, facts)?;
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    if keys.is_empty() {
        keys = analysis::usual_outcomes(facts, settings);
    }
    for key in keys.iter().filter(|key| settings.direction(key).is_none()) {
        let message =
            format!("which way `{key}` is better is not known, so it shows no help, harm or gap");
        let hint =
            format!("put `outcomes: {{{key}: higher}}`, or `lower`, in the home's config.yaml");
        cx.notices.send(Notice::new(Level::Warning, message).with_hint(hint));
    }
    Ok(keys)
}

/// Lists what `gaps` finds unasked, and the work that goes badly by any other of `outcomes`.
fn gaps(
    advisor: &Advisor,
    facts: &Facts,
    outcomes: &[String],
    settings: &Settings,
    filter: &Filter,
) -> Vec<Suggestion> {
    let end = end_of(filter);
    let mut all = advisor.gaps(facts, None, settings, end);
    let is_covered = |outcome: &str| outcome == DURATION || COUNTED.contains(&outcome);
    for outcome in outcomes.iter().filter(|outcome| !is_covered(outcome)) {
        all.extend(analysis::frictions(facts, outcome, settings, end));
    }
    all
}

/// Returns the groupings that were `asked` for, or else the usual ones, each with its name.
fn groupings(asked: &[String], log: &Log, facts: &mut Facts) -> Result<Vec<(String, By)>> {
    if asked.is_empty() {
        return Ok(analysis::usual_groupings(facts));
    }
    let mut groupings = Vec::<(String, By)>::new();
    for word in asked {
        let by = By::from(word.as_str());
        let name = match &by {
            By::Skill | By::Version | By::Set => {
                let hint = format!(
                    "the report lists each skill anyway, and `lockmount uses --by {word}` has more"
                );
                let message = format!("a report cannot be split by {word}: a session has several");
                return Err(Error::invalid(message).with_hint(hint));
            }
            By::Label(key) => key.clone(),
            _ => word.clone(),
        };
        ensure_labels_exist(std::slice::from_ref(&by), facts)?;
        if by == By::from(Summaries::HOST_LABEL) {
            log.summaries().label_hosts(facts)?;
        }
        if groupings.iter().all(|(_, known)| *known != by) {
            groupings.push((name, by));
        }
    }
    Ok(groupings)
}

/// Lists what evals have measured of each skill's current version: the one that these sessions were
/// offered last, or else its allowed head.
fn evals(cx: &Context, store: &Store, facts: &Facts) -> Result<Vec<EvalLift>> {
    let versions = [store.collected_versions()?, store.versions()?].concat();
    let labels: HashMap<(&Origin, Digest), &str> = (versions.iter())
        .map(|version| ((&version.origin, version.digest), version.label.as_str()))
        .collect();
    let offered: HashMap<Origin, Option<Digest>> = (facts.skills().into_iter())
        .map(|skill| (skill.origin, skill.digest.known().copied()))
        .collect();
    let is_current = |version: &&Version| match offered.get(&version.origin) {
        Some(digest) => *digest == Some(version.digest),
        None => version.history.is_head && version.is_allowed(),
    };

    let mut seen = HashSet::new();
    let mut lifts = Vec::new();
    for version in versions.iter().filter(is_current) {
        if !seen.insert(&version.origin) {
            continue;
        }
        let results =
            evaluated::of(store, &version.digest, &version.origin).unwrap_or_else(|error| {
                cx.notices
                    .warn(format_args!("the evals of {} are left out: {error}", version.name));
                Vec::new()
            });
        for result in results.into_iter().filter(EvalResult::is_of_work) {
            let Some((difference, (low, high))) = result.difference.zip(result.interval) else {
                continue;
            };
            let label_of = |digest: Digest| match labels.get(&(&version.origin, digest)) {
                Some(label) => (*label).to_owned(),
                None => digest.short(),
            };
            lifts.push(EvalLift {
                skill: version.name.to_string(),
                origin: version.origin.clone(),
                version: version.label.clone(),
                baseline: result.baseline.map(label_of),
                agent: result.agent,
                cases: result.cases,
                runs: result.runs.saturating_sub(result.errors),
                estimate: Estimate { difference, low, high },
            });
        }
    }
    Ok(lifts)
}

/// Describes a filter, as the end of a sentence.
fn scope_in_words(filter: &Filter) -> String {
    let mut words = String::new();
    for (relation, time) in [("since", filter.since), ("before", filter.until)] {
        if let Some(time) = time {
            words += &format!(", {relation} {}", time.date());
        }
    }
    for (key, value) in &filter.labels {
        words += &format!(", with {key}={value}");
    }
    words
}
