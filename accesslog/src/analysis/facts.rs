//! The log, as analytics sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::outcome::{DURATION, EXIT_CODE};
use crate::{Arm, Event, EventKind, Evidence, Offer, Time, Trigger};

/// Chooses sessions, by their start and their labels.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub labels: Vec<(String, String)>,
}

#[derive(Debug, Default)]
pub struct Facts {
    pub(crate) menus: Vec<Vec<Item>>,
    pub(crate) sessions: Vec<Session>,
}

#[derive(Debug, Default)]
pub(crate) struct Session {
    pub id: i64,
    pub harness: String,
    pub repository: Option<String>,
    pub labels: Arc<BTreeMap<String, String>>,
    pub started: Time,
    pub ended: Option<Time>,
    pub exit_code: Option<i32>,
    pub menu: usize,
    /// By slot, for the slots that have any.
    pub usage: Vec<Usage>,
    pub detail: Detail,
    pub outcomes: Vec<(String, f64)>,
    pub arms: Vec<Arm>,
}

/// An offer, less what differs from session to session.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Item {
    pub skill: String,
    pub origin: String,
    pub digest: String,
    pub label: String,
    pub set: Option<String>,
    pub is_observed: bool,
    /// Whether it is the model's to choose: neither preloaded nor manual.
    pub is_choice: bool,
    pub is_name_only: bool,
    pub in_scope: bool,
    /// Whether its reads and runs would all have been seen.
    pub is_mounted: bool,
    pub runs_observed: bool,
    /// What it adds to every session.
    pub tokens: u64,
}

impl Item {
    pub fn new(offer: &Offer, is_listed: bool, is_observed: bool, runs_observed: bool) -> Self {
        let is_preloaded = offer.activation == "preload";
        Self {
            skill: offer.skill.clone(),
            origin: offer.origin.clone(),
            digest: offer.digest.clone(),
            label: offer.label.clone(),
            set: offer.set.clone(),
            is_observed,
            is_choice: !is_preloaded && offer.activation != "manual",
            is_name_only: offer.activation == "name-only",
            in_scope: offer.in_scope,
            is_mounted: offer.files > 0 && runs_observed,
            runs_observed,
            tokens: u64::from(is_listed) * offer.catalog_tokens
                + if is_preloaded { offer.body_tokens } else { 0 },
        }
    }

    /// Whether not loading it was a decision that can be seen.
    pub fn counts(&self) -> bool {
        self.is_observed && self.is_choice
    }
}

/// In the order of their bits in [`Usage::triggers`], which is stored.
pub(crate) const TRIGGERS: [Trigger; 6] = [
    Trigger::Model,
    Trigger::Person,
    Trigger::Nested,
    Trigger::PlanItem,
    Trigger::Preload,
    Trigger::Unknown,
];

/// What one session did with one offer.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub slot: usize,
    pub triggers: u8,
    pub is_reported: bool,
    /// The loads that sent a body after the start, and their tokens.
    pub loads: u64,
    pub tokens: u64,
    /// Whether a read or a run came after a load.
    pub is_followed: bool,
    pub reads: u64,
    pub runs: u64,
    pub failures: u64,
    pub unknown_exits: u64,
    pub timed_runs: u64,
    pub total_ms: u64,
    pub longest_ms: u64,
}

impl Usage {
    pub fn of(events: &[Event]) -> Vec<Self> {
        let mut all = BTreeMap::new();
        for event in events.iter().filter(|event| event.kind != EventKind::SkillListed) {
            let Some(slot) = event.slot else { continue };
            let usage = all.entry(slot).or_insert(Self { slot, ..Self::default() });
            let mut one = Self::default();
            match event.kind {
                EventKind::SkillLoaded => {
                    one.triggers = TRIGGERS
                        .iter()
                        .position(|it| Some(*it) == event.trigger)
                        .map_or(0, |at| 1 << at);
                    one.is_reported = event.evidence == Evidence::Reported;
                    let is_extra =
                        !matches!(event.trigger, Some(Trigger::Preload | Trigger::PlanItem));
                    one.tokens = event.tokens.filter(|_| is_extra).unwrap_or(0);
                    one.loads = (one.tokens > 0).into();
                }
                EventKind::SkillFileRead => one.reads = 1,
                EventKind::SkillScriptRun => {
                    (one.runs, one.timed_runs) = (1, event.duration_ms.is_some().into());
                    one.failures = event.exit_code.is_some_and(|code| code != 0).into();
                    one.unknown_exits = event.exit_code.is_none().into();
                    one.total_ms = event.duration_ms.unwrap_or(0);
                    one.longest_ms = one.total_ms;
                }
                _ => {}
            }
            one.is_followed = usage.is_loaded() && one.reads + one.runs > 0;
            usage.add(&one);
        }
        all.into_values().collect()
    }

    pub fn is_loaded(&self) -> bool {
        self.triggers != 0
    }

    pub fn add(&mut self, other: &Self) {
        self.triggers |= other.triggers;
        self.is_reported |= other.is_reported;
        self.is_followed |= other.is_followed;
        self.loads += other.loads;
        self.tokens += other.tokens;
        self.reads += other.reads;
        self.runs += other.runs;
        self.failures += other.failures;
        self.unknown_exits += other.unknown_exits;
        self.timed_runs += other.timed_runs;
        self.total_ms += other.total_ms;
        self.longest_ms = self.longest_ms.max(other.longest_ms);
    }
}

