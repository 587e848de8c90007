//! Finds the changes of a push that would stop sessions on its hosts, so that all others can go.
//!
//! A change is one set's text, the policy, or one skill's versions and channels. The changes that go
//! out must leave every set working that works now, and every set that they touch.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use lockmount_lockfile::sharing::SetFiles;
use lockmount_lockfile::{Inventory, Request, Set, expand_among, resolve};
use lockmount_skill::{Note, Origin};
use lockmount_store::fleet_policy::{self, FleetPolicy};
use lockmount_store::{Promotion, Store, Version};

use crate::error::{Error, Result};
use crate::home::{Home, sets, text_file};

/// All that decides what a host's sessions get.
#[derive(Clone, Debug, Default)]
pub(in crate::ops) struct Offer {
    pub sets: SetFiles,
    pub policy: Option<String>,
    pub versions: Vec<Version>,
    /// The oldest first.
    pub promotions: Vec<Promotion>,
}

impl Offer {
    /// Reads what a home gives its own sessions.
    pub fn of_home(home: &Home, store: &Store) -> Result<Self> {
        let policy_file = home.path().join(fleet_policy::FILE);
        Ok(Self {
            sets: sets::texts(home)?.unwrap_or_default(),
            policy: policy_file.exists().then(|| text_file::read(&policy_file)).transpose()?,
            versions: [store.versions()?, store.absent_versions()?].concat(),
            promotions: store.promotions()?,
        })
    }
}

/// One thing that a push changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::ops) enum Part {
    /// The set in the file of this name.
    Set(String),
    Policy,
    /// The versions and the channels of the skill at this origin.
    Skill(Origin),
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(file) => write!(f, "the set {file}"),
            Self::Policy => f.write_str("the policy"),
            Self::Skill(origin) => write!(f, "the skill at {origin}"),
        }
    }
}

/// Returns the changes from `before` to `after` that must stay behind, each with what a host would say.
pub(in crate::ops) fn harmful(before: &Offer, after: &Offer) -> BTreeMap<Part, String> {
    if failures(after).is_empty() {
        return BTreeMap::new();
    }
    let screen = Screen { before, after, failing_before: failures(before) };
    let mut kept = screen.enough_to_keep_back();
    // A change may work only once another is in, so this goes on until none can be added.
    loop {
        let mut causes = BTreeMap::new();
        let count = kept.len();
        for part in kept.clone().into_iter().rev() {
            let others: Vec<_> = kept.iter().filter(|other| **other != part).cloned().collect();
            match screen.harm_without(&others).into_values().next() {
                Some(cause) => drop(causes.insert(part, cause)),
                None => kept = others,
            }
        }
        if kept.len() == count {
            return causes;
        }
    }
}

struct Screen<'a> {
    before: &'a Offer,
    after: &'a Offer,
    failing_before: BTreeMap<Part, String>,
}

impl Screen<'_> {
    /// Lists changes without which the rest does no harm, the most suspect first.
    fn enough_to_keep_back(&self) -> Vec<Part> {
        let harm = self.harm_without(&[]);
        if harm.is_empty() {
            return Vec::new();
        }
        let suspects = self.suspects(&harm);
        let is_enough = |parts: &[Part]| self.harm_without(parts).is_empty();
        if let Some(alone) = suspects.chunks(1).find(|alone| is_enough(alone)) {
            return alone.to_vec();
        }
        let count = (2..suspects.len()).find(|count| is_enough(&suspects[..*count]));
        suspects[..count.unwrap_or(suspects.len())].to_vec()
    }

    /// Lists the changes that can matter to a set. Those that fail themselves come first, and those
    /// that only move a channel come last, since that is what a rollback does.
    fn suspects(&self, harm: &BTreeMap<Part, String>) -> Vec<Part> {
        let Self { before, after, .. } = self;
        let files = before.sets.keys().chain(after.sets.keys());
        let mut parts: BTreeSet<_> = files.map(|file| Part::Set(file.clone())).collect();
        parts.insert(Part::Policy);
        parts.retain(|part| differs(before, after, part));

        let texts: Vec<_> = before.sets.values().chain(after.sets.values()).collect();
        let is_named = |version: &&Version| {
            let mut names = version.origin.spellings().chain([version.name.to_string()]);
            names.any(|name| texts.iter().any(|text| text.contains(&name)))
        };
        let versions = before.versions.iter().chain(&after.versions);
        let named: BTreeSet<_> = versions.filter(is_named).map(|version| &version.origin).collect();
        let skills = named.into_iter().map(|origin| Part::Skill(origin.clone()));
        parts.extend(skills.filter(|part| differs(before, after, part)));

        let mut parts: Vec<_> = parts.into_iter().collect();
        parts.sort_by_cached_key(|part| match part {
            _ if harm.contains_key(part) => 0,
            Part::Skill(origin) if before.versions_at(origin).is_empty() => 1,
            Part::Skill(origin) if before.versions_at(origin) != after.versions_at(origin) => 2,
            Part::Set(_) | Part::Policy => 3,
            Part::Skill(_) => 4,
        });
        parts
    }

    /// Returns what would fail if all changes but the `kept` ones went out. What fails already, and
    /// is not changed, is no reason to keep anything back.
    fn harm_without(&self, kept: &[Part]) -> BTreeMap<Part, String> {
        let offer = self.after.with_parts_of(self.before, kept);
        let mut harm = failures(&offer);
        harm.retain(|part, _| {
            !self.failing_before.contains_key(part) || differs(self.before, &offer, part)
        });
        harm
    }
}

