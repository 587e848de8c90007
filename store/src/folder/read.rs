//! Reads a skill's files as a version holds them.

use std::path::Path;

use lockmount_skill::attributes::Attributes;
use lockmount_skill::{
    Bundle, Canonical, Content, Digest, File, FileEntry, Frontmatter, Manifest, NOT_A_FILE, Note,
    Origin, Route, Routes, SKILL_FILE, Secret,
};

use super::Folder;
use super::files::{SourceFile, ignored_and_private, list_files};
use crate::{Error, NewVersion, Result};

/// Why a skill was not read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The skill is at fault, and others can go on.
    #[error(transparent)]
    Skill(#[from] Note),
    /// The store has failed.
    #[error(transparent)]
    Store(#[from] Error),
}

/// A skill that has been read and hashed.
pub(crate) struct ReadSkill {
    pub version: NewVersion,
    pub manifest: Manifest,
    /// Other digests of the same skill. See [`crate::former`].
    pub former: Vec<Digest>,
}

/// Reads a skill one file at a time. It hands each file and the manifest to `put`, which returns the
/// digest of the bytes, and may store them.
pub(crate) fn read_skill(
    folder: &Folder,
    sources: Vec<SourceFile>,
    origin: &Origin,
    warnings: &mut Vec<Note>,
    put: impl Fn(&[u8]) -> Result<Digest>,
) -> Result<ReadSkill, Failure> {
    let skill_file = folder.shown.join(SKILL_FILE);
    let not_a_file = || Note::new(&skill_file, NOT_A_FILE);
    let mut entries = Vec::new();
    let mut fields = None;
    let mut routes = Routes::new();
    // `SKILL.md` comes first, so that a malformed skill is refused before the rest is read.
    let canonical = read_files::<Failure>(folder, sources, warnings, |file| {
        if file.path.as_str() == SKILL_FILE {
            let parsed = Frontmatter::parse(&file.bytes, &folder.name());
            fields = Some(parsed.map_err(|problem| Note::at(&skill_file, problem))?);
        } else if fields.is_none() {
            return Err(not_a_file().into());
        }
        routes.extend(Route::within(file.path.as_str(), &file.bytes));
        entries.push(FileEntry {
            size: file.bytes.len() as u64,
            sha256: put(&file.bytes)?,
            path: file.path,
            executable: file.executable,
        });
        Ok(())
    })?;
    let fields = fields.ok_or_else(not_a_file)?;
    for problem in &fields.warnings {
        warnings.push(Note::at(&skill_file, problem.clone()));
    }

    let manifest = Manifest::new(entries);
    put(&manifest.to_bytes())?;
    let content = Content::new(&fields, &manifest, routes);
    let version = NewVersion::new(&fields, &manifest, content, origin);
    Ok(ReadSkill { version, former: canonical.former_digests(&manifest), manifest })
}

/// Reads a whole skill into memory, leaving out the folder `avoid`.
///
/// Files that cannot be part of a skill are noted in `left_out`, and local secrets in `secrets`.
pub fn read_bundle(
    folder: &Folder,
    avoid: &Path,
    left_out: &mut Vec<Note>,
    secrets: &mut Vec<Note>,
) -> Result<Bundle, Note> {
    let sources = list_files(folder, avoid, left_out)?;
    let mut files = Vec::new();
    read_files::<Note>(folder, sources, secrets, |file| {
        files.push(file);
        Ok(())
    })?;
    Bundle::new(folder.shown.clone(), &folder.name(), files)
}

/// Hands each of a skill's files to `keep`, `SKILL.md` first, with the line ends that a version has.
/// A local secret is left out, with a note in `warnings`.
fn read_files<'a, E: From<Note>>(
    folder: &'a Folder,
    mut sources: Vec<SourceFile>,
    warnings: &mut Vec<Note>,
    mut keep: impl FnMut(File) -> Result<(), E>,
) -> Result<Canonical<'a>, E> {
    sources.sort_by_key(|source| source.path.as_str() != SKILL_FILE);
    let paths = sources.iter().map(|source| source.path.as_str());
    let attributes = Attributes::on_disk(&folder.real, paths);
    let ignored = ignored_and_private(folder, &sources);

    let mut canonical = Canonical::new(&folder.shown);
    for source in &sources {
        let target = source.target(folder);
        let found = source.read(folder)?;
        let secret = Secret::by_name(target)
            .or_else(|| ignored.contains(target).then_some(Secret::IgnoredAndPrivate));
        let conversion = attributes.conversion(target);
        if let Some(file) = canonical.take(found, &conversion, secret, warnings)? {
            keep(file)?;
        }
    }
    Ok(canonical)
}
