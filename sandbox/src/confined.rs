//! Runs one program with a fixed environment, a time limit and, if asked for, namespaces.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use wait_timeout::ChildExt;

use crate::namespace::{OwnIdMaps, USER_AND_MOUNTS};
use crate::{Error, Result, mounts, sys};

/// A program to run, and all that it is given.
#[derive(Clone, Debug)]
pub struct Spec {
    /// The program. A bare name is looked up on the `PATH` of `environment`.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// Its whole environment. Nothing is inherited.
    pub environment: Vec<(OsString, OsString)>,
    /// Its working directory.
    pub directory: PathBuf,
    /// The file that it reads as standard input.
    pub stdin: PathBuf,
    /// The file that is created for its standard output.
    pub stdout: PathBuf,
    /// The file that is created for its standard error.
    pub stderr: PathBuf,
    /// How long it may run.
    pub timeout: Duration,
    /// What it is kept from. With `None`, it can reach all that its user can.
    pub isolation: Option<Isolation>,
}

/// Takes the network from a program, and some folders. It cannot undo any of this, even as root.
#[derive(Clone, Debug, Default)]
pub struct Isolation {
    /// Folders in which it can neither write nor execute.
    pub read_only: Vec<PathBuf>,
    /// Folders that it sees as empty.
    pub hidden: Vec<PathBuf>,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It exited with this code.
    Exited(i32),
    /// A signal ended it.
    Signaled(ExitStatus),
    /// It was killed at its timeout.
    TimedOut,
}

/// Runs a program to its end, and then kills whatever is left in its process group.
///
/// If the program cannot be isolated as `spec` asks, it is not run.
pub fn run(spec: &Spec) -> Result<Outcome> {
    let mut command = Command::new(&spec.program);
    command
        .args(&spec.arguments)
        .env_clear()
        .envs(spec.environment.iter().cloned())
        .current_dir(&spec.directory)
        .process_group(0)
        .stdin(File::open(&spec.stdin)?)
        .stdout(File::create(&spec.stdout)?)
        .stderr(File::create(&spec.stderr)?);
    let spawned = match &spec.isolation {
        Some(isolation) => sys::spawn_isolated(command, PreparedIsolation::new(isolation)?),
        None => command.spawn().map_err(sys::SpawnError::Exec),
    };
    let mut child = spawned.map_err(|error| match error {
        sys::SpawnError::Isolate(cause) => Error::forbidden("isolate the program", cause),
        sys::SpawnError::Exec(source) => Error::CannotRun { program: spec.program.clone(), source },
    })?;

    let status = child.wait_timeout(spec.timeout);
    let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
    child.wait()?;
    Ok(match status? {
        Some(status) => status.code().map_or(Outcome::Signaled(status), Outcome::Exited),
        None => Outcome::TimedOut,
    })
}

/// An [`Isolation`] with all its strings made, so that a child can apply it without allocating.
pub(crate) struct PreparedIsolation {
    id_maps: OwnIdMaps,
    read_only: Vec<CString>,
    hidden: Vec<CString>,
}

impl PreparedIsolation {
    fn new(isolation: &Isolation) -> io::Result<Self> {
        let c_paths = |paths: &[PathBuf]| -> io::Result<Vec<CString>> {
            let c_path =
                |path: &PathBuf| Ok(CString::new(path.canonicalize()?.as_os_str().as_bytes())?);
            paths.iter().map(c_path).collect()
        };
        Ok(Self {
            id_maps: OwnIdMaps::new(),
            read_only: c_paths(&isolation.read_only)?,
            hidden: c_paths(&isolation.hidden)?,
        })
    }

    /// Isolates the calling process. This runs between `fork` and `exec`, so it must only make
    /// system calls: it may neither allocate nor take a lock.
    pub(crate) fn apply(&self) -> nix::Result<()> {
        unshare(USER_AND_MOUNTS | CloneFlags::CLONE_NEWNET)?;
        self.id_maps.write()?;
        for folder in &self.read_only {
            mounts::make_read_only(folder.as_c_str())?;
        }
        for folder in &self.hidden {
            mounts::hide(folder.as_c_str())?;
        }
        // A second user namespace locks those mounts in.
        unshare(USER_AND_MOUNTS)?;
        self.id_maps.write()
    }
}
