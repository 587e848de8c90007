//! What the model could know of a session's skills, and what lockmount could see of their use.

use std::collections::{HashMap, HashSet};

use super::signals::Signals;
use crate::record::{Root, SkillKey};
use crate::{
    Access, Accessor, Event, EventKind, Evidence, Hook, LoadPattern, Offer, Op, SignalKind, Start,
    Time, Trigger,
};

/// What could be seen in one session.
pub(super) struct Visibility<'a> {
    start: &'a Start,
    signals: &'a Signals<'a>,
    /// For each slot, when the model could first know of the skill, if it ever could.
    known_since: Vec<Option<Time>>,
    listed_roots: HashSet<Root>,
    /// Whether the caller of every open could be seen.
    pub sees_callers: bool,
}

impl<'a> Visibility<'a> {
    pub fn of(start: &'a Start, accesses: &[Access], signals: &'a Signals<'a>) -> Self {
        let mut opens = accesses.iter().filter(|access| access.op == Op::Open);
        Self {
            start,
            signals,
            known_since: known_since(start, accesses),
            listed_roots: accesses.iter().filter_map(Access::listed_root).collect(),
            sees_callers: opens.all(|open| open.caller.is_some()),
        }
    }

    /// Returns an event for each skill that the model was told of.
    pub fn listings(&self) -> Vec<Event> {
        let mut events = Vec::new();
        for (slot, (offer, since)) in self.start.offers.iter().zip(&self.known_since).enumerate() {
            let is_listed = self.was_found(offer) && !offer.is_unlisted();
            let Some(time) = since.filter(|_| is_listed) else { continue };
            let access = Access { time, slot: Some(slot), ..Access::default() };
            let listing = Event::new(EventKind::SkillListed, Evidence::Observed, &access);
            events.push(Event { tokens: Some(offer.catalog_tokens), ..listing });
        }
        events
    }

    /// Returns a load for each preloaded skill, if the harness has started and got the text.
    ///
    /// These loads are inferred, because no harness says that it passed the text on.
    pub fn preloads(&self) -> Vec<Event> {
        let start = self.start;
        let has_started = !self.listed_roots.is_empty();
        let is_undelivered = start.rules.preloads_by_hook && self.signals.hook == Hook::Silent;
        if !has_started || is_undelivered {
            return Vec::new();
        }
        let load = |(slot, offer): (usize, &Offer)| {
            let time = offer.since.unwrap_or(start.time);
            let access = Access { time, slot: Some(slot), ..Access::default() };
            Event::load(start, Evidence::Inferred, Trigger::Preload, &access)
        };
        start
            .offers
            .iter()
            .enumerate()
            .filter(|(_, offer)| offer.is_preloaded())
            .map(load)
            .collect()
    }

    /// Says for each slot whether a load of that skill would have been seen.
    ///
    /// After a load whose version is not known, that holds for no version of its skill.
    pub fn loads_observed(&self, events: &[Event]) -> Vec<bool> {
        let doubtful = events.iter().filter(|event| event.is_version_unknown);
        let in_doubt: HashSet<SkillKey> =
            doubtful.filter_map(|load| self.start.skill_in(load.slot?)).collect();
        let mount_sees_loads = self.mount_sees_loads();
        let small_roots = self.roots_that_hide_loads();
        let has_blind_spot = self.signals.of_kind(SignalKind::Unseen).next().is_some();
        let is_observed = |(offer, known_since): (&Offer, &Option<Time>)| {
            let shows_at_mount = mount_sees_loads
                && offer.files > 0
                && !small_roots.iter().any(|root| offer.is_in(*root));
            let is_watched = (self.signals.reports_loads() || shows_at_mount) && !has_blind_spot;
            let is_clear = !offer.contested && !in_doubt.contains(&offer.key());
            // A skill that the router keeps out of the catalog still loads when it is named.
            let can_load = self.start.is_routed(offer) || !offer.is_unlisted();
            known_since.is_some() && self.was_found(offer) && can_load && is_watched && is_clear
        };
        self.start.offers.iter().zip(&self.known_since).map(is_observed).collect()
    }

    /// Says for each slot whether all the reads and script runs of that skill would have been seen.
    pub fn runs_observed(&self) -> Vec<bool> {
        let is_observed = |offer: &Offer| self.sees_callers && offer.files > 0 && !offer.is_linked;
        self.start.offers.iter().map(is_observed).collect()
    }

    fn mount_sees_loads(&self) -> bool {
        let rules = &self.start.rules;
        let needs_no_caller =
            |pattern: &LoadPattern| pattern.by == Accessor::Anyone && pattern.program.is_none();
        let can_match = self.sees_callers || rules.loads.iter().all(needs_no_caller);
        rules.mount_sees_loads && can_match
    }

    /// Lists the roots that have too few skills for a load to be told from a sweep.
    fn roots_that_hide_loads(&self) -> Vec<Root> {
        let least_skills = self.start.rules.least_skills;
        if least_skills == 0 || self.signals.hook == Hook::Working {
            return Vec::new();
        }
        let mut skills = HashMap::<Root, HashSet<SkillKey>>::new();
        for offer in self.start.offers.iter().filter(|offer| offer.files > 0) {
            for root in offer.roots() {
                skills.entry(root).or_default().insert(offer.key());
            }
        }
        skills.retain(|_, in_root| in_root.len() < least_skills);
        skills.into_keys().collect()
    }

    /// Returns whether the harness has found the skill. It finds a skill by listing one of its
    /// roots, unless it has no need to.
    fn was_found(&self, offer: &Offer) -> bool {
        let has_looked = self.listed_roots.iter().any(|root| offer.is_in(*root));
        has_looked || !self.start.rules.discovers || offer.files == 0
    }
}

fn known_since(start: &Start, accesses: &[Access]) -> Vec<Option<Time>> {
    let from_its_start = |offer: &Offer| {
        let is_told_unasked = !start.rules.lists_on_request || offer.is_preloaded();
        is_told_unasked.then(|| offer.since.unwrap_or(start.time))
    };
    let mut times: Vec<_> = start.offers.iter().map(from_its_start).collect();
    for listing in accesses.iter().filter(|access| access.op == Op::List) {
        if let Some(time) = listing.slot.and_then(|slot| times.get_mut(slot)) {
            time.get_or_insert(listing.time);
        }
    }
    times
}
