//! Skills from git, a folder or a zip, read into memory. Nothing is unpacked or checked out, so no
//! path in them can reach the disk, and no filter or hook of theirs can run.

pub(crate) mod git;
mod listing;
mod place;
mod skill;
mod tree;

pub(crate) use place::Holder;
pub use place::{Place, Remote};
pub(crate) use skill::Fetched;
pub(crate) use tree::{Kind, Tree};
