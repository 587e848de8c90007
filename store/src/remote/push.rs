//! From this store to a remote. What is there already is merged, and never replaced.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::Serialize;

use super::index::Listed;
use super::{Got, INDEX, Index, Known, Objects, path, transfer};
use crate::attestation::{self, INTAKE_PREDICATE, ORIGIN_PREDICATE};
use crate::keys::PrivateKey;
use crate::registry::{insert_envelope, now};
use crate::skill::text::pattern;
use crate::standing::{Basis, Ruling, random_id};
use crate::{Digest, Error, Progress, Promotion, Result, State, Store, Version};

/// Each lost race is another publisher's success.
const MAX_TRIES: u64 = 30;

/// How much is pushed. Each has all of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// So that a revocation waits for no upload.
    Decisions,
    Versions,
    /// With the sets, and signed anew even if nothing has changed.
    All,
    /// And every object is written again, and an index that is gone or refused is replaced.
    Repair,
}

#[derive(Debug, Default, Serialize)]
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
    /// Versions that stay in this home since they hold a local secret, each with that file.
    pub left_out: Vec<String>,
}

/// A version with its envelopes.
type Signed = (Version, Vec<String>);

/// Why these sets, by their files' names, would fail on a host that has these versions.
pub type Vet<'a> =
    &'a dyn Fn(&BTreeMap<String, String>, Vec<Version>, Vec<Promotion>) -> Option<String>;

impl Store {
    pub fn push(
        &mut self,
        to: &dyn Objects,
        scope: Scope,
        vet: Vet,
        progress: Progress,
    ) -> Result<Pushed> {
        let (_lease, key, url) = (self.lease()?, PrivateKey::load_or_create(&self.home)?, to.url());
        let (mut pushed, mut sent) = (Pushed::default(), HashSet::new());
        for tries in 0..MAX_TRIES {
            let known = self.known(url)?;
            let before = self.base(to, known.as_ref(), scope, key.public.id())?;
            let seen = known.map_or(0, |it| it.serial);
            // A remote that was put back needs all that it has lost.
            let has_lost = seen > before.serial;
            let (rulings, mut index, mut own) =
                (Ruling::all(&self.registry.0)?, before.clone(), Vec::new());
            if scope > Scope::Decisions || has_lost {
                self.fetch_versions(to, &before, false, &|_, _| ())?;
                own = self.publishable(&rulings, &before, scope, &mut pushed)?;
                let listed = HashSet::<_>::from_iter(
                    before
                        .versions
                        .iter()
                        .flat_map(|it| &it.attestations)
                        .filter(|_| scope < Scope::Repair),
                );
                let is_new = |(_, all): &&Signed| {
                    all.iter().map(|it| Digest::of(it.as_bytes())).any(|it| !listed.contains(&it))
                };
                let new = Vec::from_iter(
                    own.iter()
                        .filter(is_new)
                        .filter(|(it, _)| sent.insert((it.digest, it.origin.clone()))),
                );
                self.upload(to, &new, scope == Scope::Repair, &mut pushed, progress)?;
            }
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
                if scope > Scope::Decisions {
                    self.vet(url, &index, vet, &pushed)?;
                }
                (index.serial, index.signed) = (seen.max(before.serial) + 1, now());
                if !to.swap(INDEX, index.sealed(&key), before.tag.as_deref())? {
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
            cause: "its index keeps changing, or it does not honour If-Match".into(),
        })
    }

    /// The index to add to, once it is taken in. Only a person makes or replaces one: where none is
    /// found, a share may just be unmounted.
    fn base(
        &mut self,
        to: &dyn Objects,
        known: Option<&Known>,
        scope: Scope,
        key_id: &str,
    ) -> Result<Index> {
        let (url, may_replace) =
            (to.url(), scope == Scope::Repair && known.is_some_and(|it| it.is_publisher));
        let empty = Index::empty(known.map_or_else(random_id, |it| it.id.clone()));
        match self.read_index(to, None) {
            Ok(Some(index)) if index.publishers.iter().any(|id| id == key_id) => {
                self.take_index(url, &index).map(|_| index)
            }
            Ok(Some(_)) => Err(Error::NotPublisher(url.into())),
            Ok(None) if may_replace || (known.is_none() && scope >= Scope::All) => Ok(empty),
            Ok(None) => Err(Error::NoIndex(url.into())),
            Err(
                Error::BadIndex { .. } | Error::OtherIndex { .. } | Error::UnknownPublisher { .. },
            ) if may_replace => match to.get(INDEX, 256 << 20, None)? {
                Got::Found { tag, .. } => Ok(Index { tag, ..empty }),
                _ => Ok(empty),
            },
            Err(error) => Err(error),
        }
    }

