//! `doctor`, and what a package installs.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::output::{self, Format, success_if};
use crate::doctor::{self, Check, Verdict};
use crate::home::Home;
use crate::terminal::escape;

#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    format: Format,
}

impl Doctor {
    pub fn run(self, home: Result<Home>) -> Result<ExitCode> {
        let checks = doctor::examine(home);
        if self.format.json {
            output::json(&checks)?;
        }
        for Check { check, verdict, detail, remedy } in checks.iter().filter(|_| !self.format.json)
        {
            output::print(escape(format_args!("{:8} {check:13} {detail}", verdict.to_string())))?;
            remedy
                .iter()
                .try_for_each(|it| output::print(escape(format_args!("{:22} hint: {it}", ""))))?;
        }
        Ok(success_if(checks.iter().all(|it| it.verdict != Verdict::Failed)))
    }
}

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut all: clap::Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut all, "lockmount", &mut script);
        output::print(String::from_utf8(script)?.trim_end())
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
