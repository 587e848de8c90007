//! What happens to sessions once they are in a bucket: they are collected, and they may be purged.

pub mod collect;
pub mod erase;
pub(super) mod lists;

use lockmount_accesslog::{Batch, BatchFiles};
use lockmount_store::remote::{Got, Objects, transfer};

use crate::remote::Bucket;

/// Far more than any file of a batch has.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// How many batches are fetched together.
const BATCHES_AT_ONCE: usize = 16;

/// Fetches one file, or returns `None` if it is missing.
pub(super) fn fetch(
    bucket: &Bucket,
    path: &str,
    max_bytes: u64,
) -> lockmount_store::Result<Option<Vec<u8>>> {
    match bucket.get(path, max_bytes, None)? {
        Got::Found { bytes, .. } => Ok(Some(bytes)),
        Got::Forbidden(error) => Err(error),
        Got::Missing | Got::Unchanged => Ok(None),
    }
}

/// Fetches the files of a batch. One that is missing is empty.
fn fetch_batch(bucket: &Bucket, batch: &Batch) -> lockmount_store::Result<BatchFiles> {
    let mut files = BatchFiles::new();
    for path in batch.paths() {
        files.push(fetch(bucket, &path, MAX_FILE_BYTES)?.unwrap_or_default());
    }
    Ok(files)
}

/// Writes a batch's files, each with its path. The last is the one that readers list, so it is
/// written only after the others.
pub(super) fn write_batch(
    bucket: &Bucket,
    files: &[(String, Vec<u8>)],
) -> lockmount_store::Result<()> {
    let (others, last) = files.split_at(files.len().saturating_sub(1));
    for stage in [others, last] {
        transfer(stage, |(path, bytes)| bucket.put(path, bytes.clone())).outcome?;
    }
    Ok(())
}
