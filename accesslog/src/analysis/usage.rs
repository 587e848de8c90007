//! Sums up one session's events. These types are stored in the summary cache, so any change to them
//! needs a new version of that cache.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::facts::MenuItem;
use crate::{Event, EventKind, Evidence, Trigger};

/// Every trigger, in the order in which figures list them.
pub(crate) const TRIGGERS: [Trigger; 6] = [
    Trigger::Model,
    Trigger::Person,
    Trigger::Nested,
    Trigger::PlanItem,
    Trigger::Preload,
    Trigger::Unknown,
];

/// Returns a trigger's bit in [`SlotUsage::triggers`].
fn bit(trigger: Trigger) -> u8 {
    match trigger {
        Trigger::Model => 1 << 0,
        Trigger::Person => 1 << 1,
        Trigger::Nested => 1 << 2,
        Trigger::PlanItem => 1 << 3,
        Trigger::Preload => 1 << 4,
        Trigger::Unknown => 1 << 5,
    }
}

/// What one session did with one offer.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SlotUsage {
    pub slot: usize,
    /// A [`bit`] for each trigger that loaded it.
    pub triggers: u8,
    /// Whether the harness reported any of its loads.
    pub is_reported: bool,
    /// How many loads sent its body after the session's start.
    pub loads: u64,
    /// The tokens of those loads.
    pub tokens: u64,
    /// Whether a read or a run came after a load. It may be of a later version of the skill.
    pub is_followed: bool,
    pub reads: u64,
    pub runs: u64,
    pub failures: u64,
    pub unknown_exits: u64,
    /// How many runs were seen to end. The two durations are of these.
    pub timed_runs: u64,
    pub total_ms: u64,
    pub longest_ms: u64,
    /// Whether a resumed conversation already held its body.
    pub is_carried: bool,
    /// Whether the model chose to load it and that load was abandoned, if that was observed.
    pub is_abandoned: Option<bool>,
    /// Whether the router sent its description.
    pub is_sent: bool,
    /// The tokens that this cost, beyond [`MenuItem::tokens`].
    pub sent_tokens: u64,
}

impl SlotUsage {
    /// Returns the usage of each slot that is `carried`, that the router sent, or that has an event
    /// other than its listing.
    pub fn of(
        menu: &[MenuItem],
        events: &[Event],
        carried: impl Iterator<Item = usize>,
    ) -> Vec<Self> {
        let mut by_slot: BTreeMap<usize, Self> = carried
            .map(|slot| (slot, Self { slot, is_carried: true, ..Self::default() }))
            .collect();
        // For each skill, the slots that were loaded since its last read or run.
        let mut unfollowed = BTreeMap::<_, Vec<usize>>::new();
        for event in events.iter().filter(|event| event.kind != EventKind::SkillListed) {
            let Some(slot) = event.slot else { continue };
            let added = Self::of_event(event);
            by_slot.entry(slot).or_insert(Self { slot, ..Self::default() }).add(&added);
            let Some(item) = menu.get(slot) else { continue };
            let loaded = unfollowed.entry((&item.skill, &item.origin)).or_default();
            if added.is_loaded() {
                loaded.push(slot);
            } else if added.reads + added.runs > 0 {
                for slot in loaded.drain(..) {
                    by_slot.entry(slot).and_modify(|usage| usage.is_followed = true);
                }
            }
        }
        for listing in events.iter().filter(|event| event.rank.is_some()) {
            let Some(slot) = listing.slot else { continue };
            let Some(item) = menu.get(slot).filter(|item| item.is_routed) else { continue };
            // The hook's text comes on top of the catalog's entry. A task's description is that entry.
            let counted = if listing.evidence == Evidence::Reported { 0 } else { item.tokens };
            let usage = by_slot.entry(slot).or_insert(Self { slot, ..Self::default() });
            usage.is_sent = true;
            usage.sent_tokens += listing.tokens.unwrap_or(0).saturating_sub(counted);
        }
        by_slot.into_values().collect()
    }

