//! What a decision means for the sets, trials and channels that choose versions for sessions.

use anyhow::Result;
use lockmount_lockfile::{Inventory, Set, Supplier, Supply};
use lockmount_store::{Digest, State, Version};
use serde::Serialize;

use super::output::Table;
use crate::terminal;

/// A name was given alone, and its head is not all that sessions get under it.
#[derive(Debug, thiserror::Error)]
#[error("`{name}` is ambiguous: its head is not the only version that sessions get")]
pub struct AmbiguousHead {
    name: String,
    /// Each version, with what gives it.
    choices: Vec<(Version, Vec<String>)>,
}

impl AmbiguousHead {
    pub fn choices(&self) -> Table {
        Table::new(self.choices.iter().map(|(version, suppliers)| {
            let pinned = format!("{}@{}", version.name, version.digest.short());
            [pinned, version.label.clone(), suppliers.join(", ")]
        }))
    }
}

/// Refuses `head` as the meaning of a bare name, if something gives another version of that skill.
pub fn ensure_unambiguous(inventory: &Inventory, sets: &[Set], head: &Version) -> Result<()> {
    let mut choices = vec![(head.clone(), vec!["the head".to_owned()])];
    for Supply { supplier, version, .. } in inventory.supplies(sets, head.name.as_str()) {
        let Some(version) = version.filter(|version| version.origin == head.origin) else {
            continue;
        };
        match choices.iter_mut().find(|(known, _)| known.digest == version.digest) {
            Some((_, suppliers)) => suppliers.push(supplier.to_string()),
            None => choices.push((version, vec![supplier.to_string()])),
        }
    }
    match choices.len() {
        1 => Ok(()),
        _ => Err(AmbiguousHead { name: head.name.to_string(), choices }.into()),
    }
}

/// What a set, a trial in a set, or a channel gives in the place of a revoked version.
#[derive(PartialEq, Serialize)]
pub struct Replacement {
    pub set: Option<String>,
    trial: Option<String>,
    channel: Option<String>,
    /// These two are `None` if it has nothing left to give.
    label: Option<String>,
    digest: Option<Digest>,
}

impl Replacement {
    fn new(Supply { supplier, version, .. }: Supply) -> Self {
        let (set, trial, channel) = match supplier {
            Supplier::Set(set) => (Some(set), None, None),
            Supplier::Trial { set, id } => (Some(set), Some(id), None),
            Supplier::Channel(channel) => (None, None, Some(channel)),
        };
        let (label, digest) = version.map(|version| (version.label, version.digest)).unzip();
        Self { set, trial, channel, label, digest }
    }

    pub fn row(&self, is_dry_run: bool) -> [String; 3] {
        let verb = if is_dry_run { "would give" } else { "now gives" };
        let gives = match self.label.as_ref().zip(self.digest) {
            Some((label, digest)) => format!("{verb} {label} ({})", digest.short()),
            None => format!("{verb} no version of it"),
        };
        let set = self.set.clone().unwrap_or_default();
        match (&self.channel, &self.trial) {
            (Some(channel), _) => ["channel".into(), channel.clone(), gives],
            (None, Some(trial)) => ["trial".into(), format!("{trial} of set {set}"), gives],
            (None, None) => ["set".into(), set, gives],
        }
    }
}

/// What takes the place of `version` once it is in `state`. `inventory` must have it as allowed.
pub fn replacements(
    inventory: Inventory,
    sets: &[Set],
    version: &Version,
    state: State,
) -> Vec<Replacement> {
    if state == State::Allowed {
        return Vec::new();
    }
    let name = version.name.as_str();
    let before = inventory.supplies(sets, name);
    let after = inventory.supposing(version.digest, state).supplies(sets, name);
    let mut replacements = Vec::new();
    for was in before {
        if was.version.as_ref().is_none_or(|given| given.digest != version.digest) {
            continue;
        }
        let now = after.iter().find(|now| now.supplier == was.supplier && now.line == was.line);
        let replacement = Replacement::new(now.cloned().unwrap_or(Supply { version: None, ..was }));
        if !replacements.contains(&replacement) {
            replacements.push(replacement);
        }
    }
    replacements
}

/// A trial names its own version, so moving a channel does not take that from its sessions.
pub fn warn_of_trials(inventory: &Inventory, sets: &[Set], promoted: &Version) {
    for Supply { supplier, version, .. } in inventory.supplies(sets, promoted.name.as_str()) {
        if let (Supplier::Trial { .. }, Some(tried)) = (&supplier, version)
            && tried.origin == promoted.origin
            && tried.digest != promoted.digest
        {
            terminal::warn(format_args!("{supplier} still gives {} to its share", tried.label));
        }
    }
}
