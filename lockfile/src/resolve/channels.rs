//! What the promotions of one skill add up to.

use std::collections::{BTreeMap, HashMap, HashSet};

use lockmount_skill::Digest;
use lockmount_store::Canary;

use crate::Trial;

/// The channels of one skill.
#[derive(Clone, Debug, Default)]
pub(super) struct Channels {
    by_name: BTreeMap<String, Channel>,
    /// Every version that was ever promoted, also if it was rolled back from.
    promoted: HashSet<Digest>,
}

/// The versions that one channel has stood for.
#[derive(Clone, Debug, Default)]
struct Channel {
    /// The oldest first.
    digests: Vec<Digest>,
    /// The index of each among `digests`.
    positions: HashMap<Digest, usize>,
    /// The running rollout as a trial, with the version that it offers.
    rollout: Option<(Trial, Digest)>,
}

impl Channels {
    /// Takes in the next promotion.
    ///
    /// Promoting a version again is a rollback. The versions after it were rejected, so they are
    /// dropped, and the channel never falls back on them.
    pub fn promote(&mut self, channel: String, digest: Digest, canary: Option<Canary>) {
        self.promoted.insert(digest);
        let Channel { digests, positions, rollout } = self.by_name.entry(channel).or_default();
        *rollout = canary.map(|Canary { id, digest, share }| {
            (Trial { id, share: share.into(), version: None }, digest)
        });
        if let Some(&earlier) = positions.get(&digest) {
            for rejected in digests.drain(earlier + 1..) {
                positions.remove(&rejected);
            }
        } else {
            positions.insert(digest, digests.len());
            digests.push(digest);
        }
    }

    /// Returns whether a version was ever promoted to any channel.
    pub fn has_had(&self, digest: &Digest) -> bool {
        self.promoted.contains(digest)
    }

    /// Returns a version's place in a channel, which is higher for a later one.
    pub fn position(&self, channel: &str, digest: &Digest) -> Option<usize> {
        self.by_name.get(channel)?.positions.get(digest).copied()
    }

    /// Returns the rollout that runs on a channel as a trial, with the version that it offers.
    pub fn rollout(&self, channel: &str) -> Option<&(Trial, Digest)> {
        self.by_name.get(channel)?.rollout.as_ref()
    }

    /// Lists the channels' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }
}
