use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::lock::SessionOptions;
use super::summary;
use crate::home::Home;
use crate::session;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    options: SessionOptions,
    /// Show the skills here instead of in the harness's user folder; may be repeated
    #[arg(long, value_name = "DIR")]
    at: Vec<PathBuf>,
    /// Let root keep all its powers, such as low ports; it can then unmount and reach the home
    #[arg(long)]
    privileged: bool,
    /// Install no hook in the harness; the loads of some then go unobserved
    #[arg(long)]
    no_hooks: bool,
    /// Print no notes, and no summary at the end
    #[arg(short, long)]
    quiet: bool,
    /// The command and its arguments, after `--`
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let Self { options, at, privileged, no_hooks, quiet, command } = self;
        let destination = options.destination()?;
        let crew = session::run::Crew::fork(home.path())?;
        let session = options.session(home, session::Delivery::Run(&command))?;
        let run = session::run::Run { command, at, privileged, hooks: !no_hooks, quiet };
        let (status, ended) = run.run(&session, crew)?;
        // It holds only memory, which the exit frees faster.
        std::mem::forget(session);
        summary::at_end(ended, quiet);
        super::fleet::ship_now(home, destination.as_ref(), quiet);
        Ok(session::end_as(status))
    }
}

#[derive(clap::Args)]
pub struct Attach {
    /// A folder at which `lockmount mount --harness ID --allow-other` serves
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The harness and its arguments, after `--`
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Attach {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        Ok(session::end_as(session::attach::run(home, &self.folder, self.command)?))
    }
}
