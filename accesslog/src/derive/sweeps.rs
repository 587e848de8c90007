//! Tells reading everything from choosing something.
//!
//! Each listing of the root opens a *round*, which can excuse one read of each file. So a harness
//! may discover its skills as often as it likes, and a second read with no new listing stands out.
//! A round is a sweep if its reads reach widely enough; how widely depends on how the reader is
//! tied to the lister, since `ls` followed by a `cat` or two is how an agent chooses.
//!
//! A *walk* is the same within one skill, as when it is searched or copied.

use std::collections::{HashMap, HashSet};

use super::SKILL_FILE;
use crate::{Access, Caller, Op, Rules, Start, Time};

/// Keeps the work per access constant, however often the root is listed.
const MAX_ROUNDS: usize = 32;

/// Separate reads of this many skills straight after a listing are a loop, not a choice.
const LOOP_SKILLS: usize = 3;

/// A glob that matches fewer skills than this, and not all, is a choice.
const GLOB_SKILLS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Alone,
    /// More reads may yet make it part of a sweep.
    Undecided,
    Swept,
}

/// How a reader is tied to a lister, closest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tie {
    /// A harness's discovery, `grep -r`.
    Own,
    /// `cat */SKILL.md`, `find -exec`.
    Expanded,
    /// `find | xargs cat`.
    Piped,
}

const TIES: [Tie; 3] = [Tie::Own, Tie::Expanded, Tie::Piped];

type File<'a> = (usize, &'a str);

#[derive(Default)]
struct Reads<'a> {
    files: HashSet<File<'a>>,
    indices: Vec<usize>,
    last: Time,
}

impl<'a> Reads<'a> {
    fn add(&mut self, file: File<'a>, index: usize, time: Time) {
        self.files.insert(file);
        self.indices.push(index);
        self.last = time;
    }
}

struct Round<'a> {
    lister: &'a Caller,
    /// Whether it is of the folder for imported skills.
    is_extra: bool,
    opened: Time,
    /// When the lister last listed anything.
    listed: Time,
    reads: [Reads<'a>; 3],
    /// Whether the lister has since read something by choice, so that its pass is over.
    moved_on: bool,
}

struct Judge<'a> {
    start: &'a Start,
    rules: &'a Rules,
    accesses: &'a [&'a Access],
    verdicts: Vec<Verdict>,
    rounds: Vec<Round<'a>>,
    walks: HashMap<(u32, usize), Reads<'a>>,
    /// When each process last listed each folder of a skill.
    folders: HashMap<(u32, File<'a>), Time>,
    /// The skills whose `SKILL.md` each process has read.
    met: HashSet<(u32, usize)>,
}

/// A verdict for each access.
pub(super) fn judge(start: &Start, accesses: &[&Access], now: Option<Time>) -> Vec<Verdict> {
    let mut judge = Judge {
        start,
        rules: &start.rules,
        accesses,
        verdicts: vec![Verdict::Alone; accesses.len()],
        rounds: Vec::new(),
        walks: HashMap::new(),
        folders: HashMap::new(),
        met: HashSet::new(),
    };
    for (index, access) in accesses.iter().enumerate() {
        if access.op == Op::List {
            judge.list(access);
        } else if let Some(file) = access.opened().filter(|_| access.took_content()) {
            judge.walk(file, index);
            judge.join_round(file, index);
        }
    }
    for round in std::mem::take(&mut judge.rounds) {
        judge.close(&round, now);
    }
    for walk in std::mem::take(&mut judge.walks).values() {
        if now.is_some_and(|now| now.ms_since(walk.last) <= start.rules.burst_ms) {
            judge.mark(&walk.indices, Verdict::Undecided);
        }
    }
    judge.verdicts
}

fn folder_of((slot, path): File) -> File {
    (slot, path.rsplit_once('/').map_or("", |(folder, _)| folder))
}

impl<'a> Judge<'a> {
    fn mark(&mut self, indices: &[usize], verdict: Verdict) {
        indices.iter().for_each(|&index| self.verdicts[index] = self.verdicts[index].max(verdict));
    }

    fn is_extra(&self, slot: usize) -> bool {
        self.start.offers.get(slot).is_some_and(|offer| offer.in_extra_folder)
    }

    fn list(&mut self, access: &'a Access) {
        let (lister, time) = (access.caller(), access.time);
        let Some(slot) = access.slot else {
            if self.rounds.len() == MAX_ROUNDS {
                let unused = |round: &Round| round.reads.iter().all(|reads| reads.files.is_empty());
                let evicted = self.rounds.remove(self.rounds.iter().position(unused).unwrap_or(0));
                self.close(&evicted, None);
            }
            let reads = Default::default();
            self.rounds.push(Round {
                lister,
                is_extra: access.path.is_some(),
                opened: time,
                listed: time,
                reads,
                moved_on: false,
            });
            return;
        };
        self.folders.insert((lister.pid, (slot, access.path.as_deref().unwrap_or(""))), time);
        if access.path.is_none() {
            self.walks.insert((lister.pid, slot), Reads::default());
        }
        if let Some(walk) = self.walks.get_mut(&(lister.pid, slot)) {
            walk.last = time;
        }
        let is_extra = self.is_extra(slot);
        let latest = self
            .rounds
            .iter_mut()
            .rfind(|round| round.lister.pid == lister.pid && round.is_extra == is_extra);
        if let Some(round) = latest.filter(|round| time.ms_since(round.listed) <= self.rules.gap_ms)
        {
            round.listed = time;
        }
    }

