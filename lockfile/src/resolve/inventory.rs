//! All that a store knows, indexed for the resolver.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use lockmount_skill::{Digest, Origin, Selector, State};
use lockmount_store::{Promotion, Store, Version};

use super::channels::Channels;
use super::select::Wanted;
use crate::Trial;

/// A store's versions and promotions, in memory.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    by_origin: BTreeMap<Origin, Vec<Version>>,
    /// Each origin, under every name that one of its versions has, and under its own text.
    origins_by_name: BTreeMap<String, BTreeSet<Origin>>,
    /// The channels of each skill that was ever promoted.
    channels: BTreeMap<Origin, Channels>,
    /// The snapshots that commands can name, and sets cannot.
    withheld: Vec<Version>,
}

impl Inventory {
    /// Indexes `versions`. `promotions` must have the oldest first.
    ///
    /// An agent can give a user's own skill any name, label and origin. So a version that is only a
    /// snapshot is withheld from sets wherever it could be taken for one that was vouched for.
    pub fn new(versions: Vec<Version>, promotions: Vec<Promotion>) -> Self {
        let mut inventory = Self::default();
        for Promotion { origin, channel, digest, canary } in promotions {
            inventory.channels.entry(origin).or_default().promote(channel, digest, canary);
        }
        let names = |version: &Version| {
            Vec::from_iter(version.origin.spellings().chain([version.name.to_string()]))
        };
        let vouched = versions.iter().filter(|version| inventory.is_vouched_for(version));
        let taken: HashSet<String> = vouched.flat_map(names).collect();
        let is_taken = |name: &String| {
            taken.contains(Selector::parse(name, |skill| taken.contains(skill)).skill)
        };
        for version in versions {
            let is_snapshot = version.history.is_snapshot && !inventory.is_vouched_for(&version);
            if is_snapshot && names(&version).iter().any(is_taken) {
                inventory.withheld.push(version);
                continue;
            }
            for name in names(&version) {
                inventory.origins_by_name.entry(name).or_default().insert(version.origin.clone());
            }
            inventory.by_origin.entry(version.origin.clone()).or_default().push(version);
        }
        inventory
    }

    /// Reads all that `store` has now.
    pub fn of(store: &Store) -> lockmount_store::Result<Self> {
        Ok(Self::new(store.versions()?, store.promotions()?))
    }

    /// Does the same, and adds the versions that are purged or not pulled. So a name means what it
    /// means on every other host.
    pub fn with_absent(store: &Store) -> lockmount_store::Result<Self> {
        Ok(Self::new([store.versions()?, store.absent_versions()?].concat(), store.promotions()?))
    }

    /// Returns the inventory as it would be if a person allowed `digest`.
    pub fn supposing_allowed(self, digest: Digest) -> Self {
        self.supposing(digest, State::Allowed)
    }

    /// Returns the inventory as it would be if a person put `digest` in `state`.
    pub fn supposing(mut self, digest: Digest, state: State) -> Self {
        for version in self.versions_mut().filter(|version| version.digest == digest) {
            version.standing.state = state;
            version.standing.is_provisional = false;
        }
        self
    }

    /// Returns the inventory as a production set sees it. There, a version that no person has
    /// allowed is still a candidate.
    pub(super) fn for_production(&self) -> Self {
        let mut strict = self.clone();
        for version in strict.versions_mut() {
            if version.is_allowed() && version.standing.is_provisional {
                version.standing.state = State::Candidate;
            }
        }
        strict
    }

    /// Lists the versions that a set can get with no pin, perhaps more than once.
    ///
    /// For each head and each channel, those are its latest version, its latest allowed version,
    /// the latest that a production set may have, and any that is being rolled out.
    pub fn followed(&self) -> impl Iterator<Item = Digest> {
        let heads = self.by_origin.keys().map(|origin| (origin, Wanted::Head));
        let channels = self.channels().map(|(origin, channel)| (origin, Wanted::Channel(channel)));
        heads.chain(channels).flat_map(|(origin, wanted)| {
            let history = self.history(origin, wanted);
            let allowed = || history.iter().copied().filter(|version| version.is_allowed());
            let in_production = allowed().find(|version| !version.standing.is_provisional);
            let canary = self.rollout(origin, wanted).map(|(_, version)| version);
            let followed = [history.first().copied(), allowed().next(), in_production, canary];
            followed.into_iter().flatten().map(|version| version.digest)
        })
    }

