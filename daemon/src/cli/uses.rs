//! `uses`, and the options that choose sessions.

use anyhow::{Result, bail};
use lockmount_accesslog::Time;
use lockmount_accesslog::analysis::{By, Facts, Filter, Use, Wanted, never_loaded, uses};
use lockmount_store::{Asked, nearest};

use super::lock::label;
use super::log::{nothing_yet, open};
use super::output::{self, Format, Table};
use crate::age::{moment, rfc_3339};
use crate::error::Refusal;
use crate::home::Home;
use crate::terminal::{self, count};

#[derive(clap::Args)]
pub struct Scope {
    /// Only sessions that started from then on: an age such as 14d, or a date in UTC
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Time>,
    /// Only sessions that started before then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Time>,
    /// Only sessions with this label; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
}

impl Scope {
    pub fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        (filter.since, filter.until, filter.labels) = (self.since, self.until, self.labels.clone());
        filter
    }

    /// Where "the last 14 days" end.
    pub fn end(&self) -> Time {
        self.until.map_or(Time::now(), |until| until.min(Time::now()))
    }

    /// As the end of a sentence.
    pub fn in_words(&self) -> String {
        let times = [("since", self.since), ("before", self.until)];
        let times = times
            .into_iter()
            .filter_map(|(word, time)| Some(format!(", {word} {}", &rfc_3339(time?)[..10])));
        times
            .chain(self.labels.iter().map(|(key, value)| format!(", with {key}={value}")))
            .collect()
    }
}

/// A slip of the keys is an error, and not a skill that nobody used.
pub fn wanted<'a>(text: &'a str, facts: &Facts) -> Result<Wanted<'a>> {
    let Asked { skill, pin } =
        Asked::parse(text, |skill| !facts.origins(Wanted { skill, pin: None }).is_empty());
    if facts.origins(Wanted { skill, pin }).is_empty() {
        let known = facts.skills();
        let hint = match nearest(skill, known.iter().map(|it| it.skill.as_str()))
            .filter(|it| *it != skill)
        {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "`lockmount uses --by version` lists what they were offered".into(),
        };
        bail!(Refusal::new(format!("none of these sessions was offered `{text}`"), hint));
    }
    Ok(Wanted { skill, pin })
}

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
    pub fn run(self, home: &Home) -> Result<()> {
        let (log, settings, mut filter) =
            (open(home)?, home.config()?.analysis, self.scope.filter());
        if self.never_loaded {
            filter.since.get_or_insert(
                filter
                    .until
                    .unwrap_or(Time::now())
                    .days_before(settings.thresholds.never_loaded_days),
            );
        }
        let (facts, by) =
            (log.facts(&filter)?, Vec::from_iter(self.by.iter().map(|word| By::from(word.trim()))));
        for by in by.iter().filter(|_| facts.sessions() > 0) {
            if let By::Label(key) = by
                && !facts.has_label(key)
            {
                let hint = "group by skill, version, set, harness, repository, day, or the key of a --label";
                bail!(Refusal::new(format!("none of these sessions has a label `{key}`"), hint));
            }
        }
        let wanted = self
            .skill
            .as_deref()
            .filter(|_| facts.sessions() > 0)
            .map(|it| wanted(it, &facts))
            .transpose()?;
        let rows = match self.never_loaded {
            true => never_loaded(&facts, &log.facts(&Filter::default())?, wanted, &settings),
            false => uses(&facts, wanted, &by, &settings),
        };
        if self.format.json {
            return output::json(&rows);
        } else if rows.is_empty() && log.facts(&Filter::default())?.sessions() == 0 {
            return nothing_yet();
        } else if rows.is_empty() {
            terminal::say(format_args!("no skill fits, in {}", count(facts.sessions(), "session")));
            return Ok(());
        }
        // An origin tells two skills of one name apart, and is too long to show otherwise.
        let is_shared = |one: &Use| {
            rows.iter().any(|it| {
                it.text("skill") == one.text("skill") && it.text("origin") != one.text("origin")
            })
        };
        let has_twins = rows.len() < 2000 && rows.iter().any(is_shared);
        let keys = Vec::from_iter(
            rows[0].group.keys().filter(|key| *key != "digest" && (has_twins || *key != "origin")),
        );
        let header = keys
            .iter()
            .map(|key| key.to_uppercase())
            .chain(figures(&rows[0]).into_iter().map(|it| it.0.to_uppercase()));
        let cells = |row: &Use| {
            let names = keys.iter().map(|key| {
                Some(row.text(key)).filter(|it| !it.is_empty()).unwrap_or("-").to_owned()
            });
            Vec::from_iter(names.chain(figures(row).into_iter().map(|it| it.1)))
        };
        Table::new(rows.iter().map(cells)).header(header).print()
    }
}

fn figures(row: &Use) -> Vec<(&'static str, String)> {
    let percent = |share: Option<f64>| share.map_or("-".into(), |it| format!("{:.0}%", it * 100.0));
    let whole = |number: Option<f64>| number.map_or("-".into(), |it| format!("{it:.0}"));
    let mut all = vec![
        ("offered", row.offered.to_string()),
        ("unobserved", row.unobserved.to_string()),
        ("loaded", row.loaded.to_string()),
        ("inferred", row.evidence["inferred"].to_string()),
        ("rate", percent(row.load_rate)),
        ("missed", whole((row.in_scope > 0).then_some(row.missed as f64))),
        ("followed", percent(row.follow_through)),
        // A `+` says that there may have been more.
        ("runs", format!("{}{}", row.script_runs, if row.runs_unobserved > 0 { "+" } else { "" })),
        ("failed", row.script_failures.to_string()),
        ("~tokens", whole(Some(row.tokens_per_session))),
        ("~a load", whole(row.tokens_per_load)),
    ];
    all.extend(row.dollars.map(|dollars| ("~dollars", format!("{dollars:.2}"))));
    all
}

/// A column for each version.
pub fn side_by_side(versions: &[Use]) -> Table {
    let columns = Vec::from_iter(versions.iter().map(figures));
    let row = |at: usize| {
        Vec::from_iter(
            [columns[0][at].0.to_owned()]
                .into_iter()
                .chain(columns.iter().map(|it| it[at].1.clone())),
        )
    };
    Table::new((0..columns[0].len()).map(row))
        .header([""].into_iter().chain(versions.iter().map(|it| it.text("label"))))
}
