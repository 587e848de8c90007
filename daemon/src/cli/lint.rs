//! `lint`.

use std::path::PathBuf;
use std::process::ExitCode;

use console::style;
use lockmount_skill::lint::{Finding, Report, Severity, sarif};

use super::options::Format;
use super::output::{self, Table, success_if};
use super::terminal::{self, escape};
use crate::error::Result;
use crate::home::Context;
use crate::ops::lint;
use crate::text::count;

#[derive(clap::Args)]
pub struct Lint {
    /// A skill, or a folder with skills at any depth
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also find what this harness would skip or cut
    #[arg(long, value_name = "ID")]
    harness: Option<String>,
    /// Also find paths that this repository does not have
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = ".")]
    workspace: Option<PathBuf>,
    /// Take the `policy` from this file, and not from the home's config.yaml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Print SARIF
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
    #[command(flatten)]
    format: Format,
}

impl Lint {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let Self { paths, harness, workspace, config, .. } = self;
        let report = lint::lint(cx, &lint::Lint { paths, harness, workspace, config })?;
        if self.sarif {
            output::json(&sarif::of(&report.findings))?;
        } else if self.format.json {
            output::json(&report.findings)?;
        } else {
            print_report(&report)?;
        }
        let of =
            |severity| report.findings.iter().filter(|found| found.severity == severity).count();
        let errors = of(Severity::Error);
        let warnings = of(Severity::Warning);
        terminal::say(format_args!(
            "{}: {}, {}",
            count(report.skills.len(), "skill"),
            count(errors, "error"),
            count(warnings, "warning")
        ));
        Ok(success_if(errors == 0 && !(self.strict && warnings > 0)))
    }
}

fn print_report(report: &Report) -> Result<()> {
    // Each skill's cost is a finding too, and goes in the table.
    for finding in report.findings.iter().filter(|finding| !finding.is_cost()) {
        output::escaped(describe(finding))?;
    }
    if report.skills.is_empty() {
        return Ok(());
    }
    Table::new(report.skills.iter().map(|skill| [skill.name.as_str(), &skill.cost.message])).print()
}

/// Describes a finding in a few escaped lines, of which the last is empty.
pub fn describe(finding: &Finding) -> String {
    let Finding { code, severity, file, line, message, snippet, .. } = finding;
    let label = match severity {
        Severity::Error => style(format!("error[{code}]:")).red(),
        Severity::Warning => style(format!("warning[{code}]:")).yellow(),
        Severity::Note => style(format!("note[{code}]:")),
    };
    let mut text = format!("{} {}\n  --> {}:{line}\n", label.bold(), escape(message), escape(file));
    if !snippet.is_empty() {
        text += &format!("   | {}\n", escape(snippet));
    }
    text
}
