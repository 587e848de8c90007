//! `outcome` and `lift`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use lockmount_accesslog::analysis::{Benefit, Comparison, Direction, Estimate, Method, Sample};
use lockmount_accesslog::{Outcome, OutcomeValue, SessionId, Time};
use lockmount_skill::{Digest, Origin, SkillName};
use lockmount_store::evaluated::EvalResult;
use serde::Serialize;

use super::options::{Format, Scope, key_value};
use super::output::{self, Table, success_if};
use super::{eval_results, terminal};
use crate::error::{Error, Result};
use crate::home::Context;
use crate::home::age::moment;
use crate::ops::from_git::{self, Derived, FromGit};
use crate::ops::outcomes::{self, Estimates, Lifts, OutcomeSource, Recorded};
use crate::ops::paired_lift::PairedLift;
use crate::text::count;

#[derive(clap::Args)]
pub struct RecordOutcome {
    #[arg(required_unless_present_any = ["from", "from_git"], requires = "values")]
    session: Option<SessionId>,
    /// Each is true, false or a number; with no value, the outcome is removed
    #[arg(value_name = "KEY=VALUE", value_parser = key_value)]
    values: Vec<(String, String)>,
    /// CSV or JSON Lines, with a `session` and its outcomes in each row; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "session")]
    from: Option<PathBuf>,
    /// Take only these columns of the file
    #[arg(long, value_name = "KEY", value_delimiter = ',', requires = "from")]
    only: Vec<String>,
    /// Derive merged, hours_to_merge, kept, reverted and fixes from the sessions' commits
    #[arg(long, conflicts_with_all = ["session", "from", "only"])]
    from_git: bool,
    /// A clone to judge collected sessions by; may be repeated [default: the one that you are in]
    #[arg(long = "clone", value_name = "DIR", requires = "from_git", conflicts_with_all = ["session", "from"])]
    clones: Vec<PathBuf>,
    /// The branch that work is merged to [default: each clone's default branch]
    #[arg(long, value_name = "NAME", requires = "from_git", conflicts_with_all = ["session", "from"])]
    branch: Option<String>,
    /// Only sessions that started from then on: an age such as 60d, or a date in UTC
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    #[arg(requires = "from_git", conflicts_with_all = ["session", "from"])]
    since: Option<Time>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct OutcomeJson<'a> {
    session: &'a SessionId,
    key: &'a str,
    value: Option<f64>,
    /// Whether its session has yet to be collected.
    waiting: bool,
}

impl<'a> OutcomeJson<'a> {
    fn new(Outcome { session, key, value }: &'a Outcome, waiting: bool) -> Self {
        Self { session, key, value: value.map(OutcomeValue::number), waiting }
    }
}

impl RecordOutcome {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        if self.from_git {
            let request = FromGit { clones: self.clones, branch: self.branch, since: self.since };
            let derived = from_git::derive(cx, &request)?;
            say_what_was_found(&derived);
            let recorded = derived.outcomes.iter().map(|outcome| OutcomeJson::new(outcome, false));
            print_recorded(recorded.collect(), &self.format)?;
            return Ok(success_if(derived.failures == 0));
        }
        let source = match (self.from, self.session) {
            (Some(path), _) => OutcomeSource::File { path, only: self.only },
            (None, Some(session)) => OutcomeSource::Given { session, values: self.values },
            (None, None) => return Err(Error::invalid("give a session, --from or --from-git")),
        };
        let Recorded { outcomes, waiting } = outcomes::record(cx, &source)?;
        let recorded = outcomes
            .iter()
            .map(|outcome| OutcomeJson::new(outcome, waiting.sessions.contains(&outcome.session)));
        print_recorded(recorded.collect(), &self.format)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn say_what_was_found(derived: &Derived) {
    let Derived { sessions, merged, unmerged, pending, .. } = *derived;
    let mut found = format!("{} made commits", count(sessions, "session"));
    if sessions > 0 {
        found += &format!(": {merged} merged, {unmerged} not merged, {pending} not settled yet");
    }
    let left_out = sessions - merged - unmerged - pending;
    if left_out > 0 {
        found += &format!(", {left_out} left out");
    }
    terminal::say(found);
}

fn print_recorded(mut recorded: Vec<OutcomeJson>, format: &Format) -> Result<()> {
    if format.json {
        return output::json(&recorded);
    }
    recorded.retain(|outcome| !outcome.waiting);
    let sessions: HashSet<_> = recorded.iter().map(|outcome| outcome.session).collect();
    terminal::say(format_args!(
        "recorded {} for {}",
        count(recorded.len(), "outcome"),
        count(sessions.len(), "session")
    ));
    Ok(())
}

#[derive(clap::Args)]
pub struct Lift {
    /// A name or an origin, with an optional @LABEL or @sha256:PREFIX
    skill: String,
    /// One that was recorded, or `duration` or `exit_code`; without it, only evals are shown
    #[arg(long, value_name = "KEY")]
    outcome: Option<String>,
    /// Compare the skill's other versions, or the one that is named, with this one
    #[arg(long, value_name = "VERSION", requires = "outcome")]
    baseline: Option<String>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    format: Format,
}

/// One row of `lift --json`. Its `method` says which kind it is.
#[derive(Serialize)]
#[serde(untagged)]
enum LiftJson<'a> {
    Field {
        skill: &'a str,
        origin: &'a Origin,
        outcome: &'a str,
        better: Option<Direction>,
        #[serde(flatten)]
        comparison: &'a Comparison,
    },
    Paired {
        skill: &'a SkillName,
        origin: &'a Origin,
        method: &'static str,
        version: &'a str,
        digest: Digest,
        baseline_version: Option<&'a str>,
        estimate: Option<Estimate>,
        eval: &'a EvalResult,
    },
}

