//! Starts a rollout, once it is clear that its version could be promoted.

use std::str::FromStr;

use lockmount_lockfile::Inventory;
use lockmount_skill::{Selector, nearest};
use lockmount_store::rollout::EVERYONE;
use lockmount_store::{Promotion, Store, Version};

use super::status::after_decision;
use super::{Roles, Rollouts, title};
use crate::error::{Error, Result};
use crate::home::{Context, sets};
use crate::ops::channels::{Channel, followers, warn_if_rolled_back};
use crate::ops::decisions::is_still_allowed;
use crate::ops::propagate::{Change, propagate};
use crate::ops::remotes::{self, Offer, harmful};
use crate::ops::select::Lookup;
use crate::text::some_of;

/// The rising shares of a rollout's stages, in percent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stages(Vec<u8>);

impl Stages {
    /// Returns the shares.
    pub fn shares(&self) -> &[u8] {
        &self.0
    }
}

impl Default for Stages {
    fn default() -> Self {
        Self(vec![5, 25, EVERYONE])
    }
}

impl FromStr for Stages {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut shares = Vec::new();
        for stage in text.split(',').map(str::trim) {
            let share = stage.trim_end_matches('%').trim_end().parse().ok();
            let Some(share) = share.filter(|share| (1..=EVERYONE).contains(share)) else {
                return Err(Error::invalid(format!(
                    "`{stage}` is no whole percentage from 1 to 100"
                )));
            };
            if shares.last().is_some_and(|last| *last >= share) {
                return Err(Error::invalid(
                    "each stage needs a larger share than the one before it",
                ));
            }
            shares.push(share);
        }
        Ok(Self(shares))
    }
}

/// What to roll out, and to whom.
#[derive(Clone, Debug)]
pub struct Start {
    /// The version: a name or an origin, with an optional pin.
    pub skill: String,
    /// The channel whose sessions take part.
    pub channel: Channel,
    /// The stages.
    pub stages: Stages,
    /// Why, for the record.
    pub reason: String,
}

/// Offers a version to the first stage's share of a channel's sessions.
#[tracing::instrument(level = "debug", name = "start_rollout", skip_all, fields(skill = request.skill))]
pub fn start(cx: &Context, request: &Start) -> Result<Rollouts> {
    let channel = request.channel.as_str();
    let name = Selector::parse(&request.skill, |_| false).skill;
    remotes::pull_first(cx);
    remotes::catch_up(cx, &[name], remotes::NamedFor::Promotion);
    let store = cx.home.store()?;
    let lookup = Lookup::of(&store)?;
    let version = lookup.stored(&request.skill)?;
    Roles::of(&store)?.ensure_may_steer(&version.origin, version.name.as_str())?;
    ensure_can_start(&store, &lookup.inventory, &version, channel)?;
    ensure_sets_still_work(cx, &store, &version, channel)?;
    warn_of_doubts(cx, &store, &version, request)?;

    let stages = request.stages.shares();
    let plan =
        store.start_rollout(&version, channel, stages, cx.actor.as_str(), &request.reason)?;
    let mut is_complete =
        propagate(cx, Change::Approved(std::slice::from_ref(&version)))?.is_complete;
    is_complete &= is_still_allowed(cx, &store, &version)?;
    let mut started = store.rollouts()?;
    started.retain(|rollout| rollout.plan == plan);
    Ok(Rollouts { statuses: after_decision(cx, &store, &started)?, is_complete })
}

