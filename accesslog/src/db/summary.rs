//! The summary cache: a row for each session with all that analysis needs, so that no question
//! scans the events.
//!
//! ```text
//! summary.menu     the id of a document: the session's offers, as JSON, which many sessions share
//! summary.usage    a `Vec<SlotUsage>` in postcard's encoding, and then the version's mark
//! detail.detail    a `Detail` in postcard's encoding, and then the version's mark
//! ```
//!
//! A summary is *stale* if it is missing, has another mark or none, or cannot be decoded. It is
//! then rebuilt from the session's offers and events, which pruned and collected sessions have too.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use lockmount_skill::{Activation, over_https};
use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::rows::StoredOffer;
use super::sql::{self, NamedRow};
use super::{SESSIONS_PER_TRANSACTION, tables};
use crate::analysis::facts::{Facts, Filter, MenuItem, RouterFacts, SessionFacts};
use crate::analysis::usage::{Detail, SlotUsage};
use crate::{
    Event, EventKind, Friction, Lenient, Recalled, Result, RouterInput, RouterMode, Routing, Time,
};

/// What each blob ends with. Its last byte is the version.
///
/// Raise the version with any change to the encoding or the meaning of [`MenuItem`], [`SlotUsage`]
/// or [`Detail`]. The test `each_version_of_the_summary_keeps_its_encoding` holds each one's bytes.
const VERSION_MARK: &[u8] = b"ver\x05";

/// What is cached of one session.
pub(super) struct Summary {
    menu: Vec<MenuItem>,
    usage: Vec<SlotUsage>,
    detail: Detail,
}

impl Summary {
    /// Sums up a session from its offers, by slot, and its events.
    pub fn of(offers: &[StoredOffer], events: &[Event]) -> Self {
        let listings = events.iter().filter(|event| event.kind == EventKind::SkillListed);
        let listed: HashSet<usize> = listings.filter_map(|listing| listing.slot).collect();
        let items = offers.iter().enumerate();
        let menu: Vec<_> =
            items.map(|(slot, offer)| menu_item(offer, listed.contains(&slot))).collect();
        let carried = offers.iter().filter(|offer| offer.terms.carried == Some(true));
        let usage = SlotUsage::of(&menu, events, carried.map(|offer| offer.terms.slot));
        Self { usage, detail: Detail::of(events), menu }
    }

    /// Sums up a session from what the log has stored of it.
    fn rebuild(db: &Connection, id: i64) -> rusqlite::Result<Self> {
        Ok(Self::of(&tables::load_offers(db, id)?, &tables::load_known_events(db, id)?))
    }

    /// Stores this as the summary of the session with the row id `id`.
    pub fn store(&self, db: &Connection, id: i64) -> rusqlite::Result<()> {
        let menu = tables::store_json(db, &self.menu)?;
        let insert = "INSERT OR REPLACE INTO summary (session, menu, usage) VALUES (?, ?, ?)";
        sql::execute(db, insert, params![id, menu, encode(&self.usage)?])?;
        let insert = "INSERT OR REPLACE INTO detail (session, detail) VALUES (?, ?)";
        sql::execute(db, insert, params![id, encode(&self.detail)?]).map(drop)
    }
}

fn menu_item(offer: &StoredOffer, is_listed: bool) -> MenuItem {
    let StoredOffer { version, terms } = offer;
    // An activation that this lockmount does not know counts as the usual one.
    let activation = terms.activation.known().copied().unwrap_or(Activation::Auto);
    let is_choice = match activation {
        Activation::Auto | Activation::NameOnly | Activation::Off => true,
        Activation::Manual | Activation::Preload => false,
    };
    // What the router sent is in the usage, so that routed sessions can share a menu too.
    let least_tokens = terms.withheld.and(terms.withheld_tokens).unwrap_or(terms.catalog_tokens);
    let catalog_tokens = if is_listed { least_tokens } else { 0 };
    let preloaded_tokens = if activation == Activation::Preload { terms.body_tokens } else { 0 };
    MenuItem {
        skill: version.skill.clone(),
        origin: version.origin.clone(),
        digest: version.digest.clone(),
        label: version.label.clone(),
        set: terms.set_name.clone(),
        is_observed: terms.loads_observed,
        // The model has no choice to make about a body that its conversation may already hold.
        is_choice: is_choice && terms.carried.is_some(),
        is_routed: terms.withheld.is_some(),
        is_name_only: activation == Activation::NameOnly,
        in_scope: terms.in_scope,
        reads_observed: terms.files > 0 && !terms.is_linked,
        runs_observed: terms.runs_observed,
        tokens: catalog_tokens + preloaded_tokens,
    }
}

