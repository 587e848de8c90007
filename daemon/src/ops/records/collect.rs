//! Brings a bucket's sessions into a log, and refuses those that are forged.

use std::collections::{BTreeSet, HashSet};

use lockmount_accesslog::{
    Batch, BatchKind, Entered, Error as LogError, Mark, Roster, Signature, Time,
};
use lockmount_store::remote::{Objects, Transfers, transfer};
use lockmount_store::statement::{self, Kind, Signed};
use lockmount_store::{PublicKey, Store};
use serde::Serialize;

use super::{BATCHES_AT_ONCE, fetch, fetch_batch, lists};
use crate::error::{Error, Result};
use crate::home::{Context, Url};
use crate::notice::{Level, Notice};
use crate::ops::{log, remotes};
use crate::remote::{Bucket, Timeouts};

/// Far more than the signature of the largest batch has.
const MAX_SIGNATURE_BYTES: u64 = 4 << 20;

/// What [`collect`] has brought in.
#[derive(Clone, Debug, Serialize)]
pub struct Collection {
    /// The bucket.
    #[serde(skip)]
    pub url: Url,
    /// How many sessions are new or corrected.
    pub sessions: usize,
    /// How many outcomes that other collectors have added are new or changed.
    pub outcomes: usize,
    /// In how many batches.
    pub batches: usize,
    /// Why some batches could not be read. They are tried again next time.
    pub unreadable: Vec<String>,
    /// Why some batches are refused as forgeries. They are tried again too.
    pub forged: Vec<String>,
    /// The hosts of those batches that were signed by an enrolled key.
    pub enrolled_hosts: BTreeSet<String>,
    /// The hosts of those that were signed by a key which no publisher has enrolled.
    pub unknown_hosts: BTreeSet<String>,
    /// The hosts of those that were not signed.
    pub unsigned_hosts: BTreeSet<String>,
}

/// A batch that has yet to be entered.
struct Due {
    batch: Batch,
    signature: Option<Signature>,
    signer: Option<PublicKey>,
}

impl Due {
    /// Returns the mark that the batch will get, if it is not refused.
    fn likely_mark(&self, roster: &Roster) -> Mark {
        let key = self.signature.as_ref().map(|signature| signature.key.as_str());
        let host = self.batch.host().unwrap_or_default();
        roster.judge(host, key, Time::default()).unwrap_or(Mark::Unsigned)
    }

    /// Returns whether this home or a publisher has signed the batch, so that it needs no enrolment.
    fn is_trusted(&self, store: &Store, bucket: &Bucket) -> Result<bool> {
        let Some(key) = &self.signer else { return Ok(false) };
        Ok(statement::is_own(store, key)? || statement::speaks_for_fleet(store, bucket.url(), key)?)
    }
}

/// Brings the sessions in a bucket into the home's log, or those that started on the day of `since`
/// or later.
#[tracing::instrument(level = "debug", skip(cx))]
pub fn collect(cx: &Context, url: Option<&Url>, since: Option<Time>) -> Result<Collection> {
    let url = remotes::choose_for_records(&cx.home, url)?;
    let log = log::open(cx)?;
    let bucket = Bucket::open(&url, Timeouts::Usual)?;
    let mut listed = BTreeSet::new();
    for kind in BatchKind::ALL {
        listed.extend(bucket.list(kind.listed_in(), &kind.first_since(since.unwrap_or_default()))?);
    }
    if listed.is_empty() && !bucket.has_index_or(Batch::LISTED_IN)? {
        return Err(Error::not_found(format!("{url} has no records, and no index of skills"))
            .with_hint("check the URL; it is the one that the hosts give to `lockmount ship`"));
    }
    let store = cx.home.store()?;
    let roster = lists::roster(cx, &store, &log, &bucket)?;
    lists::follow_purges(cx, &store, &log, &bucket)?;

    let inbox = log.inbox(url.as_str());
    let had = inbox.batches()?;
    let new = listed.iter().filter_map(|path| Batch::at(path)).filter(|batch| !had.contains(batch));
    let mut collection = Collection::of(url.clone());
    let mut due = with_signatures(&bucket, &Vec::from_iter(new), &mut collection)?;
    // A session belongs to whoever sent it first, so an enrolled host comes before any that copies it.
    // Added outcomes come after all the sessions.
    due.sort_by_cached_key(|due| {
        (due.batch.kind(), due.likely_mark(&roster), due.batch.packed(), due.batch.clone())
    });

    let progress = cx.notices.progress("collecting");
    let mut sessions = HashSet::new();
    for (round, some) in due.chunks(BATCHES_AT_ONCE).enumerate() {
        let Transfers { done, outcome } =
            transfer(&Vec::from_iter(some), |&due| Ok((due, fetch_batch(&bucket, &due.batch)?)));
        for (due, files) in done {
            let batch = &due.batch;
            let signature = due.signature.as_ref();
            let entered = match batch.kind() {
                BatchKind::Sessions => {
                    let entered = inbox.enter(batch, files, signature, &roster);
                    entered.map(|Entered { sessions: new, mark }| {
                        sessions.extend(new);
                        collection.count(batch, mark);
                    })
                }
                BatchKind::Outcomes => {
                    let is_trusted = due.is_trusted(&store, &bucket)?;
                    let entered = inbox.enter_added(batch, files, signature, is_trusted, &roster);
                    entered.map(|changed| {
                        collection.outcomes += changed;
                        collection.batches += usize::from(changed > 0);
                    })
                }
            };
            entered.or_else(|error| collection.refuse(error))?;
        }
        outcome?;
        progress(round * BATCHES_AT_ONCE + some.len(), due.len());
    }
    collection.sessions = sessions.len();
    collection.report_refusals(cx);
    Ok(collection)
}