fn ensure_can_start(
    store: &Store,
    inventory: &Inventory,
    version: &Version,
    channel: &str,
) -> Result<()> {
    let Version { name, label, origin, standing, .. } = version;
    if !version.is_allowed() {
        let message = format!(
            "{name}@{label} is {}, and so no session may have it",
            standing.state.explained()
        );
        return Err(Error::invalid(message).with_hint("`lockmount allow` it first"));
    }
    if version.history.head_order.is_none() {
        return Err(Error::invalid(format!(
            "{name}@{label} was given to sessions, but never added"
        ))
        .with_hint("`lockmount add` its folder first"));
    }
    let heads = inventory.channel_heads(origin);
    let Some(head) = heads.iter().find(|head| head.channel == channel) else {
        let hint = match nearest(channel, heads.iter().map(|head| head.channel)) {
            Some(meant) => format!("did you mean --channel {meant}?"),
            None => format!(
                "a rollout compares a version with the channel's; `lockmount promote {name}@LABEL {channel}` gives it one"
            ),
        };
        return Err(Error::not_found(format!("{name} has no channel `{channel}`")).with_hint(hint));
    };
    let Some(given) = head.given else {
        let message = format!("{channel} has no allowed version of {name} to compare {label} with");
        return Err(Error::conflict(message)
            .with_hint(format!("`lockmount promote {name}@{label} {channel}` gives it to all")));
    };
    if given.digest == version.digest {
        return Err(Error::conflict(format!("{channel} gives {name}@{label} already"))
            .with_hint(format!("`lockmount add` the new version, or name it as {name}@LABEL")));
    }
    let mut rollouts = store.rollouts()?;
    rollouts.retain(|rollout| rollout.plan.origin == *origin && rollout.plan.channel == channel);
    if let Some(running) = rollouts.iter().find(|rollout| rollout.is_running()) {
        let message = format!("{} is being rolled out, at {}%", title(running), running.share);
        return Err(Error::conflict(message)
            .with_hint(format!("wait for it to end, or `lockmount rollout abort {name}`")));
    }
    Ok(())
}

/// Refuses a version that would stop the sessions of one of the home's sets. Such sessions never
/// reach the log, so no guard would see them.
pub(in crate::ops) fn ensure_sets_still_work(
    cx: &Context,
    store: &Store,
    version: &Version,
    channel: &str,
) -> Result<()> {
    let before = Offer::of_home(&cx.home, store)?;
    let mut after = before.clone();
    after.promotions.push(Promotion {
        origin: version.origin.clone(),
        channel: channel.into(),
        digest: version.digest,
        canary: None,
    });
    match harmful(&before, &after).into_values().next() {
        Some(cause) => Err(Error::conflict(format!(
            "sessions that got {}@{} would fail: {cause}",
            version.name, version.label
        ))),
        None => Ok(()),
    }
}

/// Warns of what makes a rollout say less than its user may expect.
fn warn_of_doubts(cx: &Context, store: &Store, version: &Version, request: &Start) -> Result<()> {
    let Version { name, label, .. } = version;
    let channel = request.channel.as_str();
    let all_sets = sets::all_readable(cx)?;
    if followers(&all_sets, version, channel).is_empty() {
        cx.notices.warn(format_args!(
            "no set here follows {channel} of {name}; only sessions of an entry with `channel: {channel}` take part"
        ));
    }
    let mut with_trials = all_sets;
    for set in &mut with_trials {
        set.entries.retain(|entry| entry.trial.is_some());
    }
    let in_trials = followers(&with_trials, version, channel);
    if !in_trials.is_empty() {
        cx.notices.warn(format_args!(
            "the sessions of {} take no part, since {name} is in a trial there",
            some_of(&in_trials)
        ));
    }
    if version.standing.is_provisional {
        cx.notices.warn(format_args!(
            "sessions of a production set take no part until a person allows {name}@{label}"
        ));
    }
    if request.stages.shares() == [EVERYONE] {
        cx.notices.warn("with one stage of 100%, no session is left to compare with");
    }
    warn_if_rolled_back(cx, &store.rollouts()?, version);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stages_are_rising_whole_percentages() {
        assert_eq!("5, 25 %,100%".parse::<Stages>().unwrap(), Stages::default());
        for wrong in ["", "0,100", "5,5", "25,5", "5,101", "0.5", "5,,100", "-1", "300"] {
            assert!(wrong.parse::<Stages>().is_err(), "{wrong}");
        }
    }
}
