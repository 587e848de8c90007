//! Takes in what a remote has. Decisions come first, since they need no transfer and may be urgent.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use lockmount_skill::{Bundle, Digest, MAX_BYTES, MAX_FILES, Manifest, Origin, State};

use super::objects::{Kind, Place};
use super::policy;
use super::reading::{Found, Memory, Reading};
use super::{Got, Index, Listed, Objects, Transfers, transfer};
use crate::attestation::{self, Attestation, Predicate};
use crate::observed::Observed;
use crate::roster::Signers;
use crate::ruling::{Basis, Ruling};
use crate::{Blobs, Error, NewVersion, Progress, PublicKey, Result, Store, evaluated};

/// The largest manifest or attestation that is fetched.
pub(super) const MAX_PROOF_BYTES: u64 = 64 << 20;

/// A value, or the cause of refusing one version. A refusal does not stop the other versions.
type Checked<T> = Result<T, String>;

/// An index that has been taken in.
pub struct PulledIndex {
    /// The index.
    pub index: Index,
    /// How many of its decisions were new to this home.
    pub new_decisions: usize,
    /// The changes that were ignored, and what else the user should know.
    pub warnings: Vec<String>,
}

/// Verifies a remote's index, and takes in its decisions. `last` is the one that was pulled before.
pub fn pull_index(store: &Store, from: &dyn Objects, last: Option<&Index>) -> Result<PulledIndex> {
    let url = from.url();
    let memory = Memory::of(store, url, last)?;
    let Reading { found, revocations } = memory.read(store, from, memory.ask(from)?);
    let accepted = found.and_then(|found| match found {
        Some(Found { index, is_continuation: true }) => Ok(index),
        Some(Found { index, .. }) => Err(memory.refusal_of(&index, url)),
        None => Err(Error::NoIndex(url.into())),
    });
    let index = match accepted {
        Ok(index) => index,
        Err(error) if revocations.is_empty() => return Err(error),
        Err(error) => {
            let new =
                store.registry.write(|| store.registry.rulings().enter_pulled(&revocations))?;
            return Err(if new > 0 { Error::OnlyRevocations(Box::new(error)) } else { error });
        }
    };
    let is_known = last.is_some() && memory.kept.as_ref() == Some(&index);
    let new_decisions = if is_known { 0 } else { index.take_in(store, url)? };
    let mut warnings = index.position.ignored.clone();
    // The decisions must reach the sessions even if the policy cannot be written.
    warnings
        .extend(policy::write(store, url, &index).unwrap_or_else(|error| Some(error.with_cause())));
    Ok(PulledIndex { index, new_decisions, warnings })
}

/// Counts the decisions that a publisher's home has, and that the latest index at `url` lacks.
///
/// The count is 0 for a home that may not push there, and if a later index has been seen.
pub fn unpushed_decisions(store: &Store, url: &str, index: &Index) -> Result<usize> {
    Ok(unpushed(store, url, index)?.len())
}

/// Returns whether any of the [`unpushed_decisions`] is a step of a rollout.
pub fn has_unpushed_steps(store: &Store, url: &str, index: &Index) -> Result<bool> {
    Ok(unpushed(store, url, index)?.iter().any(|ruling| ruling.step().is_some()))
}

fn unpushed(store: &Store, url: &str, index: &Index) -> Result<Vec<Ruling>> {
    let known = store.remotes().get(url)?;
    if !known.is_some_and(|known| known.is_publisher && known.serial == index.serial) {
        return Ok(Vec::new());
    }
    let listed: HashSet<_> = index.decisions.iter().map(|ruling| &ruling.id).collect();
    let mut own = store.registry.rulings().all()?;
    own.retain(|ruling| ruling.basis != Basis::Session && !listed.contains(&ruling.id));
    let withheld = store.remotes().withheld(url)?;
    own.retain(|ruling| {
        Some(ruling.time) >= index.settings.horizon && !withheld.contains(&ruling.id)
    });
    Ok(own)
}

/// What [`pull_versions`] has fetched.
#[derive(Debug, Default)]
pub struct Fetched {
    /// How many versions are new to the store.
    pub versions: usize,
    /// How many files were transferred.
    pub files: usize,
    /// The size of those files together.
    pub bytes: u64,
    /// Allowed versions that were refused, and so stay invisible, each with the cause.
    pub refused: Vec<String>,
    /// Versions that were refused, but would not be served anyway, or are here already.
    pub warnings: Vec<String>,
    /// The confidential groups that this home may not read, though it has asked for their versions.
    pub closed_groups: BTreeSet<String>,
    /// Whether one of the refused versions is in such a group.
    pub lacks_permission: bool,
}

