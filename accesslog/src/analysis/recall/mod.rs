//! The router's recall: which sessions are evidence for each other, and what that evidence shows.

mod figures;
mod promotion;
mod scope;

pub use self::figures::{RouterFigures, router_figures};
pub use self::promotion::Promotion;
pub(crate) use self::scope::{MAX_SCOPES, Members, short_hash};
