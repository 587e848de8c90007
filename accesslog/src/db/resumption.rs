//! Links the sessions that one conversation went through, and finds which bodies it still holds.
//!
//! A model does not load a skill again while the body is in its conversation. Such an offer is
//! *carried*, and must not count as one that the model ignored.
//!
//! Each conversation of a session has a row with its [`Past`]. The next session's is that past and
//! the loads since, so the work does not grow with the number of times that it was resumed.

use std::collections::{BTreeSet, HashMap};

use lockmount_skill::{Digest, Origin, SkillName};
use rusqlite::{Connection, Result, params};
use serde::{Deserialize, Serialize};

use super::rows::{OfSession, StoredOffer, StoredVersion};
use super::sql::{self, Serde};
use super::{History, tables};
use crate::{ConversationStart, Event, Lenient, SessionId, Trigger};

/// How a session is tied to others by the conversations that were resumed or forked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resumption {
    /// Whether one of its conversations held earlier turns when it came into the session.
    pub resumed: bool,
    /// The session that the first such conversation came from, if the log has it.
    pub resumed_from: Option<String>,
    /// The later sessions that went on from this one.
    #[serde(default)]
    pub resumed_by: Vec<String>,
    /// The skills whose bodies were loaded in earlier sessions of its conversations.
    #[serde(default)]
    pub carried: Vec<Lenient<SkillName>>,
}

/// What a conversation held when it came into a session.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Past {
    /// Whether part of it is not in the log, so that it may hold any skill.
    has_gap: bool,
    /// The versions that it had loaded, for each skill that it may hold. A skill has none if it was
    /// only preloaded, or could have been loaded unseen.
    skills: HashMap<Origin, Vec<Lenient<Digest>>>,
}

/// A row of `conversation`, without the id of its session.
#[derive(Serialize)]
struct StoredConversation<'a> {
    number: u32,
    hash: u32,
    past: &'a Past,
}

/// A conversation as an earlier session had it.
#[derive(Deserialize)]
struct Earlier {
    session: i64,
    name: String,
    number: u32,
    past: Past,
}

impl Past {
    /// Returns whether the conversation holds this version's body, if that is known. Where it holds
    /// another version's, the model has no reason to load this one, and does not have it either.
    fn holds(&self, version: &StoredVersion) -> Option<bool> {
        match self.skills.get(&version.origin) {
            Some(loaded) => loaded.contains(&version.digest).then_some(true),
            None => (!self.has_gap).then_some(false),
        }
    }

    /// Adds what the conversation with this `number` took in during one session.
    fn add(&mut self, number: u32, offers: &[StoredOffer], events: &[Event]) {
        for offer in offers.iter().filter(|offer| !offer.terms.loads_observed) {
            self.skills.entry(offer.version.origin.clone()).or_default();
        }
        for load in events.iter().filter(|event| event.is_load() && !event.is_version_unknown) {
            let Some(offer) = load.slot.and_then(|slot| offers.get(slot)) else { continue };
            if load.conversation.is_some_and(|conversation| conversation != number) {
                continue;
            }
            let loaded = self.skills.entry(offer.version.origin.clone()).or_default();
            // A preload is in a system prompt or with a subagent, and may not come back.
            let is_preload = matches!(load.trigger, Some(Trigger::Preload | Trigger::PlanItem));
            if !is_preload && !loaded.contains(&offer.version.digest) {
                loaded.push(offer.version.digest.clone());
            }
        }
    }
}

/// Stores a session's conversations and the session that they came from, and marks the `offers`
/// that they carry. Returns whether that changed the session or an offer.
pub(super) fn link(
    db: &Connection,
    id: i64,
    conversations: &[ConversationStart],
    offers: &mut [StoredOffer],
) -> Result<bool> {
    let mut pasts = HashMap::<u32, Past>::new();
    let mut resumed_from = None;
    sql::execute(db, "DELETE FROM conversation WHERE session = ?1", [id])?;
    for &ConversationStart { number, hash, is_resumed, parent } in conversations {
        let past = if !is_resumed {
            Past::default()
        } else if let Some(past) = parent.and_then(|parent| pasts.get(&parent)) {
            past.clone()
        } else if let Some(mut earlier) = find_earlier(db, id, [Some(hash), parent])? {
            let offers = tables::load_offers(db, earlier.session)?;
            let events = tables::load_known_events(db, earlier.session)?;
            earlier.past.add(earlier.number, &offers, &events);
            resumed_from.get_or_insert(earlier.name);
            earlier.past
        } else {
            Past { has_gap: true, ..Past::default() }
        };
        let row = OfSession { session: id, row: StoredConversation { number, hash, past: &past } };
        sql::insert(db, "INSERT INTO conversation", [row])?;
        pasts.insert(hash, past);
    }

    let is_resumed = conversations.iter().any(|conversation| conversation.is_resumed);
    let update = "UPDATE session SET resumed = ?2, resumed_from = ?3
        WHERE id = ?1 AND (resumed != ?2 OR resumed_from IS NOT ?3)";
    let mut changes = sql::execute(db, update, params![id, is_resumed, resumed_from])?;
    for StoredOffer { version, terms } in offers {
        let answers: BTreeSet<_> = pasts.values().map(|past| past.holds(version)).collect();
        let is_held = answers.contains(&Some(true));
        let carried = (is_held || !answers.contains(&None)).then_some(is_held);
        if terms.carried != carried {
            terms.carried = carried;
            let update = "UPDATE offer SET carried = ?3 WHERE session = ?1 AND slot = ?2";
            changes += sql::execute(db, update, params![id, terms.slot, carried])?;
        }
    }
    Ok(changes > 0)
}

/// Finds the latest session before `id`, of the same harness, that had a conversation with the
/// first of `hashes` that any such session had.
fn find_earlier(db: &Connection, id: i64, hashes: [Option<u32>; 2]) -> Result<Option<Earlier>> {
    let query = "SELECT c.session, s.name, c.number, c.past
        FROM conversation c JOIN session s ON s.id = c.session
        WHERE c.hash = ?2 AND c.session < ?1
          AND s.harness = (SELECT harness FROM session WHERE id = ?1)
        ORDER BY c.session DESC LIMIT 1";
    for hash in hashes.into_iter().flatten() {
        if let Some(earlier) = sql::rows(db, query, params![id, hash])?.pop() {
            return Ok(Some(earlier));
        }
    }
    Ok(None)
}

impl History<'_> {
    /// Says which sessions a session's conversations came from and went on in.
    pub fn resumption(&self, session: &SessionId) -> crate::Result<Resumption> {
        let id = tables::require_session(self.db, session)?;
        let own = "SELECT resumed, resumed_from FROM session WHERE id = ?1";
        let later = "SELECT name FROM session
            WHERE resumed_from = ?2 AND host IS (SELECT host FROM session WHERE id = ?1)
            ORDER BY started";
        let carried = "SELECT DISTINCT v.skill FROM offer o JOIN version v ON v.id = o.version
            WHERE o.session = ?1 AND o.carried ORDER BY v.skill";
        Ok(Resumption {
            resumed_by: sql::values(self.db, later, params![id, Serde(session)])?,
            carried: sql::values(self.db, carried, [id])?,
            ..sql::one_row(self.db, own, [id])?
        })
    }
}
