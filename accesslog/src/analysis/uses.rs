//! Counts the use and the cost of skills. The unit is an offer: one skill in one session.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use lockmount_skill::{Origin, Selector};
use serde::{Serialize, Serializer};

use super::facts::{MenuItem, SessionFacts};
use super::tally::{CountedOffer, Tally};
use super::usage::SlotUsage;
use super::{By, Facts, Group, GroupKey, Settings};
use crate::{Time, Trigger};

/// The figures of one group of offers. A rate or a mean is `None` if it would be of nothing.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Use {
    /// What the offers have in common.
    #[serde(flatten)]
    pub group: Group,
    /// How many offers there were.
    pub offered: u64,
    /// The offers whose loads could not be seen. Every figure about loads leaves them out.
    pub unobserved: u64,
    /// The observed offers whose description the router kept from the model.
    pub withheld: u64,
    /// The offers that were loaded, by any trigger.
    pub loaded: u64,
    /// The offers that were not loaded, in a resumed conversation that already held their body.
    pub carried: u64,
    /// The observed offers that were loaded or carried, or of which a file was read or run.
    pub used: u64,
    /// The observed offers that were not preloaded, manual or withheld, nor made to a resumed
    /// conversation that may or may not have held their body.
    pub choosable: u64,
    /// The share of the choosable offers that were loaded or carried.
    pub load_rate: Option<f64>,
    /// The share of the choosable offers that were used.
    pub use_rate: Option<f64>,
    /// The loads of each trigger. In JSON it is an object, with a field for each trigger.
    #[serde(serialize_with = "keyed_by_trigger")]
    pub by_trigger: Vec<TriggerUse>,
    /// How the loaded offers are known to have been loaded.
    pub evidence: LoadEvidence,
    /// The choosable offers that were made for what the workspace holds.
    pub in_scope: u64,
    /// The offers in scope that were neither loaded nor carried.
    pub missed: u64,
    /// The share of the loaded offers in which a read or a script run came after the load.
    pub follow_through: Option<f64>,
    /// The offers that the model chose to load, and whose abandonment would have been seen.
    pub abandonable: u64,
    /// How many of those were abandoned, or `None` if there are none to tell.
    pub abandoned: Option<u64>,
    /// The mean number of failed tool calls in the sessions of the loaded offers, where observed.
    pub tool_errors_per_session: Option<f64>,
    /// The mean number of interruptions in the same sessions, where observed.
    pub interruptions_per_session: Option<f64>,
    /// How many files were read.
    pub file_reads: u64,
    /// The offers whose reads and script runs may have gone unseen, so that the counts of those are
    /// lower bounds.
    pub runs_unobserved: u64,
    /// How many scripts were run.
    pub script_runs: u64,
    /// The runs that ended with a code other than zero, or `None` if scripts ran and no run's code
    /// is known.
    pub script_failures: Option<u64>,
    /// The runs whose exit code is not known.
    pub script_exits_unknown: u64,
    /// The mean duration of the runs whose end was seen.
    pub script_mean_ms: Option<f64>,
    /// The duration of the longest run whose end was seen.
    pub script_longest_ms: Option<u64>,
    /// The mean tokens that an offer costs unasked: its catalog entry and any preloaded text.
    pub tokens_per_session: f64,
    /// The mean tokens of the loads that sent a body.
    pub tokens_per_load: Option<f64>,
    /// The sum of the tokens that the offers cost unasked.
    pub session_tokens: u64,
    /// The sum of the tokens of the loads.
    pub load_tokens: u64,
    /// The cost of both sums, if the settings have a price.
    pub dollars: Option<f64>,
}

impl Use {
    /// Returns how many offers there were whose loads could be seen.
    pub fn observed(&self) -> u64 {
        self.offered - self.unobserved
    }

    /// Returns how many of the observed offers the router did not withhold.
    pub fn chances(&self) -> u64 {
        self.observed() - self.withheld
    }

    /// Returns in how many of those chances, at the least, no kind of use could go unseen.
    pub fn wholly_observed(&self) -> u64 {
        self.chances().saturating_sub(self.runs_unobserved)
    }
}

