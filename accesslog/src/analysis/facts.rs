//! The log as analysis sees it: the sessions, and the menus that they share.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use lockmount_skill::{Digest, Origin, Pin, Selector, SkillName};
use serde::{Deserialize, Serialize};

use super::index::Trials;
use super::usage::{Detail, SlotUsage};
use crate::outcome::{ABANDONED_LOADS, COUNTED, DURATION, EXIT_CODE, INTERRUPTIONS, TOOL_ERRORS};
use crate::{Arm, Friction, Lenient, Recalled, Routing, Time};

/// Chooses sessions by their start and their labels.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only sessions that started then or later.
    pub since: Option<Time>,
    /// Only sessions that started before then.
    pub until: Option<Time>,
    /// Only sessions that have each of these keys with this value.
    pub labels: Vec<(String, String)>,
}

/// What some sessions were offered, and what they did with it.
#[derive(Debug, Default)]
pub struct Facts {
    /// Each distinct list of offers, by slot.
    pub(crate) menus: Vec<Vec<MenuItem>>,
    /// The sessions, in the order of their row ids.
    pub(crate) sessions: Vec<SessionFacts>,
    /// For each outcome that git gives, the latest start of a session whose value has settled.
    pub(crate) settled_until: BTreeMap<String, Time>,
    /// An index of the menus and the sessions, which is made when a trial is first asked about.
    pub(super) trials: OnceLock<Trials>,
}

/// One session of [`Facts`].
#[derive(Debug)]
#[cfg_attr(test, derive(Default))]
pub(crate) struct SessionFacts {
    /// Its row id in the log.
    pub id: i64,
    pub harness: String,
    pub repository: Option<String>,
    pub labels: Arc<BTreeMap<String, String>>,
    pub started: Time,
    pub ended: Option<Time>,
    pub exit_code: Option<i32>,
    pub model: Option<String>,
    pub friction: Friction,
    pub router: Option<Box<RouterFacts>>,
    /// The index of its offers in [`Facts::menus`].
    pub menu: usize,
    /// Its use of each slot that it used at all, in the order of the slots.
    pub usage: Vec<SlotUsage>,
    pub detail: Detail,
    pub outcomes: Vec<RecordedOutcome>,
    /// The values from git that it is too young for. Only some values can be known so early, so they
    /// would bias any figure.
    pub unsettled: Vec<RecordedOutcome>,
    pub arms: Vec<TrialArm>,
}

/// What the router did in one session. What was not measured adds nothing to either count.
#[derive(Debug)]
pub(crate) struct RouterFacts {
    pub routing: Routing,
    pub recalled: Recalled,
    pub saved_tokens: i64,
}

#[derive(Debug, Deserialize)]
pub(crate) struct RecordedOutcome {
    pub key: String,
    pub value: f64,
    /// Whether it is true or false, as 1 or 0.
    pub is_boolean: bool,
}

/// An [`Arm`] as the log has it, which may come from another host.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TrialArm {
    pub trial: String,
    pub share: f64,
    pub is_treated: bool,
    pub skill: Lenient<SkillName>,
    pub origin: Origin,
    pub digest: Option<Lenient<Digest>>,
    pub usual: Lenient<Digest>,
}

impl From<Arm> for TrialArm {
    fn from(arm: Arm) -> Self {
        Self {
            trial: arm.trial,
            share: arm.share,
            is_treated: arm.is_treated,
            skill: arm.skill.into(),
            origin: arm.origin,
            digest: arm.digest.map(Lenient::from),
            usual: arm.usual.into(),
        }
    }
}

/// An offer, without what differs from session to session. It is stored in the summary cache.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct MenuItem {
    pub skill: Lenient<SkillName>,
    pub origin: Origin,
    pub digest: Lenient<Digest>,
    pub label: String,
    pub set: Option<String>,
    /// Whether a load of it would have been seen.
    pub is_observed: bool,
    /// Whether it is the model's to choose, being neither preloaded nor manual.
    pub is_choice: bool,
    /// Whether the model has that choice only if the router sends the description.
    pub is_routed: bool,
    pub is_name_only: bool,
    pub in_scope: bool,
    /// Whether every read of its files would have been seen.
    pub reads_observed: bool,
    /// Whether its reads and its script runs would all have been seen.
    pub runs_observed: bool,
    /// The tokens that it adds to every session, loaded or not.
    pub tokens: u64,
}

