//! `suggestions`, `gaps` and `report`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use lockmount_accesslog::analysis::Suggestion;
use lockmount_accesslog::outcome::{DURATION, EXIT_CODE};
use lockmount_accesslog::{Log, Report};
use lockmount_store::save;
use serde_json::json;

use super::lift::known_outcome;
use super::log::open;
use super::output::{self, Format};
use super::uses::Scope;
use crate::advice::Advisor;
use crate::error::Refusal;
use crate::home::Home;
use crate::terminal::{self, count, escape};

#[derive(clap::Args)]
struct Choice {
    /// Only these
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Set them aside, until their subject changes or their evidence doubles
    #[arg(long, requires = "ids")]
    dismiss: bool,
    /// Show dismissed ones too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    format: Format,
}

fn undismissed(log: &Log, all: Vec<Suggestion>) -> Result<Vec<Suggestion>> {
    let kept = all
        .into_iter()
        .filter_map(|it| log.is_dismissed(&it).map(|is| (!is).then_some(it)).transpose());
    Ok(kept.collect::<Result<_, _>>()?)
}

impl Choice {
    /// None once they are dismissed.
    fn among(&self, log: &mut Log, mut all: Vec<Suggestion>) -> Result<Option<Vec<Suggestion>>> {
        if let Some(id) = self.ids.iter().find(|id| all.iter().all(|it| it.id != **id)) {
            return Err(Refusal::new(
                format!("there is no `{id}` now"),
                "leave it out to see what there is",
            )
            .into());
        } else if self.ids.is_empty() {
            return if self.all { Ok(all) } else { undismissed(log, all) }.map(Some);
        }
        all.retain(|it| self.ids.contains(&it.id));
        if self.dismiss {
            all.iter().try_for_each(|it| log.dismiss(it))?;
            terminal::say(format_args!("dismissed {}", all.len()));
        }
        Ok((!self.dismiss).then_some(all))
    }

    fn print(&self, all: &[Suggestion], advisor: &Advisor, noun: &str) -> Result<()> {
        if self.format.json {
            let row = |it| {
                let (mut row, patches) = (json!(it), advisor.patches([it]));
                row["patch"] = json!(
                    patches
                        .first()
                        .map(|_| String::from_iter(patches.iter().map(|patch| &*patch.text)))
                );
                row
            };
            return output::json(&Vec::from_iter(all.iter().map(row)));
        }
        for it in all {
            let [subject, evidence, change] = [&it.subject, &it.evidence, &it.change].map(escape);
            output::print(format_args!(
                "{}  {subject}\n  why     {evidence}\n  change  {change}",
                it.id
            ))?;
            if !advisor.patches([it]).is_empty() {
                output::print(format_args!("  patch   lockmount suggestions {} --patch", it.id))?;
            }
            output::print("")?;
        }
        terminal::say(count(all.len(), noun));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Suggestions {
    #[command(flatten)]
    choice: Choice,
    /// Print the changes to sets as one patch for `git apply`
    #[arg(long, conflicts_with_all = ["json", "dismiss"])]
    patch: bool,
}

impl Suggestions {
    pub fn run(self, home: &Home) -> Result<()> {
        let (mut log, advisor) = (open(home)?, Advisor::new(home)?);
        let all = advisor.suggestions(
            &log.all_facts(&self.choice.scope.filter())?,
            &home.config()?.analysis,
            self.choice.scope.end(),
        )?;
        let Some(chosen) = self.choice.among(&mut log, all)? else { return Ok(()) };
        if !self.patch {
            return self.choice.print(&chosen, &advisor, "suggestion");
        }
        let patches = advisor.patches(&chosen);
        // Byte for byte, or it would not apply. It holds only the operator's own sets.
        patches.iter().try_for_each(|patch| {
            output::print(patch.text.strip_suffix('\n').unwrap_or(&patch.text))
        })?;
        match patches.first() {
            Some(patch) => {
                terminal::say(format_args!("run `git apply` in {}", escape(patch.folder.display())))
            }
            None => terminal::say("none of these is a change to a set"),
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Gaps {
    #[command(flatten)]
    choice: Choice,
    /// The outcome that measures friction
    #[arg(long, value_name = "KEY", default_value = DURATION)]
    outcome: String,
}

impl Gaps {
    pub fn run(self, home: &Home) -> Result<()> {
        let (mut log, advisor) = (open(home)?, Advisor::new(home)?);
        let facts = log.all_facts(&self.choice.scope.filter())?;
        let (outcome, settings) = (known_outcome(&self.outcome, &facts)?, home.config()?.analysis);
        if settings.direction(&outcome).is_none() {
            let hint = format!(
                "put `outcomes: {{{outcome}: lower}}`, or `higher`, in the home's config.yaml"
            );
            return Err(Refusal::new(
                format!("which way `{outcome}` is better is not known"),
                hint,
            )
            .into());
        }
        let all = advisor.gaps(&facts, &outcome, &settings, self.choice.scope.end());
        self.choice
            .among(&mut log, all)?
            .map_or(Ok(()), |chosen| self.choice.print(&chosen, &advisor, "gap"))
    }
}

#[derive(clap::Args)]
pub struct WriteReport {
    /// The HTML file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The outcome to judge skills by [default: a recorded one, else duration]
    #[arg(long, value_name = "KEY")]
    outcome: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

impl WriteReport {
    pub fn run(self, home: &Home) -> Result<()> {
        let (log, advisor, settings) = (open(home)?, Advisor::new(home)?, home.config()?.analysis);
        let facts = log.all_facts(&self.scope.filter())?;
        let recorded =
            facts.outcomes().into_iter().filter(|key| ![DURATION, EXIT_CODE].contains(key));
        let usual =
            recorded.min_by_key(|key| settings.direction(key).is_none()).unwrap_or(DURATION);
        let report = Report {
            facts: &facts,
            settings: &settings,
            descriptions: &advisor.descriptions(),
            outcome: &known_outcome(self.outcome.as_deref().unwrap_or(usual), &facts)?,
            suggestions: &undismissed(
                &log,
                advisor.suggestions(&facts, &settings, self.scope.end())?,
            )?,
            gaps: &undismissed(&log, advisor.gaps(&facts, DURATION, &settings, self.scope.end()))?,
            scope: &self.scope.in_words(),
        };
        let file = self.output.display();
        save(&self.output, &report.html()?).with_context(|| format!("cannot write {file}"))?;
        terminal::say(format_args!(
            "wrote {}, on {}",
            escape(file),
            count(facts.sessions(), "session")
        ));
        Ok(())
    }
}