/// The offers of a group that one trigger loaded.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct TriggerUse {
    /// The trigger.
    #[serde(skip)]
    pub trigger: Trigger,
    /// How many observed offers it loaded.
    pub loaded: u64,
    /// The share that it loaded of the offers that it could have loaded.
    pub load_rate: Option<f64>,
}

fn keyed_by_trigger<S: Serializer>(all: &[TriggerUse], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(all.iter().map(|figures| (figures.trigger, figures)))
}

/// The loaded offers of a group, by how their loads are known.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct LoadEvidence {
    /// Those with a load that the harness reported.
    pub reported: u64,
    /// Those whose loads all rest on a rule.
    pub inferred: u64,
}

/// Returns the figures of each group: the most loaded first, within each day if days are grouped.
pub fn uses(facts: &Facts, only: Option<Selector>, by: &[By], settings: &Settings) -> Vec<Use> {
    let is_wanted = |item: &MenuItem| only.is_none_or(|only| item.is_selected_by(only));
    uses_since(facts, Time::MIN, &is_wanted, by, settings)
}

/// The skills of which no use is on record.
#[derive(Clone, Debug)]
pub struct NeverLoaded {
    /// Those of which any use would have been seen.
    pub unused: Vec<Use>,
    /// Those whose files may have been read or run unseen, as behind a link.
    pub unsure: Vec<Use>,
}

/// Lists the skills that the sessions of `lately` were offered often enough, and that no session of
/// `ever` used in any version: by a load, by reading a file, or by running a script.
pub fn never_loaded(
    lately: &Facts,
    ever: &Facts,
    only: Option<Selector>,
    settings: &Settings,
) -> NeverLoaded {
    let enough = settings.thresholds.never_loaded_sessions;
    let used = used_origins(ever, ever.sessions.iter());
    let mut rows = uses(lately, only, &[By::Skill], settings);
    rows.retain(|row| {
        row.chances() >= enough && row.group.origin().is_some_and(|origin| !used.contains(origin))
    });
    let (unused, unsure) = rows.into_iter().partition(|row| row.wholly_observed() >= enough);
    NeverLoaded { unused, unsure }
}

/// Returns the origins of which any of `sessions` loaded, read or ran any version.
pub(crate) fn used_origins<'a>(
    facts: &'a Facts,
    sessions: impl Iterator<Item = &'a SessionFacts>,
) -> HashSet<&'a Origin> {
    // Many sessions use the same place in the same menu. Those pairs of numbers are cheaper to hash
    // than origins, so repeats are dropped before any origin is looked up.
    let mut slots = HashSet::new();
    for session in sessions {
        let used = session.usage.iter().filter(|usage| usage.is_used());
        slots.extend(used.map(|usage| (session.menu, usage.slot)));
    }
    let items = slots.into_iter().filter_map(|(menu, slot)| facts.menus[menu].get(slot));
    items.map(|item| &item.origin).collect()
}

