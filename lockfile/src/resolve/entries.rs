//! Says what single entries of a set stand for, without resolving a whole lock.
//!
//! These answers hold in any workspace, and ignore what other entries and layers say.

use lockmount_skill::{Digest, Origin, Pin, Selector};
use lockmount_store::Version;

use super::select::Wanted;
use super::{Inventory, Notes};
use crate::{Entry, Set};

/// The version that an entry of a set stands for.
#[derive(Clone, Copy, Debug)]
pub struct EntryVersion<'a> {
    /// The version that the entry gives. It is not allowed if there is none to fall back on.
    pub version: &'a Version,
    /// The entry's pin, if it has one.
    pub pin: Option<Pin<'a>>,
    /// The latest head of the same skill that is allowed.
    pub latest: Option<&'a Version>,
}

impl Inventory {
    /// Returns the version that `entry` stands for, or `None` if the entry has a mistake.
    pub fn version_of<'a>(&'a self, entry: &'a Entry) -> Option<EntryVersion<'a>> {
        let Selector { skill, pin } = self.selector(entry);
        let channel = entry.channel.as_deref().map(Wanted::Channel);
        let wanted = pin.map(Wanted::Pin).or(channel).unwrap_or(Wanted::Head);
        let origin = self.origin(skill, wanted, "").ok()?;
        let version = self.stands_for(origin, wanted)?;
        let latest = self.history(origin, Wanted::Head).into_iter().find(|head| head.is_allowed());
        Some(EntryVersion { version, pin, latest })
    }

    /// Lists every version that a pin in `set` could mean, in an entry or in its trial.
    pub fn pinned_by(&self, set: &Set) -> Vec<Digest> {
        let mut digests = Vec::new();
        for entry in &set.entries {
            let Selector { skill, pin } = self.selector(entry);
            let tried = entry.trial.as_ref().and_then(|trial| trial.version.as_deref()).map(Pin);
            for origin in self.origins_called(skill) {
                for pin in [pin, tried].into_iter().flatten() {
                    let versions = self.history(origin, Wanted::Pin(pin));
                    digests.extend(versions.iter().map(|version| version.digest));
                }
            }
        }
        digests
    }

    /// Returns the version that is being rolled out to the sessions of `entry`, if one is.
    pub fn rolled_out_to(&self, entry: &Entry) -> Option<&Version> {
        let wanted = Wanted::Channel(entry.channel.as_deref().filter(|_| entry.trial.is_none())?);
        let origin = self.origin(self.selector(entry).skill, wanted, "").ok()?;
        self.rollout(origin, wanted).map(|(_, version)| version)
    }

    /// Splits an entry's `use` into the skill and the pin.
    pub(super) fn selector<'a>(&self, entry: &'a Entry) -> Selector<'a> {
        Selector::parse(&entry.skill, |skill| self.has(skill))
    }

    /// Does what [`version`](Self::version) does, with no warning and no reason for a failure.
    pub(super) fn stands_for(&self, origin: &Origin, wanted: Wanted) -> Option<&Version> {
        self.version(origin, wanted, "", &mut Notes::default()).ok()
    }
}
