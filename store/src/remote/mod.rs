//! A store's allowed state, as static files that many hosts can read.
//!
//! ```text
//! skills/v1/blobs/HEX           a file, named by its SHA-256
//! skills/v1/manifests/HEX       written after its files
//! skills/v1/attestations/HEX
//! skills/v1/index.json          written last, and replaced only by compare-and-swap
//! ```
//!
//! Nothing but the index ever changes. It is signed, and names all else by hash.

mod index;
mod pull;
mod push;
mod sets;

use std::collections::HashSet;
use std::sync::OnceLock;

use rayon::prelude::*;
use rusqlite::Row;
use serde::Serialize;

pub use self::index::Index;
pub use self::pull::Pulled;
pub use self::push::{Pushed, Scope, Vet};
use crate::{Digest, Error, Result, Store};

const INDEX: &str = "skills/v1/index.json";

/// Transfers wait for the network, and not for a core.
const TRANSFERS: usize = 16;

pub enum Got {
    Missing,
    /// It still has the tag that was given.
    Unchanged,
    Found {
        bytes: Vec<u8>,
        tag: Option<String>,
    },
}

/// Where the files are kept.
pub trait Objects: Sync {
    /// Without credentials.
    fn url(&self) -> &str;
    /// It stops reading once it has more than `most` bytes.
    fn get(&self, path: &str, most: u64, unless: Option<&str>) -> Result<Got>;
    fn has(&self, path: &str) -> Result<bool>;
    fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()>;
    /// Writes only if it still has this tag, or with none is not there. Returns whether it did.
    fn swap(&self, path: &str, bytes: Vec<u8>, tag: Option<&str>) -> Result<bool>;
}

fn path(folder: &str, digest: &Digest) -> String {
    format!("skills/v1/{folder}/{}", digest.hex())
}

/// In parallel. Once one has failed no other starts, since each would wait as long. Returns what
/// was done, and that failure.
pub fn transfer<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync,
) -> (Vec<U>, Result<()>) {
    let failure = OnceLock::<Error>::new();
    let attempt = |item| {
        failure.get().is_none().then(|| work(item))?.map_err(|error| failure.set(error)).ok()
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(items.len().clamp(1, TRANSFERS)).build();
    let done = match pool {
        Ok(pool) => pool.install(|| items.par_iter().with_max_len(1).filter_map(attempt).collect()),
        // Without more threads the work only takes longer.
        Err(_) => items.iter().filter_map(attempt).collect(),
    };
    (done, failure.into_inner().map_or(Ok(()), Err))
}

/// A remote that this home has pulled from or pushed to.
#[derive(Clone, Debug, Serialize)]
pub struct Known {
    pub url: String,
    #[serde(skip)]
    id: String,
    pub serial: u64,
    /// When its latest index was.
    pub signed: String,
    /// Whether this home may push to it.
    pub is_publisher: bool,
}

impl Store {
    pub fn remotes(&self) -> Result<Vec<Known>> {
        let mut query = self
            .registry
            .0
            .prepare("SELECT url, id, serial, signed, is_publisher FROM remote ORDER BY url")?;
        let known = |row: &Row| {
            let (url, id, serial, signed, is_publisher) = row.try_into()?;
            Ok(Known { url, id, serial, signed, is_publisher })
        };
        Ok(query.query_map([], known)?.collect::<Result<_, _>>()?)
    }

    fn known(&self, url: &str) -> Result<Option<Known>> {
        Ok(self.remotes()?.into_iter().find(|it| it.url == url))
    }

    /// What came from it stays. Returns whether it was known.
    pub fn forget_remote(&mut self, url: &str) -> Result<bool> {
        Ok(self.registry.0.execute("DELETE FROM remote WHERE url = ?1", [url])? > 0)
    }

    /// The versions that an index has named. A pull would only fetch them again.
    pub fn shared(&self) -> Result<HashSet<Digest>> {
        let mut query = self.registry.0.prepare(
            "SELECT digest FROM version WHERE is_shared AND EXISTS (SELECT 1 FROM remote)",
        )?;
        Ok(query
            .query_map([], |row| row.get(0).map(|crate::registry::Parsed(it)| it))?
            .collect::<Result<_, _>>()?)
    }
}
