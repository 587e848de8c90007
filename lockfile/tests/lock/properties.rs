//! The resolver against a plain model of its rules, on random sets.

use std::sync::LazyLock;

use lockmount_lockfile::{Inventory, Lock, Request, Set, resolve};
use lockmount_skill::State;
use lockmount_store::Version;
use proptest::prelude::*;
use proptest::{collection, option, sample};

use crate::support::Home;

const LAYERS: [&str; 6] = ["organization", "project", "role", "agent", "harness", "plan-item"];
const NAMES: [&str; 3] = ["a", "b", "c"];
const ROUNDS: usize = 3;

/// The modes to draw from. Some are there twice, which makes `off` rarer.
const MODES: &[&str] = &["auto", "manual", "name-only", "preload", "auto", "manual", "off"];

/// The versions `r1`, `r2` and `r3` of each skill, by name and then in that order.
static VERSIONS: LazyLock<Vec<Version>> = LazyLock::new(|| {
    let home = Home::new();
    for round in 1..=ROUNDS {
        for name in NAMES {
            home.add(name, "", &format!("Round {round}\n"));
        }
    }
    home.store.versions().unwrap()
});

/// What one layer says about one skill.
#[derive(Clone, Copy, Debug)]
struct Listing {
    /// The round of the version that is pinned.
    pin: Option<usize>,
    mode: Option<&'static str>,
}

/// A layer's listing of each skill of [`NAMES`], where it has one.
type LayerListings = Vec<Option<Listing>>;

fn layers() -> impl Strategy<Value = Vec<LayerListings>> {
    let listing = (option::of(1..=ROUNDS), option::of(sample::select(MODES)))
        .prop_map(|(pin, mode)| Listing { pin, mode });
    collection::vec(collection::vec(option::weighted(0.3, listing), NAMES.len()), LAYERS.len())
}

fn set(layer: usize, listings: &LayerListings) -> Set {
    let mut text = format!("layer: {}\nskills:\n", LAYERS[layer]);
    for (name, listing) in NAMES.iter().zip(listings) {
        let Some(Listing { pin, mode }) = *listing else { continue };
        text += &match pin {
            Some(round) if mode != Some("off") => format!("  - use: {name}@r{round}\n"),
            _ => format!("  - use: {name}\n"),
        };
        if let Some(mode) = mode {
            text += &format!("    activation: {mode}\n");
        }
    }
    // The names sort against the order of the layers, so that sorting by name would be noticed.
    Set::parse(&format!("set-{}", 9 - layer), "file", &text).unwrap()
}

/// Returns `NAME LABEL MODE` for each skill that the lock should have, or `None` if the start
/// should be refused.
fn model(layers: &[LayerListings], allowed: &[bool], required: &[bool]) -> Option<Vec<String>> {
    let mut lock = Vec::new();
    for (index, name) in NAMES.iter().enumerate() {
        let listings: Vec<Listing> = layers.iter().rev().filter_map(|layer| layer[index]).collect();
        let is_off = listings.iter().any(|listing| listing.mode == Some("off"));
        if is_off || (listings.is_empty() && !required[index]) {
            continue;
        }
        let is_allowed = |round: &usize| allowed[index * ROUNDS + round - 1];
        let round = match listings.iter().find_map(|listing| listing.pin) {
            Some(pin) => Some(pin).filter(is_allowed),
            None => (1..=ROUNDS).rev().find(is_allowed),
        };
        if required[index] {
            lock.push(format!("{name} r{} preload", round?));
        } else if let Some(round) = round {
            let mode = listings.iter().find_map(|listing| listing.mode).unwrap_or("auto");
            lock.push(format!("{name} r{round} {mode}"));
        }
    }
    Some(lock)
}

fn inventory(allowed: &[bool]) -> Inventory {
    let mut versions = VERSIONS.clone();
    for (version, is_allowed) in versions.iter_mut().zip(allowed) {
        if !is_allowed {
            version.standing.state = State::Yanked;
        }
    }
    Inventory::new(versions, Vec::new())
}

fn describe(lock: &Lock) -> Vec<String> {
    let skills = lock.skills().iter();
    skills.map(|skill| format!("{} {} {}", skill.name, skill.label, skill.activation)).collect()
}

proptest! {
    #[test]
    fn layers_states_and_requirements_decide_whatever_the_order(
        layers in layers(),
        allowed in collection::vec(prop::bool::weighted(0.7), NAMES.len() * ROUNDS),
        required in collection::vec(prop::bool::weighted(0.2), NAMES.len()),
        order in Just((0..LAYERS.len()).collect::<Vec<_>>()).prop_shuffle(),
    ) {
        let inventory = inventory(&allowed);
        let required_indexes = (0..NAMES.len()).filter(|&index| required[index]);
        let mut request = Request {
            sets: order.iter().map(|&layer| set(layer, &layers[layer])).collect(),
            required: required_indexes.map(|index| NAMES[index].to_owned()).collect(),
            ..Request::default()
        };

        let lock = resolve(&request, &inventory).ok().map(|resolution| resolution.lock);
        prop_assert_eq!(lock.as_ref().map(describe), model(&layers, &allowed, &required));
        let Some(lock) = lock else { return Ok(()) };
        prop_assert_eq!(&Lock::parse(lock.to_yaml().as_bytes()).unwrap(), &lock);
        request.sets.reverse();
        prop_assert_eq!(resolve(&request, &inventory).unwrap().lock.to_yaml(), lock.to_yaml());
    }
}

/// Pieces of a set's file, from which mostly malformed ones are made.
const PIECES: &[&str] = &[
    "\n",
    "\n  - ",
    "\n    ",
    " ",
    "skills:",
    "use: ",
    "when: ",
    "as: ",
    "channel: ",
    "activation: ",
    "off",
    "a",
    "b",
    "@",
    "r1",
    "sha256:",
    "[",
    "]",
    "{",
    "}",
    ",",
    "*",
    "/",
    "\"",
    "é",
    "layer: ",
    "budget: ",
    "-1",
    "version: 1",
];

proptest! {
    #[test]
    fn any_text_is_resolved_or_refused(pieces in collection::vec(sample::select(PIECES), 0..10)) {
        let text = format!("skills:\n  - {}", pieces.concat());
        // A lock's entries have fields that no piece spells.
        prop_assert!(!Lock::parse(text.as_bytes()).is_ok_and(|lock| !lock.skills().is_empty()));
        let required = pieces.get(..2).map(<[&str]>::concat).filter(|text| text.contains('@'));
        let request = Request {
            sets: Set::parse("set", "file", &text).into_iter().collect(),
            required: required.into_iter().collect(),
            ..Request::default()
        };
        if let Ok(found) = resolve(&request, &Inventory::new(VERSIONS.clone(), Vec::new())) {
            prop_assert_eq!(Lock::parse(found.lock.to_yaml().as_bytes()).unwrap(), found.lock);
        }
    }
}
