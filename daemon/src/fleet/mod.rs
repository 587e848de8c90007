//! Many hosts: skills through a remote, and records through a bucket or a collector of logs.
//! All of the network is here, and no session starts by way of it.

mod bucket;
pub mod otlp;
pub mod records;
mod sign_in;
pub mod skills;

pub use self::bucket::{Bucket, Patience, Url};

/// What every client needs first.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but the other provider adds minutes to a build"
)]
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    // It fails only if this has been done.
    let _ = rustls::crypto::ring::default_provider().install_default();
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
}

/// The innermost cause, which those above it only repeat.
fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let text =
        std::iter::successors(Some(error), |it| it.source()).last().unwrap_or(error).to_string();
    crate::terminal::one_line(&text).chars().take(300).collect()
}
