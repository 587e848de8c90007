//! Says which version of a skill each set, trial and channel gives to sessions now.

use std::fmt;

use lockmount_skill::{Activation, Origin, Pin};
use lockmount_store::Version;

use super::Inventory;
use super::select::Wanted;
use crate::{Entry, Set};

/// Something that chooses a version for sessions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Supplier {
    /// An entry of the set with this name.
    Set(String),
    /// The treated arm of a trial.
    Trial {
        /// The name of the set that has the trial.
        set: String,
        /// The trial's id.
        id: String,
    },
    /// The channel with this name.
    Channel(String),
    /// The treated arm of a rollout.
    Rollout {
        /// The channel that it runs on.
        channel: String,
        /// The rollout's id.
        id: String,
    },
}

impl fmt::Display for Supplier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(name) => write!(f, "set {name}"),
            Self::Trial { set, id } => write!(f, "trial {id} of set {set}"),
            Self::Channel(name) => write!(f, "channel {name}"),
            Self::Rollout { channel, .. } => write!(f, "the rollout on {channel}"),
        }
    }
}

/// What one supplier gives of one skill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Supply {
    /// The set, trial or channel.
    pub supplier: Supplier,
    /// The line of the entry in its set, which tells two entries apart. It is 0 for a channel.
    pub line: usize,
    /// The version that it gives, or `None` if it has no allowed version to give.
    pub version: Option<Version>,
}

/// Where one of a skill's channels points.
#[derive(Clone, Copy, Debug)]
pub struct ChannelHead<'a> {
    /// The channel's name.
    pub channel: &'a str,
    /// The version that was last promoted to it.
    pub promoted: &'a Version,
    /// The version that it gives, which is an earlier one if that is revoked, or else none.
    pub given: Option<&'a Version>,
    /// The version that is being rolled out on it, if one is.
    pub rolling_out: Option<&'a Version>,
}

impl Inventory {
    /// Says where each channel of the skill at `origin` points, in the order of their names.
    pub fn channel_heads(&self, origin: &Origin) -> Vec<ChannelHead<'_>> {
        let mut heads = Vec::new();
        for channel in self.channels_of(origin) {
            let versions = self.promoted(origin, channel);
            let given = versions.iter().copied().find(|version| version.is_allowed());
            let rolling_out =
                self.rollout(origin, Wanted::Channel(channel)).map(|(_, tried)| tried);
            if let Some(promoted) = versions.first() {
                heads.push(ChannelHead { channel, promoted, given, rolling_out });
            }
        }
        heads.sort_by_key(|head| head.channel);
        heads
    }

    /// Lists what `sets` and the store's channels give of the skills called `name`, in any
    /// workspace.
    ///
    /// An entry with a mistake in it gives nothing, and is left out.
    pub fn supplies(&self, sets: &[Set], name: &str) -> Vec<Supply> {
        let mut supplies = Vec::new();
        let for_production = sets.iter().any(|set| set.production).then(|| self.for_production());
        for set in sets {
            let inventory = for_production.as_ref().filter(|_| set.production).unwrap_or(self);
            for entry in
                set.entries.iter().filter(|entry| entry.activation != Some(Activation::Off))
            {
                supplies.extend(inventory.supplies_of_entry(set, entry, name));
            }
        }
        for (origin, channel) in self.channels() {
            let version = self.stands_for(origin, Wanted::Channel(channel));
            if let Some(version) = version.filter(|version| version.name.as_str() == name) {
                let supplier = Supplier::Channel(channel.into());
                supplies.push(Supply { supplier, line: 0, version: if_allowed(version) });
                if let Some((trial, tried)) = self.rollout(origin, Wanted::Channel(channel)) {
                    let id = trial.id.clone();
                    let supplier = Supplier::Rollout { channel: channel.into(), id };
                    let version = if_allowed(tried).or_else(|| if_allowed(version));
                    supplies.push(Supply { supplier, line: 0, version });
                }
            }
        }
        supplies
    }

    /// Lists what `entry` and its trial give, if the entry is for a skill called `name`.
    fn supplies_of_entry(&self, set: &Set, entry: &Entry, name: &str) -> Vec<Supply> {
        let usual = self.version_of(entry).map(|found| found.version);
        let Some(usual) = usual.filter(|version| version.name.as_str() == name) else {
            return Vec::new();
        };
        let line = entry.line;
        let supplier = Supplier::Set(set.name.clone());
        let mut supplies = vec![Supply { supplier, line, version: if_allowed(usual) }];
        if let Some(trial) = &entry.trial
            && let Some(pin) = &trial.version
        {
            // A trial runs only while the usual version is allowed. While its own version is not,
            // it is paused, and the treated sessions get the usual one.
            let tried = self.stands_for(&usual.origin, Wanted::Pin(Pin(pin))).and_then(if_allowed);
            let version = if_allowed(usual).map(|usual| tried.unwrap_or(usual));
            let supplier = Supplier::Trial { set: set.name.clone(), id: trial.id.clone() };
            supplies.push(Supply { supplier, line, version });
        }
        supplies
    }
}

fn if_allowed(version: &Version) -> Option<Version> {
    version.is_allowed().then(|| version.clone())
}
