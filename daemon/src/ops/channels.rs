//! Moves a channel to a version, and catches a channel's name that is mistyped.

use std::collections::BTreeSet;

use lockmount_lockfile::{Entry, Inventory, Set, expand_among};
use lockmount_skill::{Digest, SkillName};
use lockmount_store::rollout::{Rollout, RolloutState};
use lockmount_store::{Store, Version};
use serde::Serialize;

use super::decisions::is_still_allowed;
use super::propagate::{Change, propagate};
use super::select::Lookup;
use super::{remotes, supply};
use crate::error::{Error, Result};
use crate::home::{Context, sets};

/// The length from which a name can have two slips, and still be taken for a typo.
const MIN_CHARS_FOR_TWO_SLIPS: usize = 8;

/// The name of a channel, such as `stable`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Channel(String);

impl Channel {
    /// Returns the name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::str::FromStr for Channel {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
            return Err(Error::invalid("a channel is made of letters, digits, `-`, `_` and `.`"));
        }
        Ok(Self(name.into()))
    }
}

/// A channel that has been moved.
#[derive(Clone, Debug, Serialize)]
pub struct Promoted {
    /// The skill's name.
    pub name: SkillName,
    /// The label of the version that the channel now gives.
    pub label: String,
    /// That version's digest.
    pub digest: Digest,
    /// The channel.
    pub channel: Channel,
    /// The label of the version that the channel gave before, if it gave one.
    pub was: Option<String>,
    /// The sets with an entry that follows this channel of the skill.
    pub sets: Vec<String>,
    /// Whether nothing was changed.
    pub dry_run: bool,
}

/// What [`promote`] has done.
#[derive(Clone, Debug)]
pub struct Promotions {
    /// Each skill's move, in the order in which they were named.
    pub promoted: Vec<Promoted>,
    /// Whether every remote has the promotions, and the versions are still allowed.
    pub is_complete: bool,
}

/// Which channel to move, and where to.
#[derive(Clone, Debug)]
pub struct Promote {
    /// The versions: each a name or an origin, with an optional pin.
    pub skills: Vec<String>,
    /// The channel.
    pub channel: Channel,
    /// Why, for the record.
    pub reason: String,
    /// Whether the channel is meant to be a new one, however like another its name is.
    pub is_new: bool,
    /// Whether only to say what would move.
    pub dry_run: bool,
}

/// Moves a channel of each skill to a version, or of none unless all those versions are allowed.
#[tracing::instrument(level = "debug", skip_all, fields(skills = ?request.skills))]
pub fn promote(cx: &Context, request: &Promote) -> Result<Promotions> {
    let channel = request.channel.as_str();
    remotes::catch_up_on(cx, &request.skills, remotes::NamedFor::Promotion);
    let store = cx.home.store_for_decisions()?;
    let lookup = Lookup::of(&store)?;
    let versions = chosen_versions(&lookup, &request.skills)?;
    let sets = sets::all_readable(cx)?;
    let known = known_channels(&store, &sets)?;
    let is_known = known.contains(channel);
    if !is_known
        && !request.is_new
        && let Some(meant) = known.iter().find(|known| is_typo_of(channel, known))
    {
        return Err(Error::not_found(format!("there is no channel `{channel}`"))
            .with_hint(format!("did you mean `{meant}`? --new starts a channel of this name")));
    }
    // With many skills, a forgotten channel would make a channel of the last skill's name.
    let is_skill = lookup.versions.iter().any(|version| version.name.as_str() == channel);
    if !is_known && !request.is_new && is_skill {
        return Err(Error::invalid(format!("`{channel}` is a skill, and no channel"))
            .with_hint("the channel comes last; --new starts a channel of this name"));
    }
    note_rollouts(cx, &store, &versions, request)?;
    if !request.dry_run {
        store.promote_all(&versions, channel, cx.actor.as_str(), &request.reason)?;
    }
    if !is_known {
        cx.notices
            .note(format_args!("`{channel}` is a new channel, which no set here follows yet"));
    }
    let mut is_complete = true;
    if !request.dry_run {
        is_complete = propagate(cx, Change::Approved(&versions))?.is_complete;
        for version in &versions {
            is_complete &= is_still_allowed(cx, &store, version)?;
        }
    }
    let inventory = Inventory::of(&store)?;
    let mut promoted = Vec::new();
    for version in versions {
        supply::warn_of_trials(&inventory, &sets, &version, &cx.notices);
        let heads = lookup.inventory.channel_heads(&version.origin);
        let was = heads.iter().find(|head| head.channel == channel).and_then(|head| head.given);
        promoted.push(Promoted {
            was: was.map(|was| was.label.clone()),
            sets: followers(&sets, &version, channel),
            name: version.name,
            label: version.label,
            digest: version.digest,
            channel: request.channel.clone(),
            dry_run: request.dry_run,
        });
    }
    Ok(Promotions { promoted, is_complete })
}

