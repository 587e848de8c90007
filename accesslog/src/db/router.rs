//! Keeps the router's verdicts, and gives a new session its mode.
//!
//! A *scope* is a harness, an input and a list of skills, which is that of its first session. A
//! session belongs to the oldest scope whose list is nearly its own. Each of this home's measured
//! sessions is added to its scope once, by its last drain. So a start reads only a few rows, and
//! never another host's word.

use std::path::Path;
use std::time::Duration;

use lockmount_skill::SkillName;
use rusqlite::{Connection, Result, params};
use serde::Deserialize;

use super::rows::StoredOffer;
use super::sql::{self, Serde};
use super::{Log, open_read_only, tables};
use crate::analysis::recall::{MAX_SCOPES, Members, Promotion, short_hash};
use crate::{Recalled, Routed, RouterInput, RouterMode, SessionId, Time};

/// One in this many sessions is kept unrouted once the router has taken over.
const UNROUTED_ONE_IN: u32 = 10;

/// For how many days a verdict holds after the last load that was measured.
const MAX_VERDICT_DAYS: u32 = 30;

/// A row of `router_scope`.
#[derive(Deserialize)]
struct Scope {
    id: i64,
    members: Members,
    promotion: Promotion,
    measured: Time,
}

/// A session that has yet to be added to its scope.
#[derive(Deserialize)]
struct Measured {
    harness: String,
    router_input: RouterInput,
    router_loads: u32,
    router_hits: u32,
    ended: Time,
}

impl Log {
    /// Returns the router's mode for a new session whose sets do not fix one. `skills` are the names
    /// of all its offers.
    ///
    /// This never waits and never fails. If the log cannot be read at once, the mode is shadow.
    pub fn router_mode<'a>(
        home: &Path,
        session: &SessionId,
        harness: &str,
        input: RouterInput,
        skills: impl IntoIterator<Item = &'a SkillName>,
    ) -> RouterMode {
        let members = Members::of(skills.into_iter().map(SkillName::as_str));
        let scope = open_read_only(home, Duration::ZERO)
            .and_then(|db| find_scope(&db, harness, input, &members));
        let oldest = Time::now().days_before(MAX_VERDICT_DAYS);
        let is_on = |scope: Scope| scope.promotion.is_on && scope.measured >= oldest;
        if !scope.ok().flatten().is_some_and(is_on) {
            RouterMode::Shadow
        } else if short_hash(&format!("router {session}")).is_multiple_of(UNROUTED_ONE_IN) {
            RouterMode::Unrouted
        } else {
            RouterMode::On
        }
    }
}

fn find_scope(
    db: &Connection,
    harness: &str,
    input: RouterInput,
    members: &Members,
) -> Result<Option<Scope>> {
    let query = "SELECT * FROM router_scope WHERE harness = ?1 AND input = ?2 ORDER BY id";
    let mut found = None;
    sql::for_each_row(db, query, params![harness, Serde(input)], |row| {
        if found.is_none() {
            // A row that cannot be read is no evidence, and must not stop a drain.
            found = row.parse::<Scope>().ok().filter(|scope| scope.members.is_like(members));
        }
        Ok(())
    })?;
    Ok(found)
}

/// Stores what the router did for a session, and marks the `offers` that it withheld.
pub(super) fn store(
    db: &Connection,
    id: i64,
    routed: &Routed,
    offers: &mut [StoredOffer],
) -> Result<()> {
    let loads = routed.recalled.map(|recalled| recalled.loads);
    let hits = routed.recalled.map(|recalled| recalled.hits);
    let update = "UPDATE session SET router_loads = ?2, router_hits = ?3, router_saved_tokens = ?4
        WHERE id = ?1";
    sql::execute(db, update, params![id, loads, hits, routed.saved_tokens])?;
    for StoredOffer { terms, .. } in offers {
        let is_withheld = routed.withheld.get(&terms.slot).copied();
        if terms.withheld != is_withheld {
            terms.withheld = is_withheld;
            let update = "UPDATE offer SET withheld = ?3 WHERE session = ?1 AND slot = ?2";
            sql::execute(db, update, params![id, terms.slot, is_withheld])?;
        }
    }
    Ok(())
}

/// Adds a session that is over to the evidence of its scope, unless that has been done.
pub(super) fn add_evidence(db: &Connection, id: i64) -> Result<()> {
    let take = "UPDATE session SET router_counted = 1
        WHERE id = ?1 AND router_loads > 0 AND ended IS NOT NULL AND NOT router_counted
        RETURNING harness, router_input, router_loads, router_hits, ended";
    let Some(session) = sql::rows::<Measured>(db, take, [id])?.pop() else { return Ok(()) };
    let Measured { harness, router_input: input, ended, .. } = session;
    let offers = tables::load_offers(db, id)?;
    let first_offers = offers.iter().filter(|offer| offer.terms.since.is_none());
    let members = Members::of(first_offers.map(|offer| offer.version.skill.as_str()));

    let (scope, members, mut promotion, measured) = match find_scope(db, &harness, input, &members)?
    {
        Some(scope) => (Some(scope.id), scope.members, scope.promotion, scope.measured.max(ended)),
        None => (None, members, Promotion::default(), ended),
    };
    promotion.add(Recalled { loads: session.router_loads, hits: session.router_hits });
    let replace = "REPLACE INTO router_scope (id, harness, input, members, promotion, measured)
        VALUES (?, ?, ?, ?, ?, ?)";
    let row = params![scope, harness, Serde(input), Serde(members), Serde(promotion), measured.0];
    sql::execute(db, replace, row)?;
    let evict = "DELETE FROM router_scope WHERE id IN (
        SELECT id FROM router_scope WHERE harness = ?1 AND input = ?2
        ORDER BY measured DESC LIMIT -1 OFFSET ?3)";
    sql::execute(db, evict, params![harness, Serde(input), MAX_SCOPES]).map(drop)
}
