//! Purges the sessions that have a label, from the log and from the bucket.
//!
//! The tombstone is written first, so that nothing brings the sessions back while their batches are
//! rewritten. A purge that has stopped midway is finished by running it again.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use lockmount_accesslog::{Batch, BatchKind, BatchedSession, Error as LogError, Tombstone};
use lockmount_store::remote::{Objects, transfer};
use serde::Serialize;

use super::{MAX_FILE_BYTES, fetch, fetch_batch, lists, write_batch};
use crate::error::{Error, ErrorKind, Result};
use crate::home::{Context, Url};
use crate::notice::{Level, Notice};
use crate::ops::{log, remotes};
use crate::remote::{Bucket, Timeouts};
use crate::text::some_of;

/// What a purge would remove.
#[derive(Debug, Serialize)]
pub struct Plan {
    /// The ids of the sessions in this home's log.
    pub sessions: Vec<String>,
    /// Those of them that still run, and so go only at a later `ship`, `collect` or `purge`.
    pub running: Vec<String>,
    /// The bucket, if the home has one.
    #[serde(serialize_with = "as_text")]
    pub remote: Option<Url>,
    /// The ids of the sessions in the bucket, by host.
    pub shipped: BTreeMap<String, Vec<String>>,
    /// How many batches are rewritten or removed.
    pub batches: usize,
    #[serde(skip)]
    tombstone: Tombstone,
}

fn as_text<S: serde::Serializer>(url: &Option<Url>, to: S) -> Result<S::Ok, S::Error> {
    url.as_ref().map(Url::as_str).serialize(to)
}

/// A batch, with those of its sessions that are to go.
struct Affected {
    batch: Batch,
    sessions: Vec<BatchedSession>,
    /// Whether an earlier purge has written its successor, and then stopped.
    has_successor: bool,
}

/// Finds the sessions whose label `key` is `value`, in the log and in the bucket at `url`, or else in
/// the home's remote.
#[tracing::instrument(level = "debug", name = "purge_plan", skip_all)]
pub fn plan(cx: &Context, url: Option<&Url>, key: &str, value: &str) -> Result<Plan> {
    let tombstone = Tombstone::new(key, value);
    let covered = log::open(cx)?.erasure().covered_by(std::slice::from_ref(&tombstone))?;
    let running = covered.iter().filter(|session| session.is_running);
    let mut plan = Plan {
        sessions: covered.iter().map(|session| session.name.to_string()).collect(),
        running: running.map(|session| session.name.to_string()).collect(),
        remote: bucket_of(cx, url)?,
        shipped: BTreeMap::new(),
        batches: 0,
        tombstone,
    };
    let Some(url) = &plan.remote else { return Ok(plan) };
    let bucket = Bucket::open(url, Timeouts::Usual)?;
    lists::ensure_may_sign(&cx.home.store()?, &bucket)?;
    let mut seen = HashSet::new();
    for Affected { batch, sessions, .. } in search(cx, &bucket, &plan.tombstone)?.0 {
        plan.batches += 1;
        let new = sessions.into_iter().filter(|session| seen.insert(session.id.clone()));
        let host = batch.host().unwrap_or_default().to_owned();
        plan.shipped.entry(host).or_default().extend(new.map(|session| session.session));
    }
    Ok(plan)
}

/// Returns the bucket that is `given`, else the home's remote, else the one that its log has shipped
/// to or collected from.
fn bucket_of(cx: &Context, given: Option<&Url>) -> Result<Option<Url>> {
    match remotes::choose_for_records(&cx.home, given) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        chosen => return chosen.map(Some),
    }
    match &log::open(cx)?.erasure().buckets()?[..] {
        [] => Ok(None),
        [only] => only.parse().map(Some),
        several => {
            let message =
                format!("this home's sessions are in several buckets: {}", some_of(several));
            Err(Error::new(ErrorKind::Ambiguous, message)
                .with_hint("name each in turn, with --from"))
        }
    }
}

