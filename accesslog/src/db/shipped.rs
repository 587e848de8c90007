//! The tables of a batch: the columns that are written, and the rows that are read back.
//!
//! Each table begins with the columns `id` and `revision`, which say whose rows they are.

use lockmount_skill::{Activation, Digest, Layer, Origin, SkillName};
use serde::{Deserialize, Deserializer};

use super::commits;
use super::outcomes::Change;
use super::parquet::ColumnType::{self, Integer, Real, Text, Time as Timestamp};
use super::rows::{StoredOffer, StoredTerms, StoredVersion};
use crate::analysis::facts::TrialArm;
use crate::{
    Event, EventKind, Evidence, Hook, Lenient, RouterInput, RouterMode, SessionId, Time, Trigger,
};

/// How one table of a batch is selected from the log.
pub(super) struct ShippedTable {
    pub name: &'static str,
    /// What it joins to the session `s`.
    pub joins: &'static str,
    /// The SQL and the type of each column after [`KEY_COLUMNS`].
    pub columns: &'static [(&'static str, ColumnType)],
}

/// The columns that every table begins with.
pub(super) const KEY_COLUMNS: [(&str, ColumnType); 2] =
    [("s.uid AS id", Text), ("s.revision", Integer)];

/// The tables of a batch of sessions, in the order in which their files are written.
pub(super) const TABLES: [ShippedTable; 5] = [
    ShippedTable {
        name: "offers",
        joins: "JOIN offer o ON o.session = s.id JOIN version v ON v.id = o.version",
        columns: &[
            ("o.slot", Integer),
            ("v.skill", Text),
            ("v.origin", Text),
            ("v.digest", Text),
            ("v.label", Text),
            ("o.activation", Text),
            ("o.loads_observed", Integer),
            ("o.layer", Text),
            ("o.set_name", Text),
            ("o.required", Integer),
            ("o.in_scope", Integer),
            ("o.files", Integer),
            ("o.catalog_tokens", Integer),
            ("o.body_tokens", Integer),
            ("o.runs_observed", Integer),
            ("o.is_linked", Integer),
            ("o.carried", Integer),
            ("o.unrouted_tokens", Integer),
            ("o.withheld_tokens", Integer),
            ("o.withheld", Integer),
        ],
    },
    ShippedTable {
        name: "events",
        joins: "JOIN event e ON e.session = s.id
                LEFT JOIN offer o ON o.session = s.id AND o.slot = e.slot
                LEFT JOIN version v ON v.id = o.version",
        columns: &[
            ("e.seq", Integer),
            ("e.time", Timestamp),
            ("e.kind AS event", Text),
            ("e.slot", Integer),
            ("CASE WHEN e.slot IS NULL THEN e.name ELSE v.skill END AS skill", Text),
            ("CASE WHEN NOT e.is_version_unknown THEN v.digest END AS digest", Text),
            ("e.path", Text),
            ("e.trigger", Text),
            ("e.evidence", Text),
            ("e.turn", Integer),
            ("e.tokens", Integer),
            ("e.exit_code", Integer),
            ("e.duration_ms", Integer),
            ("e.conversation", Integer),
            ("e.egress", Text),
            ("e.abandoned", Integer),
            ("e.rank", Integer),
        ],
    },
    ShippedTable {
        name: "trials",
        joins: "JOIN arm a ON a.session = s.id",
        columns: &[
            ("a.trial", Text),
            ("a.share", Real),
            ("a.is_treated", Integer),
            ("a.skill", Text),
            ("a.origin", Text),
            ("a.digest AS tried", Text),
            ("a.usual", Text),
        ],
    },
    ShippedTable {
        name: "outcomes",
        joins: "JOIN outcome o ON o.session = s.id",
        columns: &[
            ("o.key", Text),
            ("o.value", Real),
            ("o.is_boolean", Integer),
            ("o.recorded", Timestamp),
            ("o.from_git", Integer),
        ],
    },
    ShippedTable {
        name: "sessions",
        joins: "",
        columns: &[
            ("s.name AS session", Text),
            ("s.harness", Text),
            ("s.lock_digest", Text),
            ("s.labels", Text),
            ("s.repository", Text),
            ("s.started", Timestamp),
            ("s.ended", Timestamp),
            ("s.exit_code", Integer),
            ("s.dropped", Integer),
            ("s.abnormal", Integer),
            ("s.confined", Integer),
            ("s.hook", Text),
            ("s.restarts", Integer),
            ("s.runs_observed", Integer),
            ("s.resumed", Integer),
            ("s.resumed_from", Text),
            (commits::AS_JSON, Text),
            ("s.model", Text),
            ("s.tool_errors", Integer),
            ("s.interruptions", Integer),
            ("s.abandoned_loads", Integer),
            ("s.router", Text),
            ("s.router_fixed", Integer),
            ("s.router_input", Text),
            ("s.router_loads", Integer),
            ("s.router_hits", Integer),
            ("s.router_saved_tokens", Integer),
        ],
    },
];

