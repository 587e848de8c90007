//! All that a store knows, indexed for the resolver.

use std::collections::{BTreeMap, BTreeSet};

use lockmount_skill::{Digest, Origin, Pin, Selector, State};
use lockmount_store::{Promotion, Store, Version};

use super::Notes;
use super::select::Wanted;
use crate::{Entry, Set};

/// All that a store knows.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    by_origin: BTreeMap<Origin, Vec<Version>>,
    /// By a name that one of its versions has, and by its own text.
    origins: BTreeMap<String, BTreeSet<Origin>>,
    promotions: Vec<Promotion>,
}

impl Inventory {
    /// `promotions` are oldest first.
    pub fn new(versions: Vec<Version>, promotions: Vec<Promotion>) -> Self {
        let mut this = Self { promotions, ..Self::default() };
        for version in versions {
            for key in [version.name.to_string(), version.origin.to_string()] {
                this.origins.entry(key).or_default().insert(version.origin.clone());
            }
            this.by_origin.entry(version.origin.clone()).or_default().push(version);
        }
        this
    }

    pub fn of(store: &Store) -> lockmount_store::Result<Self> {
        Ok(Self::new(store.versions()?, store.promotions()?))
    }

    /// The same, but with one version allowed.
    pub fn supposing_allowed(self, digest: Digest) -> Self {
        self.supposing(digest, State::Allowed)
    }

    /// The same, but with one version in the state that a person has given it.
    pub fn supposing(mut self, digest: Digest, state: State) -> Self {
        let versions = self.by_origin.values_mut().flatten();
        versions
            .filter(|it| it.digest == digest)
            .for_each(|it| (it.standing.state, it.standing.is_provisional) = (state, false));
        self
    }

    /// In production, what no person has allowed is still a candidate.
    pub(super) fn for_production(&self) -> Self {
        let mut strict = self.clone();
        let versions = strict.by_origin.values_mut().flatten();
        versions
            .filter(|it| it.standing.is_provisional && it.standing.state == State::Allowed)
            .for_each(|it| it.standing.state = State::Candidate);
        strict
    }

    /// What each head and channel stands for, and what it falls back on if that is not allowed.
    pub fn followed(&self) -> impl Iterator<Item = Digest> {
        let heads = self.by_origin.keys().map(|origin| (origin, Wanted::Head));
        let channels = self.promotions.iter().map(|it| (&it.origin, Wanted::Channel(&it.channel)));
        heads.chain(channels).flat_map(|(origin, wanted)| {
            let history = self.history(origin, wanted);
            let allowed = history.iter().find(|version| version.standing.state == State::Allowed);
            let in_production = history
                .iter()
                .find(|it| it.standing.state == State::Allowed && !it.standing.is_provisional);
            Vec::from_iter(
                history
                    .first()
                    .into_iter()
                    .chain(allowed)
                    .chain(in_production)
                    .map(|version| version.digest),
            )
        })
    }

    /// The version that an entry names, its pin if it has one, and its skill's latest allowed head.
    pub fn standing_of<'a>(
        &self,
        entry: &'a Entry,
    ) -> Option<(&Version, Option<Pin<'a>>, Option<&Version>)> {
        let Selector { skill, pin } = Selector::parse(&entry.skill, |skill| self.has(skill));
        let wanted = pin
            .map(Wanted::Pin)
            .or(entry.channel.as_deref().map(Wanted::Channel))
            .unwrap_or(Wanted::Head);
        let origin = self.origin(skill, wanted, "").ok()?;
        let latest = self
            .history(origin, Wanted::Head)
            .into_iter()
            .find(|it| it.standing.state == State::Allowed);
        Some((self.version(origin, wanted, "", &mut Notes::default()).ok()?, pin, latest))
    }

    /// Every version that a pin in `set` could mean.
    pub fn pinned_by(&self, set: &Set) -> Vec<Digest> {
        let pinned = set.entries.iter().filter_map(|entry| {
            let Selector { skill, pin } = Selector::parse(&entry.skill, |skill| self.has(skill));
            let pins =
                [pin, entry.trial.as_ref().and_then(|trial| trial.version.as_deref()).map(Pin)];
            let pinned = move |origin| {
                pins.into_iter()
                    .flatten()
                    .flat_map(move |pin| self.history(origin, Wanted::Pin(pin)))
            };
            Some(self.origins.get(skill)?.iter().flat_map(pinned))
        });
        pinned.flatten().map(|version| version.digest).collect()
    }

    /// Whether the skill that an entry names has this version.
    pub fn could_give(&self, entry: &Entry, digest: Digest) -> bool {
        let origins =
            self.origins.get(Selector::parse(&entry.skill, |skill| self.has(skill)).skill);
        origins
            .into_iter()
            .flatten()
            .flat_map(|origin| self.at(origin))
            .any(|it| it.digest == digest)
    }

    pub(super) fn has(&self, skill: &str) -> bool {
        self.origins.contains_key(skill)
    }

    /// Whether an operator ever added or promoted it, and did not just give it to a session.
    pub(super) fn is_vouched_for(&self, version: &Version) -> bool {
        version.history.head_order.is_some()
            || self
                .promotions
                .iter()
                .any(|it| it.digest == version.digest && it.origin == version.origin)
    }

    pub(super) fn at(&self, origin: &Origin) -> &[Version] {
        self.by_origin.get(origin).map_or(&[], Vec::as_slice)
    }

    /// The versions that a channel has stood for, oldest first. Promoting one of them again is a
    /// rollback: the versions after it were rejected, and the channel never falls back on them.
    pub(super) fn promoted(&self, origin: &Origin, channel: &str) -> Vec<Digest> {
        let mut digests = Vec::new();
        for promotion in &self.promotions {
            if promotion.origin != *origin || promotion.channel != channel {
                continue;
            }
            match digests.iter().position(|digest| *digest == promotion.digest) {
                Some(earlier) => digests.truncate(earlier + 1),
                None => digests.push(promotion.digest),
            }
        }
        digests
    }

    /// Every channel, with the origin of its skill.
    pub(super) fn channels(&self) -> BTreeSet<(&Origin, &str)> {
        self.promotions.iter().map(|it| (&it.origin, it.channel.as_str())).collect()
    }

    /// Lists the channels of the skill at `origin`, once for each promotion.
    pub(super) fn channels_of(&self, origin: &Origin) -> impl Iterator<Item = &str> {
        let own = self.promotions.iter().filter(move |promotion| promotion.origin == *origin);
        own.map(|promotion| promotion.channel.as_str())
    }

    /// Lists every version, by origin.
    pub(super) fn versions(&self) -> impl Iterator<Item = &Version> {
        self.by_origin.values().flatten()
    }

    /// Lists every name and origin by which a set can ask for a skill, in order.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.origins.keys().map(String::as_str)
    }

    /// Lists the origins of the skills that have, or once had, `skill` as their name or origin.
    pub(super) fn origins_called(&self, skill: &str) -> impl Iterator<Item = &Origin> + use<'_> {
        self.origins.get(skill).into_iter().flatten()
    }
}
