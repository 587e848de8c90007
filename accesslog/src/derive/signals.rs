//! What a harness's hook said: its turns, and the events that it reported.

use std::collections::HashSet;

use super::{Event, EventKind, Evidence, SKILL_FILE, Trigger};
use crate::{Access, Hook, Signal, SignalKind, Start, Time};

pub(super) struct Signals<'a> {
    start: &'a Start,
    all: Vec<(&'a Access, &'a Signal)>,
    /// When each turn began, and when it ended.
    turns: Vec<(Time, Option<Time>)>,
    pub hook: Hook,
}

impl<'a> Signals<'a> {
    pub fn among(start: &'a Start, accesses: &'a [Access]) -> Self {
        let with_signal = |access: &'a Access| Some((access, access.signal.as_ref()?));
        let is_joining = |(_, it): &(_, &Signal)| {
            matches!(it.kind, SignalKind::Attached | SignalKind::Preloaded)
        };
        let (joining, all): (Vec<_>, Vec<_>) =
            accesses.iter().filter_map(with_signal).partition(is_joining);
        let is_attached = joining.iter().any(|(_, it)| it.kind == SignalKind::Attached);
        let mut turns = Vec::new();
        for (access, signal) in &all {
            match (signal.kind, turns.last_mut()) {
                (SignalKind::Turn, _) => turns.push((access.time, None)),
                (SignalKind::Idle, Some((_, end))) => *end = Some(access.time),
                _ => {}
            }
        }
        let hook = match start.hook {
            Hook::Off if !is_attached => Hook::Off,
            _ if all.is_empty() => Hook::Silent,
            _ if all.iter().any(|(_, signal)| signal.kind == SignalKind::Garbled) => Hook::Garbled,
            _ => Hook::Working,
        };
        Self { start, all, turns, hook }
    }

    /// The processes that ran the hook, among them the harness.
    pub fn senders(&self) -> impl Iterator<Item = u32> {
        self.all.iter().flat_map(|(access, _)| access.caller().parents.iter().copied())
    }

    pub fn events(&self) -> Vec<Event> {
        let calls = |kind| -> HashSet<u32> {
            let of_kind = self.all.iter().filter(|(_, signal)| signal.kind == kind);
            of_kind.filter_map(|(_, signal)| signal.call).collect()
        };
        let (repeats, nested) = (calls(SignalKind::Repeat), calls(SignalKind::Nested));
        let event = |&(access, signal): &(&Access, &Signal)| {
            let evidence = if signal.inferred { Evidence::Inferred } else { Evidence::Reported };
            let is_among = |calls: &HashSet<u32>| signal.call.is_some_and(|id| calls.contains(&id));
            match signal.kind {
                SignalKind::Missing if access.slot.is_none() => {
                    Some(Event::new(EventKind::SkillRequestedMissing, evidence, access))
                }
                SignalKind::Read if access.path.as_deref() != Some(SKILL_FILE) => {
                    Some(Event::new(EventKind::SkillFileRead, evidence, access))
                }
                SignalKind::Load | SignalKind::Read => {
                    let trigger = match signal.trigger {
                        _ if is_among(&nested) => Trigger::Nested,
                        Some(trigger) => trigger,
                        None => self.trigger_at(access.time),
                    };
                    let load = Event::load(self.start, evidence, trigger, access);
                    Some(if is_among(&repeats) { Event { tokens: Some(0), ..load } } else { load })
                }
                _ => None,
            }
        };
        self.all.iter().filter_map(event).collect()
    }

    /// A model acts only within a turn, and a person's load begins one. The second test is for a
    /// turn that was interrupted, and so never said that it was over.
    fn trigger_at(&self, time: Time) -> Trigger {
        let next = self.turns.get(self.begun(time));
        let is_prelude =
            next.is_some_and(|(begin, _)| begin.ms_since(time) <= self.start.rules.gap_ms);
        match self.current(time) {
            None => Trigger::Person,
            Some((_, None)) if is_prelude => Trigger::Person,
            Some(_) => Trigger::Model,
        }
    }

    fn begun(&self, time: Time) -> usize {
        self.turns.partition_point(|(begin, _)| *begin <= time)
    }

    fn current(&self, time: Time) -> Option<&(Time, Option<Time>)> {
        let latest = self.turns[..self.begun(time)].last();
        latest.filter(|(_, end)| end.is_none_or(|end| time <= end))
    }

    /// Gives each event its turn. What a person does before a prompt belongs to that prompt, and
    /// what a tool does between turns is not the model's doing.
    pub fn number(&self, events: &mut [Event]) {
        for event in events.iter_mut().filter(|_| !self.turns.is_empty()) {
            let begun = self.begun(event.time);
            let is_prelude = event.trigger == Some(Trigger::Person)
                && self.trigger_at(event.time) == Trigger::Person
                && begun < self.turns.len();
            event.turn = Some((begun + usize::from(is_prelude)) as u32).filter(|turn| *turn > 0);
            if (event.trigger, event.evidence) == (Some(Trigger::Model), Evidence::Inferred)
                && self.current(event.time).is_none()
            {
                event.trigger = Some(Trigger::Unknown);
            }
        }
    }
}
