//! The resolver against a plain model of its rules, on random sets.

use std::fs;
use std::sync::LazyLock;

use lockmount_lockfile::{Inventory, Lock, Request, Set, resolve};
use lockmount_skill::{Activation, State};
use lockmount_store::add::{self, Intent};
use lockmount_store::{Store, Version};
use proptest::prelude::*;
use proptest::{collection, option, sample};

const LAYERS: [&str; 6] = ["organization", "project", "role", "agent", "harness", "plan-item"];
const NAMES: [&str; 3] = ["a", "b", "c"];

/// Each skill in `r1`, `r2` and `r3`, added in that order.
static VERSIONS: LazyLock<Vec<Version>> = LazyLock::new(|| {
    let scratch = tempfile::tempdir().unwrap();
    let (store, skills) = (
        Store::open(&scratch.path().join("home"), Vec::new()).unwrap(),
        scratch.path().join("skills"),
    );
    for round in 1..=3 {
        for name in NAMES {
            fs::create_dir_all(skills.join(name)).unwrap();
            fs::write(
                skills.join(name).join("SKILL.md"),
                format!("---\nname: {name}\ndescription: x{round}\n---\n"),
            )
            .unwrap();
        }
        add::add(&store, std::slice::from_ref(&skills), Intent::Vouch, "tester", &|_, _| ())
            .unwrap();
    }
    store.versions().unwrap()
});

/// For each layer and skill: whether it is listed, and with which pin and mode.
type Said = Vec<Vec<Option<(Option<usize>, Option<&'static str>)>>>;

fn said() -> impl Strategy<Value = Said> {
    let mode =
        sample::select(&["auto", "manual", "name-only", "preload", "auto", "manual", "off"][..]);
    let entry = option::weighted(0.3, (option::of(1..=3_usize), option::of(mode)));
    collection::vec(collection::vec(entry, NAMES.len()), LAYERS.len())
}

fn set(layer: usize, said: &Said) -> Set {
    let mut text = format!("layer: {}\nskills:\n", LAYERS[layer]);
    for (name, (pin, mode)) in
        NAMES.iter().zip(&said[layer]).filter_map(|(name, it)| Some((name, (*it)?)))
    {
        let pin =
            pin.filter(|_| mode != Some("off")).map(|pin| format!("@r{pin}")).unwrap_or_default();
        text += &format!("  - use: {name}{pin}\n");
        text.extend(mode.map(|mode| format!("    activation: {mode}\n")));
    }
    // Names that sort against the layers.
    Set::parse(&format!("set-{}", 9 - layer), "file", &text).unwrap()
}

/// The label and mode that a skill should have, or `Err` if the start should be refused.
fn model(
    skill: usize,
    said: &Said,
    allowed: &[bool],
    is_required: bool,
) -> Result<Option<(usize, &'static str)>, ()> {
    let entries = Vec::from_iter(said.iter().filter_map(|layer| layer[skill]));
    if entries.iter().any(|(_, mode)| *mode == Some("off")) || (entries.is_empty() && !is_required)
    {
        return Ok(None);
    }
    let is_allowed = |round: &usize| allowed[skill * 3 + round - 1];
    let version = match entries.iter().rev().find_map(|(pin, _)| *pin) {
        Some(pin) => Some(pin).filter(is_allowed),
        None => (1..=3).rev().find(is_allowed),
    };
    let mode = if is_required {
        "preload"
    } else {
        entries.iter().rev().find_map(|(_, mode)| *mode).unwrap_or("auto")
    };
    match version {
        None if is_required => Err(()),
        version => Ok(version.map(|version| (version, mode))),
    }
}

proptest! {
    #[test]
    fn layers_states_and_requirements_decide_whatever_the_order(
        said in said(),
        allowed in collection::vec(prop::bool::weighted(0.7), 9),
        required in collection::vec(prop::bool::weighted(0.2), 3),
        order in Just(Vec::from_iter(0..LAYERS.len())).prop_shuffle(),
    ) {
        let mut versions = VERSIONS.clone();
        versions.iter_mut().zip(&allowed).filter(|(_, is)| !**is).for_each(|(it, _)| it.standing.state = State::Yanked);
        let inventory = Inventory::new(versions, Vec::new());
        let mut request = Request::default();
        request.sets = order.iter().map(|layer| set(*layer, &said)).collect();
        request.required = NAMES.iter().zip(&required).filter(|(_, is)| **is).map(|(name, _)| name.to_string()).collect();

        let expected: Result<Vec<_>, ()> = (0..3).map(|skill| model(skill, &said, &allowed, required[skill])).collect();
        let found = resolve(&request, &inventory);
        prop_assert_eq!(found.is_ok(), expected.is_ok());
        let (Ok(found), Ok(expected)) = (found, expected) else { return Ok(()) };
        let lock = found.lock;
        let expected = NAMES.iter().zip(expected).filter_map(|(name, it)| Some(format!("{name} r{} {}", it?.0, it?.1)));
        let skills = lock.skills().iter().map(|it| format!("{} {} {}", it.name, it.label, it.activation));
        prop_assert_eq!(Vec::from_iter(skills), Vec::from_iter(expected));
        prop_assert!(lock.skills().iter().all(|it| it.activation != Activation::Off));
        prop_assert_eq!(&Lock::parse(lock.to_yaml().as_bytes()).unwrap(), &lock);
        request.sets.reverse();
        prop_assert_eq!(resolve(&request, &inventory).unwrap().lock.to_yaml(), lock.to_yaml());
    }
}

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
        let _ = Lock::parse(text.as_bytes());
        let mut request = Request::default();
        request.sets.extend(Set::parse("set", "file", &text));
        request.required.extend(pieces.get(..2).map(<[&str]>::concat).filter(|it| it.contains('@')));
        if let Ok(found) = resolve(&request, &Inventory::new(VERSIONS.clone(), Vec::new())) {
            prop_assert_eq!(Lock::parse(found.lock.to_yaml().as_bytes()).unwrap(), found.lock);
        }
    }
}
