//! Whether a version may be served.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What has been decided about a version. Only an allowed version is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Nobody has reviewed the version yet.
    Candidate,
    /// Sessions may have it.
    Allowed,
    /// A check or a person has a doubt, which a review may settle.
    Held,
    /// A person has found it unfit.
    Blocked,
    /// A person has taken it back after it was in use.
    Yanked,
}

impl State {
    /// Returns whether a check or a person has ruled against the version. A candidate is not
    /// served either, but only waits for its review.
    pub fn is_revoked(self) -> bool {
        match self {
            Self::Candidate | Self::Allowed => false,
            Self::Held | Self::Blocked | Self::Yanked => true,
        }
    }

    /// Returns the state in words that can follow "it is".
    pub fn explained(self) -> String {
        match self {
            Self::Candidate => "a candidate until a person allows it".into(),
            Self::Allowed | Self::Held | Self::Blocked | Self::Yanked => self.to_string(),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
