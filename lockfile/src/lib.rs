//! What a session gets.
//!
//! [`resolve`] turns sets and versions into a [`Lock`], without touching a disk. [`admit`] checks a
//! lock against the store and returns the files to serve.

mod admit;
pub mod catalog;
mod disarm;
mod format;
mod resolve;
mod serve;
mod set;
pub mod sharing;

pub use admit::{AdmitError, Admitted, Skill, admit, needs_disarming};
pub use format::{LeftOut, Lock, LockError, Locked};
pub use resolve::{
    Candidate, Claim, Draw, Inventory, Matches, Request, Resolution, ResolveError, SelectError,
    Supplier, Supply, resolve,
};
pub use serve::{Change, Content, Manual, Served, ServedFile, Serving};
pub use set::{Entry, Set, Trial, matcher};
