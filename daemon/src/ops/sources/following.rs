//! Moves the channels that follow a repository's branch.

use std::collections::HashMap;

use lockmount_intake::fleet_file::MovedBy;
use lockmount_intake::sources::{Change, Synced};
use lockmount_skill::{Origin, SkillName};
use lockmount_store::remote::Index;
use lockmount_store::{Store, Version};
use serde::Serialize;

use super::rolling::lack_of_pass;
use crate::error::Result;

/// A channel that a merge has moved.
#[derive(Clone, Debug, Serialize)]
pub struct Moved {
    /// The skill's name.
    pub name: SkillName,
    /// Its origin.
    pub origin: Origin,
    /// The label of the version that the channel now gives.
    pub label: String,
    /// The channel.
    pub channel: String,
}

impl Moved {
    pub(super) fn to(version: &Version, channel: &str) -> Self {
        Self {
            name: version.name.clone(),
            origin: version.origin.clone(),
            label: version.label.clone(),
            channel: channel.into(),
        }
    }
}

/// Moves `channel` to each allowed head of a sync. A version that the channel was rolled back from
/// gets it again only if a merge changes the skill back to that version.
///
/// If the channel moves by rollouts, it moves here only to a skill's first version whose evals have
/// passed, since that has nothing to be compared with.
pub(super) fn follow(
    store: &Store,
    synced: &Synced,
    channel: &str,
    moved_by: MovedBy,
    actor: &str,
) -> Result<Vec<Moved>> {
    let mut promotions = store.promotions()?;
    promotions.retain(|promotion| promotion.channel == channel);
    let current: HashMap<_, _> =
        promotions.iter().map(|promotion| (&promotion.origin, promotion.digest)).collect();
    // By digest, so that a rollback also holds when the skill's folder moves.
    let last_origins: HashMap<_, _> =
        promotions.iter().map(|promotion| (promotion.digest, &promotion.origin)).collect();
    let reason = format!("merged in {}", synced.commit);
    let mut moved = Vec::new();
    for (change, version) in &synced.skills {
        let is_current_at = |origin| current.get(origin) == Some(&version.digest);
        let was_left =
            last_origins.get(&version.digest).is_some_and(|origin| !is_current_at(*origin));
        let is_due = match change {
            Change::Changed => true,
            Change::Added | Change::Unchanged => !was_left,
            Change::Removed => false,
        };
        if !is_due || !version.is_allowed() || is_current_at(&version.origin) {
            continue;
        }
        let is_first = !current.contains_key(&version.origin);
        if moved_by == MovedBy::Merge || (is_first && lack_of_pass(store, version)?.is_none()) {
            store.promote(version, channel, actor, &reason)?;
            moved.push(Moved::to(version, channel));
        }
    }
    Ok(moved)
}

/// Puts the heads and the channels that a sync has `moved` back where `index` has them, since another
/// commit was published first. Otherwise the home's next push would let the older commit win.
pub(super) fn take_back(
    store: &Store,
    synced: &Synced,
    moved: &[Moved],
    index: &Index,
    actor: &str,
) -> Result<()> {
    let published = index.as_listed(&store.versions()?);
    let at = |origin: &Origin| {
        published.iter().filter(|version| version.origin == *origin).collect::<Vec<_>>()
    };
    for (_, version) in synced.skills.iter().filter(|(change, _)| *change != Change::Unchanged) {
        match at(&version.origin).into_iter().max_by_key(|version| version.history.head_order) {
            Some(head) => store.make_head(head)?,
            None => store.sources().mark_removed(std::slice::from_ref(&version.origin))?,
        }
    }
    let promotions = index.promotions();
    let reason = format!("{} was overtaken by another commit", synced.commit);
    for Moved { origin, channel, label, .. } in moved {
        let last =
            promotions.iter().rfind(|last| last.origin == *origin && last.channel == *channel);
        let given =
            last.and_then(|last| at(origin).into_iter().find(|own| own.digest == last.digest));
        if let Some(version) = given.filter(|given| given.is_allowed() && given.label != *label) {
            store.promote(version, channel, actor, &reason)?;
        }
    }
    Ok(())
}
