//! The append-only table `decision`. [`crate::ruling`] says which of its rows hold.

pub(super) mod filter;

use std::collections::{HashMap, HashSet};

use lockmount_skill::{Digest, Origin, Route};
use rusqlite::{Connection, OptionalExtension, Row, named_params, params};
use serde_json::json;

use super::Following;
use super::columns::Columns;
use super::purges::Purges;
use super::rollouts::Rollouts;
use crate::rollout::Rollout;
use crate::ruling::{self, Basis, Ruling};
use crate::{About, Canary, Decision, Promotion, Result};

#[derive(Clone, Copy)]
pub(crate) struct Rulings<'a> {
    pub(super) db: &'a Connection,
}

impl Rulings<'_> {
    /// Lists every ruling, in the order in which this home learnt of them.
    pub fn all(self) -> Result<Vec<Ruling>> {
        let mut query = self.db.prepare("SELECT * FROM decision ORDER BY id")?;
        Ok(query.query_map([], read_ruling)?.collect::<Result<_, _>>()?)
    }

    /// Lists the rulings about a digest that no other overrules. The one that holds comes last.
    ///
    /// A home that follows a fleet cannot overrule that fleet's revocations.
    pub fn in_force(self, digest: &Digest) -> Result<Vec<Ruling>> {
        let sql = "SELECT * FROM decision WHERE digest = ?1 AND channel IS NULL AND about IS NULL";
        let mut query = self.db.prepare_cached(sql)?;
        let rulings = query.query_map([digest.to_string()], read_ruling)?;
        let in_force = ruling::in_force(rulings.collect::<Result<_, _>>()?);
        Ok(ruling::with_revocations(in_force, self.of_fleet(digest)?))
    }

    /// Lists those of the [`Self::published`] rulings that bind this home.
    ///
    /// Within the scope of the home's key, only the revocations of other keys do.
    pub fn of_fleet(self, digest: &Digest) -> Result<Vec<Ruling>> {
        let mut binding = self.published(digest)?;
        if !binding.is_empty()
            && let Some(own_key) = (Following { db: self.db }).delegate_of(digest)?
        {
            binding
                .retain(|ruling| ruling.is_revocation() && ruling.key.as_ref() != Some(&own_key));
        }
        Ok(binding)
    }

    /// Lists the rulings in force among those that an index has, whichever home has made them. There
    /// are none unless the home follows a fleet.
    pub(super) fn published(self, digest: &Digest) -> Result<Vec<Ruling>> {
        let mut query = self.db.prepare_cached(
            "SELECT * FROM decision WHERE digest = ?1 AND channel IS NULL AND about IS NULL
                 AND (is_pulled OR uid IN pushed_decision) AND EXISTS (SELECT 1 FROM followed)",
        )?;
        let rulings = query.query_map([digest.to_string()], read_ruling)?;
        Ok(ruling::in_force(rulings.collect::<Result<_, _>>()?))
    }

    /// Returns the ruling that gives a digest its state.
    pub fn holding(self, digest: &Digest) -> Result<Option<Ruling>> {
        Ok(self.in_force(digest)?.pop())
    }

    /// Enters a ruling of this home's in the place of all that are in force.
    pub fn overrule(self, mut ruling: Ruling) -> Result<()> {
        let mut earlier = self.in_force(&ruling.digest)?;
        // If the home became a publisher, its push would otherwise lift these for the whole fleet.
        let fleets = self.of_fleet(&ruling.digest)?;
        earlier.retain(|earlier| !(earlier.state.is_revoked() && fleets.contains(earlier)));
        ruling.overrules = earlier.into_iter().map(|earlier| earlier.id).collect();
        self.enter(&ruling)
    }

    /// Enters a ruling of this home's beside those that are in force.
    pub fn enter(self, ruling: &Ruling) -> Result<()> {
        if self.insert(ruling, false)? {
            self.apply(&ruling.digest)?;
        }
        Ok(())
    }

    /// Enters the rulings of a remote, and returns how many are new. Their versions need not be here.
    pub fn enter_pulled(self, rulings: &[Ruling]) -> Result<usize> {
        let mut new = 0;
        let mut affected = HashSet::new();
        for ruling in rulings {
            if self.insert(ruling, true)? {
                new += 1;
                affected.insert(&ruling.digest);
            }
        }
        // This reads all of a digest's rulings, so it is done once for each digest.
        for digest in affected {
            self.apply(digest)?;
        }
        Ok(new)
    }

    /// Adds a row, and returns whether it is new.
    fn insert(self, ruling: &Ruling, is_pulled: bool) -> Result<bool> {
        let mut insert = self.db.prepare_cached(
            "INSERT OR IGNORE INTO decision (
                 digest, state, actor, reason, time, origin, channel, grants, uid, basis, overrules,
                 is_pulled, host, key_id, about, rollout
             ) VALUES (
                 :digest, :state, :actor, :reason, :time, :origin, :channel, :grants, :uid, :basis,
                 :overrules, :is_pulled, :host, :key_id, :about, :rollout
             )",
        )?;
        let inserted = insert.execute(named_params! {
            ":digest": ruling.digest.to_string(),
            ":state": ruling.state.to_string(),
            ":actor": ruling.actor,
            ":reason": ruling.reason,
            ":time": ruling.time.to_string(),
            ":origin": ruling.channel.as_ref().map(|(origin, _)| origin.as_str()),
            ":channel": ruling.channel.as_ref().map(|(_, channel)| channel),
            ":grants": Route::list(&ruling.grants),
            ":uid": ruling.id,
            ":basis": ruling.basis.to_string(),
            ":overrules": ruling.overrules.join(" "),
            ":is_pulled": is_pulled,
            ":host": ruling.host,
            ":key_id": ruling.key,
            ":about": ruling.about.as_ref().map(About::to_string),
            ":rollout": ruling.step().map(|step| json!(step).to_string()),
        })?;
        Ok(inserted > 0)
    }

    /// Gives a digest the standing that follows from the rulings in force.
    pub fn apply(self, digest: &Digest) -> Result<()> {
        let in_force = self.in_force(digest)?;
        let purges = Purges { db: self.db };
        let Some(holding) = in_force.last() else { return purges.apply(digest) };
        let mut grants = ruling::agreed_grants(&in_force);
        let mut is_provisional = holding.basis == Basis::Rule;
        if let Some(published) = self.published(digest)?.last() {
            Following { db: self.db }.note_state(digest, published.state.is_revoked())?;
        }
        let fleets = self.of_fleet(digest)?;
        if let Some(fleets_holding) = fleets.last() {
            let granted = ruling::agreed_grants(&fleets);
            grants.retain(|route| granted.contains(route));
            is_provisional |= fleets_holding.basis == Basis::Rule;
        }
        let mut update = self.db.prepare_cached(
            "UPDATE version SET state = ?2, grants = ?3, is_provisional = ?4 WHERE digest = ?1",
        )?;
        update.execute(params![
            digest.to_string(),
            holding.state.to_string(),
            Route::list(&grants),
            is_provisional
        ])?;
        purges.apply(digest)
    }

    /// Lists every promotion, oldest first.
    pub fn promotions(self) -> Result<Vec<Promotion>> {
        self.promotions_among(false)
    }

    /// Lists the promotions that an index has, oldest first.
    pub fn published_promotions(self) -> Result<Vec<Promotion>> {
        self.promotions_among(true)
    }

    fn promotions_among(self, is_only_published: bool) -> Result<Vec<Promotion>> {
        let mut query = self.db.prepare(
            "SELECT uid, origin, channel, digest FROM decision INDEXED BY promotion
             WHERE channel IS NOT NULL AND (is_pulled >= ?1 OR uid IN pushed_decision)
             ORDER BY time, uid",
        )?;
        let read = |row: &Row| {
            let promotion = Promotion {
                origin: row.parsed("origin")?,
                channel: row.get("channel")?,
                digest: row.parsed("digest")?,
                canary: None,
            };
            Ok((row.get("uid")?, promotion))
        };
        let (ids, mut promotions): (Vec<String>, Vec<Promotion>) =
            query.query_map([is_only_published], read)?.collect::<Result<_, _>>()?;

        let channels = promotions.iter().map(|promotion| (&promotion.origin, &promotion.channel));
        let latest: HashMap<_, usize> = channels.zip(0..).collect();
        let latest_ids: Vec<_> = latest.values().map(|&place| ids[place].as_str()).collect();
        let mut canaries = Vec::new();
        for rollout in (Rollouts { db: self.db }).running_on(&latest_ids, is_only_published)? {
            let Rollout { plan, digest, share, .. } = rollout;
            if let Some(&place) = latest.get(&(&plan.origin, &plan.channel))
                && ids[place] == plan.follows
            {
                canaries.push((place, Canary { id: plan.id, digest, share }));
            }
        }
        for (place, canary) in canaries {
            promotions[place].canary = Some(canary);
        }
        Ok(promotions)
    }

    /// Returns the ruling that last moved a skill's channel.
    pub fn last_promotion(self, origin: &Origin, channel: &str) -> Result<Option<Ruling>> {
        let mut query = self.db.prepare_cached(
            "SELECT * FROM decision WHERE origin = ?1 AND channel = ?2
             ORDER BY time DESC, uid DESC LIMIT 1",
        )?;
        Ok(query.query_row([origin.as_str(), channel], read_ruling).optional()?)
    }

    /// Lists the decisions about one digest, or about all, each with its version's first name.
    pub fn decisions(self, about: Option<&Digest>) -> Result<Vec<Decision>> {
        // Only a plain condition lets SQLite use the index of digests.
        let condition = if about.is_some() { "d.digest = ?1" } else { "?1 IS NULL" };
        // With `min`, SQLite takes the name and the label from the row that has the lowest id.
        let mut query = self.db.prepare_cached(&format!(
            "SELECT d.*, name, label, min(s.id)
             FROM decision d LEFT JOIN sighting s
                 ON s.digest = d.digest AND s.origin = coalesce(d.origin, d.rollout ->> 'origin', s.origin)
             WHERE {condition} GROUP BY d.id ORDER BY d.id",
        ))?;
        let decisions = query.query_map([about.map(Digest::to_string)], read_decision)?;
        Ok(decisions.collect::<Result<_, _>>()?)
    }
}

