//! What the router did in a session, or would have done. None of it holds a word of the task.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How the router takes part in a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Routing {
    /// Whether it changes what the model is offered.
    pub mode: RouterMode,
    /// Whether a set fixed the mode. Otherwise [`crate::Log::router_mode`] gave it.
    pub is_fixed: bool,
    /// What it ranks the skills by.
    pub input: RouterInput,
}

/// Whether the router changes what a session is offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouterMode {
    /// It ranks, and the model gets the whole catalog.
    Shadow,
    /// The model gets only the descriptions that it chooses.
    On,
    /// It has taken over, but this session was drawn to run as in shadow, to go on measuring.
    Unrouted,
}

impl fmt::Display for RouterMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What the router ranks a session's skills by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouterInput {
    /// The task that the session was started with. There is one [`Ranking`], which holds from the
    /// start, and its skills are in the harness's own catalog.
    Task,
    /// Each prompt. There is a [`Ranking`] for each, and the hook sends its skills.
    Prompts,
}

impl fmt::Display for RouterInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What an offer's entry in the harness's catalog costs without the router, and with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoutedTokens {
    /// The estimated tokens of the entry in a session that is not routed.
    pub unrouted: u64,
    /// Those of what is left when the router withholds the description: a name, or nothing.
    pub withheld: u64,
}

/// The skills that the router chose for a task or a prompt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranking {
    /// The hash of the prompt's conversation, as in [`crate::Signal::conversation`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<u32>,
    /// The chosen skills, the best first.
    pub chosen: Vec<Chosen>,
}

/// One skill of a [`Ranking`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chosen {
    /// Its offer.
    pub slot: usize,
    /// The estimated tokens that the hook sent for it, or would have sent had the router been on.
    /// It is `None` if the conversation has the description already, and for a task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
}
