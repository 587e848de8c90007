//! Who is asking, from `/proc`. The caller is blocked in its request, so only the files that take
//! none of its locks are read.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use lockmount_accesslog::{Caller, Rules};

use super::excerpt;
use super::interpreter::Interpreter;
use crate::view::Thread;

const MOST_PARENTS: usize = 32;

struct Status {
    name: String,
    pid: u32,
    parent: u32,
}

fn status(thread: Thread) -> Option<Status> {
    let bytes = fs::read(format!("/proc/{thread}/status")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let field = |key| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
    let (pid, parent) = (field("Tgid:")?.parse().ok()?, field("PPid:")?.parse().ok()?);
    Some(Status { name: field("Name:")?.to_owned(), pid, parent })
}

/// The caller's parents are those below `supervisor`.
pub fn identify(thread: Thread, supervisor: u32, rules: &Rules) -> Option<Caller> {
    let Status { name, pid, parent } = status(thread)?;
    let executable = fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default();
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
    Some(Caller { pid, program, parents: parents.take(MOST_PARENTS).collect() })
}

/// The name that a process was started under. A harness may be its own `grep`.
fn called(pid: u32) -> Option<String> {
    let mut line =
        BufReader::with_capacity(256, File::open(format!("/proc/{pid}/cmdline")).ok()?).split(0);
    let first = String::from_utf8(line.next()?.ok()?).ok()?;
    first.rsplit('/').next().map(str::to_owned)
}

fn arguments(caller: &Caller) -> Option<Vec<OsString>> {
    let line = fs::read(format!("/proc/{}/cmdline", caller.pid)).ok()?;
    let words = line.split(|byte| *byte == 0).skip(1);
    Some(words.map(|word| OsString::from_vec(word.to_vec())).collect())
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
        let folder = fs::read_link(format!("/proc/{}/cwd", caller.pid)).ok()?;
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