fn encode(value: &impl Serialize) -> rusqlite::Result<Vec<u8>> {
    let mut bytes = postcard::to_stdvec(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
    bytes.extend(VERSION_MARK);
    Ok(bytes)
}

/// Decodes a blob, unless it is stale.
fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes.strip_suffix(VERSION_MARK)?).ok()?;
    rest.is_empty().then_some(value)
}

/// The summaries of a log's sessions.
pub struct Summaries<'a> {
    pub(super) db: &'a Connection,
    /// The connection's usual timeout.
    pub(super) timeout: Duration,
}

/// How much of each session is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Usage,
    Everything,
}

/// What a reading does with a session whose summary is stale.
#[derive(Clone, Copy)]
enum WhenStale {
    LeaveOut,
    RebuildInMemory,
}

impl Summaries<'_> {
    /// The key of the label that [`Self::label_hosts`] gives.
    pub const HOST_LABEL: &'static str = "host";

    /// Returns the sessions that `filter` takes, with what each was offered and what it used.
    pub fn facts(&self, filter: &Filter) -> Result<Facts> {
        self.read(filter, Depth::Usage)
    }

    /// Returns [`Self::facts`] with each session's files, scripts, missing names, outcomes and
    /// arms.
    pub fn all_facts(&self, filter: &Filter) -> Result<Facts> {
        self.read(filter, Depth::Everything)
    }

    /// Gives each collected session among `facts` the label [`Self::HOST_LABEL`], with the host that it
    /// ran on. A session that has such a label of its own keeps it.
    pub fn label_hosts(&self, facts: &mut Facts) -> Result<()> {
        let query = "SELECT id AS session, host FROM session WHERE host IS NOT NULL";
        sql::for_each_row(self.db, query, [], |row| {
            if let Some(session) = session_of(facts, &row)? {
                let labels = Arc::make_mut(&mut session.labels);
                labels.entry(Self::HOST_LABEL.into()).or_insert(row.get("host")?);
            }
            Ok(())
        })?;
        Ok(())
    }

    fn read(&self, filter: &Filter, depth: Depth) -> Result<Facts> {
        let first = Reading::of(self.db, filter, depth, WhenStale::LeaveOut)?;
        if first.stale.is_empty() {
            return Ok(first.facts);
        }
        // Storing them only saves work next time. So a log that is busy, full or read-only is
        // neither waited for nor an error.
        self.db.busy_timeout(Duration::ZERO)?;
        let _ = self.store_rebuilt(&first.stale);
        self.db.busy_timeout(self.timeout)?;
        Ok(Reading::of(self.db, filter, depth, WhenStale::RebuildInMemory)?.facts)
    }

    /// Rebuilds summaries under the write lock, so that none overwrites a newer one from a drain.
    fn store_rebuilt(&self, ids: &[i64]) -> rusqlite::Result<()> {
        for some in ids.chunks(SESSIONS_PER_TRANSACTION) {
            let tx = sql::begin_writing(self.db)?;
            for id in some {
                Summary::rebuild(&tx, *id)?.store(&tx, *id)?;
            }
            tx.commit()?;
        }
        Ok(())
    }
}

