//! Confines an import's reviewer: `lockmount __review FOLDER HOME COMMAND…`. It reads a stranger's
//! text, and may be a model that obeys it.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, unshare};

use crate::session::namespace::{self, Over};
use crate::session::this_program;
use crate::terminal;

pub const COMMAND: &str = "__review";

/// Neither of a reviewer's two verdicts.
const FAILED: u8 = 125;

pub fn confined(folder: &Path, home: &Path) -> Command {
    let mut command = this_program();
    command.arg(COMMAND).args([folder, home]);
    command
}

pub fn main(folder: &Path, home: &Path, program: &OsString) -> ExitCode {
    let failure = confine(folder, home).err().unwrap_or_else(|| {
        let error = Command::new(program).args(std::env::args_os().skip(5)).exec();
        anyhow::Error::from(error).context(format!("cannot run {}", program.display()))
    });
    crate::logs::start(Some(Default::default()));
    terminal::error(format_args!("{failure:#}"));
    FAILED.into()
}

fn confine(folder: &Path, home: &Path) -> Result<()> {
    namespace::as_only_user()?;
    unshare(CloneFlags::CLONE_NEWNET).context("cannot take the network away")?;
    namespace::read_only(folder).context("cannot make the skill read-only")?;
    Over::Nothing.mount(home)?;
    // Once more, which locks all that in.
    namespace::as_only_user()
}
