//! Moves bytes to and from buckets, static sites, OpenTelemetry collectors and webhooks. `ops` decides what to move.

mod aws;
mod bucket;
pub mod collector;
mod folder_lock;
pub mod otlp;
mod refusal;
mod sign_in;
pub mod static_site;
mod web;
pub mod webhook;

use std::error::Error;
use std::time::{Duration, SystemTime};

use futures_util::{Stream, TryStreamExt};

pub use self::bucket::{Bucket, Timeouts};
use crate::text::one_line;

const USER_AGENT: &str = concat!("lockmount/", env!("CARGO_PKG_VERSION"));

/// The most characters of a failure's cause that are shown.
const MAX_CAUSE_CHARS: usize = 300;

/// Returns a runtime for one client, and sets up TLS if that has not been done.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but the other provider adds minutes to a build"
)]
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
}

/// Returns the innermost cause of an error, which the outer ones only repeat.
fn innermost<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

/// Returns the text of an error's innermost cause, as one short line.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    excerpt(&innermost(error).to_string())
}

/// Returns the start of another program's message, as one line.
fn excerpt(message: &str) -> String {
    one_line(message).chars().take(MAX_CAUSE_CHARS).collect()
}

/// Parses a `Retry-After`, which is a number of seconds or a date.
fn parse_retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    let until_date = || {
        let date = httpdate::parse_http_date(value).ok()?;
        Some(date.duration_since(now).unwrap_or_default())
    };
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// Reads a stream to its end, or until there are more than `max_bytes`.
async fn read_bounded<Chunk: AsRef<[u8]>, Failure>(
    mut stream: impl Stream<Item = Result<Chunk, Failure>> + Unpin,
    max_bytes: u64,
) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= max_bytes
        && let Some(chunk) = stream.try_next().await?
    {
        bytes.extend_from_slice(chunk.as_ref());
    }
    Ok(bytes)
}
