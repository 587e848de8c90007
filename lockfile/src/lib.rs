//! Decides which skills a session gets, and with which bytes.
//!
//! A [`Set`] says what people want. [`resolve()`] turns sets and a store's [`Inventory`] into a
//! [`Lock`], without touching a disk. [`admit()`] checks a lock against the store, and returns each
//! skill's files as they are to be [`Served`] to one harness. [`catalog`] predicts what that
//! harness tells its model about them, and [`sharing`] keeps a home's sets in step with a remote's.
//! The [`router`] chooses which skills of a big lock are described for a task.
#![warn(missing_docs)]

mod admit;
pub mod catalog;
mod disarm;
mod format;
mod include;
mod resolve;
pub mod router;
mod serve;
mod set;
pub mod sharing;

pub use admit::{AdmitError, Admitted, Skill, admit};
pub use disarm::needs_disarming;
pub use format::{LeftOut, Lock, LockError, Locked};
pub use include::{expand_among, expand_includes};
pub use resolve::Mandate;
pub use resolve::{
    Arm, Candidate, ChannelHead, Claim, Draw, EntryVersion, Inventory, Matches, Reach, Reachable,
    Request, Resolution, ResolveError, SelectError, Supplier, Supply, resolve,
};
pub use serve::{Change, Content, Manual, Served, ServedFile, Serving};
pub use set::{Entry, Include, Set, Trial, matcher};
