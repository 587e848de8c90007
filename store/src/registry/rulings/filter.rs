//! Chooses decisions by their time, their version and what they say.

use lockmount_skill::{Digest, State};
use rusqlite::named_params;
use serde_json::json;

use super::read_decision;
use crate::{Decision, Result, Store};

/// What a decision does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecisionKind {
    /// It gives a version this state.
    State(State),
    /// It moves a channel.
    Promotion,
    /// It is a step of a rollout.
    Rollout,
    /// It records a change of a set.
    Set,
    /// It records a change of the fleet's policy.
    Policy,
    /// It records an erasure.
    Purge,
}

/// Which decisions are wanted. A decision must fit every part that is given.
#[derive(Clone, Debug, Default)]
pub struct DecisionFilter {
    /// The first moment at which it may have been made.
    pub since: Option<jiff::Timestamp>,
    /// The first moment that is too late.
    pub until: Option<jiff::Timestamp>,
    /// The digests of which it must be about one.
    pub digests: Option<Vec<Digest>>,
    /// The kinds of which it must be one. If there are none, any will do.
    pub kinds: Vec<DecisionKind>,
}

impl Store {
    /// Lists the decisions that `filter` takes, oldest first.
    pub fn decisions_where(&self, filter: &DecisionFilter) -> Result<Vec<Decision>> {
        // With `min`, SQLite takes the name and the label from the row that has the lowest id.
        let mut query = self.registry.rulings().db.prepare(
            "SELECT d.*, name, label, min(s.id)
             FROM decision d LEFT JOIN sighting s
                 ON s.digest = d.digest AND s.origin = coalesce(d.origin, d.rollout ->> 'origin', s.origin)
             WHERE (:since IS NULL OR d.time >= :since) AND (:until IS NULL OR d.time < :until)
               AND (:digests IS NULL OR d.digest IN (SELECT value FROM json_each(:digests)))
               AND (:kinds = '[]' OR CASE
                       WHEN d.about LIKE 'set:%' THEN 'set'
                       WHEN d.about IS NOT NULL THEN d.about
                       WHEN d.channel IS NOT NULL THEN 'promotion'
                       ELSE d.state
                   END IN (SELECT value FROM json_each(:kinds)))
             GROUP BY d.id ORDER BY d.id",
        )?;
        let as_stored = |time: jiff::Timestamp| format!("{time:.3}");
        let kinds = filter.kinds.iter().map(|kind| match kind {
            DecisionKind::State(state) => state.to_string(),
            DecisionKind::Promotion => "promotion".into(),
            DecisionKind::Rollout => "rollout".into(),
            DecisionKind::Set => "set".into(),
            DecisionKind::Policy => "policy".into(),
            DecisionKind::Purge => "purge".into(),
        });
        let values = named_params! {
            ":since": filter.since.map(as_stored),
            ":until": filter.until.map(as_stored),
            ":digests": filter.digests.as_ref().map(|digests| json!(digests).to_string()),
            ":kinds": json!(kinds.collect::<Vec<_>>()).to_string(),
        };
        Ok(query.query_map(values, read_decision)?.collect::<Result<_, _>>()?)
    }
}