impl Offer {
    /// Returns this offer with some `parts` as the `other` has them.
    pub fn with_parts_of(&self, other: &Self, parts: &[Part]) -> Self {
        let mut mixed = self.clone();
        let mut origins = HashSet::new();
        for part in parts {
            match part {
                Part::Set(file) => {
                    mixed.sets.remove(file);
                    mixed
                        .sets
                        .extend(other.sets.get(file).map(|text| (file.clone(), text.clone())));
                }
                Part::Policy => mixed.policy.clone_from(&other.policy),
                Part::Skill(origin) => drop(origins.insert(origin)),
            }
        }
        mixed.versions.retain(|version| !origins.contains(&version.origin));
        let versions = other.versions.iter().filter(|version| origins.contains(&version.origin));
        mixed.versions.extend(versions.cloned());
        mixed.promotions.retain(|promotion| !origins.contains(&promotion.origin));
        let promotions = other.promotions.iter().filter(|moved| origins.contains(&moved.origin));
        mixed.promotions.extend(promotions.cloned());
        mixed
    }

    fn versions_at(&self, origin: &Origin) -> Vec<&Version> {
        self.versions.iter().filter(|version| version.origin == *origin).collect()
    }

    fn promotions_at(&self, origin: &Origin) -> Vec<&Promotion> {
        self.promotions.iter().filter(|promotion| promotion.origin == *origin).collect()
    }
}

fn differs(before: &Offer, after: &Offer, part: &Part) -> bool {
    match part {
        Part::Set(file) => before.sets.get(file) != after.sets.get(file),
        Part::Policy => before.policy != after.policy,
        Part::Skill(origin) => {
            before.versions_at(origin) != after.versions_at(origin)
                || before.promotions_at(origin) != after.promotions_at(origin)
        }
    }
}

/// Returns the sets, and the policy, with which a host could not start a session, and why.
pub(super) fn failures(offer: &Offer) -> BTreeMap<Part, String> {
    let mut errors = BTreeMap::new();
    let mut sets = Vec::new();
    for (file, text) in &offer.sets {
        let name = file.rsplit_once('.').map_or(file.as_str(), |(name, _)| name);
        match Set::parse(name, file, text) {
            Ok(set) => sets.push(set),
            Err(problem) => {
                errors.insert(Part::Set(file.clone()), Note::at(file.as_ref(), problem).into());
            }
        }
    }
    let inventory = Inventory::new(offer.versions.clone(), offer.promotions.clone());
    for set in &sets {
        let tried = expand_among(set, &sets).map_err(Error::from);
        if let Err(error) = tried.and_then(|family| try_together(&family, &inventory)) {
            errors.insert(Part::Set(set.file.clone()), error);
        }
    }
    if let Some(Err(error)) = offer.policy.as_ref().map(|text| try_policy(text, &sets, &inventory))
    {
        errors.insert(Part::Policy, error);
    }
    let describe = |(part, error): (Part, Error)| match error.hint() {
        Some(hint) => (part, format!("{error}; {hint}")),
        None => (part, error.to_string()),
    };
    errors.into_iter().map(describe).collect()
}

/// Resolves sets in a workspace that no `when` matches, and in one for each entry's `when`.
fn try_together(sets: &[Set], inventory: &Inventory) -> Result<()> {
    let entries = sets.iter().flat_map(|set| &set.entries);
    let globs: BTreeSet<_> = entries.map(|entry| entry.when.first()).chain([None]).collect();
    for glob in globs {
        let matched = glob.cloned().into_iter().collect();
        resolve(&Request { sets: sets.to_vec(), matched, ..Request::default() }, inventory)?;
    }
    Ok(())
}

/// Resolves the sets that a policy gives a host which names none.
fn try_policy(text: &str, sets: &[Set], inventory: &Inventory) -> Result<()> {
    let policy = FleetPolicy::parse(text)
        .map_err(|problem| Note::at(fleet_policy::FILE.as_ref(), problem))?;
    let mut given = BTreeMap::new();
    for name in policy.required_sets.iter().chain(&policy.default_sets) {
        let set = sets.iter().find(|set| set.name == *name).ok_or_else(|| {
            Error::not_found(format!("the policy names the set `{name}`, which is not published"))
        })?;
        given.extend(expand_among(set, sets)?.into_iter().map(|set| (set.name.clone(), set)));
    }
    try_together(&given.into_values().collect::<Vec<_>>(), inventory)
}
