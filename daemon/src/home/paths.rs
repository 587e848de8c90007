//! Paths as people write them in settings.

use std::env;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// Returns the user's home directory, which is not lockmount's home.
pub fn user_home() -> Result<PathBuf> {
    let unknown = || Error::not_found("this user has no home directory").with_hint("set HOME");
    Ok(std::path::absolute(env::home_dir().ok_or_else(unknown)?)?)
}

/// Expands a leading `~`, as no shell has done for a path in a file.
pub fn expand(path: &Path, relative_to: &Path) -> Result<PathBuf> {
    Ok(match path.strip_prefix("~") {
        Ok(rest) => user_home()?.join(rest),
        Err(_) => relative_to.join(path),
    })
}

/// Follows the links in `path`, as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    let resolve = |above: &Path| {
        let existing = above.canonicalize().ok()?;
        let rest = path.strip_prefix(above).ok()?;
        Some(existing.components().chain(rest.components()).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

/// Returns the last name of a path as text, or an empty text if it has none.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