/// Fetches and checks the signature of each of `batches`, and refuses those whose signature is bad.
fn with_signatures(
    bucket: &Bucket,
    batches: &[Batch],
    collection: &mut Collection,
) -> Result<Vec<Due>> {
    let checked = transfer(batches, |batch| {
        let file = fetch(bucket, &batch.signature_path(), MAX_SIGNATURE_BYTES)?;
        let unsigned = Due { batch: batch.clone(), signature: None, signer: None };
        let Some(file) = file else { return Ok(Ok(unsigned)) };
        Ok(match statement::verify(Kind::Batch, &file) {
            Some(Signed { key, statement }) => {
                let signature = Signature { key: key.id().into(), contents: statement };
                Ok(Due { signature: Some(signature), signer: Some(key), ..unsigned })
            }
            None => Err(batch.forged("its signature is bad".into())),
        })
    });
    let mut due = Vec::new();
    for result in checked.all()? {
        match result {
            Ok(batch) => due.push(batch),
            Err(error) => collection.refuse(error)?,
        }
    }
    Ok(due)
}

impl Collection {
    fn of(url: Url) -> Self {
        Self {
            url,
            sessions: 0,
            outcomes: 0,
            batches: 0,
            unreadable: Vec::new(),
            forged: Vec::new(),
            enrolled_hosts: BTreeSet::new(),
            unknown_hosts: BTreeSet::new(),
            unsigned_hosts: BTreeSet::new(),
        }
    }

    /// Returns whether every batch has been taken.
    pub fn is_complete(&self) -> bool {
        self.unreadable.is_empty() && self.forged.is_empty()
    }

    fn count(&mut self, batch: &Batch, mark: Mark) {
        self.batches += 1;
        let hosts = match mark {
            Mark::Enrolled | Mark::Retired => &mut self.enrolled_hosts,
            Mark::Unknown => &mut self.unknown_hosts,
            Mark::Unsigned => &mut self.unsigned_hosts,
        };
        hosts.extend(batch.host().map(String::from));
    }

    /// Notes an error that is about one batch, and returns any other.
    fn refuse(&mut self, error: LogError) -> Result<()> {
        match error {
            LogError::BadBatch(..) => self.unreadable.push(Error::from(error).to_string()),
            LogError::ForgedBatch(..) => self.forged.push(error.to_string()),
            other => return Err(other.into()),
        }
        Ok(())
    }

    fn report_refusals(&self, cx: &Context) {
        for cause in &self.unreadable {
            cx.notices.error(cause);
        }
        let Some((last, others)) = self.forged.split_last() else { return };
        for cause in others {
            cx.notices.error(cause);
        }
        let hint = "if a host is new or has a new key, a publisher can `lockmount hosts enroll` it; \
                    otherwise remove the batch from the bucket";
        cx.notices.send(Notice::new(Level::Error, last).with_hint(hint));
    }
}
