//! Skills from git, a folder or a zip, read into memory. Nothing is unpacked or checked out, so no
//! path in them can reach the disk, and no filter or hook can run.

pub(crate) mod git;
mod listing;
mod place;
mod tree;

pub(crate) use place::Holder;
pub use place::{Place, Remote};
pub(crate) use tree::{Fetched, Kind, Tree};