/// The one table of a batch of added outcomes.
pub(super) const ADDED_OUTCOMES: ShippedTable = ShippedTable {
    name: "outcomes-added",
    joins: "JOIN added_outcome a ON a.uid = s.uid",
    columns: &[
        ("a.key", Text),
        ("a.value", Real),
        ("a.is_boolean", Integer),
        ("a.recorded", Timestamp),
        ("a.from_git", Integer),
        ("s.name AS session", Text),
        ("s.labels", Text),
        ("s.started", Timestamp),
    ],
};

/// Reads a `bool` that is written as a number.
fn flag<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    u8::deserialize(from).map(|number| number != 0)
}

// Counts are read as `u32`, so that no host can send one that makes a sum overflow.

#[derive(Deserialize)]
pub(super) struct ShippedSession {
    pub id: String,
    pub revision: i64,
    pub session: SessionId,
    pub harness: String,
    pub lock_digest: Lenient<Digest>,
    /// A JSON object.
    pub labels: String,
    pub repository: Option<String>,
    pub started: Time,
    pub ended: Time,
    pub exit_code: Option<i32>,
    pub dropped: u32,
    #[serde(deserialize_with = "flag")]
    pub abnormal: bool,
    #[serde(deserialize_with = "flag")]
    pub confined: bool,
    pub hook: Hook,
    pub restarts: u32,
    #[serde(deserialize_with = "flag")]
    pub runs_observed: bool,
    #[serde(default, deserialize_with = "flag")]
    pub resumed: bool,
    pub resumed_from: Option<String>,
    /// A JSON array, unless the session made none.
    pub commits: Option<String>,
    pub model: Option<String>,
    pub tool_errors: Option<u32>,
    pub interruptions: Option<u32>,
    pub abandoned_loads: Option<u32>,
    pub router: Option<Lenient<RouterMode>>,
    pub router_fixed: Option<u8>,
    pub router_input: Option<Lenient<RouterInput>>,
    pub router_loads: Option<u32>,
    pub router_hits: Option<u32>,
    pub router_saved_tokens: Option<i64>,
}

#[derive(Deserialize)]
pub(super) struct ShippedOffer {
    pub slot: usize,
    skill: Lenient<SkillName>,
    origin: Origin,
    digest: Lenient<Digest>,
    label: String,
    activation: Lenient<Activation>,
    #[serde(deserialize_with = "flag")]
    loads_observed: bool,
    layer: Lenient<Layer>,
    set_name: Option<String>,
    #[serde(deserialize_with = "flag")]
    required: bool,
    #[serde(deserialize_with = "flag")]
    in_scope: bool,
    files: usize,
    catalog_tokens: u32,
    body_tokens: u32,
    /// A batch from before this column was added lacks it.
    runs_observed: Option<u8>,
    #[serde(default, deserialize_with = "flag")]
    is_linked: bool,
    /// Null if it is not known, and in a batch from before this column was added.
    carried: Option<u8>,
    unrouted_tokens: Option<u32>,
    withheld_tokens: Option<u32>,
    withheld: Option<u8>,
}

