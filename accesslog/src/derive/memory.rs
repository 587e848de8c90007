//! Finds which version a load was of.
//!
//! A harness loads the version that it last read, which after a refresh may not be the lock's.

use std::collections::{HashMap, HashSet};

use lockmount_skill::{SKILL_FILE, SkillName};

use crate::{Access, Event, Start, Time};

/// The harness's own reads of each skill's `SKILL.md`.
pub(super) struct Memory<'a> {
    start: &'a Start,
    /// The time and the slot of each read, in order.
    reads: HashMap<&'a SkillName, Vec<(Time, usize)>>,
}

impl<'a> Memory<'a> {
    /// Gathers the reads of the processes in `harness`.
    pub fn of(start: &'a Start, accesses: &[&Access], harness: &HashSet<u32>) -> Self {
        let mut reads = HashMap::<_, Vec<_>>::new();
        for access in accesses {
            if harness.contains(&access.caller().pid)
                && access.took_content()
                && let Some((slot, SKILL_FILE)) = access.opened()
                && let Some(offer) = start.offers.get(slot)
            {
                reads.entry(&offer.skill).or_default().push((access.time, slot));
            }
        }
        Self { start, reads }
    }

    /// Moves each load to the version that the harness had last read under that name.
    pub fn correct(&self, events: &mut [Event]) {
        for load in events.iter_mut().filter(|event| event.is_load()) {
            let Some(slot) = self.slot_last_read(load) else { continue };
            load.slot = Some(slot);
            // A repeat sent no body, whichever version it was of.
            if load.tokens.is_some_and(|tokens| tokens > 0) {
                load.tokens = Some(self.start.offers[slot].body_tokens);
            }
        }
    }

    fn slot_last_read(&self, load: &Event) -> Option<usize> {
        let offer = self.start.offers.get(load.slot?)?;
        let reads = self.reads.get(&offer.skill)?;
        let earlier = &reads[..reads.partition_point(|(time, _)| *time <= load.time)];
        earlier.last().map(|(_, slot)| *slot)
    }
}
