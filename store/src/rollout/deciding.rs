//! Records the steps of rollouts.
//!
//! Each function reads and writes in one transaction, so two processes that step at once take one step.

use lockmount_skill::{Digest, Origin, State};

use super::{Plan, Rollout, RolloutState, Step, StepKind, ending_by_promotion};
use crate::ruling::{Basis, Ruling, random_id};
use crate::{About, Error, Result, Store, Timestamp, Version};

/// How many hex digits a rollout's id has.
const ID_DIGITS: usize = 12;

impl Store {
    /// Lists every rollout, in the order of their starts.
    pub fn rollouts(&self) -> Result<Vec<Rollout>> {
        self.registry.rollouts().all()
    }

    /// Offers an allowed version to the first of `stages`. Its skill must have `channel` already. A
    /// rollout that runs on that channel is aborted.
    pub fn start_rollout(
        &self,
        version: &Version,
        channel: &str,
        stages: &[u8],
        actor: &str,
        reason: &str,
    ) -> Result<Plan> {
        let Version { name, origin, digest, .. } = version;
        self.registry.write(|| {
            self.allowing(version)?;
            let promotion = self.registry.rulings().last_promotion(origin, channel)?;
            let (Some(promotion), Some(&share)) = (promotion, stages.first()) else {
                return Err(Error::NoChannel { name: name.clone(), channel: channel.into() });
            };
            if let Some(earlier) = self.running_rollout(origin, channel)? {
                let why = format!("a rollout of {} took its place", version.label);
                self.enter_last_step(&earlier, StepKind::Aborted, actor, &why)?;
            }
            self.registry.versions().claim_label(digest, origin)?;
            let plan = Plan {
                id: format!("rollout-{}", &random_id()?[..ID_DIGITS]),
                origin: origin.clone(),
                channel: channel.into(),
                follows: promotion.id,
                usual: promotion.digest,
                stages: stages.to_vec(),
            };
            let step = Step { plan: plan.clone(), step: StepKind::Started, share };
            let mut ruling = self.step_ruling(*digest, step, actor, reason)?;
            // A yank that has been lifted must not end this rollout, whatever its maker's clock said.
            let revocations = self.registry.rollouts().revocations(digest)?;
            let latest = revocations.last().map(|revocation| revocation.time.next());
            ruling.time = ruling.time.max(latest.unwrap_or_default());
            self.registry.rulings().enter(&ruling)?;
            Ok(plan)
        })
    }

    /// Takes a rollout to its next stage, or after the last promotes its `version`.
    ///
    /// Returns false, and does nothing, if the rollout has changed since it was read.
    pub fn advance_rollout(
        &self,
        rollout: &Rollout,
        version: &Version,
        actor: &str,
        reason: &str,
    ) -> Result<bool> {
        let Plan { origin, channel, .. } = &rollout.plan;
        self.registry.write(|| {
            let running = self.running_rollout(origin, channel)?;
            if running.is_none_or(|now| now.plan != rollout.plan || now.share != rollout.share) {
                return Ok(false);
            }
            self.allowing(version)?;
            let Some(share) = rollout.next_share() else {
                let time = self.enter_last_step(rollout, StepKind::Completed, actor, reason)?;
                self.enter_promotion(version, channel, actor, reason, Some(time))?;
                return Ok(true);
            };
            let step = Step { plan: rollout.plan.clone(), step: StepKind::Advanced, share };
            let ruling = self.step_ruling(rollout.digest, step, actor, reason)?;
            self.registry.rulings().enter(&ruling)?;
            Ok(true)
        })
    }

    /// Stops a rollout with a step of this `kind`. One that is complete is stopped only while it [has
    /// its own promotion](Rollout::has_own_promotion). Returns false if it is too late.
    pub fn stop_rollout(
        &self,
        rollout: &Rollout,
        kind: StepKind,
        actor: &str,
        reason: &str,
    ) -> Result<bool> {
        self.registry.write(|| {
            let now = self.rollouts()?.into_iter().find(|now| now.plan == rollout.plan);
            let can_stop = |now: &Rollout| {
                now.is_running() || (now.state == RolloutState::Complete && now.has_own_promotion)
            };
            let Some(now) = now.filter(can_stop) else { return Ok(false) };
            self.enter_last_step(&now, kind, actor, reason)?;
            Ok(true)
        })
    }

    /// Gives a rollout that [lacks its last step](Rollout::lacks_last_step) that step.
    pub fn close_rollout(&self, rollout: &Rollout, actor: &str) -> Result<()> {
        let is_complete = rollout.state == RolloutState::Complete;
        let kind = if is_complete { StepKind::Completed } else { StepKind::Aborted };
        self.registry.write(|| self.enter_last_step(rollout, kind, actor, &rollout.reason))?;
        Ok(())
    }

    /// Ends the rollout that runs on a channel, if any, because `version` is about to be promoted to it.
    /// Returns the time of that step.
    pub(crate) fn end_rollout_for(
        &self,
        version: &Version,
        channel: &str,
        actor: &str,
    ) -> Result<Option<Timestamp>> {
        let Some(rollout) = self.running_rollout(&version.origin, channel)? else {
            return Ok(None);
        };
        let (kind, reason) = ending_by_promotion(rollout.digest == version.digest);
        self.enter_last_step(&rollout, kind, actor, reason).map(Some)
    }

    fn running_rollout(&self, origin: &Origin, channel: &str) -> Result<Option<Rollout>> {
        let Some(promotion) = self.registry.rulings().last_promotion(origin, channel)? else {
            return Ok(None);
        };
        let mut running = self.registry.rollouts().running_on(&[&promotion.id], false)?;
        running.retain(|rollout| rollout.plan.origin == *origin && rollout.plan.channel == channel);
        Ok(running.pop())
    }

    /// Enters the step that ends a rollout, and returns its time.
    fn enter_last_step(
        &self,
        rollout: &Rollout,
        kind: StepKind,
        actor: &str,
        reason: &str,
    ) -> Result<Timestamp> {
        let share = if kind == StepKind::Completed { super::EVERYONE } else { rollout.share };
        let step = Step { plan: rollout.plan.clone(), step: kind, share };
        let ruling = self.step_ruling(rollout.digest, step, actor, reason)?;
        self.registry.rulings().enter(&ruling)?;
        Ok(ruling.time)
    }

    /// Makes the ruling of a step. It comes after all that the channel has had, even if another
    /// publisher's clock is ahead.
    fn step_ruling(&self, digest: Digest, step: Step, actor: &str, reason: &str) -> Result<Ruling> {
        let state = self.state(&digest)?.unwrap_or(State::Allowed);
        let ruling = self.ruling(digest, state, Basis::Operator, actor, reason)?;
        let last = self.registry.rollouts().last_change(&step.plan.follows)?;
        Ok(Ruling {
            time: ruling.time.max(last.map(Timestamp::next).unwrap_or_default()),
            about: Some(About::Rollout),
            rollout: Some(step),
            ..ruling
        })
    }
}
