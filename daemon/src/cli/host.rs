//! `doctor`, and what a package installs.

use std::path::PathBuf;
use std::process::ExitCode;

use super::options::Format;
use super::output::{self, success_if};
use crate::error::{Result, ResultExt};
use crate::home::Home;
use crate::ops::doctor::{Check, Verdict, doctor};

#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    format: Format,
}

impl Doctor {
    pub fn run(self, home: Result<Home>) -> Result<ExitCode> {
        let checks = doctor(home);
        if self.format.json {
            output::json(&checks)?;
        } else {
            checks.iter().try_for_each(print_check)?;
        }
        Ok(success_if(checks.iter().all(|check| check.verdict != Verdict::Failed)))
    }
}

fn print_check(Check { check, verdict, detail, remedy }: &Check) -> Result<()> {
    output::line(format_args!("{:8} {check:13} {detail}", verdict.to_string()))?;
    if let Some(remedy) = remedy {
        output::line(format_args!("{:22} hint: {remedy}", ""))?;
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut all: clap::Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut all, "lockmount", &mut script);
        output::escaped(String::from_utf8_lossy(&script).trim_end())
    }
}

#[derive(clap::Args)]
pub struct Manpages {
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Manpages {
    pub fn run(self, all: clap::Command) -> Result<()> {
        let written = std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(all, &self.folder));
        written.with_context(|| format!("cannot write in {}", self.folder.display()))
    }
}