impl StoredOffer {
    /// Returns the rows of an offer that was shipped with `session`.
    pub fn from_shipped(row: ShippedOffer, session: &ShippedSession) -> Self {
        let runs_observed = match row.runs_observed {
            Some(number) => number != 0,
            None => session.runs_observed && row.files > 0,
        };
        let ShippedOffer { skill, origin, digest, label, .. } = row;
        let terms = StoredTerms {
            slot: row.slot,
            activation: row.activation,
            loads_observed: row.loads_observed,
            runs_observed,
            is_linked: row.is_linked,
            carried: if session.resumed { row.carried.map(|flag| flag != 0) } else { Some(false) },
            unrouted_tokens: row.unrouted_tokens.map(u64::from),
            withheld_tokens: row.withheld_tokens.map(u64::from),
            withheld: row.withheld.map(|flag| flag != 0),
            files: row.files,
            catalog_tokens: row.catalog_tokens.into(),
            body_tokens: row.body_tokens.into(),
            layer: row.layer,
            set_name: row.set_name,
            required: row.required,
            in_scope: row.in_scope,
            // Only derivation needs the rest, so it is not shipped.
            folders: 0,
            contested: false,
            since: None,
            until: None,
            in_extra_folder: false,
            roots: 0,
        };
        Self { version: StoredVersion { skill, origin, digest, label }, terms }
    }
}

#[derive(Deserialize)]
pub(super) struct ShippedEvent {
    pub seq: u64,
    time: Time,
    event: EventKind,
    pub slot: Option<usize>,
    skill: Option<String>,
    digest: Option<String>,
    path: Option<String>,
    trigger: Option<Trigger>,
    evidence: Evidence,
    conversation: Option<u32>,
    turn: Option<u32>,
    tokens: Option<u32>,
    exit_code: Option<i32>,
    duration_ms: Option<u64>,
    /// It is JSON.
    egress: Option<String>,
    abandoned: Option<u8>,
    rank: Option<u32>,
}

impl From<ShippedEvent> for Event {
    fn from(row: ShippedEvent) -> Self {
        Self {
            time: row.time,
            kind: row.event,
            evidence: row.evidence,
            slot: row.slot,
            name: row.skill.filter(|_| row.slot.is_none()),
            path: row.path,
            trigger: row.trigger,
            conversation: row.conversation,
            turn: row.turn,
            tokens: row.tokens.map(u64::from),
            exit_code: row.exit_code,
            duration_ms: row.duration_ms,
            egress: row.egress.and_then(|json| serde_json::from_str(&json).ok()),
            abandoned: row.abandoned.map(|flag| flag != 0),
            is_version_unknown: row.slot.is_some() && row.digest.is_none(),
            rank: row.rank,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct ShippedArm {
    trial: String,
    share: f64,
    #[serde(deserialize_with = "flag")]
    is_treated: bool,
    skill: Lenient<SkillName>,
    origin: Origin,
    tried: Option<Lenient<Digest>>,
    usual: Lenient<Digest>,
}

impl From<ShippedArm> for TrialArm {
    fn from(row: ShippedArm) -> Self {
        let ShippedArm { trial, share, is_treated, skill, origin, tried, usual } = row;
        Self { trial, share, is_treated, skill, origin, digest: tried, usual }
    }
}

#[derive(Deserialize)]
pub(super) struct ShippedOutcome {
    key: String,
    value: f64,
    #[serde(deserialize_with = "flag")]
    is_boolean: bool,
    recorded: Time,
    #[serde(default, deserialize_with = "flag")]
    from_git: bool,
}

impl From<ShippedOutcome> for Change {
    fn from(row: ShippedOutcome) -> Self {
        let ShippedOutcome { key, value, is_boolean, recorded, from_git } = row;
        Self { key, value: Some(value), is_boolean, recorded, from_git, is_collected: true }
    }
}

/// A row of [`ADDED_OUTCOMES`].
#[derive(Deserialize)]
pub(super) struct ShippedAddition {
    pub id: String,
    /// A JSON object.
    pub labels: String,
    pub started: Time,
    key: String,
    /// Null for a removal.
    value: Option<f64>,
    #[serde(deserialize_with = "flag")]
    is_boolean: bool,
    pub recorded: Time,
    #[serde(deserialize_with = "flag")]
    from_git: bool,
}

impl From<ShippedAddition> for Change {
    fn from(row: ShippedAddition) -> Self {
        let ShippedAddition { key, value, is_boolean, recorded, from_git, .. } = row;
        Self { key, value, is_boolean, recorded, from_git, is_collected: true }
    }
}
