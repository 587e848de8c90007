//! The id of a model, which is the only text that is kept of a model's answer.

use serde::{Deserialize, Serialize};

/// The id by which a harness names a model, such as `gemini-2.5-pro`.
///
/// Any process in a session can claim one, so it is short, and has no space or control character.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ModelId(Box<str>);

/// The error for a text that cannot be a model's id.
#[derive(Debug, thiserror::Error)]
#[error("a model's id has at most {} letters, digits and signs of `{SIGNS}`", ModelId::MAX_BYTES)]
pub struct InvalidModelId;

/// The signs that providers put in their ids.
const SIGNS: &str = "-_.:/@[]";

impl ModelId {
    /// The longest id. A cloud provider's resource name fits.
    pub const MAX_BYTES: usize = 128;

    /// Returns the id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ModelId {
    type Error = InvalidModelId;

    fn try_from(text: String) -> Result<Self, InvalidModelId> {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || SIGNS.contains(letter);
        if (1..=Self::MAX_BYTES).contains(&text.len()) && text.chars().all(is_allowed) {
            Ok(Self(text.into()))
        } else {
            Err(InvalidModelId)
        }
    }
}
