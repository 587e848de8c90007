//! Removes what nothing needs.
//!
//! ```text
//! store/lease    shared by whoever adds versions or starts to use them; `gc` holds it alone
//! ```
//!
//! The registry forgets a version before its blobs go, so a kill leaves only unused blobs. Its
//! state, label and decisions stay, for the day that it is added again.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;

use rusqlite::TransactionBehavior;
use serde::Serialize;
use walkdir::WalkDir;

use crate::error::IoContext;
use crate::{Digest, Manifest, Result, Store, Version};

const LEASE: &str = "store/lease";

/// While one is held, nothing is removed.
pub struct Lease(#[expect(dead_code, reason = "held for its lock")] File);

pub struct SoleLease(#[expect(dead_code, reason = "held for its lock")] File);

#[derive(Debug, Default, Serialize)]
pub struct Collected {
    pub versions: Vec<Version>,
    pub blobs: u64,
    pub bytes: u64,
}

impl Store {
    pub fn lease(&self) -> Result<Lease> {
        self.lock(LEASE, File::lock_shared).map(Lease)
    }

    pub fn sole_lease(&self) -> Result<SoleLease> {
        self.lock(LEASE, File::lock).map(SoleLease)
    }

    pub(crate) fn lock(&self, name: &str, how: fn(&File) -> std::io::Result<()>) -> Result<File> {
        let path = self.home.join(name);
        let file = File::options().append(true).create(true).mode(0o600).open(&path);
        file.and_then(|file| how(&file).map(|()| file)).doing("lock", &path)
    }

    /// Removes every version but `kept`, and every blob that none of those has.
    pub fn collect(
        &mut self,
        _: &SoleLease,
        kept: &HashSet<Digest>,
        dry_run: bool,
    ) -> Result<Collected> {
        let (staying, versions): (Vec<_>, _) =
            self.versions()?.into_iter().partition(|it| kept.contains(&it.digest));
        let mut needed = HashSet::new();
        for version in staying {
            let manifest = Manifest::parse(&self.blobs.read(&version.digest)?)?;
            let digests = manifest.files().iter().map(|file| file.sha256).chain([version.digest]);
            needed.extend(digests.map(|digest| self.blobs.path(&digest)));
        }
        let mut collected = Collected { versions, ..Collected::default() };
        if !dry_run {
            let tx = self.registry.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for version in &collected.versions {
                tx.execute(
                    "UPDATE version SET is_stored = 0 WHERE digest = ?1",
                    [version.digest.to_string()],
                )?;
            }
            tx.commit()?;
            // What killed writers left.
            let _ = fs::remove_dir_all(self.home.join("store/tmp"));
        }
        for blob in WalkDir::new(self.home.join("store/blobs")).min_depth(2).into_iter().flatten() {
            if !needed.contains(blob.path()) {
                collected.blobs += 1;
                collected.bytes += blob.metadata().map_or(0, |found| found.len());
                if !dry_run {
                    fs::remove_file(blob.path()).doing("remove", blob.path())?;
                }
            }
        }
        Ok(collected)
    }
}
