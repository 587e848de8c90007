//! Stored text that is read as a type where it can be, and kept as it is where it cannot.

use std::fmt;

use lockmount_skill::SkillName;
use serde::de::value::{Error as ParseError, StrDeserializer};
use serde::de::{DeserializeOwned, Deserializer};
use serde::{Deserialize, Serialize};

/// A name, a digest or an enum's word as the log has it.
///
/// The log also holds what other hosts and later versions of lockmount wrote. A value that this
/// version does not know is kept as text, so that its row is still shown, counted and shipped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(untagged)]
pub enum Lenient<T> {
    /// The text is a valid `T`.
    Known(T),
    /// The text is anything else.
    Foreign(String),
}

impl<T> Lenient<T> {
    /// Returns the value, unless it is foreign.
    pub fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Foreign(_) => None,
        }
    }
}

impl Lenient<SkillName> {
    /// Returns the name as it is stored.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Known(name) => name.as_str(),
            Self::Foreign(text) => text,
        }
    }
}

impl<T> From<T> for Lenient<T> {
    fn from(value: T) -> Self {
        Self::Known(value)
    }
}

impl<T: PartialEq> PartialEq<T> for Lenient<T> {
    fn eq(&self, other: &T) -> bool {
        self.known() == Some(other)
    }
}

impl<T: fmt::Display> fmt::Display for Lenient<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(value) => value.fmt(f),
            Self::Foreign(text) => f.pad(text),
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)?;
        let parsed = T::deserialize(StrDeserializer::<ParseError>::new(&text));
        Ok(parsed.map_or(Self::Foreign(text), Self::Known))
    }
}
