//! Stores versions that no operator has handed over, each with a signed record of how it came.
//!
//! The store signs and keeps that record, and does not look into it.

use std::collections::HashSet;

use lockmount_skill::{Bundle, Digest};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::attestation::{self, Attestation, Predicate};
use crate::enter::{Effect, Entering, Entry, enter};
use crate::observed::Observed;
use crate::roster::Signers;
use crate::ruling::Basis;
use crate::{Error, NewVersion, Result, Store, Version};

/// A skill that has been fetched and checked.
pub struct Arrival<R> {
    /// Its files.
    pub bundle: Bundle,
    /// The version, with the standing that it has earned.
    pub version: NewVersion,
    /// Why it has that standing.
    pub reason: String,
    /// The record of where it was fetched from, and of what was checked.
    pub record: R,
    /// The digests that the same skill has with its local secrets, or with other line ends.
    pub former: Vec<Digest>,
    /// What it did in the sandbox, if it has just been run there.
    pub observed: Option<Observed>,
}

/// Stores and signs `arrivals`, and makes each the head of its origin.
///
/// Returns each version as the registry then has it. Content that was known may keep its state.
pub fn take_in<R: Serialize>(
    store: &Store,
    arrivals: &[Arrival<R>],
    actor: &str,
) -> Result<Vec<Version>> {
    take_in_keeping_heads(store, arrivals, actor, &HashSet::new())
}

/// Does the same, but the arrivals at the positions in `behind` move no head. Each of those counts as
/// the earliest head of its origin, unless it has been a head before.
pub fn take_in_keeping_heads<R: Serialize>(
    store: &Store,
    arrivals: &[Arrival<R>],
    actor: &str,
    behind: &HashSet<usize>,
) -> Result<Vec<Version>> {
    let _lease = store.locks().lease()?;
    let key = store.keys.signing_key()?;
    let batch = store.blobs.repairing_batch()?;
    let mut blobs = HashSet::new();
    let mut entries = Vec::new();
    for Arrival { bundle, version, reason, record, former, observed } in arrivals {
        if !store.registry.purges().has(&version.digest)? {
            for file in &bundle.files {
                blobs.insert(batch.put(&file.bytes)?);
            }
            blobs.insert(batch.put(&bundle.manifest().to_bytes())?);
        }
        let origin = store.registry.versions().known_spelling(version.origin.clone())?;
        let version = NewVersion { origin, ..version.clone() };
        let NewVersion { digest, name, origin, .. } = &version;
        let mut attestations = vec![
            Attestation::sign(&key, digest, name, Predicate::Intake, record),
            Attestation::of_origin(&key, digest, name, origin),
        ];
        if let Some(observed) = observed {
            attestations.push(Attestation::sign(&key, digest, name, Predicate::Sandbox, observed));
        }
        entries.push(Entry {
            version: version.clone(),
            attestations,
            folder: None,
            reason: reason.clone(),
            former: former.clone(),
        });
    }
    batch.commit(&blobs)?;
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let enter_one = |(position, entry): (usize, &Entry)| -> Result<Version> {
        let effect = if behind.contains(&position) { Effect::EarlierHead } else { Effect::Head };
        Ok(enter(store, entry, &Entering { actor, basis: Basis::Operator, effect })?.version)
    };
    store.registry.write(|| entries.iter().enumerate().map(enter_one).collect())
}

/// Returns the record of how a version came, once its signature is checked. A version that was only
/// ever added has none.
pub fn record<R: DeserializeOwned>(store: &Store, version: &Version) -> Result<Option<R>> {
    let Some(signed) = signed_record(store, version)? else { return Ok(None) };
    serde_json::from_value(signed.record).map(Some).map_err(|_| Error::BadSignature(version.digest))
}

/// A record of how a version came, with the envelope that holds it.
pub(crate) struct SignedRecord {
    pub record: serde_json::Value,
    pub envelope: String,
}

pub(crate) fn signed_record(store: &Store, version: &Version) -> Result<Option<SignedRecord>> {
    let Version { digest, origin, .. } = version;
    let envelopes = store.registry.attestations().envelopes(Predicate::Intake, digest, origin)?;
    if envelopes.is_empty() {
        return Ok(None);
    }
    let keys = Signers::of(store)?.at(origin);
    let verified = attestation::first_good(envelopes, Predicate::Intake, digest, &keys)?;
    Ok(verified.map(|good| SignedRecord { record: good.claim, envelope: good.envelope }))
}