/// The columns of `session` that analysis needs, with those of its summary if it has one.
#[derive(Deserialize)]
struct SummaryRow<'a> {
    id: i64,
    harness: String,
    repository: Option<String>,
    labels: &'a str,
    started: Time,
    ended: Option<Time>,
    exit_code: Option<i32>,
    model: Option<String>,
    tool_errors: Option<u32>,
    interruptions: Option<u32>,
    abandoned_loads: Option<u32>,
    router: Option<Lenient<RouterMode>>,
    router_fixed: Option<bool>,
    router_input: Option<Lenient<RouterInput>>,
    router_loads: Option<u32>,
    router_hits: Option<u32>,
    router_saved_tokens: Option<i64>,
    menu: Option<i64>,
    usage: Option<&'a [u8]>,
    detail: Option<&'a [u8]>,
}

impl SummaryRow<'_> {
    fn router(&self) -> Option<Box<RouterFacts>> {
        let routing = Routing {
            mode: *self.router.as_ref()?.known()?,
            is_fixed: self.router_fixed?,
            input: *self.router_input.as_ref()?.known()?,
        };
        let measured = self.router_loads.zip(self.router_hits);
        Some(Box::new(RouterFacts {
            routing,
            recalled: measured.map(|(loads, hits)| Recalled { loads, hits }).unwrap_or_default(),
            saved_tokens: self.router_saved_tokens.unwrap_or(0),
        }))
    }
}

/// A summary whose menu has been added to the facts.
struct Decoded {
    menu: usize,
    usage: Vec<SlotUsage>,
    detail: Detail,
}

/// One pass over the summaries, in one snapshot of the log.
#[derive(Default)]
struct Reading {
    facts: Facts,
    /// The row ids of the sessions that were left out.
    stale: Vec<i64>,
    /// The index among the facts' menus of each menu's document.
    menus_by_document: HashMap<i64, usize>,
    /// The index among the facts' menus of each menu's JSON.
    menus_by_text: HashMap<String, usize>,
    /// Each distinct set of labels, by its JSON.
    labels: HashMap<String, Arc<BTreeMap<String, String>>>,
    /// The first spelling of each repository's URL, by its HTTPS form.
    repositories: HashMap<String, String>,
}

impl Reading {
    fn of(db: &Connection, filter: &Filter, depth: Depth, when_stale: WhenStale) -> Result<Self> {
        let _snapshot = db.unchecked_transaction()?;
        let detail = match depth {
            Depth::Usage => "NULL",
            Depth::Everything => "(SELECT detail FROM detail WHERE detail.session = id)",
        };
        // The casts make a value of the wrong type stale, and not an error. A running session
        // without a summary is left out, since it has not been drained yet.
        let query = format!(
            "SELECT id, harness, repository, labels, started, ended, exit_code,
                 model, tool_errors, interruptions, abandoned_loads,
                 router, router_fixed, router_input, router_loads, router_hits, router_saved_tokens,
                 CAST(menu AS INTEGER) AS menu, CAST(usage AS BLOB) AS usage,
                 CAST({detail} AS BLOB) AS detail
             FROM session LEFT JOIN summary ON summary.session = id
             WHERE started >= ?1 AND started < ?2 AND (menu IS NOT NULL OR ended IS NOT NULL)
             ORDER BY id"
        );
        let period = [filter.since.unwrap_or(Time::MIN).0, filter.until.unwrap_or(Time::MAX).0];
        let mut reading = Self::default();
        sql::for_each_row(db, &query, period, |row| {
            let session: SummaryRow = row.parse()?;
            let labels = reading.shared_labels(session.labels);
            if filter.labels.iter().any(|(key, value)| labels.get(key) != Some(value)) {
                return Ok(());
            }
            let summary = match (reading.decode_cached(db, &session, depth), when_stale) {
                (Some(summary), _) => summary,
                (None, WhenStale::RebuildInMemory) => reading.rebuild(db, session.id)?,
                (None, WhenStale::LeaveOut) => {
                    reading.stale.push(session.id);
                    return Ok(());
                }
            };
            let router = session.router();
            let repository = session.repository.map(|url| reading.first_spelling(url));
            reading.facts.sessions.push(SessionFacts {
                id: session.id,
                harness: session.harness,
                repository,
                labels,
                started: session.started,
                ended: session.ended,
                exit_code: session.exit_code,
                model: session.model,
                friction: Friction {
                    tool_errors: session.tool_errors,
                    interruptions: session.interruptions,
                    abandoned_loads: session.abandoned_loads,
                },
                router,
                menu: summary.menu,
                usage: summary.usage,
                detail: summary.detail,
                outcomes: Vec::new(),
                unsettled: Vec::new(),
                arms: Vec::new(),
            });
            Ok(())
        })?;
        if depth == Depth::Everything {
            reading.add_outcomes_and_arms(db)?;
            reading.facts.add_counts_as_outcomes();
        }
        Ok(reading)
    }

