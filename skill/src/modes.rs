//! How a skill comes into a session: what chose it, and how the model meets it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a skill is put before the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activation {
    /// Its name and description are listed, and the model decides whether to load it.
    Auto,
    /// Only its name is listed.
    NameOnly,
    /// It is hidden from the model, and a person can invoke it.
    Manual,
    /// Its whole text is given at the start.
    Preload,
    /// It is left out, whatever other sets say.
    Off,
}

impl fmt::Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What chose a skill for a session. Where two layers disagree, the later one here wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layer {
    /// A set for everyone.
    Organization,
    /// A set for one project, or the repository's own skills.
    Project,
    /// A set for one kind of work.
    Role,
    /// A set for one agent.
    Agent,
    /// A set for one harness.
    Harness,
    /// A set for one step of a plan.
    PlanItem,
    /// A folder that was given for this session.
    Session,
    /// The `--require` option.
    Required,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
