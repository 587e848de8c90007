//! Which files make up a skill. Limits are checked here, before any content is read.

use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::attributes::{self, Attributes};
use super::discover::Folder;
use super::secrets::{git_ignored, is_owner_only};
use super::{
    Canonical, File, MAX_BYTES, MAX_DEPTH, MAX_FILES, Note, SKILL_FILE, Secret, is_litter,
};
use crate::blobs::open_regular;
use crate::{Digest, SkillPath};

pub(crate) struct SourceFile {
    pub path: SkillPath,
    pub executable: bool,
    /// Where the bytes are: for a link, its target.
    real: PathBuf,
    size: u64,
    is_owner_only: bool,
    identity: Identity,
}

impl SourceFile {
    /// `shown` is its skill's folder, for the message.
    fn read(&self, shown: &Path) -> Result<File, Note> {
        let bytes = self.bytes().map_err(|why| {
            Note::new(&shown.join(self.path.as_str()), format!("cannot be read: {why}"))
        })?;
        Ok(File { path: self.path.clone(), executable: self.executable, bytes })
    }

    /// The path within the skill of the file that has its bytes. For a link, that is its target's.
    fn target<'a>(&'a self, folder: &Folder) -> &'a str {
        let inside = self.real.strip_prefix(&folder.real).ok().and_then(Path::to_str);
        inside.unwrap_or(self.path.as_str())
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

/// Reads a skill's files as a version holds them, and hands each to `keep`, `SKILL.md` first.
pub(crate) fn read_files<'a, E: From<Note>>(
    folder: &'a Folder,
    mut sources: Vec<SourceFile>,
    warnings: &mut Vec<Note>,
    mut keep: impl FnMut(File) -> Result<(), E>,
) -> Result<Canonical<'a>, E> {
    sources.sort_by_key(|source| source.path.as_str() != SKILL_FILE);
    let paths = sources.iter().map(|source| source.path.as_str());
    let attributes = Attributes::on_disk(&folder.real, paths);
    let owner_only = sources.iter().filter(|source| source.is_owner_only);
    let ignored = git_ignored(&folder.real, owner_only.map(|file| file.target(folder)).collect());

    let mut canonical = Canonical::new(&folder.shown);
    for source in &sources {
        let target = source.target(folder);
        let found = source.read(&folder.shown)?;
        let secret = Secret::by_name(target)
            .or_else(|| ignored.contains(target).then_some(Secret::IgnoredAndPrivate));
        if let Some(file) =
            canonical.take(found, &attributes.conversion(target), secret, warnings)?
        {
            keep(file)?;
        }
    }
    Ok(canonical)
}

/// Raised whenever the same files would give another version, so that no older stamp matches.
const STAMP_RULES: u32 = 2;

/// Stands for the state of a skill's files, and for `context`. It is `None` where the files must be
/// read each time: a file is so new that a further write could leave its time as it is, or rules
/// outside the skill may make it a secret.
pub(crate) fn stamp(folder: &Folder, files: &[SourceFile], context: &str) -> Option<Digest> {
    let owner_only = files.iter().filter(|file| file.is_owner_only);
    if !git_ignored(&folder.real, owner_only.map(|file| file.target(folder)).collect()).is_empty() {
        return None;
    }
    let now = jiff::Timestamp::now().as_nanosecond();
    let mut text = format!("{STAMP_RULES} {context}");
    let mut add = |name: &str, size: u64, identity @ (.., seconds, nanoseconds): Identity| {
        let tick = if nanoseconds == 0 { 2_000_000_000 } else { 50_000_000 };
        let age = now - i128::from(seconds) * 1_000_000_000 - i128::from(nanoseconds);
        text += &format!("\0{name}\0{size} {identity:?}");
        (age > tick).then_some(())
    };
    for file in files {
        add(file.path.as_str(), file.size, file.identity)?;
    }
    let (_, above) = attributes::files_on_disk(&folder.real, std::iter::empty());
    for found in above.iter().filter_map(|path| path.symlink_metadata().ok()) {
        add(attributes::ATTRIBUTES_FILE, found.len(), identity(&found))?;
    }
    Some(Digest::of(text.as_bytes()))
}

/// A file's device, its inode, and when that last changed. Any write moves it.
type Identity = (u64, u64, i64, i64);

fn identity(found: &Metadata) -> Identity {
    (found.dev(), found.ino(), found.ctime(), found.ctime_nsec())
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
            size: found.len(),
            is_owner_only: is_owner_only(&folder.real, &real, &found),
            real,
            identity: identity(&found),
        });
    }
    Ok(files)
}

/// The owner's bit, as in git: the others depend on the umask.
pub(crate) fn is_executable(found: &Metadata) -> bool {
    found.permissions().mode() & 0o100 != 0
}
