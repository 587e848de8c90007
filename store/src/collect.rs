//! Removes the versions and blobs that nothing needs.
//!
//! The registry forgets a version before its blobs go, so a kill leaves only unused blobs. The
//! version's state, label and decisions stay, for the day that it is added again.

use std::collections::HashSet;
use std::fs;

use lockmount_skill::Digest;
use serde::Serialize;

use crate::error::IoContext;
use crate::{Result, SoleLease, Store, Version};

/// What [`collect`] has removed, or would remove.
#[derive(Debug, Default, Serialize)]
pub struct Collected {
    /// The versions.
    pub versions: Vec<Version>,
    /// How many blobs.
    pub blobs: u64,
    /// The size of those blobs together.
    pub bytes: u64,
}

/// Removes every version but those `kept`, and every blob that none of those has.
pub fn collect(
    store: &Store,
    _lease: &SoleLease,
    kept: &HashSet<Digest>,
    dry_run: bool,
) -> Result<Collected> {
    let (staying, going): (Vec<_>, Vec<_>) =
        store.versions()?.into_iter().partition(|version| kept.contains(&version.digest));
    let mut needed = HashSet::new();
    for version in staying {
        needed.insert(store.blobs.path(&version.digest));
        for file in store.blobs.read_manifest(&version.digest)?.files() {
            needed.insert(store.blobs.path(&file.sha256));
        }
    }
    if !dry_run {
        let versions = store.registry.versions();
        let forget = || going.iter().try_for_each(|gone| versions.mark_collected(&gone.digest));
        store.registry.write(forget)?;
        store.blobs.remove_leftovers();
    }
    let mut collected = Collected { versions: going, ..Collected::default() };
    for blob in store.blobs.list().filter(|blob| !needed.contains(blob.path())) {
        collected.blobs += 1;
        collected.bytes += blob.metadata().map_or(0, |metadata| metadata.len());
        if !dry_run {
            fs::remove_file(blob.path()).doing("remove", blob.path())?;
        }
    }
    Ok(collected)
}
