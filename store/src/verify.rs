//! Audits: every signature and every byte, of the store or of a checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use serde::Serialize;
use walkdir::WalkDir;

use crate::error::IoContext;
use crate::skill::{PROOF_FOLDER, is_executable};
use crate::{
    CheckoutFiles, Digest, FileEntry, Manifest, Progress, Result, SkillName, Store, attestation,
};

#[derive(Debug, Default, Serialize)]
pub struct Audit {
    pub versions: usize,
    pub files: usize,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    /// Unknown for a checkout.
    pub skill: Option<SkillName>,
    pub digest: Digest,
    /// The file, unless the whole version is at fault.
    pub path: Option<String>,
    pub problem: String,
}

impl Store {
    /// Checks each version's signature, and hashes each blob that a manifest names.
    pub fn verify(&self, progress: Progress) -> Result<Audit> {
        let _lease = self.lease()?;
        let mut versions = self.versions()?;
        let mut seen = BTreeSet::new();
        versions.retain(|version| seen.insert(version.digest));
        let wanted: Vec<_> = versions.iter().map(|v| (v.digest, &v.origin)).collect();
        let verdicts = self.trusted(&wanted)?;

        let files = verdicts.iter().flatten().flat_map(|trusted| trusted.manifest.files());
        let blobs = Vec::from_iter(files.map(|file| file.sha256).collect::<BTreeSet<_>>());
        let (store, done) = (&self.blobs, AtomicUsize::new(0));
        let faults = blobs.par_iter().filter_map(|blob| {
            progress(done.fetch_add(1, Ordering::Relaxed) + 1, blobs.len());
            store.read(blob).err().map(|error| (*blob, error.with_cause()))
        });
        let faults: BTreeMap<_, _> = faults.collect();

        let mut audit = Audit { versions: versions.len(), ..Audit::default() };
        for (version, verdict) in versions.iter().zip(&verdicts) {
            let (skill, digest) = (Some(version.name.clone()), version.digest);
            let finding = |path, problem| Finding { skill: skill.clone(), digest, path, problem };
            match verdict {
                Err(error) => audit.findings.push(finding(None, error.with_cause())),
                Ok(trusted) => {
                    audit.findings.extend(
                        self.intake(version)
                            .err()
                            .map(|it| finding(None, format!("the record of how it came: {it}"))),
                    );
                    audit.files += trusted.manifest.files().len();
                    audit.findings.extend(trusted.manifest.files().iter().filter_map(|file| {
                        Some(finding(
                            Some(file.path.to_string()),
                            faults.get(&file.sha256)?.clone(),
                        ))
                    }));
                }
            }
        }
        Ok(audit)
    }

    /// Checks that `folder` holds a signed manifest's files and no others. Only this home's
    /// trusted keys count: the key inside a checkout proves nothing.
    pub fn verify_checkout(&self, folder: &Path) -> Result<Audit> {
        let proof = CheckoutFiles::in_folder(folder);
        let manifest = read_regular(&proof.manifest).doing("read", &proof.manifest)?;
        let envelope = read_regular(&proof.envelope).doing("read", &proof.envelope)?;
        let digest = Digest::of(&manifest);
        let keys = self.trusted_keys()?;
        attestation::verify_origin(&String::from_utf8_lossy(&envelope), &digest, &keys)?;
        let manifest = Manifest::parse(&manifest)?;

        let mut expected: BTreeMap<_, _> =
            manifest.files().iter().map(|file| (file.path.to_string(), file)).collect();
        let mut audit = Audit { versions: 1, files: expected.len(), findings: Vec::new() };
        let mut report = |path, problem: &str| {
            let (path, problem) = (Some(path), problem.to_owned());
            audit.findings.push(Finding { skill: None, digest, path, problem });
        };
        let walk = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|e| e.depth() > 1 || e.file_name() != PROOF_FOLDER) {
            let entry = entry.doing("read", folder)?;
            let path = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            let path = path.display().to_string();
            match expected.remove(&path) {
                Some(file) if is_same(entry.path(), file) => {}
                Some(_) => report(path, "it differs from the signed file"),
                None if entry.file_type().is_dir() => {}
                None => report(path, "it is not in the manifest"),
            }
        }
        expected.into_keys().for_each(|path| report(path, "it is missing"));
        Ok(audit)
    }
}

fn read_regular(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut crate::blobs::open_regular(path)?.0, &mut bytes)?;
    Ok(bytes)
}

fn is_same(path: &Path, file: &FileEntry) -> bool {
    let fits =
        |found: fs::Metadata| found.len() == file.size && is_executable(&found) == file.executable;
    fs::symlink_metadata(path).is_ok_and(fits)
        && read_regular(path).is_ok_and(|bytes| Digest::of(&bytes) == file.sha256)
}
