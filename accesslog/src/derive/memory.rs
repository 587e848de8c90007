//! Finds which version a load was of.
//!
//! A harness loads the version that it last read, which after a refresh may not be the lock's. If it
//! reads a new version while a load is under way, nothing shows which of the two it has sent.

use std::collections::{HashMap, HashSet};

use lockmount_skill::SKILL_FILE;

use super::conversations::{Conversation, Conversations};
use crate::record::SkillKey;
use crate::{Access, Event, Start, Time};

/// One read of a `SKILL.md` by the harness.
struct Read {
    time: Time,
    slot: usize,
    pid: u32,
}

/// The harness's own reads of each skill's `SKILL.md`.
pub(super) struct Memory<'a> {
    start: &'a Start,
    /// The reads of each skill, in order.
    reads: HashMap<SkillKey<'a>, Vec<Read>>,
    /// The processes of each conversation. Each process remembers only its own reads.
    hosts: HashMap<Conversation, HashSet<u32>>,
}

impl<'a> Memory<'a> {
    /// Gathers the reads of the processes in `harness`.
    pub fn of(
        start: &'a Start,
        accesses: &[&Access],
        harness: &HashSet<u32>,
        conversations: &Conversations,
    ) -> Self {
        let mut reads = HashMap::<_, Vec<_>>::new();
        for access in accesses {
            let pid = access.caller().pid;
            if harness.contains(&pid)
                && access.took_content()
                && let Some((slot, SKILL_FILE)) = access.opened()
                && let Some(skill) = start.skill_in(slot)
            {
                reads.entry(skill).or_default().push(Read { time: access.time, slot, pid });
            }
        }
        let hosts = if conversations.are_several() {
            conversations.hosts_by_conversation()
        } else {
            HashMap::new()
        };
        Self { start, reads, hosts }
    }

    /// Moves each load to the version of its skill that the harness had last read.
    pub fn correct(&self, events: &mut [Event]) {
        for load in events.iter_mut().filter(|event| event.is_load()) {
            if let Some(slot) = self.slot_last_read(load, |read| read.time <= load.time) {
                load.move_load_to(self.start, slot);
            }
        }
    }

    /// Marks the reported loads during which, or just before which, the harness changed versions.
    ///
    /// `beginnings` has the time at which each began, by the time of its report.
    pub fn mark_races(&self, events: &mut [Event], beginnings: &HashMap<Time, Time>) {
        let reload_ms = self.start.rules.reload_ms;
        if reload_ms == 0 {
            return;
        }
        for load in events.iter_mut().filter(|event| event.is_load()) {
            let Some(&began) = beginnings.get(&load.time) else { continue };
            let is_settled = |read: &Read| read.time.ms_later(reload_ms) <= began;
            let before = self.slot_last_read(load, is_settled);
            let after = self.slot_last_read(load, |read| read.time <= load.time);
            let digest = |slot: usize| self.start.offers.get(slot).map(|offer| offer.digest);
            load.is_version_unknown =
                before.zip(after).is_some_and(|(before, after)| digest(before) != digest(after));
        }
    }

    /// Returns the slot of the last read of a load's skill that `is_early_enough`.
    fn slot_last_read(
        &self,
        load: &Event,
        is_early_enough: impl Fn(&Read) -> bool,
    ) -> Option<usize> {
        let reads = self.reads.get(&self.start.skill_in(load.slot?)?)?;
        let earlier = &reads[..reads.partition_point(is_early_enough)];
        let hosts = load.conversation.and_then(|conversation| self.hosts.get(&conversation));
        let own = hosts.and_then(|hosts| earlier.iter().rfind(|read| hosts.contains(&read.pid)));
        own.or(earlier.last()).map(|read| read.slot)
    }
}
