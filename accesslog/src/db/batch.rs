//! A batch's name, which says where its files are and what they must hold.
//!
//! ```text
//! records/v1/TABLE/day=2026-03-01/host=NAME/MILLISECONDS-RANDOM-HASHES.parquet
//! ```
//!
//! `HASHES` has the start of each file's SHA-256. A name is the one place that costs no sixth file,
//! and that no tool which reads the tables has to know of. A batch without it is taken unchecked.

use sha2::{Digest, Sha256};

use super::ship::TABLES;
use crate::{SessionId, Time};

const FOLDER: &str = "records/v1";
const SUFFIX: &str = ".parquet";

/// Enough to catch damage. Whoever can write a false file can also write its name.
const HASH_BYTES: usize = 8;

/// The part of a batch's paths after their table: `day=…/host=…/NAME.parquet`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Batch(pub(super) String);

fn hash(file: &[u8]) -> String {
    hex::encode(&Sha256::digest(file)[..HASH_BYTES])
}

impl Batch {
    /// The folder in which whole batches are listed.
    pub const LISTED_IN: &str = "records/v1/sessions";

    /// A new name for `files`, which are in the order of [`Self::paths`].
    pub(super) fn of(day: &str, host: &str, files: &[Vec<u8>]) -> Self {
        let milliseconds = Time::now().0 / 1000;
        let random = SessionId::random();
        let random = &random.as_str()[2..];
        let hashes = String::from_iter(files.iter().map(|file| hash(file)));
        Self(format!("day={day}/host={host}/{milliseconds}-{random}-{hashes}{SUFFIX}"))
    }

    /// From the path of a file in [`Self::LISTED_IN`].
    pub fn at(path: &str) -> Option<Self> {
        let rest = path.strip_prefix(Self::LISTED_IN)?.strip_prefix('/')?;
        Some(Self(rest.into())).filter(|it| it.host().is_some() && rest.ends_with(SUFFIX))
    }

    /// A listing from here on has the sessions that started on that day or later.
    pub fn first_since(time: Time) -> String {
        format!("{}/day={}", Self::LISTED_IN, Time::date_of(time.day()))
    }

    pub(super) fn host(&self) -> Option<&str> {
        self.0.split('/').nth(1)?.strip_prefix("host=")
    }

    /// In the order in which they are written.
    pub fn paths(&self) -> [String; 5] {
        TABLES.map(|(table, ..)| format!("{FOLDER}/{table}/{}", self.0))
    }

    /// Says which of `files` is missing, or is not what was shipped.
    pub(super) fn check(&self, files: &[Vec<u8>; 5]) -> Result<(), String> {
        let last = self.0.trim_end_matches(SUFFIX).rsplit('-').next().unwrap_or_default();
        let hashes = (last.len() == files.len() * HASH_BYTES * 2).then_some(last.as_bytes());
        let mut expected = hashes.unwrap_or_default().chunks(HASH_BYTES * 2);
        for (file, (table, ..)) in files.iter().zip(TABLES) {
            if file.is_empty() {
                return Err(format!("its `{table}` file is missing or empty"));
            }
            if expected.next().is_some_and(|expected| expected != hash(file).as_bytes()) {
                return Err(format!("its `{table}` file is damaged: it does not match its hash"));
            }
        }
        Ok(())
    }
}
