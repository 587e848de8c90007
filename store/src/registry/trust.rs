//! The table `trust`.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use lockmount_skill::Digest;
use rusqlite::{Connection, params};

use super::columns::Columns;
use crate::Result;

/// The skills of each repository that a person has looked at, and lets sessions have.
#[derive(Clone, Copy)]
pub struct Trust<'a> {
    pub(super) db: &'a Connection,
}

impl Trust<'_> {
    /// Returns the digests that are trusted in the repository at `root`.
    pub fn within(self, root: &Path) -> Result<HashSet<Digest>> {
        let mut query = self.db.prepare("SELECT digest FROM trust WHERE repository = ?1")?;
        let digests = query.query_map([root.as_os_str().as_bytes()], |row| row.parsed("digest"))?;
        Ok(digests.collect::<Result<_, _>>()?)
    }

    /// Makes `digests` all that is trusted in the repository at `root`.
    pub fn replace(self, root: &Path, digests: &[Digest]) -> Result<()> {
        let root = root.as_os_str().as_bytes();
        super::write(self.db, || {
            self.db.execute("DELETE FROM trust WHERE repository = ?1", [root])?;
            let sql = "INSERT OR IGNORE INTO trust (repository, digest) VALUES (?1, ?2)";
            for digest in digests {
                self.db.prepare_cached(sql)?.execute(params![root, digest.to_string()])?;
            }
            Ok(())
        })
    }

    /// Returns whether a digest is trusted in any repository.
    pub(crate) fn anywhere(self, digest: &Digest) -> Result<bool> {
        let mut query = self.db.prepare_cached("SELECT 1 FROM trust WHERE digest = ?1")?;
        Ok(query.exists([digest.to_string()])?)
    }
}
