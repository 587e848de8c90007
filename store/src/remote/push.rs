//! From this store to a remote. What is there already is merged, and never replaced.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::Serialize;

use super::index::Listed;
use super::{INDEX, Index, Objects, path, transfer};
use crate::attestation::{INTAKE_PREDICATE, ORIGIN_PREDICATE};
use crate::keys::PrivateKey;
use crate::registry::now;
use crate::skill::text::pattern;
use crate::standing::{Basis, Ruling, random_id};
use crate::{Digest, Error, Progress, Result, Store, Version};

/// Each lost race is another publisher's success.
const MOST_TRIES: u64 = 30;

/// How much is pushed. Each has all of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Scope {
    /// So that a revocation waits for no upload.
    Decisions,
    Versions,
    /// With the sets, and signed anew even if nothing has changed.
    All,
    /// And every object is written again.
    Repair,
}

#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Pushed {
    pub serial: u64,
    pub versions: usize,
    pub decisions: usize,
    pub objects: usize,
    pub bytes: u64,
    /// Those that were written or removed.
    pub sets: Vec<String>,
    /// Sets that were left, since another publisher has changed them too.
    pub conflicts: Vec<String>,
}

/// A version with its envelopes.
type Signed = (Version, Vec<String>);

impl Store {
    pub fn push(&mut self, to: &dyn Objects, scope: Scope, progress: Progress) -> Result<Pushed> {
        let (_lease, key, url) = (self.lease()?, PrivateKey::load_or_create(&self.home)?, to.url());
        let (mut pushed, mut sent) = (Pushed::default(), HashSet::new());
        for tries in 0..MOST_TRIES {
            let (known, found) = (self.known(url)?, self.read_index(to, None)?);
            let is_publisher =
                found.as_ref().map_or(known.as_ref().is_none_or(|it| it.is_publisher), |it| {
                    it.publishers.iter().any(|id| id == key.public.id())
                });
            if !is_publisher {
                return Err(Error::NotPublisher(url.into()));
            }
            found.iter().try_for_each(|index| self.take_index(url, index).map(drop))?;
            let is_there = found.is_some();
            let before = found.unwrap_or_else(|| {
                Index::empty(known.as_ref().map_or_else(random_id, |it| it.id.clone()))
            });
            // A remote that was wiped or put back needs all that it has lost.
            let has_lost = known.as_ref().is_some_and(|it| it.serial > before.serial);
            let scope = if has_lost { scope.max(Scope::Versions) } else { scope };
            let (rulings, mut index) = (Ruling::all(&self.registry.0)?, before.clone());
            let own =
                if scope == Scope::Decisions { Vec::new() } else { self.publishable(&rulings)? };
            let listed =
                HashSet::<_>::from_iter(before.versions.iter().map(|it| (it.digest, &it.origin)));
            let is_new = |(it, _): &&Signed| {
                scope == Scope::Repair || !listed.contains(&(it.digest, &it.origin))
            };
            let new = Vec::from_iter(
                own.iter()
                    .filter(is_new)
                    .filter(|(it, _)| sent.insert((it.digest, it.origin.clone()))),
            );
            self.upload(to, &new, scope == Scope::Repair, &mut pushed, progress)?;

            index.merge(&own, rulings);
            let agreed = (scope >= Scope::All || has_lost)
                .then(|| self.push_sets(url, &mut index, has_lost, &mut pushed))
                .transpose()?;
            let keys = self.trusted_keys()?.into_iter().map(|key| key.id().to_owned());
            index.publishers =
                BTreeSet::from_iter(keys.chain(index.publishers)).into_iter().collect();
            (pushed.versions, pushed.decisions) = (
                index.versions.len() - before.versions.len(),
                index.decisions.len() - before.decisions.len(),
            );
            if index != before || scope >= Scope::All || has_lost {
                (index.serial, index.signed) =
                    (known.map_or(0, |it| it.serial).max(before.serial) + 1, now());
                if is_there && before.tag.is_none() {
                    return Err(Error::Remote {
                        action: "write to",
                        url: url.into(),
                        cause: "it gives no ETag, so two publishers could lose work".into(),
                    });
                } else if !to.swap(INDEX, index.sealed(&key), before.tag.as_deref())? {
                    std::thread::sleep(Duration::from_millis(
                        u64::from(std::process::id()) % 7 * 10 + tries * 10,
                    ));
                    continue;
                }
                self.take_index(url, &index)?;
            }
            agreed.iter().try_for_each(|sets| self.agree_on_sets(url, sets))?;
            return Ok(Pushed { serial: index.serial, ..pushed });
        }
        Err(Error::Remote {
            action: "write to",
            url: url.into(),
            cause: "its index keeps changing".into(),
        })
    }

