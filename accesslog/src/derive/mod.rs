//! What accesses mean. A pure function of a session's offers, rules and accesses.

mod memory;
mod mount;
mod patterns;
mod scripts;
mod signals;
mod sweeps;

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use self::memory::Memory;
use self::scripts::Scripts;
use self::signals::Signals;
use crate::{Access, Actor, Hook, Offer, Op, Pattern, Run, Start, Time};

const SKILL_FILE: &str = "SKILL.md";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    SkillListed,
    SkillLoaded,
    SkillFileRead,
    SkillScriptRun,
    SkillRequestedMissing,
    SkillRevoked,
    LockRefreshed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// The harness said so.
    Reported,
    /// Certain at the mount.
    Observed,
    /// A rule's reading of accesses.
    Inferred,
}

/// Who or what asked for a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Model,
    Person,
    /// The harness says that another skill caused it.
    Nested,
    /// Given at the start: because the work requires it, or by its mode.
    PlanItem,
    Preload,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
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

    fn load(start: &Start, evidence: Evidence, trigger: Trigger, access: &Access) -> Self {
        let offer = access.slot.and_then(|slot| start.offers.get(slot));
        let is_required = trigger == Trigger::Preload && offer.is_some_and(|it| it.required);
        Self {
            path: access.slot.map(|_| SKILL_FILE.into()),
            trigger: Some(if is_required { Trigger::PlanItem } else { trigger }),
            tokens: offer.map(|it| it.body_tokens),
            ..Self::new(EventKind::SkillLoaded, evidence, access)
        }
    }
}

#[derive(Debug, Default)]
pub struct Derived {
    /// In order of time.
    pub events: Vec<Event>,
    /// Whether events are held back until it is clear that they are not part of a sweep.
    pub unsettled: bool,
    pub hook: Hook,
    /// By slot: whether a load of that skill would have been seen.
    pub loads_observed: Vec<bool>,
    /// False if callers could not be seen, so that an interpreter's open looks like any other.
    pub runs_observed: bool,
}

/// The events of a session, from its accesses in journal order. `now` is none once it has ended.
pub fn derive(start: &Start, accesses: &[Access], now: Option<Time>) -> Derived {
    let rules = &start.rules;
    let signals = Signals::among(start, accesses);
    let is_reported = rules.hook_sees_loads && signals.hook == Hook::Working;
    let scripts = Scripts::find(accesses, rules);
    let of_agent = scripts
        .of_the_agent(accesses)
        .filter(|access| matches!(access.op, Op::Open | Op::List | Op::Miss));
    let of_agent = Vec::from_iter(of_agent);
    let seen = mount::read(start, &of_agent, &scripts.runs, &signals, is_reported, now);

    let mut events = signals.events();
    let memory = Memory::of(start, &of_agent, &seen.harness);
    memory.correct(&mut events);
    events.extend(accesses.iter().filter_map(|access| match access.op {
        Op::Revoke => Some(Event::new(EventKind::SkillRevoked, Evidence::Observed, access)),
        Op::Refresh => Some(Event::new(EventKind::LockRefreshed, Evidence::Observed, access)),
        _ => None,
    }));
    events.extend(scripts.runs.iter().map(|run| {
        let certain = run.open.run == Some(Run::Exec);
        let evidence = if certain { Evidence::Observed } else { Evidence::Inferred };
        Event {
            exit_code: run.exit.and_then(|exit| exit.exit_code),
            duration_ms: run.exit.map(|exit| exit.time.ms_since(run.open.time)),
            ..Event::new(EventKind::SkillScriptRun, evidence, run.open)
        }
    }));
    let mut by_harness = seen.by_harness;
    memory.correct(&mut by_harness);
    signals.number(&mut by_harness);
    signals.number(&mut events);
    let unreported = not_among(&events, by_harness);
    let mut by_tools = seen.by_tools;
    signals.number(&mut by_tools);
    events.extend(unreported.into_iter().chain(by_tools));
    keep_truly_missing(start, &mut events);
    let runs_observed = !accesses.iter().any(|it| it.op == Op::Open && it.caller.is_none());
    if !runs_observed {
        events.retain(|it| {
            it.kind != EventKind::SkillFileRead
                || it.evidence == Evidence::Reported
                || !may_be_script(it)
        });
    }
    let is_anyones = |it: &Pattern| it.by == Actor::Anyone && it.program.is_none();
    let mount_sees_loads =
        rules.mount_sees_loads && (runs_observed || rules.loads.iter().all(is_anyones));
    let roots = accesses.iter().filter(|access| access.op == Op::List && access.slot.is_none());
    let listed_roots = HashSet::<_>::from_iter(roots.map(|access| access.path.is_some()));
    let was_listed = !listed_roots.is_empty();
    let told = told_of(start, accesses);
    let was_preloaded = was_listed && !(rules.preloads_by_hook && signals.hook == Hook::Silent);
    events.splice(..0, listed(start, &told).chain(preloaded(start).filter(|_| was_preloaded)));
    events.sort_by_key(|event| event.time);

    let is_found = |offer: &Offer| {
        listed_roots.contains(&offer.in_extra_folder) || !rules.discovers || offer.files == 0
    };
    let is_clear = start.offers.len() >= rules.least_skills || signals.hook == Hook::Working;
    let is_watched =
        |offer: &Offer| is_reported || (mount_sees_loads && is_clear && offer.files > 0);
    let loads_observed = start
        .offers
        .iter()
        .zip(&told)
        .map(|(it, told)| told.is_some() && is_found(it) && is_watched(it) && !it.contested)
        .collect();
    Derived { events, unsettled: seen.unsettled, hook: signals.hook, loads_observed, runs_observed }
}

