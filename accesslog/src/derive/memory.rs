//! A harness loads the version that it last read, which after a refresh may not be the lock's.

use std::collections::{HashMap, HashSet};

use super::{Event, EventKind, SKILL_FILE};
use crate::{Access, Start, Time};

pub(super) struct Memory<'a> {
    start: &'a Start,
    /// For each name, when the harness read which slot.
    reads: HashMap<&'a str, Vec<(Time, usize)>>,
}

impl<'a> Memory<'a> {
    pub fn of(start: &'a Start, accesses: &[&Access], harness: &HashSet<u32>) -> Self {
        let mut reads = HashMap::<_, Vec<_>>::new();
        for access in
            accesses.iter().filter(|it| harness.contains(&it.caller().pid) && it.took_content())
        {
            if let Some((slot, SKILL_FILE)) = access.opened()
                && let Some(offer) = start.offers.get(slot)
            {
                reads.entry(&*offer.skill).or_default().push((access.time, slot));
            }
        }
        Self { start, reads }
    }

    pub fn correct(&self, events: &mut [Event]) {
        for load in events.iter_mut().filter(|event| event.kind == EventKind::SkillLoaded) {
            let offer = load.slot.and_then(|slot| self.start.offers.get(slot));
            let Some(reads) = offer.and_then(|offer| self.reads.get(&*offer.skill)) else {
                continue;
            };
            if let Some(&(_, slot)) =
                reads[..reads.partition_point(|(time, _)| *time <= load.time)].last()
            {
                load.slot = Some(slot);
                load.tokens = load
                    .tokens
                    .map(|it| if it == 0 { 0 } else { self.start.offers[slot].body_tokens });
            }
        }
    }
}
