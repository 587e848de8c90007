//! Buckets, web servers, collectors and webhook receivers that answer as their documents say, on loopback.

mod buckets;
mod collectors;
pub mod server;
mod webhooks;