impl MenuItem {
    /// Returns whether loading it was up to the model, and the model's choice could be seen.
    pub fn is_choosable(&self) -> bool {
        self.is_observed && self.is_choice
    }

    pub fn is_selected_by(&self, selector: Selector) -> bool {
        names(selector, &self.skill, &self.origin) && selector.pin.is_none_or(|pin| self.has(pin))
    }

    pub fn has(&self, pin: Pin) -> bool {
        match &self.digest {
            Lenient::Known(digest) => pin.matches(&self.label, digest),
            Lenient::Foreign(text) => pin.0 == self.label || pin.0 == text,
        }
    }
}

/// Does [`Selector::names`] for a name that may be foreign.
fn names(selector: Selector, name: &Lenient<SkillName>, origin: &Origin) -> bool {
    match name {
        Lenient::Known(name) => selector.names(name, origin),
        Lenient::Foreign(text) => selector.skill == text || origin.is_spelled(selector.skill),
    }
}

impl SessionFacts {
    /// Returns the value of an outcome, unless the session lacks it or it has not settled. A duration
    /// is in seconds.
    pub fn outcome(&self, key: &str) -> Option<f64> {
        match key {
            DURATION => self.ended.map(|ended| ended.ms_since(self.started) as f64 / 1e3),
            EXIT_CODE => self.exit_code.map(f64::from),
            _ => self.outcomes.iter().find(|known| known.key == key).map(|known| known.value),
        }
    }

    /// Does [`Self::outcome`], but also gives a value that has not settled. It is for the guards,
    /// which allow for the values that have yet to arrive.
    pub fn outcome_so_far(&self, key: &str) -> Option<f64> {
        let unsettled = self.unsettled.iter().find(|known| known.key == key);
        unsettled.map(|known| known.value).or_else(|| self.outcome(key))
    }

    /// Lists the outcomes that it has a value of, whether settled or not.
    pub fn all_outcomes(&self) -> impl Iterator<Item = &RecordedOutcome> {
        self.outcomes.iter().chain(&self.unsettled)
    }

    pub fn loaded_slots(&self) -> impl Iterator<Item = usize> {
        self.usage.iter().filter(|usage| usage.is_loaded()).map(|usage| usage.slot)
    }

    pub fn has_loaded(&self, slot: usize) -> bool {
        self.usage_of(slot).is_some_and(SlotUsage::is_loaded)
    }

    pub fn usage_of(&self, slot: usize) -> Option<&SlotUsage> {
        let found = self.usage.binary_search_by_key(&slot, |usage| usage.slot);
        found.ok().map(|index| &self.usage[index])
    }
}

/// A skill that sessions were offered, in the version that was offered last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OfferedSkill {
    /// The name that it was served under.
    pub skill: Lenient<SkillName>,
    /// Its origin.
    pub origin: Origin,
    /// The version's label.
    pub label: String,
    /// The version's digest.
    pub digest: Lenient<Digest>,
}

impl Facts {
    /// Returns how many sessions there are.
    pub fn sessions(&self) -> usize {
        self.sessions.len()
    }

    /// Lists the skills that were offered, one for each origin.
    ///
    /// A version that is only on trial does not stand for its skill; the trial's usual version
    /// does.
    pub fn skills(&self) -> Vec<OfferedSkill> {
        let mut latest = BTreeMap::new();
        for session in self.last_session_of_each_menu() {
            let mut usual_of_tried = HashMap::new();
            for arm in &session.arms {
                if let Some(tried) = &arm.digest {
                    usual_of_tried.entry(tried).or_insert(&arm.usual);
                }
            }
            for item in &self.menus[session.menu] {
                latest.insert(&item.origin, (item, usual_of_tried.get(&item.digest).copied()));
            }
        }
        let skills = latest.into_values().map(|(item, usual)| {
            let usual = usual.and_then(|digest| self.offer_in_trial(digest)).unwrap_or(item);
            OfferedSkill {
                skill: usual.skill.clone(),
                origin: usual.origin.clone(),
                label: usual.label.clone(),
                digest: usual.digest.clone(),
            }
        });
        skills.collect()
    }

