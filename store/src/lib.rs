//! Keeps skills as signed, content-addressed versions, with what has been decided about each.
//!
//! A [`Store`] is three things in a home: [`Blobs`], a registry in SQLite, and a signing key. Each
//! job that is done to a store is a module of functions:
//!
//! | Module | Job |
//! | --- | --- |
//! | [`add`] | Stores the skills in folders, which [`folder`] finds and reads |
//! | [`own`] | Takes snapshots of a user's own skills, whatever state they are in |
//! | [`search`] | Ranks stored skills for a task |
//! | [`diff`] | Compares the files of two versions |
//! | [`arrival`] | Stores skills that were fetched, each with a signed record of how it came |
//! | [`observed`], [`evaluated`] | Sign what a version did in the sandbox, and in its evals |
//! | [`rollout`] | Offers a version to a growing share of a channel's sessions |
//! | [`remote`] | Pushes to a bucket, and pulls from one |
//! | [`verify`], [`checkout`], [`collect`] | Audits, writes out and removes versions |
//! | [`purge`] | Erases a version for good |
//! | [`outbox`] | Keeps webhook messages until they are delivered |
//!
//! [`Store::trusted`] is the way back out: it returns a manifest only under a good signature, and a
//! [`Blob`] gives only bytes that it has hashed.

#![warn(missing_docs)]

pub mod add;
pub mod arrival;
mod attestation;
mod blob;
mod blobs;
pub mod checkout;
pub mod collect;
mod decision;
pub mod diff;
mod enter;
mod error;
pub mod evaluated;
mod files;
pub mod fleet_policy;
pub mod folder;
mod former;
mod keys;
pub mod local_secrets;
mod locks;
pub mod observed;
pub mod outbox;
pub mod own;
mod own_role;
pub mod purge;
mod registry;
pub mod remote;
pub mod rollout;
mod roster;
mod ruling;
pub mod scratch;
pub mod search;
pub mod statement;
mod store;
mod timestamp;
mod trusted;
pub mod verify;
mod version;

pub use blob::{Blob, BlobReader};
pub use blobs::Blobs;
pub use decision::{About, Canary, Decision, Promotion};
pub use error::{Error, Result};
pub use files::{keep_secret, save};
pub use keys::PublicKey;
pub use locks::{Lease, Locks, SoleLease, Turn};
pub use own_role::OwnRole;
pub use registry::{Arrived, Change, Position};
pub use registry::{DecisionFilter, DecisionKind};
pub use registry::{Disabled, DisabledSkill, KnownRemote, Remotes, Source, Sources, Trust};
pub use registry::{FollowedFleet, Following, KnownRevocation, Published};
pub use store::Store;
pub use timestamp::Timestamp;
pub use trusted::Trusted;
pub use version::{History, NewVersion, Standing, Version};

/// Is told how much of some work is done, and how much there is. It is called from several threads.
pub type Progress<'a> = &'a (dyn Fn(usize, usize) + Sync);
