//! `run`, `attach` and `refresh`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use lockmount_accesslog::SessionId;

use super::options::{Format, SessionOptions, TaskOption};
use super::output::{self, Table};
use super::{remotes, summary, terminal};
use crate::error::Result;
use crate::home::Context;
use crate::ops::sessions::{self, Stage, SwapKind};
use crate::session::{self, CommandSpec, Kind, Spec};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    options: SessionOptions,
    #[command(flatten)]
    task: TaskOption,
    /// Keep your own skills beside those of the set, the folder or the lock, which win a name
    #[arg(long)]
    own: bool,
    /// Take this for the harness's user folder, where its skills are; may be repeated
    #[arg(long, value_name = "DIR")]
    at: Vec<PathBuf>,
    /// Record by hooks alone, with no namespace and no FUSE, so that sudo and podman work
    #[arg(long)]
    no_mount: bool,
    /// Let root keep all its powers, such as low ports; it can then unmount and reach the home
    #[arg(long)]
    privileged: bool,
    /// Install no hook in the harness; the loads of some then go unobserved
    #[arg(long)]
    no_hooks: bool,
    /// Print no notes, and no summary at the end
    #[arg(short, long)]
    pub quiet: bool,
    /// The command and its arguments, after `--`
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let ship_to = self.options.ship_to()?;
        let command = CommandSpec {
            command: self.command,
            at: self.at.into_iter().map(OsString::from).collect(),
            own: self.own,
            no_mount: self.no_mount,
            privileged: self.privileged,
            no_hooks: self.no_hooks,
            is_sandboxed: false,
        };
        let options = self.task.move_into(self.options.options()?);
        let spec = Spec { options, kind: Kind::Command(command) };
        sessions::execute_if_no_session(cx, &spec)?;
        if let Kind::Command(command) = &spec.kind
            && !self.quiet
            && !command.no_mount
        {
            super::trust::ask_before_start(cx, spec.options.harness.as_deref(), &command.command)?;
        }
        let finished = sessions::run(cx, &spec, ship_to.as_ref(), |stage| match stage {
            Stage::Ended(report) if !self.quiet => summary::say(report),
            Stage::Ended(_) | Stage::Ready(_) => {}
        })?;
        if let Some(Ok(shipment)) = finished.shipment.filter(|_| !self.quiet) {
            remotes::say_shipped(&shipment);
        }
        Ok(finished.report.exit.map_or(ExitCode::SUCCESS, session::end_as))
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
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        Ok(session::end_as(sessions::attach(cx, &self.folder, &self.command)?))
    }
}

#[derive(clap::Args)]
pub struct Refresh {
    session: SessionId,
    #[command(flatten)]
    format: Format,
}

impl Refresh {
    pub fn run(self, cx: &Context) -> Result<()> {
        let swaps = sessions::refresh(cx, &self.session)?;
        if self.format.json {
            return output::json(&swaps);
        }
        if swaps.is_empty() {
            terminal::say(format_args!("session {} has the same skills as before", self.session));
            return Ok(());
        }
        let rows = swaps.iter().map(|swap| {
            let change = match swap.change {
                SwapKind::Removed => "removed",
                SwapKind::Added => "added",
            };
            [change.to_owned(), swap.name.to_string(), swap.digest.short()]
        });
        Table::new(rows).print()
    }
}
