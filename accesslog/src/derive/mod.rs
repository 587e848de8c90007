//! Turns a session's accesses into events. It is a pure function of its offers, rules and accesses.

mod conversations;
mod discovery;
mod duplicates;
mod friction;
mod glances;
mod memory;
mod mount;
mod patterns;
mod routing;
mod runs;
mod scripts;
mod signals;
mod sweeps;
mod turns;
mod visibility;

use std::collections::HashSet;
use std::path::Path;

pub use self::conversations::ConversationStart;
use self::conversations::Conversations;
use self::duplicates::remove_reported_loads;
pub use self::friction::Friction;
use self::memory::Memory;
use self::routing::Rankings;
pub use self::routing::{Recalled, Routed};
use self::scripts::Scripts;
use self::signals::Signals;
use self::visibility::Visibility;
use crate::{Access, Event, EventKind, Evidence, Hook, Op, Start, Time};

const SCRIPT_EXTENSIONS: [&str; 13] =
    ["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "pl", "rb", "php", "lua", "tcl"];

/// What a session's accesses mean.
#[derive(Debug, Default)]
pub struct Derived {
    /// The events, in order of time.
    pub events: Vec<Event>,
    /// Whether some events are held back until it is clear that they are not part of a sweep.
    pub unsettled: bool,
    /// What became of the hook.
    pub hook: Hook,
    /// For each slot, whether a load of that skill would have been seen.
    pub loads_observed: Vec<bool>,
    /// For each slot, whether all the reads and script runs of that skill would have been seen.
    pub runs_observed: Vec<bool>,
    /// Whether all callers could be seen. If not, an interpreter's open looks like any other.
    pub sees_callers: bool,
    /// How each of the session's conversations came into it.
    pub conversations: Vec<ConversationStart>,
    /// The model that answered the person, if the hook named it. Several are joined by `+`.
    pub model: Option<String>,
    /// How often the work went wrong.
    pub friction: Friction,
    /// What the router did, if it took part.
    pub routed: Option<Routed>,
}

/// Says that more accesses may come, which can yet make some of the latest part of a sweep.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pending {
    /// The time up to which all accesses are known.
    pub now: Time,
    /// Only the events of accesses after this time are held back.
    pub after: Time,
}

/// Derives a session's events from its accesses, which are in the journal's order.
///
/// `now` is `None` once the session has ended.
pub fn derive(start: &Start, accesses: &[Access], now: Option<Time>) -> Derived {
    derive_pending(start, accesses, now.map(|now| Pending { now, after: Time::MIN }))
}

/// Does [`derive`] for a session whose earlier events may have been shown as final.
pub(crate) fn derive_pending(
    start: &Start,
    accesses: &[Access],
    pending: Option<Pending>,
) -> Derived {
    let signals = Signals::among(start, accesses);
    let conversations = &signals.conversations;
    let visibility = Visibility::of(start, accesses, &signals);
    let scripts = Scripts::find(accesses, &start.rules);
    let of_agent: Vec<_> =
        scripts.unclaimed(accesses).filter(|access| is_at_mount(access)).collect();
    let mut at_mount = mount::events(start, &of_agent, &scripts.runs, &signals, pending);
    glances::remove_piped(start, &of_agent, &signals, &mut at_mount);

    let mut uses = signals.events();
    let memory = Memory::of(start, &of_agent, &at_mount.harness, conversations);
    memory.correct(&mut uses);
    memory.mark_races(&mut uses, &signals.load_beginnings());
    memory.correct(&mut at_mount.by_harness);
    uses.extend(accesses.iter().filter_map(change_of_skills));
    uses.extend(accesses.iter().filter_map(runs::of_entry));
    uses.extend(runs::events(start, &scripts.runs, &signals));
    for events in [&mut uses, &mut at_mount.by_harness, &mut at_mount.by_tools] {
        signals.assign_turns(events);
    }
    remove_reported_loads(start, conversations, &mut at_mount.by_harness, &mut uses);
    uses.extend(at_mount.by_harness);
    uses.extend(at_mount.by_tools);
    remove_false_misses(start, conversations, &mut uses);
    if !visibility.sees_callers {
        uses.retain(|event| !may_be_script_run(event));
    }

    // The sort is stable, so at one moment a listing comes before a load.
    let mut events = visibility.listings();
    let rankings = Rankings::among(start, accesses, &signals);
    if let Some(rankings) = &rankings {
        rankings.amend(&mut events);
    }
    events.extend(visibility.preloads());
    events.extend(uses);
    events.sort_by_key(|event| event.time);
    let runs_observed = visibility.runs_observed();
    let friction = friction::assess(start, &signals, &runs_observed, &mut events);
    let loads_observed = visibility.loads_observed(&events);
    Derived {
        routed: rankings.map(|rankings| rankings.assess(&events, &loads_observed)),
        events,
        unsettled: at_mount.unsettled,
        hook: signals.hook,
        loads_observed,
        runs_observed,
        sees_callers: visibility.sees_callers,
        conversations: conversations.starts(accesses),
        model: friction::model(&signals),
        friction,
    }
}

/// Returns whether an access is a process's request to the file system.
fn is_at_mount(access: &Access) -> bool {
    match access.op {
        Op::Open | Op::List | Op::Miss => true,
        Op::Exit | Op::Signal | Op::Revoke | Op::Refresh | Op::Entry | Op::Rank => false,
    }
}

/// Returns the event of an access that changed the session's skills.
fn change_of_skills(access: &Access) -> Option<Event> {
    let kind = match access.op {
        Op::Revoke => EventKind::SkillRevoked,
        Op::Refresh => EventKind::LockRefreshed,
        Op::Open | Op::List | Op::Miss | Op::Exit | Op::Signal | Op::Entry | Op::Rank => {
            return None;
        }
    };
    Some(Event::new(kind, Evidence::Observed, access))
}

/// Returns whether a read at the mount, by a caller that could not be seen, may have run the file.
fn may_be_script_run(event: &Event) -> bool {
    if event.kind != EventKind::SkillFileRead || event.evidence == Evidence::Reported {
        return false;
    }
    let path = Path::new(event.path.as_deref().unwrap_or_default());
    let extension = path.extension().unwrap_or_default();
    path.starts_with("scripts") || SCRIPT_EXTENSIONS.iter().any(|known| extension == *known)
}

/// Removes the requests for missing skills that show no gap.
///
/// A skill that loaded from outside the lock is not missing. Nor is one that the session offers at
/// any time: it may be in another root, be about to be written, or have been taken away. Asking
/// again within a turn is the same request.
fn remove_false_misses(start: &Start, conversations: &Conversations, events: &mut Vec<Event>) {
    let loads = events.iter().filter(|event| event.is_load());
    let mut not_missing: HashSet<String> = loads.filter_map(|load| load.name.clone()).collect();
    not_missing.extend(start.offers.iter().map(|offer| offer.skill.to_string()));
    let mut asked = HashSet::new();
    events.retain(|event| {
        let (EventKind::SkillRequestedMissing, Some(name)) = (event.kind, &event.name) else {
            return true;
        };
        let conversation = conversations.turn_key(event.conversation);
        !not_missing.contains(name)
            && event.turn.is_none_or(|turn| asked.insert((conversation, turn, name.clone())))
    });
}