    fn shared_labels(&mut self, json: &str) -> Arc<BTreeMap<String, String>> {
        if let Some(labels) = self.labels.get(json) {
            return labels.clone();
        }
        let labels = Arc::new(serde_json::from_str(json).unwrap_or_default());
        self.labels.entry(json.to_owned()).or_insert(labels).clone()
    }

    /// Gives the SSH and HTTPS URLs of a repository one spelling, so that they are one group.
    fn first_spelling(&mut self, url: String) -> String {
        self.repositories.entry(over_https(&url)).or_insert(url).clone()
    }

    /// Decodes the summary in a row, unless it is stale.
    fn decode_cached(
        &mut self,
        db: &Connection,
        row: &SummaryRow,
        depth: Depth,
    ) -> Option<Decoded> {
        let document = row.menu?;
        let usage = decode(row.usage?)?;
        let detail = match depth {
            Depth::Usage => Detail::default(),
            Depth::Everything => decode(row.detail?)?,
        };
        if let Some(&menu) = self.menus_by_document.get(&document) {
            return Some(Decoded { menu, usage, detail });
        }
        let text = tables::load_document(db, document).ok()?;
        let items = serde_json::from_str(&text).ok()?;
        let menu = self.add_menu(text, items);
        self.menus_by_document.insert(document, menu);
        Some(Decoded { menu, usage, detail })
    }

    fn rebuild(&mut self, db: &Connection, id: i64) -> rusqlite::Result<Decoded> {
        let Summary { menu, usage, detail } = Summary::rebuild(db, id)?;
        let text = sql::to_json(&menu)?.to_string();
        Ok(Decoded { menu: self.add_menu(text, menu), usage, detail })
    }

    /// Adds a menu to the facts unless they have it, and returns its index.
    fn add_menu(&mut self, text: String, items: Vec<MenuItem>) -> usize {
        *self.menus_by_text.entry(text).or_insert_with(|| {
            self.facts.menus.push(items);
            self.facts.menus.len() - 1
        })
    }

    fn add_outcomes_and_arms(&mut self, db: &Connection) -> rusqlite::Result<()> {
        // A reading of git that changes nothing leaves no trace, but it settles little either.
        let query = "SELECT coalesce(max(recorded), 0) FROM outcome WHERE from_git";
        let git_read_at = Time(db.query_row(query, [], |row| row.get(0))?).min(Time::now());
        let query = "SELECT session, key, value, is_boolean, from_git FROM outcome";
        sql::for_each_row(db, query, [], |row| {
            let Some(index) = index_of(&self.facts, &row)? else { return Ok(()) };
            if row.get("from_git")? {
                self.facts.add_from_git(index, row.parse()?, git_read_at);
            } else {
                self.facts.sessions[index].outcomes.push(row.parse()?);
            }
            Ok(())
        })?;
        sql::for_each_row(db, "SELECT * FROM arm", [], |row| {
            if let Some(session) = session_of(&mut self.facts, &row)? {
                session.arms.push(row.parse()?);
            }
            Ok(())
        })
    }
}

/// Returns the session that a row belongs to, if it is among the facts.
fn session_of<'a>(
    facts: &'a mut Facts,
    row: &NamedRow,
) -> rusqlite::Result<Option<&'a mut SessionFacts>> {
    Ok(index_of(facts, row)?.map(|index| &mut facts.sessions[index]))
}

/// Returns the index among the facts of the session that a row belongs to.
fn index_of(facts: &Facts, row: &NamedRow) -> rusqlite::Result<Option<usize>> {
    let id: i64 = row.get("session")?;
    Ok(facts.sessions.binary_search_by_key(&id, |session| session.id).ok())
}
