//! The rows of `decision` that are steps of rollouts. [`crate::rollout`] says what they add up to.

use lockmount_skill::Digest;
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::json;

use super::columns::Columns;
use super::rulings::{Rulings, read_ruling};
use crate::rollout::{self, Rollout};
use crate::ruling::Ruling;
use crate::{Result, Timestamp};

#[derive(Clone, Copy)]
pub(crate) struct Rollouts<'a> {
    pub(super) db: &'a Connection,
}

impl Rollouts<'_> {
    /// Lists every rollout, in the order of their starts.
    pub fn all(self) -> Result<Vec<Rollout>> {
        let sql = "SELECT * FROM decision INDEXED BY rollout_step WHERE rollout IS NOT NULL";
        let mut query = self.db.prepare(sql)?;
        let steps: Vec<_> = query.query_map([], read_ruling)?.collect::<Result<_, _>>()?;
        let mut rollouts = rollout::from_steps(&steps);
        let rulings = Rulings { db: self.db };
        for rollout in &mut rollouts {
            let plan = &rollout.plan;
            if let Some(latest) = rulings.last_promotion(&plan.origin, &plan.channel)? {
                rollout.note_promotion(&latest);
            }
            self.note_revocations(rollout)?;
            self.name(rollout)?;
        }
        Ok(rollouts)
    }

    /// Lists the rollouts that still run on the promotions with these ids, each of which must be the
    /// latest of its channel. With `is_only_published`, only the steps that an index has count.
    ///
    /// Every session's start asks this, so it reads no step of an earlier promotion.
    pub fn running_on(self, promotions: &[&str], is_only_published: bool) -> Result<Vec<Rollout>> {
        let mut query = self.db.prepare_cached(
            "SELECT * FROM decision
             WHERE rollout IS NOT NULL
               AND json_extract(rollout, '$.follows') IN (SELECT value FROM json_each(?1))
               AND (is_pulled >= ?2 OR uid IN pushed_decision)",
        )?;
        let values = params![json!(promotions).to_string(), is_only_published];
        let steps: Vec<_> = query.query_map(values, read_ruling)?.collect::<Result<_, _>>()?;
        let mut rollouts = rollout::from_steps(&steps);
        for rollout in &mut rollouts {
            self.note_revocations(rollout)?;
        }
        rollouts.retain(Rollout::is_running);
        Ok(rollouts)
    }

    /// Returns the time of the promotion with this id, or of the latest step that builds on it.
    pub fn last_change(self, promotion: &str) -> Result<Option<Timestamp>> {
        let sql = "SELECT max(time) AS last FROM decision
                   WHERE uid = ?1 OR (rollout IS NOT NULL AND json_extract(rollout, '$.follows') = ?1)";
        Ok(self.db.query_row(sql, [promotion], |row| row.parsed_or_null("last"))?)
    }

    /// Lists every block and yank of a digest, oldest first.
    pub fn revocations(self, digest: &Digest) -> Result<Vec<Ruling>> {
        let mut query = self.db.prepare_cached(
            "SELECT * FROM decision
             WHERE digest = ?1 AND state IN ('blocked', 'yanked') AND rollout IS NULL ORDER BY time",
        )?;
        Ok(query.query_map([digest.to_string()], read_ruling)?.collect::<Result<_, _>>()?)
    }

    fn note_revocations(self, rollout: &mut Rollout) -> Result<()> {
        if rollout.is_running() {
            for revocation in self.revocations(&rollout.digest)? {
                rollout.note_revocation(&revocation);
            }
        }
        Ok(())
    }

    /// Gives a rollout the name and the label of its version, if the home knows them.
    fn name(self, rollout: &mut Rollout) -> Result<()> {
        let sql = "SELECT name, label FROM sighting WHERE origin = ?1 AND digest = ?2";
        let values = params![rollout.plan.origin.as_str(), rollout.digest.to_string()];
        let mut query = self.db.prepare_cached(sql)?;
        let found = query.query_row(values, |row| Ok((row.get("name")?, row.get("label")?)));
        if let Some(found) = found.optional()? {
            (rollout.name, rollout.label) = found;
        }
        Ok(())
    }
}
