//! What a resumed conversation may still hold from the sessions that it went through before.

use rusqlite::named_params;
use serde_json::json;

use super::Log;
use crate::{Result, SessionId};

/// Only the latest are named, so that a conversation of unknown past is not told of years of them.
const MAX_VERSIONS: u32 = 20;

/// The sessions in which a hook named the conversation, the latest first.
const SIGHTINGS: &str = "
    SELECT s.id, s.started, a.signal ->> 'kind' = 'begun'
    FROM session s CROSS JOIN access a ON a.session = s.id
    WHERE s.host IS NULL AND s.harness = (SELECT harness FROM session WHERE name = :session)
      AND a.op = 'signal' AND a.signal ->> 'call' = :conversation
      AND a.signal ->> 'kind' IN ('begun', 'resumed')
    ORDER BY s.id DESC";

/// A session without a working hook may have been any conversation's.
const HELD: &str = "
    SELECT v.digest, v.skill
    FROM version v JOIN offer o ON o.version = v.id JOIN session s ON s.id = o.session
    WHERE v.digest IN (SELECT value FROM json_each(:digests))
      AND s.host IS NULL AND s.harness = (SELECT harness FROM session WHERE name = :session)
      AND (s.id IN (SELECT value FROM json_each(:sessions))
           OR iif(s.started < :first_seen, NOT :was_seen_to_begin, s.hook != 'working'))
      AND (o.activation = 'preload' OR NOT o.loads_observed OR EXISTS (
           SELECT 1 FROM event e WHERE e.session = s.id AND e.slot = o.slot AND e.kind = 'skill_loaded'))
    GROUP BY v.digest, v.skill ORDER BY max(s.started) DESC LIMIT :most";

impl Log {
    /// Those of `digests` whose text may be in a conversation that `session` has resumed, each with
    /// the name that it had.
    ///
    /// A conversation that was not seen to begin, such as a fork, may come from any earlier session
    /// of the same harness.
    pub fn in_conversation(
        &self,
        session: &SessionId,
        conversation: Option<u32>,
        digests: &[String],
    ) -> Result<Vec<(String, String)>> {
        let mut sessions: Vec<i64> = Vec::new();
        let mut first_seen = i64::MAX;
        let mut was_seen_to_begin = false;
        let mut sightings = self.db.prepare(SIGHTINGS)?;
        let mut rows = sightings
            .query(named_params! {":session": session.as_str(), ":conversation": conversation})?;
        while !was_seen_to_begin && let Some(row) = rows.next()? {
            sessions.push(row.get(0)?);
            first_seen = first_seen.min(row.get(1)?);
            was_seen_to_begin = row.get(2)?;
        }
        let mut held = self.db.prepare(HELD)?;
        let parameters = named_params! {
            ":digests": json!(digests).to_string(),
            ":session": session.as_str(),
            ":sessions": json!(sessions).to_string(),
            ":first_seen": first_seen,
            ":was_seen_to_begin": was_seen_to_begin,
            ":most": MAX_VERSIONS,
        };
        Ok(held.query_map(parameters, |row| row.try_into())?.collect::<Result<_, _>>()?)
    }
}
