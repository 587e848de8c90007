//! Gathers what suggestions need from the store and the sets.

use std::collections::{BTreeMap, BTreeSet};

use lockmount_accesslog::Time;
use lockmount_accesslog::analysis::{self, Edit, Facts, Listing, Settings, Stored, Suggestion};
use lockmount_lockfile::{EntryVersion, Inventory, Set};
use lockmount_skill::{Activation, Pin, State, missing_paths};
use lockmount_store::{Store, Version};

use super::patch::{self, Patch};
use crate::error::Result;
use crate::home::{Context, sets};

pub struct Advisor {
    store: Store,
    versions: Vec<Version>,
    sets: Vec<Set>,
    /// Each with the index of its set and of its entry.
    listings: Vec<(Listing, (usize, usize))>,
}

impl Advisor {
    pub fn new(cx: &Context) -> Result<Self> {
        let store = cx.home.store()?;
        let (inventory, versions) = (Inventory::of(&store)?, store.versions()?);
        let sets = sets::all_readable(cx)?;
        let mut listings = Vec::new();
        for (of_set, set) in sets.iter().enumerate() {
            for (at, entry) in set
                .entries
                .iter()
                .enumerate()
                .filter(|(_, it)| it.activation != Some(Activation::Off))
            {
                let Some(EntryVersion { version, pin, latest }) = inventory.version_of(entry)
                else {
                    continue;
                };
                let is_better = |it: &&Version| {
                    version.standing.state != State::Allowed
                        || it.history.head_order > version.history.head_order
                };
                let pin_of = |it: &Version| {
                    let is_shared = versions.iter().any(|other| {
                        other.origin == it.origin
                            && other.label == it.label
                            && other.digest != it.digest
                    });
                    let is_word =
                        it.label.chars().all(|c| c.is_alphanumeric() || "._+-".contains(c));
                    if is_shared || !is_word { it.digest.short() } else { it.label.clone() }
                };
                let listing = Listing {
                    set: set.name.clone(),
                    skill: version.name.to_string(),
                    origin: version.origin.to_string(),
                    activation: entry.activation.unwrap_or(Activation::Auto).to_string(),
                    pin: pin.map(|pin| pin.to_string()),
                    state: version.standing.state.to_string(),
                    is_tried: entry.trial.is_some(),
                    tried: entry.trial.as_ref().and_then(|trial| {
                        let pin = trial.version.clone()?;
                        let tried = versions
                            .iter()
                            .find(|it| it.origin == version.origin && it.has_pin(Pin(&pin)))?;
                        Some((pin, tried.standing.state.to_string()))
                    }),
                    better: latest.filter(is_better).map(pin_of),
                };
                listings.push((listing, (of_set, at)));
            }
        }
        Ok(Self { store, versions, sets, listings })
    }

    pub fn suggestions(
        &self,
        facts: &Facts,
        settings: &Settings,
        now: Time,
    ) -> Result<Vec<Suggestion>> {
        let offered = BTreeSet::from_iter(facts.skills().into_iter().map(|skill| skill.digest));
        let mut current = BTreeMap::new();
        // An origin's head, else the version that was last offered.
        for version in self.versions.iter().filter(|it| it.standing.state == State::Allowed) {
            if version.history.is_head
                || (!current.contains_key(&version.origin)
                    && offered.contains(&version.digest.to_string()))
            {
                current.insert(&version.origin, version);
            }
        }
        let wanted =
            Vec::from_iter(current.values().map(|version| (version.digest, &version.origin)));
        let stored =
            Vec::from_iter(self.store.trusted(&wanted)?.iter().flatten().filter_map(|trusted| {
                let (body, version) =
                    (trusted.frontmatter(self.store.blobs()).ok()?.body, &trusted.version);
                let files = trusted.manifest.files().iter().map(|file| file.path.as_str());
                Some(Stored {
                    skill: version.name.to_string(),
                    origin: version.origin.to_string(),
                    digest: version.digest.to_string(),
                    lines: body.lines().count(),
                    broken_links: missing_paths(&body, files),
                })
            }));
        let listings = Vec::from_iter(self.listings.iter().map(|(listing, _)| listing.clone()));
        Ok(analysis::suggest(facts, &stored, &listings, settings, now))
    }

    pub fn gaps(
        &self,
        facts: &Facts,
        friction: &str,
        settings: &Settings,
        now: Time,
    ) -> Vec<Suggestion> {
        let mut stored = BTreeMap::<_, bool>::new();
        for version in &self.versions {
            *stored.entry(version.name.to_string()).or_default() |=
                version.standing.state == State::Allowed;
        }
        analysis::gaps(facts, &stored, friction, settings, now)
    }

    pub fn descriptions(&self) -> BTreeMap<String, String> {
        self.versions
            .iter()
            .map(|it| (it.origin.to_string(), it.content.description.clone()))
            .collect()
    }

    /// The mechanical changes of these suggestions together.
    pub fn patches<'a>(&self, suggestions: impl IntoIterator<Item = &'a Suggestion>) -> Vec<Patch> {
        let mut by_set = BTreeMap::<usize, Vec<(usize, &Edit)>>::new();
        for (listing, edit) in suggestions.into_iter().flat_map(|suggestion| &suggestion.edits) {
            let (set, entry) = self.listings[*listing].1;
            by_set.entry(set).or_default().push((entry, edit));
        }
        by_set.into_iter().filter_map(|(set, edits)| patch::of(&self.sets[set], edits)).collect()
    }
}
