//! Writes events and decisions as OpenTelemetry log records.

use std::collections::HashMap;

use lockmount_accesslog::{EventRow, Log, OfferedVersion, SessionRow, Unsent};
use lockmount_skill::Route;
use lockmount_store::Decision;
use serde_json::{Value, json};

use self::wire::{AnyValue, KeyValue, LogRecord};
use crate::error::Result;

/// The severity of every record.
const INFO: i32 = 9;

/// The fields of `opentelemetry.proto.collector.logs.v1` that are sent or read.
pub(super) mod wire {
    use prost::Message;

    #[derive(Message)]
    pub struct Request {
        #[prost(message, required, tag = 1)]
        pub resource_logs: ResourceLogs,
    }

    #[derive(Message)]
    pub struct ResourceLogs {
        #[prost(message, required, tag = 1)]
        pub resource: Resource,
        #[prost(message, required, tag = 2)]
        pub scope_logs: ScopeLogs,
    }

    #[derive(Message)]
    pub struct Resource {
        #[prost(message, repeated, tag = 1)]
        pub attributes: Vec<KeyValue>,
    }

    #[derive(Message)]
    pub struct ScopeLogs {
        #[prost(message, repeated, tag = 2)]
        pub log_records: Vec<LogRecord>,
    }

    #[derive(Clone, Message)]
    pub struct LogRecord {
        #[prost(fixed64, tag = 1)]
        pub time_unix_nano: u64,
        #[prost(int32, tag = 2)]
        pub severity_number: i32,
        #[prost(message, required, tag = 5)]
        pub body: AnyValue,
        #[prost(message, repeated, tag = 6)]
        pub attributes: Vec<KeyValue>,
        #[prost(string, tag = 12)]
        pub event_name: String,
    }

    #[derive(Clone, Message)]
    pub struct KeyValue {
        #[prost(string, tag = 1)]
        pub key: String,
        #[prost(message, required, tag = 2)]
        pub value: AnyValue,
    }

    /// A value, of which exactly one field is set.
    #[derive(Clone, Message)]
    pub struct AnyValue {
        #[prost(string, optional, tag = 1)]
        pub string: Option<String>,
        #[prost(bool, optional, tag = 2)]
        pub boolean: Option<bool>,
        #[prost(int64, optional, tag = 3)]
        pub integer: Option<i64>,
    }

    #[derive(Message)]
    pub struct Response {
        #[prost(message, required, tag = 1)]
        pub partial_success: PartialSuccess,
    }

    #[derive(Message)]
    pub struct PartialSuccess {
        #[prost(int64, tag = 1)]
        pub rejected: i64,
        #[prost(string, tag = 2)]
        pub error_message: String,
    }

    /// The body of a failure: a `google.rpc.Status`.
    #[derive(Message)]
    pub struct Status {
        #[prost(string, tag = 2)]
        pub message: String,
    }
}

fn any_value(value: &Value) -> AnyValue {
    AnyValue {
        string: value.as_str().map(Into::into),
        boolean: value.as_bool(),
        integer: value.as_i64(),
    }
}

/// Returns the fields of a JSON object that are not null.
fn attributes(all: &Value) -> Vec<KeyValue> {
    let known = all.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    known.map(|(key, value)| KeyValue { key: key.clone(), value: any_value(value) }).collect()
}

/// Returns the record of something that happened at `time`, which is in RFC 3339.
fn record(time: &str, name: &str, all: &Value) -> LogRecord {
    LogRecord {
        time_unix_nano: time.parse().map_or(0, |time: jiff::Timestamp| time.as_nanosecond() as u64),
        severity_number: INFO,
        body: any_value(&name.into()),
        attributes: attributes(all),
        event_name: format!("lockmount.{name}"),
    }
}

/// Returns the record of an event. `uid` is its session's id across the fleet.
fn event_record(
    uid: &str,
    session: &SessionRow,
    event: &EventRow,
    offer: Option<&OfferedVersion>,
) -> LogRecord {
    let mut all = json!({
        "log.record.uid": format!("{uid}-{}", event.seq),
        "gen_ai.conversation.id": event.session,
        "gen_ai.skill.name": event.skill,
        "gen_ai.skill.source.uri": offer.map(|offer| &offer.origin),
        "gen_ai.skill.resource.name": event.path,
        "process.exit.code": event.exit_code,
        "lockmount.harness": session.harness,
        "lockmount.digest": event.digest,
        "lockmount.version": event.label,
        "lockmount.in_lock": event.in_lock,
        "lockmount.loads_observed": offer.map(|offer| offer.loads_observed),
        "lockmount.runs_observed": offer.map_or(session.runs_observed, |offer| offer.runs_observed),
        "lockmount.trigger": event.trigger,
        "lockmount.evidence": event.evidence,
        "lockmount.conversation": event.conversation,
        "lockmount.turn": event.turn,
        "lockmount.rank": event.rank,
        "lockmount.tokens": event.tokens,
        "lockmount.duration_ms": event.duration_ms,
        "lockmount.egress": event.egress.as_ref().map(|hosts| json!(hosts).to_string()),
    });
    for (key, value) in &session.labels {
        all[format!("lockmount.label.{key}")] = json!(value);
    }
    record(&event.time, &event.event.to_string(), &all)
}

/// Returns the record of a decision.
pub fn decision_record(decision: &Decision) -> Record {
    let all = json!({
        "log.record.uid": decision.id,
        "gen_ai.skill.name": decision.name,
        "user.name": decision.actor,
        "lockmount.digest": decision.digest,
        "lockmount.version": decision.label,
        "lockmount.state": decision.about.is_none().then_some(decision.state),
        "lockmount.about": decision.about,
        "lockmount.rollout": decision.rollout.as_ref().map(|step| json!(step).to_string()),
        "lockmount.key": decision.key,
        "lockmount.channel": decision.channel,
        "lockmount.grants": (!decision.grants.is_empty()).then(|| Route::list(&decision.grants)),
        "lockmount.reason": decision.reason,
    });
    Record(record(&decision.time.to_string(), "decision", &all))
}

/// Returns the record of each event of a session.
pub fn session_records(log: &Log, Unsent { session, uid }: &Unsent) -> Result<Vec<Record>> {
    let history = log.history();
    let offers = history.offered_versions(session)?;
    let offers: HashMap<_, _> = offers.iter().map(|offer| (&offer.digest, offer)).collect();
    let mut records = Vec::new();
    for row in history.sessions(Some(session))? {
        for event in history.events(Some(session))? {
            let offer = event.digest.as_ref().and_then(|digest| offers.get(digest));
            records.push(Record(event_record(uid, &row, &event, offer.copied())));
        }
    }
    Ok(records)
}

/// One event or decision, as a collector takes it.
pub struct Record(LogRecord);

impl Record {
    /// Names the record for a person: what it is of, and its `log.record.uid`.
    pub(super) fn describe(&self) -> String {
        let Self(record) = self;
        let uid = record.attributes.iter().find(|attribute| attribute.key == "log.record.uid");
        let uid = uid.and_then(|uid| uid.value.string.as_deref());
        format!("{} {}", record.event_name, uid.unwrap_or_default())
    }
}

/// Returns the request that carries `records`. `resource` is a JSON object about their sender.
pub(super) fn request(resource: &Value, records: &[Record]) -> wire::Request {
    let log_records = records.iter().map(|Record(record)| record.clone()).collect();
    let resource_logs = wire::ResourceLogs {
        resource: wire::Resource { attributes: attributes(resource) },
        scope_logs: wire::ScopeLogs { log_records },
    };
    wire::Request { resource_logs }
}
