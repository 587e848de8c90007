//! Keeps a home and its running sessions in step with a remote.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use lockmount_store::Error as StoreError;
use lockmount_store::remote::{self, Index, Objects, PulledIndex};

use super::propagate::{Change, propagate};
use super::remotes;
use crate::error::{Error, Result};
use crate::home::{Context, Url, reserve};
use crate::notice::Notices;
use crate::ops::remotes::{Fetch, Pulled};
use crate::remote::{Bucket, Timeouts};
use crate::text::some_of;

/// How long after a failed download it is tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(15);

/// How long the first download may hold up [`Progress::Ready`].
const READY_TIMEOUT: Duration = Duration::from_secs(60);

/// Something that [`watch`] has done.
#[derive(Debug)]
pub enum Progress<'a> {
    /// It has begun to watch this remote.
    Watching(&'a Url),
    /// It has taken in a new index.
    Index {
        /// The index's number.
        serial: u64,
        /// How many of its decisions were new.
        decisions: usize,
    },
    /// It has fetched versions or sets.
    Pulled(&'a Pulled),
    /// Its first pull has succeeded or failed, or is taking long, so sessions need wait no longer.
    Ready,
}

/// Pulls at every `interval`, and takes what is revoked from the running sessions.
///
/// It returns only if it cannot begin. A later failure is a warning, and sessions go on from the
/// local store. Downloads and sessions each have their own threads, so that neither a large version
/// nor a stuck session holds up the next revocation.
#[tracing::instrument(level = "debug", skip(cx, on_progress))]
pub fn watch(
    cx: &Context,
    url: Option<&Url>,
    fetch: &Fetch,
    interval: Duration,
    on_progress: &(dyn Fn(Progress) + Sync),
) -> Result<()> {
    let url = remotes::choose(&cx.home, url)?;
    // Settings that cannot be read are an error now, and only a warning later.
    cx.home.store()?;
    let for_index = Bucket::open(&url, Timeouts::Short)?;
    let for_downloads = Bucket::open(&url, Timeouts::Usual)?;
    let needs_enforcing = AtomicBool::new(false);
    on_progress(Progress::Watching(&url));
    let began = Instant::now();
    let ready = Once::new();
    let announce_ready = || ready.call_once(|| on_progress(Progress::Ready));

    thread::scope(|scope| {
        let (downloads, due) = mpsc::channel();
        scope
            .spawn(move || download(cx, &for_downloads, fetch, &due, on_progress, &announce_ready));
        let mut last: Option<Index> = None;
        let mut reaching = Trouble::new(&cx.notices);
        let mut freshness = Trouble::new(&cx.notices);
        loop {
            let started = Instant::now();
            super::webhooks::wake(cx);
            if let Some(PulledIndex { index, new_decisions: decisions, warnings }) =
                reaching.check(pull_index(cx, &for_index, last.as_ref(), &needs_enforcing))
                && last.as_ref() != Some(&index)
            {
                cx.notices.warn_each(&warnings);
                on_progress(Progress::Index { serial: index.serial, decisions });
                needs_enforcing.store(true, Ordering::SeqCst);
                downloads
                    .send(index.clone())
                    .map_err(|_| Error::failed("the downloads have ended"))?;
                last = Some(index);
            }
            if needs_enforcing.swap(false, Ordering::SeqCst) {
                scope.spawn(|| {
                    let is_done = propagate(cx, Change::Pulled).is_ok_and(|done| done.is_complete);
                    needs_enforcing.fetch_or(!is_done, Ordering::SeqCst);
                });
            }
            if last.is_none() || began.elapsed() >= READY_TIMEOUT {
                announce_ready();
            }
            freshness.check(staleness(cx).map_or(Ok(()), |why| Err(Error::failed(why))));
            thread::sleep(interval.saturating_sub(started.elapsed()));
        }
    })
}

/// The store is opened anew each time, so that a key can be added without a restart.
fn pull_index(
    cx: &Context,
    from: &Bucket,
    last: Option<&Index>,
    needs_enforcing: &AtomicBool,
) -> Result<PulledIndex> {
    let _loan = reserve::lend(cx.home.path());
    let pulled = remote::pull_index(&cx.home.store()?, from, last);
    if matches!(pulled, Err(StoreError::OnlyRevocations(_))) {
        needs_enforcing.store(true, Ordering::SeqCst);
    }
    Ok(pulled?)
}

/// Says why the index is too old, if it is. Other failures show when the index is pulled.
fn staleness(cx: &Context) -> Option<String> {
    let store = cx.home.store_for_decisions().ok()?;
    cx.home.config().ok()?.staleness(&store).ok()?
}

/// Fetches the versions and the sets of the latest index that is `due`, again and again.
fn download(
    cx: &Context,
    from: &Bucket,
    fetch: &Fetch,
    due: &Receiver<Index>,
    on_progress: &dyn Fn(Progress),
    after_each_try: &dyn Fn(),
) {
    let mut trouble = Trouble::new(&cx.notices);
    let mut unfinished = None;
    let mut reported = None;
    loop {
        let next = match unfinished.take() {
            Some(index) => due.recv_timeout(RETRY_INTERVAL).unwrap_or(index),
            None => match due.recv() {
                Ok(index) => index,
                Err(_) => return,
            },
        };
        let index = due.try_iter().last().unwrap_or(next);
        let serial = index.serial;
        if trouble.check(download_once(cx, from, &index, fetch, on_progress)).is_none() {
            unfinished = Some(index);
        }
        after_each_try();
        if let Ok(url) = from.url().parse()
            && reported.replace(serial) != Some(serial)
        {
            super::hosts::status::write_after_pull(&cx.home, &url);
        }
    }
}

fn download_once(
    cx: &Context,
    from: &Bucket,
    index: &Index,
    fetch: &Fetch,
    on_progress: &dyn Fn(Progress),
) -> Result<()> {
    let pulled =
        crate::ops::remotes::download(&cx.home, &cx.home.store()?, from, index, fetch, &|_, _| ())?;
    if pulled.versions > 0 || pulled.erased > 0 || !pulled.sets.is_empty() {
        on_progress(Progress::Pulled(&pulled));
    }
    cx.notices.warn_each(&pulled.warnings);
    if !pulled.refused.is_empty() {
        return Err(Error::failed(some_of(&pulled.refused)));
    }
    Ok(())
}

/// Tells of a failure that repeats only when it begins or changes, and when it is over.
struct Trouble<'a> {
    notices: &'a Notices,
    current: Option<Error>,
}

impl<'a> Trouble<'a> {
    fn new(notices: &'a Notices) -> Self {
        Self { notices, current: None }
    }

    /// Takes the latest result, and returns its value if it has one.
    fn check<T>(&mut self, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => {
                if self.current.take().is_some() {
                    self.notices.note("it is in order again");
                }
                Some(value)
            }
            Err(error) => {
                if self.current.as_ref() != Some(&error) {
                    self.notices.warn(format_args!("{error}; sessions go on from the local store"));
                }
                self.current = Some(error);
                None
            }
        }
    }
}
