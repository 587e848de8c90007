//! Records how sessions turned out, and estimates what a skill had to do with that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lockmount_accesslog::analysis::{self, Comparison, Direction, Facts, Filter};
use lockmount_accesslog::{MAX_WAITING_DAYS, Outcome, SessionId, Waiting, outcome};
use lockmount_skill::{Origin, Pin, nearest};

use super::paired_lift::{self, PairedLift};
use super::{log, uses};
use crate::error::{Error, ErrorKind, Result, ResultExt};
use crate::home::{Context, text_file};
use crate::notice::{Level, Notice};
use crate::text::{count, some_of};

/// Where outcomes come from.
#[derive(Clone, Debug)]
pub enum OutcomeSource {
    /// They are given as keys and values. An empty value removes the outcome.
    Given {
        /// The session that they are about.
        session: SessionId,
        /// Each key with its value, as it was typed.
        values: Vec<(String, String)>,
    },
    /// They are in CSV or JSON Lines, with a `session` in each row.
    File {
        /// The file, or `-` for standard input.
        path: PathBuf,
        /// The columns to take. If there are none, all but those of text are taken.
        only: Vec<String>,
    },
}

/// What [`record`] has taken.
#[derive(Clone, Debug)]
pub struct Recorded {
    /// Every outcome, whether its session is here or not.
    pub outcomes: Vec<Outcome>,
    /// Which sessions have yet to be collected.
    pub waiting: Waiting,
}

/// Records all the outcomes or none. Those in a file may be of sessions that have yet to be collected.
#[tracing::instrument(level = "debug", name = "record_outcomes", skip_all)]
pub fn record(cx: &Context, source: &OutcomeSource) -> Result<Recorded> {
    const FAILURE: &str = "nothing was recorded";
    match source {
        OutcomeSource::Given { session, values } => {
            let outcomes = parse_given(session, values)?;
            log::open(cx)?.outcomes().record(&outcomes).context(FAILURE)?;
            Ok(Recorded { outcomes, waiting: Waiting::default() })
        }
        OutcomeSource::File { path, only } => {
            let outcomes = parse_file(cx, path, only)?;
            let waiting = log::open(cx)?.outcomes().record_or_keep(&outcomes).context(FAILURE)?;
            tell_of_waiting(cx, &waiting);
            Ok(Recorded { outcomes, waiting })
        }
    }
}

fn tell_of_waiting(cx: &Context, waiting: &Waiting) {
    let ids: BTreeSet<&str> = waiting.sessions.iter().map(SessionId::as_str).collect();
    if !ids.is_empty() {
        let sessions = count(ids.len(), "session");
        let message =
            format!("outcomes wait for {sessions} that this home lacks: {}", some_of(&ids));
        let hint = format!(
            "they count once `lockmount collect` brings their session, within {MAX_WAITING_DAYS} days"
        );
        cx.notices.send(Notice::new(Level::Warning, message).with_hint(hint));
    }
    let earlier = waiting.all_sessions.saturating_sub(ids.len());
    if earlier > 0 {
        let sessions = count(earlier, "session");
        cx.notices.note(format_args!("outcomes of earlier files still wait for {sessions}"));
    }
    if waiting.dropped > 0 {
        let outcomes = count(waiting.dropped, "outcome");
        cx.notices.warn(format_args!("dropped {outcomes} whose sessions have not arrived"));
    }
}

fn parse_given(session: &SessionId, values: &[(String, String)]) -> Result<Vec<Outcome>> {
    let mut outcomes = Vec::new();
    for (key, value) in values {
        let outcome = Outcome::parse(session, key, value).map_err(Error::invalid)?;
        // As in a file, a value such as `N/A` changes nothing.
        if value.is_empty() || outcome.value.is_some() {
            outcomes.push(outcome);
        }
    }
    Ok(outcomes)
}

fn parse_file(cx: &Context, path: &Path, only: &[String]) -> Result<Vec<Outcome>> {
    let text = text_file::read(if path == "-" { Path::new("/dev/stdin") } else { path })?;
    let file = outcome::parse_file(&text, only).map_err(|error| {
        Error::invalid(format!("{}:{error}", path.display()))
            .with_hint("nothing was recorded; correct it, or name the columns to take with --only")
    })?;
    if !file.text_columns.is_empty() {
        let columns = count(file.text_columns.len(), "column");
        cx.notices
            .note(format_args!("ignored {columns} of text: {}", file.text_columns.join(", ")));
    }
    Ok(file.outcomes)
}

