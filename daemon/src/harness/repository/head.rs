//! Finds the commit that a checkout is at. Every session asks at its start, so this reads git's
//! files, and runs git only for a repository that keeps its references in another format.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

/// How many symbolic references are followed, which is as many as git follows.
const MAX_DEPTH: usize = 5;

/// More bytes than the file of one reference has.
const MAX_REFERENCE_BYTES: u64 = 8192;

/// The most of `packed-refs` that is searched, which is about a million references.
const MAX_PACKED_BYTES: u64 = 64 << 20;

/// Returns the full id of the commit at `HEAD`, or `None` on a branch that has no commit yet.
///
/// `own` is the checkout's git folder, and `common` is the one that all worktrees share.
pub(super) fn commit(own: &Path, common: &Path) -> Option<String> {
    if common.join("reftable").is_dir() {
        return asked_of_git(own);
    }
    let mut value = loose(&own.join("HEAD"))?;
    for _ in 0..MAX_DEPTH {
        let Some(name) = value.strip_prefix("ref:").map(str::trim) else { break };
        if !name.starts_with("refs/") || name.contains("..") {
            return None;
        }
        // A reference's own file is newer than its line among the packed ones.
        value = loose(&own.join(name))
            .or_else(|| loose(&common.join(name)))
            .or_else(|| packed(common, name))?;
    }
    is_commit_id(&value).then_some(value)
}

/// Returns whether `text` is a full id, in SHA-1 or SHA-256.
pub(super) fn is_commit_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Opens a regular file. Opening a named pipe could wait for ever.
fn open(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}

/// Returns what the file of one reference says.
pub(super) fn loose(path: &Path) -> Option<String> {
    let mut text = String::new();
    open(path)?.take(MAX_REFERENCE_BYTES).read_to_string(&mut text).ok()?;
    Some(text.trim().to_owned())
}

fn packed(common: &Path, name: &str) -> Option<String> {
    let file = open(&common.join("packed-refs"))?.take(MAX_PACKED_BYTES);
    let ending = format!(" {name}");
    let mut lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    lines.find_map(|line| String::from_utf8(line.strip_suffix(ending.as_bytes())?.into()).ok())
}

fn asked_of_git(own: &Path) -> Option<String> {
    let output = Command::new("git")
        .args(["--git-dir=.", "rev-parse", "--quiet", "--verify", "HEAD"])
        .current_dir(own)
        .stdin(Stdio::null())
        .output();
    let printed = String::from_utf8(output.ok()?.stdout).ok()?;
    Some(printed.trim().to_owned()).filter(|id| is_commit_id(id))
}
