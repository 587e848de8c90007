//! A version as plain files, with the proof that they are the signed ones.
//!
//! ```text
//! DIR/SKILL.md …                      the skill
//! DIR/.lockmount/manifest.json        the signed subject
//! DIR/.lockmount/origin.dsse.json     the envelope
//! DIR/.lockmount/intake.dsse.json     that of its commit and checks, if it has them
//! DIR/.lockmount/key.pub              the key that signed it
//! ```

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::attestation::ORIGIN_PREDICATE;
use crate::error::IoContext;
use crate::skill::PROOF_FOLDER;
use crate::{Error, Result, Store, Trusted};

/// The arguments of `cosign verify-blob-attestation` for a checkout.
#[derive(Clone, Debug, Serialize)]
pub struct CheckoutFiles {
    pub manifest: PathBuf,
    pub envelope: PathBuf,
    pub key: PathBuf,
    pub predicate_type: &'static str,
}

impl CheckoutFiles {
    pub(crate) fn in_folder(folder: &Path) -> Self {
        let proof = folder.join(PROOF_FOLDER);
        Self {
            manifest: proof.join("manifest.json"),
            envelope: proof.join("origin.dsse.json"),
            key: proof.join("key.pub"),
            predicate_type: ORIGIN_PREDICATE,
        }
    }
}

impl Store {
    /// Writes a version to `folder`, which must be new or empty. A damaged blob leaves it empty.
    pub fn checkout(&self, trusted: &Trusted, folder: &Path) -> Result<CheckoutFiles> {
        fs::create_dir_all(folder).doing("create", folder)?;
        if fs::read_dir(folder).doing("open", folder)?.next().is_some() {
            return Err(Error::NotEmpty(folder.to_owned()));
        }
        let staging = tempfile::TempDir::new_in(folder).doing("write in", folder)?;
        let write = |path: &Path, bytes: &[u8], executable| {
            write_new(path, bytes, executable).doing("write", path)
        };
        for file in trusted.manifest.files() {
            let path = staging.path().join(file.path.as_str());
            write(&path, &self.blobs.read(&file.sha256)?, file.executable)?;
        }
        let proof = CheckoutFiles::in_folder(staging.path());
        write(&proof.manifest, &self.blobs.read(&trusted.version.digest)?, false)?;
        write(&proof.envelope, trusted.envelope.as_bytes(), false)?;
        if let Some((envelope, _)) = self.signed_intake(&trusted.version)? {
            write(&proof.envelope.with_file_name("intake.dsse.json"), envelope.as_bytes(), false)?;
        }
        write(&proof.key, trusted.key.to_pem().as_bytes(), false)?;

        for entry in fs::read_dir(staging.path()).doing("write in", folder)? {
            let entry = entry.doing("write in", folder)?;
            fs::rename(entry.path(), folder.join(entry.file_name())).doing("write in", folder)?;
        }
        Ok(CheckoutFiles::in_folder(folder))
    }
}

fn write_new(path: &Path, bytes: &[u8], executable: bool) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::create_new(path)?;
    file.set_permissions(Permissions::from_mode(if executable { 0o755 } else { 0o644 }))?;
    file.write_all(bytes)
}