/// Which of an index's versions a home wants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    /// Whether it wants every version that it may read.
    pub is_everything: bool,
    /// The versions that it cannot do without.
    pub essential: HashSet<Digest>,
    /// The versions that it does without if they are confidential, and it may not read them.
    pub optional: HashSet<Digest>,
}

impl Wanted {
    /// Wants every version that the home may read, as a publisher does.
    pub fn everything() -> Self {
        Self { is_everything: true, ..Self::default() }
    }

    /// Returns whether the version with `digest` is wanted.
    pub fn includes(&self, digest: &Digest) -> bool {
        self.is_everything || self.essential.contains(digest) || self.optional.contains(digest)
    }
}

/// Enters the versions of `index` that the store does not know as absent ones, so that it can be
/// asked which of them a set means.
pub fn list_versions(store: &Store, index: &Index) -> Result<()> {
    let registry = &store.registry;
    registry.write(|| {
        for listed in &index.versions {
            if registry.versions().insert_absent(listed)? {
                registry.rulings().apply(&listed.digest)?;
            }
        }
        registry.versions().align(&index.versions)
    })
}

/// Fetches the `wanted` versions of `index` that the store lacks, and new attestations of those that
/// it has. What was fetched before a failure is kept.
///
/// With `repair`, it checks every byte that the store has of them, and fetches what is damaged.
pub fn pull_versions(
    store: &Store,
    from: &dyn Objects,
    index: &Index,
    wanted: &Wanted,
    repair: bool,
    progress: Progress,
) -> Result<Fetched> {
    let _lease = store.locks().lease()?;
    let signers = Signers::of(store)?;
    let stored: HashSet<(Digest, Origin)> =
        store.versions()?.into_iter().map(|version| (version.digest, version.origin)).collect();
    let is_stored = |listed: &Listed| stored.contains(&(listed.digest, listed.origin.clone()));
    let envelopes = store.registry.attestations().digests()?;
    let is_complete = |listed: &Listed| {
        is_stored(listed) && listed.attestations.last().is_none_or(|last| envelopes.contains(last))
    };
    let held: HashSet<Digest> = stored.iter().map(|(digest, _)| *digest).collect();
    let purged = store.registry.purges().all()?;
    let mut asked: Vec<_> = index.versions.iter().collect();
    asked.retain(|listed| {
        let is_wanted = wanted.includes(&listed.digest) || held.contains(&listed.digest);
        is_wanted && !purged.contains(&listed.digest) && (repair || !is_complete(listed))
    });

    let proofs =
        transfer(&asked, |listed| fetch_proof(from, listed, &signers.at(&listed.origin))).all()?;
    let files = fetch_files(&store.blobs, from, &proofs, repair, progress)?;
    let mut fetched = Fetched {
        files: files.values().flatten().count(),
        bytes: files.values().flatten().sum(),
        ..Fetched::default()
    };

    let mut accepted = Vec::new();
    let mut closed = Vec::new();
    for (listed, proof) in asked.into_iter().zip(proofs) {
        let is_new = !is_stored(listed);
        if let Err(Refusal::Closed(cause)) = proof {
            closed.push((listed, cause));
            continue;
        }
        let checked = proof.map_err(Refusal::into_cause).and_then(|proof| {
            let version = rebuild(&store.blobs, listed, &proof.manifest, &files)?;
            Ok(Accepted { version, attestations: proof.attestations, is_new })
        });
        match checked {
            Ok(version) => accepted.push(version),
            Err(cause) => {
                let message = format!("{}@{} is refused: {cause}", listed.name, listed.label);
                if is_allowed(store, listed)? && (repair || is_new) {
                    fetched.refused.push(message);
                } else {
                    fetched.warnings.push(message);
                }
            }
        }
    }
    for (listed, cause) in closed {
        // The same content may have come from a public origin.
        let is_here = held.contains(&listed.digest)
            || accepted.iter().any(|other| other.version.digest == listed.digest);
        if !is_here && wanted.essential.contains(&listed.digest) && is_allowed(store, listed)? {
            let Listed { name, label, .. } = listed;
            fetched.refused.push(format!("{name}@{label} is confidential: {cause}"));
            fetched.lacks_permission = true;
        }
        fetched.closed_groups.extend(listed.group.clone());
    }
    fetched.versions = accepted.iter().filter(|version| version.is_new).count();
    enter(store, &accepted, index)?;
    Ok(fetched)
}

fn is_allowed(store: &Store, listed: &Listed) -> Result<bool> {
    let holding = store.registry.rulings().holding(&listed.digest)?;
    Ok(holding.is_some_and(|ruling| ruling.state == State::Allowed))
}

