//! Moves bytes to and from buckets and OpenTelemetry collectors. `ops` decides what to move.

mod bucket;
mod credentials;
pub mod otlp;
mod sign_in;

pub use self::bucket::{Bucket, Timeouts};
use crate::text::one_line;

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
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    one_line(&root.to_string()).chars().take(MAX_CAUSE_CHARS).collect()
}
