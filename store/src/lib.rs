//! Skills in, verified bytes out.
//!
//! [`Store::add`] finds skills in folders, keeps their files as content-addressed blobs, signs
//! each version's [`Manifest`] and enters it in the registry. [`Store::trusted`] is the way back
//! out: it returns a manifest only under a good signature, and a [`Blob`] gives only bytes that
//! it has hashed. [`Store::sync`] and [`import`] bring skills in from elsewhere, as candidates.

mod add;
mod attestation;
mod blob;
mod blobs;
mod checkout;
mod collect;
mod decide;
mod digest;
mod error;
pub mod fetch;
mod former;
pub mod import;
mod intake;
mod keys;
pub mod lint;
mod local_secrets;
mod manifest;
mod origin;
mod registry;
pub mod remote;
mod save;
mod select;
pub mod skill;
mod source;
mod standing;
mod store;
pub mod tokens;
mod verify;
mod version;
pub mod yaml;

pub use add::{AddReport, Added, Intent, Progress};
pub use blob::{Blob, BlobReader};
pub use blobs::Blobs;
pub use checkout::CheckoutFiles;
pub use collect::{Collected, Lease, SoleLease};
pub use decide::{Decision, Promotion};
pub use digest::Digest;
pub use error::{Error, Result};
pub use intake::Intake;
pub use keys::{PublicKey, keep_secret};
pub use local_secrets::StoredSecret;
pub use manifest::{FileEntry, Manifest, SkillPath};
pub use origin::{Origin, canonical_url, remote};
pub use save::save;
pub use select::{Asked, nearest};
pub use skill::{Note, SkillName};
pub use source::{Change, Source, Synced};
pub use store::{Store, Trusted};
pub use verify::{Audit, Finding};
pub use version::{State, Version};
