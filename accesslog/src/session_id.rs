//! The id of a session.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Time};

/// The id of a session, which is always safe as a file's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionId(String);

impl SessionId {
    /// The length of the longest id.
    pub(crate) const MAX_BYTES: usize = 64;

    /// Returns a new id, with enough random digits not to repeat across a fleet.
    pub fn random() -> Self {
        Self(format!("s-{}", random_digits()))
    }

    /// Returns the id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Returns 16 random hex digits.
///
/// They have to be unique and not secret, so the clock stands in if the system has no randomness.
pub(crate) fn random_digits() -> String {
    let from_clock = |_| Time::now().0.cast_unsigned() ^ u64::from(std::process::id()).swap_bytes();
    hex::encode(getrandom::u64().unwrap_or_else(from_clock).to_be_bytes())
}

impl TryFrom<String> for SessionId {
    type Error = Error;

    fn try_from(id: String) -> Result<Self, Error> {
        let is_valid = id.len() <= Self::MAX_BYTES
            && id.starts_with(|first: char| first.is_ascii_alphanumeric())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if is_valid { Ok(Self(id)) } else { Err(Error::BadSessionId) }
    }
}

impl FromStr for SessionId {
    type Err = Error;

    fn from_str(id: &str) -> Result<Self, Error> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