/// Does [`uses`] for the offers that `is_wanted`, in the sessions that started at or after `since`.
///
/// The work for a session is in proportion to the slots that it used. What it was only offered is
/// counted once for each menu, and multiplied.
pub(super) fn uses_since(
    facts: &Facts,
    since: Time,
    is_wanted: &dyn Fn(&MenuItem) -> bool,
    by: &[By],
    settings: &Settings,
) -> Vec<Use> {
    let mut item_keys = Interner::default();
    let menus: Vec<GroupedMenu> = facts
        .menus
        .iter()
        .map(|menu| GroupedMenu::of(menu, is_wanted, by, &mut item_keys))
        .collect();

    let mut session_keys = Interner::default();
    let mut sessions_by_key_and_menu = HashMap::<(usize, usize), u64>::new();
    let mut tallies = BTreeMap::<GroupId, Tally>::new();
    // These two are reused, so that the loop allocates only for a new group.
    let mut keys = Vec::new();
    let mut used_offers = Vec::new();
    for session in facts.since(since) {
        keys.clear();
        keys.extend(by.iter().filter_map(|by| by.key_of_session(session)));
        let of_session = session_keys.intern(&keys);
        *sessions_by_key_and_menu.entry((of_session, session.menu)).or_default() += 1;
        let menu = &menus[session.menu];
        menu.sum_by_offer(&session.usage, &mut used_offers);
        for (index, usage) in &used_offers {
            let offer = &menu.offers[*index];
            let group = GroupId { of_session, of_item: offer.keys };
            tallies.entry(group).or_default().add_usage(offer, usage, session.friction);
        }
    }
    for ((of_session, menu), sessions) in sessions_by_key_and_menu {
        for offer in &menus[menu].offers {
            let group = GroupId { of_session, of_item: offer.keys };
            tallies.entry(group).or_default().add_offers(offer, sessions);
        }
    }

    let figures = serde_json::to_value(Use::default()).unwrap_or_default();
    let is_figure = |name: &str| figures.get(name).is_some();
    let mut rows = Vec::new();
    for (id, tally) in tallies {
        let group =
            Group::new(&item_keys.lists[id.of_item], &session_keys.lists[id.of_session], is_figure);
        rows.push(tally.into_figures(group, settings.price));
    }
    rows.sort_by_cached_key(|row| {
        (row.group.day(), Reverse(row.loaded), serde_json::to_string(&row.group).ok())
    });
    rows
}

/// A group, by the numbers of its two lists of keys.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupId {
    of_session: usize,
    of_item: usize,
}

/// Gives each distinct list of keys a number.
struct Interner<T> {
    lists: Vec<Vec<T>>,
    numbers: HashMap<Vec<T>, usize>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { lists: Vec::new(), numbers: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    fn intern(&mut self, keys: &[T]) -> usize {
        if let Some(number) = self.numbers.get(keys) {
            return *number;
        }
        self.numbers.insert(keys.to_vec(), self.lists.len());
        self.lists.push(keys.to_vec());
        self.lists.len() - 1
    }
}

/// A menu's wanted items, as the offers that are counted.
struct GroupedMenu {
    offers: Vec<CountedOffer>,
    /// For each slot, the index of its offer, if it is wanted.
    offer_of_slot: Vec<Option<usize>>,
}

impl GroupedMenu {
    fn of(
        menu: &[MenuItem],
        is_wanted: &dyn Fn(&MenuItem) -> bool,
        by: &[By],
        item_keys: &mut Interner<GroupKey>,
    ) -> Self {
        let mut offers = Vec::new();
        let mut offer_of_slot = vec![None; menu.len()];
        let mut indexes = HashMap::new();
        for (slot, item) in menu.iter().enumerate().filter(|(_, item)| is_wanted(item)) {
            let keys: Vec<_> = by.iter().flat_map(|by| by.keys_of_item(item)).collect();
            let keys = item_keys.intern(&keys);
            let index = *indexes.entry((keys, &item.origin)).or_insert_with(|| {
                offers.push(CountedOffer {
                    keys,
                    is_observed: true,
                    is_choosable: true,
                    is_routed: false,
                    in_scope: item.in_scope,
                    runs_observed: true,
                    tokens: item.tokens,
                });
                offers.len() - 1
            });
            offers[index].is_observed &= item.is_observed;
            offers[index].is_choosable &= item.is_choosable();
            offers[index].is_routed |= item.is_routed;
            offers[index].runs_observed &= item.runs_observed;
            offer_of_slot[slot] = Some(index);
        }
        Self { offers, offer_of_slot }
    }

    /// Fills `sums` with the index and the usage of each offer that a session used.
    fn sum_by_offer(&self, by_slot: &[SlotUsage], sums: &mut Vec<(usize, SlotUsage)>) {
        sums.clear();
        for usage in by_slot {
            let Some(&Some(index)) = self.offer_of_slot.get(usage.slot) else { continue };
            match sums.iter_mut().find(|(known, _)| *known == index) {
                Some((_, sum)) => sum.add(usage),
                None => sums.push((index, *usage)),
            }
        }
    }
}