/// Names the rollouts that the promotion is about to end, and warns of a version that one has rejected.
fn note_rollouts(
    cx: &Context,
    store: &Store,
    versions: &[Version],
    request: &Promote,
) -> Result<()> {
    let verb = if request.dry_run { "would end" } else { "ends" };
    let rollouts = store.rollouts()?;
    for version in versions {
        warn_if_rolled_back(cx, &rollouts, version);
        let is_replaced = |rollout: &&Rollout| {
            rollout.is_running()
                && rollout.plan.origin == version.origin
                && rollout.plan.channel == request.channel.as_str()
                && rollout.digest != version.digest
        };
        for Rollout { name, label, .. } in rollouts.iter().filter(is_replaced) {
            cx.notices.note(format_args!("this {verb} the rollout of {name}@{label}"));
        }
    }
    Ok(())
}

/// Warns if the last of a version's `rollouts` that came to a verdict has rolled it back.
pub(super) fn warn_if_rolled_back(cx: &Context, rollouts: &[Rollout], version: &Version) {
    let has_verdict = |rollout: &&Rollout| {
        rollout.digest == version.digest
            && matches!(rollout.state, RolloutState::Complete | RolloutState::RolledBack)
    };
    if let Some(Rollout { name, label, reason, state: RolloutState::RolledBack, .. }) =
        rollouts.iter().rfind(has_verdict)
    {
        cx.notices.warn(format_args!("{name}@{label} was rolled back before: {reason}"));
    }
}

/// Finds the versions that `asked` names, each once. All must be allowed, and of different skills.
fn chosen_versions(lookup: &Lookup, asked: &[String]) -> Result<Vec<Version>> {
    let mut versions: Vec<Version> = Vec::new();
    for skill in asked {
        let version = lookup.stored(skill)?;
        if !version.is_allowed() {
            let state = version.standing.state;
            return Err(lockmount_store::Error::NotAllowed { name: version.name, state }.into());
        }
        match versions.iter().find(|earlier| earlier.origin == version.origin) {
            None => versions.push(version),
            Some(earlier) if earlier.digest == version.digest => {}
            Some(Version { name, label, .. }) => {
                let message = format!("{name} is named at both {label} and {}", version.label);
                return Err(Error::invalid(message).with_hint("a channel points at one version"));
            }
        }
    }
    Ok(versions)
}

/// Names the sets that follow a channel of a version's skill, themselves or through an include.
pub(super) fn followers(sets: &[Set], version: &Version, channel: &str) -> Vec<String> {
    let is_follower = |entry: &Entry| {
        entry.channel.as_deref() == Some(channel)
            && (entry.skill == version.name.as_str() || version.origin.is_spelled(&entry.skill))
    };
    let has_follower = |set: &Set| set.entries.iter().any(is_follower);
    let follows = |set: &&Set| {
        has_follower(set)
            || !set.includes.is_empty()
                && expand_among(set, sets).is_ok_and(|family| family.iter().any(has_follower))
    };
    sets.iter().filter(follows).map(|set| set.name.clone()).collect()
}

/// Lists the channels that any skill was promoted to, and those that a set follows.
fn known_channels(store: &Store, sets: &[Set]) -> Result<BTreeSet<String>> {
    let promoted = store.promotions()?.into_iter().map(|promotion| promotion.channel);
    let entries = sets.iter().flat_map(|set| &set.entries);
    Ok(promoted.chain(entries.filter_map(|entry| entry.channel.clone())).collect())
}

/// Returns whether `typed` is most likely a slip for `known`. Names that differ only in their digits
/// or in their last part, such as `ring1` and `ring2` or `stable-eu` and `stable-us`, are siblings.
fn is_typo_of(typed: &str, known: &str) -> bool {
    let typed = typed.to_lowercase();
    let known = known.to_lowercase();
    if typed == known {
        return true;
    }
    if family(&typed) == family(&known) {
        return false;
    }
    let max_slips = if known.chars().count() < MIN_CHARS_FOR_TWO_SLIPS { 1 } else { 2 };
    strsim::damerau_levenshtein(&typed, &known) <= max_slips
}

/// Returns a channel's name without its number, or without a last part of one or two characters.
fn family(name: &str) -> &str {
    match name.rsplit_once(['-', '_', '.']) {
        Some((family, last)) if matches!(last.len(), 1 | 2) => family,
        Some(_) | None => name.trim_end_matches(|character: char| character.is_ascii_digit()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_a_typo_and_a_sibling_is_not() {
        for (typed, known, is_typo) in [
            ("stabel", "stable", true),
            ("Stable", "stable", true),
            ("stabl", "stable", true),
            ("prodcuton", "production", true),
            ("stabel-eu", "stable-eu", true),
            ("staging", "stable", false),
            ("unstable", "stable", false),
            ("test", "next", false),
            ("ring2", "ring1", false),
            ("stable-us", "stable-eu", false),
        ] {
            assert_eq!(is_typo_of(typed, known), is_typo, "{typed} for {known}");
        }
    }
}
