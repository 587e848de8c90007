//! Who is asking, from `/proc`. The caller is blocked in its request, so only the files that take
//! none of its locks are read.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Component, Path, PathBuf};

use lockmount_accesslog::{Caller, Rules};
use nix::fcntl::readlinkat;

use super::excerpt;
use crate::harness::interpreter::Interpreter;
use crate::harness::procfs::Thread;
use crate::harness::procfs::{Status, command_line, status};

const MAX_PARENTS: usize = 32;
const MAX_KNOWN: usize = 64;

/// Remembers threads that ask again and again.
pub struct Callers {
    /// A caller's parents are those below this process.
    supervisor: u32,
    rules: Rules,
    /// With its folder in `/proc`, which dies with it and not with its id, and its executable.
    known: HashMap<Thread, (File, OsString, Caller)>,
}

impl Callers {
    pub fn new(supervisor: u32, rules: Rules) -> Self {
        Self { supervisor, rules, known: HashMap::new() }
    }

    pub fn identify(&mut self, thread: Thread) -> Option<Caller> {
        if let Some((folder, executable, caller)) = self.known.get(&thread)
            && readlinkat(folder, "exe").as_ref() == Ok(executable)
        {
            return Some(caller.clone());
        }
        let folder = File::open(format!("/proc/{thread}")).ok()?;
        let executable = readlinkat(&folder, "exe").unwrap_or_default();
        let caller = identify(thread, executable.as_ref(), self.supervisor, &self.rules)?;
        if self.known.len() == MAX_KNOWN {
            self.known.clear();
        }
        // A file that is many programs can become another without a sign.
        if Path::new(&executable).ends_with(&caller.program) {
            self.known.insert(thread, (folder, executable, caller.clone()));
        }
        Some(caller)
    }
}

fn identify(thread: Thread, executable: &Path, supervisor: u32, rules: &Rules) -> Option<Caller> {
    let Status { name, pid, parent } = status(thread)?;
    let program = match executable.file_name().map(|file| file.to_string_lossy()) {
        // These are many programs in one file.
        Some(file) if !["busybox", "coreutils"].contains(&&*file) => {
            file.trim_end_matches(" (deleted)").to_owned()
        }
        _ => name,
    };
    let program = called(pid).filter(|name| rules.is_non_reader(name)).unwrap_or(program);
    let is_inside = |pid: &u32| *pid > 1 && *pid != supervisor;
    let above = |pid: &u32| Some(status(*pid)?.parent).filter(is_inside);
    let parents = std::iter::successors(Some(parent).filter(is_inside), above);
    Some(Caller { pid, program, parents: parents.take(MAX_PARENTS).collect() })
}

/// The name that a process was started under. A harness may be its own `grep`.
fn called(pid: u32) -> Option<String> {
    let mut line =
        BufReader::with_capacity(256, File::open(format!("/proc/{pid}/cmdline")).ok()?).split(0);
    let first = String::from_utf8(line.next()?.ok()?).ok()?;
    first.rsplit('/').next().map(str::to_owned)
}

fn arguments(caller: &Caller) -> Option<Vec<OsString>> {
    Some(command_line(caller.pid)?.skip(1).collect())
}

/// How many lines of a file the caller was told to print.
pub fn lines_wanted(caller: &Caller) -> Option<u64> {
    let count = excerpt::counter(&caller.program)?;
    let words = arguments(caller)?;
    count(&Vec::from_iter(words.iter().filter_map(|word| word.to_str())))
}

/// Whether the caller is an interpreter that was started to run `file`, a skill's name and a path.
pub fn interprets(caller: &Caller, file: &Path) -> bool {
    let script = || {
        let interpreter = Interpreter::called(&caller.program)?;
        let words = arguments(caller)?;
        // Another user's is not known, and a whole path does without it.
        let folder = fs::read_link(format!("/proc/{}/cwd", caller.pid)).unwrap_or_default();
        Some(normalise(&folder.join(interpreter.script(&words)?)))
    };
    // Node finds `run.js` when it is told `run`.
    script()
        .is_some_and(|script| script.ends_with(file) || script.with_extension("js").ends_with(file))
}

/// Without asking the file system, which may be this very mount.
fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = normal.pop(),
            _ => normal.push(part),
        }
    }
    normal
}
