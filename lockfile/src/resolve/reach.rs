//! Says which sets a version reaches, once it is allowed.

use std::collections::{BTreeSet, HashMap};

use lockmount_skill::Digest;

use super::{Inventory, Request, resolve};
use crate::{Entry, Set, include};

/// Some sets and a store's versions, indexed so that a question about one version looks only at its
/// own skill.
pub struct Reach<'a> {
    inventory: &'a Inventory,
    sets: Vec<EmptiedSet>,
    /// The entries by the name or origin that they ask for, each with the index of its set.
    entries: HashMap<&'a str, Vec<(usize, &'a Entry)>>,
    /// The names and origins by which an entry could ask for a skill that has each digest.
    names: HashMap<Digest, BTreeSet<&'a str>>,
}

/// A set without its entries.
struct EmptiedSet {
    set: Set,
    /// Whether any of its entries had a trial.
    has_trial: bool,
    /// The indexes of the sets that it includes, directly or not, and its own.
    family: BTreeSet<usize>,
}

impl<'a> Reach<'a> {
    /// Indexes `sets` and `inventory`.
    pub fn new(sets: &'a [Set], inventory: &'a Inventory) -> Self {
        let mut entries = HashMap::<_, Vec<_>>::new();
        for (index, set) in sets.iter().enumerate() {
            for entry in &set.entries {
                entries.entry(inventory.selector(entry).skill).or_default().push((index, entry));
            }
        }
        let mut names = HashMap::<_, BTreeSet<_>>::new();
        for &name in entries.keys() {
            for version in inventory.origins_called(name).flat_map(|origin| inventory.at(origin)) {
                names.entry(version.digest).or_default().insert(name);
            }
        }
        let by_name = sets.iter().map(|set| (set.name.as_str(), set)).collect();
        let indexes: HashMap<_, usize> = sets.iter().map(|set| &set.file).zip(0..).collect();
        let family = |set: &'a Set| {
            let members = include::reachable(set, &by_name);
            members.iter().map(|member| indexes[&member.file]).collect()
        };
        let emptied = |set: &'a Set| EmptiedSet {
            set: Set { entries: Vec::new(), ..set.clone() },
            has_trial: set.entries.iter().any(|entry| entry.trial.is_some()),
            family: family(set),
        };
        Self { inventory, sets: sets.iter().map(emptied).collect(), entries, names }
    }

    /// Names the sets that would give a version in some workspace, or that try it, if a person
    /// allowed that version.
    pub fn sets_giving(&self, digest: Digest) -> Vec<String> {
        let Some(names) = self.names.get(&digest) else { return Vec::new() };
        let inventory = self.inventory.only_called(names).supposing_allowed(digest);
        let entries: Vec<_> = names.iter().flat_map(|name| &self.entries[name]).copied().collect();
        let mut reached = BTreeSet::new();
        for &(index, entry) in &entries {
            // Each entry is resolved alone, so that a mistake in one does not hide another.
            let alone = self.with_entries(index, [entry]);
            let is_tried = inventory
                .rolled_out_to(entry)
                .is_some_and(|tried| tried.digest == digest)
                || (self.sets[index].has_trial && inventory.pinned_by(&alone).contains(&digest));
            if !is_tried && gives(vec![alone], entry, &inventory, digest) != Some(true) {
                continue;
            }
            reached.insert(index);
            for (outer, EmptiedSet { family, .. }) in self.sets.iter().enumerate() {
                if reached.contains(&outer) || !family.contains(&index) {
                    continue;
                }
                // An including set has the version too, unless another of its entries overrides it.
                let narrowed = |&member: &usize| {
                    let own = entries.iter().filter(|(index, _)| *index == member);
                    self.with_entries(member, own.map(|(_, entry)| *entry))
                };
                let together = family.iter().map(narrowed).collect();
                if is_tried || gives(together, entry, &inventory, digest) != Some(false) {
                    reached.insert(outer);
                }
            }
        }
        reached.into_iter().map(|index| self.sets[index].set.name.clone()).collect()
    }

    /// Returns the set at `index` with only these entries.
    fn with_entries(&self, index: usize, entries: impl IntoIterator<Item = &'a Entry>) -> Set {
        Set { entries: entries.into_iter().cloned().collect(), ..self.sets[index].set.clone() }
    }
}

/// Returns whether `sets` choose a version, in a workspace where `entry` applies. Returns `None` if
/// they do not resolve.
fn gives(sets: Vec<Set>, entry: &Entry, inventory: &Inventory, digest: Digest) -> Option<bool> {
    let matched = entry.when.iter().cloned().collect();
    let lock = resolve(&Request { sets, matched, ..Request::default() }, inventory).ok()?.lock;
    Some(
        lock.skills().iter().any(|skill| skill.digest == digest)
            || lock.left_out().iter().any(|skill| skill.digest == Some(digest)),
    )
}
