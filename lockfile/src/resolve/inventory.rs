//! Finds the version that a head, a channel or a pin stands for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use lockmount_store::{Asked, Digest, Origin, Promotion, State, Store, Version, nearest};

use super::{Notes, ResolveError};
use crate::{Entry, Set};

/// All that a store knows.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    by_origin: BTreeMap<Origin, Vec<Version>>,
    /// By a name that one of its versions has, and by its own text.
    origins: HashMap<String, BTreeSet<Origin>>,
    promotions: Vec<Promotion>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wanted<'a> {
    Head,
    Channel(&'a str),
    Pin(&'a str),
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
            .for_each(|it| (it.state, it.provisional) = (state, false));
        self
    }

    /// In production, what no person has allowed is still a candidate.
    pub(super) fn for_production(&self) -> Self {
        let mut strict = self.clone();
        let versions = strict.by_origin.values_mut().flatten();
        versions
            .filter(|it| it.provisional && it.state == State::Allowed)
            .for_each(|it| it.state = State::Candidate);
        strict
    }

    /// What each head and channel stands for, and what it falls back on if that is not allowed.
    pub fn followed(&self) -> impl Iterator<Item = Digest> {
        let heads = self.by_origin.keys().map(|origin| (origin, Wanted::Head));
        let channels = self.promotions.iter().map(|it| (&it.origin, Wanted::Channel(&it.channel)));
        heads.chain(channels).flat_map(|(origin, wanted)| {
            let history = self.history(origin, wanted);
            let allowed = history.iter().find(|version| version.state == State::Allowed);
            let in_production =
                history.iter().find(|it| it.state == State::Allowed && !it.provisional);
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
    ) -> Option<(&Version, Option<&'a str>, Option<&Version>)> {
        let Asked { skill, pin } = Asked::parse(&entry.skill, |skill| self.has(skill));
        let wanted = pin
            .map(Wanted::Pin)
            .or(entry.channel.as_deref().map(Wanted::Channel))
            .unwrap_or(Wanted::Head);
        let origin = self.origin(skill, wanted, "").ok()?;
        let latest =
            self.history(origin, Wanted::Head).into_iter().find(|it| it.state == State::Allowed);
        Some((self.version(origin, wanted, "", &mut Notes::default()).ok()?, pin, latest))
    }

    /// Every version that a pin in `set` could mean.
    pub fn pinned_by(&self, set: &Set) -> Vec<Digest> {
        let pinned = set.entries.iter().filter_map(|entry| {
            let Asked { skill, pin } = Asked::parse(&entry.skill, |skill| self.has(skill));
            let pins = [pin, entry.trial.as_ref().and_then(|trial| trial.version.as_deref())];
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
        let origins = self.origins.get(Asked::parse(&entry.skill, |skill| self.has(skill)).skill);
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
        version.head_order.is_some()
            || self
                .promotions
                .iter()
                .any(|it| it.digest == version.digest && it.origin == version.origin)
    }

    fn at(&self, origin: &Origin) -> &[Version] {
        self.by_origin.get(origin).map_or(&[], Vec::as_slice)
    }

    /// The versions that `wanted` has stood for, the latest first.
    fn history(&self, origin: &Origin, wanted: Wanted) -> Vec<&Version> {
        let all = self.at(origin).iter();
        match wanted {
            Wanted::Pin(pin) => all.filter(|version| version.has_pin(pin)).collect(),
            Wanted::Head => {
                let mut heads = Vec::from_iter(all.filter(|it| it.head_order.is_some()));
                heads.sort_by_key(|version| Reverse(version.head_order));
                heads
            }
            Wanted::Channel(channel) => (self.promoted(origin, channel).into_iter().rev())
                .filter_map(|digest| all.clone().find(|version| version.digest == digest))
                .collect(),
        }
    }

    /// The versions that a channel has stood for, oldest first. Promoting one of them again is a
    /// rollback: the versions after it were rejected, and the channel never falls back on them.
    fn promoted(&self, origin: &Origin, channel: &str) -> Vec<Digest> {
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

    /// Neither a copy that was only given to a session, nor an import, nor a candidate takes the
    /// name of a skill that was added.
    pub(super) fn origin(
        &self,
        skill: &str,
        wanted: Wanted,
        place: &str,
    ) -> Result<&Origin, ResolveError> {
        let Some(all) = self.origins.get(skill) else {
            let mut names = Vec::from_iter(self.origins.keys().map(String::as_str));
            names.sort();
            let hint = match nearest(skill, names) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => {
                    "`lockmount list` shows what the store has, and `lockmount add` fills it".into()
                }
            };
            return Err(ResolveError::entry(
                place,
                format!("the store has no skill `{skill}`"),
                hint,
            ));
        };
        let mut origins = Vec::from_iter(all);
        let has = |origin: &Origin, what: fn(&Version) -> bool| {
            self.at(origin).iter().any(|it| self.is_vouched_for(it) && what(it))
        };
        let is_own = |origin: &Origin| has(origin, |it| !it.imported && !it.provisional);
        let was_let_in =
            |origin: &Origin| has(origin, |it| !it.provisional || it.state == State::Allowed);
        let is_pinned = |origin: &Origin| {
            matches!(wanted, Wanted::Pin(pin) if pin.starts_with("sha256:"))
                && !self.history(origin, wanted).is_empty()
        };
        let was_added = |origin: &Origin| has(origin, |_| true);
        // Nor does one that lacks the pin or the channel, has left its repository, or is all revoked.
        let answers = |origin: &Origin| !self.history(origin, wanted).is_empty();
        let is_live = |origin: &Origin| {
            has(origin, |it| matches!(it.state, State::Allowed | State::Candidate))
        };
        let is_present = |origin: &Origin| !has(origin, |it| it.is_removed);
        for is_better in [
            &is_pinned as &dyn Fn(&Origin) -> bool,
            &is_own,
            &was_let_in,
            &was_added,
            &answers,
            &is_present,
            &is_live,
        ] {
            if origins.iter().any(|origin| is_better(origin)) {
                origins.retain(|origin| is_better(origin));
            }
        }
        let digest = |origin| self.history(origin, wanted).first().map(|version| version.digest);
        if origins.iter().any(|origin| digest(origin) != digest(origins[0])) {
            let listed = Vec::from_iter(origins.iter().map(|origin| origin.as_str())).join(" or ");
            let problem = format!("`{skill}` could mean {} skills", origins.len());
            return Err(ResolveError::entry(place, problem, format!("name its origin: {listed}")));
        }
        Ok(origins[0])
    }

    /// It is not allowed only if there is none to fall back on.
    pub(super) fn version(
        &self,
        origin: &Origin,
        wanted: Wanted,
        place: &str,
        notes: &mut Notes,
    ) -> Result<&Version, ResolveError> {
        let history = self.history(origin, wanted);
        let Some(&latest) = history.first() else {
            return Err(self.unknown(origin, wanted, place));
        };
        if let (Wanted::Pin(pin), [_, _, ..]) = (wanted, &*history) {
            let digests = Vec::from_iter(
                history.iter().map(|version| format!("@{}", version.digest.short())),
            );
            let problem = format!("`{}@{pin}` could mean {} versions", latest.name, history.len());
            return Err(ResolveError::entry(
                place,
                problem,
                format!("pin {}", digests.join(" or ")),
            ));
        }
        let allowed = history.into_iter().find(|it| it.state == State::Allowed).unwrap_or(latest);
        if allowed.digest != latest.digest {
            let (Version { name, label, .. }, state) = (latest, latest.standing());
            notes.warnings.push(format!("{name}@{label} is {state}; using {}", allowed.label));
        }
        Ok(allowed)
    }

    fn unknown(&self, origin: &Origin, wanted: Wanted, place: &str) -> ResolveError {
        let name = self.at(origin).last().map_or(origin.as_str(), |version| version.name.as_str());
        let (problem, hint) = match wanted {
            Wanted::Head => (
                format!("`{name}` was given to sessions, but never added"),
                "`lockmount add` its folder, or pin a version".into(),
            ),
            Wanted::Pin(pin) => {
                let labels = Vec::from_iter(self.at(origin).iter().map(|it| it.label.as_str()));
                (
                    format!("`{name}` has no version `{pin}`"),
                    format!("it has {}", labels.join(", ")),
                )
            }
            Wanted::Channel(channel) => {
                let own = self.promotions.iter().filter(|it| it.origin == *origin);
                let hint = match nearest(channel, own.map(|it| it.channel.as_str())) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => format!("`lockmount promote {name} {channel}` makes it"),
                };
                (format!("`{name}` has no channel `{channel}`"), hint)
            }
        };
        ResolveError::entry(place, problem, hint)
    }
}
