//! Reads sets, from the home's `sets/` and from files elsewhere.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use lockmount_lockfile::Set;
use lockmount_store::{Note, nearest};

use super::{Context, Home, text_file};
use crate::error::{Error, Result};
use crate::text::some_of;

/// The name of the set that a session gets when it asks for nothing.
pub const DEFAULT: &str = "default";

const FOLDER: &str = "sets";

/// Lists the files of the home's sets, by the sets' names.
pub fn in_home(home: &Home) -> Result<BTreeMap<String, PathBuf>> {
    home.yaml_files(FOLDER)
}

/// Reads the set that `asked` names: one in the home, or else a file relative to `base`.
pub fn load(home: &Home, asked: &OsStr, base: &Path) -> Result<Set> {
    let known = in_home(home)?;
    let name = asked.to_string_lossy();
    if let Some(path) = known.get(&*name) {
        return read(path);
    }
    let file = base.join(asked);
    if name.contains('/') || (file.exists() && !file.is_dir()) {
        return read(&file);
    }
    let hint = match nearest(&name, known.keys().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if known.is_empty() => {
            format!("write {}/{name}.yaml", home.path().join(FOLDER).display())
        }
        None => format!("the sets are: {}", some_of(known.keys())),
    };
    Err(Error::not_found(format!("there is no set `{name}`")).with_hint(hint))
}

/// Reads the set in a file.
pub fn read(path: &Path) -> Result<Set> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let text = text_file::read_versioned(path, Set::FORMAT)?;
    let set = Set::parse(&name, &path.to_string_lossy(), &text);
    Ok(set.map_err(|problem| Note::at(path, problem))?)
}

/// Reads all the home's sets, with a warning for each that cannot be read.
pub fn all_readable(cx: &Context) -> Result<Vec<Set>> {
    let mut sets = Vec::new();
    for path in in_home(&cx.home)?.values() {
        match read(path) {
            Ok(set) => sets.push(set),
            Err(error) => cx.notices.warn(error),
        }
    }
    Ok(sets)
}
