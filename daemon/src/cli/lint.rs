//! `lint`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use console::style;
use lockmount_store::lint::{self, Finding, Rules, Severity, sarif};

use super::output::{self, Format, Table, or_blank, success_if};
use crate::config;
use crate::harness::Profile;
use crate::home::Home;
use crate::terminal::{self, count, escape};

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
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let policy =
            self.config.as_deref().map_or_else(|| Ok(home.config()?.policy), config::policy_in)?;
        let profile = self.harness.map(|id| Profile::find(home, Some(&id), None)).transpose()?;
        if let Some(folder) = &self.workspace {
            ensure!(folder.is_dir(), "the workspace {} is not a folder", folder.display());
        }
        let mut rules = Rules::default();
        rules.allowed_tools = policy.allowed_tools.as_deref();
        (rules.workspace, rules.harness) =
            (self.workspace.as_deref(), profile.as_ref().map(Profile::for_lint));
        let lint::Report { skills, mut findings, .. } =
            lint::folders(&self.paths, home.path(), rules)?;
        findings.extend(profile.iter().flat_map(|profile| profile.cuts(&skills)));
        findings.sort_by(|a, b| (&a.file, a.line, a.severity).cmp(&(&b.file, b.line, b.severity)));

        if self.sarif {
            output::json(&sarif::of(&findings))?;
        } else if self.format.json {
            output::json(&findings)?;
        } else {
            findings
                .iter()
                .filter(|it| it.code != "tokens")
                .try_for_each(|it| output::print(described(it)))?;
            if !skills.is_empty() {
                Table::new(skills.iter().map(|it| [it.name.as_str(), &it.cost.message])).print()?;
            }
        }
        let [errors, warnings] = [Severity::Error, Severity::Warning]
            .map(|kind| findings.iter().filter(|it| it.severity == kind).count());
        terminal::say(format_args!(
            "{}: {}, {}",
            count(skills.len(), "skill"),
            count(errors, "error"),
            count(warnings, "warning")
        ));
        Ok(success_if(errors == 0 && !(self.strict && warnings > 0)))
    }
}

/// Escaped, and with an empty line after it.
pub fn described(Finding { code, severity, file, line, message, snippet, .. }: &Finding) -> String {
    let label = match severity {
        Severity::Error => style(format!("error[{code}]:")).red(),
        Severity::Warning => style(format!("warning[{code}]:")).yellow(),
        Severity::Note => style(format!("note[{code}]:")),
    };
    let snippet = or_blank((!snippet.is_empty()).then(|| format!("   | {}\n", escape(snippet))));
    format!("{} {}\n  --> {}:{line}\n{snippet}", label.bold(), escape(message), escape(file))
}