/// Returns the key of an outcome that some session has, in its one spelling.
pub(super) fn known_outcome(typed: &str, facts: &Facts) -> Result<String> {
    let key = outcome::key(typed);
    let known = facts.outcomes();
    if known.contains(&*key) {
        return Ok(key);
    }
    let hint = match nearest(&key, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("they have {}; `lockmount outcome` records others", some_of(&known)),
    };
    Err(Error::not_found(format!("none of these sessions has the outcome `{key}`")).with_hint(hint))
}

/// Says how many values of the outcomes with these `keys` are left out because they have not settled.
pub(super) fn tell_of_unsettled(
    cx: &Context,
    facts: &Facts,
    keys: &[String],
    skill: Option<&Origin>,
) {
    if let Some(values) = facts.unsettled_in_words(keys, skill) {
        cx.notices.note(format_args!("left out what git has not settled yet: {values}"));
    }
}

/// Which skill to judge, and by what.
#[derive(Clone, Debug)]
pub struct Lift {
    /// A name or an origin, with an optional pin.
    pub skill: String,
    /// An outcome that was recorded, or `duration` or `exit_code`. Without one, no sessions are
    /// compared.
    pub outcome: Option<String>,
    /// A version to compare the skill's other versions with.
    pub baseline: Option<String>,
    /// Which sessions count.
    pub filter: Filter,
}

/// How a skill goes with an outcome.
#[derive(Debug)]
pub struct Estimates {
    /// The skill, as it was named, without its pin.
    pub skill: String,
    /// Its origin.
    pub origin: Origin,
    /// The outcome's key.
    pub outcome: String,
    /// Which way the outcome is better, if the settings say.
    pub better: Option<Direction>,
    /// One result for each way to compare sessions.
    pub comparisons: Vec<Comparison>,
}

/// What is known of whether a skill helps. The two kinds of figure are never mixed.
#[derive(Debug)]
pub struct Lifts {
    /// The estimates from recorded sessions, if an outcome was named that they have.
    pub field: Option<Estimates>,
    /// What evals have measured.
    pub paired: Vec<PairedLift>,
}

/// Estimates whether a skill goes with, or causes, better outcomes.
#[tracing::instrument(level = "debug", skip_all)]
pub fn lift(cx: &Context, request: &Lift) -> Result<Lifts> {
    let mut paired = paired_lift::of(cx, &request.skill)?;
    let field = match request.outcome.as_ref().map(|outcome| estimates(cx, request, outcome)) {
        Some(Err(error)) if error.kind() == ErrorKind::NotFound && !paired.is_empty() => {
            let notice = Notice::new(Level::Warning, &error);
            cx.notices.send(error.hint().into_iter().fold(notice, Notice::with_hint));
            None
        }
        field => field.transpose()?,
    };
    if let Some(field) = &field {
        paired.retain(|lift| lift.version.origin == field.origin);
    } else if paired.is_empty() {
        let message = format!("no version of `{}` has output or replay results", request.skill);
        return Err(Error::invalid(message)
            .with_hint("compare its sessions with --outcome KEY, or run its evals"));
    } else {
        only_origin(&request.skill, paired.iter().map(|lift| &lift.version.origin))?;
    }
    Ok(Lifts { field, paired })
}

/// Returns the origin that `skill` means, and fails if there are several `origins`.
fn only_origin<'a>(
    skill: &str,
    origins: impl IntoIterator<Item = &'a Origin>,
) -> Result<&'a Origin> {
    let origins = Vec::from_iter(BTreeSet::from_iter(origins));
    let [origin] = origins[..] else {
        let message = format!("`{skill}` could mean {} skills", origins.len());
        let origins: Vec<&str> = origins.into_iter().map(Origin::as_str).collect();
        return Err(Error::new(ErrorKind::Ambiguous, message)
            .with_hint(format!("name its origin: {}", origins.join(" or "))));
    };
    Ok(origin)
}

/// Compares the recorded sessions by one outcome.
fn estimates(cx: &Context, request: &Lift, outcome: &str) -> Result<Estimates> {
    let facts = log::open_for(cx, &request.filter)?.summaries().all_facts(&request.filter)?;
    let asked = uses::offered(&request.skill, &facts)?;
    let outcome = known_outcome(outcome, &facts)?;
    let origin = only_origin(&request.skill, facts.origins(asked))?;
    let baseline = request.baseline.as_deref().map(Pin);
    if let Some(baseline) = baseline {
        uses::offered(&format!("{origin}@{baseline}"), &facts)?;
    }
    tell_of_unsettled(cx, &facts, std::slice::from_ref(&outcome), Some(origin));
    Ok(Estimates {
        skill: asked.skill.into(),
        origin: origin.clone(),
        better: cx.home.analysis()?.direction(&outcome),
        comparisons: analysis::lift(&facts, origin, asked.pin, &outcome, baseline),
        outcome,
    })
}
