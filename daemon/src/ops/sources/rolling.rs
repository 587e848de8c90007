//! Starts a rollout for each merged version whose evals have passed.

use std::collections::HashSet;

use lockmount_intake::sources::{Change, Synced};
use lockmount_lockfile::Inventory;
use lockmount_skill::{Origin, SkillName};
use lockmount_store::rollout::{Rollout, StepKind};
use lockmount_store::{Store, Version, evaluated};
use serde::Serialize;

use super::following::Moved;
use crate::error::Result;
use crate::home::Context;
use crate::ops::rollouts::{Stages, ensure_sets_still_work};

/// A merged version that a channel's rule has not rolled out.
#[derive(Clone, Debug, Serialize)]
pub struct Unstarted {
    /// The skill's name.
    pub name: SkillName,
    /// The version's label.
    pub label: String,
    /// The channel.
    pub channel: String,
    /// Why it has no rollout.
    pub why: String,
}

/// What a sync has done on the channels that move by rollouts.
#[derive(Debug, Default, Serialize)]
pub struct Rolled {
    /// The rollouts that it has started.
    pub started: Vec<Moved>,
    /// The rollouts that it has aborted, because a merge has taken their versions back.
    pub aborted: Vec<Moved>,
    /// The versions that wait.
    pub waiting: Vec<Unstarted>,
}

/// Says why a version's signed eval results do not count as a pass, if they do not.
pub(super) fn lack_of_pass(store: &Store, version: &Version) -> Result<Option<String>> {
    let results = evaluated::of(store, &version.digest, &version.origin)?;
    if results.is_empty() {
        return Ok(Some("it has no signed eval results".into()));
    }
    let unpassed = results.iter().find(|result| result.verdict != "pass");
    Ok(unpassed.map(|result| {
        format!(
            "its {} evals on {} have the verdict `{}`",
            result.kind, result.agent, result.verdict
        )
    }))
}

/// Starts a rollout on `channel` for each allowed head of a sync that the channel has not had.
///
/// A version whose rollout was stopped gets another only if a merge changes the skill back to it. The
/// skills that are `kept_back` are not published, and so get none.
pub(super) fn roll_out(
    cx: &Context,
    synced: &Synced,
    channel: &str,
    kept_back: &HashSet<&Origin>,
    rolled: &mut Rolled,
) -> Result<()> {
    let store = cx.home.store()?;
    let actor = cx.actor.as_str();
    let inventory = Inventory::of(&store)?;
    let mut rollouts = store.rollouts()?;
    rollouts.retain(|rollout| rollout.plan.channel == channel);
    let promotions = store.promotions()?.into_iter().filter(|moved| moved.channel == channel);
    let tried = rollouts.iter().map(|rollout| rollout.digest);
    let had: HashSet<_> = promotions.map(|moved| moved.digest).chain(tried).collect();
    rollouts.retain(Rollout::is_running);

    for (change, version) in &synced.skills {
        let heads = inventory.channel_heads(&version.origin);
        let given = heads.iter().find(|head| head.channel == channel).and_then(|head| head.given);
        let is_given = given.is_some_and(|given| given.digest == version.digest);
        let running = rollouts.iter().find(|rollout| rollout.plan.origin == version.origin);
        let is_taken_back = *change == Change::Removed || (*change == Change::Changed && is_given);
        if is_taken_back && let Some(rollout) = running {
            let reason = format!("it was taken back in {}", synced.commit);
            if store.stop_rollout(rollout, StepKind::Aborted, actor, &reason)? {
                rolled
                    .aborted
                    .push(Moved { label: rollout.label.clone(), ..Moved::to(version, channel) });
            }
        }

        let is_new = *change == Change::Changed || !had.contains(&version.digest);
        let is_offered =
            is_given || running.is_some_and(|rollout| rollout.digest == version.digest);
        let is_ready = version.is_allowed() && !kept_back.contains(&version.origin);
        if !is_new || is_offered || is_taken_back || !is_ready {
            continue;
        }
        match obstacle(cx, &store, version, channel, given.is_some())? {
            Some(why) => {
                let (name, label) = (version.name.clone(), version.label.clone());
                rolled.waiting.push(Unstarted { name, label, channel: channel.into(), why });
            }
            None => {
                let reason = format!("merged in {}, and its evals have passed", synced.commit);
                store.start_rollout(
                    version,
                    channel,
                    Stages::default().shares(),
                    actor,
                    &reason,
                )?;
                rolled.started.push(Moved::to(version, channel));
            }
        }
    }
    Ok(())
}

/// Says why a version cannot be rolled out, if it cannot.
fn obstacle(
    cx: &Context,
    store: &Store,
    version: &Version,
    channel: &str,
    has_usual: bool,
) -> Result<Option<String>> {
    if let Some(lack) = lack_of_pass(store, version)? {
        return Ok(Some(lack));
    }
    if !has_usual {
        return Ok(Some("the channel has no allowed version to compare it with".into()));
    }
    Ok(ensure_sets_still_work(cx, store, version, channel).err().map(|error| error.to_string()))
}