    /// A file that its reader found by listing is swept if the reader is a searching or copying
    /// tool, or reads the whole skill in one burst.
    fn walk(&mut self, file: File<'a>, index: usize) {
        let (reader, time) = (self.accesses[index].caller(), self.accesses[index].time);
        if !self.folders.contains_key(&(reader.pid, folder_of(file))) {
            return;
        }
        if self.rules.is_non_reader(&reader.program) {
            return self.mark(&[index], Verdict::Swept);
        }
        let key = (reader.pid, file.0);
        let Some(mut walk) = self.walks.remove(&key) else { return };
        if time.ms_since(walk.last) > self.rules.burst_ms || walk.files.contains(&file) {
            return;
        }
        walk.add(file, index, time);
        let files = self.start.offers.get(file.0).map_or(0, |offer| offer.files);
        if walk.files.len() < files {
            self.walks.insert(key, walk);
        } else if files > 1 {
            self.mark(&walk.indices, Verdict::Swept);
        }
    }

    fn tie(&self, reader: &Caller, lister: &Caller) -> Tie {
        if reader.pid == lister.pid && reader.program == lister.program {
            Tie::Own
        } else if reader.is_or_descends_from(lister.pid)
            && self.rules.expanders.contains(&lister.program)
        {
            Tie::Expanded
        } else {
            Tie::Piped
        }
    }

    /// Gives the read to the closest round that can excuse it, and among those the latest.
    fn join_round(&mut self, file: File<'a>, index: usize) {
        let (reader, time) = (self.accesses[index].caller(), self.accesses[index].time);
        let is_skill_file = file.1 == SKILL_FILE;
        let is_first_meeting = is_skill_file && self.met.insert((reader.pid, file.0));
        let takes = |round: &Round, tie: Tie| {
            let reads = &round.reads[tie as usize];
            let patience = match tie {
                Tie::Own if is_first_meeting => self.rules.startup_ms,
                Tie::Own if round.moved_on => return false,
                Tie::Own if !is_skill_file => self.rules.burst_ms,
                _ => self.rules.gap_ms,
            };
            let listed = self.folders.get(&(round.lister.pid, folder_of(file)));
            time.ms_since(reads.last.max(round.listed)) <= patience
                && round.is_extra == self.is_extra(file.0)
                && !reads.files.contains(&file)
                && (is_skill_file || listed.is_some_and(|listed| *listed >= round.opened))
        };
        let best = (self.rounds.iter().enumerate().rev())
            .map(|(at, round)| (at, self.tie(reader, round.lister)))
            .filter(|&(at, tie)| takes(&self.rounds[at], tie))
            .min_by_key(|&(_, tie)| tie);
        if let Some((at, tie)) = best {
            self.rounds[at].reads[tie as usize].add(file, index, time);
        }
        if best.is_none_or(|(_, tie)| tie != Tie::Own) {
            let own = self.rounds.iter_mut().filter(|round| round.lister.pid == reader.pid);
            own.for_each(|round| round.moved_on |= is_skill_file);
        }
    }

    fn close(&mut self, round: &Round, now: Option<Time>) {
        for tie in TIES {
            let reads = &round.reads[tie as usize];
            let mut by_reader = HashMap::<u32, Vec<usize>>::new();
            for &index in &reads.indices {
                by_reader.entry(self.accesses[index].caller().pid).or_default().push(index);
            }
            // A program that swept by itself does not take the next command's read with it.
            let mut rest = Vec::new();
            for indices in by_reader.into_values() {
                match self.is_sweep(round, tie, &indices, true) {
                    true => self.mark(&indices, Verdict::Swept),
                    false => rest.extend(indices),
                }
            }
            let patience = if tie == Tie::Own { self.rules.startup_ms } else { self.rules.gap_ms };
            if self.is_sweep(round, tie, &rest, false) {
                self.mark(&rest, Verdict::Swept);
            } else if now.is_some_and(|now| now.ms_since(reads.last.max(round.listed)) <= patience)
            {
                self.mark(&rest, Verdict::Undecided);
            }
        }
    }

    fn is_sweep(&self, round: &Round, tie: Tie, indices: &[usize], one_reader: bool) -> bool {
        let reads = || indices.iter().map(|&index| self.accesses[index]);
        let skills = reads().map(|read| read.slot).collect::<HashSet<_>>().len();
        let is_all = skills > 0
            && skills
                >= self
                    .start
                    .offers
                    .iter()
                    .filter(|it| {
                        it.is_mounted_at(round.opened) && it.in_extra_folder == round.is_extra
                    })
                    .count();
        let times = || reads().map(|read| read.time);
        let span = times().max().zip(times().min()).map_or(0, |(last, first)| last.ms_since(first));
        let is_fed = one_reader && self.rules.expanders.contains(&round.lister.program);
        let least = if is_fed { 2 } else { LOOP_SKILLS };
        match tie {
            Tie::Own => {
                is_all || (skills >= LOOP_SKILLS && span <= self.rules.burst_ms * skills as u64 / 4)
            }
            Tie::Expanded => is_all || skills >= GLOB_SKILLS,
            Tie::Piped => is_all && skills >= least,
        }
    }
}
