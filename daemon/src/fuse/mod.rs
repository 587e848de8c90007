//! The kernel's side of a view: making a mount, and translating its requests.

mod adapter;
pub mod gate;
pub mod mount;
mod resume;
pub mod table;
pub mod veil;

pub use adapter::{Caches, Connection, Shared};
pub use resume::Greeting;
