//! `uses`.

use std::collections::HashMap;

use lockmount_accesslog::analysis::{By, GroupColumn, GroupKey, Use};

use super::options::{Format, Scope};
use super::output::{self, Table};
use super::{log, terminal};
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
    /// One or more of skill, version, set, harness, repository, day, or a label's key
    #[arg(long, value_name = "WHAT", value_delimiter = ',', default_value = "skill")]
    by: Vec<String>,
    /// Only skills offered to 30 sessions in the last 30 days, and never loaded in any version
    #[arg(long, conflicts_with = "by")]
    never_loaded: bool,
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
        if self.format.json {
            output::json(&usage.rows)?;
        } else if let Some(first) = usage.rows.first() {
            table(first, &usage.rows).print()?;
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
    let cells = |row: &Use| {
        let group = row.group.columns().iter().filter(is_shown).map(|column| {
            column.key.text().filter(|text| !text.is_empty()).map_or("-".into(), String::from)
        });
        group.chain(figures(row).into_iter().map(|(_, value)| value)).collect::<Vec<_>>()
    };
    let keys = first.group.columns().iter().filter(is_shown).map(|column| column.name.as_str());
    let names = keys.chain(figures(first).into_iter().map(|(name, _)| name));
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

/// Returns the name and the text of each figure of a row.
fn figures(row: &Use) -> Vec<(&'static str, String)> {
    let percent =
        |share: Option<f64>| share.map_or("-".into(), |share| format!("{:.0}%", share * 100.0));
    let rounded = |number: Option<f64>| number.map_or("-".into(), |number| format!("{number:.0}"));
    // A `+` says that there may have been more runs.
    let or_more = if row.runs_unobserved > 0 { "+" } else { "" };
    let mut figures = vec![
        ("offered", row.offered.to_string()),
        ("unobserved", row.unobserved.to_string()),
        ("loaded", row.loaded.to_string()),
        ("inferred", row.evidence.inferred.to_string()),
        ("rate", percent(row.load_rate)),
        ("missed", rounded((row.in_scope > 0).then_some(row.missed as f64))),
        ("followed", percent(row.follow_through)),
        ("runs", format!("{}{or_more}", row.script_runs)),
        ("failed", row.script_failures.to_string()),
        ("~tokens", rounded(Some(row.tokens_per_session))),
        ("~a load", rounded(row.tokens_per_load)),
    ];
    if let Some(dollars) = row.dollars {
        figures.push(("~dollars", format!("{dollars:.2}")));
    }
    figures
}

/// Makes a table with a column for each version, and a row for each figure.
pub fn side_by_side(versions: &[Use]) -> Table {
    let mut rows = Vec::<Vec<String>>::new();
    for version in versions {
        for (position, (name, value)) in figures(version).into_iter().enumerate() {
            if position == rows.len() {
                rows.push(vec![name.to_owned()]);
            }
            rows[position].push(value);
        }
    }
    let labels = versions.iter().map(|version| version.group.version_label().unwrap_or_default());
    Table::new(rows).header([""].into_iter().chain(labels))
}
