//! Points and periods in time, as journals and the log store them.

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use lockmount_skill::clock;
use serde::{Deserialize, Deserializer, Serialize};

/// A point in time, in microseconds since 1970 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Time(pub i64);

/// A journal or a batch may hold any number. One that the log's views could not show as a time is
/// read as the nearest that they can.
impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self(i64::deserialize(from)?.clamp(0, clock::LATEST)))
    }
}

impl Time {
    /// Earlier than any session.
    pub(crate) const MIN: Self = Self(i64::MIN);

    /// Later than any session.
    pub(crate) const MAX: Self = Self(i64::MAX);

    /// Returns the time on the system's clock.
    pub fn now() -> Self {
        Self(clock::now())
    }

    /// Returns the time that many days of 24 hours earlier.
    pub fn days_before(self, days: u32) -> Self {
        let length = SignedDuration::from_hours(24 * i64::from(days));
        i64::try_from(i128::from(self.0) - length.as_micros()).map_or(Self::MIN, Self)
    }

    /// Returns the date in UTC. A time beyond the calendar's range has the nearest date in it.
    pub fn date(self) -> Date {
        Offset::UTC.to_datetime(self.timestamp()).date()
    }

    /// Returns the milliseconds since 1970.
    pub(crate) fn as_millisecond(self) -> i64 {
        self.timestamp().as_millisecond()
    }

    /// Returns the milliseconds since `earlier`, or zero if the clock was set back.
    pub fn ms_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0).max(0).cast_unsigned() / 1000
    }

    /// Returns the milliseconds between two times, in whichever order they are.
    pub(crate) fn ms_apart(self, other: Self) -> u64 {
        self.0.abs_diff(other.0) / 1000
    }

    /// Returns the time that many milliseconds later.
    pub(crate) fn ms_later(self, ms: u64) -> Self {
        Self(self.0.saturating_add_unsigned(ms.saturating_mul(1000)))
    }

    fn timestamp(self) -> Timestamp {
        let nearest = if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Timestamp::from_microsecond(self.0).unwrap_or(nearest)
    }
}

/// A stretch of time, which may be open at either end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Period {
    /// The first moment that is in it.
    pub since: Option<Time>,
    /// The first moment that is after it.
    pub until: Option<Time>,
}
