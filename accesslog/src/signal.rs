use serde::{Deserialize, Serialize};

use crate::Trigger;

/// What a harness's hook said. The skill and the file are in the access that holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub kind: SignalKind,
    /// None for a load means that the harness does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Trigger>,
    /// A hash of the tool call's id, by which a later signal amends a load; or of the conversation's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<u32>,
    /// Whether it was read from the text of a command or a prompt, and not stated.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignalKind {
    /// The hook runs.
    Hello,
    /// A conversation begins, with nothing in it.
    Begun,
    /// A conversation goes on from an earlier one, or from itself.
    Resumed,
    /// A person's prompt begins a turn.
    Turn,
    /// The turn is over.
    Idle,
    Load,
    /// The harness read a skill's file for its model.
    Read,
    /// The harness was asked for a skill that it does not have.
    Missing,
    /// The load of this call sent no body, since the model had it already.
    Repeat,
    /// Another skill caused the load of this call.
    Nested,
    /// A payload lacked what the profile says that it has.
    Garbled,
    /// A harness has joined a mount, with its hook.
    Attached,
    /// The skill's text was handed to it at its start.
    Preloaded,
}

impl From<SignalKind> for Signal {
    fn from(kind: SignalKind) -> Self {
        Self { kind, trigger: None, call: None, inferred: false }
    }
}
