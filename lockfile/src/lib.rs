//! What a session gets.
//!
//! [`resolve`] turns versions into a [`Lock`], without touching a disk. [`admit`] checks a lock
//! against the store and returns the files to serve.

mod admit;
mod format;
mod resolve;

pub use admit::{AdmitError, Admitted, Content, Served, ServedFile, admit};
pub use format::{Activation, Layer, Lock, LockError, Locked};
pub use resolve::{Candidate, NameClash, Resolution, Withheld, resolve};
