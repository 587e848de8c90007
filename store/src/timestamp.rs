//! The one form of a time in the registry and in a remote's index.

use std::fmt;

use jiff::SignedDuration;
use lockmount_skill::clock;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An instant, to the millisecond.
///
/// It is always written with three decimals, as in `2026-01-31T12:00:00.000Z`, so that SQLite can
/// sort instants as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(jiff::Timestamp);

impl Timestamp {
    /// Returns the present instant.
    pub fn now() -> Self {
        Self::from_microseconds(clock::now())
    }

    /// Returns the instant that is so many microseconds after 1970, or 1970 if there is none.
    pub fn from_microseconds(microseconds: i64) -> Self {
        Self(jiff::Timestamp::from_millisecond(microseconds / 1000).unwrap_or_default())
    }

    /// Returns the microseconds since 1970.
    pub fn microseconds(self) -> i64 {
        self.0.as_microsecond()
    }

    /// Returns the instant that is some `days` earlier, or the start of 1970 if that is later.
    pub(crate) fn days_before(self, days: u32) -> Self {
        let earlier = self.0.checked_sub(SignedDuration::from_hours(i64::from(days) * 24));
        earlier.map(Self).unwrap_or_default().max(Self::default())
    }

    /// Returns the earliest instant that is later than this one.
    pub(crate) fn next(self) -> Self {
        self.0.checked_add(SignedDuration::from_millis(1)).map_or(self, Self)
    }
}

impl From<Timestamp> for jiff::Timestamp {
    fn from(time: Timestamp) -> Self {
        time.0
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.0)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map(Self).map_err(de::Error::custom)
    }
}
