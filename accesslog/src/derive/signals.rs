//! What a harness's hook said: its turns, and the events that it reported.

use std::collections::{HashMap, HashSet};

use lockmount_skill::SKILL_FILE;

use super::conversations::{Conversation, Conversations};
use super::glances::is_glance;
use super::turns::Turns;
use crate::{Access, Event, EventKind, Evidence, Hook, Signal, SignalKind, Start, Time, Trigger};

/// A tool call. Two conversations may give their calls the same ids.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Call {
    conversation: Option<Conversation>,
    id: u32,
}

/// All that a session's hook said.
pub(super) struct Signals<'a> {
    start: &'a Start,
    /// The signals that came from the hook itself, each with its access.
    from_hook: Vec<(&'a Access, &'a Signal)>,
    /// The turns under each [`Conversations::turn_key`] that has any.
    turns: HashMap<Option<Conversation>, Turns>,
    pub conversations: Conversations,
    pub hook: Hook,
}

impl<'a> Signals<'a> {
    pub fn among(start: &'a Start, accesses: &'a [Access]) -> Self {
        let mut from_hook = Vec::new();
        let conversations = Conversations::among(accesses);
        let mut turns = HashMap::<_, Turns>::new();
        let mut is_installed = start.hook != Hook::Off;
        let mut is_garbled = false;
        for access in accesses {
            let Some(signal) = &access.signal else { continue };
            let turn_key = conversations.turn_key(conversations.of(access));
            match signal.kind {
                // lockmount sends these two itself, so they do not show that the hook runs.
                SignalKind::Attached => {
                    is_installed = true;
                    continue;
                }
                SignalKind::Preloaded => continue,
                SignalKind::Turn => turns.entry(turn_key).or_default().begin(access.time),
                SignalKind::Idle => {
                    if let Some(turns) = turns.get_mut(&turn_key) {
                        turns.end(access.time);
                    }
                }
                SignalKind::Garbled => is_garbled = true,
                SignalKind::Hello
                | SignalKind::Begun
                | SignalKind::Resumed
                | SignalKind::Forked
                | SignalKind::Loading
                | SignalKind::Load
                | SignalKind::Read
                | SignalKind::Piped
                | SignalKind::Ran
                | SignalKind::Missing
                | SignalKind::Repeat
                | SignalKind::Nested
                | SignalKind::Model
                | SignalKind::ToolError
                | SignalKind::Interrupted
                | SignalKind::SeesToolErrors
                | SignalKind::SeesInterruptions
                | SignalKind::Unseen => {}
            }
            from_hook.push((access, signal));
        }
        if conversations.are_several() {
            // These prompts may be of any conversation, so they number nothing.
            turns.remove(&None);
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
        Self { start, from_hook, turns, conversations, hook }
    }

    /// Returns whether the hook reports all that the harness's own processes load and read.
    pub fn reports_loads(&self) -> bool {
        self.start.rules.hook_sees_loads && self.hook == Hook::Working
    }

    /// Returns the processes above the hook that may be the harness.
    ///
    /// With several conversations these are only their hosts, since the processes above those are
    /// shells and daemons that serve other work too.
    pub fn senders(&self) -> HashSet<u32> {
        if self.conversations.are_several() {
            return self.conversations.hosts().collect();
        }
        let callers = self.from_hook.iter().map(|(access, _)| access.caller());
        callers.flat_map(|caller| caller.parents.iter().copied()).collect()
    }

    /// Returns the events that the hook reported.
    pub fn events(&self) -> Vec<Event> {
        let repeated_calls = self.calls_with(SignalKind::Repeat);
        let nested_calls = self.calls_with(SignalKind::Nested);
        let mut events = Vec::new();
        for &(access, signal) in &self.from_hook {
            let Some(kind) = reported_kind(access, signal) else { continue };
            let evidence = if signal.inferred { Evidence::Inferred } else { Evidence::Reported };
            let conversation = self.conversations.of(access);
            if kind != EventKind::SkillLoaded {
                events.push(Event { conversation, ..Event::new(kind, evidence, access) });
                continue;
            }
            if signal.shown.is_some_and(|shown| is_glance(self.start, access.slot, shown)) {
                continue;
            }
            // An amendment whose conversation is not known applies to that call in any.
            let is_among = |calls: &HashSet<Call>| {
                self.call_of(access, signal).is_some_and(|call| {
                    calls.contains(&call) || calls.contains(&Call { conversation: None, ..call })
                })
            };
            let trigger = if is_among(&nested_calls) {
                Trigger::Nested
            } else {
                signal.trigger.unwrap_or_else(|| self.trigger_of(access, conversation))
            };
            let mut load = Event::load(self.start, evidence, trigger, access);
            load.conversation = conversation;
            if is_among(&repeated_calls) {
                load.tokens = Some(0);
            }
            events.push(load);
        }
        events
    }

    /// Returns when each load of a body from memory began, by the time at which it was reported.
    /// If the hook did not see one begin, that is the same time.
    pub fn load_beginnings(&self) -> HashMap<Time, Time> {
        let loading = self.of_kind(SignalKind::Loading);
        let began: HashMap<Call, Time> = loading
            .filter_map(|(access, signal)| Some((self.call_of(access, signal)?, access.time)))
            .collect();
        let beginning = |(access, signal): (&Access, &Signal)| {
            let time = self.call_of(access, signal).and_then(|call| began.get(&call).copied());
            (access.time, time.unwrap_or(access.time).min(access.time))
        };
        self.of_kind(SignalKind::Load).map(beginning).collect()
    }

    fn call_of(&self, access: &Access, signal: &Signal) -> Option<Call> {
        let conversation = self.conversations.turn_key(self.conversations.of(access));
        signal.call.map(|id| Call { conversation, id })
    }

    /// Returns the tool calls that have a signal of this kind.
    fn calls_with(&self, kind: SignalKind) -> HashSet<Call> {
        self.of_kind(kind).filter_map(|(access, signal)| self.call_of(access, signal)).collect()
    }

    /// Lists the hook's signals of one kind, each with its access.
    pub fn of_kind(&self, kind: SignalKind) -> impl Iterator<Item = (&'a Access, &'a Signal)> {
        self.from_hook.iter().copied().filter(move |(_, signal)| signal.kind == kind)
    }

    fn turns_of(&self, conversation: Option<Conversation>) -> Option<&Turns> {
        self.turns.get(&self.conversations.turn_key(conversation))
    }

    /// Returns the number of a conversation's latest turn at `time`, if its prompts are known.
    pub fn turn_at(&self, conversation: Option<Conversation>, time: Time) -> Option<u32> {
        let begun = self.turns_of(conversation)?.begun_by(time);
        (begun > 0).then_some(begun as u32)
    }

    /// Infers who asked for a reported load.
    fn trigger_of(&self, load: &Access, conversation: Option<Conversation>) -> Trigger {
        match self.turns_of(conversation) {
            Some(turns) => turns.trigger_at(load.time, &self.start.rules),
            // A conversation without prompts may be a subagent's, within the turn of another.
            None if self.conversations.are_several() => Trigger::Unknown,
            None => Trigger::Person,
        }
    }

    /// Gives each event its turn, if the prompts of its conversation are known.
    pub fn assign_turns(&self, events: &mut [Event]) {
        for event in events {
            if let Some(turns) = self.turns_of(event.conversation) {
                turns.assign(event, &self.start.rules);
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
        | SignalKind::Forked
        | SignalKind::Loading
        | SignalKind::Piped
        | SignalKind::Ran
        | SignalKind::Turn
        | SignalKind::Idle
        | SignalKind::Repeat
        | SignalKind::Nested
        | SignalKind::Unseen
        | SignalKind::Model
        | SignalKind::ToolError
        | SignalKind::Interrupted
        | SignalKind::SeesToolErrors
        | SignalKind::SeesInterruptions
        | SignalKind::Garbled
        | SignalKind::Attached
        | SignalKind::Preloaded => None,
    }
}
