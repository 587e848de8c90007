//! What can go wrong with a store.

use std::io;
use std::path::{Path, PathBuf};

use lockmount_skill::{Digest, ManifestError, Note, SkillName, State};

/// The result of anything that is done to a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of another library, kept as the cause of one of ours.
type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A failure of the store, or of a remote. Each names the object that has failed.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it and its fields are")]
pub enum Error {
    #[error("cannot {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("the registry failed")]
    Registry(#[from] rusqlite::Error),
    #[error("{} is empty or missing, so the store's decisions are lost", .0.display())]
    LostRegistry(PathBuf),
    #[error("{what} has format version {found}, and this lockmount reads up to {known}")]
    NewerFormat { what: &'static str, found: u32, known: u32 },
    #[error("{place} is not an Ed25519 key in PEM form")]
    BadKey { place: String, source: Cause },
    #[error("the system gives no random bytes")]
    NoRandomness(#[from] getrandom::Error),
    #[error("{name} is {state}, and only an allowed version can be promoted")]
    NotAllowed { name: SkillName, state: State },
    #[error("{name} has no channel `{channel}`")]
    NoChannel { name: SkillName, channel: String },
    #[error("version {} is missing from the store", .0.short())]
    MissingVersion(Digest),
    #[error("version {} has been purged", .0.short())]
    Purged(Digest),
    #[error("another process is reading the registry, so its deleted text cannot be cleared")]
    RegistryInUse,
    #[error("version {} is unsigned", .0.short())]
    Unsigned(Digest),
    #[error("version {} is signed by an unknown key, {key_id}", digest.short())]
    UnknownKey { digest: Digest, key_id: String },
    #[error("version {} has a bad signature", .0.short())]
    BadSignature(Digest),
    #[error("the signed record of {} in the sandbox is unsound: {fault}", digest.short())]
    UnsoundClaim { digest: Digest, fault: String },
    #[error("blob {} is missing from the store", .0.short())]
    MissingBlob(Digest),
    #[error("blob {} is damaged: its bytes do not match its SHA-256", .0.short())]
    DamagedBlob(Digest),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error("{0}")]
    BadPolicy(Note),
    #[error("there is no source `{0}`")]
    NoSuchSource(String),
    #[error("there is a source `{0}` already")]
    SourceExists(String),
    #[error("cannot {action} {url}")]
    Remote { action: &'static str, url: String, source: Cause },
    #[error("{0} has no index of skills")]
    NoIndex(String),
    #[error("the index at {url} is refused")]
    BadIndex { url: String, source: Cause },
    #[error("the index at {0} is refused: it is not of the remote that was there before")]
    OtherIndex(String),
    #[error(
        "the index at {url} is refused: it is number {found}, and this home has seen number {seen}"
    )]
    OlderIndex { url: String, found: u64, seen: u64 },
    #[error("the index at {url} is signed by an unknown key, {key_id}")]
    UnknownPublisher { url: String, key_id: String },
    #[error("this home's key is not that of a publisher of {0}")]
    NotPublisher(String),
    #[error("at {url}, this home's key, `{key}`, {fault}")]
    BeyondRole { url: String, key: String, fault: String },
    #[error("{} cannot be pushed: {cause}", path.display())]
    RefusedPolicy { path: PathBuf, cause: String },
    #[error("only the revocations of the remote's latest changes are taken: {}", .0.with_cause())]
    OnlyRevocations(Box<Self>),
    #[error("`{given}` is too short for a key's fingerprint, which needs {needed} digits or more")]
    ShortFingerprint { given: String, needed: usize },
    #[error("no publisher of {url} has a key with the fingerprint {fingerprint}")]
    NoSuchKey { url: String, fingerprint: String },
    #[error("{0}, and a host cannot be laxer than its fleet")]
    FleetHasDecided(String),
    #[error("{} is not empty", .0.display())]
    NotEmpty(PathBuf),
}

impl Error {
    /// Returns whether the registry failed because its file is damaged.
    pub fn is_registry_damaged(&self) -> bool {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        let Self::Registry(error) = self else { return false };
        matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase))
    }

    /// Returns whether the registry failed because the disk has no room.
    pub fn is_disk_full(&self) -> bool {
        use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_SHMSIZE};
        let Self::Registry(error) = self else { return false };
        let code = error.sqlite_error().map(|error| error.extended_code.get());
        matches!(code, Some(SQLITE_FULL | SQLITE_IOERR_SHMSIZE))
    }

    /// Returns the message followed by that of its cause, for a report that lists several failures.
    pub fn with_cause(&self) -> String {
        match std::error::Error::source(self) {
            Some(cause) => format!("{self}: {cause}"),
            None => self.to_string(),
        }
    }
}

/// Names the action and the path in an I/O error.
pub(crate) trait IoContext<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { action, path: path.to_owned(), source: source.into() })
    }
}
