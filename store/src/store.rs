use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::attestation::ORIGIN_PREDICATE;
use crate::keys::PrivateKey;
use crate::registry::Registry;
use crate::skill::{Frontmatter, SKILL_FILE};
use crate::{Blobs, Digest, Error, Manifest, Origin, PublicKey, Result, Version, attestation};

/// The `store/` and `keys/` folders of a home.
pub struct Store {
    pub(crate) home: PathBuf,
    pub(crate) blobs: Blobs,
    pub(crate) registry: Registry,
    other_keys: Vec<PublicKey>,
}

/// A version whose manifest is signed by a trusted key. Its files are checked as they are read.
#[derive(Clone, Debug)]
pub struct Trusted {
    pub version: Version,
    pub manifest: Manifest,
    pub key: PublicKey,
    pub(crate) envelope: String,
}

impl Store {
    /// Opens or creates the store. It trusts its own key and `other_keys`.
    pub fn open(home: &Path, other_keys: Vec<PublicKey>) -> Result<Self> {
        let registry = Registry::open(&home.join("store"))?;
        Ok(Self { home: home.to_owned(), blobs: Blobs::in_home(home), registry, other_keys })
    }

    /// Opens an existing store on a disk that has no room at all, to look a version up. It keeps
    /// every other process out of the registry until it is dropped.
    pub fn open_on_full_disk(home: &Path) -> Result<Self> {
        let registry = Registry::open_alone(&home.join("store"))?;
        let blobs = Blobs::in_home(home);
        Ok(Self { home: home.to_owned(), blobs, registry, other_keys: Vec::new() })
    }

    pub fn blobs(&self) -> &Blobs {
        &self.blobs
    }

    /// The public half of the home's key, which is made on first use.
    pub fn public_key(&self) -> Result<PublicKey> {
        Ok(PrivateKey::load_or_create(&self.home)?.public)
    }

    pub(crate) fn trusted_keys(&self) -> Result<Vec<PublicKey>> {
        let own = PrivateKey::load(&self.home)?.map(|key| key.public);
        Ok(own.into_iter().chain(self.other_keys.iter().cloned()).collect())
    }

    /// Every version, by name and origin, oldest first.
    pub fn versions(&self) -> Result<Vec<Version>> {
        self.registry.versions(true)
    }

    /// Checks one signature for each version, and returns a verdict for each, in order.
    pub fn trusted(&self, wanted: &[(Digest, &Origin)]) -> Result<Vec<Result<Trusted>>> {
        let (keys, blobs) = (self.trusted_keys()?, &self.blobs);
        let _snapshot = self.registry.0.unchecked_transaction()?;
        let claim = |&(digest, origin): &(Digest, &Origin)| {
            let version = self.registry.version(&digest, origin)?;
            let envelopes = self.registry.envelopes(ORIGIN_PREDICATE, &digest, origin)?;
            Ok(Claim { digest, version, envelopes })
        };
        let claims = wanted.iter().map(claim).collect::<Result<Vec<_>>>()?;
        Ok(claims.into_par_iter().map(|claim| claim.verify(&keys, blobs)).collect())
    }

    pub fn trusted_version(&self, version: &Version) -> Result<Trusted> {
        let mut verdicts = self.trusted(&[(version.digest, &version.origin)])?;
        verdicts.pop().unwrap_or(Err(Error::MissingVersion(version.digest)))
    }

    /// A version's DSSE envelopes, unchecked, for another to verify.
    pub fn attestations(&self, digest: &Digest, origin: &Origin) -> Result<Vec<serde_json::Value>> {
        let all = [
            self.registry.envelopes(ORIGIN_PREDICATE, digest, origin)?,
            self.registry.envelopes(attestation::INTAKE_PREDICATE, digest, origin)?,
        ];
        Ok(all.iter().filter_map(|of_kind| serde_json::from_str(of_kind.first()?).ok()).collect())
    }

    /// Reads the fields of a stored version from its signed `SKILL.md`.
    pub fn frontmatter(&self, trusted: &Trusted) -> Result<Frontmatter> {
        let file = trusted.manifest.files().iter().find(|file| file.path.as_str() == SKILL_FILE);
        let file = file.ok_or_else(|| Error::BadManifest(format!("it has no {SKILL_FILE}")))?;
        Frontmatter::parse(&self.blobs.read(&file.sha256)?, trusted.version.name.as_str())
            .map_err(|problem| Error::BadManifest(format!("its {SKILL_FILE}, {problem}")))
    }
}

/// What the registry has for a digest, none of it checked.
struct Claim {
    digest: Digest,
    version: Option<Version>,
    envelopes: Vec<String>,
}

impl Claim {
    fn verify(self, keys: &[PublicKey], blobs: &Blobs) -> Result<Trusted> {
        let digest = self.digest;
        let version = self.version.ok_or(Error::MissingVersion(digest))?;
        let (envelope, key) = first_good(self.envelopes, &digest, keys)?;
        let manifest = match blobs.read(&digest) {
            Err(Error::MissingBlob(_)) => Err(Error::MissingVersion(digest)),
            bytes => Manifest::parse(&bytes?),
        }?;
        Ok(Trusted { version, manifest, key: key.clone(), envelope })
    }
}

fn first_good<'a>(
    envelopes: Vec<String>,
    digest: &Digest,
    keys: &'a [PublicKey],
) -> Result<(String, &'a PublicKey)> {
    let mut first_error = None;
    for envelope in envelopes {
        match attestation::verify_origin(&envelope, digest, keys) {
            Ok(key) => return Ok((envelope, key)),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or(Error::Unsigned(*digest)))
}