/// Why a version has no proof.
enum Refusal {
    /// It is confidential, and this home cannot read its group's prefix.
    Closed(String),
    /// One of its objects is missing, damaged or not trusted.
    Unsound(String),
}

impl Refusal {
    fn into_cause(self) -> String {
        let (Self::Closed(cause) | Self::Unsound(cause)) = self;
        cause
    }
}

/// A version's manifest, with the attestations that trusted keys have made about it.
struct Proof<'a> {
    /// Where its files are.
    place: Place<'a>,
    manifest: Manifest,
    manifest_bytes: Vec<u8>,
    attestations: Vec<Attestation>,
}

/// A version whose signature and files have been checked.
struct Accepted {
    version: NewVersion,
    attestations: Vec<Attestation>,
    /// Whether the store did not have it at its origin.
    is_new: bool,
}

/// Fetches one object, and checks it against its digest.
fn fetch(
    from: &dyn Objects,
    place: Place,
    kind: Kind,
    digest: &Digest,
    max_bytes: u64,
) -> Result<Checked<Vec<u8>>> {
    let path = place.path(kind, digest);
    Ok(checked(&path, digest, from.get(&path, max_bytes, None)?))
}

fn checked(path: &str, digest: &Digest, answer: Got) -> Checked<Vec<u8>> {
    match answer {
        Got::Found { bytes, .. } if Digest::of(&bytes) == *digest => Ok(bytes),
        Got::Found { .. } => Err(format!("{path} does not match its SHA-256")),
        Got::Forbidden(error) => Err(error.with_cause()),
        Got::Missing | Got::Unchanged => Err(format!("{path} is missing")),
    }
}

/// Reads a version's manifest at a remote. If there is no sound one, it returns the remote's answer.
pub(super) fn read_manifest(
    from: &dyn Objects,
    place: Place,
    digest: &Digest,
) -> Result<Result<Manifest, Got>> {
    let answer = from.get(&place.path(Kind::Manifest, digest), MAX_PROOF_BYTES, None)?;
    let manifest = match &answer {
        Got::Found { bytes, .. } if Digest::of(bytes) == *digest => Manifest::parse(bytes).ok(),
        _ => None,
    };
    Ok(manifest.ok_or(answer))
}

fn fetch_proof<'a>(
    from: &dyn Objects,
    listed: &'a Listed,
    keys: &[PublicKey],
) -> Result<Result<Proof<'a>, Refusal>> {
    let place = listed.place();
    let path = place.path(Kind::Manifest, &listed.digest);
    let answer = from.get(&path, MAX_PROOF_BYTES, None)?;
    // A mirror that leaves the prefix out answers that the manifest is missing.
    let is_closed = place != Place::PUBLIC && matches!(answer, Got::Forbidden(_) | Got::Missing);
    let manifest = match checked(&path, &listed.digest, answer) {
        Err(cause) if is_closed => return Ok(Err(Refusal::Closed(cause))),
        manifest => manifest,
    };
    let mut envelopes = Vec::new();
    for digest in &listed.attestations {
        envelopes.push(fetch(from, place, Kind::Attestation, digest, MAX_PROOF_BYTES)?);
    }
    Ok(check_proof(listed, envelopes, manifest, keys).map_err(Refusal::Unsound))
}

fn check_proof<'a>(
    listed: &'a Listed,
    envelopes: Vec<Checked<Vec<u8>>>,
    manifest_bytes: Checked<Vec<u8>>,
    keys: &[PublicKey],
) -> Checked<Proof<'a>> {
    let digest = &listed.digest;
    let mut attestations = Vec::new();
    let mut last_failure = Error::Unsigned(*digest);
    for envelope in envelopes {
        let envelope = String::from_utf8_lossy(&envelope?).into_owned();
        let verify_as = |predicate| {
            let verified = attestation::verify(envelope.clone(), predicate, digest, keys)?;
            let key_id = verified.key.id().to_owned();
            if predicate == Predicate::Sandbox {
                let manifest = Manifest::parse(manifest_bytes.as_deref().unwrap_or_default())?;
                Observed::checked(verified.claim, digest, &manifest)?;
            } else if predicate == Predicate::Evals {
                evaluated::checked(verified.claim, digest)?;
            }
            Ok(Attestation { predicate, key_id, envelope: verified.envelope })
        };
        let verified = verify_as(Predicate::Origin)
            .or_else(|_: Error| verify_as(Predicate::Sandbox))
            .or_else(|_| verify_as(Predicate::Evals))
            .or_else(|_| verify_as(Predicate::Intake));
        match verified {
            Ok(attestation) => attestations.push(attestation),
            Err(error) => last_failure = error,
        }
    }
    if !attestations.iter().any(|signed| signed.predicate == Predicate::Origin) {
        return Err(last_failure.to_string());
    }
    let manifest_bytes = manifest_bytes?;
    let manifest = Manifest::parse(&manifest_bytes).map_err(|error| error.to_string())?;
    let size = manifest.files().iter().fold(0, |sum, file| file.size.saturating_add(sum));
    if size > MAX_BYTES || manifest.files().len() > MAX_FILES {
        return Err("it is over the limits of a skill".into());
    }
    Ok(Proof { place: listed.place(), manifest, manifest_bytes, attestations })
}

