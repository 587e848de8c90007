//! Shares a store's allowed state as static files that many hosts can read.
//!
//! ```text
//! skills/v1/blobs/HEX           a file, named by its SHA-256
//! skills/v1/manifests/HEX       written after its files
//! skills/v1/attestations/HEX
//! skills/v1/changes/HEX         a link: one push's change, signed, which names the link before it
//! skills/v1/snapshots/HEX       the whole index as it is after some link
//! skills/v1/archives/HEX        decisions that the index has shed
//! skills/v1/index.json          a copy of the latest link, replaced only by compare-and-swap
//! skills/v1/index.json.probe    in S3: shows whether the store honours a write's conditions
//! confidential/v1/GROUP/…       the blobs, manifests and attestations of a group's skills
//! ```
//!
//! Nothing but `index.json` ever changes. It is signed, and names all else by hash. The index also
//! carries the texts of sets, which this crate passes on without reading them.

mod as_listed;
mod chain;
mod change;
mod chronicle;
mod draft;
mod fingerprint;
mod groups;
mod index;
mod link;
mod merge;
mod objects;
mod policy;
mod pull;
mod push;
mod reading;
mod repositories;
mod roles;
mod sealing;
mod shed;
mod signers;
#[cfg(test)]
mod tests;
mod tidy;
mod upload;
mod withheld;

pub use self::chronicle::Chronicler;
pub use self::draft::Draft;
pub use self::fingerprint::key_with_fingerprint;
pub(crate) use self::index::Listed;
pub use self::index::{Index, PATH as INDEX_PATH};
pub use self::objects::{Got, Objects, Transfers, transfer};
pub use self::pull::{
    Fetched, PulledIndex, Wanted, has_unpushed_steps, list_versions, pull_index, pull_versions,
    unpushed_decisions,
};
pub use self::push::{Purpose, Push, Scope, Sent};
pub use self::repositories::{PublishedCommit, Repositories};
pub use self::shed::pull_history;
pub use self::signers::sign_again;
pub use self::tidy::{Tidied, remove_purged};

fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("an index holds only strings, numbers and booleans")
}