impl Lift {
    pub fn run(self, cx: &Context) -> Result<()> {
        let Self { skill, outcome, baseline, scope, format } = self;
        let request = outcomes::Lift { skill, outcome, baseline, filter: scope.filter() };
        let Lifts { field, paired } = outcomes::lift(cx, &request)?;
        if format.json {
            let rows = field.iter().flat_map(field_rows).chain(paired.iter().map(paired_row));
            return output::json(&rows.collect::<Vec<_>>());
        }
        match &field {
            Some(estimates) => print_estimates(&request, estimates)?,
            None => output::line(&request.skill)?,
        }
        if !paired.is_empty() {
            print_paired(&paired)?;
        } else if field.is_some_and(|estimates| estimates.comparisons.len() == 1) {
            terminal::say_escaped("\nonly a `trial:` in a set can show what a skill causes");
        }
        Ok(())
    }
}

fn field_rows(estimates: &Estimates) -> impl Iterator<Item = LiftJson<'_>> {
    let Estimates { skill, origin, outcome, better, comparisons } = estimates;
    let better = *better;
    let row = move |comparison| LiftJson::Field { skill, origin, outcome, better, comparison };
    comparisons.iter().map(row)
}

fn paired_row(lift: &PairedLift) -> LiftJson<'_> {
    let PairedLift { version, baseline_label, result } = lift;
    let estimate = result.difference.zip(result.interval);
    LiftJson::Paired {
        skill: &version.name,
        origin: &version.origin,
        method: "paired",
        version: &version.label,
        digest: version.digest,
        baseline_version: baseline_label.as_deref(),
        estimate: estimate.map(|(difference, (low, high))| Estimate { difference, low, high }),
        eval: result,
    }
}

fn print_paired(lifts: &[PairedLift]) -> Result<()> {
    let rows = lifts.iter().map(|lift| {
        let cells = eval_results::cells(&lift.result, lift.baseline_label.as_deref());
        [lift.version.label.clone()].into_iter().chain(cells)
    });
    let table = Table::new(rows).header(["VERSION"].into_iter().chain(eval_results::HEADINGS));
    output::section("paired lift in the pass rate, from evals and not from the field", table)
}

fn print_estimates(request: &outcomes::Lift, estimates: &Estimates) -> Result<()> {
    let Estimates { outcome, better, comparisons, .. } = estimates;
    let direction = match better {
        Some(Direction::Higher) => "higher is better",
        Some(Direction::Lower) => "lower is better",
        None => "config.yaml does not say which way is better",
    };
    output::line(format_args!("{}, by {outcome} ({direction})", request.skill))?;
    for comparison in comparisons {
        print_comparison(comparison, *better, request.baseline.as_deref().unwrap_or_default())?;
    }
    Ok(())
}

fn print_comparison(
    comparison: &Comparison,
    better: Option<Direction>,
    baseline: &str,
) -> Result<()> {
    let (title, [with, without]) = headings(comparison, baseline);
    let verdict = match better.and_then(|better| comparison.benefit(better)) {
        Some(Benefit { worst, .. }) if worst > 0.0 => ": better",
        Some(Benefit { best, .. }) if best < 0.0 => ": worse",
        Some(_) => ": no clear difference",
        None => "",
    };
    let row = |side: String, sample: Sample| {
        let mean = match sample.mean {
            Some(mean) if comparison.is_boolean => format!("{:.1}%", mean * 100.0),
            Some(mean) => format!("mean {mean:.*}", comparison.decimals()),
            None => String::new(),
        };
        let missing = format!("{} more with no outcome", sample.missing);
        [side, count(sample.sessions, "session"), mean, missing]
    };
    output::line("")?;
    output::line(title)?;
    output::line(format_args!("  {}{verdict}", comparison.in_words()))?;
    Table::new([row(with, comparison.with), row(without, comparison.without)])
        .indented()
        .print()?;
    if comparison.left_out > 0 {
        let sessions = count(comparison.left_out, "session");
        output::line(format_args!("  left out: {sessions}, at a share that lacks one side"))?;
    }
    Ok(())
}

/// Returns the title of a comparison, and the names of its two sides.
fn headings(comparison: &Comparison, baseline: &str) -> (String, [String; 2]) {
    match comparison.method {
        Method::OfferEffect => {
            let trial = comparison.trial.as_deref().unwrap_or_default();
            let mut title = format!("offer effect, from trial {trial}");
            if comparison.periods > 1 {
                title += &format!(", within each of its {} shares", comparison.periods);
            }
            let usual = comparison.usual_version.as_deref().unwrap_or_default();
            let sides = match &comparison.version {
                Some(tried) => [format!("offered {tried}"), format!("control, {usual}")],
                None => [format!("offered {usual}"), "control".into()],
            };
            (title, sides)
        }
        Method::VersionAssociation => (
            "association with the version, which may follow time and teams".into(),
            ["the others".into(), baseline.into()],
        ),
        Method::Association => (
            "association with loading, which follows the task and not chance".into(),
            ["loaded".into(), "not loaded".into()],
        ),
    }
}
