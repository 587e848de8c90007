//! Finds what a resumed conversation may still hold from the sessions that it went through before.

use lockmount_skill::{Activation, Digest, SkillName};
use rusqlite::named_params;
use serde::Deserialize;

use super::History;
use super::sql::{self, Serde};
use crate::{EventKind, Hook, Lenient, Op, Result, SessionId, SignalKind, Time};

/// The most versions that are named, so that a conversation whose past is unknown is not told of
/// years of them. The latest come first.
const MAX_VERSIONS: u32 = 20;

/// Lists this home's sessions of the same harness in which a hook named the conversation, the
/// latest first.
const SIGHTINGS: &str = "
    SELECT s.id, s.started, a.signal ->> 'kind' = :begun AS has_begun
    FROM session s CROSS JOIN access a ON a.session = s.id
    WHERE s.host IS NULL AND s.harness = (SELECT harness FROM session WHERE name = :session)
      AND a.op = :signal AND a.signal ->> 'call' = :conversation
      AND a.signal ->> 'kind' IN (:begun, :resumed)
    ORDER BY s.id DESC";

/// Lists the versions that the conversation's sessions loaded, or may have loaded unseen.
///
/// Besides the sessions in which it was seen, the conversation may have gone through any later one
/// without a working hook, and through any earlier one if it was not seen to begin.
const REMEMBERED: &str = "
    SELECT v.digest, v.skill
    FROM version v JOIN offer o ON o.version = v.id JOIN session s ON s.id = o.session
    WHERE v.digest IN (SELECT value FROM json_each(:digests))
      AND s.host IS NULL AND s.harness = (SELECT harness FROM session WHERE name = :session)
      AND (s.id IN (SELECT value FROM json_each(:sessions))
           OR iif(s.started < :first_seen, NOT :was_seen_to_begin, s.hook != :working))
      AND (o.activation = :preload OR NOT o.loads_observed OR EXISTS (
           SELECT 1 FROM event e WHERE e.session = s.id AND e.slot = o.slot AND e.kind = :loaded))
    GROUP BY v.digest, v.skill ORDER BY max(s.started) DESC LIMIT :limit";

/// A version whose text may be in a conversation.
#[derive(Clone, Debug, Deserialize)]
pub struct Remembered {
    /// The version's digest.
    pub digest: Digest,
    /// The name that it was served under.
    pub skill: Lenient<SkillName>,
}

/// A session in which a hook named the conversation.
struct Sighting {
    id: i64,
    started: Time,
    has_begun: bool,
}

impl History<'_> {
    /// Lists those of `digests` whose text may be in a conversation that `session` has resumed.
    ///
    /// `conversation` is the hash of the conversation's id. A conversation that was not seen to
    /// begin, such as a fork, may come from any earlier session of the same harness.
    pub fn in_conversation(
        &self,
        session: &SessionId,
        conversation: Option<u32>,
        digests: &[Digest],
    ) -> Result<Vec<Remembered>> {
        let sightings = self.sightings(session, conversation)?;
        let sessions: Vec<i64> = sightings.iter().map(|sighting| sighting.id).collect();
        let first_seen = sightings.iter().map(|sighting| sighting.started).min();
        let parameters = named_params! {
            ":digests": Serde(digests),
            ":session": session.as_str(),
            ":sessions": Serde(sessions),
            ":first_seen": first_seen.unwrap_or(Time::MAX).0,
            ":was_seen_to_begin": sightings.last().is_some_and(|sighting| sighting.has_begun),
            ":working": Serde(Hook::Working),
            ":preload": Serde(Activation::Preload),
            ":loaded": Serde(EventKind::SkillLoaded),
            ":limit": MAX_VERSIONS,
        };
        Ok(sql::rows(self.db, REMEMBERED, parameters)?)
    }

    /// Lists the conversation's sightings, from the latest back to the one in which it began.
    fn sightings(&self, session: &SessionId, conversation: Option<u32>) -> Result<Vec<Sighting>> {
        let mut query = self.db.prepare(SIGHTINGS)?;
        let mut rows = query.query(named_params! {
            ":session": session.as_str(),
            ":conversation": conversation,
            ":signal": Serde(Op::Signal),
            ":begun": Serde(SignalKind::Begun),
            ":resumed": Serde(SignalKind::Resumed),
        })?;
        // The rows are read one by one, since the rest of the query would scan every older access.
        let mut sightings = Vec::new();
        while let Some(row) = rows.next()? {
            let has_begun = row.get("has_begun")?;
            let started = Time(row.get("started")?);
            sightings.push(Sighting { id: row.get("id")?, started, has_begun });
            if has_begun {
                break;
            }
        }
        Ok(sightings)
    }
}
