//! What every operation is given.

use std::fmt;

use nix::unistd::{User, getuid};
use serde::{Deserialize, Serialize};

use super::Home;
use crate::notice::Notices;

/// Where an operation works, for whom, and where its warnings go.
#[derive(Clone)]
pub struct Context {
    /// The home to work in.
    pub home: Home,
    /// Who is recorded as having made any decision.
    pub actor: Actor,
    /// Where warnings, notes and progress go.
    pub notices: Notices,
}

/// The person or service on whose behalf an operation runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor(String);

impl Actor {
    /// Makes an actor with the name that the record is to show.
    pub fn named(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// Returns the Unix user who runs this process.
    pub fn current_user() -> Self {
        let uid = getuid();
        match User::from_uid(uid) {
            Ok(Some(user)) => Self(user.name),
            _ => Self(format!("uid {uid}")),
        }
    }

    /// Returns the name that the record shows.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
