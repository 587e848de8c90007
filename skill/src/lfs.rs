//! Git LFS pointers: the few lines that git keeps in the place of a large file.

use crate::{Digest, pattern};

/// The specification's limit on the size of a pointer.
const MAX_POINTER_BYTES: usize = 1024;

/// What a pointer says about the file that it stands for.
pub struct Pointer {
    /// The hash of the file's content.
    pub sha256: Digest,
    /// The file's size in bytes.
    pub size: u64,
}

impl Pointer {
    /// Parses a pointer. Returns `None` for any file that is not a pointer.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        if bytes.len() >= MAX_POINTER_BYTES || !bytes.starts_with(b"version https://") {
            return None;
        }
        let pointer = pattern!(
            r"^version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n(ext-.*\n)*",
            r"oid (?<oid>sha256:[0-9a-f]{64})\r?\nsize (?<size>\d+)\s*$"
        );
        let fields = pointer.captures(str::from_utf8(bytes).ok()?)?;
        Some(Self { sha256: fields["oid"].parse().ok()?, size: fields["size"].parse().ok()? })
    }
}
