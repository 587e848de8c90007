//! `catalog`: what a harness would tell its model.

use std::process::ExitCode;

use anyhow::Result;
use lockmount_lockfile::Activation;
use lockmount_lockfile::catalog::{self, Cut};
use serde_json::json;

use super::lock::LockOptions;
use super::output::{self, Format, Table, success_if};
use crate::home::Home;
use crate::session::{Delivery, warn_of_modes};
use crate::terminal::{self, count};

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
    #[command(flatten)]
    format: Format,
}

impl Catalog {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let session = self.options.resolve(home, Delivery::Described, None)?;
        let (profile, skills) = (&session.profile, &session.admitted.skills);
        warn_of_modes(skills);
        let folder = profile.folders.user()?.into_iter().next().unwrap_or_default();
        // A session's temporary folder has no name yet.
        let extra = session.imports().map(|setup| {
            setup.extra_folder(&std::env::temp_dir().join("lockmount-XXXXXX/view/setup"))
        });
        let folders =
            catalog::Folders { own: folder.to_string_lossy().into(), extra: extra.transpose()? };
        let entries = catalog::list(&profile.catalog, &folders.items(skills));
        let preloaded = |at: usize| {
            if skills[at].activation == Activation::Preload {
                skills[at].version.body_tokens
            } else {
                0
            }
        };
        let all = || skills.iter().zip(&entries).enumerate();
        let total: u64 = all().map(|(at, (_, entry))| entry.tokens + preloaded(at)).sum();

        if self.format.json {
            output::json(&Vec::from_iter(all().map(|(at, (skill, entry))| json!({
                "name": skill.locked.name, "label": skill.locked.label, "digest": skill.locked.digest,
                "activation": skill.activation, "text": entry.text, "cut": entry.cut,
                "tokens": entry.tokens, "preload_tokens": preloaded(at), "changes": skill.served.changes,
                "imported": skill.version.imported,
            }))))?;
        } else if self.text {
            entries
                .iter()
                .flat_map(|entry| entry.text.lines())
                .try_for_each(|line| output::print(terminal::escape(line)))?;
        } else {
            let rows = all().map(|(at, (skill, entry))| {
                let description = terminal::one_line(&skill.version.description);
                let listed = match (entry.cut, skill.activation) {
                    (_, Activation::Manual) => "(not listed)".into(),
                    (Some(Cut::Dropped), _) => "(dropped: over the harness's budget)".into(),
                    (Some(Cut::NameOnly), _) => "(name only: over the harness's budget)".into(),
                    (Some(_), _) => format!("(shortened) {description}"),
                    (None, Activation::NameOnly) => "(name only)".into(),
                    (None, _) if !profile.catalog.entry.contains("{description}") => {
                        "(name only)".into()
                    }
                    (None, _) => description,
                };
                [
                    skill.locked.name.to_string(),
                    skill.activation.to_string(),
                    format!("~{}", entry.tokens + preloaded(at)),
                    listed,
                ]
            });
            Table::new(rows).header(["SKILL", "MODE", "TOKENS", "LISTED"]).fitted().print()?;
            let changes = Vec::from_iter(skills.iter().flat_map(|skill| {
                skill
                    .served
                    .changes
                    .iter()
                    .map(|it| [format!("{}/{}", skill.locked.name, it.path), it.what.clone()])
            }));
            if !changes.is_empty() {
                output::print(format_args!(
                    "\nserved differently from what was signed\n{}",
                    Table::new(changes).indented().render()
                ))?;
            }
        }
        let budget = session.admitted.lock.budget;
        let of = budget.map(|budget| format!(", of a budget of {budget}")).unwrap_or_default();
        let estimate = format!(
            "an estimated {} in every session of {}{of}",
            count(total, "token"),
            profile.id
        );
        let is_over = budget.is_some_and(|budget| total > budget);
        match (is_over, self.check) {
            (true, true) => terminal::error(format_args!("over budget: {estimate}")),
            (true, false) => terminal::warn(format_args!("over budget: {estimate}")),
            (false, _) => terminal::say(terminal::escape(estimate)),
        }
        if self.check && budget.is_none() {
            terminal::warn("no set has a `budget`, so there is nothing to check");
        }
        Ok(success_if(!(is_over && self.check)))
    }
}
