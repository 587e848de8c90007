//! Which of the decisions about a digest holds.
//!
//! Each decision names those that it overrules, which are the ones that were in force where it was
//! made. So two homes can pool theirs in any order, and no clock has a say. Where several are in
//! force, their makers did not know of each other, and the strictest holds.

use std::collections::HashSet;
use std::fmt;

use lockmount_skill::{Digest, Origin, Routes, State};
use serde::{Deserialize, Serialize};

use crate::rollout::Step;
use crate::{About, Result, Timestamp};

/// What a decision rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Basis {
    /// The version was only given to a session.
    Session,
    /// The checks of `import` or `source sync` decided.
    Rule,
    /// A person decided.
    Operator,
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A decision as it is stored and published. A [`crate::Decision`] is the form that people read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ruling {
    pub id: String,
    pub digest: Digest,
    pub state: State,
    pub basis: Basis,
    pub actor: String,
    /// The name of the host on which it was made. Earlier releases recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The id of the key of the home in which it was made. Earlier releases recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// What it records, if that is not a version's state. It then leaves every state as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about: Option<About>,
    /// The step, if it is about a rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Step>,
    pub reason: String,
    pub time: Timestamp,
    /// The skill and the channel of a promotion, which leaves the state as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<(Origin, String)>,
    #[serde(default, skip_serializing_if = "Routes::is_empty")]
    pub grants: Routes,
    /// The ids of the rulings that this one replaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrules: Vec<String>,
}

/// Returns 32 random hex digits.
pub(crate) fn random_id() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}

impl Ruling {
    /// Makes a ruling that is dated now, and overrules nothing. [`crate::Store::ruling`] also
    /// names the host and the key.
    pub fn new(
        digest: Digest,
        state: State,
        basis: Basis,
        actor: &str,
        reason: &str,
    ) -> Result<Self> {
        Ok(Self {
            id: random_id()?,
            digest,
            state,
            basis,
            actor: actor.into(),
            host: None,
            key: None,
            about: None,
            rollout: None,
            reason: reason.into(),
            time: Timestamp::now(),
            channel: None,
            grants: Routes::new(),
            overrules: Vec::new(),
        })
    }

    /// Returns whether it gives its digest a state, which a promotion or a record does not.
    pub fn gives_state(&self) -> bool {
        self.channel.is_none() && self.about.is_none()
    }

    /// Returns whether it is a hold, a block or a yank.
    pub fn is_revocation(&self) -> bool {
        self.gives_state() && self.state.is_revoked()
    }

    /// Returns the step of a rollout that it is, if it is one.
    pub fn step(&self) -> Option<&Step> {
        self.rollout.as_ref().filter(|_| self.about == Some(About::Rollout))
    }

    /// Returns whether it takes a version from sessions, so that it must wait for nothing.
    pub fn is_urgent(&self) -> bool {
        self.is_revocation() || self.step().is_some_and(|step| step.step.is_stop())
    }

    /// Returns the skill of which it gives a version to more sessions, by a channel or a rollout.
    pub fn widens(&self) -> Option<&Origin> {
        let by_step = self.step().filter(|step| !step.step.is_stop()).map(|step| &step.plan.origin);
        self.channel.as_ref().map(|(origin, _)| origin).or(by_step)
    }

    /// Ranks rulings that are in force together; the highest holds.
    ///
    /// `Candidate` ranks below an explicit `Allowed`, because it means only that nobody has reviewed
    /// the version yet. Between equal states, a person ranks above a rule.
    pub fn rank(&self) -> (u8, bool) {
        let strictness = match (self.state, self.basis) {
            (State::Allowed, Basis::Session) => 0,
            (State::Candidate, _) => 1,
            (State::Allowed, Basis::Rule | Basis::Operator) => 2,
            (State::Held, _) => 3,
            (State::Blocked, _) => 4,
            (State::Yanked, _) => 5,
        };
        (strictness, self.basis == Basis::Operator)
    }
}

/// Keeps those of a digest's `rulings` that no other overrules. The one that holds comes last.
pub(crate) fn in_force(mut rulings: Vec<Ruling>) -> Vec<Ruling> {
    let overruled: HashSet<String> =
        rulings.iter().flat_map(|ruling| ruling.overrules.clone()).collect();
    rulings.retain(|ruling| !overruled.contains(&ruling.id));
    rulings.sort_by_key(Ruling::rank);
    rulings
}

/// Adds to the rulings [`in_force`] the revocations among those of a fleet, whatever overrules them.
pub(crate) fn with_revocations(mut in_force: Vec<Ruling>, fleets: Vec<Ruling>) -> Vec<Ruling> {
    for ruling in fleets {
        if ruling.state.is_revoked() && !in_force.contains(&ruling) {
            in_force.push(ruling);
        }
    }
    in_force.sort_by_key(Ruling::rank);
    in_force
}

/// Returns the grants that hold: those on which all the highest of the rulings [`in_force`] agree.
pub(crate) fn agreed_grants(in_force: &[Ruling]) -> Routes {
    let Some(holding) = in_force.last() else { return Routes::new() };
    let mut grants = holding.grants.clone();
    for rival in in_force.iter().filter(|rival| rival.rank() == holding.rank()) {
        grants.retain(|route| rival.grants.contains(route));
    }
    grants
}
