//! Tells a harness's own processes from the programs that it runs.
//!
//! A process id is not enough, since some harnesses look for skills in a child. Nor is the
//! executable, since a user's script runs on the same Node.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::Profile;
use super::survey::installed;
use crate::harness::interpreter::Interpreter;
use crate::harness::procfs::Thread;
use crate::harness::procfs::{Status, command_line, status};
use crate::home::Home;
use crate::home::paths::name_of;

/// Like git, these bring in other people's files.
const OTHER_VERSION_CONTROL: &str = "jj hg sl svn fossil brz bzr p4 pijul darcs gix gh";

/// These would lose what they were not shown, so not even the session's own command is a harness.
const COPIERS: &str = "tar bsdtar zip 7z 7za cpio cp mv rsync scp rclone restic borg";

/// These are a harness only if the session was told to run them. Otherwise they are tools, even with
/// a harness's executable (Claude Code is its own `ugrep`) or its process id (a shell's last command).
const UTILITIES: &str = "rg ugrep bfs grep find apply_patch fd ls tree cat head tail rm mkdir touch \
                         sed awk diff cmp patch du wc stat chmod ln tee sha256sum test";

const MAX_PARENTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Harness,
    Git,
    OtherVersionControl,
    Copier,
    Other,
}

pub struct Roles {
    home: Home,
    /// The process that the session started, and the name that it was started by.
    started: u32,
    started_as: String,
    /// Where the harness's command really is, if the command line names it.
    installed: Option<PathBuf>,
    /// The commands of every profile, which few sessions need.
    commands: OnceLock<HashSet<String>>,
}

impl Roles {
    /// `command` is never empty.
    pub fn new(home: &Home, profile: &Profile, command: &[OsString], started: u32) -> Self {
        Self {
            home: home.clone(),
            started,
            started_as: name_of(command[0].as_ref()),
            installed: command.iter().find(|word| profile.is_command(word)).and_then(installed),
            commands: OnceLock::new(),
        }
    }

    pub fn of(&self, thread: Thread) -> Role {
        let Some(process) = Process::read(thread) else { return Role::Harness };
        let is_the_command = process.id == self.started && process.called == self.started_as;
        if process.is_one_of("git") || process.called.starts_with("git-") {
            Role::Git
        } else if process.is_one_of(OTHER_VERSION_CONTROL) {
            Role::OtherVersionControl
        } else if process.is_one_of(COPIERS) {
            Role::Copier
        } else if process.is_one_of(UTILITIES) && !is_the_command {
            Role::Other
        } else if self.is_harness(&process) || self.is_part_of_harness(&process) {
            Role::Harness
        } else {
            Role::Other
        }
    }

    fn is_harness(&self, process: &Process) -> bool {
        let commands = || {
            let profiles = Profile::all(&self.home).unwrap_or_default();
            profiles.into_iter().flat_map(|profile| profile.commands).collect()
        };
        let script = process.script.as_deref().map(name_of).unwrap_or_default();
        let names = [&process.called, &name_of(&process.executable), &script];
        process.id == self.started
            || names.iter().any(|name| self.commands.get_or_init(commands).contains(*name))
    }

    /// Whether it runs the same program as a harness above it, or one from the same package.
    fn is_part_of_harness(&self, process: &Process) -> bool {
        let Some(program) = process.program() else { return false };
        let is_akin = |other: &Path| package(other) == package(&program);
        let parent_of =
            |child: &Process| Process::read(child.parent).filter(|_| child.id != self.started);
        let mut parents = std::iter::successors(parent_of(process), parent_of).take(MAX_PARENTS);
        self.installed.as_deref().is_some_and(is_akin)
            || parents.any(|parent| {
                parent.program().is_some_and(|other| is_akin(&other)) && self.is_harness(&parent)
            })
    }
}

/// The npm package that `program` is in. Any other program stands alone.
fn package(program: &Path) -> &Path {
    let is_package = |folder: &&Path| {
        let Some(parent) = folder.parent() else { return false };
        let is_scope = name_of(parent).starts_with('@');
        let modules = if is_scope { parent.parent() } else { Some(parent) };
        modules.and_then(Path::file_name) == Some(OsStr::new("node_modules"))
    };
    program.ancestors().find(is_package).unwrap_or(program)
}

struct Process {
    id: u32,
    parent: u32,
    /// The name that it was started under, or the title that it has given itself.
    called: String,
    executable: PathBuf,
    /// What it runs, if it is an interpreter.
    script: Option<PathBuf>,
}

impl Process {
    fn read(thread: Thread) -> Option<Self> {
        let folder = PathBuf::from(format!("/proc/{thread}"));
        let Status { pid, parent, .. } = status(thread)?;
        let mut words = command_line(thread)?;
        let called = name_of(words.next()?.as_ref());
        let arguments = Vec::from_iter(words.filter(|word| !word.is_empty()));
        // A process that forbids tracing hides these two links.
        let executable = fs::read_link(folder.join("exe")).unwrap_or_default();
        let current = || fs::read_link(folder.join("cwd")).unwrap_or_default();
        let script = Interpreter::called(&name_of(&executable))
            .and_then(|interpreter| Some(current().join(interpreter.script(&arguments)?)));
        Some(Self { id: pid, parent, called, executable, script })
    }

    fn is_one_of(&self, names: &str) -> bool {
        let executable = name_of(&self.executable);
        names.split_whitespace().any(|name| name == self.called || name == executable)
    }

    /// Its script or its executable. An interpreter alone is nobody's program.
    fn program(&self) -> Option<PathBuf> {
        match Interpreter::called(&name_of(&self.executable)) {
            Some(_) => self.script.as_ref()?.canonicalize().ok(),
            None => Some(self.executable.clone()).filter(|path| path.is_absolute()),
        }
    }
}
