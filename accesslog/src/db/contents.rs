//! What a host signs of a batch, and how sessions are taken out of one.
//!
//! The signature covers each session by itself. So a purge can remove some sessions from a batch,
//! and the host's own signature still holds for the rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use lockmount_skill::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Batch, BatchFiles, parquet};
use crate::error::AnyError;
use crate::{Error, Result, Time};

/// The statement that a host signs for a batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contents {
    /// The batch's name without its hashes, which has the host's name.
    batch: String,
    /// The digests of the files as they were shipped. While they match, no row need be hashed.
    files: Vec<Digest>,
    /// The digest of each session's rows.
    sessions: BTreeSet<Digest>,
}

impl Contents {
    /// Describes the `files` of a batch.
    pub fn of(batch: &Batch, files: &[Vec<u8>]) -> Result<Self> {
        Ok(Self {
            batch: batch.stem().into(),
            files: files.iter().map(|file| Digest::of(file)).collect(),
            sessions: session_digests(batch, files).map_err(|cause| batch.damaged(cause))?,
        })
    }

    /// Fails unless `batch` is the one that is described, or what a purge has left of it.
    pub(super) fn check(&self, batch: &Batch, files: &BatchFiles) -> Result<()> {
        if self.batch != batch.stem() {
            return Err(batch.forged(format!("its signature is that of {}", self.batch)));
        }
        if files.iter().map(|file| Digest::of(file)).eq(self.files.iter().copied()) {
            return Ok(());
        }
        let found = session_digests(batch, files).map_err(|cause| batch.damaged(cause))?;
        if found.is_subset(&self.sessions) {
            Ok(())
        } else {
            Err(batch.forged("it has rows that its host did not sign".into()))
        }
    }
}

/// Hashes each session's rows of all tables, as JSON with sorted keys.
fn session_digests(batch: &Batch, files: &[Vec<u8>]) -> Result<BTreeSet<Digest>, AnyError> {
    let mut texts = BTreeMap::<String, Vec<u8>>::new();
    for (table, file) in batch.kind().tables().iter().zip(files) {
        for row in parquet::read::<BTreeMap<String, Value>>(file.clone())? {
            let id = row.get("id").and_then(Value::as_str).ok_or("a row has no id")?;
            serde_json::to_writer(texts.entry(id.into()).or_default(), &(table.name, &row))?;
        }
    }
    Ok(texts.values().map(|text| Digest::of(text)).collect())
}

/// A session as the `sessions` file of a batch lists it.
#[derive(Clone, Debug, Deserialize)]
pub struct BatchedSession {
    /// The id that it has in every home.
    pub id: String,
    /// The id that it has on its host.
    pub session: String,
    /// When it began.
    pub started: Time,
    /// A JSON object.
    pub(super) labels: String,
}

impl Batch {
    /// Lists the sessions in the batch's last file. One may be there several times.
    pub fn sessions(&self, file: Vec<u8>) -> Result<Vec<BatchedSession>> {
        parquet::read(file).map_err(|cause| self.damaged(cause))
    }

    /// Returns the batch that is left without the sessions that have these `ids`, or `None` if no
    /// session is left. It has a new name, and the same signature.
    pub fn without(
        &self,
        files: BatchFiles,
        ids: &HashSet<String>,
    ) -> Result<Option<(Self, BatchFiles)>> {
        self.check(&files).map_err(|cause| self.damaged(cause))?;
        let listing = files.last().cloned().unwrap_or_default();
        if self.sessions(listing)?.iter().all(|session| ids.contains(&session.id)) {
            return Ok(None);
        }
        let mut left = BatchFiles::new();
        for file in files {
            left.push(parquet::without(file, ids).map_err(|cause| self.damaged(cause))?);
        }
        Ok(Some((Self::named(self.stem(), &left), left)))
    }

    pub(super) fn damaged(&self, cause: AnyError) -> Error {
        Error::BadBatch(self.0.clone(), cause)
    }

    /// Returns the error that refuses the batch as a forgery.
    pub fn forged(&self, reason: String) -> Error {
        Error::ForgedBatch(self.0.clone(), reason)
    }
}
