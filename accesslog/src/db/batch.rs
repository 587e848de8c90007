//! A batch's name, which says where its files are and what they must hold.
//!
//! ```text
//! records/v1/TABLE/day=2026-03-01/host=NAME/MILLISECONDS-RANDOM-HASHES.parquet
//! records/v1/outcomes-added/day=2026-03-01/host=NAME/MILLISECONDS-RANDOM-outcomes-HASHES.parquet
//! records/v1/signatures/day=2026-03-01/host=NAME/MILLISECONDS-RANDOM.json
//! ```
//!
//! `HASHES` has the start of each file's SHA-256. They are in the name so that a tool which reads
//! the tables need not know of them, and so that a batch which a purge rewrites gets a new name. The
//! part before them is the batch's *stem*, which stays. Earlier releases wrote no signature.

use jiff::civil::Date;
use sha2::{Digest, Sha256};

use super::shipped::{ADDED_OUTCOMES, ShippedTable, TABLES};
use crate::Time;
use crate::error::AnyError;
use crate::session_id::random_digits;

const FOLDER: &str = "records/v1";
const SUFFIX: &str = ".parquet";

/// How the stem of a batch of added outcomes ends.
const OUTCOMES_ENDING: &str = "-outcomes";

/// How much of each hash is kept, which is enough to catch damage. It is the signature that stops
/// a forgery.
const HASH_BYTES: usize = 8;

/// The bytes of a batch's files, in the order of [`Batch::paths`].
pub type BatchFiles = Vec<Vec<u8>>;

/// What a batch has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BatchKind {
    /// A host's own sessions.
    Sessions,
    /// The outcomes that a collector has added to other hosts' sessions.
    Outcomes,
}

impl BatchKind {
    /// Both kinds, in the order in which they are collected.
    pub const ALL: [Self; 2] = [Self::Sessions, Self::Outcomes];

    /// Returns the folder that has a file for each whole batch. That file is the batch's last, and
    /// lists its sessions.
    pub const fn listed_in(self) -> &'static str {
        match self {
            Self::Sessions => "records/v1/sessions",
            Self::Outcomes => "records/v1/outcomes-added",
        }
    }

    /// Returns the path from which a listing has the batches about sessions that started on the day
    /// of `time` or later.
    pub fn first_since(self, time: Time) -> String {
        format!("{}/day={}", self.listed_in(), time.date())
    }

    pub(super) fn tables(self) -> &'static [ShippedTable] {
        match self {
            Self::Sessions => &TABLES,
            Self::Outcomes => &[ADDED_OUTCOMES],
        }
    }
}

/// The name of a batch, which is the part of its paths after their table: `day=…/host=…/….parquet`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Batch(pub(super) String);

fn hash(file: &[u8]) -> String {
    hex::encode(&Sha256::digest(file)[..HASH_BYTES])
}

impl Batch {
    /// The folder that has a file for each whole batch of sessions.
    pub const LISTED_IN: &str = BatchKind::Sessions.listed_in();

    /// Returns a new name for `files`, which are in the order of [`Self::paths`].
    pub(super) fn of(kind: BatchKind, day: Date, host: &str, files: &[Vec<u8>]) -> Self {
        let milliseconds = Time::now().as_millisecond();
        let random = random_digits();
        let ending = if kind == BatchKind::Outcomes { OUTCOMES_ENDING } else { "" };
        Self::named(&format!("day={day}/host={host}/{milliseconds}-{random}{ending}"), files)
    }

    /// Returns what the batch has, which its name says.
    pub fn kind(&self) -> BatchKind {
        match self.0.rsplit_once('-') {
            Some((stem, _)) if stem.ends_with(OUTCOMES_ENDING) => BatchKind::Outcomes,
            _ => BatchKind::Sessions,
        }
    }

    /// Returns the name that `files` have under `stem`.
    pub(super) fn named(stem: &str, files: &[Vec<u8>]) -> Self {
        let hashes: String = files.iter().map(|file| hash(file)).collect();
        Self(format!("{stem}-{hashes}{SUFFIX}"))
    }

    /// Splits the name into its stem and its hashes, which are empty if it has none.
    fn parts(&self) -> (&str, &str) {
        let name = self.0.trim_end_matches(SUFFIX);
        let digits = self.kind().tables().len() * HASH_BYTES * 2;
        let has_hashes = |(_, last): &(&str, &str)| last.len() == digits;
        name.rsplit_once('-').filter(has_hashes).unwrap_or((name, ""))
    }

    /// Returns the part of the name that a purge leaves as it is.
    pub fn stem(&self) -> &str {
        self.parts().0
    }

    /// Returns the time of packing that the batch's file name claims.
    pub fn packed(&self) -> Option<Time> {
        let (_, file) = self.0.rsplit_once('/')?;
        let milliseconds: i64 = file.split('-').next()?.parse().ok()?;
        Some(Time(milliseconds.saturating_mul(1000)))
    }

    /// Returns the path of the batch's signature.
    pub fn signature_path(&self) -> String {
        format!("{FOLDER}/signatures/{}.json", self.stem())
    }

    /// Returns the batch that a file in [`BatchKind::listed_in`] belongs to, if its path is a batch's.
    pub fn at(path: &str) -> Option<Self> {
        BatchKind::ALL.into_iter().find_map(|kind| {
            let name = path.strip_prefix(kind.listed_in())?.strip_prefix('/')?;
            let batch = Self(name.into());
            (batch.kind() == kind && batch.host().is_some() && name.ends_with(SUFFIX))
                .then_some(batch)
        })
    }

    /// Returns the name of the host that the batch claims to be from.
    pub fn host(&self) -> Option<&str> {
        self.0.split('/').nth(1)?.strip_prefix("host=")
    }

    /// Returns the paths of the batch's files, in the order in which they are written.
    pub fn paths(&self) -> Vec<String> {
        let tables = self.kind().tables().iter();
        tables.map(|table| format!("{FOLDER}/{}/{}", table.name, self.0)).collect()
    }

    /// Returns the path of the batch's last file, which lists its sessions.
    pub fn listed_path(&self) -> String {
        format!("{}/{}", self.kind().listed_in(), self.0)
    }

    /// Fails if one of `files` is missing, or is not what was shipped.
    pub(super) fn check(&self, files: &BatchFiles) -> Result<(), AnyError> {
        let (_, hashes) = self.parts();
        let mut expected = hashes.as_bytes().chunks(HASH_BYTES * 2);
        let tables = self.kind().tables();
        if files.len() != tables.len() {
            return Err("one of its files is missing".into());
        }
        for (file, table) in files.iter().zip(tables.iter().map(|table| table.name)) {
            if file.is_empty() {
                return Err(format!("its `{table}` file is missing or empty").into());
            }
            if expected.next().is_some_and(|expected| expected != hash(file).as_bytes()) {
                let problem = format!("its `{table}` file is damaged: it does not match its hash");
                return Err(problem.into());
            }
        }
        Ok(())
    }
}
