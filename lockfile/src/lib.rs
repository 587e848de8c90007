//! What a session gets.
//!
//! [`resolve`] turns versions into a [`Lock`], without touching a disk. [`admit`] checks a lock
//! against the store and returns the files to serve.

mod admit;
pub mod catalog;
mod format;
mod resolve;
mod serve;

pub use admit::{AdmitError, Admitted, admit};
pub use format::{Activation, Layer, Lock, LockError, Locked};
pub use resolve::{Candidate, NameClash, Resolution, Withheld, resolve};
pub use serve::{Change, Content, Served, ServedFile, Serving};
