//! Matches accesses against the ways in which a profile says that a load shows.

use std::collections::{HashMap, HashSet};

use super::sweeps::Verdict;
use super::{SKILL_FILE, Trigger};
use crate::{Access, Actor, Op, Pattern, Shows, Start, Time};

/// A listing of this many of a skill's folders is of its tree: harnesses cut a long one short.
const ENOUGH_FOLDERS: usize = 3;

/// So few lines hold no body, and up to `GLANCE_LINES` hold only a short one.
const FRONTMATTER_LINES: u64 = 4;
const GLANCE_LINES: u64 = 20;
const TOKENS_A_LINE: u64 = 30;

/// How far to look for the second open of a file.
const NEARBY: usize = 8;

pub(super) struct Patterns<'a> {
    start: &'a Start,
    accesses: &'a [&'a Access],
    verdicts: &'a [Verdict],
    /// Whether a hook reports the harness's loads, which leaves only a tool's reads to find.
    is_reported: bool,
    /// The processes that have read any file.
    readers: HashSet<u32>,
    processes: HashMap<u32, Process<'a>>,
}

/// What one process has just been doing.
#[derive(Default)]
struct Process<'a> {
    last: Time,
    /// Whether it is on its way down from the root.
    from_root: bool,
    /// The skill whose `SKILL.md` it has read.
    read: Option<usize>,
    /// The skill that it is listing, and the folders so far.
    listing: Option<usize>,
    folders: HashSet<Option<&'a str>>,
}

impl<'a> Patterns<'a> {
    pub fn new(
        start: &'a Start,
        accesses: &'a [&'a Access],
        verdicts: &'a [Verdict],
        is_reported: bool,
    ) -> Self {
        let in_skills = accesses.iter().filter(|access| access.opened().is_some());
        let readers = in_skills.map(|access| access.caller().pid).collect();
        Self { start, accesses, verdicts, is_reported, readers, processes: HashMap::new() }
    }

    /// Whether this access completes a load. Every access is asked about, in order.
    pub fn load_at(&mut self, index: usize, is_own: bool) -> Option<Trigger> {
        let access = self.accesses[index];
        let (rules, caller) = (&self.start.rules, access.caller());
        let tree = self.follow(access);
        let is_read = access.opened().is_some_and(|(_, path)| path == SKILL_FILE)
            && (access.read_to_end == Some(true)
                || (access.lines.is_some() && access.took_content()))
            && !rules.is_non_reader(&caller.program)
            && !self.is_glance(access);
        let fits = |pattern: &&Pattern| {
            let is_actor = match pattern.by {
                Actor::Harness => is_own,
                Actor::Tool => !is_own,
                Actor::Anyone => true,
            };
            let shows = match pattern.shows {
                Shows::Read => is_read,
                _ if self.is_reported => false,
                Shows::ReadTwice => is_read && self.is_opened_twice(index),
                // A tool that also reads is searching.
                Shows::Listing => tree.is_some() && (is_own || !self.readers.contains(&caller.pid)),
                Shows::ReadThenListing => tree == Some(Shows::ReadThenListing),
            };
            is_actor && shows && pattern.program.as_ref().is_none_or(|it| *it == caller.program)
        };
        rules.loads.iter().find(fits).map(|pattern| pattern.trigger)
    }

    /// Says when an access completes the listing of one skill's tree.
    fn follow(&mut self, access: &'a Access) -> Option<Shows> {
        let process = self.processes.entry(access.caller().pid).or_default();
        if access.time.ms_since(process.last) > self.start.rules.burst_ms {
            *process = Process::default();
        }
        match (access.op, access.slot) {
            (Op::List, None) => *process = Process { from_root: true, ..Process::default() },
            (Op::Open, slot) => {
                let read = slot.filter(|_| access.path.as_deref() == Some(SKILL_FILE));
                *process = Process { read, ..Process::default() };
            }
            (Op::List, Some(_)) => {}
            _ => return None,
        }
        process.last = access.time;
        let slot = access.slot.filter(|_| access.op == Op::List && !process.from_root)?;
        if access.path.is_none() {
            (process.listing, process.folders) = (Some(slot), HashSet::new());
        }
        let enough = self.start.offers.get(slot)?.folders.min(ENOUGH_FOLDERS);
        let is_new =
            process.listing == Some(slot) && process.folders.insert(access.path.as_deref());
        let shows =
            if process.read == Some(slot) { Shows::ReadThenListing } else { Shows::Listing };
        (is_new && process.folders.len() == enough).then_some(shows)
    }

    /// A program that prints a few lines still reads a small file whole.
    fn is_glance(&self, access: &Access) -> bool {
        let offer = access.slot.and_then(|slot| self.start.offers.get(slot));
        access.lines.zip(offer).is_some_and(|(lines, offer)| {
            lines <= FRONTMATTER_LINES
                || (lines <= GLANCE_LINES && lines * TOKENS_A_LINE < offer.body_tokens)
        })
    }

    fn is_opened_twice(&self, index: usize) -> bool {
        let (this, burst_ms) = (self.accesses[index], self.start.rules.burst_ms);
        let nearby = index.saturating_sub(NEARBY)..self.accesses.len().min(index + NEARBY);
        nearby.filter(|&at| at != index && self.verdicts[at] != Verdict::Swept).any(|at| {
            let other = self.accesses[at];
            (other.opened(), other.caller().pid) == (this.opened(), this.caller().pid)
                && other.time.ms_since(this.time).max(this.time.ms_since(other.time)) <= burst_ms
        })
    }
}
