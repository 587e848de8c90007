//! A row a session with all that analytics needs, so that no question scans the events.
//!
//! Most sessions are offered the same skills, so that list, the *menu*, is stored once. Like the
//! events that it is made from, a summary is a cache.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use rusqlite::{Connection, params};

use super::{Log, tables};
use crate::analysis::facts::{Detail, Facts, Filter, Item, Session, Usage};
use crate::{Arm, Derived, Error, EventKind, Result, Start, Time};

pub(super) fn store(db: &Connection, id: i64, start: &Start, derived: &Derived) -> Result<()> {
    let listings = derived.events.iter().filter(|it| it.kind == EventKind::SkillListed);
    let listed = HashSet::<_>::from_iter(listings.filter_map(|it| it.slot));
    let items = start.offers.iter().zip(&derived.loads_observed).enumerate().map(
        |(slot, (offer, seen))| {
            Item::new(offer, listed.contains(&slot), *seen, derived.runs_observed)
        },
    );
    let menu = tables::json_document_id(db, &Vec::from_iter(items))?;
    let usage = postcard::to_stdvec(&Usage::of(&derived.events)).map_err(Error::BadSummary)?;
    let detail = postcard::to_stdvec(&Detail::of(&derived.events)).map_err(Error::BadSummary)?;
    db.prepare_cached("INSERT OR REPLACE INTO summary VALUES (?, ?, ?)")?
        .execute(params![id, menu, usage])?;
    db.prepare_cached("INSERT OR REPLACE INTO detail VALUES (?, ?)")?
        .execute(params![id, detail])?;
    Ok(())
}

impl Log {
    /// The sessions that `filter` takes, with what each was offered and what it used.
    pub fn facts(&self, filter: &Filter) -> Result<Facts> {
        let _snapshot = self.db.unchecked_transaction()?;
        let mut query = self.db.prepare(
            "SELECT id, harness, repository, labels, started, ended, exit_code, menu, usage
             FROM session JOIN summary ON session = id WHERE started >= ?1 AND started < ?2 ORDER BY id",
        )?;
        let mut rows = query.query([
            filter.since.map_or(i64::MIN, |it| it.0),
            filter.until.map_or(i64::MAX, |it| it.0),
        ])?;
        let (mut facts, mut menus) = (Facts::default(), HashMap::new());
        let mut all_labels = HashMap::<String, Arc<BTreeMap<String, String>>>::new();
        while let Some(row) = rows.next()? {
            let (id, harness, repository, labels, started, ended, exit_code, menu, usage) =
                row.try_into()?;
            let labels = all_labels.entry(labels).or_insert_with_key(|text| {
                Arc::new(serde_json::from_str(text).unwrap_or_default())
            });
            if filter.labels.iter().any(|(key, value)| labels.get(key) != Some(value)) {
                continue;
            }
            let (menu, usage, ended): (i64, Vec<u8>, Option<i64>) = (menu, usage, ended);
            if let std::collections::hash_map::Entry::Vacant(new) = menus.entry(menu) {
                new.insert(facts.menus.len());
                let text = "SELECT text FROM document WHERE id = ?1";
                facts.menus.push(
                    self.db
                        .prepare_cached(text)?
                        .query_row([menu], |row| tables::parsed(row, "text"))?,
                );
            }
            facts.sessions.push(Session {
                id,
                harness,
                repository,
                labels: labels.clone(),
                started: Time(started),
                ended: ended.map(Time),
                exit_code,
                menu: menus[&menu],
                usage: postcard::from_bytes(&usage).map_err(Error::BadSummary)?,
                ..Session::default()
            });
        }
        Ok(facts)
    }

    /// [`Self::facts`], with files, scripts, missing names, outcomes and trial arms.
    pub fn all_facts(&self, filter: &Filter) -> Result<Facts> {
        let mut facts = self.facts(filter)?;
        let mut each =
            |query: &str, add: &mut dyn FnMut(&mut Session, &rusqlite::Row) -> Result<()>| {
                let mut query = self.db.prepare(query)?;
                let mut rows = query.query([])?;
                while let Some(row) = rows.next()? {
                    let id: i64 = row.get(0)?;
                    if let Ok(at) = facts.sessions.binary_search_by_key(&id, |session| session.id) {
                        add(&mut facts.sessions[at], row)?;
                    }
                }
                Ok::<_, Error>(())
            };
        each("SELECT session, detail FROM detail", &mut |session, row| {
            session.detail =
                postcard::from_bytes(&row.get::<_, Vec<u8>>(1)?).map_err(Error::BadSummary)?;
            Ok(())
        })?;
        each("SELECT session, key, value FROM outcome", &mut |session, row| {
            session.outcomes.push((row.get(1)?, row.get(2)?));
            Ok(())
        })?;
        each(
            "SELECT session, trial, share, is_treated, skill, origin, digest, usual FROM arm",
            &mut |session, row| {
                let (_, trial, share, is_treated, skill, origin, digest, usual): (
                    i64,
                    _,
                    _,
                    _,
                    _,
                    _,
                    _,
                    _,
                ) = row.try_into()?;
                session.arms.push(Arm { trial, share, is_treated, skill, origin, digest, usual });
                Ok(())
            },
        )?;
        Ok(facts)
    }
}
