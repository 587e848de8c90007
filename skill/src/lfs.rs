//! Git LFS pointers: the few lines that git keeps in the place of a large file.

use crate::{Digest, pattern};

/// The specification's limit on the size of a pointer.
const MAX_POINTER_BYTES: usize = 1024;

/// The file that a pointer stands for.
pub struct Pointer {
    pub sha256: Digest,
    pub size: u64,
}

impl Pointer {
    /// Returns `None` for any file that is not a pointer.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        if bytes.len() >= MAX_POINTER_BYTES || !bytes.starts_with(b"version https://") {
            return None;
        }
        let fields = pattern!(
            r"^version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n(ext-.*\n)*",
            r"oid (?<oid>sha256:[0-9a-f]{64})\r?\nsize (?<size>\d+)\s*$"
        );
        let fields = fields.captures(str::from_utf8(bytes).ok()?)?;
        Some(Self { sha256: fields["oid"].parse().ok()?, size: fields["size"].parse().ok()? })
    }
}
