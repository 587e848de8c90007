//! Which files make up a skill. Limits are checked here, before any content is read.

use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::discover::Folder;
use super::{MAX_BYTES, MAX_DEPTH, MAX_FILES, Note, is_litter};
use crate::blobs::open_regular;
use crate::{Digest, SkillPath};

pub(crate) struct SourceFile {
    pub path: SkillPath,
    pub executable: bool,
    /// Where the bytes are: for a link, its target.
    real: PathBuf,
    size: u64,
    /// Its device, its inode, and when that last changed: any write moves this.
    identity: (u64, u64, i64, i64),
}

impl SourceFile {
    /// `shown` is its skill's folder, for the message.
    pub fn read(&self, shown: &Path) -> Result<Vec<u8>, Note> {
        self.bytes().map_err(|why| {
            Note::new(&shown.join(self.path.as_str()), format!("cannot be read: {why}"))
        })
    }

    fn bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size as usize + 1);
        open_regular(&self.real)?.0.take(self.size + 1).read_to_end(&mut bytes)?;
        match bytes.len() as u64 == self.size {
            true => Ok(bytes),
            false => Err(io::Error::other("it changed while it was being read")),
        }
    }
}

/// Stands for the state of some files, and for `context`. None if one of them is so new that a
/// further write could leave its time as it is.
pub(crate) fn stamp(files: &[SourceFile], context: &str) -> Option<Digest> {
    let (now, mut text) = (jiff::Timestamp::now().as_nanosecond(), context.to_owned());
    for SourceFile { path, size, identity: identity @ (.., seconds, nanoseconds), .. } in files {
        let tick = if *nanoseconds == 0 { 2_000_000_000 } else { 50_000_000 };
        (now - i128::from(*seconds) * 1_000_000_000 - i128::from(*nanoseconds) > tick)
            .then_some(())?;
        text += &format!("\0{path}\0{size} {identity:?}");
    }
    Some(Digest::of(text.as_bytes()))
}

/// The skill's files, or why it is refused. The folder `avoid` is left out.
pub(crate) fn list_files(
    folder: &Folder,
    avoid: &Path,
    warnings: &mut Vec<Note>,
) -> Result<Vec<SourceFile>, Note> {
    let inside = |path: &Path| path.strip_prefix(&folder.real).unwrap_or(path).to_owned();
    let note = |path: &Path, message: &str| Note::new(&folder.shown.join(inside(path)), message);
    let over = |limit: &str| Note::new(&folder.shown, format!("it is over the limit of {limit}"));
    let is_left_out = |path: &Path| path.starts_with(avoid) || inside(path).iter().any(is_litter);

    let (mut files, mut bytes) = (Vec::new(), 0_u64);
    let walk = WalkDir::new(&folder.real).min_depth(1).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| !is_left_out(entry.path())) {
        let entry = entry.map_err(|error| {
            let cause = error.io_error().map_or_else(String::new, io::Error::to_string);
            note(error.path().unwrap_or(&folder.real), &format!("cannot be read: {cause}"))
        })?;
        let path = entry.path();
        if entry.file_type().is_dir() {
            if entry.depth() > MAX_DEPTH {
                return Err(over("32 folders deep"));
            }
            continue;
        }
        let real = match entry.file_type().is_symlink() {
            true => path.canonicalize().ok(),
            false => Some(path.to_owned()),
        };
        let Some(real) = real.filter(|real| real.starts_with(&folder.real) && !is_left_out(real))
        else {
            warnings.push(note(path, "left out: a link that is not to a file of this skill"));
            continue;
        };
        let found = fs::symlink_metadata(&real)
            .map_err(|error| note(path, &format!("cannot be read: {error}")))?;
        if !found.is_file() {
            warnings.push(note(path, "left out: neither a regular file nor a link to one"));
            continue;
        }
        bytes = bytes.saturating_add(found.len());
        if files.len() == MAX_FILES {
            return Err(over("10,000 files"));
        } else if bytes > MAX_BYTES {
            return Err(over("256 MiB"));
        }
        let name = inside(path).into_os_string().into_string().ok();
        let name = name.and_then(|name| SkillPath::try_from(name).ok());
        let path = name.ok_or_else(|| note(path, "its name is not UTF-8; rename it"))?;
        files.push(SourceFile {
            path,
            executable: is_executable(&found),
            real,
            size: found.len(),
            identity: (found.dev(), found.ino(), found.ctime(), found.ctime_nsec()),
        });
    }
    Ok(files)
}

/// The owner's bit, as in git: the others depend on the umask.
pub(crate) fn is_executable(found: &Metadata) -> bool {
    found.permissions().mode() & 0o100 != 0
}
