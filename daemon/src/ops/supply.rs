//! What a decision means for the sets, trials and channels that choose versions for sessions.

use lockmount_lockfile::{Inventory, Reach, Set, Supplier, Supply};
use lockmount_skill::{Digest, State};
use lockmount_store::Version;
use serde::Serialize;

use crate::error::{Choice, Error, ErrorKind, Result};
use crate::notice::Notices;

/// Refuses `head` as the meaning of a bare name, if something gives another version of that skill.
pub(super) fn ensure_only_version(
    inventory: &Inventory,
    sets: &[Set],
    head: &Version,
) -> Result<()> {
    let name = head.name.as_str();
    let mut given = vec![(head.clone(), vec!["the head".to_owned()])];
    for Supply { supplier, version, .. } in inventory.only_skill(name).supplies(sets, name) {
        let Some(version) = version.filter(|version| version.origin == head.origin) else {
            continue;
        };
        match given.iter_mut().find(|(known, _)| known.digest == version.digest) {
            Some((_, suppliers)) => suppliers.push(supplier.to_string()),
            None => given.push((version, vec![supplier.to_string()])),
        }
    }
    if given.len() == 1 {
        return Ok(());
    }
    let choices = given.into_iter().map(|(version, suppliers)| Choice {
        name: format!("{}@{}", version.name, version.digest.short()),
        details: vec![version.label, suppliers.join(", ")],
    });
    let message =
        format!("`{}` is ambiguous: its head is not the only version that sessions get", head.name);
    Err(Error::new(ErrorKind::Ambiguous, message)
        .with_choices(choices.collect())
        .with_hint("name one as in the first column"))
}

/// What a set, a trial in a set, or a channel gives in the place of a revoked version.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Replacement {
    /// The set, unless this is about a channel.
    pub set: Option<String>,
    /// The id of a trial or a rollout, if this is about its treated sessions.
    pub trial: Option<String>,
    /// The channel, if this is about one.
    pub channel: Option<String>,
    /// The label of the version that is given now, or `None` if there is none left to give.
    pub label: Option<String>,
    /// That version's digest.
    pub digest: Option<Digest>,
}

impl From<Supply> for Replacement {
    fn from(Supply { supplier, version, .. }: Supply) -> Self {
        let (set, trial, channel) = match supplier {
            Supplier::Set(set) => (Some(set), None, None),
            Supplier::Trial { set, id } => (Some(set), Some(id), None),
            Supplier::Channel(channel) => (None, None, Some(channel)),
            Supplier::Rollout { channel, id } => (None, Some(id), Some(channel)),
        };
        let (label, digest) = version.map(|version| (version.label, version.digest)).unzip();
        Self { set, trial, channel, label, digest }
    }
}

/// Lists what takes the place of `version`, once it is in `state` with all the `others`.
pub(super) fn replacements(
    inventory: &Inventory,
    sets: &[Set],
    version: &Version,
    others: &[Version],
    state: State,
) -> Vec<Replacement> {
    if state == State::Allowed {
        return Vec::new();
    }
    let name = version.name.as_str();
    let mut inventory = inventory.only_skill(name).supposing_allowed(version.digest);
    let before = inventory.supplies(sets, name);
    for revoked in others.iter().filter(|other| other.origin == version.origin).chain([version]) {
        inventory = inventory.supposing(revoked.digest, state);
    }
    let after = inventory.supplies(sets, name);
    let mut replacements = Vec::new();
    for was in before {
        if was.version.as_ref().is_none_or(|given| given.digest != version.digest) {
            continue;
        }
        let now = after.iter().find(|now| now.supplier == was.supplier && now.line == was.line);
        let replacement = now.cloned().unwrap_or(Supply { version: None, ..was }).into();
        if !replacements.contains(&replacement) {
            replacements.push(replacement);
        }
    }
    replacements
}

/// Warns of trials that give another version than `promoted`. A trial names its own version, so
/// moving a channel does not take that from its sessions.
pub(super) fn warn_of_trials(
    inventory: &Inventory,
    sets: &[Set],
    promoted: &Version,
    notices: &Notices,
) {
    let name = promoted.name.as_str();
    for Supply { supplier, version, .. } in inventory.only_skill(name).supplies(sets, name) {
        if let (Supplier::Trial { .. }, Some(tried)) = (&supplier, version)
            && tried.origin == promoted.origin
            && tried.digest != promoted.digest
        {
            notices.warn(format_args!("{supplier} still gives {} to its share", tried.label));
        }
    }
}

/// Names those of `sets` that give a version in some workspace, or that try it, once it is allowed.
pub(super) fn sets_giving(sets: &[Set], inventory: &Inventory, digest: Digest) -> Vec<String> {
    Reach::new(sets, inventory).sets_giving(digest)
}