/// Stores the manifests of the good `proofs`, and those of their files that the store lacks.
/// Returns the size of each file that was asked for, or why it is refused.
fn fetch_files(
    blobs: &Blobs,
    from: &dyn Objects,
    proofs: &[Result<Proof, Refusal>],
    repair: bool,
    progress: Progress,
) -> Result<BTreeMap<Digest, Checked<u64>>> {
    let mut sizes = BTreeMap::new();
    for proof in proofs.iter().flatten() {
        for file in proof.manifest.files() {
            sizes.entry(file.sha256).or_insert((file.size, proof.place));
        }
    }
    let is_lacking = |(digest, (size, _)): &(Digest, (u64, Place))| {
        !blobs.has(digest, *size) || (repair && blobs.read(digest).is_err())
    };
    let wanted: Vec<_> = sizes.into_iter().filter(is_lacking).collect();

    let batch = blobs.repairing_batch()?;
    let count = AtomicUsize::new(0);
    let Transfers { done, outcome } = transfer(&wanted, |(digest, (size, place))| {
        let bytes = fetch(from, *place, Kind::Blob, digest, *size)?;
        if let Ok(bytes) = &bytes {
            batch.put(bytes)?;
        }
        progress(count.fetch_add(1, Ordering::Relaxed) + 1, wanted.len());
        Ok((*digest, bytes.map(|_| *size)))
    });
    let mut kept: HashSet<_> = done.iter().map(|(digest, _)| *digest).collect();
    for proof in proofs.iter().flatten() {
        kept.insert(batch.put(&proof.manifest_bytes)?);
    }
    batch.commit(&kept)?;
    outcome?;
    Ok(done.into_iter().collect())
}

/// Describes a version from its own bytes, and not from what the index says of them.
fn rebuild(
    blobs: &Blobs,
    listed: &Listed,
    manifest: &Manifest,
    fetched: &BTreeMap<Digest, Checked<u64>>,
) -> Checked<NewVersion> {
    let mut files = Vec::new();
    for entry in manifest.files() {
        if let Some(Err(cause)) = fetched.get(&entry.sha256) {
            return Err(cause.clone());
        }
        files.push(blobs.read_file(entry).map_err(|error| error.with_cause())?);
    }
    let name = listed.name.as_str();
    let bundle = Bundle::new(name.into(), name, files).map_err(|note| note.to_string())?;
    let mut version = NewVersion::of(&bundle, &listed.origin);
    if version.digest != listed.digest {
        return Err("its manifest does not describe its files".into());
    }
    // A key's scope is checked against the listed name, so that must be the name that is served.
    if version.name != listed.name {
        return Err(format!("its files call it {}", version.name));
    }
    version.label = Some(listed.label.clone());
    version.standing.is_imported = listed.imported;
    // Only the decisions of the index can allow it.
    version.standing.state = State::Candidate;
    Ok(version)
}

fn enter(store: &Store, accepted: &[Accepted], index: &Index) -> Result<()> {
    let own_key = store.keys.own_id()?;
    let registry = &store.registry;
    registry.write(|| {
        for Accepted { version, attestations, is_new } in accepted {
            // A purge may have come in during the download.
            if registry.purges().has(&version.digest)? {
                registry.purges().mark_pending(&version.digest)?;
            }
            registry.versions().insert_content(version)?;
            registry.versions().insert_sighting(version)?;
            // A home can have results for content that it does not store.
            let has_own_results = match &own_key {
                Some(key) => registry.attestations().has(Predicate::Evals, &version.digest, key)?,
                None => false,
            };
            for attestation in attestations {
                let is_lacking = match attestation.predicate {
                    Predicate::Evals => !has_own_results,
                    Predicate::Origin | Predicate::Intake | Predicate::Sandbox => *is_new,
                };
                // What this home has signed since is later than what it once pushed.
                if is_lacking || Some(&attestation.key_id) != own_key.as_ref() {
                    registry.attestations().insert(
                        &version.digest,
                        &version.origin,
                        attestation,
                    )?;
                }
            }
            registry.rulings().apply(&version.digest)?;
        }
        registry.versions().align(&index.versions)
    })
}
