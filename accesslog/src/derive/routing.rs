//! What the router's rankings mean: which descriptions were sent, and which loads it foresaw.

use std::collections::{HashMap, HashSet};

use super::conversations::Conversation;
use super::signals::Signals;
use crate::record::SkillKey;
use crate::{
    Access, Chosen, Event, EventKind, Evidence, Offer, RouterInput, RouterMode, Routing, Start,
    Time, Trigger,
};

/// The loads by which the router's recall is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Recalled {
    /// How many skills the model chose to load, among those that the router chooses from.
    pub loads: u32,
    /// How many of them the router had chosen by then.
    pub hits: u32,
}

/// What the router did for a session.
#[derive(Debug, Default)]
pub struct Routed {
    /// For each slot whose description was up to it, whether it kept that from the model throughout.
    pub withheld: HashMap<usize, bool>,
    /// Its recall, if the session had the whole catalog and it ranked anything.
    pub recalled: Option<Recalled>,
    /// The tokens that it saved, or would have saved. They are negative if it cost more.
    pub saved_tokens: Option<i64>,
}

/// One skill of one ranking.
struct Choice<'a> {
    time: Time,
    conversation: Option<Conversation>,
    slot: usize,
    offer: &'a Offer,
    rank: u32,
    tokens: Option<u64>,
}

/// All the rankings of a session in which the router took part.
pub(super) struct Rankings<'a> {
    start: &'a Start,
    signals: &'a Signals<'a>,
    routing: Routing,
    /// Whether there was any ranking, even one that chose nothing.
    has_ranked: bool,
    choices: Vec<Choice<'a>>,
}

impl<'a> Rankings<'a> {
    pub fn among(start: &'a Start, accesses: &[Access], signals: &'a Signals<'a>) -> Option<Self> {
        let routing = start.routing?;
        let mut found = Self { start, signals, routing, has_ranked: false, choices: Vec::new() };
        for access in accesses {
            let Some(ranking) = &access.ranking else { continue };
            found.has_ranked = true;
            let (time, conversation) = match routing.input {
                RouterInput::Task => (start.time, None),
                RouterInput::Prompts => (access.time, signals.conversations.of(access)),
            };
            for (&Chosen { slot, tokens }, rank) in ranking.chosen.iter().zip(1..) {
                let Some(offer) = start.offers.get(slot) else { continue };
                found.choices.push(Choice { time, conversation, slot, offer, rank, tokens });
            }
        }
        Some(found)
    }

    fn is_sent_by_hook(&self) -> bool {
        self.routing.mode == RouterMode::On && self.routing.input == RouterInput::Prompts
    }

    /// Adds a listing for each description that the hook sent. Any other listing of a chosen skill
    /// gets the rank at which the skill was first chosen.
    pub fn amend(&self, listings: &mut Vec<Event>) {
        let mut first_ranks = HashMap::new();
        let mut sent = Vec::new();
        for choice in &self.choices {
            if !self.is_sent_by_hook() || choice.offer.routed.is_none() {
                first_ranks.entry(choice.slot).or_insert(choice.rank);
            } else if choice.tokens.is_some() {
                let access =
                    Access { time: choice.time, slot: Some(choice.slot), ..Access::default() };
                sent.push(Event {
                    conversation: choice.conversation,
                    turn: self.signals.turn_at(choice.conversation, choice.time),
                    tokens: choice.tokens,
                    rank: Some(choice.rank),
                    ..Event::new(EventKind::SkillListed, Evidence::Reported, &access)
                });
            }
        }
        for listing in listings.iter_mut() {
            listing.rank = listing.slot.and_then(|slot| first_ranks.get(&slot).copied());
        }
        listings.extend(sent);
    }

    /// Sums up what the router did, from all of the session's events.
    pub fn assess(&self, events: &[Event], loads_observed: &[bool]) -> Routed {
        let described: HashSet<usize> =
            events.iter().filter_map(|event| event.rank.and(event.slot)).collect();
        let offers = self.start.offers.iter().enumerate();
        let routed = offers.filter(|(_, offer)| self.start.is_routed(offer));
        let withheld = routed.map(|(slot, _)| (slot, !described.contains(&slot))).collect();
        let is_measured = self.has_ranked && self.routing.mode != RouterMode::On;
        Routed {
            withheld,
            recalled: is_measured.then(|| self.recalled(events, loads_observed)),
            saved_tokens: self.has_ranked.then(|| self.saved_tokens()),
        }
    }

    fn recalled(&self, events: &[Event], loads_observed: &[bool]) -> Recalled {
        let conversations = &self.signals.conversations;
        let mut first_chosen = HashMap::<(Option<Conversation>, SkillKey), Time>::new();
        for choice in &self.choices {
            let key = (conversations.turn_key(choice.conversation), choice.offer.key());
            first_chosen.entry(key).or_insert(choice.time);
        }
        let is_by_task = self.routing.input == RouterInput::Task;
        let mut loaded = HashSet::new();
        let mut recalled = Recalled::default();
        for load in events.iter().filter(|event| event.is_load()) {
            let Some(slot) = load.slot else { continue };
            let Some(offer) = self.start.offers.get(slot) else { continue };
            let conversation = conversations.turn_key(load.conversation);
            let is_first = loaded.insert((conversation, offer.key())) && load.tokens != Some(0);
            let is_models_choice = load.trigger == Some(Trigger::Model) && offer.routed.is_some();
            // Of several conversations, only the load's own can say what the router had chosen.
            let is_placed = is_by_task || conversation.is_some() || !conversations.are_several();
            if is_first && is_models_choice && is_placed && loads_observed[slot] {
                let key = (conversation.filter(|_| !is_by_task), offer.key());
                let was_chosen = first_chosen.get(&key).is_some_and(|time| *time <= load.time);
                recalled.loads += 1;
                recalled.hits += u32::from(was_chosen);
            }
        }
        recalled
    }

    /// Returns what the first catalog saves in each conversation, less what the hook sends.
    fn saved_tokens(&self) -> i64 {
        let is_by_task = self.routing.input == RouterInput::Task;
        let chosen: HashSet<usize> = self.choices.iter().map(|choice| choice.slot).collect();
        let mut per_catalog = 0;
        for (slot, offer) in self.start.offers.iter().enumerate() {
            let is_in_catalog = is_by_task && chosen.contains(&slot);
            if let Some(tokens) = offer.routed.filter(|_| offer.since.is_none() && !is_in_catalog) {
                per_catalog += tokens.unrouted.cast_signed() - tokens.withheld.cast_signed();
            }
        }
        if is_by_task {
            return per_catalog;
        }
        let conversations: HashSet<_> =
            self.choices.iter().filter_map(|choice| choice.conversation).collect();
        let sent: u64 = self.choices.iter().filter_map(|choice| choice.tokens).sum();
        per_catalog * conversations.len().max(1) as i64 - sent.cast_signed()
    }
}
