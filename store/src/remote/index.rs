//! The one file of a remote that changes.

use std::collections::BTreeMap;

use rusqlite::{Connection, TransactionBehavior, params};
use serde::{Deserialize, Serialize};

use super::{Got, INDEX, Objects};
use crate::keys::PrivateKey;
use crate::standing::Ruling;
use crate::{Digest, Error, Origin, Result, SkillName, Store, attestation};

const FORMAT: u32 = 1;
const PAYLOAD_TYPE: &str = "application/vnd.lockmount.index+json";
const MAX_BYTES: u64 = 256 << 20;

/// One whose signature has been checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub(super) version: u32,
    /// Drawn at the first push, so that another remote's index cannot pass for a later one.
    pub(super) id: String,
    pub serial: u64,
    pub signed: String,
    /// Keeps a host from signing an index that no other would take. It grants nothing.
    pub(super) publishers: Vec<String>,
    pub(super) versions: Vec<Listed>,
    pub(super) decisions: Vec<Ruling>,
    /// By their files' names.
    pub(super) sets: BTreeMap<String, String>,
    #[serde(skip)]
    pub(super) tag: Option<String>,
}

/// A version at one origin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Listed {
    pub digest: Digest,
    pub origin: Origin,
    pub name: SkillName,
    pub label: String,
    /// When it last became the head, in microseconds.
    pub head: Option<u64>,
    pub imported: bool,
    pub removed: bool,
    pub attestations: Vec<Digest>,
}

impl Index {
    pub(super) fn empty(id: String) -> Self {
        let (signed, publishers, versions, decisions, sets) = Default::default();
        Self {
            version: FORMAT,
            id,
            serial: 0,
            signed,
            publishers,
            versions,
            decisions,
            sets,
            tag: None,
        }
    }

    pub(super) fn sealed(&self, key: &PrivateKey) -> Vec<u8> {
        let payload =
            serde_json::to_vec(self).expect("an index holds only strings, numbers and booleans");
        attestation::seal(key, PAYLOAD_TYPE, &payload).into()
    }

    /// Gives the versions that the store has their labels and heads.
    pub(super) fn align(&self, db: &Connection) -> Result<()> {
        let mut content = db.prepare_cached(
            "UPDATE version SET is_shared = 1, is_imported = is_imported OR ?2
             WHERE digest = ?1 AND (NOT is_shared OR ?2 > is_imported)",
        )?;
        // A source's own home knows best what has gone from it.
        let mut place = db.prepare_cached(
            "UPDATE sighting SET label = ?3, head_order = nullif(max(coalesce(head_order, 0), coalesce(?4, 0)), 0),
                 is_removed = iif(EXISTS (SELECT 1 FROM source), (is_removed OR ?5) AND origin NOT IN (SELECT origin FROM source_skill), ?5)
             WHERE origin = ?1 AND digest = ?2 AND (label != ?3 OR head_order IS NOT ?4 OR is_removed != ?5)",
        )?;
        for Listed { digest, origin, label, head, imported, removed, .. } in &self.versions {
            content.execute(params![digest.to_string(), imported])?;
            place.execute(params![origin.as_str(), digest.to_string(), label, head, removed])?;
        }
        Ok(())
    }
}

impl Store {
    /// None if there is none. It is `last` again if that has not been replaced.
    pub(super) fn read_index(
        &self,
        from: &dyn Objects,
        last: Option<&Index>,
    ) -> Result<Option<Index>> {
        let url = from.url().to_owned();
        let bad = |cause: String| Error::BadIndex { url: url.clone(), cause };
        let (bytes, tag) =
            match from.get(INDEX, MAX_BYTES, last.and_then(|it| it.tag.as_deref()))? {
                Got::Missing => return Ok(None),
                Got::Unchanged => return Ok(last.cloned()),
                Got::Found { bytes, tag } => (bytes, tag),
            };
        let payload = match attestation::unseal(
            &String::from_utf8_lossy(&bytes),
            PAYLOAD_TYPE,
            &self.trusted_keys()?,
        ) {
            Err(Error::UnknownKey { key_id, .. }) => {
                Err(Error::UnknownPublisher { url: url.clone(), key_id })
            }
            unsealed => unsealed.map_err(|_| bad("it is not what was signed".into())),
        }?;
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        if let Ok(Head { version: found @ 2.. }) = serde_json::from_slice(&payload) {
            return Err(Error::NewerFormat { what: "the remote's index", found, known: FORMAT });
        }
        let index: Index =
            serde_json::from_slice(&payload).map_err(|error| bad(error.to_string()))?;
        match self.known(&url)? {
            Some(known) if known.id != index.id => Err(Error::OtherIndex {
                url,
                cause: "it is not of the remote that was there before".into(),
            }),
            _ => Ok(Some(Index { tag, ..index })),
        }
    }

    /// Takes in all of an index that needs no transfer. Returns how many decisions were new.
    pub(super) fn take_index(&mut self, url: &str, index: &Index) -> Result<usize> {
        let own = PrivateKey::load(&self.home)?.map(|key| key.public.id().to_owned());
        let tx = self.registry.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut new = 0;
        for ruling in &index.decisions {
            new += usize::from(ruling.enter(&tx, true)?);
        }
        index.align(&tx)?;
        tx.execute(
            "INSERT INTO remote (url, id, serial, signed, is_publisher) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET serial = ?3, signed = ?4, is_publisher = ?5 WHERE serial <= ?3",
            params![url, index.id, index.serial, index.signed, own.is_some_and(|id| index.publishers.contains(&id))],
        )?;
        tx.commit()?;
        Ok(new)
    }
}
