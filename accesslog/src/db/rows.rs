//! A struct for each table of the log whose rows are read or written whole.
//!
//! A field has the name of its column. [`crate::Event`] is the struct of the `event` table, and
//! [`crate::analysis::facts::TrialArm`] that of `arm`.

use std::collections::BTreeMap;

use lockmount_skill::{Activation, Digest, Layer, Origin, SkillName};
use serde::{Deserialize, Serialize};

use crate::{
    Access, Caller, Cause, EntryRun, Error, Hook, Lenient, Offer, Op, Ranking, Result,
    RoutedTokens, RouterInput, RouterMode, Routing, Run, SessionId, Signal, Time,
};

/// A row to insert, with the id of the session that it belongs to.
#[derive(Serialize)]
pub(super) struct OfSession<T> {
    pub session: i64,
    #[serde(flatten)]
    pub row: T,
}

/// A row to insert, with its place among those of its session.
#[derive(Serialize)]
pub(super) struct InSequence<T> {
    pub session: i64,
    pub seq: u64,
    #[serde(flatten)]
    pub row: T,
}

/// A row of `session`, without its id and its journal's position.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredSession {
    pub name: SessionId,
    pub harness: String,
    pub lock_digest: Lenient<Digest>,
    pub labels: BTreeMap<String, String>,
    pub repository: Option<String>,
    pub confined: bool,
    pub hook: Hook,
    /// The id of the document that has its rules.
    pub rules: i64,
    /// The id of the document that has its lock.
    pub lock: i64,
    pub started: Time,
    pub ended: Option<Time>,
    /// When its command ended, for as long as its journal may still grow.
    pub lingers_since: Option<Time>,
    pub abnormal: bool,
    pub exit_code: Option<i32>,
    pub dropped: u64,
    pub restarts: u64,
    pub pruned: bool,
    pub runs_observed: bool,
    pub revision: i64,
    pub uid: String,
    pub host: Option<String>,
    pub signature: Option<super::Mark>,
    /// The id of the key that signed it, if it was collected.
    pub signer: Option<String>,
    pub resumed: bool,
    pub resumed_from: Option<String>,
    pub model: Option<String>,
    pub tool_errors: Option<u32>,
    pub interruptions: Option<u32>,
    pub abandoned_loads: Option<u32>,
    pub router: Option<Lenient<RouterMode>>,
    pub router_fixed: Option<bool>,
    pub router_input: Option<Lenient<RouterInput>>,
    pub router_loads: Option<u32>,
    pub router_hits: Option<u32>,
    pub router_saved_tokens: Option<i64>,
}

impl StoredSession {
    /// Returns how the router took part, if it did and this lockmount knows that way.
    pub fn routing(&self) -> Option<Routing> {
        Some(Routing {
            mode: *self.router.as_ref()?.known()?,
            is_fixed: self.router_fixed?,
            input: *self.router_input.as_ref()?.known()?,
        })
    }
}

/// A row of `version`, without its id.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredVersion {
    pub skill: Lenient<SkillName>,
    pub origin: Origin,
    pub digest: Lenient<Digest>,
    pub label: String,
}

/// A row of `offer`, without the ids of its session and its version.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredTerms {
    pub slot: usize,
    pub activation: Lenient<Activation>,
    pub loads_observed: bool,
    pub runs_observed: bool,
    pub files: usize,
    pub folders: usize,
    pub catalog_tokens: u64,
    pub body_tokens: u64,
    pub layer: Lenient<Layer>,
    pub set_name: Option<String>,
    pub required: bool,
    pub in_scope: bool,
    pub contested: bool,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub in_extra_folder: bool,
    pub roots: u32,
    pub is_linked: bool,
    /// Whether a resumed conversation already held the body, unless that is not known.
    pub carried: Option<bool>,
    /// [`RoutedTokens::unrouted`], if the router chooses from this offer.
    pub unrouted_tokens: Option<u64>,
    /// [`RoutedTokens::withheld`], in the same case.
    pub withheld_tokens: Option<u64>,
    /// Whether the router kept the description from the model throughout, if that was up to it.
    pub withheld: Option<bool>,
}

/// An offer as the log has it. Unlike an [`Offer`], it may come from another host.
pub(super) struct StoredOffer {
    pub version: StoredVersion,
    pub terms: StoredTerms,
}

