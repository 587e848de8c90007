//! Reads the table of the mounts that a process can see, in the format of `/proc/PID/mounts`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// One mount.
pub struct Entry {
    /// The mount point.
    pub folder: PathBuf,
    /// The file system type.
    pub kind: String,
    /// What is mounted. For a mount of lockmount's, it is the session's id.
    pub source: String,
}

/// Returns the topmost mount at `folder`, whose path must be free of links.
pub fn at(folder: &Path) -> io::Result<Option<Entry>> {
    Ok(parse(&fs::read("/proc/self/mounts")?).rfind(|entry| entry.folder == folder))
}

/// Parses a mount table. A mount comes after those that it lies over.
pub fn parse(table: &[u8]) -> impl DoubleEndedIterator<Item = Entry> {
    table.split(|byte| *byte == b'\n').filter_map(|line| {
        let mut fields = line.split(|byte| *byte == b' ');
        let source = fields.next()?;
        let point = fields.next()?;
        let kind = fields.next()?;
        let text = |field| String::from_utf8_lossy(field).into_owned();
        Some(Entry { folder: unescape(point), kind: text(kind), source: text(source) })
    })
}

/// Decodes a path, in which the kernel writes white space and `\` as a `\` and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte, digit| byte << 3 | (digit & 7)));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}
