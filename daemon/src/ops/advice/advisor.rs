//! Gathers what suggestions need from the store and the sets.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use lockmount_accesslog::Time;
use lockmount_accesslog::analysis::{
    self, Availability, EntryEdit, Facts, ServedSkill, SetEntry, Settings, Suggestion, TriedVersion,
};
use lockmount_lockfile::{Entry, EntryVersion, Inventory, Set};
use lockmount_skill::{Activation, Digest, Origin, Pin, State, missing_paths};
use lockmount_store::{Store, Version};

use super::patch::{Patch, SetFile};
use crate::error::Result;
use crate::home::{Context, sets};

/// A home's versions and sets, as suggestions are made from them.
pub struct Advisor {
    store: Store,
    versions: Vec<Version>,
    sets: Vec<Set>,
    /// The file of each set, which is read when the first patch needs it.
    files: Vec<OnceCell<Option<SetFile>>>,
    /// The entries of all the sets that give a version.
    entries: Vec<SetEntry>,
    /// Where each of `entries` is written.
    places: Vec<Place>,
}

type VersionsByOrigin<'a> = HashMap<&'a Origin, Vec<&'a Version>>;

/// The index of a set, and of an entry within that set.
struct Place {
    set: usize,
    entry: usize,
}

impl Advisor {
    /// Reads the home's versions, and those of its sets that can be read.
    pub fn new(cx: &Context) -> Result<Self> {
        let store = cx.home.store()?;
        let inventory = Inventory::of(&store)?;
        let versions = store.versions()?;
        let sets = sets::all_readable(cx)?;
        let mut by_origin = VersionsByOrigin::new();
        for version in &versions {
            by_origin.entry(&version.origin).or_default().push(version);
        }
        let mut entries = Vec::new();
        let mut places = Vec::new();
        for (set_index, set) in sets.iter().enumerate() {
            for (entry_index, entry) in set.entries.iter().enumerate() {
                if let Some(described) = describe_entry(set, entry, &inventory, &by_origin) {
                    entries.push(described);
                    places.push(Place { set: set_index, entry: entry_index });
                }
            }
        }
        let files = sets.iter().map(|_| OnceCell::new()).collect();
        Ok(Self { store, versions, sets, files, entries, places })
    }

    /// Lists the suggestions for a period that ends at `now`.
    pub fn suggestions(
        &self,
        facts: &Facts,
        settings: &Settings,
        now: Time,
    ) -> Result<Vec<Suggestion>> {
        let served = self.served_skills(facts)?;
        Ok(analysis::suggest(facts, &served, &self.entries, settings, now))
    }

    /// Describes one allowed version of each skill: its head, or else the one that was offered
    /// last.
    fn served_skills(&self, facts: &Facts) -> Result<Vec<ServedSkill>> {
        let offered: HashSet<Digest> =
            facts.skills().iter().filter_map(|skill| skill.digest.known().copied()).collect();
        let mut current = BTreeMap::new();
        for version in self.versions.iter().filter(|version| is_allowed(version)) {
            if version.history.is_head {
                current.insert(&version.origin, version.digest);
            } else if offered.contains(&version.digest) {
                current.entry(&version.origin).or_insert(version.digest);
            }
        }
        let wanted: Vec<_> = current.into_iter().map(|(origin, digest)| (digest, origin)).collect();
        let mut served = Vec::new();
        // A version that cannot be read gets no advice about its text.
        for trusted in self.store.trusted(&wanted)?.iter().flatten() {
            let Ok(frontmatter) = trusted.frontmatter(self.store.blobs()) else { continue };
            let files = trusted.manifest.files().iter().map(|file| file.path.as_str());
            served.push(ServedSkill {
                skill: trusted.version.name.clone(),
                origin: trusted.version.origin.clone(),
                digest: trusted.version.digest,
                lines: frontmatter.body.lines().count(),
                broken_links: missing_paths(&frontmatter.body, files),
            });
        }
        Ok(served)
    }

    /// Lists the gaps for a period that ends at `now`. `friction` is an outcome's key.
    pub fn gaps(
        &self,
        facts: &Facts,
        friction: Option<&str>,
        settings: &Settings,
        now: Time,
    ) -> Vec<Suggestion> {
        let mut stored = BTreeMap::new();
        for version in &self.versions {
            let availability =
                stored.entry(version.name.clone()).or_insert(Availability::NotAllowed);
            if is_allowed(version) {
                *availability = Availability::Allowed;
            }
        }
        analysis::gaps(facts, &stored, friction, settings, now)
    }

    /// Returns the description of each skill.
    pub fn descriptions(&self) -> BTreeMap<Origin, String> {
        let versions = self.versions.iter();
        versions
            .map(|version| (version.origin.clone(), version.content.description.clone()))
            .collect()
    }

    /// Returns the changes to sets of all these suggestions together, with one patch for each set.
    pub fn patches<'a>(&self, suggestions: impl IntoIterator<Item = &'a Suggestion>) -> Vec<Patch> {
        let mut by_set = BTreeMap::<usize, Vec<EntryEdit>>::new();
        for change in suggestions.into_iter().flat_map(|suggestion| &suggestion.edits) {
            let Place { set, entry } = self.places[change.entry];
            by_set.entry(set).or_default().push(EntryEdit { entry, edit: change.edit.clone() });
        }
        let patch = |(index, edits): (usize, Vec<EntryEdit>)| {
            let file = self.files[index].get_or_init(|| SetFile::read(&self.sets[index]));
            file.as_ref()?.patch(edits)
        };
        by_set.into_iter().filter_map(patch).collect()
    }
}

fn is_allowed(version: &Version) -> bool {
    version.standing.state == State::Allowed
}

/// Describes an entry of a set, unless it is off or names no stored version.
fn describe_entry(
    set: &Set,
    entry: &Entry,
    inventory: &Inventory,
    by_origin: &VersionsByOrigin,
) -> Option<SetEntry> {
    if entry.activation == Some(Activation::Off) {
        return None;
    }
    let EntryVersion { version, pin, latest } = inventory.version_of(entry)?;
    let versions = by_origin.get(&version.origin)?;
    let better = latest.filter(|latest| {
        !is_allowed(version) || latest.history.head_order > version.history.head_order
    });
    let tried_pin = entry.trial.as_ref().and_then(|trial| trial.version.as_ref());
    let tried = tried_pin.and_then(|pin| {
        let state = versions.iter().find(|other| other.has_pin(Pin(pin)))?.standing.state;
        Some(TriedVersion { pin: pin.clone(), state })
    });
    Some(SetEntry {
        set: set.name.clone(),
        skill: version.name.clone(),
        origin: version.origin.clone(),
        activation: entry.activation.unwrap_or(Activation::Auto),
        pin: pin.map(|pin| pin.to_string()),
        state: version.standing.state,
        is_tried: entry.trial.is_some(),
        tried,
        better: better.map(|better| pin_of(better, versions)),
    })
}

/// Returns a pin to write into a set: the version's label if that is unique among its skill's
/// `versions` and needs no quoting, and otherwise its short digest.
fn pin_of(version: &Version, versions: &[&Version]) -> String {
    let is_shared =
        versions.iter().any(|other| other.label == version.label && other.digest != version.digest);
    let is_plain =
        version.label.chars().all(|letter| letter.is_alphanumeric() || "._+-".contains(letter));
    if is_plain && !is_shared { version.label.clone() } else { version.digest.short() }
}
