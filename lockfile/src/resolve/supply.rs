//! Which version of a skill each set, trial and channel gives to sessions now.

use std::fmt;

use lockmount_skill::{Activation, Origin, Pin, Selector, State};
use lockmount_store::Version;

use super::select::Wanted;
use super::{Inventory, Notes};
use crate::{Entry, Set};

/// Something that chooses a version for sessions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Supplier {
    Set(String),
    /// The treated side of a trial, in a set.
    Trial {
        set: String,
        id: String,
    },
    Channel(String),
}

impl fmt::Display for Supplier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(name) => write!(f, "set {name}"),
            Self::Trial { set, id } => write!(f, "trial {id} of set {set}"),
            Self::Channel(name) => write!(f, "channel {name}"),
        }
    }
}

/// What one supplier gives of one skill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Supply {
    pub supplier: Supplier,
    /// The line of the entry in its set, which tells two entries apart. It is 0 for a channel.
    pub line: usize,
    /// `None` if it has no allowed version to give.
    pub version: Option<Version>,
}

impl Inventory {
    /// What `sets` and the store's channels give of the skills called `name`, in any workspace.
    /// An entry with a mistake in it gives nothing, and is left out.
    pub fn supplies(&self, sets: &[Set], name: &str) -> Vec<Supply> {
        let mut supplies = Vec::new();
        let strict = sets.iter().any(|set| set.production).then(|| self.for_production());
        for set in sets {
            let inventory = strict.as_ref().filter(|_| set.production).unwrap_or(self);
            for entry in &set.entries {
                supplies.extend(inventory.of_entry(set, entry, name).into_iter().flatten());
            }
        }
        for (origin, channel) in self.channels() {
            let version = self.stands_for(origin, Wanted::Channel(channel));
            if let Some(version) = version.filter(|version| version.name.as_str() == name) {
                let supplier = Supplier::Channel(channel.into());
                supplies.push(Supply { supplier, line: 0, version: if_allowed(version) });
            }
        }
        supplies
    }

    fn of_entry(&self, set: &Set, entry: &Entry, name: &str) -> Option<Vec<Supply>> {
        if entry.activation == Some(Activation::Off) {
            return None;
        }
        let Selector { skill, pin } = Selector::parse(&entry.skill, |skill| self.has(skill));
        let channel = entry.channel.as_deref().map(Wanted::Channel);
        let wanted = pin.map(Wanted::Pin).or(channel).unwrap_or(Wanted::Head);
        let origin = self.origin(skill, wanted, "").ok()?;
        let usual = self.stands_for(origin, wanted).filter(|usual| usual.name.as_str() == name)?;
        let usual = if_allowed(usual);

        let line = entry.line;
        let supplier = Supplier::Set(set.name.clone());
        let mut supplies = vec![Supply { supplier, line, version: usual.clone() }];
        if let Some(trial) = &entry.trial
            && let Some(pin) = &trial.version
        {
            // A trial pauses while its version is not allowed, and needs the usual one to run at all.
            let tried = self.stands_for(origin, Wanted::Pin(Pin(pin))).and_then(if_allowed);
            let supplier = Supplier::Trial { set: set.name.clone(), id: trial.id.clone() };
            supplies.push(Supply { supplier, line, version: usual.map(|it| tried.unwrap_or(it)) });
        }
        Some(supplies)
    }

    fn stands_for(&self, origin: &Origin, wanted: Wanted) -> Option<&Version> {
        self.version(origin, wanted, "", &mut Notes::default()).ok()
    }
}

fn if_allowed(version: &Version) -> Option<Version> {
    (version.standing.state == State::Allowed).then(|| version.clone())
}