/// What only suggestions and gaps need of a session.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Detail {
    /// Each with its slot, in order.
    pub files: Vec<(usize, String)>,
    /// Each with its runs whose exit code is known, and its failures.
    pub scripts: Vec<((usize, String), (u64, u64))>,
    pub missing: Vec<String>,
}

impl Detail {
    pub fn of(events: &[Event]) -> Self {
        let (mut files, mut scripts, mut missing) =
            (BTreeSet::new(), BTreeMap::<_, (u64, u64)>::new(), BTreeSet::new());
        for event in events.iter().filter(|event| event.kind != EventKind::SkillListed) {
            match (event.kind, event.slot.zip(event.path.clone()), event.exit_code) {
                (EventKind::SkillFileRead, Some(file), _) => _ = files.insert(file),
                (EventKind::SkillScriptRun, Some(file), Some(code)) => {
                    let (runs, failures) = scripts.entry(file).or_default();
                    *runs += 1;
                    *failures += u64::from(code != 0);
                }
                (EventKind::SkillRequestedMissing, ..) => missing.extend(event.name.clone()),
                _ => {}
            }
        }
        Self {
            files: Vec::from_iter(files),
            scripts: Vec::from_iter(scripts),
            missing: Vec::from_iter(missing),
        }
    }
}

impl Session {
    /// None if it is missing. A duration is in seconds.
    pub fn outcome(&self, key: &str) -> Option<f64> {
        match key {
            DURATION => self.ended.map(|ended| ended.ms_since(self.started) as f64 / 1e3),
            EXIT_CODE => self.exit_code.map(f64::from),
            _ => self.outcomes.iter().find(|(known, _)| known == key).map(|(_, value)| *value),
        }
    }

    pub fn has_loaded(&self, slots: &[usize]) -> bool {
        self.usage.iter().any(|usage| usage.is_loaded() && slots.contains(&usage.slot))
    }
}

/// A skill by its name or its origin, and perhaps a version by its label or the start of its digest.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    pub skill: &'a str,
    pub pin: Option<&'a str>,
}

impl Wanted<'_> {
    pub(crate) fn takes(&self, item: &Item) -> bool {
        let is_pinned = |pin: &str| {
            item.label == pin || (pin.starts_with("sha256:") && item.digest.starts_with(pin))
        };
        (item.skill == self.skill || item.origin == self.skill) && self.pin.is_none_or(is_pinned)
    }
}

/// A skill that was offered, as it last was.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Skill {
    pub skill: String,
    pub origin: String,
    pub label: String,
    pub digest: String,
}

impl Facts {
    pub fn sessions(&self) -> usize {
        self.sessions.len()
    }

    pub(crate) fn item(&self, digest: &str) -> Option<&Item> {
        self.menus.iter().flatten().find(|item| item.digest == digest)
    }

    /// One for each origin. A version that is only being tried does not stand for its skill.
    pub fn skills(&self) -> Vec<Skill> {
        let mut last_use = vec![None::<&Session>; self.menus.len()];
        for session in &self.sessions {
            let last = &mut last_use[session.menu];
            *last = last.filter(|last| last.started > session.started).or(Some(session));
        }
        let mut menus = Vec::from_iter(last_use.into_iter().zip(&self.menus));
        menus.sort_by_key(|(session, _)| session.map(|it| it.started));
        let latest =
            BTreeMap::from_iter(menus.into_iter().flat_map(|(session, menu)| {
                menu.iter().map(move |it| (&it.origin, (session, it)))
            }));
        let usual = latest.into_values().map(|(session, item)| {
            let arm = session.and_then(|it| {
                it.arms.iter().find(|arm| arm.digest.as_ref() == Some(&item.digest))
            });
            arm.and_then(|arm| self.item(&arm.usual)).unwrap_or(item)
        });
        let skill = |Item { skill, origin, label, digest, .. }: &Item| Skill {
            skill: skill.clone(),
            origin: origin.clone(),
            label: label.clone(),
            digest: digest.clone(),
        };
        usual.map(skill).collect()
    }

    /// The origins that `wanted` could mean.
    pub fn origins(&self, wanted: Wanted) -> BTreeSet<&str> {
        let offered =
            self.menus.iter().flatten().filter(|item| wanted.takes(item)).map(|it| &*it.origin);
        let arms =
            self.sessions.iter().flat_map(|session| &session.arms).filter(|_| wanted.pin.is_none());
        offered
            .chain(
                arms.filter(|it| it.skill == wanted.skill || it.origin == wanted.skill)
                    .map(|it| &*it.origin),
            )
            .collect()
    }

    pub fn outcomes(&self) -> BTreeSet<&str> {
        let recorded = self.sessions.iter().flat_map(|session| &session.outcomes);
        let mut keys = BTreeSet::from([DURATION, EXIT_CODE]);
        recorded.for_each(|(key, _)| _ = keys.insert(key));
        keys
    }

    pub fn has_label(&self, key: &str) -> bool {
        self.sessions.iter().any(|session| session.labels.contains_key(key))
    }

    /// For each menu, the slots of the items that `takes`.
    pub(crate) fn slots(&self, takes: impl Fn(&Item) -> bool) -> Vec<Vec<usize>> {
        let slots = |menu: &Vec<Item>| (0..menu.len()).filter(|slot| takes(&menu[*slot])).collect();
        self.menus.iter().map(slots).collect()
    }

    pub(crate) fn since(&self, time: Time) -> impl Iterator<Item = &Session> + Clone {
        self.sessions.iter().filter(move |session| session.started >= time)
    }
}
