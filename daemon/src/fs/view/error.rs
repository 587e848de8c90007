//! The ways in which a request to a view can fail.

use crate::error::{Diagnose, ErrorKind};

/// Why a view refused a request. The text completes a sentence that names the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No file or folder has that name or number.
    #[error("there is no such file")]
    NotFound,
    /// A file was used as a folder.
    #[error("there is no such file")]
    NotAFolder,
    /// A folder was used as a file.
    #[error("there is no such file")]
    IsAFolder,
    /// A file was opened for writing.
    #[error("there is no such file")]
    ReadOnly,
    /// The file's blob is missing, or does not match its hash.
    #[error("the store does not have its signed bytes")]
    Damaged,
    /// The file or folder belongs to a revoked version.
    #[error("the operator has revoked it")]
    Revoked,
}

impl Diagnose for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::NotFound | Self::NotAFolder | Self::IsAFolder => ErrorKind::NotFound,
            Self::ReadOnly | Self::Revoked => ErrorKind::Denied,
            Self::Damaged => ErrorKind::Damaged,
        }
    }
}
