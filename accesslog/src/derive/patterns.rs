//! Matches accesses against the ways in which a profile says that a load shows.

use std::collections::{HashMap, HashSet};

use lockmount_skill::SKILL_FILE;

use super::glances;
use super::sweeps::SweepStatus;
use crate::{Access, Accessor, LoadPattern, Op, Shown, Shows, Start, Time, Trigger};

/// How many of a skill's folders must be listed to count as its tree. Harnesses cut a long listing
/// short.
const ENOUGH_FOLDERS: usize = 3;

/// The programs that print only a part of a file, even if it is not known which part.
const EXCERPTERS: [&str; 2] = ["head", "tail"];

/// How many accesses before and after an open are searched for a second open of its file.
const NEARBY: usize = 8;

/// Follows a session's accesses in order, and finds those that complete a load.
pub(super) struct Patterns<'a> {
    start: &'a Start,
    accesses: &'a [&'a Access],
    statuses: &'a [SweepStatus],
    /// Whether a hook reports the harness's loads, which leaves only a tool's reads to find.
    hook_reports_loads: bool,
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
    /// The skill that it is listing.
    listing: Option<usize>,
    /// The folders of that skill that it has listed so far.
    folders: HashSet<Option<&'a str>>,
}

impl<'a> Patterns<'a> {
    pub fn new(
        start: &'a Start,
        accesses: &'a [&'a Access],
        statuses: &'a [SweepStatus],
        hook_reports_loads: bool,
    ) -> Self {
        let in_skills = accesses.iter().filter(|access| access.opened().is_some());
        let readers = in_skills.map(|access| access.caller().pid).collect();
        Self { start, accesses, statuses, hook_reports_loads, readers, processes: HashMap::new() }
    }

    /// Returns the trigger of the load that an access completes, if it completes one.
    ///
    /// It must be called for every access, in order. `is_own` says that the harness made the
    /// access.
    pub fn load_at(&mut self, index: usize, is_own: bool) -> Option<Trigger> {
        let access = self.accesses[index];
        let rules = &self.start.rules;
        let caller = access.caller();
        let tree = self.follow(access);
        let is_read = access.opened().is_some_and(|(_, path)| path == SKILL_FILE)
            && shows_text(access)
            && !rules.is_non_reader(&caller.program)
            && !self.is_glance(access);
        let fits = |pattern: &&LoadPattern| {
            let is_actor = match pattern.by {
                Accessor::Harness => is_own,
                Accessor::Tool => !is_own,
                Accessor::Anyone => true,
            };
            let shows = match pattern.shows {
                Shows::Read => is_read,
                Shows::ReadTwice | Shows::Listing | Shows::ReadThenListing
                    if self.hook_reports_loads =>
                {
                    false
                }
                Shows::ReadTwice => is_read && self.is_opened_twice(index),
                // A tool that also reads is searching.
                Shows::Listing => tree.is_some() && (is_own || !self.readers.contains(&caller.pid)),
                Shows::ReadThenListing => tree == Some(Shows::ReadThenListing),
            };
            is_actor && shows && pattern.program.as_ref().is_none_or(|only| *only == caller.program)
        };
        rules.loads.iter().find(fits).map(|pattern| pattern.trigger)
    }

    /// Updates what the access's process is doing. If the access completes the listing of one
    /// skill's tree, returns how that listing shows.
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
            (
                Op::Miss | Op::Exit | Op::Signal | Op::Revoke | Op::Refresh | Op::Entry | Op::Rank,
                _,
            ) => {
                return None;
            }
        }
        process.last = access.time;
        let slot = access.slot.filter(|_| access.op == Op::List && !process.from_root)?;
        if access.path.is_none() {
            process.listing = Some(slot);
            process.folders.clear();
        }
        let enough = self.start.offers.get(slot)?.folders.min(ENOUGH_FOLDERS);
        let is_new =
            process.listing == Some(slot) && process.folders.insert(access.path.as_deref());
        let shows =
            if process.read == Some(slot) { Shows::ReadThenListing } else { Shows::Listing };
        (is_new && process.folders.len() == enough).then_some(shows)
    }

    /// Returns whether the reader printed too few lines to show the body. Such a program still
    /// reads a small file whole.
    fn is_glance(&self, access: &Access) -> bool {
        access.lines.is_some_and(|lines| {
            let shown = Shown { lines: lines.try_into().unwrap_or(u32::MAX), bytes: None };
            glances::is_glance(self.start, access.slot, shown)
        })
    }

    fn is_opened_twice(&self, index: usize) -> bool {
        let this = self.accesses[index];
        let burst_ms = self.start.rules.burst_ms;
        let nearby = index.saturating_sub(NEARBY)..self.accesses.len().min(index + NEARBY);
        nearby.filter(|&at| at != index && self.statuses[at] != SweepStatus::Swept).any(|at| {
            let other = self.accesses[at];
            other.opened() == this.opened()
                && other.caller().pid == this.caller().pid
                && other.time.ms_apart(this.time) <= burst_ms
        })
    }
}

/// Returns whether an open of a `SKILL.md` gave its reader the whole file, or an excerpt of known
/// length.
fn shows_text(open: &Access) -> bool {
    if open.lines.is_some() && open.took_content() {
        return true;
    }
    // The reads of a `SKILL.md` are always counted, unless it lies behind a link.
    let is_behind_link = open.bytes_read.is_none() && open.read_to_end.is_none();
    if is_behind_link {
        !EXCERPTERS.contains(&open.caller().program.as_str())
    } else {
        open.read_to_end == Some(true)
    }
}
