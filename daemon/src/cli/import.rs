//! `import`.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use lockmount_store::fetch::Place;
use lockmount_store::import::{self, Check, Context, Imported, Verdict, Wanted};
use lockmount_store::skill::Route;
use lockmount_store::{Note, State, Version};

use super::decide::settle;
use super::output::{self, Format, success_if, with_progress};
use crate::home::{self, Home};
use crate::terminal::{self, count, escape};
use crate::{config, review, sets};

#[derive(clap::Args)]
pub struct Import {
    /// OWNER/REPO, a git URL, a folder, a zip, or a skills-lock.json, .skill-lock.json or apm.lock.yaml
    source: String,
    /// A branch, tag or commit [default: the default branch]
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<String>,
    /// Only the skills under this folder of it
    #[arg(long, value_name = "DIR")]
    path: Option<String>,
    /// Only this skill; may be repeated
    #[arg(long = "skill", value_name = "NAME")]
    skills: Vec<String>,
    /// A set that it must fit; may be repeated [default: all in the home]
    #[arg(long = "set", value_name = "NAME|FILE")]
    sets: Vec<OsString>,
    /// Run the checks, and store and mirror nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

impl Import {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let (mut store, policy, mut refused) = (home.store()?, home.config()?.policy, Vec::new());
        let wanted = Vec::from_iter(
            self.wanted()?
                .into_iter()
                .filter_map(|it| it.map_err(|why| refused.push(why.to_string())).ok()),
        );
        let neighbours = sets::neighbours(home, &store, &self.sets)?;
        let report = with_progress("checking", |progress| {
            let confined = &|folder: &Path| review::confined(folder, home.path());
            store.import(
                &wanted,
                &Context {
                    policy: &policy,
                    neighbours: &neighbours,
                    actor: &home::actor(),
                    dry_run: self.dry_run,
                    confined,
                    progress,
                },
            )
        })?;
        if self.format.json {
            output::json(&report.imported)?;
        } else {
            report.imported.iter().try_for_each(|it| self.print(it))?;
        }
        refused.extend(report.refused);
        report.warnings.iter().for_each(terminal::warn);
        refused.iter().for_each(terminal::error);
        let number = |state| report.imported.iter().filter(|it| it.version.state == state).count();
        let (all, verb) = (
            count(report.imported.len(), "skill"),
            if self.dry_run { "would import" } else { "imported" },
        );
        let (allowed, candidates, held) =
            (number(State::Allowed), number(State::Candidate), number(State::Held));
        if !report.imported.is_empty() || refused.is_empty() {
            terminal::say(format_args!(
                "{verb} {all}: {allowed} allowed, {}, {held} held",
                count(candidates, "candidate")
            ));
        }
        if candidates + held > 0 && !self.dry_run {
            terminal::hint(
                "`lockmount checkout SKILL DIR` writes one out to read, and `lockmount allow SKILL` lets it be served",
            );
        }
        let is_fine = |it: &Imported| {
            matches!(it.version.state, State::Allowed | State::Candidate)
                && it.intake.checks.iter().all(|it| it.verdict != Verdict::Hold)
        };
        let is_settled = self.dry_run || report.imported.is_empty() || settle(home)?;
        Ok(success_if(is_settled && refused.is_empty() && report.imported.iter().all(is_fine)))
    }

    fn wanted(&self) -> Result<Vec<lockmount_store::Result<Wanted>>> {
        let file = Path::new(&self.source);
        if !import::is_lock(file) {
            let place = Place::parse(
                &self.source,
                self.reference.as_deref(),
                self.path.as_deref(),
                Path::new(""),
            )?;
            return Ok(vec![Ok(Wanted::at(place, self.skills.clone()))]);
        }
        ensure!(
            self.reference.is_none() && self.path.is_none(),
            "a lock has its own refs and paths; choose among its skills with --skill"
        );
        let all =
            import::read_lock(&config::decoded(file)?, file.parent().unwrap_or(file), &self.skills);
        Ok(all.map_err(|problem| Note::at(file, problem))?)
    }

    fn print(&self, Imported { version, intake, updates, diff, .. }: &Imported) -> Result<()> {
        let Version { name, label, digest, origin, state, .. } = version;
        let title = Vec::from_iter(
            [name.as_str(), label, &digest.short()].into_iter().filter(|it| !it.is_empty()),
        )
        .join(" ");
        output::print(escape(format_args!("{title} from {origin}")))?;
        print_checks(&intake.checks)?;
        if let Some((label, diff)) = updates.as_ref().zip(diff.as_ref()) {
            output::print(escape(format_args!(
                "  changes since {label}, the last allowed version:"
            )))?;
            diff.lines().try_for_each(|line| {
                output::print(format_args!("    {}", escape(line.replace('\t', "    "))))
            })?;
        }
        if !version.disarmed().is_empty() {
            output::print(format_args!("  served without: {}", Route::list(&version.disarmed())))?;
        }
        let verb = if self.dry_run { "would be" } else { "is" };
        let why =
            if intake.state == *state { "" } else { ", as it was before; by itself it would be " };
        let fresh = if why.is_empty() { String::new() } else { intake.state.to_string() };
        output::print(format_args!(
            "  it {verb} {state}{why}{fresh}: {}\n",
            escape(&intake.decision)
        ))
    }
}

pub fn print_checks(checks: &[Check]) -> Result<()> {
    let width = checks.iter().map(|it| it.check.len()).max().unwrap_or(0);
    for Check { check, verdict, why, findings, .. } in checks {
        output::print(escape(format_args!("  {:7}  {check:width$}  {why}", verdict.to_string())))?;
        findings.iter().try_for_each(|finding| {
            output::print(escape(format_args!("  {:7}  {:width$}    {finding}", "", "")))
        })?;
    }
    Ok(())
}