/// Carries out a plan. Returns whether nothing is left; if something is, an error notice says what.
#[tracing::instrument(level = "debug", skip_all)]
pub fn purge(cx: &Context, plan: &Plan) -> Result<bool> {
    let log = log::open(cx)?;
    let erasure = log.erasure();
    erasure.remember(std::slice::from_ref(&plan.tombstone), true)?;
    let mut is_complete = true;
    if let Err(error) = erasure.erase() {
        cx.notices.error(Error::from(error));
        is_complete = false;
    }
    if let Some(url) = &plan.remote {
        let bucket = Bucket::open(url, Timeouts::Usual)?;
        lists::update(&cx.home.store()?, &bucket, |mut listed: Vec<Tombstone>| {
            // What this home has seen before is kept, even if the list has been lost.
            for known in erasure.verified_tombstones()? {
                if !listed.contains(&known) {
                    listed.push(known);
                }
            }
            Ok(listed)
        })?;
        is_complete &= clear_bucket(cx, &bucket, &plan.tombstone)?;
    }
    let left = erasure.covered_by(std::slice::from_ref(&plan.tombstone))?;
    if !left.is_empty() {
        let names = some_of(left.iter().map(|session| &session.name));
        let notice = Notice::new(Level::Error, format!("these sessions are still here: {names}"));
        cx.notices.send(notice.with_hint("none will be shipped; once they end, run this again"));
    }
    Ok(is_complete && left.is_empty())
}

/// Takes the covered sessions out of every batch, and returns whether that has worked for all.
fn clear_bucket(cx: &Context, bucket: &Bucket, tombstone: &Tombstone) -> Result<bool> {
    // The bucket is searched anew, since hosts may have shipped while the person was asked.
    let (affected, mut failures) = search(cx, bucket, tombstone)?;
    let results = transfer(&affected, |one| rewrite(bucket, one)).all()?;
    failures.extend(results.into_iter().filter_map(Result::err));
    let is_complete = failures.is_empty();
    for failure in failures {
        let notice = Notice::new(Level::Error, Error::from(failure));
        cx.notices
            .send(notice.with_hint("it may still have such sessions; remove its files by hand"));
    }
    Ok(is_complete)
}

/// Lists the batches that have covered sessions, and the errors of those that cannot be read.
fn search(
    cx: &Context,
    bucket: &Bucket,
    tombstone: &Tombstone,
) -> Result<(Vec<Affected>, Vec<LogError>)> {
    let mut listed = BTreeSet::new();
    for kind in BatchKind::ALL {
        listed.extend(bucket.list_whole(kind.listed_in())?);
    }
    let batches: Vec<_> = listed.iter().filter_map(|path| Batch::at(path)).collect();
    let progress = cx.notices.progress("searching");
    let mut affected = Vec::new();
    let mut failures = Vec::new();
    let mut by_stem = HashMap::<&str, usize>::new();
    for batch in &batches {
        *by_stem.entry(batch.stem()).or_default() += 1;
    }
    progress(0, batches.len());
    let found = transfer(&batches, |batch| {
        let path = batch.listed_path();
        // A batch that another purge has just removed has no sessions.
        let Some(file) = fetch(bucket, &path, MAX_FILE_BYTES)? else { return Ok(Ok(Vec::new())) };
        Ok(batch
            .sessions(file)
            .map(|all| Vec::from_iter(all.into_iter().filter(|session| tombstone.covers(session)))))
    });
    for (batch, sessions) in batches.iter().zip(found.all()?) {
        match sessions {
            Ok(sessions) if sessions.is_empty() => {}
            Ok(sessions) => {
                let has_successor = by_stem[batch.stem()] > 1;
                affected.push(Affected { batch: batch.clone(), sessions, has_successor });
            }
            Err(error) => failures.push(error),
        }
    }
    progress(batches.len(), batches.len());
    Ok((affected, failures))
}

/// Writes what is left of a batch under its new name, and then removes the old files.
///
/// The outer error is the bucket's, and the inner one says that this batch is damaged.
fn rewrite(bucket: &Bucket, affected: &Affected) -> lockmount_store::Result<Result<(), LogError>> {
    let Affected { batch, sessions, has_successor } = affected;
    let ids = sessions.iter().map(|session| session.id.clone()).collect();
    let files = fetch_batch(bucket, batch)?;
    let is_half_removed = files.iter().any(Vec::is_empty);
    match batch.without(files, &ids) {
        Ok(Some((rest, files))) => {
            write_batch(bucket, &Vec::from_iter(rest.paths().into_iter().zip(files)))?;
        }
        Ok(None) if !has_successor => bucket.remove(&batch.signature_path())?,
        Ok(None) => {}
        Err(_) if is_half_removed && *has_successor => {}
        Err(error) => return Ok(Err(error)),
    }
    // The file that lists the sessions goes last, since a later purge finds the others only through it.
    for path in batch.paths() {
        bucket.remove(&path)?;
    }
    Ok(Ok(()))
}
