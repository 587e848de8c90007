//! Enters versions that no operator has handed over, each with a signed record of how it came.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::attestation::{self, INTAKE_PREDICATE};
use crate::import::Check;
use crate::keys::PrivateKey;
use crate::registry::{Entering, Entry};
use crate::skill::Bundle;
use crate::{Digest, Error, Origin, Result, State, Store, Version};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intake {
    pub origin: Origin,
    /// These three are none for a folder or a zip.
    pub repository: Option<String>,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub commit: Option<String>,
    pub path: String,
    pub checks: Vec<Check>,
    /// The state that it came with, and why.
    pub state: State,
    pub decision: String,
}

pub(crate) struct Arrival {
    pub bundle: Bundle,
    /// With the state that it gets if it is new.
    pub version: Version,
    pub intake: Intake,
    /// Other digests of the same skill. See [`crate::former`].
    pub former: Vec<Digest>,
}

impl Store {
    /// Each becomes its origin's head. Returns it as the registry now has it.
    pub(crate) fn take_in(&mut self, arrivals: &[Arrival], actor: &str) -> Result<Vec<Version>> {
        let (_lease, key) = (self.lease()?, PrivateKey::load_or_create(&self.home)?);
        let (batch, mut wanted, mut entries) =
            (self.blobs.batch(true)?, HashSet::new(), Vec::new());
        for Arrival { bundle, version, intake, former } in arrivals {
            for bytes in
                bundle.files.iter().map(|file| &file.bytes).chain([&bundle.manifest().to_bytes()])
            {
                wanted.insert(batch.put(bytes)?);
            }
            let Version { digest, name, origin, .. } = version;
            entries.push(Entry {
                version: version.clone(),
                envelope: attestation::sign_origin(&key, digest, name, origin),
                found: None,
                intake: Some(attestation::sign(&key, digest, name, INTAKE_PREDICATE, intake)),
                reason: intake.decision.clone(),
                former: former.clone(),
            });
        }
        batch.commit(&wanted)?;
        let entered = self.registry.enter(
            &entries,
            &Entering { key_id: key.public.id(), actor, is_passing: false, moves_head: true },
        )?;
        Ok(entered.into_iter().map(|(version, _)| version).collect())
    }

    /// None for content that was only ever added. Its signature is checked.
    pub fn intake(&self, version: &Version) -> Result<Option<Intake>> {
        Ok(self.signed_intake(version)?.map(|(_, intake)| intake))
    }

    pub(crate) fn signed_intake(
        &self,
        Version { digest, origin, .. }: &Version,
    ) -> Result<Option<(String, Intake)>> {
        let open = |envelope: String| {
            let (_, claim) =
                attestation::verify(&envelope, INTAKE_PREDICATE, digest, &self.trusted_keys()?)?;
            Ok((envelope, serde_json::from_value(claim).map_err(|_| Error::BadSignature(*digest))?))
        };
        self.registry
            .envelopes(INTAKE_PREDICATE, digest, origin)?
            .into_iter()
            .map(open)
            .reduce(Result::or)
            .transpose()
    }
}