impl StoredOffer {
    /// Returns the rows of an offer that begins at `since`, or else with its session.
    pub fn new(offer: &Offer, slot: usize, since: Option<Time>) -> Self {
        let version = StoredVersion {
            skill: offer.skill.clone().into(),
            origin: offer.origin.clone(),
            digest: offer.digest.into(),
            label: offer.label.clone(),
        };
        let terms = StoredTerms {
            slot,
            activation: offer.activation.into(),
            loads_observed: false,
            runs_observed: false,
            files: offer.files,
            folders: offer.folders,
            catalog_tokens: offer.catalog_tokens,
            body_tokens: offer.body_tokens,
            layer: offer.layer.into(),
            set_name: offer.set.clone(),
            required: offer.required,
            in_scope: offer.in_scope,
            contested: offer.contested,
            since,
            until: None,
            in_extra_folder: offer.in_extra_folder,
            roots: offer.roots,
            is_linked: offer.is_linked,
            carried: Some(false),
            unrouted_tokens: offer.routed.map(|tokens| tokens.unrouted),
            withheld_tokens: offer.routed.map(|tokens| tokens.withheld),
            withheld: None,
        };
        Self { version, terms }
    }

    /// Returns the offer as derivation takes it. A foreign value is an error, since its meaning for
    /// the events is not known.
    pub fn to_offer(&self) -> Result<Offer> {
        let Self { version, terms } = self;
        let routed = terms.unrouted_tokens.zip(terms.withheld_tokens);
        Ok(Offer {
            skill: known(&version.skill)?,
            origin: version.origin.clone(),
            digest: known(&version.digest)?,
            label: version.label.clone(),
            activation: known(&terms.activation)?,
            layer: known(&terms.layer)?,
            set: terms.set_name.clone(),
            required: terms.required,
            in_scope: terms.in_scope,
            contested: terms.contested,
            in_extra_folder: terms.in_extra_folder,
            roots: terms.roots,
            is_linked: terms.is_linked,
            since: terms.since,
            until: terms.until,
            files: terms.files,
            folders: terms.folders,
            catalog_tokens: terms.catalog_tokens,
            body_tokens: terms.body_tokens,
            routed: routed.map(|(unrouted, withheld)| RoutedTokens { unrouted, withheld }),
        })
    }
}

/// Returns a session's `runs_observed`. That is false if some callers could not be seen, and also
/// if the session has offers and none of them has its runs observed.
pub(super) fn runs_observed(sees_callers: bool, offers: &[StoredOffer]) -> bool {
    sees_callers && (offers.is_empty() || offers.iter().any(|offer| offer.terms.runs_observed))
}

/// Returns a value that derivation needs, or the error that it is foreign.
pub(super) fn known<T: Clone>(value: &Lenient<T>) -> Result<T> {
    match value {
        Lenient::Known(value) => Ok(value.clone()),
        Lenient::Foreign(text) => Err(Error::ForeignValue(text.clone())),
    }
}

/// A row of `access`, without its key.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredAccess {
    time: Time,
    op: Op,
    slot: Option<usize>,
    name: Option<String>,
    path: Option<String>,
    root: u8,
    pid: Option<u32>,
    program: Option<String>,
    parents: Option<Vec<u32>>,
    handle: Option<u64>,
    bytes_read: Option<u64>,
    read_to_end: Option<bool>,
    run: Option<Run>,
    exit_code: Option<i32>,
    error: Option<Lenient<Cause>>,
    signal: Option<Signal>,
    lines: Option<u64>,
    entry: Option<Box<EntryRun>>,
    ranking: Option<Box<Ranking>>,
}

impl From<Access> for StoredAccess {
    fn from(access: Access) -> Self {
        let caller = access.caller.as_ref();
        Self {
            time: access.time,
            op: access.op,
            slot: access.slot,
            path: access.stored_path(),
            root: access.root,
            pid: caller.map(|caller| caller.pid),
            program: caller.map(|caller| caller.program.clone()),
            parents: access.caller.map(|caller| caller.parents),
            name: access.name,
            handle: access.handle,
            bytes_read: access.bytes_read,
            read_to_end: access.read_to_end,
            run: access.run,
            exit_code: access.exit_code,
            error: access.cause,
            signal: access.signal,
            lines: access.lines,
            entry: access.entry,
            ranking: access.ranking,
        }
    }
}

impl From<StoredAccess> for Access {
    fn from(row: StoredAccess) -> Self {
        let caller = row.pid.zip(row.program).zip(row.parents);
        let access = Self {
            time: row.time,
            op: row.op,
            slot: row.slot,
            name: row.name,
            path: row.path,
            in_extra_folder: false,
            root: row.root,
            caller: caller.map(|((pid, program), parents)| Caller { pid, program, parents }),
            handle: row.handle,
            bytes_read: row.bytes_read,
            read_to_end: row.read_to_end,
            run: row.run,
            lines: row.lines,
            exit_code: row.exit_code,
            cause: row.error,
            signal: row.signal,
            entry: row.entry,
            ranking: row.ranking,
        };
        access.with_path_decoded()
    }
}
