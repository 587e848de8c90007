//! Which decision holds. Each names those that it overrules, which are the ones that its maker saw
//! standing. So two homes can pool theirs in any order, and no clock has a say. Where several
//! stand, their makers did not know of each other, and the strictest wins.

use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use crate::registry::{Parsed, now, routes};
use crate::skill::{Route, Routes};
use crate::{Digest, Origin, Result, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Basis {
    /// It was only given to a session.
    Session,
    /// The checks of `import` or `sync`.
    Rule,
    Operator,
}

/// A decision, as it is stored and published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ruling {
    pub id: String,
    pub digest: Digest,
    pub state: State,
    pub basis: Basis,
    pub actor: String,
    pub reason: String,
    pub time: String,
    /// Of a promotion, which leaves the state as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<(Origin, String)>,
    #[serde(default, skip_serializing_if = "Routes::is_empty")]
    pub grants: Routes,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrules: Vec<String>,
}

const SELECT: &str = "SELECT uid, digest, state, basis, actor, reason, time, origin, channel, overrules, grants FROM decision";

pub(crate) fn random_id() -> String {
    let word = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
    format!("{:016x}{:016x}", word(), word())
}

impl Ruling {
    pub fn new(digest: Digest, state: State, basis: Basis, actor: &str, reason: &str) -> Self {
        let (actor, reason) = (actor.into(), reason.into());
        Self {
            id: random_id(),
            digest,
            state,
            basis,
            actor,
            reason,
            time: now(),
            channel: None,
            grants: Routes::new(),
            overrules: Vec::new(),
        }
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        let (
            id,
            Parsed(digest),
            Parsed(state),
            Parsed(basis),
            actor,
            reason,
            time,
            origin,
            channel,
        ) = row.try_into()?;
        let overrules = row.get_ref(9)?.as_str()?.split_whitespace().map(Into::into).collect();
        let channel = Option::zip(Option::map(origin, Origin), channel);
        Ok(Self {
            id,
            digest,
            state,
            basis,
            actor,
            reason,
            time,
            channel,
            grants: routes(row, 10)?,
            overrules,
        })
    }

    pub fn all(db: &Connection) -> Result<Vec<Self>> {
        Ok(db
            .prepare(&format!("{SELECT} ORDER BY id"))?
            .query_map([], Self::read)?
            .collect::<Result<_, _>>()?)
    }

    /// The strictest last.
    pub fn standing(db: &Connection, digest: &Digest) -> Result<Vec<Self>> {
        let mut query =
            db.prepare_cached(&format!("{SELECT} WHERE digest = ?1 AND channel IS NULL"))?;
        let mut all: Vec<Self> =
            query.query_map([digest.to_string()], Self::read)?.collect::<Result<_, _>>()?;
        let overruled = Vec::from_iter(all.iter().flat_map(|it| it.overrules.clone()));
        all.retain(|it| !overruled.contains(&it.id));
        all.sort_by_key(Self::weight);
        Ok(all)
    }

    /// To wait for a person is no disagreement with one.
    fn weight(&self) -> (u8, bool) {
        let rank = match (self.state, self.basis) {
            (State::Allowed, Basis::Session) => 0,
            (State::Candidate, _) => 1,
            (State::Allowed, _) => 2,
            (State::Held, _) => 3,
            (State::Blocked, _) => 4,
            (State::Yanked, _) => 5,
        };
        (rank, self.basis == Basis::Operator)
    }

    /// Enters it in place of all that stand.
    pub fn overrule(mut self, db: &Connection) -> Result<()> {
        self.overrules = Self::standing(db, &self.digest)?.into_iter().map(|it| it.id).collect();
        self.enter(db, false).map(drop)
    }

    /// Returns whether it is new. Its version need not be in the store yet.
    pub fn enter(&self, db: &Connection, is_pulled: bool) -> Result<bool> {
        let (origin, channel) =
            self.channel.as_ref().map(|(origin, name)| (origin.as_str(), name)).unzip();
        let values = params![
            self.digest.to_string(),
            self.state.to_string(),
            self.actor,
            self.reason,
            self.time,
            origin,
            channel,
            Route::list(&self.grants),
            self.id,
            self.basis.to_string(),
            self.overrules.join(" "),
            is_pulled
        ];
        let is_new = db
            .prepare_cached(
                "INSERT OR IGNORE INTO decision VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            )?
            .execute(values)?
            > 0;
        if is_new {
            settle(db, &self.digest)?;
        }
        Ok(is_new)
    }
}

impl std::fmt::Display for Basis {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Gives a version the state of the decision that holds.
pub(crate) fn settle(db: &Connection, digest: &Digest) -> Result<()> {
    let standing = Ruling::standing(db, digest)?;
    let Some(last) = standing.last() else { return Ok(()) };
    let equals = standing.iter().filter(|it| it.weight() == last.weight());
    let grants =
        last.grants.iter().filter(|route| equals.clone().all(|it| it.grants.contains(route)));
    db.prepare_cached(
        "UPDATE version SET state = ?2, grants = ?3, is_provisional = ?4 WHERE digest = ?1",
    )?
    .execute(params![
        digest.to_string(),
        last.state.to_string(),
        Route::list(grants),
        last.basis == Basis::Rule
    ])?;
    Ok(())
}
