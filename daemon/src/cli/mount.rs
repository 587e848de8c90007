//! `mount` and `unmount`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use lockmount_accesslog::SessionId;
use lockmount_sandbox::sys;
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout, setsid};
use serde_json::json;

use super::options::{Format, SessionOptions, TaskOption};
use super::output::{self, success_if};
use super::{remotes, summary, terminal};
use crate::error::{Result, ResultExt};
use crate::home::{Context, Home, env};
use crate::ops::sessions::{self, Stage};
use crate::session::{Kind, MountSpec, Ready, Spec, this_program};
use crate::text::count;

#[derive(clap::Args)]
pub struct Mount {
    #[command(flatten)]
    options: SessionOptions,
    #[command(flatten)]
    task: TaskOption,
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
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        if self.background && env::text(env::DETACHED).is_none() {
            return start_in_background();
        }
        // A pipe or a file lock of the caller's would otherwise be held for as long as the mount.
        // They are closed only once it is ready, since the lock may be read from one of them.
        let mut inherited = self.background.then(sys::take_all_inherited);
        let ship_to = self.options.ship_to()?;
        let mount = MountSpec { folder: self.folder.clone().into(), allow_other: self.allow_other };
        let options = self.task.move_into(self.options.options()?);
        let spec = Spec { options, kind: Kind::Mount(mount) };
        let finished = sessions::run(cx, &spec, ship_to.as_ref(), |stage| match stage {
            Stage::Ready(ready) => {
                inherited.take();
                self.announce(&cx.home, &ready);
            }
            Stage::Ended(report) if !self.background => summary::say(report),
            Stage::Ended(_) => {}
        })?;

        if let Some(Ok(shipment)) = finished.shipment.as_ref().filter(|_| !self.background) {
            remotes::say_shipped(shipment);
        }
        let messages = messages_file(&cx.home, &finished.report.session);
        if fs::metadata(&messages).is_ok_and(|found| found.len() == 0) {
            fs::remove_file(&messages)?;
        }
        let is_shipped = finished.shipment.is_none_or(|shipment| shipment.is_ok());
        Ok(success_if(!finished.report.abnormal && is_shipped))
    }

    /// Tells the user, the parent process and systemd that the mount can be read.
    fn announce(&self, home: &Home, ready: &Ready) {
        let folder = ready.folder.to_string_lossy();
        terminal::say(format_args!("lockmount: {} at {folder}", count(ready.skills, "skill")));
        // Nobody may be listening, and the mount must not depend on that.
        let _ = if self.format.json {
            let pid = std::process::id();
            output::json_line(&json!({"session": ready.session, "folder": folder, "pid": pid}))
        } else {
            output::line(&ready.session)
        };
        // A daemon must not keep the folder that it was started in from being unmounted.
        let _ = std::env::set_current_dir("/");
        if self.background
            && let Err(error) = leave_terminal(&messages_file(home, &ready.session))
        {
            terminal::warn(format_args!("cannot leave the terminal: {error}"));
        }
        if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
            terminal::warn(format_args!("cannot tell systemd that the mount is ready: {error}"));
        }
    }
}

/// Returns the file to which a mount in the background writes its messages.
fn messages_file(home: &Home, session: &SessionId) -> PathBuf {
    home.path().join(format!("sessions/{session}.log"))
}

/// Runs the same command line in a child, and returns once that has closed its standard output,
/// which it does when it is ready or when it fails.
fn start_in_background() -> Result<ExitCode> {
    let mut child = this_program()
        .args(std::env::args_os().skip(1))
        .env(env::DETACHED, "1")
        .envs(env::secrets())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start a process")?;
    let mut printed = String::new();
    if let Some(mut stdout) = child.stdout.take() {
        stdout.read_to_string(&mut printed)?;
    }
    if printed.is_empty() {
        child.wait()?;
        return Ok(ExitCode::FAILURE);
    }
    output::escaped(printed.trim_end())?;
    Ok(ExitCode::SUCCESS)
}

fn leave_terminal(messages: &Path) -> io::Result<()> {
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
    pub fn run(self, cx: &Context) -> Result<()> {
        sessions::unmount(cx, &self.folder, self.force)
    }
}
