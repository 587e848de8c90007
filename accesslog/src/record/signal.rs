//! What a harness's hook says.

use serde::{Deserialize, Serialize};

use crate::{ModelId, Trigger};

/// One message from a harness's hook. Its skill and its file are in the access that holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    /// What the hook said.
    pub kind: SignalKind,
    /// Who asked for a load, if the harness says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Trigger>,
    /// A hash of the tool call's id, by which a later signal amends a load. When a conversation
    /// begins or is resumed, it is a hash of the conversation's id, and for a fork of its parent's.
    /// For a turn or an interruption, it is a hash of the turn's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<u32>,
    /// A hash of the id of the conversation that it is from, if the harness gives one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<u32>,
    /// Whether the hook read this from the text of a command or a prompt, and was not told it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
    /// How much of a file the model got, if that may be less than all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<Shown>,
    /// The code that a script's command ended with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<u8>,
    /// The model that answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelId>,
}

/// The size of the text that a tool gave the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shown {
    /// The most lines that it can have had.
    pub lines: u32,
    /// Its length in bytes, if the hook saw the text itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u32>,
}

/// What a hook can say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignalKind {
    /// The hook runs.
    Hello,
    /// A conversation begins, with nothing in it.
    Begun,
    /// A conversation goes on from an earlier one, or from itself.
    Resumed,
    /// A resumed conversation is a copy of another one, whose id it does not share.
    Forked,
    /// A person's prompt begins a turn.
    Turn,
    /// The turn is over.
    Idle,
    /// The harness is about to load a skill for this call, and has yet to choose its version.
    Loading,
    /// The harness gave a skill's body to its model.
    Load,
    /// The harness read a skill's file for its model.
    Read,
    /// A shell command read a `SKILL.md` into a pipe or a file, and has ended.
    Piped,
    /// A shell command that was nothing but a run of a skill's script has ended.
    Ran,
    /// The harness was asked for a skill that it does not have.
    Missing,
    /// The load of this call sent no body, since the model had it already.
    Repeat,
    /// Another skill caused the load of this call.
    Nested,
    /// The harness did something that can load skills without the hook seeing which, so the absence
    /// of a load proves nothing.
    Unseen,
    /// This model has answered the person. A subagent's model is not reported.
    Model,
    /// A tool call failed.
    ToolError,
    /// A person stopped the model, or refused one of its tool calls.
    Interrupted,
    /// The hook would see a tool call fail, so the absence of a [`Self::ToolError`] means none did.
    SeesToolErrors,
    /// The hook would see an interruption.
    SeesInterruptions,
    /// A payload lacked what the profile says that it has.
    Garbled,
    /// A harness has joined a mount, with its hook.
    Attached,
    /// The skill's text was handed to a harness when that harness joined the mount.
    Preloaded,
}

impl From<SignalKind> for Signal {
    fn from(kind: SignalKind) -> Self {
        Self {
            kind,
            trigger: None,
            call: None,
            conversation: None,
            inferred: false,
            shown: None,
            exit_code: None,
            model: None,
        }
    }
}
