//! Moves finished sessions from a log to a bucket or a collector.

use lockmount_accesslog::{Batch, BatchKind, Contents, Log, Parcel};
use lockmount_store::statement::{self, Kind};
use lockmount_store::{Decision, Store};
use serde::Serialize;

use super::hosts::status;
use super::records::{lists, write_batch};
use super::{log, remotes};
use crate::error::{Error, Result};
use crate::home::{Context, Location, Url};
use crate::notice::{Level, Notice, Notices};
use crate::remote::collector::{Address, Collector, Refused};
use crate::remote::{Bucket, Timeouts, otlp};
use crate::text::count;

/// How much one request to a collector has, which keeps it well under the usual limit of 4 MiB.
const SESSIONS_PER_REQUEST: usize = 20;
const EVENTS_PER_REQUEST: usize = 2000;
const DECISIONS_PER_REQUEST: usize = 1000;

/// How many of a collector's refusals are shown.
const MAX_REFUSALS_SHOWN: usize = 5;

/// Where to ship.
#[derive(Clone, Debug, Default)]
pub struct Ship {
    /// The bucket. With `None` it is the home's remote, unless there is a collector.
    pub bucket: Option<Url>,
    /// An OpenTelemetry collector, which gets events and decisions.
    pub collector: Option<Address>,
    /// Whether to ship every session as a new revision, for a bucket that has lost them.
    pub again: bool,
}

/// How shipping went at each destination that was asked for. One that is down stops no other.
#[derive(Debug)]
pub struct Shipments {
    /// The result at the bucket.
    pub bucket: Option<Result<Shipment>>,
    /// The result at the collector.
    pub collector: Option<Result<Sent>>,
}

/// What has been shipped to a bucket.
#[derive(Clone, Debug, Serialize)]
pub struct Shipment {
    /// The bucket.
    #[serde(skip)]
    pub url: Url,
    /// How many sessions.
    pub sessions: usize,
    /// How many outcomes that this home has added to collected sessions.
    pub outcomes: usize,
    /// In how many batches.
    pub batches: usize,
    /// The size of all their files.
    pub bytes: usize,
}

/// What has been sent to a collector.
#[derive(Clone, Debug, Serialize)]
pub struct Sent {
    /// The URL that the records were posted to.
    #[serde(skip)]
    pub url: String,
    /// How many sessions.
    pub sessions: usize,
    /// How many events those had.
    pub events: usize,
    /// How many decisions.
    pub decisions: usize,
    /// How many of those events and decisions the collector has refused. They are not sent again.
    pub refused: usize,
}

/// Ships the finished sessions that have not been shipped yet.
#[tracing::instrument(level = "debug", skip_all)]
pub fn ship(cx: &Context, request: &Ship) -> Result<Shipments> {
    let log = log::open(cx)?;
    let host = cx.home.config()?.host();
    if request.again {
        log.outbox().revise_all()?;
    }
    let has_bucket = request.bucket.is_some() || request.collector.is_none();
    let bucket = has_bucket.then(|| {
        let url = remotes::choose_for_records(&cx.home, request.bucket.as_ref())?;
        to_bucket(cx, &log, &url, request.again)
    });
    let collector = request.collector.as_ref().map(|address| {
        let collector = Collector::new(address, &host, &cx.notices)?;
        let mut refused = Vec::new();
        let sent = to_collector(cx, &log, &collector, &mut refused);
        // What was given up before a failure stays given up, so it is told either way.
        report_refusals(&refused, &cx.notices);
        sent
    });
    Ok(Shipments { bucket, collector })
}

/// Ships at a session's end. A failure is also sent as a notice, since the session itself is done.
pub fn ship_after_session(cx: &Context, url: &Url) -> Result<Shipment> {
    let shipped = log::open(cx).and_then(|log| to_bucket(cx, &log, url, false));
    shipped.map_err(|error| {
        let home = cx.home.path().display();
        let error = error.context(format!("NOT SHIPPED, so the records are only in {home}"));
        cx.notices.error(&error);
        error
    })
}

