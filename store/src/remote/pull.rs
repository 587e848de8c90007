//! From a remote to this store. Decisions come first, since they need no transfer and may be urgent.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use rusqlite::TransactionBehavior;
use serde::Serialize;

use super::index::Listed;
use super::{Got, Index, Objects, path, transfer};
use crate::attestation::{self, INTAKE_PREDICATE, ORIGIN_PREDICATE};
use crate::keys::PrivateKey;
use crate::registry::{insert_content, insert_envelope, insert_sighting};
use crate::skill::{Bundle, File, MAX_BYTES, MAX_FILES};
use crate::standing::{Basis, Ruling};
use crate::{
    Digest, Error, Manifest, Progress, PublicKey, Result, State, Store, Version, standing,
};

/// Of a manifest or an attestation.
const MAX_PROOF_BYTES: u64 = 64 << 20;

#[derive(Debug, Default, Serialize)]
pub struct Pulled {
    pub versions: usize,
    pub files: usize,
    pub bytes: u64,
    /// Those that were written or removed.
    pub sets: Vec<String>,
    pub warnings: Vec<String>,
    /// Versions that stay invisible, each with the cause.
    pub refused: Vec<String>,
}

/// An error is the cause of refusing one version, and does not stop the others.
type Checked<T> = Result<T, String>;

struct Described {
    manifest: Manifest,
    bytes: Vec<u8>,
    /// Each with its predicate and its key's id.
    envelopes: Vec<(&'static str, String, String)>,
}

fn fetch(from: &dyn Objects, folder: &str, digest: &Digest, most: u64) -> Result<Checked<Vec<u8>>> {
    let path = path(folder, digest);
    Ok(match from.get(&path, most, None)? {
        Got::Found { bytes, .. } if Digest::of(&bytes) == *digest => Ok(bytes),
        Got::Found { .. } => Err(format!("{path} does not match its SHA-256")),
        _ => Err(format!("{path} is missing")),
    })
}

fn describe(from: &dyn Objects, listed: &Listed, keys: &[PublicKey]) -> Result<Checked<Described>> {
    let mut texts = Vec::new();
    for digest in &listed.attestations {
        texts.push(fetch(from, "attestations", digest, MAX_PROOF_BYTES)?);
    }
    let bytes = fetch(from, "manifests", &listed.digest, MAX_PROOF_BYTES)?;
    Ok((|| {
        let (mut envelopes, mut failure) = (Vec::new(), Error::Unsigned(listed.digest));
        for text in texts {
            let text = String::from_utf8_lossy(&text?).into_owned();
            let open = |kind| {
                attestation::verify(&text, kind, &listed.digest, keys)
                    .map(|(key, _)| (kind, key.id().to_owned()))
            };
            match open(ORIGIN_PREDICATE).or_else(|_| open(INTAKE_PREDICATE)) {
                Ok((kind, key)) => envelopes.push((kind, key, text)),
                Err(error) => failure = error,
            }
        }
        if !envelopes.iter().any(|(kind, ..)| *kind == ORIGIN_PREDICATE) {
            return Err(failure.to_string());
        }
        let bytes = bytes?;
        let manifest = Manifest::parse(&bytes).map_err(|error| error.to_string())?;
        let size = manifest.files().iter().fold(0, |sum, file| file.size.saturating_add(sum));
        match size <= MAX_BYTES && manifest.files().len() <= MAX_FILES {
            true => Ok(Described { manifest, bytes, envelopes }),
            false => Err("it is over the limits of a skill".into()),
        }
    })())
}

impl Store {
    /// Verifies the remote's index and takes in its decisions. Returns it, and how many were new.
    pub fn pull_index(
        &mut self,
        from: &dyn Objects,
        last: Option<&Index>,
    ) -> Result<(Index, usize)> {
        // Before the request, since another pull may take a later index meanwhile.
        let (url, known) = (from.url(), self.known(from.url())?);
        let index = self.read_index(from, last)?.ok_or_else(|| Error::NoIndex(url.into()))?;
        if let Some(known) = known.filter(|known| known.serial > index.serial) {
            let cause = format!(
                "it is number {}, and this home has seen number {}",
                index.serial, known.serial
            );
            return Err(Error::OtherIndex { url: url.into(), cause });
        }
        let new = if last == Some(&index) { 0 } else { self.take_index(url, &index)? };
        Ok((index, new))
    }

    /// Fetches the versions that the store lacks, and then the sets. What was fetched before a failure
    /// is kept. With `repair`, it checks every byte that the store has, and fetches what is damaged.
    pub fn pull_versions(
        &mut self,
        from: &dyn Objects,
        index: &Index,
        repair: bool,
        progress: Progress,
    ) -> Result<Pulled> {
        let mut pulled = self.fetch_versions(from, index, repair, progress)?;
        // A set may pin a version that was refused.
        if pulled.refused.is_empty() {
            self.pull_sets(from.url(), index, &mut pulled)?;
        }
        let listed = HashSet::<_>::from_iter(index.decisions.iter().map(|it| &it.id));
        let unlisted = Ruling::all(&self.registry.0)?
            .iter()
            .filter(|it| it.basis != Basis::Session && !listed.contains(&it.id))
            .count();
        if unlisted > 0
            && self
                .known(from.url())?
                .is_some_and(|it| it.is_publisher && it.serial == index.serial)
        {
            pulled.warnings.push(format!(
                "the index lacks {unlisted} of this home's decisions, until it pushes"
            ));
        }
        Ok(pulled)
    }

