//! Ed25519 keys.
//!
//! ```text
//! keys/signing.key    the home's private key, PKCS #8 PEM, mode 0600
//! ```
//!
//! The key is written whole under another name and then linked into place, so of several first
//! users one wins and all read the winner's.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{
    DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes,
};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use crate::error::IoContext;
use crate::{Digest, Error, Result};

const KEY_FILE: &str = "keys/signing.key";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    key: VerifyingKey,
    id: String,
}

impl PublicKey {
    fn new(key: VerifyingKey) -> Self {
        let blob = [b"\0\0\0\x0bssh-ed25519\0\0\0\x20", key.as_bytes().as_slice()].concat();
        let id = format!("SHA256:{}", STANDARD_NO_PAD.encode(Digest::of(&blob).as_bytes()));
        Self { key, id }
    }

    /// Reads SPKI PEM. `place` says where it came from, for the error.
    pub fn from_pem(pem: &str, place: &str) -> Result<Self> {
        let lines: Vec<_> = pem.trim().lines().map(str::trim).collect();
        let key = VerifyingKey::from_public_key_pem(&lines.join("\n"));
        key.map(Self::new)
            .map_err(|cause| Error::BadKey { place: place.into(), cause: cause.to_string() })
    }

    pub fn to_pem(&self) -> String {
        self.key.to_public_key_pem(LineEnding::LF).expect("a key has a fixed, valid encoding")
    }

    /// The OpenSSH fingerprint, which is what `cosign` compares an envelope's `keyid` with.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature)
            .is_ok_and(|signature| self.key.verify_strict(message, &signature).is_ok())
    }
}

pub(crate) struct PrivateKey {
    key: SigningKey,
    pub public: PublicKey,
}

impl PrivateKey {
    /// The home's key, if it has one yet.
    pub fn load(home: &Path) -> Result<Option<Self>> {
        let path = home.join(KEY_FILE);
        let pem = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            pem => pem.doing("read", &path)?,
        };
        let key = SigningKey::from_pkcs8_pem(&pem).map_err(|cause| Error::BadKey {
            place: path.display().to_string(),
            cause: cause.to_string(),
        })?;
        Ok(Some(Self { public: PublicKey::new(key.verifying_key()), key }))
    }

    pub fn load_or_create(home: &Path) -> Result<Self> {
        if let Some(key) = Self::load(home)? {
            return Ok(key);
        }
        let path = home.join(KEY_FILE);
        create(&path).doing("create", &path)?;
        Self::load(home)?.ok_or(io::ErrorKind::NotFound).doing("read", &path)
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.key.sign(message).to_bytes()
    }
}

fn create(path: &Path) -> io::Result<()> {
    // Without the public half it is PKCS #8 version 1, the only one that OpenSSL reads.
    let mut pair = KeypairBytes { secret_key: [0; 32], public_key: None };
    getrandom::fill(&mut pair.secret_key).map_err(|error| io::Error::other(error.to_string()))?;
    let pem = pair.to_pkcs8_pem(LineEnding::LF).expect("a key has a fixed, valid encoding");
    keep_secret(path, &pem)
}

/// Writes a file that only its owner can read. If another process has made it meanwhile, that one stays.
pub fn keep_secret(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => File::open(folder)?.sync_all(),
    }
}
