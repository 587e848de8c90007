//! Shows a publisher what a host would know, if it had only an index.

use std::collections::HashMap;

use super::Index;
use crate::{Promotion, Version};

impl Index {
    /// Returns those of a home's `own` versions that the index lists, as a host would see them.
    pub fn as_listed(&self, own: &[Version]) -> Vec<Version> {
        let listed: HashMap<_, _> =
            self.versions.iter().map(|listed| ((listed.digest, &listed.origin), listed)).collect();
        let as_listed = |version: &Version| {
            let listed = listed.get(&(version.digest, &version.origin))?;
            let mut version = version.clone();
            version.label = listed.label.clone();
            version.history.head_order = listed.head;
            version.history.is_removed = listed.removed;
            Some(version)
        };
        own.iter().filter_map(as_listed).collect()
    }

    /// Lists the index's promotions, oldest first, without their rollouts.
    pub fn promotions(&self) -> Vec<Promotion> {
        let mut rulings: Vec<_> = self.decisions.iter().collect();
        rulings.sort_by_key(|ruling| (ruling.time, &ruling.id));
        let promotions = rulings.into_iter().filter_map(|ruling| {
            let (origin, channel) = ruling.channel.clone()?;
            Some(Promotion { origin, channel, digest: ruling.digest, canary: None })
        });
        promotions.collect()
    }
}
