//! The kernel's side of the file systems: making a mount, and translating its requests.

mod adapter;
pub mod gate;
pub mod mount;
pub mod passthrough;
mod resume;

pub use adapter::{Caches, Connection};
pub use resume::KernelInit;
