//! Every path of a commit, a folder or a zip, before any content is read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufRead;
use std::path::Path;

use lockmount_skill::text::excerpt;
use lockmount_store::folder::is_executable;
use walkdir::WalkDir;
use zip::ZipArchive;

use super::Kind;
use super::git::Stream;

/// A few kilobytes of git trees can spell billions.
const MAX_ENTRIES: usize = 500_000;
const MAX_PATH_BYTES: usize = 4096;
const MAX_NAME_BYTES: usize = 255;

pub(crate) struct Entry {
    pub kind: Kind,
    pub size: u64,
    /// What its holder finds it by, where that is not its path.
    pub(super) id: String,
}

/// An error is the cause of a refusal.
pub(super) type Listed = Result<BTreeMap<String, Entry>, String>;

fn collect(all: impl Iterator<Item = Result<(Vec<u8>, Entry), String>>) -> Listed {
    let mut entries = BTreeMap::new();
    for listed in all {
        let (name, mut entry) = listed?;
        let path = String::from_utf8_lossy(&name).into_owned();
        if path.as_bytes() != name {
            entry.kind = Kind::Other;
        }
        let is_plain = |name: &str| {
            !["", ".", ".."].contains(&name)
                && !name.eq_ignore_ascii_case(".git")
                && !name.contains('\0')
        };
        let problem = if !path.split('/').all(is_plain) {
            "leads out of it, or into git's own folder"
        } else if path.len() > MAX_PATH_BYTES
            || path.split('/').any(|name| name.len() > MAX_NAME_BYTES)
        {
            "is too long"
        } else if entries.len() == MAX_ENTRIES {
            "is past the limit of 500,000 files"
        } else if entries.insert(path.clone(), entry).is_some() {
            "is there twice"
        } else {
            continue;
        };
        return Err(format!("the path `{}` {problem}", excerpt(&path, 100)));
    }
    let mut folders =
        entries.keys().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
    match folders.find(|folder| entries.contains_key(*folder)) {
        Some(both) => Err(format!("`{both}` is both a folder and a file or a link")),
        None => Ok(entries),
    }
}

fn kind_of(mode: u32) -> Kind {
    match mode & 0o170_000 {
        0 | 0o100_000 => Kind::File { executable: mode & 0o100 != 0 },
        0o120_000 => Kind::Link,
        _ => Kind::Other,
    }
}

/// `git` is an `ls-tree -r -l -z`.
pub(super) fn of_commit(mut git: Stream) -> Listed {
    const UNREAD: &str = "git cannot list its tree";
    let entry = |line: Vec<u8>| {
        let (about, name) = line.split_at(line.iter().position(|byte| *byte == b'\t')?);
        let [mode, _, id, size] =
            Vec::from_iter(str::from_utf8(about).ok()?.split_whitespace())[..]
        else {
            return None;
        };
        let entry = Entry {
            kind: kind_of(u32::from_str_radix(mode, 8).ok()?),
            size: size.parse().unwrap_or(0),
            id: id.into(),
        };
        Some((name[1..].to_vec(), entry))
    };
    let entries = collect(
        (&mut git.output).split(0).map(|line| line.ok().and_then(entry).ok_or(UNREAD.into())),
    )?;
    if git.succeeded() { Ok(entries) } else { Err(UNREAD.into()) }
}

/// The folder `avoid` is left out.
pub(super) fn of_folder(root: &Path, avoid: &Path) -> Listed {
    let walk = WalkDir::new(root)
        .min_depth(1)
        .into_iter()
        .filter_entry(|it| it.file_name() != ".git" && it.path() != avoid);
    collect(walk.filter(|it| !it.as_ref().is_ok_and(|it| it.file_type().is_dir())).map(|entry| {
        let entry = entry.map_err(|error| error.to_string())?;
        let found = entry
            .path()
            .symlink_metadata()
            .map_err(|error| format!("{}: {error}", entry.path().display()))?;
        let kind = match found.file_type() {
            kind if kind.is_file() => Kind::File { executable: is_executable(&found) },
            kind if kind.is_symlink() => Kind::Link,
            _ => Kind::Other,
        };
        let path = entry.path().strip_prefix(root).unwrap_or(entry.path());
        Ok((
            path.as_os_str().as_encoded_bytes().to_vec(),
            Entry { kind, size: found.len(), id: String::new() },
        ))
    }))
}

pub(super) fn of_zip(zip: &mut ZipArchive<File>) -> Listed {
    collect((0..zip.len()).filter_map(|index| {
        let file = match zip.by_index_raw(index) {
            Ok(file) => file,
            Err(error) => return Some(Err(error.to_string())),
        };
        // Windows writes its own separator, and macOS a folder of attributes.
        let path = String::from_utf8_lossy(file.name_raw()).replace('\\', "/");
        let path = path.trim_start_matches("./");
        let is_packed_by_the_way =
            path.starts_with("__MACOSX/") || path.split('/').any(|name| name == ".git");
        let is_skipped = (path.is_empty() || path.ends_with('/') || is_packed_by_the_way)
            && !path.split('/').any(|name| name == "..");
        let entry = Entry {
            kind: kind_of(file.unix_mode().unwrap_or(0)),
            size: file.size(),
            id: index.to_string(),
        };
        (!is_skipped).then(|| Ok((path.into(), entry)))
    }))
}