    /// What was only given to a session stays here.
    fn publishable(&self, rulings: &[Ruling]) -> Result<Vec<Signed>> {
        let promoted = HashSet::<_>::from_iter(
            rulings.iter().filter_map(|it| Some((it.digest, &it.channel.as_ref()?.0))),
        );
        let versions = self
            .versions()?
            .into_iter()
            .filter(|it| it.head_order.is_some() || promoted.contains(&(it.digest, &it.origin)));
        let mut query = self.registry.0.prepare("SELECT envelope FROM attestation WHERE digest = ? AND origin = ? AND predicate IN (?, ?) ORDER BY rowid")?;
        let signed = |version: Version| {
            let values = [
                &*version.digest.to_string(),
                version.origin.as_str(),
                ORIGIN_PREDICATE,
                INTAKE_PREDICATE,
            ]
            .map(str::to_owned);
            Ok((version, query.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?))
        };
        versions.map(signed).collect()
    }

    fn upload(
        &self,
        to: &dyn Objects,
        new: &[&Signed],
        is_repair: bool,
        pushed: &mut Pushed,
        progress: Progress,
    ) -> Result<()> {
        let wanted = Vec::from_iter(new.iter().map(|(it, _)| (it.digest, &it.origin)));
        let trusted = self.trusted(&wanted)?.into_iter().collect::<Result<Vec<_>>>()?;
        let files = trusted
            .iter()
            .flat_map(|it| it.manifest.files())
            .map(|file| ("blobs", file.sha256, None));
        let envelopes = new
            .iter()
            .flat_map(|(_, all)| all)
            .map(|it| ("attestations", Digest::of(it.as_bytes()), Some(it)));
        let proofs = wanted.iter().map(|(digest, _)| ("manifests", *digest, None)).chain(envelopes);
        let stages = [BTreeSet::from_iter(files), proofs.collect()].map(Vec::from_iter);
        let (blobs, done, total) =
            (&self.blobs, AtomicUsize::new(0), stages.iter().map(Vec::len).sum());
        for stage in stages {
            let (sizes, outcome) = transfer(&stage, |(folder, digest, text)| {
                let path = path(folder, digest);
                progress(done.fetch_add(1, Ordering::Relaxed) + 1, total);
                if !is_repair && to.has(&path)? {
                    return Ok(None);
                }
                let bytes =
                    text.map_or_else(|| blobs.read(digest), |text| Ok(text.clone().into()))?;
                let size = bytes.len() as u64;
                to.put(&path, bytes).map(|()| Some(size))
            });
            outcome?;
            pushed.objects += sizes.iter().flatten().count();
            pushed.bytes += sizes.iter().flatten().sum::<u64>();
        }
        Ok(())
    }
}

impl Index {
    fn merge(&mut self, own: &[Signed], rulings: Vec<Ruling>) {
        let places = HashMap::<_, _>::from_iter(
            self.versions.iter().map(|it| (it.digest, it.origin.clone())).zip(0..),
        );
        for (version, envelopes) in own {
            let Version {
                digest,
                origin,
                name,
                head_order: head,
                imported,
                is_removed: removed,
                ..
            } = version.clone();
            if let Some(&at) = places.get(&(digest, origin.clone())) {
                let it: &mut Listed = &mut self.versions[at];
                (it.head, it.imported, it.removed) =
                    (it.head.max(head), it.imported || imported, removed);
            } else {
                let (label, attestations) = (
                    self.label_for(version),
                    envelopes.iter().map(|it| Digest::of(it.as_bytes())).collect(),
                );
                self.versions.push(Listed {
                    digest,
                    origin,
                    name,
                    label,
                    head,
                    imported,
                    removed,
                    attestations,
                });
            }
        }
        let known = HashSet::<_>::from_iter(self.decisions.iter().map(|it| it.id.clone()));
        let listed = HashSet::<_>::from_iter(self.versions.iter().map(|it| it.digest));
        let is_shared = |it: &Ruling| it.basis != Basis::Session || listed.contains(&it.digest);
        self.decisions
            .extend(rulings.into_iter().filter(|it| !known.contains(&it.id) && is_shared(it)));
    }

    /// Two homes each count `r1`, `r2`… and a pin must go on meaning one version.
    fn label_for(&self, new: &Version) -> String {
        let taken = HashSet::<_>::from_iter(
            self.versions.iter().filter(|it| it.origin == new.origin).map(|it| &it.label),
        );
        let is_counted = taken.contains(&new.label) && pattern!(r"^r\d+$").is_match(&new.label);
        let mut free =
            (taken.len() + 1..).map(|number| format!("r{number}")).filter(|it| !taken.contains(it));
        is_counted.then(|| free.next()).flatten().unwrap_or_else(|| new.label.clone())
    }
}
