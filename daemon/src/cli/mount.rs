//! `mount` and `unmount`.

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout, setsid};
use serde_json::json;

use super::lock::SessionOptions;
use super::output::{self, Format};
use super::summary;
use crate::home::Home;
use crate::session::mount::{Mounted, unmount};
use crate::session::{Delivery, this_program};
use crate::terminal::{self, count, escape};
use crate::{secrets, sys};

/// Set for the process that `--background` leaves running.
const DETACHED: &str = "LOCKMOUNT_DETACHED";

#[derive(clap::Args)]
pub struct Mount {
    #[command(flatten)]
    options: SessionOptions,
    /// Return once a read would succeed, and serve on
    #[arg(long)]
    background: bool,
    /// Let other users read the mount
    #[arg(long)]
    allow_other: bool,
    #[command(flatten)]
    format: Format,
    /// Where the skills show; it is made if it is missing
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Mount {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let is_detached = self.background && env::var_os(DETACHED).is_some();
        if self.background && !is_detached {
            return start_detached();
        }
        // A pipe or a file's lock of the caller's would be held for as long as the mount.
        let inherited = is_detached.then(sys::inherited);
        let destination = self.options.destination()?;
        let session = self.options.session(home, Delivery::Mount)?;
        let mounted = Mounted::start(&session, &self.folder, self.allow_other)?;
        drop(inherited);

        let (folder, skills) = (mounted.folder.display(), session.admitted.skills.len());
        terminal::say(format_args!("lockmount: {} at {}", count(skills, "skill"), escape(&folder)));
        // Nobody may be listening, and the mount must not depend on that.
        let _ = match self.format.json {
            true => output::json_line(&json!({
                "session": session.id,
                "folder": folder.to_string(),
                "pid": std::process::id(),
            })),
            false => output::print(&session.id),
        };
        let messages = home.path().join(format!("sessions/{}.log", session.id));
        if is_detached && let Err(error) = detach(&messages) {
            terminal::warn(format_args!("cannot leave the terminal: {error}"));
        }
        if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
            terminal::warn(format_args!("cannot tell systemd that the mount is ready: {error}"));
        }
        let mut code = ExitCode::SUCCESS;
        mounted.serve(&session, |ended| {
            let is_normal = !ended.abnormal;
            summary::at_end(ended, is_detached);
            let failure = super::fleet::ship_now(home, destination.as_ref(), is_detached);
            code = output::success_if(is_normal && failure.is_none());
            failure
        })?;
        if fs::metadata(&messages).is_ok_and(|found| found.len() == 0) {
            fs::remove_file(&messages)?;
        }
        Ok(code)
    }
}

/// The child closes its standard output once it is ready, or by failing.
fn start_detached() -> Result<ExitCode> {
    let mut command = this_program();
    command.args(env::args_os().skip(1)).env(DETACHED, "1").stdout(Stdio::piped());
    secrets::pass_on(&mut command);
    let mut child = command.spawn().context("cannot start a process")?;
    let mut ready = String::new();
    child.stdout.take().context("there is no pipe")?.read_to_string(&mut ready)?;
    if ready.is_empty() {
        child.wait()?;
        return Ok(ExitCode::FAILURE);
    }
    output::print(ready.trim_end())?;
    Ok(ExitCode::SUCCESS)
}

fn detach(messages: &std::path::Path) -> Result<()> {
    let _ = nix::sys::prctl::set_name(c"lockmount");
    let null = File::options().read(true).write(true).open("/dev/null")?;
    setsid()?;
    let messages = File::options().append(true).create(true).mode(0o600).open(messages);
    dup2_stderr(messages.or_else(|_| null.try_clone())?)?;
    dup2_stdin(&null)?;
    Ok(dup2_stdout(&null)?)
}

#[derive(clap::Args)]
pub struct Unmount {
    /// Unmount even while files are open; their reads then fail
    #[arg(long)]
    force: bool,
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Unmount {
    pub fn run(self, home: &Home) -> Result<()> {
        unmount(home, &self.folder, self.force)
    }
}
