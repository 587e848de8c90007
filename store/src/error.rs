use std::io;
use std::path::{Path, PathBuf};

use crate::{Digest, Version};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("the registry failed")]
    Registry(#[from] rusqlite::Error),
    #[error("{} is empty or missing, so the store's decisions are lost", .0.display())]
    LostRegistry(PathBuf),
    #[error("{what} has format version {found}, and this lockmount reads up to {known}")]
    NewerFormat { what: &'static str, found: u32, known: u32 },
    #[error("{place} is not an Ed25519 key in PEM form: {cause}")]
    BadKey { place: String, cause: String },
    #[error("no skill in the store matches `{0}`")]
    NoSuchSkill(String),
    #[error("`{asked}` could mean {} versions", choices.len())]
    Ambiguous { asked: String, choices: Vec<Version> },
    #[error("{} is {}, and only an allowed version can be promoted", .0.name, .0.state)]
    NotAllowed(Box<Version>),
    #[error("version {} is missing from the store", .0.short())]
    MissingVersion(Digest),
    #[error("version {} is unsigned", .0.short())]
    Unsigned(Digest),
    #[error("version {} is signed by an unknown key, {key_id}", digest.short())]
    UnknownKey { digest: Digest, key_id: String },
    #[error("version {} has a bad signature", .0.short())]
    BadSignature(Digest),
    #[error("blob {} is missing from the store", .0.short())]
    MissingBlob(Digest),
    #[error("blob {} is damaged: its bytes do not match its SHA-256", .0.short())]
    DamagedBlob(Digest),
    #[error("the manifest is not valid: {0}")]
    BadManifest(String),
    #[error("git could not {action}: {cause}")]
    Git { action: String, cause: String },
    #[error("{source_name} is refused: {cause}")]
    Refused { source_name: String, cause: String },
    #[error("there is no source `{0}`")]
    NoSuchSource(String),
    #[error("there is a source `{0}` already")]
    SourceExists(String),
    #[error("cannot {action} {url}: {cause}")]
    Remote { action: &'static str, url: String, cause: String },
    #[error("{0} has no index of skills")]
    NoIndex(String),
    #[error("the index at {url} is refused: {cause}")]
    BadIndex { url: String, cause: String },
    #[error("the index at {url} is refused: {cause}")]
    OtherIndex { url: String, cause: String },
    #[error("the index at {url} is signed by an unknown key, {key_id}")]
    UnknownPublisher { url: String, key_id: String },
    #[error("this home's key is not that of a publisher of {0}")]
    NotPublisher(String),
    #[error("{} is not empty", .0.display())]
    NotEmpty(PathBuf),
}

impl Error {
    /// Returns whether the registry failed because the disk has no room.
    pub fn is_disk_full(&self) -> bool {
        use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_SHMSIZE};
        let Self::Registry(error) = self else { return false };
        let code = error.sqlite_error().map(|error| error.extended_code.get());
        matches!(code, Some(SQLITE_FULL | SQLITE_IOERR_SHMSIZE))
    }

    pub(crate) fn with_cause(&self) -> String {
        std::error::Error::source(self)
            .map_or_else(|| self.to_string(), |cause| format!("{self}: {cause}"))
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