fn to_bucket(cx: &Context, log: &Log, url: &Url, is_anew: bool) -> Result<Shipment> {
    let host = &cx.home.config()?.host();
    let store = cx.home.store()?;
    let bucket = Bucket::open(url, Timeouts::Usual)?;
    let outbox = log.outbox();
    if !is_anew && bucket.lacks_folder(Batch::LISTED_IN) && outbox.has_delivered(url.as_str())? {
        return Err(Error::not_found(format!("{url} does not have what was shipped there before"))
            .with_hint("mount it; if that is lost, `lockmount ship --again` sends it anew"));
    }
    if url.location() == Location::Web {
        // This refuses a web server, before anything is asked of it.
        bucket.ensure_exists()?;
    }
    lists::follow_purges(cx, &store, log, &bucket)?;
    let mut shipment =
        Shipment { url: url.clone(), sessions: 0, outcomes: 0, batches: 0, bytes: 0 };
    loop {
        // What an earlier try has left goes first, and no more is packed while the bucket is down.
        while let Some(parcel) = outbox.next_parcel(url.as_str())? {
            let files = signed_files(&store, &parcel)?;
            write_batch(&bucket, &files)?;
            outbox.mark_delivered(&parcel.batch)?;
            match parcel.batch.kind() {
                BatchKind::Sessions => shipment.sessions += parcel.size,
                BatchKind::Outcomes => shipment.outcomes += parcel.size,
            }
            shipment.batches += 1;
            shipment.bytes += files.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        }
        if outbox.pack(url.as_str(), host)? == 0 && outbox.pack_added(url.as_str(), host)? == 0 {
            break;
        }
    }
    // No request has been made that would have shown a mistyped bucket.
    if shipment.batches == 0 && !outbox.has_delivered(url.as_str())? {
        bucket.ensure_exists()?;
        if store.remotes().list()?.is_empty() {
            return Ok(shipment);
        }
    }
    if let Err(error) = status::write(&cx.home, &store, &bucket) {
        cx.notices.warn(error.context("this host's status is not written"));
    }
    Ok(shipment)
}

/// Lists the paths and the bytes of a batch's signature and its files, in the order of writing.
fn signed_files(
    store: &Store,
    Parcel { batch, files, .. }: &Parcel,
) -> Result<Vec<(String, Vec<u8>)>> {
    let signature = statement::sign(store, Kind::Batch, &Contents::of(batch, files)?)?;
    let mut all = vec![(batch.signature_path(), signature)];
    all.extend(batch.paths().into_iter().zip(files.iter().cloned()));
    Ok(all)
}

/// Sends what the collector has not had, and adds what it will never take to `refused`.
///
/// Each record is marked once the collector has taken or refused it. So a crash in between sends it
/// again, with the same `log.record.uid`.
fn to_collector(
    cx: &Context,
    log: &Log,
    collector: &Collector,
    refused: &mut Vec<Refused>,
) -> Result<Sent> {
    let telemetry = log.telemetry(collector.endpoint());
    let url = collector.endpoint().to_owned();
    let mut sent = Sent { url, sessions: 0, events: 0, decisions: 0, refused: 0 };

    let already_sent = telemetry.sent_decisions()?;
    let mut decisions: Vec<Decision> = cx.home.store_for_decisions()?.decisions(None)?;
    decisions.retain(|decision| !decision.pulled && !already_sent.contains(&decision.id));
    for some in decisions.chunks(DECISIONS_PER_REQUEST) {
        let records: Vec<_> = some.iter().map(otlp::decision_record).collect();
        refused.extend(collector.send(&records)?);
        telemetry.mark_decisions_sent(some.iter().map(|decision| decision.id.as_str()))?;
        sent.decisions += some.len();
    }
    for some in telemetry.unsent_sessions()?.chunks(SESSIONS_PER_REQUEST) {
        let mut records = Vec::new();
        for unsent in some {
            records.extend(otlp::session_records(log, unsent)?);
        }
        sent.events += records.len();
        // If a later part fails, the earlier ones will go again, so none is given up until the end.
        let mut given_up = Vec::new();
        for part in records.chunks(EVENTS_PER_REQUEST) {
            given_up.extend(collector.send(part)?);
        }
        telemetry.mark_sessions_sent(some)?;
        refused.extend(given_up);
        sent.sessions += some.len();
    }
    sent.refused = refused.iter().map(|refusal| refusal.count).sum();
    Ok(sent)
}

/// Names the first records that a collector has refused, with its reasons, and counts them all.
fn report_refusals(refused: &[Refused], notices: &Notices) {
    if refused.is_empty() {
        return;
    }
    for refusal in refused.iter().take(MAX_REFUSALS_SHOWN) {
        let records = refusal.record.clone().unwrap_or_else(|| count(refusal.count, "record"));
        notices.error(format_args!("the collector refused {records}: {}", refusal.reason));
    }
    let total = count(refused.iter().map(|refusal| refusal.count).sum::<usize>(), "record");
    let notice = Notice::new(Level::Error, format!("{total} will not be sent again"));
    notices.send(notice.with_hint("`lockmount events` and `lockmount decisions` still have them"));
}