    /// Lists, oldest first, the session that started last with each menu.
    fn last_session_of_each_menu(&self) -> Vec<&SessionFacts> {
        let mut by_menu = vec![None::<&SessionFacts>; self.menus.len()];
        for session in &self.sessions {
            let last = &mut by_menu[session.menu];
            if last.is_none_or(|last| last.started <= session.started) {
                *last = Some(session);
            }
        }
        let mut sessions: Vec<_> = by_menu.into_iter().flatten().collect();
        sessions.sort_by_key(|session| session.started);
        sessions
    }

    /// Returns the origins that a selector could mean.
    ///
    /// Without a pin, that includes a skill which every session was denied as a trial's control.
    pub fn origins(&self, selector: Selector) -> BTreeSet<&Origin> {
        let offered = self.menus.iter().flatten().filter(|item| item.is_selected_by(selector));
        let mut origins: BTreeSet<_> = offered.map(|item| &item.origin).collect();
        if selector.pin.is_none() {
            let on_trial = self.arms().filter(|arm| names(selector, &arm.skill, &arm.origin));
            origins.extend(on_trial.map(|arm| &arm.origin));
        }
        origins
    }

    /// Returns the keys of the outcomes that any session has, with the two that are built in.
    pub fn outcomes(&self) -> BTreeSet<&str> {
        let mut keys = BTreeSet::from([DURATION, EXIT_CODE]);
        let recorded = self.sessions.iter().flat_map(SessionFacts::all_outcomes);
        keys.extend(recorded.map(|outcome| outcome.key.as_str()));
        keys
    }

    /// Gives each finished session its counts of friction as outcomes.
    ///
    /// If people have recorded an outcome under one of those keys, the key is theirs in every
    /// session, so that two measures are never mixed.
    pub(crate) fn add_counts_as_outcomes(&mut self) {
        let recorded = self.outcomes();
        let free_keys: Vec<_> = COUNTED.into_iter().filter(|key| !recorded.contains(key)).collect();
        for session in self.sessions.iter_mut().filter(|session| session.ended.is_some()) {
            let Friction { tool_errors, interruptions, abandoned_loads } = session.friction;
            for (key, count) in [
                (TOOL_ERRORS, tool_errors),
                (INTERRUPTIONS, interruptions),
                (ABANDONED_LOADS, abandoned_loads),
            ] {
                if let Some(count) = count.filter(|_| free_keys.contains(&key)) {
                    session.outcomes.push(RecordedOutcome {
                        key: key.into(),
                        value: count.into(),
                        is_boolean: false,
                    });
                }
            }
        }
    }

    /// Returns whether any session has a label with this key.
    pub fn has_label(&self, key: &str) -> bool {
        self.sessions.iter().any(|session| session.labels.contains_key(key))
    }

    pub(crate) fn arms(&self) -> impl Iterator<Item = &TrialArm> {
        self.sessions.iter().flat_map(|session| &session.arms)
    }

    /// Returns the origins of the skills that any session had on trial.
    pub(crate) fn tried_origins(&self) -> BTreeSet<&Origin> {
        let mut origins = BTreeSet::new();
        origins.extend(self.arms().map(|arm| &arm.origin));
        origins
    }

    /// Returns the origins of which any of `sessions` loaded any version.
    pub(crate) fn loaded_origins<'a>(
        &self,
        sessions: impl Iterator<Item = &'a SessionFacts>,
    ) -> BTreeSet<&Origin> {
        // Most loads are of the same few slots, which are cheaper to tell apart than origins.
        let mut loads = HashSet::new();
        for session in sessions {
            loads.extend(session.loaded_slots().map(|slot| (session.menu, slot)));
        }
        let items = loads.into_iter().filter_map(|(menu, slot)| self.menus[menu].get(slot));
        items.map(|item| &item.origin).collect()
    }

    /// Returns the sessions that started at or after `time`.
    pub(crate) fn since(&self, time: Time) -> impl Iterator<Item = &SessionFacts> {
        self.sessions.iter().filter(move |session| session.started >= time)
    }
}
