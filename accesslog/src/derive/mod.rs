//! What accesses mean. A pure function of a session's offers, rules and accesses.

mod scripts;
mod sweeps;

use std::collections::HashMap;

use serde::Serialize;

use self::scripts::Scripts;
use self::sweeps::Verdict;
use crate::{Access, Op, Run, Start, Time};

const SKILL_FILE: &str = "SKILL.md";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    SkillListed,
    SkillLoaded,
    SkillFileRead,
    SkillScriptRun,
    SkillRequestedMissing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Evidence {
    /// Certain at the mount.
    Observed,
    /// A rule's reading of accesses.
    Inferred,
}

/// Who or what asked for a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trigger {
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event {
    pub time: Time,
    pub kind: EventKind,
    pub evidence: Evidence,
    pub slot: Option<usize>,
    /// The name asked for, where there is no slot.
    pub name: Option<String>,
    pub path: Option<String>,
    pub trigger: Option<Trigger>,
    pub turn: Option<u32>,
    pub tokens: Option<u64>,
    pub exit_code: Option<i32>,
    pub duration_ms: Option<u64>,
}

impl Event {
    fn new(kind: EventKind, evidence: Evidence, access: &Access) -> Self {
        Self {
            time: access.time,
            kind,
            evidence,
            slot: access.slot,
            name: access.name.clone(),
            path: access.path.clone(),
            trigger: None,
            turn: None,
            tokens: None,
            exit_code: None,
            duration_ms: None,
        }
    }
}

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Derived {
    /// In order of time.
    pub events: Vec<Event>,
    /// Whether events are held back until it is clear that they are not part of a sweep.
    pub unsettled: bool,
}

/// The events of a session, from its accesses in journal order. `now` is none once it has ended.
pub fn derive(start: &Start, accesses: &[Access], now: Option<Time>) -> Derived {
    let scripts = Scripts::find(accesses, &start.rules);
    let own: Vec<&Access> = scripts.of_the_agent(accesses).collect();
    let verdicts = sweeps::judge(start, &own, now);

    let mut derived = Derived { events: listed(start), unsettled: false };
    let mut repeats = Repeats { gap_ms: start.rules.gap_ms, last: HashMap::new() };
    for (access, verdict) in own.into_iter().zip(verdicts) {
        match (meaning(start, access), verdict) {
            (Some(event), Verdict::Alone) if repeats.is_first(access) => derived.events.push(event),
            (Some(_), Verdict::Undecided) => derived.unsettled = true,
            _ => {}
        }
    }
    derived.events.extend(scripts.runs.iter().map(|run| {
        let certain = run.open.run == Some(Run::Exec);
        let evidence = if certain { Evidence::Observed } else { Evidence::Inferred };
        Event {
            exit_code: run.exit.and_then(|exit| exit.exit_code),
            duration_ms: run.exit.map(|exit| exit.time.ms_since(run.open.time)),
            ..Event::new(EventKind::SkillScriptRun, evidence, run.open)
        }
    }));
    derived.events.sort_by_key(|event| event.time);
    derived
}

fn listed(start: &Start) -> Vec<Event> {
    let event = |(slot, offer): (usize, &crate::Offer)| {
        let at = Access { time: start.time, slot: Some(slot), ..Access::default() };
        let listed = Event::new(EventKind::SkillListed, Evidence::Observed, &at);
        Event { tokens: Some(offer.catalog_tokens), ..listed }
    };
    start.offers.iter().enumerate().map(event).collect()
}

/// What an access means if it is neither part of a sweep nor a repeat.
fn meaning(start: &Start, access: &Access) -> Option<Event> {
    let is_reader = !start.rules.is_non_reader(&access.caller().program);
    if access.op == Op::Miss {
        let name = access.name.as_ref()?;
        let is_request = is_reader && could_be_skill(name) && !start.rules.probes.contains(name);
        return is_request
            .then(|| Event::new(EventKind::SkillRequestedMissing, Evidence::Observed, access));
    }
    match access.opened()? {
        (slot, SKILL_FILE) => {
            let offer = start.offers.get(slot)?;
            (is_reader && offer.loads_observed && access.read_to_end == Some(true)).then(|| Event {
                trigger: Some(Trigger::Unknown),
                tokens: Some(offer.body_tokens),
                ..Event::new(EventKind::SkillLoaded, Evidence::Inferred, access)
            })
        }
        _ if !access.took_content() => None,
        _ => {
            let is_counted = access.bytes_read.is_some();
            let evidence = if is_counted { Evidence::Observed } else { Evidence::Inferred };
            Some(Event::new(EventKind::SkillFileRead, evidence, access))
        }
    }
}

/// Rules out `.git`, `manifest.json`, `__pycache__`, an unexpanded `*` and their like.
fn could_be_skill(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_: ".contains(c))
}

/// One logical read is often several opens: by one process, or by a tool and the harness above it.
struct Repeats<'a> {
    gap_ms: u64,
    last: HashMap<(Option<usize>, Option<&'a String>), &'a Access>,
}

impl<'a> Repeats<'a> {
    fn is_first(&mut self, access: &'a Access) -> bool {
        let key = (access.slot, access.path.as_ref().or(access.name.as_ref()));
        !self.last.insert(key, access).is_some_and(|last| {
            let (this, that) = (access.caller(), last.caller());
            access.time.ms_since(last.time) <= self.gap_ms
                && (this.is_or_descends_from(that.pid) || that.is_or_descends_from(this.pid))
        })
    }
}