    /// Returns whether any skill has, or once had, `skill` as its name or origin.
    pub(super) fn has(&self, skill: &str) -> bool {
        self.origins_by_name.contains_key(skill)
    }

    /// Returns whether an operator ever added or promoted `version`, and did not just give it to a
    /// session.
    pub(super) fn is_vouched_for(&self, version: &Version) -> bool {
        let channels = self.channels.get(&version.origin);
        version.history.head_order.is_some()
            || channels.is_some_and(|channels| channels.has_had(&version.digest))
    }

    /// Returns the versions of the skill at `origin`.
    pub(super) fn at(&self, origin: &Origin) -> &[Version] {
        self.by_origin.get(origin).map_or(&[], Vec::as_slice)
    }

    /// Lists the versions that a channel has stood for and was not rolled back from, the latest first.
    pub(super) fn promoted(&self, origin: &Origin, channel: &str) -> Vec<&Version> {
        let Some(channels) = self.channels.get(origin) else { return Vec::new() };
        let placed = |version: &Version| channels.position(channel, &version.digest);
        let mut versions: Vec<_> = self.at(origin).iter().collect();
        versions.retain(|version| placed(version).is_some());
        versions.sort_by_cached_key(|version| Reverse(placed(version)));
        versions
    }

    /// Returns the rollout that runs on what is `wanted` as a trial, with the version that it offers.
    /// Only a channel has one.
    pub(super) fn rollout(&self, origin: &Origin, wanted: Wanted) -> Option<(&Trial, &Version)> {
        let Wanted::Channel(channel) = wanted else { return None };
        let (trial, digest) = self.channels.get(origin)?.rollout(channel)?;
        Some((trial, self.at(origin).iter().find(|version| version.digest == *digest)?))
    }

    /// Lists every channel, with the origin of its skill.
    pub(super) fn channels(&self) -> impl Iterator<Item = (&Origin, &str)> {
        (self.channels.iter())
            .flat_map(|(origin, channels)| channels.names().map(move |name| (origin, name)))
    }

    /// Lists the channels of the skill at `origin`.
    pub(super) fn channels_of(&self, origin: &Origin) -> impl Iterator<Item = &str> + use<'_> {
        self.channels.get(origin).into_iter().flat_map(Channels::names)
    }

    /// Returns the part of the inventory that has the skills called `name`, under any of their names.
    pub fn only_skill(&self, name: &str) -> Self {
        let origins: BTreeSet<_> = self.origins_called(name).collect();
        let versions = origins.iter().flat_map(|origin| self.at(origin));
        let mut names: BTreeSet<_> = versions.map(|version| version.name.to_string()).collect();
        names.extend(origins.iter().flat_map(|origin| origin.spellings()));
        self.only_called(&names.iter().map(String::as_str).collect())
    }

    /// Returns the part of the inventory that entries which ask for one of `names` can get.
    pub(super) fn only_called(&self, names: &BTreeSet<&str>) -> Self {
        let mut part = Self::default();
        for &name in names {
            for origin in self.origins_called(name) {
                part.origins_by_name.entry(name.into()).or_default().insert(origin.clone());
                part.by_origin.insert(origin.clone(), self.at(origin).to_vec());
                if let Some(channels) = self.channels.get(origin) {
                    part.channels.insert(origin.clone(), channels.clone());
                }
            }
        }
        part
    }

    /// Lists every version, also those that are withheld from sets.
    pub(super) fn versions(&self) -> impl Iterator<Item = &Version> {
        self.by_origin.values().flatten().chain(&self.withheld)
    }

    fn versions_mut(&mut self) -> impl Iterator<Item = &mut Version> {
        self.by_origin.values_mut().flatten().chain(&mut self.withheld)
    }

    /// Lists every name and origin by which a set can ask for a skill, in order.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.origins_by_name.keys().map(String::as_str)
    }

    /// Lists the origins of the skills that have, or once had, `skill` as their name or origin.
    pub(super) fn origins_called(&self, skill: &str) -> impl Iterator<Item = &Origin> + use<'_> {
        self.origins_by_name.get(skill).into_iter().flatten()
    }
}
