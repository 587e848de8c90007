//! Finds local secrets in versions that are stored already, so that those stay in this home.

use std::fmt;
use std::path::PathBuf;

use lockmount_skill::secrets::MAX_SECRET_BYTES;
use lockmount_skill::{Manifest, Origin, Secret};

use crate::folder::{git_ignored, is_private};
use crate::{Result, Store, Version};

/// A file of a stored version that is a local secret.
#[derive(Clone, Debug)]
pub struct StoredSecret {
    /// The version, as `NAME@LABEL (DIGEST)`.
    pub version: String,
    /// The file's path within the skill.
    pub path: String,
    /// Why the file is a secret.
    pub secret: Secret,
}

impl fmt::Display for StoredSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { version, path, secret } = self;
        write!(f, "{version} is left out: it was stored with {path}, which is {secret}")
    }
}

/// Returns the first local secret among a version's files, if it has any.
pub fn first_in(store: &Store, version: &Version) -> Result<Option<StoredSecret>> {
    let manifest = store.blobs.read_manifest(&version.digest)?;
    let found = match by_name_or_content(store, &manifest)? {
        Some(found) => Some(found),
        None => by_mode(store, &manifest, &version.origin)?,
    };
    let version = format!("{}@{} ({})", version.name, version.label, version.digest.short());
    Ok(found.map(|(path, secret)| StoredSecret { version, path: path.into(), secret }))
}

fn by_name_or_content<'a>(
    store: &Store,
    manifest: &'a Manifest,
) -> Result<Option<(&'a str, Secret)>> {
    for file in manifest.files() {
        let is_small = file.size <= MAX_SECRET_BYTES;
        let bytes = if is_small { store.blobs.read(&file.sha256)? } else { Vec::new() };
        if let Some(secret) = Secret::in_file(file.path.as_str(), &bytes) {
            return Ok(Some((file.path.as_str(), secret)));
        }
    }
    Ok(None)
}

/// Finds a file that git ignores and that only its owner may read. A manifest has no modes, so only
/// a folder of this machine that the skill was read from can show that.
fn by_mode<'a>(
    store: &Store,
    manifest: &'a Manifest,
    origin: &Origin,
) -> Result<Option<(&'a str, Secret)>> {
    let mut folders = store.registry.folders().holding(origin)?;
    if origin.as_str().starts_with('/') {
        folders.push(PathBuf::from(origin.as_str()));
    }
    for folder in folders {
        let paths = manifest.files().iter().map(|file| file.path.as_str());
        let private = paths.filter(|path| is_private(&folder, path)).collect();
        if let Some(path) = git_ignored(&folder, private).into_iter().min() {
            return Ok(Some((path, Secret::IgnoredAndPrivate)));
        }
    }
    Ok(None)
}