    fn vet(&self, url: &str, index: &Index, vet: Vet, pushed: &Pushed) -> Result<()> {
        let listed = HashMap::<_, _>::from_iter(
            index.versions.iter().map(|it| ((it.digest, it.origin.clone()), it)),
        );
        let as_listed = |version: Version| {
            let it = listed.get(&(version.digest, version.origin.clone()))?;
            Some(Version { label: it.label.clone(), head_order: it.head, ..version })
        };
        let own = self.versions()?;
        let published = own.iter().cloned().filter_map(as_listed).collect();
        let Some(mut cause) = vet(&index.sets, published, self.promotions()?) else {
            return Ok(());
        };
        // Where the sets work in this home, the cause is a version that stays here.
        if vet(&index.sets, own, self.promotions()?).is_none() {
            let kept_back = pushed.left_out.iter().map(|note| format!("; {note}"));
            cause = format!(
                "a set needs a version that is not pushed. Only one that has been allowed, and has \
                 no local secret, leaves this home{}. A host would say: {cause}",
                String::from_iter(kept_back)
            );
        }
        let cause = format!("sessions on its hosts would fail: {cause}");
        Err(Error::Remote { action: "write to", url: url.into(), cause })
    }

    /// Signs with this home's key every version that a trusted one has signed, so that the other can be retired.
    pub fn sign_again(&mut self) -> Result<()> {
        let (key, tx) = (PrivateKey::load_or_create(&self.home)?, &self.registry.0);
        for version in self.versions()?.iter().filter(|it| self.trusted_version(it).is_ok()) {
            let Version { digest, name, origin, .. } = version;
            let intake = self.intake(version).ok().flatten().map(|it| {
                (INTAKE_PREDICATE, attestation::sign(&key, digest, name, INTAKE_PREDICATE, &it))
            });
            for (kind, envelope) in intake
                .into_iter()
                .chain([(ORIGIN_PREDICATE, attestation::sign_origin(&key, digest, name, origin))])
            {
                insert_envelope(tx, version, kind, key.public.id(), &envelope)?;
            }
        }
        Ok(())
    }

    /// The versions that may leave this home, each with its envelopes.
    ///
    /// A version stays if it was only given to a session, was never allowed, holds a local secret, or
    /// is signed only by a retired key.
    fn publishable(
        &self,
        rulings: &[Ruling],
        index: &Index,
        scope: Scope,
        pushed: &mut Pushed,
    ) -> Result<Vec<Signed>> {
        let is_allowing =
            |ruling: &&Ruling| ruling.state == State::Allowed && ruling.basis != Basis::Session;
        let ever_allowed: HashSet<_> =
            rulings.iter().filter(is_allowing).map(|ruling| ruling.digest).collect();
        let listed: HashSet<_> = index.versions.iter().map(|listed| listed.digest).collect();
        pushed.left_out.clear();
        let promoted = HashSet::<_>::from_iter(
            rulings.iter().filter_map(|it| Some((it.digest, &it.channel.as_ref()?.0))),
        );
        let versions = self
            .versions()?
            .into_iter()
            .filter(|it| it.head_order.is_some() || promoted.contains(&(it.digest, &it.origin)));
        let mut query = self.registry.0.prepare("SELECT key_id, envelope FROM attestation WHERE digest = ? AND origin = ? ORDER BY rowid")?;
        let (keys, mut all) = (self.trusted_keys()?, Vec::new());
        for version in versions {
            if version.state != State::Allowed && !ever_allowed.contains(&version.digest) {
                continue;
            }
            // The files of a version that the index lists are not sent again, but for a repair.
            if (scope == Scope::Repair || !listed.contains(&version.digest))
                && let Some(secret) = self.secret_in(&version)?
            {
                pushed.left_out.push(secret.to_string());
                continue;
            }
            let found: Vec<(String, String)> = query
                .query_map([&version.digest.to_string(), version.origin.as_str()], |row| {
                    row.try_into()
                })?
                .collect::<Result<_, _>>()?;
            let envelopes = Vec::from_iter(
                found
                    .into_iter()
                    .filter(|(id, _)| keys.iter().any(|key| key.id() == id))
                    .map(|(_, it)| it),
            );
            all.extend((!envelopes.is_empty()).then_some((version, envelopes)));
        }
        Ok(all)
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
            let mut attestations =
                Vec::from_iter(envelopes.iter().map(|it| Digest::of(it.as_bytes())));
            if let Some(&at) = places.get(&(digest, origin.clone())) {
                let it: &mut Listed = &mut self.versions[at];
                (it.head, it.imported, it.removed) =
                    (it.head.max(head), it.imported || imported, removed);
                attestations.retain(|new| !it.attestations.contains(new));
                it.attestations.extend(attestations);
            } else {
                let label = self.label_for(version);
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
