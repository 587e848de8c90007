//! What people decide: a version's state, a channel's version, and which repositories to trust.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rusqlite::{OptionalExtension, Row, TransactionBehavior, params};
use serde::Serialize;

use crate::registry::{Parsed, routes};
use crate::skill::Routes;
use crate::standing::{Basis, Ruling};
use crate::{Digest, Error, Origin, Result, SkillName, State, Store, Version};

/// One line of an append-only record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Decision {
    pub time: String,
    /// These two are `None` on a host that was told of the decision, and not sent the version.
    pub name: Option<SkillName>,
    pub label: Option<String>,
    pub digest: Digest,
    pub state: State,
    /// Set if this is a promotion.
    pub channel: Option<String>,
    pub actor: String,
    pub reason: String,
    /// What it lets an imported version do unasked.
    pub grants: Routes,
    /// The same in every home that has it.
    pub id: String,
    /// Whether it was made in another home.
    pub pulled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Promotion {
    pub origin: Origin,
    pub channel: String,
    pub digest: Digest,
}

impl Store {
    pub fn state(&self, digest: &Digest) -> Result<Option<State>> {
        let mut query =
            self.registry.0.prepare_cached("SELECT state FROM version WHERE digest = ?1")?;
        let state = query.query_row([digest.to_string()], |row| row.get(0)).optional()?;
        Ok(state.map(|Parsed(state)| state))
    }

    /// Every version that may not be served.
    pub fn withdrawn(&self) -> Result<Vec<(Digest, State)>> {
        let mut query = (self.registry.0)
            .prepare("SELECT digest, state FROM version WHERE state != 'allowed'")?;
        let pair =
            |row: &Row| row.try_into().map(|(Parsed(digest), Parsed(state))| (digest, state));
        Ok(query.query_map([], pair)?.collect::<Result<_, _>>()?)
    }

    /// `grants` take the place of any earlier ones.
    pub fn decide_granting(
        &mut self,
        digest: &Digest,
        state: State,
        grants: &Routes,
        actor: &str,
        reason: &str,
    ) -> Result<()> {
        self.state(digest)?.ok_or(Error::MissingVersion(*digest))?;
        let tx = self.registry.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        Ruling {
            grants: grants.clone(),
            ..Ruling::new(*digest, state, Basis::Operator, actor, reason)
        }
        .overrule(&tx)?;
        Ok(tx.commit()?)
    }

    pub fn promote(
        &mut self,
        version: &Version,
        channel: &str,
        actor: &str,
        reason: &str,
    ) -> Result<()> {
        let tx = self.registry.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let standing =
            Ruling::standing(&tx, &version.digest)?.pop().filter(|it| it.state == State::Allowed);
        let grants = standing.ok_or_else(|| Error::NotAllowed(Box::new(version.clone())))?.grants;
        let ruling = Ruling::new(version.digest, State::Allowed, Basis::Operator, actor, reason);
        // After the last one, even if another publisher's clock is ahead.
        let time = tx.query_row(
    "SELECT max(?3, coalesce(strftime('%Y-%m-%dT%H:%M:%fZ', max(time), '+0.001 seconds'), ''))
     FROM decision WHERE origin = ?1 AND channel = ?2",
    [version.origin.as_str(), channel, &ruling.time],
    |row| row.get(0),
)?;
        Ruling { channel: Some((version.origin.clone(), channel.into())), grants, time, ..ruling }
            .enter(&tx, false)?;
        Ok(tx.commit()?)
    }

    /// Oldest first.
    pub fn promotions(&self) -> Result<Vec<Promotion>> {
        let mut query = self.registry.0.prepare(
            "SELECT origin, channel, digest FROM decision INDEXED BY promotion
             WHERE channel IS NOT NULL ORDER BY time, uid",
        )?;
        let promotion = |row: &Row| {
            let (origin, channel, Parsed(digest)) = row.try_into()?;
            Ok(Promotion { origin: Origin(origin), channel, digest })
        };
        Ok(query.query_map([], promotion)?.collect::<Result<_, _>>()?)
    }

    /// The decisions about one version or about all, oldest first.
    pub fn decisions(&self, about: Option<&Digest>) -> Result<Vec<Decision>> {
        let mut query = self.registry.0.prepare(
            "SELECT time, name, label, d.digest, state, channel, actor, reason, grants, min(s.id), uid, is_pulled
             FROM decision d LEFT JOIN sighting s ON s.digest = d.digest AND s.origin = coalesce(d.origin, s.origin)
             WHERE d.digest = coalesce(?1, d.digest) GROUP BY d.id ORDER BY d.id",
        )?;
        let decision = |row: &Row| {
            let (time, name, label, Parsed(digest), Parsed(state), channel, actor, reason) =
                row.try_into()?;
            Ok(Decision {
                time,
                name: Option::map(name, |Parsed(name)| name),
                label,
                digest,
                state,
                channel,
                actor,
                reason,
                grants: routes(row, 8)?,
                id: row.get(10)?,
                pulled: row.get(11)?,
            })
        };
        Ok(query.query_map([about.map(Digest::to_string)], decision)?.collect::<Result<_, _>>()?)
    }

    /// Makes `digests` all that is trusted in the repository at `root`.
    pub fn trust(&mut self, root: &Path, digests: &[Digest]) -> Result<()> {
        let tx = self.registry.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let root = root.as_os_str().as_bytes();
        tx.execute("DELETE FROM trust WHERE repository = ?1", [root])?;
        for digest in digests {
            tx.execute(
                "INSERT OR IGNORE INTO trust VALUES (?1, ?2)",
                params![root, digest.to_string()],
            )?;
        }
        Ok(tx.commit()?)
    }

    pub fn trusted_in(&self, root: &Path) -> Result<HashSet<Digest>> {
        let mut query =
            self.registry.0.prepare("SELECT digest FROM trust WHERE repository = ?1")?;
        let digests = query
            .query_map([root.as_os_str().as_bytes()], |row| row.get(0).map(|Parsed(it)| it))?;
        Ok(digests.collect::<Result<_, _>>()?)
    }
}
