//! The table `folder`, which has what each folder held when it was last read.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use lockmount_skill::{Digest, Origin};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::columns::Columns;
use super::versions::Versions;
use crate::{Result, Version};

/// What a folder held when it was last read.
pub(crate) struct LastRead {
    /// The folder's stamp at that time.
    pub stamp: Digest,
    pub version: Version,
}

#[derive(Clone, Copy)]
pub(crate) struct Folders<'a> {
    pub(super) db: &'a Connection,
}

impl Folders<'_> {
    /// Returns what `folder` last held, if that is still a stored version of `origin`.
    pub fn last_read(self, folder: &Path, origin: &Origin) -> Result<Option<LastRead>> {
        let mut query =
            self.db.prepare_cached("SELECT stamp, digest FROM folder WHERE path = ?1")?;
        let read = |row: &Row| Ok((row.parsed("stamp")?, row.parsed("digest")?));
        let found = query.query_row([folder.as_os_str().as_bytes()], read).optional()?;
        let Some((stamp, digest)) = found else { return Ok(None) };
        let version = Versions { db: self.db }.at(&digest, origin)?;
        Ok(version.map(|version| LastRead { stamp, version }))
    }

    pub fn remember(self, folder: &Path, stamp: &Digest, digest: &Digest) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO folder (path, stamp, digest) VALUES (?1, ?2, ?3)";
        let values = params![folder.as_os_str().as_bytes(), stamp.to_string(), digest.to_string()];
        self.db.prepare_cached(sql)?.execute(values)?;
        Ok(())
    }

    /// Lists the folders that any version of `origin` was last read from.
    pub fn holding(self, origin: &Origin) -> Result<Vec<PathBuf>> {
        let mut query = self.db.prepare_cached(
            "SELECT path FROM folder
             WHERE digest IN (SELECT digest FROM sighting WHERE origin = ?1)",
        )?;
        let read = |row: &Row| Ok(OsString::from_vec(row.get("path")?).into());
        Ok(query.query_map([origin.as_str()], read)?.collect::<Result<_, _>>()?)
    }
}
