//! Offers a version to a growing share of a channel's sessions, and stops if a guard shows harm.
//!
//! The store keeps the steps, the resolver draws each session's arm, and the log's analysis has the
//! guards. This module joins the three.

mod start;
mod status;
mod stepping;

use lockmount_skill::Origin;
use lockmount_store::rollout::{Rollout, RolloutState};
use lockmount_store::{OwnRole, Store};

pub(super) use self::start::ensure_sets_still_work;
pub use self::start::{Stages, Start, start};
pub use self::status::{Next, Status, status};
pub use self::stepping::{Verdict, abort, advance, step, watch};
use super::channels::Channel;
use super::select::Lookup;
use crate::error::{Error, ErrorKind, Result};
use crate::text::some_of;

/// Which rollouts a command is about.
#[derive(Clone, Debug, Default)]
pub struct Which {
    /// Only those of this skill: a name or an origin, with an optional pin.
    pub skill: Option<String>,
    /// Only those on this channel.
    pub channel: Option<Channel>,
}

/// What a command has done to some rollouts.
#[derive(Clone, Debug)]
pub struct Rollouts {
    /// How each stands now.
    pub statuses: Vec<Status>,
    /// Whether nothing failed, and every remote has the steps.
    pub is_complete: bool,
}

impl Which {
    /// Lists the rollouts that are meant, in the order of their starts.
    fn rollouts(&self, store: &Store) -> Result<Vec<Rollout>> {
        let mut rollouts = store.rollouts()?;
        if let Some(skill) = &self.skill {
            let versions = Lookup::of(store)?.all_known(store, Some(skill))?;
            rollouts.retain(|rollout| {
                let mut versions = versions.iter();
                versions
                    .any(|own| own.origin == rollout.plan.origin && own.digest == rollout.digest)
            });
        }
        if let Some(channel) = &self.channel {
            rollouts.retain(|rollout| rollout.plan.channel == channel.as_str());
        }
        Ok(rollouts)
    }

    /// Lists those of them that are worth showing: all those of a named skill, and else the recent ones.
    fn shown(&self, store: &Store) -> Result<Vec<Rollout>> {
        let mut rollouts = self.rollouts(store)?;
        rollouts.retain(|rollout| self.skill.is_some() || status::is_recent(rollout));
        Ok(rollouts)
    }

    /// Returns the one running rollout that is meant.
    fn only_running(&self, store: &Store) -> Result<Rollout> {
        let (mut running, ended): (Vec<_>, Vec<_>) =
            self.rollouts(store)?.into_iter().partition(Rollout::is_running);
        if running.len() > 1 {
            let message =
                format!("several rollouts are running: {}", some_of(running.iter().map(title)));
            return Err(Error::new(ErrorKind::Ambiguous, message)
                .with_hint("name the skill, and if need be its --channel"));
        }
        running.pop().ok_or_else(|| {
            let of_skill = self.skill.as_ref().map(|skill| format!(" of {skill}"));
            let error =
                Error::not_found(format!("no rollout{} is running", of_skill.unwrap_or_default()));
            match ended.last() {
                Some(last) if last.state == RolloutState::Complete => error.with_hint(format!(
                    "{} is complete; to go back, `lockmount promote` the version before it",
                    title(last)
                )),
                Some(last) => error.with_hint(format!("{} is {}", title(last), last.state)),
                None => error.with_hint("`lockmount rollout start SKILL` starts one"),
            }
        })
    }
}

/// Names a rollout in a message.
fn title(rollout: &Rollout) -> String {
    format!("{}@{} on {}", rollout.name, rollout.label, rollout.plan.channel)
}

/// The home's say at each of its remotes.
struct Roles(Vec<OwnRole>);

impl Roles {
    fn of(store: &Store) -> Result<Self> {
        Ok(Self(OwnRole::everywhere(store)?))
    }

    /// Returns whether a step for the skill at `origin` could leave this home, or need not.
    fn may_steer(&self, origin: &Origin) -> bool {
        self.0.is_empty() || self.0.iter().any(|role| role.may_publish(origin))
    }

    /// Refuses a step that would hold on one host of a fleet alone. Its sessions would then be
    /// counted at a share that the fleet does not have.
    fn ensure_may_steer(&self, origin: &Origin, name: &str) -> Result<()> {
        if self.may_steer(origin) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Denied, format!("this home's key may not publish {name}"))
            .with_hint(
                "run this in a publisher's home; a yank of the version also ends its rollout",
            ))
    }
}
