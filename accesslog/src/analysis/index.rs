//! Finds a skill's offers and trial arms among many sessions.
//!
//! Advice and the report ask about one skill after another. A search of all sessions for each skill
//! would cost the square of the log's size.

use std::collections::{BTreeMap, HashMap, HashSet};

use lockmount_skill::{Digest, Origin};

use super::facts::{Facts, MenuItem, SessionFacts, TrialArm};
use crate::Lenient;

/// What some sessions were offered, by the skill's origin.
pub(crate) struct Offers<'a> {
    facts: &'a Facts,
    /// The sessions, by their menu.
    sessions: HashMap<usize, Vec<&'a SessionFacts>>,
    /// Where each origin is in the menus of those sessions. One menu's places are next to each other.
    places: HashMap<&'a Origin, Vec<MenuPlace>>,
}

/// One slot of one menu.
#[derive(Clone, Copy, Debug)]
struct MenuPlace {
    menu: usize,
    slot: usize,
}

/// A session that was offered a skill.
pub(super) struct Offered<'a> {
    pub session: &'a SessionFacts,
    pub has_loaded: bool,
    /// Whether the router kept the description from the model.
    pub is_withheld: bool,
}

impl<'a> Offers<'a> {
    /// Indexes the offers of `sessions`, which are among those of `facts`.
    pub fn among(facts: &'a Facts, sessions: impl IntoIterator<Item = &'a SessionFacts>) -> Self {
        let mut by_menu = HashMap::<usize, Vec<_>>::new();
        for session in sessions {
            by_menu.entry(session.menu).or_default().push(session);
        }
        let mut places = HashMap::<_, Vec<_>>::new();
        for &menu in by_menu.keys() {
            for (slot, item) in facts.menus[menu].iter().enumerate() {
                places.entry(&item.origin).or_default().push(MenuPlace { menu, slot });
            }
        }
        Self { facts, sessions: by_menu, places }
    }

    /// Lists the sessions that had an offer of `origin` which `is_wanted`, in the order of the log.
    pub(super) fn of(
        &self,
        origin: &Origin,
        is_wanted: impl Fn(&MenuItem) -> bool,
    ) -> Vec<Offered<'a>> {
        let mut places = self.places.get(origin).cloned().unwrap_or_default();
        places.retain(|place| is_wanted(&self.facts.menus[place.menu][place.slot]));
        let mut offered = Vec::new();
        for in_menu in places.chunk_by(|left, right| left.menu == right.menu) {
            for &session in &self.sessions[&in_menu[0].menu] {
                let has_loaded = in_menu.iter().any(|place| session.has_loaded(place.slot));
                let is_withheld = in_menu.iter().all(|&MenuPlace { menu, slot }| {
                    self.facts.menus[menu][slot].is_routed
                        && !session.usage_of(slot).is_some_and(|usage| usage.is_sent)
                });
                offered.push(Offered { session, has_loaded, is_withheld });
            }
        }
        // A sum of floating-point numbers depends on their order.
        offered.sort_by_key(|offered| offered.session.id);
        offered
    }
}

/// Which sessions were offered each version.
pub struct OfferedVersions<'a> {
    /// The menus that have each version.
    menus: HashMap<&'a Digest, Vec<usize>>,
    /// How many sessions have each menu.
    sessions: Vec<u64>,
}

impl OfferedVersions<'_> {
    /// Returns whether any session was offered this version.
    pub fn has(&self, digest: &Digest) -> bool {
        self.menus.contains_key(digest)
    }

    /// Counts the sessions that were offered at least one of these versions.
    pub fn sessions_with_any<'d>(&self, digests: impl Iterator<Item = &'d Digest>) -> u64 {
        let menus: HashSet<_> =
            digests.filter_map(|digest| self.menus.get(digest)).flatten().collect();
        menus.into_iter().map(|menu| self.sessions[*menu]).sum()
    }
}