pub(super) fn read_ruling(row: &Row) -> rusqlite::Result<Ruling> {
    let origin: Option<Origin> = row.parsed_or_null("origin")?;
    let overrules = row.get_ref("overrules")?.as_str()?.split_whitespace();
    Ok(Ruling {
        id: row.get("uid")?,
        digest: row.parsed("digest")?,
        state: row.parsed("state")?,
        basis: row.parsed("basis")?,
        actor: row.get("actor")?,
        host: row.get("host")?,
        key: row.get("key_id")?,
        about: row.parsed_or_null("about")?,
        rollout: row.json_or_null("rollout")?,
        reason: row.get("reason")?,
        time: row.parsed("time")?,
        channel: origin.zip(row.get("channel")?),
        grants: row.routes("grants")?,
        overrules: overrules.map(str::to_owned).collect(),
    })
}

pub(super) fn read_decision(row: &Row) -> rusqlite::Result<Decision> {
    Ok(Decision {
        time: row.parsed("time")?,
        name: row.parsed_or_null("name")?,
        label: row.get("label")?,
        digest: row.parsed("digest")?,
        state: row.parsed("state")?,
        channel: row.get("channel")?,
        actor: row.get("actor")?,
        host: row.get("host")?,
        key: row.get("key_id")?,
        about: row.parsed_or_null("about")?,
        rollout: row.json_or_null("rollout")?,
        reason: row.get("reason")?,
        grants: row.routes("grants")?,
        id: row.get("uid")?,
        pulled: row.get("is_pulled")?,
    })
}
