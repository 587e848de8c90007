//! Tells apart the conversations that share one session.
//!
//! A signal names its conversation, but an access at the mount names only a process. The two meet
//! in the *host*, the harness's process that runs both the hook and the agent's tools. A hook's
//! host is its nearest ancestor that has also made an access, or has another child that led to one.
//! That passes over the shell which only wraps the hook, and stops short of a terminal multiplexer
//! or a daemon which several harnesses have above them.

use std::collections::{HashMap, HashSet};

use crate::{Access, SignalKind, Time};

/// A conversation's number within its session, from 1.
pub(super) type Conversation = u32;

/// How one conversation came into a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConversationStart {
    /// Its number within the session, from 1.
    pub number: u32,
    /// The hash of the harness's id for it, which is the same in every session.
    pub hash: u32,
    /// Whether it held earlier turns when it came.
    pub is_resumed: bool,
    /// The hash of the conversation that it was forked from, if the harness names one.
    pub parent: Option<u32>,
}

/// A moment at which a host's hook named a conversation.
struct Sighting {
    time: Time,
    conversation: Conversation,
}

/// The conversations of one session.
#[derive(Default)]
pub(super) struct Conversations {
    /// The number of each conversation, by the hash of its id.
    numbers: HashMap<u32, Conversation>,
    /// The sightings in each host, in order. A host whose hook names no conversation has none.
    hosts: HashMap<u32, Vec<Sighting>>,
}

impl Conversations {
    /// Finds the conversations, and numbers them in the order in which they first spoke.
    pub fn among(accesses: &[Access]) -> Self {
        let mut found = Self::default();
        for hash in accesses.iter().filter_map(hash_of) {
            let next = found.numbers.len() as Conversation + 1;
            found.numbers.entry(hash).or_insert(next);
        }
        if found.numbers.is_empty() {
            return found;
        }
        let candidates = possible_hosts(accesses);
        for access in accesses.iter().filter(|access| access.signal.is_some()) {
            let mut ancestors = access.caller().parents.iter();
            let Some(host) = ancestors.find(|pid| candidates.contains(pid)) else { continue };
            let conversation = found.named_by(access);
            let sighting =
                conversation.map(|conversation| Sighting { time: access.time, conversation });
            found.hosts.entry(*host).or_default().extend(sighting);
        }
        found
    }

    /// Says how each conversation came into the session, in the order of their numbers.
    pub fn starts(&self, accesses: &[Access]) -> Vec<ConversationStart> {
        let mut is_resumed = HashMap::new();
        let mut parents = HashMap::new();
        for signal in accesses.iter().filter_map(|access| access.signal.as_ref()) {
            let Some(hash) = signal.conversation else { continue };
            if matches!(signal.kind, SignalKind::Begun | SignalKind::Resumed) {
                is_resumed.entry(hash).or_insert(signal.kind == SignalKind::Resumed);
            } else if signal.kind == SignalKind::Forked {
                parents.extend(signal.call.map(|parent| (hash, parent)));
            }
        }
        let start = |(&hash, &number)| ConversationStart {
            number,
            hash,
            is_resumed: is_resumed.get(&hash) == Some(&true),
            parent: parents.get(&hash).copied(),
        };
        let mut starts: Vec<_> = self.numbers.iter().map(start).collect();
        starts.sort_by_key(|start| start.number);
        starts
    }

    /// Returns whether the session has more than one conversation.
    pub fn are_several(&self) -> bool {
        self.numbers.len() > 1
    }

    /// Returns the conversation that an access belongs to, if that is clear.
    ///
    /// Unless the access names one, it is the conversation that spoke last in the nearest host
    /// above the caller. What a host does before its hook first speaks belongs to its first one.
    pub fn of(&self, access: &Access) -> Option<Conversation> {
        self.named_by(access).or_else(|| {
            let sightings = access.caller().lineage().find_map(|pid| self.hosts.get(&pid))?;
            let earlier = sightings.partition_point(|sighting| sighting.time <= access.time);
            sightings.get(earlier.saturating_sub(1)).map(|sighting| sighting.conversation)
        })
    }

    /// Returns the key under which an event's turns are counted. Unless there are several
    /// conversations, all of a session's events share one count, whoever made them.
    pub fn turn_key(&self, conversation: Option<Conversation>) -> Option<Conversation> {
        conversation.filter(|_| self.are_several())
    }

    /// Lists the ids of the hosts.
    pub fn hosts(&self) -> impl Iterator<Item = u32> {
        self.hosts.keys().copied()
    }

    /// Lists the ids of the hosts that each conversation has been in.
    pub fn hosts_by_conversation(&self) -> HashMap<Conversation, HashSet<u32>> {
        let mut all = HashMap::<_, HashSet<_>>::new();
        for (host, sightings) in &self.hosts {
            for sighting in sightings {
                all.entry(sighting.conversation).or_default().insert(*host);
            }
        }
        all
    }

    fn named_by(&self, access: &Access) -> Option<Conversation> {
        self.numbers.get(&hash_of(access)?).copied()
    }
}

fn hash_of(access: &Access) -> Option<u32> {
    match &access.ranking {
        Some(ranking) => ranking.conversation,
        None => access.signal.as_ref()?.conversation,
    }
}

/// Finds the processes that made an access at the mount, or that have two children which each led
/// to an access or a signal.
fn possible_hosts(accesses: &[Access]) -> HashSet<u32> {
    let mut candidates = HashSet::new();
    let mut first_child = HashMap::new();
    for access in accesses {
        let Some(caller) = &access.caller else { continue };
        if access.signal.is_none() && access.ranking.is_none() {
            candidates.insert(caller.pid);
        }
        for (child, parent) in caller.lineage().zip(&caller.parents) {
            if *first_child.entry(*parent).or_insert(child) != child {
                candidates.insert(*parent);
            }
        }
    }
    candidates
}
