//! `catalog`.

use std::process::ExitCode;

use lockmount_lockfile::catalog::Cut;
use lockmount_lockfile::router::{MAX_UNROUTED_SKILLS, Setting};
use lockmount_skill::Activation;

use super::options::{Format, LockOptions};
use super::output::{self, Table, success_if};
use super::terminal;
use crate::error::Result;
use crate::home::Context;
use crate::ops::locks::{self, CatalogEntry};
use crate::ops::routing::{self, Explanation, Offered, Reason};
use crate::session::Task;
use crate::text::{count, one_line};

#[derive(clap::Args)]
pub struct Catalog {
    #[command(flatten)]
    options: LockOptions,
    /// Fail if the tokens of every session are more than a set's `budget`
    #[arg(long)]
    check: bool,
    /// Print the entries as the harness would send them
    #[arg(long, conflicts_with = "json")]
    text: bool,
    /// Show which skills the router would describe for this task, and why
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["check", "text"])]
    task: Option<Task>,
    #[command(flatten)]
    format: Format,
}

impl Catalog {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        if let Some(task) = &self.task {
            let harness = self.options.harness.as_deref();
            let explanation = routing::explain(cx, &self.options.selection(), harness, task)?;
            print_explanation(&explanation, self.format.json)?;
            return Ok(ExitCode::SUCCESS);
        }
        let catalog =
            locks::catalog(cx, &self.options.selection(), self.options.harness.as_deref())?;
        if self.format.json {
            output::json(&catalog.entries)?;
        } else if self.text {
            catalog
                .entries
                .iter()
                .flat_map(|entry| entry.text.lines())
                .try_for_each(output::line)?;
        } else {
            print_table(&catalog)?;
        }

        let tokens = count(catalog.tokens(), "token");
        let mut estimate = format!("an estimated {tokens} in every session of {}", catalog.harness);
        if let Some(budget) = catalog.budget {
            estimate += &format!(", of a budget of {budget}");
        }
        match (catalog.is_over_budget(), self.check) {
            (true, true) => terminal::error(format_args!("over budget: {estimate}")),
            (true, false) => terminal::warn(format_args!("over budget: {estimate}")),
            (false, _) => terminal::say(estimate),
        }
        if self.check && catalog.budget.is_none() {
            terminal::warn("no set has a `budget`, so there is nothing to check");
        }
        Ok(success_if(!(self.check && catalog.is_over_budget())))
    }
}

fn print_table(catalog: &locks::Catalog) -> Result<()> {
    let rows = catalog.entries.iter().map(|entry| {
        [
            entry.name.to_string(),
            entry.activation.to_string(),
            format!("~{}", entry.tokens + entry.preload_tokens),
            as_listed(entry, catalog.lists_descriptions),
        ]
    });
    Table::new(rows).header(["SKILL", "MODE", "TOKENS", "LISTED"]).fitted().print()?;

    let mut changes = Vec::new();
    for entry in &catalog.entries {
        for change in &entry.changes {
            changes.push([format!("{}/{}", entry.name, change.path), change.what.clone()]);
        }
    }
    if changes.is_empty() {
        return Ok(());
    }
    output::section("served differently from what was signed", Table::new(changes))
}

/// Says what the model sees of a skill.
fn as_listed(entry: &CatalogEntry, lists_descriptions: bool) -> String {
    if let Some(reason) = &entry.unlisted {
        return format!("(not listed, since {reason})");
    }
    match (entry.cut, entry.activation) {
        (_, Activation::Manual) => "(not listed)".into(),
        (Some(Cut::Dropped), _) => "(dropped: over the harness's budget)".into(),
        (Some(Cut::NameOnly), _) => "(name only: over the harness's budget)".into(),
        (Some(Cut::Shortened), _) => format!("(shortened) {}", one_line(&entry.description)),
        (None, Activation::NameOnly) => "(name only)".into(),
        (None, _) if !lists_descriptions => "(name only)".into(),
        (None, _) => one_line(&entry.description),
    }
}

fn print_explanation(explanation: &Explanation, as_json: bool) -> Result<()> {
    let offered = &explanation.offered;
    if as_json {
        output::json(offered)?;
    } else if !offered.is_empty() {
        let rows = offered.iter().map(|skill| {
            let rank = skill.rank.map(|rank| rank.to_string()).unwrap_or_default();
            [rank, skill.name.to_string(), format!("~{}", skill.tokens), why_offered(skill)]
        });
        Table::new(rows).header(["RANK", "SKILL", "TOKENS", "WHY"]).fitted().print()?;
    }
    if offered.iter().all(|skill| skill.rank.is_none()) {
        terminal::say("no skill that the router chooses from has a word of this task");
        return Ok(());
    }
    let routed = format!("{} more by name alone", explanation.withheld);
    terminal::say(match explanation.setting {
        _ if !explanation.applies => format!(
            "sessions describe every skill, since the router takes only a lock of over {MAX_UNROUTED_SKILLS}"
        ),
        Some(Setting::On) => format!("sessions describe these skills, and list {routed}"),
        Some(setting) => {
            format!("sessions describe every skill, since a set has `router: {setting}`")
        }
        None => format!(
            "once the router has taken over, sessions describe these skills, and list {routed}"
        ),
    });
    Ok(())
}

fn why_offered(skill: &Offered) -> String {
    match (skill.reason, &skill.base_of) {
        (Reason::Ranked, _) => {
            let places =
                [("name or description", &skill.words_in_summary), ("body", &skill.words_in_body)];
            let matched = places.iter().filter(|(_, words)| !words.is_empty());
            let parts = matched.map(|(place, words)| format!("{place}: {}", words.join(", ")));
            parts.collect::<Vec<_>>().join("; ")
        }
        (Reason::Base, Some(extension)) => format!("the base of {extension}"),
        (Reason::Base, None) => "the base of a skill that is always described".into(),
        (Reason::Required, _) => "required".into(),
        (Reason::Preloaded, _) => "preloaded".into(),
        (Reason::Repository, _) => "the repository's own".into(),
    }
}
