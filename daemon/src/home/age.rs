//! Lengths of time, as people type them.

use std::str::FromStr;

use jiff::{Span, SpanRelativeTo, Unit};
use lockmount_accesslog::Time;
use serde::Deserialize;

/// Such as `30d`, `2w` or `12h`. In microseconds.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Age(i64);

impl Age {
    pub const fn days(days: i64) -> Self {
        Self(days * 86_400_000_000)
    }

    pub fn ago(self) -> Time {
        Time(Time::now().0.saturating_sub(self.0))
    }
}

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.trim().to_lowercase().parse::<Span>();
        let micros =
            span.and_then(|it| it.total((Unit::Microsecond, SpanRelativeTo::days_are_24_hours())));
        let micros = micros.ok().filter(|micros| *micros >= 0.0);
        micros
            .map(|it| Self(it as i64))
            .ok_or_else(|| format!("`{text}` is not a length of time such as 30d, 2w or 12h"))
    }
}

impl TryFrom<String> for Age {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// An age, a date in UTC, or a time in RFC 3339.
pub fn moment(text: &str) -> Result<Time, String> {
    let midnight = || jiff::tz::Offset::UTC.to_timestamp(text.parse()?);
    let time =
        text.parse::<jiff::Timestamp>().or_else(|_| midnight()).map(|it| Time(it.as_microsecond()));
    time.or_else(|_| text.parse().map(Age::ago))
        .map_err(|_| "give an age such as 14d, or a date such as 2026-03-01".into())
}

/// As the log's views have it.
pub fn rfc_3339(time: Time) -> String {
    format!("{:.3}", jiff::Timestamp::from_microsecond(time.0).unwrap_or_default())
}
