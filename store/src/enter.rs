//! Enters signed versions in the registry, and decides what that does to their states.

use std::path::PathBuf;

use lockmount_skill::{Digest, State};

use crate::attestation::{Attestation, Predicate};
use crate::registry::Registry;
use crate::ruling::{Basis, Ruling};
use crate::{Error, NewVersion, Result, Store, Version, former};

/// A signed version whose blobs are in the store, unless it has been purged.
pub(crate) struct Entry {
    pub version: NewVersion,
    pub attestations: Vec<Attestation>,
    /// The folder that it was read from, with that folder's stamp.
    pub folder: Option<(PathBuf, Digest)>,
    /// The reason for its state.
    pub reason: String,
    /// Other digests of the same skill. See [`former`].
    pub former: Vec<Digest>,
}

/// Who enters versions, and with what effect.
pub(crate) struct Entering<'a> {
    pub actor: &'a str,
    /// The basis of a new version's state, unless that version is provisional.
    pub basis: Basis,
    pub effect: Effect,
}

/// What a version becomes to its origin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It becomes the head.
    Head,
    /// It counts as an earlier head, and the order of the others stays as it is.
    EarlierHead,
    /// It becomes a version that a person has handed over, and no head moves.
    Given,
    /// It becomes what the user's own folder held last. Nobody has handed it over.
    Snapshot,
}

/// A version as the registry has it after it was entered.
pub(crate) struct Entered {
    pub version: Version,
    /// Whether its origin did not have it before.
    pub is_new: bool,
}

/// Enters all of `entries`, or none.
pub(crate) fn enter_all(store: &Store, entries: &[Entry], how: &Entering) -> Result<Vec<Entered>> {
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    store.registry.write(|| entries.iter().map(|entry| enter(store, entry, how)).collect())
}

/// Enters one version. The caller has begun a transaction.
pub(crate) fn enter(store: &Store, entry: &Entry, how: &Entering) -> Result<Entered> {
    let registry = &store.registry;
    let Entry { version, attestations, folder, reason, former } = entry;
    let NewVersion { digest, origin, standing, .. } = version;
    let versions = registry.versions();

    let basis = if standing.is_provisional { Basis::Rule } else { how.basis };
    let ruling = store.ruling(*digest, standing.state, basis, how.actor, reason)?;
    let inherited = former::revocations(registry, digest, former)?;
    let was_fetched = attestations.iter().any(|signed| signed.predicate == Predicate::Intake);
    let mut is_judged_again = false;
    if versions.insert_content(version)? {
        if is_settled(registry, digest)? {
            registry.rulings().apply(digest)?;
        } else {
            registry.rulings().enter(&ruling)?;
        }
    } else if was_fetched && judge_again(registry, version)? {
        registry.rulings().overrule(ruling.clone())?;
        is_judged_again = true;
    }
    former::inherit(registry, digest, former, &inherited)?;

    let is_new = versions.insert_sighting(&former::relabelled(registry, version, former)?)?;
    for attestation in attestations {
        registry.attestations().insert(digest, origin, attestation)?;
    }
    if let Some((folder, stamp)) = folder {
        registry.folders().remember(folder, stamp, digest)?;
    }
    let is_new_head = matches!(how.effect, Effect::Head | Effect::EarlierHead)
        && !versions.was_head_of(digest, origin)?;
    match how.effect {
        Effect::Head => {
            versions.claim_label(digest, origin)?;
            versions.make_head(digest, origin)?;
        }
        Effect::EarlierHead => versions.make_earliest_head(digest, origin)?,
        Effect::Given => {}
        Effect::Snapshot => versions.mark_held(digest, origin)?,
    }
    if is_new || how.effect != Effect::Snapshot {
        versions.set_snapshot(digest, origin, how.effect == Effect::Snapshot)?;
    }
    let version = versions.known_at(digest, origin)?.ok_or(Error::MissingVersion(*digest))?;
    let is_import = was_fetched && standing.is_imported;
    if is_new_head || (is_import && is_judged_again) {
        let outcome = with_outcome(registry, ruling, version.standing.state)?;
        registry.arrivals().insert(origin, &outcome, is_new_head, is_import)?;
    }
    Ok(Entered { version, is_new })
}

/// Gives an arrival's `ruling` the `state` that its version has, with the reason for that. They differ
/// from the ruling's own if an earlier decision about the same content holds.
fn with_outcome(registry: &Registry, ruling: Ruling, state: State) -> Result<Ruling> {
    if ruling.state == state {
        return Ok(ruling);
    }
    let holding = registry.rulings().holding(&ruling.digest)?;
    let reason = holding.map(|holding| holding.reason).unwrap_or_default();
    Ok(Ruling { state, reason, ..ruling })
}

/// Returns whether the checks' verdict replaces the state of known content that has arrived again
/// by `import` or `source sync`. It also marks that content as imported, unless a person added it.
///
/// What a person added or decided stays as it is, and only a person takes away what a rule allowed.
fn judge_again(registry: &Registry, new: &NewVersion) -> Result<bool> {
    let versions = registry.versions();
    let was_head = versions.was_ever_head(&new.digest)?;
    if new.standing.is_imported && !was_head {
        versions.mark_imported(&new.digest)?;
    }
    let is_open = match registry.rulings().holding(&new.digest)? {
        None => false,
        Some(Ruling { basis, state, .. }) => match basis {
            // A copy that was only given to a session was never vouched for.
            Basis::Session => !was_head && !registry.trust().anywhere(&new.digest)?,
            Basis::Rule => state != State::Allowed && state != new.standing.state,
            Basis::Operator => false,
        },
    };
    Ok(is_open && versions.is_imported(&new.digest)? == new.standing.is_imported)
}

/// Returns whether decisions that were pulled before a version came leave nothing to decide.
fn is_settled(registry: &Registry, digest: &Digest) -> Result<bool> {
    Ok(registry.rulings().holding(digest)?.is_some_and(|ruling| {
        ruling.state.is_revoked()
            || (ruling.state == State::Allowed && ruling.basis == Basis::Operator)
    }))
}
