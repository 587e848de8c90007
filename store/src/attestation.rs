//! Signed claims about a version: a DSSE envelope around an in-toto Statement whose subject is
//! the version's manifest.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::keys::PrivateKey;
use crate::{Digest, Error, Origin, PublicKey, Result, SkillName};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";

/// The claim that a version was found at an origin.
pub(crate) const ORIGIN_PREDICATE: &str = "urn:lockmount:origin:v1";

/// The claim of where exactly it was fetched from, and of what was checked.
pub(crate) const INTAKE_PREDICATE: &str = "urn:lockmount:intake:v1";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<EnvelopeSignature>,
}

#[derive(Serialize, Deserialize)]
struct EnvelopeSignature {
    keyid: String,
    sig: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement<P> {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Subject>,
    predicate_type: String,
    predicate: P,
}

#[derive(Deserialize)]
struct Subject {
    digest: Hashes,
}

#[derive(Deserialize)]
struct Hashes {
    sha256: String,
}

/// What DSSE signs: lengths keep the type and the payload apart.
fn signed_bytes(kind: &str, payload: &[u8]) -> Vec<u8> {
    let head = format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len());
    [head.as_bytes(), payload].concat()
}

/// The claim holds no time, so signing it again gives the same envelope.
pub(crate) fn sign_origin(
    key: &PrivateKey,
    digest: &Digest,
    name: &SkillName,
    origin: &Origin,
) -> String {
    sign(key, digest, name, ORIGIN_PREDICATE, &json!({"origin": origin}))
}

pub(crate) fn sign(
    key: &PrivateKey,
    digest: &Digest,
    name: &SkillName,
    kind: &str,
    predicate: &impl Serialize,
) -> String {
    let statement = json!({
        "_type": STATEMENT_TYPE,
        "subject": [{"name": name, "digest": {"sha256": digest.hex()}}],
        "predicateType": kind,
        "predicate": predicate,
    });
    seal(key, PAYLOAD_TYPE, statement.to_string().as_bytes())
}

/// An envelope around any kind of payload.
pub(crate) fn seal(key: &PrivateKey, kind: &str, payload: &[u8]) -> String {
    let sig = BASE64.encode(key.sign(&signed_bytes(kind, payload)));
    let envelope = Envelope {
        payload_type: kind.into(),
        payload: BASE64.encode(payload),
        signatures: vec![EnvelopeSignature { keyid: key.public.id().into(), sig }],
    };
    json!(envelope).to_string()
}

/// An envelope whose signature has yet to be checked.
struct Signed<'k> {
    key: &'k PublicKey,
    payload: Vec<u8>,
    signature: Vec<u8>,
}

impl<'k> Signed<'k> {
    fn by_one_of(
        trusted: &'k [PublicKey],
        envelope: &str,
        kind: &str,
        digest: &Digest,
    ) -> Result<Self> {
        let bad = || Error::BadSignature(*digest);
        let envelope: Envelope = serde_json::from_str(envelope).map_err(|_| bad())?;
        let first = envelope.signatures.first().ok_or(Error::Unsigned(*digest))?;
        let (key, signature) = (envelope.signatures.iter())
            .find_map(|by| Some((trusted.iter().find(|key| key.id() == by.keyid)?, &by.sig)))
            .ok_or_else(|| Error::UnknownKey { digest: *digest, key_id: first.keyid.clone() })?;
        let payload = BASE64.decode(&envelope.payload).map_err(|_| bad())?;
        let signature = BASE64.decode(signature).map_err(|_| bad())?;
        (envelope.payload_type == kind).then_some(Self { key, payload, signature }).ok_or_else(bad)
    }

    fn is_good(&self, kind: &str) -> bool {
        self.key.verifies(&signed_bytes(kind, &self.payload), &self.signature)
    }

    /// Only bytes that have been verified are parsed.
    fn predicate<P: DeserializeOwned>(&self, kind: &str, digest: &Digest) -> Option<P> {
        let statement: Statement<P> = serde_json::from_slice(&self.payload).ok()?;
        let fits = statement.kind == STATEMENT_TYPE
            && statement.predicate_type == kind
            && Digest::from_hex(&statement.subject.first()?.digest.sha256) == Some(*digest);
        fits.then_some(statement.predicate)
    }
}

/// Returns the trusted key that signed `envelope` as a claim of this kind about `digest`, and the claim.
pub(crate) fn verify<'k>(
    envelope: &str,
    kind: &str,
    digest: &Digest,
    trusted: &'k [PublicKey],
) -> Result<(&'k PublicKey, Value)> {
    let signed = Signed::by_one_of(trusted, envelope, PAYLOAD_TYPE, digest)?;
    let predicate = signed.is_good(PAYLOAD_TYPE).then(|| signed.predicate(kind, digest)).flatten();
    Ok((signed.key, predicate.ok_or(Error::BadSignature(*digest))?))
}

/// The payload of what [`seal`] made with a trusted key.
pub(crate) fn unseal(envelope: &str, kind: &str, trusted: &[PublicKey]) -> Result<Vec<u8>> {
    let digest = Digest::of(envelope.as_bytes());
    let signed = Signed::by_one_of(trusted, envelope, kind, &digest)?;
    signed.is_good(kind).then_some(signed.payload).ok_or(Error::BadSignature(digest))
}

pub(crate) fn verify_origin<'k>(
    envelope: &str,
    digest: &Digest,
    trusted: &'k [PublicKey],
) -> Result<&'k PublicKey> {
    Ok(verify(envelope, ORIGIN_PREDICATE, digest, trusted)?.0)
}
