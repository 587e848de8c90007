//! Says whether two sessions have so nearly the same skills that one's recall speaks for the other.

use std::collections::BTreeSet;

use lockmount_skill::Digest;
use serde::{Deserialize, Serialize};

/// The least share of the skills in either of two lists that must be in both.
const MIN_SHARED: f64 = 0.8;

/// How many scopes of one harness and input a session is compared with.
pub(crate) const MAX_SCOPES: usize = 32;

/// The names of a session's skills, as hashes. Their versions make no difference.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Members(BTreeSet<u32>);

impl Members {
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().map(short_hash).collect())
    }

    pub fn is_like(&self, other: &Self) -> bool {
        let shared = self.0.intersection(&other.0).count();
        let either = self.0.len() + other.0.len() - shared;
        shared as f64 >= MIN_SHARED * either as f64
    }
}

/// Returns the first four bytes of a text's digest, as a number.
pub(crate) fn short_hash(text: &str) -> u32 {
    let digest = Digest::of(text.as_bytes());
    u32::from_be_bytes(std::array::from_fn(|index| digest.as_bytes()[index]))
}
