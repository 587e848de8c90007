//! The router's recall: which sessions are evidence for each other, and what that evidence shows.

mod promotion;
mod scope;

pub(crate) use self::promotion::Promotion;
pub(crate) use self::scope::{Members, short_hash};
