//! `outcome` and `lift`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use lockmount_accesslog::analysis::{Comparison, Direction, Facts, Method, Sample, Wanted, lift};
use lockmount_accesslog::{Outcome, SessionId, outcome};
use lockmount_store::nearest;
use serde::Serialize;
use serde_json::json;

use super::lock::label;
use super::log::open;
use super::output::{self, Format, Table};
use super::uses::{Scope, wanted};
use crate::config;
use crate::error::Refusal;
use crate::home::Home;
use crate::terminal::{self, count, escape, some_of};

#[derive(clap::Args)]
pub struct RecordOutcome {
    #[arg(required_unless_present = "from", requires = "values")]
    session: Option<SessionId>,
    /// Each is true, false or a number; with no value, the outcome is removed
    #[arg(value_name = "KEY=VALUE", value_parser = label)]
    values: Vec<(String, String)>,
    /// CSV or JSON Lines, with a `session` and its outcomes in each row; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "session")]
    from: Option<PathBuf>,
    /// Take only these columns of the file
    #[arg(long, value_name = "KEY", value_delimiter = ',', requires = "from")]
    only: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl RecordOutcome {
    pub fn run(self, home: &Home) -> Result<()> {
        let outcomes = match (&self.from, &self.session) {
            (Some(file), _) => {
                let text = config::decoded(if file == Path::new("-") {
                    Path::new("/dev/stdin")
                } else {
                    file
                })?;
                Outcome::parse_file(&text, &self.only).map_err(|(line, problem)| {
                    let hint =
                        "nothing was recorded; correct it, or name the columns to take with --only";
                    Refusal::new(format!("{}:{line}: {problem}", file.display()), hint)
                })?
            }
            (None, session) => {
                let parsed = session.iter().flat_map(|it| {
                    self.values.iter().filter_map(|(key, value)| {
                        // As in a file, `N/A` changes nothing.
                        let parsed = Outcome::parse(it, key, value);
                        (value.is_empty() || !parsed.as_ref().is_ok_and(|it| it.value.is_none()))
                            .then_some(parsed)
                    })
                });
                parsed.collect::<Result<_, _>>().map_err(|problem| anyhow!(problem))?
            }
        };
        open(home)?.record_outcomes(&outcomes).context("nothing was recorded")?;
        if self.format.json {
            let one = |it: &Outcome| json!({"session": it.session, "key": it.key, "value": it.value.map(|it| it.number())});
            return output::json(&Vec::from_iter(outcomes.iter().map(one)));
        }
        let sessions = std::collections::HashSet::<_>::from_iter(
            outcomes.iter().map(|it| it.session.as_str()),
        )
        .len();
        terminal::say(format_args!(
            "recorded {} for {}",
            count(outcomes.len(), "outcome"),
            count(sessions, "session")
        ));
        Ok(())
    }
}

/// The key of an outcome that some session has.
pub fn known_outcome(typed: &str, facts: &Facts) -> Result<String> {
    let (key, known) = (outcome::key(typed), facts.outcomes());
    if !known.contains(&*key) {
        let meant =
            nearest(&key, known.iter().copied()).map(|meant| format!("did you mean `{meant}`?"));
        let hint = meant.unwrap_or_else(|| {
            format!("they have {}; `lockmount outcome` records others", some_of(&known))
        });
        bail!(Refusal::new(format!("none of these sessions has the outcome `{key}`"), hint));
    }
    Ok(key)
}

#[derive(clap::Args)]
pub struct Lift {
    /// A name or an origin, with an optional @LABEL or @sha256:PREFIX
    skill: String,
    /// One that was recorded, or `duration` or `exit_code`
    #[arg(long, value_name = "KEY")]
    outcome: String,
    /// Compare the skill's other versions, or the one that is named, with this one
    #[arg(long, value_name = "VERSION")]
    baseline: Option<String>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Row<'a> {
    skill: &'a str,
    origin: &'a str,
    outcome: &'a str,
    better: Option<Direction>,
    #[serde(flatten)]
    result: &'a Comparison,
}

impl Lift {
    pub fn run(self, home: &Home) -> Result<()> {
        let facts = open(home)?.all_facts(&self.scope.filter())?;
        let (asked, outcome) =
            (wanted(&self.skill, &facts)?, known_outcome(&self.outcome, &facts)?);
        let origins = Vec::from_iter(facts.origins(asked));
        let [origin] = origins[..] else {
            bail!(Refusal::new(
                format!("`{}` could mean {} skills", self.skill, origins.len()),
                format!("name its origin: {}", origins.join(" or "))
            ));
        };
        if let Some(baseline) = &self.baseline {
            wanted(&format!("{origin}@{baseline}"), &facts)?;
        }
        let better = home.config()?.analysis.direction(&outcome);
        let results =
            lift(&facts, Wanted { skill: origin, ..asked }, &outcome, self.baseline.as_deref());
        if self.format.json {
            let each = results.iter().map(|result| Row {
                skill: asked.skill,
                origin,
                outcome: &outcome,
                better,
                result,
            });
            return output::json(&Vec::from_iter(each));
        }
        let direction = better
            .map_or("config.yaml does not say which way is better".into(), |it| {
                format!("{} is better", json!(it).as_str().unwrap_or_default())
            });
        output::print(escape(format_args!("{}, by {outcome} ({direction})", self.skill)))?;
        results.iter().try_for_each(|result| {
            print(result, better, self.baseline.as_deref().unwrap_or_default())
        })?;
        if results.len() == 1 {
            terminal::say("\nonly a `trial:` in a set can show what a skill causes");
        }
        Ok(())
    }
}

fn print(result: &Comparison, better: Option<Direction>, baseline: &str) -> Result<()> {
    let (title, sides) = match (result.method, &result.trial) {
        (Method::OfferEffect, Some(trial)) => {
            let periods = if result.periods > 1 {
                format!(", within each of its {} shares", result.periods)
            } else {
                String::new()
            };
            let usual = result.usual_version.as_deref().unwrap_or_default();
            let sides = match &result.version {
                Some(tried) => [format!("offered {tried}"), format!("control, {usual}")],
                None => [format!("offered {usual}"), "control".into()],
            };
            (format!("offer effect, from trial {trial}{periods}"), sides)
        }
        (Method::VersionAssociation, _) => (
            "association with the version, which may follow time and teams".into(),
            ["the others".into(), baseline.into()],
        ),
        _ => (
            "association with loading, which follows the task and not chance".into(),
            ["loaded".into(), "not loaded".into()],
        ),
    };
    let verdict = match better.and_then(|it| result.benefit(it)) {
        Some((worst, _)) if worst > 0.0 => ": better",
        Some((_, best)) if best < 0.0 => ": worse",
        Some(_) => ": no clear difference",
        None => "",
    };
    let row = |(side, sample): (String, Sample)| {
        let mean = sample.mean.map(|it| {
            if result.is_boolean {
                format!("{:.1}%", it * 100.0)
            } else {
                format!("mean {it:.*}", result.decimals())
            }
        });
        [
            side,
            count(sample.sessions, "session"),
            mean.unwrap_or_default(),
            format!("{} more with no outcome", sample.missing),
        ]
    };
    let table = Table::new(sides.into_iter().zip([result.with, result.without]).map(row))
        .indented()
        .render();
    output::print(format_args!("\n{}\n  {}{verdict}\n{table}", escape(title), result.in_words()))?;
    match result.left_out {
        0 => Ok(()),
        sessions => output::print(format_args!(
            "  left out: {}, at a share that lacks one side",
            count(sessions, "session")
        )),
    }
}
