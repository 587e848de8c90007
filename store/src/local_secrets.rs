//! Finds local secrets in versions that are stored already, so that those stay in this home.

use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::skill::Secret;
use crate::skill::secrets::{MAX_SECRET_BYTES, git_ignored, is_private};
use crate::{Manifest, Result, Store, Version};

/// A file of a stored version that is a local secret.
#[derive(Clone, Debug)]
pub struct StoredSecret {
    /// The version, as `NAME@LABEL (DIGEST)`.
    pub version: String,
    pub path: String,
    pub secret: Secret,
}

impl fmt::Display for StoredSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { version, path, secret } = self;
        write!(f, "{version} is left out: it was stored with {path}, which is {secret}")
    }
}

impl Store {
    /// The first local secret among a version's files, if it has any.
    pub fn secret_in(&self, version: &Version) -> Result<Option<StoredSecret>> {
        let manifest = Manifest::parse(&self.blobs.read(&version.digest)?)?;
        let found = |path: &str, secret| {
            let version =
                format!("{}@{} ({})", version.name, version.label, version.digest.short());
            Ok(Some(StoredSecret { version, path: path.into(), secret }))
        };
        for file in manifest.files() {
            let is_small = file.size <= MAX_SECRET_BYTES;
            let bytes = if is_small { self.blobs.read(&file.sha256)? } else { Vec::new() };
            if let Some(secret) = Secret::in_file(file.path.as_str(), &bytes) {
                return found(file.path.as_str(), secret);
            }
        }
        // A manifest has no modes, so only the folder that it came from can show these.
        for folder in self.folders_of(version)? {
            let paths = manifest.files().iter().map(|file| file.path.as_str());
            if let Some(path) =
                git_ignored(&folder, paths.filter(|path| is_private(&folder, path)).collect())
                    .iter()
                    .min()
            {
                return found(path, Secret::IgnoredAndPrivate);
            }
        }
        Ok(None)
    }

    /// The folders of this machine that a version, or another of its origin, was read from.
    fn folders_of(&self, version: &Version) -> Result<Vec<PathBuf>> {
        let mut query = self.registry.0.prepare_cached(
            "SELECT path FROM folder WHERE digest IN (SELECT digest FROM sighting WHERE origin = ?1)",
        )?;
        let origin = version.origin.as_str();
        let path = |row: &rusqlite::Row| row.get(0).map(std::ffi::OsString::from_vec);
        let mut folders = Vec::new();
        for folder in query.query_map([origin], path)? {
            folders.push(PathBuf::from(folder?));
        }
        folders.extend(origin.starts_with('/').then(|| origin.into()));
        Ok(folders)
    }
}
