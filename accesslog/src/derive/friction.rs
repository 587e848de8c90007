//! Counts what went wrong in a session, and finds the loads that were abandoned.
//!
//! A count is known only if the hook has said that it sees such things. That takes a signal, and not
//! a rule of the profile, so that a session from before the profile knew of them does not get a zero.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::conversations::Conversation;
use super::signals::Signals;
use crate::{Event, EventKind, Hook, SignalKind, Start, Time, Trigger};

/// How soon after a load an interruption must come to be an answer to that load. Later, the model
/// has been following the skill for a while, and the person may have stopped it for any reason.
const ABANDONED_WITHIN_MS: u64 = 60_000;

/// The most models that a session's `model` names.
const MAX_NAMED_MODELS: usize = 3;

/// The `model` of a session that had more.
const SEVERAL_MODELS: &str = "several";

/// How often a session's work went wrong. A count is `None` if it could not be observed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Friction {
    /// The tool calls that failed.
    pub tool_errors: Option<u32>,
    /// The turns in which a person stopped the model, or refused one of its tool calls.
    pub interruptions: Option<u32>,
    /// The loads that were [abandoned](Event::abandoned).
    pub abandoned_loads: Option<u32>,
}

/// A turn, by its conversation's key and its number.
type TurnId = (Option<Conversation>, Option<u32>);

/// Returns the model that answered the person. Several are in alphabetical order, joined by `+`.
pub(super) fn model(signals: &Signals) -> Option<String> {
    let named = signals.of_kind(SignalKind::Model).filter_map(|(_, signal)| signal.model.as_ref());
    let ids: BTreeSet<&str> = named.map(|id| id.as_str()).collect();
    match ids.len() {
        0 => None,
        1..=MAX_NAMED_MODELS => Some(Vec::from_iter(ids).join("+")),
        _ => Some(SEVERAL_MODELS.into()),
    }
}

/// Counts a session's friction, and marks the loads among `events`, which are in order of time.
///
/// `runs_observed` says for each slot whether all the use of that skill's files would have been seen.
pub(super) fn assess(
    start: &Start,
    signals: &Signals,
    runs_observed: &[bool],
    events: &mut [Event],
) -> Friction {
    let sees = |kind| signals.hook == Hook::Working && signals.of_kind(kind).next().is_some();
    let tool_errors = sees(SignalKind::SeesToolErrors).then(|| count_tool_errors(signals));
    if !sees(SignalKind::SeesInterruptions) {
        return Friction { tool_errors, ..Friction::default() };
    }
    let interruptions = interruptions(signals);
    let stopped = stopped_loads(start, signals, &interruptions, events);
    let mut abandoned_loads = Some(0);
    for (index, load) in events.iter_mut().enumerate().filter(|(_, event)| is_chosen_load(event)) {
        let is_stopped = stopped.contains(&index);
        let is_observed = load.slot.is_some_and(|slot| runs_observed.get(slot) == Some(&true));
        if is_observed && load.turn.is_some() {
            load.abandoned = Some(is_stopped);
            abandoned_loads = abandoned_loads.map(|count| count + u32::from(is_stopped));
        } else if is_stopped {
            abandoned_loads = None;
        }
    }
    Friction { tool_errors, interruptions: Some(interruptions.len() as u32), abandoned_loads }
}

/// Counts the failed tool calls. A harness may report one call several times, under its id.
fn count_tool_errors(signals: &Signals) -> u32 {
    let mut seen = HashSet::new();
    let errors = signals.of_kind(SignalKind::ToolError).filter(|(_, signal)| {
        signal.call.is_none_or(|call| seen.insert((signal.conversation, call)))
    });
    errors.count() as u32
}

/// Returns the time at which each interrupted turn was first interrupted.
///
/// An interruption that names its turn counts only if a person began that turn, since an agent can
/// stop its subagents too.
fn interruptions(signals: &Signals) -> HashMap<TurnId, Time> {
    let turns = signals.of_kind(SignalKind::Turn);
    let persons_turns: HashSet<u32> = turns.filter_map(|(_, signal)| signal.call).collect();
    let mut first_times = HashMap::<TurnId, Time>::new();
    for (access, signal) in signals.of_kind(SignalKind::Interrupted) {
        if signal.call.is_some_and(|turn| !persons_turns.contains(&turn)) {
            continue;
        }
        let conversation = signals.conversations.of(access);
        let turn = signals.turn_at(conversation, access.time);
        let key = signals.conversations.turn_key(conversation);
        let first = first_times.entry((key, turn)).or_insert(access.time);
        *first = access.time.min(*first);
    }
    first_times
}

/// Returns whether the model chose to load one of the session's skills, and got its body.
fn is_chosen_load(event: &Event) -> bool {
    event.is_load()
        && event.trigger == Some(Trigger::Model)
        && event.slot.is_some()
        && event.tokens != Some(0)
}

/// Returns the indexes of the loads that were the last before an interruption which soon followed,
/// and whose skills the session never went on to use.
fn stopped_loads(
    start: &Start,
    signals: &Signals,
    interruptions: &HashMap<TurnId, Time>,
    events: &[Event],
) -> HashSet<usize> {
    let skill_of = |event: &Event| start.skill_in(event.slot?);
    let mut last_uses = HashMap::new();
    let mut last_loads = HashMap::new();
    for (index, event) in events.iter().enumerate() {
        let is_use = matches!(
            event.kind,
            EventKind::SkillLoaded | EventKind::SkillFileRead | EventKind::SkillScriptRun
        );
        if is_use {
            last_uses.insert(skill_of(event), index);
        }
        let turn = (signals.conversations.turn_key(event.conversation), event.turn);
        if event.is_load() && interruptions.get(&turn).is_some_and(|time| event.time <= *time) {
            last_loads.insert(turn, index);
        }
    }
    last_loads.retain(|turn, index| {
        let load = &events[*index];
        interruptions[turn].ms_since(load.time) <= ABANDONED_WITHIN_MS
            && last_uses.get(&skill_of(load)) == Some(index)
    });
    last_loads.into_values().collect()
}
