//! Erases a version's bytes from a home, and keeps the decision.
//!
//! A purge is a decision like any other, so it reaches every home that pulls. Entering it makes the
//! registry forget the version's text at once, and no command stores that digest again. [`erase`]
//! then removes the files. It notes its success last, so it starts again after any failure.

use std::collections::{BTreeMap, HashSet};

use lockmount_skill::{Digest, Origin, SkillPath, State};
use serde::Serialize;

use crate::ruling::Basis;
use crate::{About, Error, KnownRemote, Result, SoleLease, Store, Version, collect};

/// One file of a version that is to be purged.
#[derive(Clone, Debug, Serialize)]
pub struct PurgedFile {
    /// Its path in the skill.
    pub path: SkillPath,
    /// Its size.
    pub bytes: u64,
    /// The other versions that have the same bytes. If there are any, the file stays.
    pub kept_for: Vec<String>,
}

/// Lists the files of the version with `digest`. There are none if the store lacks its manifest.
pub fn files(store: &Store, digest: &Digest) -> Result<Vec<PurgedFile>> {
    let manifest = match store.blobs.read_manifest(digest) {
        Err(Error::MissingBlob(_) | Error::DamagedBlob(_)) => return Ok(Vec::new()),
        manifest => manifest?,
    };
    let mut holders: BTreeMap<Digest, Vec<String>> =
        manifest.files().iter().map(|file| (file.sha256, Vec::new())).collect();
    let mut seen = HashSet::from([*digest]);
    for other in store.versions()?.iter().filter(|other| seen.insert(other.digest)) {
        let manifest = store.blobs.read_manifest(&other.digest)?;
        let blobs: HashSet<_> = manifest.files().iter().map(|file| file.sha256).collect();
        for blob in blobs {
            if let Some(names) = holders.get_mut(&blob) {
                names.push(format!("{}@{}", other.name, other.label));
            }
        }
    }
    let files = manifest.files().iter().map(|file| PurgedFile {
        path: file.path.clone(),
        bytes: file.size,
        kept_for: holders[&file.sha256].clone(),
    });
    Ok(files.collect())
}

/// Returns whether the home's key may purge, at a remote, a version that has all these `origins`.
pub fn may_purge(store: &Store, remote: &KnownRemote, origins: &[Origin]) -> Result<bool> {
    let role = crate::OwnRole::at(store, remote)?;
    Ok(role.is_full() || (!origins.is_empty() && origins.iter().all(|at| role.may_publish(at))))
}

/// Yanks `version` and records its purge, unless that is on record already.
pub fn decide(store: &Store, version: &Version, actor: &str, reason: &str) -> Result<()> {
    let digest = version.digest;
    let yank = store.ruling(digest, State::Yanked, Basis::Operator, actor, reason)?;
    let purge = store.ruling_about(About::Purge, digest, actor, reason)?;
    let registry = &store.registry;
    registry.write(|| {
        if registry.purges().has(&digest)? {
            return Ok(());
        }
        registry.rulings().overrule(yank)?;
        registry.rulings().enter(&purge)
    })
}

/// Returns whether a purge of `digest` is on record.
pub fn is_purged(store: &Store, digest: &Digest) -> Result<bool> {
    store.registry.purges().has(digest)
}

/// Lists the purged digests of which the home may still have bytes.
pub fn pending(store: &Store) -> Result<Vec<Digest>> {
    store.registry.purges().pending()
}

/// Removes all that the store still has of the purged `digests`, but for files that other versions
/// have too.
pub fn erase(store: &Store, lease: &SoleLease, digests: &[Digest]) -> Result<()> {
    let purges = store.registry.purges();
    store.registry.write(|| digests.iter().try_for_each(|digest| purges.forget_claims(digest)))?;
    // This needs no manifest of a purged version, which may be damaged or gone.
    let stored = store.versions()?.into_iter().map(|version| version.digest).collect();
    collect::collect(store, lease, &stored, false)?;
    crate::search::erase(store)?;
    purges.rewrite_database()?;
    store.registry.write(|| digests.iter().try_for_each(|digest| purges.mark_erased(digest)))
}
