//! What a harness's hook said: its turns, and the events that it reported.

use std::collections::HashSet;

use lockmount_skill::SKILL_FILE;

use crate::{Access, Event, EventKind, Evidence, Hook, Signal, SignalKind, Start, Time, Trigger};

/// The time from a person's prompt to the end of the model's answer.
struct Turn {
    began: Time,
    /// `None` while the turn goes on, and for good if it was interrupted.
    ended: Option<Time>,
}

/// All that a session's hook said.
pub(super) struct Signals<'a> {
    start: &'a Start,
    /// The signals that came from the hook itself, each with its access.
    from_hook: Vec<(&'a Access, &'a Signal)>,
    turns: Vec<Turn>,
    pub hook: Hook,
}

impl<'a> Signals<'a> {
    pub fn among(start: &'a Start, accesses: &'a [Access]) -> Self {
        let mut from_hook = Vec::new();
        let mut turns = Vec::<Turn>::new();
        let mut is_installed = start.hook != Hook::Off;
        let mut is_garbled = false;
        for access in accesses {
            let Some(signal) = &access.signal else { continue };
            match signal.kind {
                // lockmount sends these two itself, so they do not show that the hook runs.
                SignalKind::Attached => {
                    is_installed = true;
                    continue;
                }
                SignalKind::Preloaded => continue,
                SignalKind::Turn => turns.push(Turn { began: access.time, ended: None }),
                SignalKind::Idle => {
                    if let Some(turn) = turns.last_mut() {
                        turn.ended = Some(access.time);
                    }
                }
                SignalKind::Garbled => is_garbled = true,
                SignalKind::Hello
                | SignalKind::Begun
                | SignalKind::Resumed
                | SignalKind::Load
                | SignalKind::Read
                | SignalKind::Missing
                | SignalKind::Repeat
                | SignalKind::Nested => {}
            }
            from_hook.push((access, signal));
        }
        let hook = if !is_installed {
            Hook::Off
        } else if from_hook.is_empty() {
            Hook::Silent
        } else if is_garbled {
            Hook::Garbled
        } else {
            Hook::Working
        };
        Self { start, from_hook, turns, hook }
    }

    /// Returns whether the hook reports all that the harness's own processes load and read.
    pub fn reports_loads(&self) -> bool {
        self.start.rules.hook_sees_loads && self.hook == Hook::Working
    }

    /// Lists the ancestors of the hook's processes, among which is the harness.
    pub fn senders(&self) -> impl Iterator<Item = u32> {
        self.from_hook.iter().flat_map(|(access, _)| access.caller().parents.iter().copied())
    }

    /// Returns the events that the hook reported.
    pub fn events(&self) -> Vec<Event> {
        let repeated_calls = self.calls_with(SignalKind::Repeat);
        let nested_calls = self.calls_with(SignalKind::Nested);
        let mut events = Vec::new();
        for &(access, signal) in &self.from_hook {
            let Some(kind) = reported_kind(access, signal) else { continue };
            let evidence = if signal.inferred { Evidence::Inferred } else { Evidence::Reported };
            if kind != EventKind::SkillLoaded {
                events.push(Event::new(kind, evidence, access));
                continue;
            }
            let is_among = |calls: &HashSet<u32>| signal.call.is_some_and(|id| calls.contains(&id));
            let trigger = if is_among(&nested_calls) {
                Trigger::Nested
            } else {
                signal.trigger.unwrap_or_else(|| self.trigger_at(access.time))
            };
            let mut load = Event::load(self.start, evidence, trigger, access);
            if is_among(&repeated_calls) {
                load.tokens = Some(0);
            }
            events.push(load);
        }
        events
    }

    /// Returns the tool calls that have a signal of this kind.
    fn calls_with(&self, kind: SignalKind) -> HashSet<u32> {
        let of_kind = self.from_hook.iter().filter(|(_, signal)| signal.kind == kind);
        of_kind.filter_map(|(_, signal)| signal.call).collect()
    }

    /// Infers who asked for a load at `time`.
    ///
    /// A model acts only within a turn, and a person's load comes just before a turn. An
    /// interrupted turn never ends, so a load in one is a person's if the next turn follows at
    /// once.
    fn trigger_at(&self, time: Time) -> Trigger {
        let Some(turn) = self.turn_at(time) else { return Trigger::Person };
        let next = self.turns.get(self.turns_begun_by(time));
        let is_just_before_next =
            next.is_some_and(|next| next.began.ms_since(time) <= self.start.rules.gap_ms);
        if turn.ended.is_none() && is_just_before_next { Trigger::Person } else { Trigger::Model }
    }

    fn turns_begun_by(&self, time: Time) -> usize {
        self.turns.partition_point(|turn| turn.began <= time)
    }

    fn turn_at(&self, time: Time) -> Option<&Turn> {
        let latest = self.turns[..self.turns_begun_by(time)].last();
        latest.filter(|turn| turn.ended.is_none_or(|ended| time <= ended))
    }

    /// Gives each event its turn. What a person does before a prompt belongs to that prompt's turn,
    /// and an inferred load between turns is not the model's doing.
    pub fn assign_turns(&self, events: &mut [Event]) {
        if self.turns.is_empty() {
            return;
        }
        for event in events {
            let begun = self.turns_begun_by(event.time);
            let begins_next_turn = event.trigger == Some(Trigger::Person)
                && self.trigger_at(event.time) == Trigger::Person
                && begun < self.turns.len();
            let turn = begun + usize::from(begins_next_turn);
            event.turn = (turn > 0).then_some(turn as u32);
            if event.trigger == Some(Trigger::Model)
                && event.evidence == Evidence::Inferred
                && self.turn_at(event.time).is_none()
            {
                event.trigger = Some(Trigger::Unknown);
            }
        }
    }
}

/// Returns the kind of event that a signal reports, if it reports one.
fn reported_kind(access: &Access, signal: &Signal) -> Option<EventKind> {
    match signal.kind {
        SignalKind::Load => Some(EventKind::SkillLoaded),
        SignalKind::Read if access.path.as_deref() == Some(SKILL_FILE) => {
            Some(EventKind::SkillLoaded)
        }
        SignalKind::Read => Some(EventKind::SkillFileRead),
        SignalKind::Missing => access.slot.is_none().then_some(EventKind::SkillRequestedMissing),
        SignalKind::Hello
        | SignalKind::Begun
        | SignalKind::Resumed
        | SignalKind::Turn
        | SignalKind::Idle
        | SignalKind::Repeat
        | SignalKind::Nested
        | SignalKind::Garbled
        | SignalKind::Attached
        | SignalKind::Preloaded => None,
    }
}