/// The trial arms of all sessions, and the versions that they name.
#[derive(Debug, Default)]
pub(crate) struct Trials {
    /// Where each origin's arms are, in the order of the log.
    arms: HashMap<Origin, Vec<ArmPlace>>,
    /// The first offer of each version that an arm names, if it was ever offered.
    offers: HashMap<Lenient<Digest>, Option<MenuPlace>>,
}

/// The index of a session, and of one of its arms.
#[derive(Debug)]
struct ArmPlace {
    session: usize,
    arm: usize,
}

impl Trials {
    fn of(facts: &Facts) -> Self {
        let mut trials = Self::default();
        for (session, session_facts) in facts.sessions.iter().enumerate() {
            for (arm, TrialArm { origin, usual, digest, .. }) in
                session_facts.arms.iter().enumerate()
            {
                trials.arms.entry(origin.clone()).or_default().push(ArmPlace { session, arm });
                for named in digest.iter().chain([usual]) {
                    trials.offers.insert(named.clone(), None);
                }
            }
        }
        for (menu, items) in facts.menus.iter().enumerate() {
            for (slot, item) in items.iter().enumerate() {
                if let Some(first) = trials.offers.get_mut(&item.digest) {
                    first.get_or_insert(MenuPlace { menu, slot });
                }
            }
        }
        trials
    }
}

/// A trial, with one of the pairs of versions that it has had.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TrialKey<'a> {
    pub trial: &'a str,
    pub usual: &'a Lenient<Digest>,
    pub tried: Option<&'a Lenient<Digest>>,
}

impl Facts {
    /// Counts the trials, each once for every pair of versions that it has had.
    pub fn trial_count(&self) -> usize {
        self.trials().arms.keys().map(|origin| self.trials_of(origin).len()).sum()
    }

    /// Indexes the sessions by the versions that they were offered.
    pub fn offered_versions(&self) -> OfferedVersions<'_> {
        let mut menus = HashMap::<_, Vec<_>>::new();
        for (menu, items) in self.menus.iter().enumerate() {
            for digest in items.iter().filter_map(|item| item.digest.known()) {
                menus.entry(digest).or_default().push(menu);
            }
        }
        let mut sessions = vec![0; self.menus.len()];
        for session in &self.sessions {
            sessions[session.menu] += 1;
        }
        OfferedVersions { menus, sessions }
    }

    fn trials(&self) -> &Trials {
        self.trials.get_or_init(|| Trials::of(self))
    }

    /// Lists the arms of a skill's trials, each with its session, in the order of the log.
    pub(super) fn arms_of(
        &self,
        origin: &Origin,
    ) -> impl Iterator<Item = (&SessionFacts, &TrialArm)> + use<'_> {
        self.trials().arms.get(origin).into_iter().flatten().map(|place| {
            let session = &self.sessions[place.session];
            (session, &session.arms[place.arm])
        })
    }

    /// Lists the arms of each of a skill's trials, in the order of their sessions' starts.
    pub(super) fn trials_of(
        &self,
        origin: &Origin,
    ) -> BTreeMap<TrialKey<'_>, Vec<(&SessionFacts, &TrialArm)>> {
        let mut trials = BTreeMap::<_, Vec<_>>::new();
        for (session, arm) in self.arms_of(origin) {
            let key = TrialKey { trial: &arm.trial, usual: &arm.usual, tried: arm.digest.as_ref() };
            trials.entry(key).or_default().push((session, arm));
        }
        for arms in trials.values_mut() {
            arms.sort_by_key(|(session, _)| session.started);
        }
        trials
    }

    /// Returns the label of a version that a trial names, or its digest if it was never offered.
    pub(super) fn label_in_trial(&self, digest: &Lenient<Digest>) -> String {
        self.offer_in_trial(digest).map_or_else(|| digest.to_string(), |item| item.label.clone())
    }

    /// Returns the first offer of a version that a trial names.
    pub(super) fn offer_in_trial(&self, digest: &Lenient<Digest>) -> Option<&MenuItem> {
        let MenuPlace { menu, slot } = (*self.trials().offers.get(digest)?)?;
        Some(&self.menus[menu][slot])
    }
}
