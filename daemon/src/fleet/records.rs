//! Moves batches of sessions between a log and a bucket.

use std::collections::HashSet;

use anyhow::{Result, bail};
use lockmount_accesslog::{Batch, Error, Log, Time};
use lockmount_store::Progress;
use lockmount_store::remote::{Got, Objects, transfer};
use serde::Serialize;

use super::{Bucket, Patience, Url};
use crate::config::Config;
use crate::error::Refusal;

/// Far more than any batch's file.
const MOST_BYTES: u64 = 1 << 30;

/// Batches that are fetched together.
const AT_ONCE: usize = 16;

/// As a folder's name can have it.
pub fn host(config: &Config) -> String {
    let given =
        std::env::var("LOCKMOUNT_HOST").ok().filter(|it| !it.is_empty()).or(config.host.clone());
    let name = given
        .or_else(|| nix::unistd::gethostname().ok()?.into_string().ok())
        .filter(|it| !it.is_empty());
    name.as_deref()
        .unwrap_or("unknown")
        .replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "-")
}

#[derive(Default, Serialize)]
pub struct Shipped {
    pub sessions: usize,
    pub batches: usize,
    pub bytes: usize,
}

pub fn ship(log: &mut Log, url: &Url, host: &str, is_anew: bool) -> Result<Shipped> {
    let (bucket, mut shipped) = (Bucket::open(url, Patience::Usual)?, Shipped::default());
    if !is_anew && bucket.lacks_folder(Batch::LISTED_IN) && log.has_delivered(url.as_str())? {
        bail!(Refusal::new(
            format!("{url} does not have what was shipped there before"),
            "mount it; if that is lost, `lockmount ship --again` sends it anew"
        ));
    }
    loop {
        // What an earlier try left goes first, and no more is packed while the bucket is down.
        while let Some(parcel) = log.parcel(url.as_str())? {
            let files = Vec::from_iter(parcel.batch.paths().into_iter().zip(parcel.files));
            for stage in files.chunks(files.len() - 1) {
                transfer(stage, |(path, bytes)| bucket.put(path, bytes.clone())).1?;
            }
            log.delivered(&parcel.batch)?;
            shipped.sessions += parcel.sessions;
            shipped.batches += 1;
            shipped.bytes += files.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        }
        if log.pack(url.as_str(), host)? == 0 {
            return Ok(shipped);
        }
    }
}

#[derive(Default, Serialize)]
pub struct Collected {
    /// New or corrected.
    pub sessions: usize,
    pub batches: usize,
    /// They are tried again next time.
    pub unreadable: Vec<String>,
}

pub fn collect(
    log: &mut Log,
    url: &Url,
    since: Option<Time>,
    progress: Progress,
) -> Result<Collected> {
    let (bucket, had) = (Bucket::open(url, Patience::Usual)?, log.collected(url.as_str())?);
    let listed = bucket.list(Batch::LISTED_IN, &Batch::first_since(since.unwrap_or_default()))?;
    let mut due = Vec::from_iter(
        listed.iter().filter_map(|path| Batch::at(path)).filter(|it| !had.contains(it)),
    );
    due.sort();
    let (mut collected, mut sessions) = (Collected::default(), HashSet::new());
    for some in due.chunks(AT_ONCE) {
        let (fetched, outcome) = transfer(some, |batch| {
            let mut files: [Vec<u8>; 5] = Default::default();
            for (path, file) in batch.paths().iter().zip(&mut files) {
                if let Got::Found { bytes, .. } = bucket.get(path, MOST_BYTES, None)? {
                    *file = bytes;
                }
            }
            Ok((batch.clone(), files))
        });
        for (batch, files) in fetched {
            match log.collect(url.as_str(), &batch, files) {
                Err(error @ Error::BadBatch(..)) => {
                    collected.unreadable.push(format!("{:#}", anyhow::Error::from(error)))
                }
                entered => {
                    sessions.extend(entered?);
                    collected.batches += 1;
                }
            }
        }
        outcome?;
        progress(collected.batches + collected.unreadable.len(), due.len());
    }
    Ok(Collected { sessions: sessions.len(), ..collected })
}
