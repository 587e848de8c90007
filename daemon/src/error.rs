use serde::{Deserialize, Serialize};

/// A failure that the user can remedy. It can cross from one of a session's processes to another.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    pub hint: Option<String>,
}

impl Refusal {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: Some(hint.into()) }
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self { message: format!("{error:#}"), hint: None })
    }
}
