//! Lists every version that some entries could give, in any workspace and after any revocation.

use std::collections::HashSet;

use lockmount_skill::{Activation, Digest, Origin, Pin, Selector, State};
use lockmount_store::Version;

use super::Inventory;
use super::select::Wanted;
use crate::Entry;

/// The versions that some entries can reach. None of them is blocked or yanked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reachable {
    /// The versions that the entries name: their pins and trials, and each head's or channel's
    /// version with all that it would fall back on.
    pub named: HashSet<Digest>,
    /// Those of other skills with the same names, and of bases that no entry names.
    pub related: HashSet<Digest>,
}

impl Inventory {
    /// Returns the versions that `entries` can reach, whatever their `when` and their layer.
    pub fn reachable<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> Reachable {
        let mut named = Vec::new();
        let mut related = Vec::new();
        let mut skills = HashSet::new();
        let mut origins = HashSet::new();
        for entry in entries {
            if entry.activation == Some(Activation::Off) {
                continue;
            }
            let Selector { skill, pin } = self.selector(entry);
            let channel = entry.channel.as_deref().map(Wanted::Channel);
            let wanted = pin.map(Wanted::Pin).or(channel).unwrap_or(Wanted::Head);
            let tried = entry.trial.as_ref().and_then(|trial| trial.version.as_deref());
            let meant = self.origin(skill, wanted, "").ok();
            skills.extend(entry.alias.as_ref().map(|alias| alias.as_str()));
            for origin in self.origins_called(skill) {
                // A name passes to another skill once all the versions of the first are revoked.
                let is_meant = meant.is_none_or(|meant| meant == origin);
                let found = if is_meant { &mut named } else { &mut related };
                found.extend(self.servable(origin, wanted));
                if let Some(tried) = tried {
                    found.extend(self.servable(origin, Wanted::Pin(Pin(tried))));
                }
                origins.insert(origin);
            }
        }

        let mut unchecked: Vec<&Version> = named.iter().chain(&related).copied().collect();
        while let Some(version) = unchecked.pop() {
            let base = version.content.extends.as_deref().filter(|base| !skills.contains(base));
            for origin in base.into_iter().flat_map(|base| self.origins_called(base)) {
                if origins.insert(origin) {
                    let versions = self.servable(origin, Wanted::Head);
                    unchecked.extend(&versions);
                    related.extend(versions);
                }
            }
        }
        let digests = |versions: Vec<&Version>| versions.iter().map(|found| found.digest).collect();
        Reachable { named: digests(named), related: digests(related) }
    }

    /// Lists what `wanted` has stood for at `origin`, and what it is rolling out. A held version counts,
    /// since a hold is meant to end.
    fn servable(&self, origin: &Origin, wanted: Wanted) -> Vec<&Version> {
        let mut versions = self.history(origin, wanted);
        versions.extend(self.rollout(origin, wanted).map(|(_, version)| version));
        versions
            .retain(|version| !matches!(version.standing.state, State::Blocked | State::Yanked));
        versions
    }
}