    fn of_event(event: &Event) -> Self {
        match event.kind {
            EventKind::SkillLoaded => {
                let is_reported = event.evidence == Evidence::Reported;
                let is_preload =
                    matches!(event.trigger, Some(Trigger::Preload | Trigger::PlanItem));
                // lockmount's own preloads count among the tokens that every session pays.
                let tokens = if is_preload && !is_reported { 0 } else { event.tokens.unwrap_or(0) };
                Self {
                    triggers: event.trigger.map_or(0, bit),
                    is_reported,
                    loads: (tokens > 0).into(),
                    tokens,
                    is_abandoned: event.abandoned,
                    ..Self::default()
                }
            }
            EventKind::SkillFileRead => Self { reads: 1, ..Self::default() },
            EventKind::SkillScriptRun => Self {
                runs: 1,
                failures: event.exit_code.is_some_and(|code| code != 0).into(),
                unknown_exits: event.exit_code.is_none().into(),
                timed_runs: event.duration_ms.is_some().into(),
                total_ms: event.duration_ms.unwrap_or(0),
                longest_ms: event.duration_ms.unwrap_or(0),
                ..Self::default()
            },
            EventKind::SkillListed
            | EventKind::SkillRequestedMissing
            | EventKind::SkillRevoked
            | EventKind::LockRefreshed => Self::default(),
        }
    }

    /// Returns whether the model had its body, from this session or from before a resume.
    pub fn is_loaded(&self) -> bool {
        self.is_loaded_anew() || self.is_carried
    }

    /// Returns whether this session itself loaded it.
    pub fn is_loaded_anew(&self) -> bool {
        self.triggers != 0
    }

    /// Returns whether it was loaded, or any of its files was read or run.
    pub fn is_used(&self) -> bool {
        self.is_loaded() || self.reads > 0 || self.runs > 0
    }

    pub fn is_loaded_by(&self, trigger: Trigger) -> bool {
        self.triggers & bit(trigger) != 0
    }

    pub fn add(&mut self, other: &Self) {
        self.triggers |= other.triggers;
        self.is_reported |= other.is_reported;
        self.is_carried |= other.is_carried;
        self.is_followed |= other.is_followed;
        self.is_abandoned = self.is_abandoned.max(other.is_abandoned);
        self.is_sent |= other.is_sent;
        self.sent_tokens += other.sent_tokens;
        self.loads += other.loads;
        self.tokens += other.tokens;
        self.reads += other.reads;
        self.runs += other.runs;
        self.failures += other.failures;
        self.unknown_exits += other.unknown_exits;
        self.timed_runs += other.timed_runs;
        // Another host may have sent any duration.
        self.total_ms = self.total_ms.saturating_add(other.total_ms);
        self.longest_ms = self.longest_ms.max(other.longest_ms);
    }
}

/// A file of one of a session's offers.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SlotFile {
    pub slot: usize,
    pub path: String,
}

/// The runs of one script whose exit codes are known.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RunCounts {
    pub runs: u64,
    pub failures: u64,
}

/// What only suggestions and gaps need of a session. Each list is sorted, and has no repeats.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Detail {
    /// The files that were read.
    pub files: Vec<SlotFile>,
    /// The scripts that ran.
    pub scripts: Vec<(SlotFile, RunCounts)>,
    /// The names that were asked for in vain.
    pub missing: Vec<String>,
}

impl Detail {
    pub fn of(events: &[Event]) -> Self {
        let mut files = BTreeSet::new();
        let mut scripts = BTreeMap::<SlotFile, RunCounts>::new();
        let mut missing = BTreeSet::new();
        for event in events {
            let file = || Some(SlotFile { slot: event.slot?, path: event.path.clone()? });
            match event.kind {
                EventKind::SkillFileRead => files.extend(file()),
                EventKind::SkillScriptRun => {
                    if let Some((script, code)) = file().zip(event.exit_code) {
                        let counts = scripts.entry(script).or_default();
                        counts.runs += 1;
                        counts.failures += u64::from(code != 0);
                    }
                }
                EventKind::SkillRequestedMissing => missing.extend(event.name.clone()),
                EventKind::SkillListed
                | EventKind::SkillLoaded
                | EventKind::SkillRevoked
                | EventKind::LockRefreshed => {}
            }
        }
        Self {
            files: files.into_iter().collect(),
            scripts: scripts.into_iter().collect(),
            missing: missing.into_iter().collect(),
        }
    }
}
