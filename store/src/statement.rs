//! Small signed files that travel beside a remote's index, such as a host's status.
//!
//! Each is a DSSE envelope whose payload has the signer's public key, so anyone can check that it is
//! whole. Whether that key counts for anything is for the reader to decide.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::attestation::{self, seal};
use crate::roster::Rights;
use crate::{PublicKey, Result, Store};

/// What a statement is for. A signature on one kind never passes for one on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// What a batch of sessions holds.
    Batch,
    /// The state of a host.
    Status,
    /// The hosts that are enrolled.
    Enrolments,
    /// The labels whose sessions are purged.
    Tombstones,
    /// The head of a public index of skills.
    PublicIndex,
}

impl Kind {
    fn payload_type(self) -> &'static str {
        match self {
            Self::Batch => "application/vnd.lockmount.batch+json",
            Self::Status => "application/vnd.lockmount.status+json",
            Self::Enrolments => "application/vnd.lockmount.enrolments+json",
            Self::Tombstones => "application/vnd.lockmount.tombstones+json",
            Self::PublicIndex => "application/vnd.lockmount.public-index+json",
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Payload<T> {
    /// The signer's key, in PEM.
    key: String,
    statement: T,
}

/// A statement whose signature is good.
#[derive(Clone, Debug)]
pub struct Signed<T> {
    /// The key that has signed it.
    pub key: PublicKey,
    /// What it says.
    pub statement: T,
}

/// Returns the file of a statement, signed with the home's key. The same statement gives the same bytes.
pub fn sign(store: &Store, kind: Kind, statement: &impl Serialize) -> Result<Vec<u8>> {
    let key = store.keys.signing_key()?;
    let payload = serde_json::json!(Payload { key: key.public.to_pem(), statement });
    Ok(seal(&key, kind.payload_type(), payload.to_string().as_bytes()).into())
}

/// Reads the file of a statement, or returns `None` if it is not what its own key has signed.
pub fn verify<T: DeserializeOwned>(kind: Kind, file: &[u8]) -> Option<Signed<T>> {
    let envelope = std::str::from_utf8(file).ok()?;
    let claimed = attestation::unchecked_payload(envelope)?;
    let Payload { key, statement } = serde_json::from_slice(&claimed).ok()?;
    let keys = [PublicKey::from_pem(&key, "the statement").ok()?];
    let (key, _) = attestation::unseal(envelope, kind.payload_type(), &keys).ok()?;
    Some(Signed { key: key.clone(), statement })
}

/// Returns whether `key` is the home's own.
pub fn is_own(store: &Store, key: &PublicKey) -> Result<bool> {
    Ok(store.keys.own_id()?.as_deref() == Some(key.id()))
}

/// Returns whether this home takes `key` for that of a publisher with no limits, at the remote `url`.
pub fn speaks_for_fleet(store: &Store, url: &str, key: &PublicKey) -> Result<bool> {
    let known = store.remotes().get(url)?;
    if is_own(store, key)? && known.as_ref().is_some_and(|known| !known.is_publisher) {
        return Ok(false);
    }
    let roster = known.map(|known| known.roster).unwrap_or_default();
    Ok(roster.rights(key.id(), &store.keys.trusted()?) == Rights::Full)
}
