//! The payload of each event. None has a file's text, not even a skill's description.

use lockmount_accesslog::SessionId;
use lockmount_accesslog::analysis::{Suggestion, SuggestionKind};
use lockmount_skill::{Digest, Origin, State, clock};
use lockmount_store::outbox::Message;
use lockmount_store::rollout::{Step, StepKind};
use lockmount_store::{Arrived, Change, Decision, Timestamp};
use serde_json::{Value, json};

use crate::home::webhooks::EventType;
use crate::ops::sessions::Swap;

/// Something to tell endpoints of.
pub(super) struct Event {
    pub kind: EventType,
    /// What tells it from every other event of its type. The `webhook-id` follows from this.
    key: String,
    time: Timestamp,
    data: Value,
}

impl Event {
    /// Lists the events of a change in the store of `host`.
    pub fn of_change(change: &Change, host: &str) -> Vec<Self> {
        match change {
            Change::Arrived(arrived) => {
                let created = arrived.is_new.then_some(EventType::VERSION_CREATED);
                let decided = arrived.is_import.then_some(EventType::IMPORT_DECIDED);
                let kinds = created.into_iter().chain(decided);
                kinds.map(|kind| Self::of_arrival(kind, arrived, host)).collect()
            }
            Change::Decided(decision, origin) => {
                Self::of_decision(decision, origin.as_ref()).into_iter().collect()
            }
        }
    }

    fn of_arrival(kind: EventType, arrived: &Arrived, host: &str) -> Self {
        let data = json!({
            "name": arrived.name,
            "label": arrived.label,
            "origin": arrived.origin,
            "digest": arrived.digest,
            "state": arrived.state,
            "actor": arrived.actor,
            "reason": arrived.reason,
            "host": host,
        });
        Self { kind, key: arrived.id.clone(), time: arrived.time, data }
    }

    /// Returns the event of a decision, if it has one. Every home gives it the same id.
    fn of_decision(decision: &Decision, origin: Option<&Origin>) -> Option<Self> {
        let mut data = json!({
            "name": decision.name,
            "label": decision.label,
            "origin": origin,
            "digest": decision.digest,
            "actor": decision.actor,
            "reason": decision.reason,
            "host": decision.host,
            "decision": decision.id,
        });
        let kind = if let Some(Step { plan, step, share }) = &decision.rollout {
            data["rollout"] = json!(plan.id);
            data["channel"] = json!(plan.channel);
            data["share"] = json!(share);
            data["stages"] = json!(plan.stages);
            data["usual"] = json!(plan.usual);
            match step {
                StepKind::Started => EventType::ROLLOUT_STARTED,
                StepKind::Advanced => EventType::ROLLOUT_ADVANCED,
                StepKind::Completed => EventType::ROLLOUT_COMPLETED,
                StepKind::RolledBack => EventType::ROLLOUT_ROLLED_BACK,
                StepKind::Aborted => EventType::ROLLOUT_ABORTED,
            }
        } else if decision.about.is_none() && decision.channel.is_none() {
            data["state"] = json!(decision.state);
            match decision.state {
                State::Allowed => EventType::VERSION_ALLOWED,
                State::Held => EventType::VERSION_HELD,
                State::Blocked => EventType::VERSION_BLOCKED,
                State::Yanked => EventType::VERSION_YANKED,
                State::Candidate => return None,
            }
        } else {
            return None;
        };
        Some(Self { kind, key: decision.id.clone(), time: decision.time, data })
    }

    /// Returns the event of a suggestion or a gap that has just been found.
    pub fn of_suggestion(kind: EventType, suggestion: &Suggestion, host: &str) -> Self {
        // The words about a broken reference quote the skill's text.
        let has_words = suggestion.kind != SuggestionKind::FixReference;
        let data = json!({
            "id": suggestion.id,
            "kind": suggestion.kind,
            "subject": suggestion.subject,
            "origin": suggestion.origin,
            "weight": suggestion.weight,
            "evidence": has_words.then_some(&suggestion.evidence),
            "change": has_words.then_some(&suggestion.change),
            "host": host,
        });
        Self::now(kind, data)
    }

    /// Returns the event of a refresh. `swaps` is `None` while its result is not known.
    pub fn of_refresh(session: &SessionId, swaps: Option<&[Swap]>, host: &str) -> Self {
        let data = json!({
            "session": session,
            "confirmed": swaps.is_some(),
            "changes": swaps,
            "host": host,
        });
        Self::now(EventType::LOCK_REFRESHED, data)
    }

    /// Returns the event that `webhooks test` sends.
    pub fn test(endpoint: &str, host: &str) -> Self {
        Self::now(EventType::TEST, json!({ "endpoint": endpoint, "host": host }))
    }

    fn now(kind: EventType, data: Value) -> Self {
        Self { kind, key: format!("{} {data}", clock::now()), time: Timestamp::now(), data }
    }

    /// Returns the event as it is sent.
    pub fn message(&self) -> Message {
        let kind = self.kind.as_str();
        let hash = Digest::of(format!("{kind} {}", self.key).as_bytes()).hex();
        Message {
            id: format!("msg_{}", &hash[..32]),
            kind: kind.into(),
            body: json!({ "type": kind, "timestamp": self.time, "data": self.data }).to_string(),
        }
    }
}
