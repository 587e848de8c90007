//! What the mount shows the agent to have done, once sweeps and repeats are set aside.

use std::collections::{HashMap, HashSet};

use super::patterns::Patterns;
use super::scripts::ScriptRun;
use super::signals::Signals;
use super::sweeps::{self, Verdict};
use super::{Event, EventKind, Evidence, SKILL_FILE};
use crate::{Access, Op, Rules, Start, Time};

#[derive(Default)]
pub(super) struct Seen {
    /// A hook may have reported these too.
    pub by_harness: Vec<Event>,
    pub by_tools: Vec<Event>,
    pub unsettled: bool,
    /// The processes that are the harness itself.
    pub harness: HashSet<u32>,
}

/// `is_reported` says that a hook speaks for the harness's own process.
pub(super) fn read(
    start: &Start,
    accesses: &[&Access],
    runs: &[ScriptRun],
    signals: &Signals,
    is_reported: bool,
    now: Option<Time>,
) -> Seen {
    let rules = &start.rules;
    let verdicts = sweeps::judge(start, accesses, now);
    let mut harness: HashSet<u32> = signals.senders().collect();
    let lists_root = |access: &&&Access| access.op == Op::List && access.slot.is_none();
    harness.extend(accesses.iter().find(lists_root).map(|first| first.caller().pid));
    harness.extend(discoverers(accesses, &verdicts, rules));
    let is_own = |access: &Access| harness.contains(&access.caller().pid);
    let chosen = accesses.iter().zip(&verdicts).filter(|(_, verdict)| **verdict != Verdict::Swept);
    let by_tools = chosen.map(|(access, _)| *access).filter(|access| !is_own(access));
    let echoes = Echoes::new(rules, by_tools.chain(runs.iter().map(|run| run.open)));
    let mut patterns = Patterns::new(start, accesses, &verdicts, is_reported);

    let mut seen = Seen::default();
    let mut repeats = Repeats { gap_ms: rules.gap_ms, last: HashMap::new() };
    for (index, (access, verdict)) in accesses.iter().zip(&verdicts).enumerate() {
        let is_own = is_own(access);
        let event = match patterns.load_at(index, is_own) {
            _ if is_own && (is_reported || echoes.has(access)) && access.op != Op::Miss => None,
            Some(trigger) => Some(Event::load(start, Evidence::Inferred, trigger, access)),
            None => other_use(rules, access, is_own),
        };
        match (event, verdict) {
            (Some(event), Verdict::Alone) if repeats.is_first(&event, access) => {
                if is_own { &mut seen.by_harness } else { &mut seen.by_tools }.push(event);
            }
            (Some(_), Verdict::Undecided) => seen.unsettled = true,
            _ => {}
        }
    }
    Seen { harness, ..seen }
}

/// The processes that listed the root and then swept the skills themselves.
fn discoverers(accesses: &[&Access], verdicts: &[Verdict], rules: &Rules) -> HashSet<u32> {
    let (mut listers, mut found) = (HashSet::new(), HashSet::new());
    for (access, verdict) in accesses.iter().zip(verdicts) {
        let caller = access.caller();
        if access.op == Op::List && access.slot.is_none() {
            listers.insert((caller.pid, &caller.program));
        } else if *verdict == Verdict::Swept
            && listers.contains(&(caller.pid, &caller.program))
            && !rules.is_non_reader(&caller.program)
        {
            found.insert(caller.pid);
        }
    }
    found
}

fn other_use(rules: &Rules, access: &Access, is_own: bool) -> Option<Event> {
    if access.op == Op::Miss {
        let name = access.name.as_ref()?;
        let is_request = !rules.is_non_reader(&access.caller().program)
            && could_be_skill(name)
            && !rules.probes.contains(name);
        return is_request
            .then(|| Event::new(EventKind::SkillRequestedMissing, Evidence::Observed, access));
    }
    let (_, path) = access.opened().filter(|_| access.took_content())?;
    if path == SKILL_FILE || (is_own && rules.own_files.iter().any(|own| own == path)) {
        return None;
    }
    let is_counted = access.bytes_read.is_some();
    let evidence = if is_counted { Evidence::Observed } else { Evidence::Inferred };
    Some(Event::new(EventKind::SkillFileRead, evidence, access))
}

/// Rules out `.git`, `manifest.json`, `Makefile`, `__pycache__`, an unexpanded `*` and their like.
fn could_be_skill(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| (c.is_alphanumeric() && !c.is_uppercase()) || "-_: ".contains(c))
}

/// When tools opened each file.
struct Echoes<'a> {
    within_ms: u64,
    opens: HashMap<(usize, &'a str), Vec<Time>>,
}

impl<'a> Echoes<'a> {
    fn new(rules: &Rules, by_tools: impl Iterator<Item = &'a Access>) -> Self {
        let mut opens = HashMap::<_, Vec<_>>::new();
        for access in by_tools.filter(|_| rules.echo_ms > 0) {
            if let Some(file) = access.opened() {
                opens.entry(file).or_default().push(access.time);
            }
        }
        opens.values_mut().for_each(|times| times.sort());
        Self { within_ms: rules.echo_ms, opens }
    }

    fn has(&self, own: &Access) -> bool {
        let Some(times) = own.opened().and_then(|file| self.opens.get(&file)) else { return false };
        let near = times.partition_point(|time| own.time.ms_since(*time) > self.within_ms);
        times.get(near).is_some_and(|time| time.ms_since(own.time) <= self.within_ms)
    }
}

/// One logical read is often several opens: by one process, or by a tool and the harness above it.
struct Repeats<'a> {
    gap_ms: u64,
    last: HashMap<(Option<usize>, Option<String>), &'a Access>,
}

impl<'a> Repeats<'a> {
    fn is_first(&mut self, event: &Event, access: &'a Access) -> bool {
        let key = (event.slot, event.path.clone().or(event.name.clone()));
        !self.last.insert(key, access).is_some_and(|last| {
            let (this, that) = (access.caller(), last.caller());
            access.time.ms_since(last.time) <= self.gap_ms
                && (this.is_or_descends_from(that.pid) || that.is_or_descends_from(this.pid))
        })
    }
}
