//! The file systems that a session serves.
//!
//! [`view`] is the read-only tree of a lock, and [`passthrough`] a real folder with some entries
//! kept from the harness. Neither knows FUSE, so both are tested without a mount. [`fuse`] only
//! translates between them and the kernel.

pub mod fuse;
pub mod mount_table;
pub mod passthrough;
pub mod view;