/// Whether an open by an unknown caller may have been to run the file.
fn may_be_script(read: &Event) -> bool {
    let path = std::path::Path::new(read.path.as_deref().unwrap_or_default());
    let is_code =
        |it| "sh bash zsh py js mjs cjs ts pl rb php lua tcl".split(' ').any(|known| it == known);
    path.starts_with("scripts") || path.extension().is_some_and(is_code)
}

/// By slot: when the model could first know of the skill.
fn told_of(start: &Start, accesses: &[Access]) -> Vec<Option<Time>> {
    let is_unasked = |offer: &Offer| !start.rules.lists_on_request || offer.activation == "preload";
    let mut told = Vec::from_iter(
        start.offers.iter().map(|it| is_unasked(it).then(|| it.since.unwrap_or(start.time))),
    );
    for listing in accesses.iter().filter(|it| it.op == Op::List) {
        if let Some(time) = listing.slot.and_then(|slot| told.get_mut(slot)) {
            time.get_or_insert(listing.time);
        }
    }
    told
}

fn listed(start: &Start, told: &[Option<Time>]) -> impl Iterator<Item = Event> {
    start.offers.iter().zip(told).enumerate().filter_map(|(slot, (offer, time))| {
        let at = Access { time: (*time)?, slot: Some(slot), ..Access::default() };
        let listed = Event::new(EventKind::SkillListed, Evidence::Observed, &at);
        Some(Event { tokens: Some(offer.catalog_tokens), ..listed })
    })
}

/// The text was handed to the harness, which does not say that it passed it on.
fn preloaded(start: &Start) -> impl Iterator<Item = Event> {
    let offers = start.offers.iter().enumerate();
    offers.filter(|(_, offer)| offer.activation == "preload").map(|(slot, offer)| {
        let at = Access {
            time: offer.since.unwrap_or(start.time),
            slot: Some(slot),
            ..Access::default()
        };
        Event::load(start, Evidence::Inferred, Trigger::Preload, &at)
    })
}

/// One load seen both ways is one event: each that is reported stands for one of its turn.
fn not_among(reported: &[Event], mut seen: Vec<Event>) -> Vec<Event> {
    let key =
        |event: &Event| (event.kind == EventKind::SkillLoaded).then_some((event.slot, event.turn));
    let mut spare = HashMap::<_, usize>::new();
    reported.iter().filter_map(key).for_each(|key| *spare.entry(key).or_default() += 1);
    seen.retain(|event| match key(event).and_then(|key| spare.get_mut(&key)) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    });
    seen
}

/// A skill that loaded from outside the lock is not missing, nor is one that was taken away and
/// that the harness goes on checking. Asking again within a turn is the same request.
fn keep_truly_missing(start: &Start, events: &mut Vec<Event>) {
    let loads = events.iter().filter(|event| event.kind == EventKind::SkillLoaded);
    let mut outside: HashSet<_> = loads.filter_map(|load| load.name.clone()).collect();
    outside.extend(start.offers.iter().filter(|it| it.until.is_some()).map(|it| it.skill.clone()));
    let mut asked = HashSet::new();
    events.retain(|event| match (event.kind, &event.name) {
        (EventKind::SkillRequestedMissing, Some(name)) => {
            !outside.contains(name) && event.turn.is_none_or(|t| asked.insert((t, name.clone())))
        }
        _ => true,
    });
}