    pub(super) fn fetch_versions(
        &mut self,
        from: &dyn Objects,
        index: &Index,
        repair: bool,
        progress: Progress,
    ) -> Result<Pulled> {
        let (_lease, keys) = (self.lease()?, self.trusted_keys()?);
        let own_key = PrivateKey::load(&self.home)?.map(|key| key.public.id().to_owned());
        let had =
            HashSet::<_>::from_iter(self.versions()?.into_iter().map(|it| (it.digest, it.origin)));
        let envelopes: HashSet<_> =
            (self.registry.0.prepare("SELECT envelope FROM attestation")?)
                .query_map([], |row| Ok(Digest::of(row.get_ref(0)?.as_bytes()?)))?
                .collect::<Result<_, _>>()?;
        let is_whole = |it: &Listed| {
            had.contains(&(it.digest, it.origin.clone()))
                && it.attestations.last().is_none_or(|it| envelopes.contains(it))
        };
        let missing = Vec::from_iter(index.versions.iter().filter(|it| repair || !is_whole(it)));
        let (described, outcome) =
            transfer(&missing, |listed| Ok((*listed, describe(from, listed, &keys)?)));
        outcome?;

        let manifests = described.iter().filter_map(|(_, it)| it.as_ref().ok());
        let files = manifests
            .clone()
            .flat_map(|it| it.manifest.files())
            .map(|file| (file.sha256, file.size));
        let (blobs, batch, done) = (&self.blobs, self.blobs.batch(true)?, AtomicUsize::new(0));
        let wanted =
            Vec::from_iter(BTreeMap::from_iter(files).into_iter().filter(|(digest, size)| {
                !blobs.has(digest, *size) || (repair && blobs.read(digest).is_err())
            }));
        let (fetched, outcome) = transfer(&wanted, |(digest, size)| {
            let bytes = fetch(from, "blobs", digest, *size)?;
            bytes.iter().try_for_each(|bytes| batch.put(bytes).map(drop))?;
            progress(done.fetch_add(1, Ordering::Relaxed) + 1, wanted.len());
            Ok((*digest, bytes.map(|_| *size)))
        });
        let mut kept = HashSet::from_iter(fetched.iter().map(|(digest, _)| *digest));
        for Described { bytes, .. } in manifests {
            kept.insert(batch.put(bytes)?);
        }
        batch.commit(&kept)?;
        outcome?;

        let fetched = BTreeMap::from_iter(fetched);
        let mut pulled = Pulled {
            files: fetched.values().flatten().count(),
            bytes: fetched.values().flatten().sum(),
            ..Pulled::default()
        };
        let mut whole = Vec::new();
        for (listed, described) in described {
            match described
                .and_then(|it| Ok((self.rebuild(listed, &it.manifest, &fetched)?, it.envelopes)))
            {
                Ok(version) => whole.push(version),
                Err(cause) => {
                    // One that would not be served anyway, or is here already, holds nothing up.
                    let is_wanted = Ruling::standing(&self.registry.0, &listed.digest)?
                        .last()
                        .is_some_and(|it| it.state == State::Allowed)
                        && (repair || !had.contains(&(listed.digest, listed.origin.clone())));
                    let all = if is_wanted { &mut pulled.refused } else { &mut pulled.warnings };
                    all.push(format!("{}@{} is refused: {cause}", listed.name, listed.label));
                }
            }
        }
        let tx = self.registry.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (version, envelopes) in &whole {
            insert_content(&tx, version)?;
            insert_sighting(&tx, version)?;
            let is_new = !had.contains(&(version.digest, version.origin.clone()));
            pulled.versions += usize::from(is_new);
            // What this home has signed since is later than what it once pushed.
            for (kind, key, text) in
                envelopes.iter().filter(|(_, key, _)| is_new || Some(key) != own_key.as_ref())
            {
                insert_envelope(&tx, version, kind, key, text)?;
            }
            standing::settle(&tx, &version.digest)?;
        }
        index.align(&tx)?;
        tx.commit()?;
        Ok(pulled)
    }

    /// From its own bytes, and not from what the index says of them.
    fn rebuild(
        &self,
        listed: &Listed,
        manifest: &Manifest,
        fetched: &BTreeMap<Digest, Checked<u64>>,
    ) -> Checked<Version> {
        let files = manifest.files().iter().map(|file| {
            fetched.get(&file.sha256).cloned().transpose()?;
            let bytes = self.blobs.read(&file.sha256).map_err(|error| error.with_cause())?;
            Ok(File { path: file.path.clone(), executable: file.executable, bytes })
        });
        let bundle = Bundle::new(
            listed.name.as_str().into(),
            listed.name.as_str(),
            files.collect::<Checked<_>>()?,
        );
        let version = bundle.map_err(|note| note.to_string())?.version(&listed.origin);
        (version.digest == listed.digest)
            .then_some(())
            .ok_or("its manifest does not describe its files")?;
        Ok(Version {
            label: listed.label.clone(),
            imported: listed.imported,
            state: State::Candidate,
            ..version
        })
    }
}
