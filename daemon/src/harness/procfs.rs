//! What `/proc` says of a process that has asked something of a mount. It is blocked in its request,
//! so only the files that take none of its locks are read.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;

/// The id of the thread that asks, or 0 if the kernel cannot say.
pub type Thread = u32;

pub struct Status {
    pub name: String,
    pub pid: u32,
    pub parent: u32,
}

pub fn status(thread: Thread) -> Option<Status> {
    let bytes = fs::read(format!("/proc/{thread}/status")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let field = |key| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
    Some(Status {
        name: field("Name:")?.to_owned(),
        pid: field("Tgid:")?.parse().ok()?,
        parent: field("PPid:")?.parse().ok()?,
    })
}

/// The name that it was started under, and then its arguments.
pub fn command_line(thread: Thread) -> Option<impl Iterator<Item = OsString>> {
    let line = fs::read(format!("/proc/{thread}/cmdline")).ok()?;
    let words = line.split(|byte| *byte == 0).map(|word| OsString::from_vec(word.to_vec()));
    Some(Vec::from_iter(words).into_iter())
}
