//! The reading of the standard variables and of `Retry-After`. Nothing is sent.

use std::time::{Duration, SystemTime};

use super::*;
use crate::remote::parse_retry_after;

/// Reads the settings from `NAME=VALUE` pairs, in which `*` stands for `OTEL_EXPORTER_OTLP_`.
fn read(given: Option<&str>, pairs: &str) -> Result<Settings> {
    let pairs = pairs.replace('*', "OTEL_EXPORTER_OTLP_");
    let pairs = pairs.split_whitespace().filter_map(|pair| pair.split_once('='));
    let environment = pairs.map(|(name, value)| (name.into(), value.into())).collect();
    Settings::read(given, &environment, &Notices::collecting().0)
}

#[test]
fn the_url_for_logs_is_used_as_it_is_and_any_other_gets_the_path() {
    for (given, pairs, expected) in [
        (None, "*ENDPOINT=http://a.example/x/", "http://a.example/x/v1/logs"),
        (
            None,
            "*ENDPOINT=http://a.example *LOGS_ENDPOINT=http://b.example/y/",
            "http://b.example/y/",
        ),
        (None, "*ENDPOINT=http://a.example *LOGS_ENDPOINT=", "http://a.example/v1/logs"),
        (
            Some("http://c.example/v1/logs"),
            "*ENDPOINT=http://a.example",
            "http://c.example/v1/logs",
        ),
        (Some("http://c.example/"), "*PROTOCOL=grpc", "http://c.example/v1/logs"),
    ] {
        assert_eq!(read(given, pairs).unwrap().endpoint.as_str(), expected, "{pairs}");
    }
    for pairs in ["", "*ENDPOINT=a.example:4318", "*ENDPOINT=http://a.example *PROTOCOL=grpc"] {
        assert!(read(None, pairs).is_err(), "{pairs}");
    }
}

#[test]
fn a_key_goes_only_to_the_collector_that_it_is_for() {
    let both = "*HEADERS=key=general *LOGS_HEADERS=key=logs";
    for (pairs, expected) in [
        ("*HEADERS=key=general", Some("general")),
        (both, Some("logs")),
        (&format!("{both} LOCKMOUNT_OTLP_HEADERS=key=own"), Some("own")),
        (&format!("{both} *ENDPOINT=https://ours.example:4317"), Some("logs")),
        (&format!("{both} *ENDPOINT=https://theirs.example:4318"), None),
        (&format!("{both} *ENDPOINT=https://ours.example:9000"), None),
        (&format!("{both} *ENDPOINT=http://ours.example:4318"), None),
        (&format!("{both} *LOGS_ENDPOINT=https://theirs.example"), None),
        ("*HEADERS=key=general *METRICS_ENDPOINT=https://theirs.example", None),
        (
            &format!("{both} *ENDPOINT=https://ours.example:4318 *LOGS_ENDPOINT=https://b.example"),
            Some("general"),
        ),
    ] {
        let headers = read(Some("https://ours.example:4318"), pairs).unwrap().headers;
        assert_eq!(headers.get("key").map(|key| key.to_str().unwrap()), expected, "{pairs}");
    }
}

#[test]
fn the_other_variables_follow_the_same_rule() {
    let pairs = "*ENDPOINT=http://a.example *TIMEOUT=1 *LOGS_TIMEOUT=2500 *COMPRESSION=GZIP \
                 *CLIENT_KEY=key.pem OTEL_SERVICE_NAME=named \
                 OTEL_RESOURCE_ATTRIBUTES=service.name=other,team=a%2Cb";
    let own = read(None, pairs).unwrap();
    assert_eq!(own.timeout, Duration::from_millis(2500));
    assert!(own.is_compressed && own.client_key.is_some());
    assert_eq!(json!(own.resource), json!({"service.name": "named", "team": "a,b"}));

    let other = read(Some("http://b.example"), pairs).unwrap();
    assert!(!other.is_compressed && other.client_key.is_none() && other.resource.is_empty());
}

#[test]
fn a_value_that_makes_no_sense_is_ignored() {
    let pairs = "*TIMEOUT=-1 *COMPRESSION=zstd OTEL_RESOURCE_ATTRIBUTES=a=1,b";
    let settings = read(Some("http://a.example"), pairs).unwrap();
    assert_eq!(settings.timeout, Duration::from_secs(30));
    assert!(!settings.is_compressed && settings.resource.is_empty());
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
    let seconds = |value| parse_retry_after(value, now).map(|wait| wait.as_secs());
    assert_eq!(seconds("7"), Some(7));
    assert_eq!(seconds("Thu, 01 Jan 1970 00:01:30 GMT"), Some(30));
    assert_eq!(seconds("Thu, 01 Jan 1970 00:00:01 GMT"), Some(0));
    assert_eq!(seconds("soon"), None);
}
