//! `uses`.

use std::collections::HashMap;

use lockmount_accesslog::analysis::{By, GroupColumn, GroupKey, Use};

use super::options::{Format, Scope};
use super::output::{self, Table};
use super::{log, recall, terminal};
use crate::error::Result;
use crate::home::Context;
use crate::ops::uses::{self, Grouping};
use crate::text::count;

#[derive(clap::Args)]
pub struct Uses {
    /// Only this skill: a name or an origin, with an optional @LABEL or @sha256:PREFIX
    #[arg(long)]
    skill: Option<String>,
    #[command(flatten)]
    scope: Scope,
    /// One or more of skill, version, set, harness, model, repository, host, day, or a label's key
    #[arg(long, value_name = "WHAT", value_delimiter = ',', default_value = "skill")]
    by: Vec<String>,
    /// Only skills offered to 30 sessions in the last 30 days, and never loaded, read or run in any version
    #[arg(long, conflicts_with = "by")]
    never_loaded: bool,
    /// The router's recall and the tokens that it saves, in place of the skills
    #[arg(long, conflicts_with_all = ["by", "never_loaded", "skill"])]
    router: bool,
    #[command(flatten)]
    format: Format,
}

impl Uses {
    pub fn run(self, cx: &Context) -> Result<()> {
        let rows = if self.never_loaded {
            Grouping::NeverLoaded
        } else {
            Grouping::GroupedBy(self.by.iter().map(|word| By::from(word.trim())).collect())
        };
        let usage =
            uses::uses(cx, &uses::Uses { skill: self.skill, filter: self.scope.filter(), rows })?;
        if self.router {
            recall::print(&usage.router, self.format.json)?;
        } else if self.format.json {
            output::json(&usage.rows)?;
        } else if let Some(first) = usage.rows.first() {
            table(first, &usage.rows).print()?;
            recall::say_in_brief(&usage.router);
        } else if usage.is_log_empty {
            log::say_nothing_yet();
        } else {
            terminal::say(format_args!("no skill fits, in {}", count(usage.sessions, "session")));
        }
        Ok(())
    }
}

/// Makes the table of `rows`, which all have the columns of `first`.
fn table(first: &Use, rows: &[Use]) -> Table {
    let shows_origins = shares_a_name(rows);
    let is_shown = |column: &&GroupColumn| match column.key {
        GroupKey::Digest(_) => false,
        // An origin tells two skills of one name apart, and is too long to show otherwise.
        GroupKey::Origin(_) => shows_origins,
        _ => true,
    };
    let extras = Extras::of(rows);
    let cells = |row: &Use| {
        let group = row.group.columns().iter().filter(is_shown).map(|column| {
            column.key.text().filter(|text| !text.is_empty()).map_or("-".into(), String::from)
        });
        group.chain(figures(row, extras).into_iter().map(|(_, value)| value)).collect::<Vec<_>>()
    };
    let keys = first.group.columns().iter().filter(is_shown).map(|column| column.name.as_str());
    let names = keys.chain(figures(first, extras).into_iter().map(|(name, _)| name));
    Table::new(rows.iter().map(cells)).header(names.map(str::to_uppercase))
}

/// Returns whether two of the rows are about different skills of one name.
fn shares_a_name(rows: &[Use]) -> bool {
    let mut origins = HashMap::new();
    rows.iter().any(|row| {
        let origin = row.group.origin();
        *origins.entry(row.group.skill()).or_insert(origin) != origin
    })
}

/// The figures that a table has only if they say something new about one of its rows.
#[derive(Clone, Copy)]
struct Extras {
    shows_withheld: bool,
    shows_carried: bool,
    shows_used: bool,
    shows_friction: bool,
}

impl Extras {
    fn of(rows: &[Use]) -> Self {
        Self {
            shows_withheld: rows.iter().any(|row| row.withheld > 0),
            shows_carried: rows.iter().any(|row| row.carried > 0),
            shows_used: rows.iter().any(|row| row.used > row.loaded + row.carried),
            shows_friction: rows.iter().any(|row| {
                let means = [row.tool_errors_per_session, row.interruptions_per_session];
                means.into_iter().flatten().any(|mean| mean > 0.0)
            }),
        }
    }
}

/// Returns the name and the text of each figure of a row.
fn figures(row: &Use, extras: Extras) -> Vec<(&'static str, String)> {
    let percent =
        |share: Option<f64>| share.map_or("-".into(), |share| format!("{:.0}%", share * 100.0));
    let rounded = |number: Option<f64>| number.map_or("-".into(), |number| format!("{number:.0}"));
    // A `+` says that there may have been more runs.
    let or_more = if row.runs_unobserved > 0 { "+" } else { "" };
    let mut figures =
        vec![("offered", row.offered.to_string()), ("unobserved", row.unobserved.to_string())];
    figures.extend(extras.shows_withheld.then(|| ("withheld", row.withheld.to_string())));
    figures.push(("loaded", row.loaded.to_string()));
    figures.extend(extras.shows_carried.then(|| ("carried", row.carried.to_string())));
    figures.extend(extras.shows_used.then(|| ("used", row.used.to_string())));
    figures.extend([
        ("inferred", row.evidence.inferred.to_string()),
        ("rate", percent(row.load_rate)),
        ("missed", rounded((row.in_scope > 0).then_some(row.missed as f64))),
        ("followed", percent(row.follow_through)),
        ("runs", format!("{}{or_more}", row.script_runs)),
        ("failed", failures(row)),
    ]);
    if extras.shows_friction {
        let mean = |mean: Option<f64>| mean.map_or("-".into(), |mean| format!("{mean:.1}"));
        figures.extend([
            ("abandoned", row.abandoned.map_or("-".into(), |count| count.to_string())),
            ("errors", mean(row.tool_errors_per_session)),
            ("stops", mean(row.interruptions_per_session)),
        ]);
    }
    figures.extend([
        ("~tokens", rounded(Some(row.tokens_per_session))),
        ("~a load", rounded(row.tokens_per_load)),
    ]);
    if let Some(dollars) = row.dollars {
        figures.push(("~dollars", format!("{dollars:.2}")));
    }
    figures
}

/// Words the failed runs. A `+` says that the exit codes of some other runs are not known.
fn failures(row: &Use) -> String {
    match row.script_failures {
        None => "unknown".into(),
        Some(failures) if row.script_exits_unknown > 0 => format!("{failures}+"),
        Some(failures) => failures.to_string(),
    }
}

/// Makes a table with a column for each version, and a row for each figure.
pub fn side_by_side(versions: &[Use]) -> Table {
    let mut rows = Vec::<Vec<String>>::new();
    let extras = Extras::of(versions);
    for version in versions {
        for (position, (name, value)) in figures(version, extras).into_iter().enumerate() {
            if position == rows.len() {
                rows.push(vec![name.to_owned()]);
            }
            rows[position].push(value);
        }
    }
    let labels = versions.iter().map(|version| version.group.version_label().unwrap_or_default());
    Table::new(rows).header([""].into_iter().chain(labels))
}
