//! From folders to signed versions.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use serde::Serialize;

use crate::error::IoContext;
use crate::keys::PrivateKey;
use crate::origin::Origins;
use crate::registry::{Entering, Entry};
use crate::skill::{self, Folder, Frontmatter, Route, SKILL_FILE, SourceFile};
use crate::{
    Digest, Error, FileEntry, Manifest, Note, Origin, Result, State, Store, Version, attestation,
    former,
};

/// Why skills are being stored. In each case new content is allowed, and known content keeps its
/// state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// The operator vouches for them: each becomes its origin's head, and damaged blobs are mended.
    Vouch,
    /// One session needs them. No head moves.
    Session,
    /// They are a repository's own, and a person has looked at them. No head moves.
    Trust,
}

/// Told how much of the work is done, and how much there is. Called from several threads.
pub type Progress<'a> = &'a (dyn Fn(usize, usize) + Sync);

#[derive(Clone, Debug, Serialize)]
pub struct Added {
    #[serde(flatten)]
    pub version: Version,
    /// Whether this content had not been seen at this origin.
    pub new: bool,
    /// The folder that it was read from.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Debug, Default)]
pub struct AddReport {
    /// In the order of the paths given, then by folder.
    pub added: Vec<Added>,
    pub warnings: Vec<Note>,
    /// Skills that were not stored, each with the cause.
    pub refused: Vec<Note>,
    /// The paths given that hold no skill.
    pub empty: Vec<PathBuf>,
}

impl Store {
    /// Stores and signs every skill under `paths`, as `actor`. A malformed skill does not stop
    /// the others, and those enter the registry together or not at all.
    pub fn add(
        &mut self,
        paths: &[PathBuf],
        intent: Intent,
        actor: &str,
        progress: Progress,
    ) -> Result<AddReport> {
        let home = self.home.canonicalize().doing("open", &self.home)?;
        let _lease = self.lease()?;
        let found = skill::discover(paths, &home)?;
        let (warnings, refused, empty) = (found.warnings, found.refused, found.empty);
        let mut report = AddReport { added: Vec::new(), warnings, refused, empty };

        let mut origins = Origins::default();
        let (mut skills, snapshot) = (Vec::new(), self.registry.0.unchecked_transaction()?);
        for folder in &found.skills {
            let origin = origins.of(&folder.real);
            // `add` reads every byte, since it also mends the store.
            let last =
                (intent == Intent::Session).then(|| self.registry.last_read(&folder.real, &origin));
            skills.push((folder, origin, last.transpose()?.flatten()));
        }
        drop(snapshot);
        let key = PrivateKey::load_or_create(&self.home)?;
        let (reason, moves_head) = match intent {
            Intent::Vouch => ("added by the operator", true),
            Intent::Session => ("given to a session by the operator", false),
            Intent::Trust => ("trusted in its repository", false),
        };
        let batch = self.blobs.batch(intent == Intent::Vouch)?;
        let reader = Reader { put: &|bytes| batch.put(bytes) };
        let take = |folder: &Folder,
                    origin: &Origin,
                    last: &Option<(Digest, Version)>,
                    warnings: &mut Vec<Note>| {
            let sources = skill::list_files(folder, &home, warnings)?;
            let stamp = skill::stamp(folder, &sources, key.public.id());
            if let Some((_, version)) = last.as_ref().filter(|(known, _)| Some(*known) == stamp) {
                return Ok(Taken::Unchanged(version.clone()));
            }
            let before = warnings.len();
            let Read { version, manifest, former } =
                reader.read(folder, sources, origin, warnings)?;
            let envelope = attestation::sign_origin(&key, &version.digest, &version.name, origin);
            // One that earns a warning is read each time, so that the warning is given each time.
            // So is one with a former digest, which may have been revoked since.
            let is_settled = warnings.len() == before && former.is_empty();
            let found = stamp.filter(|_| is_settled).map(|it| (folder.real.clone(), it));
            Ok(Taken::Read(
                Entry { version, envelope, found, intake: None, reason: reason.into(), former },
                manifest,
            ))
        };
        let done = AtomicUsize::new(0);
        let outcomes = skills.par_iter().map(|(folder, origin, last)| {
            let mut warnings = Vec::new();
            let outcome = take(folder, origin, last, &mut warnings);
            progress(done.fetch_add(1, Ordering::Relaxed) + 1, skills.len());
            (outcome, warnings)
        });
        let outcomes: Vec<_> = outcomes.collect();

        let (mut accepted, mut entries, mut wanted) = (Vec::new(), Vec::new(), HashSet::new());
        for ((folder, ..), (outcome, warnings)) in skills.iter().zip(outcomes) {
            report.warnings.extend(warnings);
            match outcome {
                Ok(Taken::Unchanged(version)) => accepted.push((Some((version, false)), folder)),
                Ok(Taken::Read(entry, manifest)) => {
                    wanted.extend(manifest.files().iter().map(|file| file.sha256));
                    wanted.insert(entry.version.digest);
                    entries.push(entry);
                    accepted.push((None, folder));
                }
                Err(Failure::Skill(note)) => report.refused.push(note),
                Err(Failure::Store(error)) => return Err(error),
            }
        }
        batch.commit(&wanted)?;

        let how = Entering {
            key_id: key.public.id(),
            actor,
            is_passing: intent == Intent::Session,
            moves_head,
        };
        let mut entered = self.registry.enter(&entries, &how)?.into_iter();
        report.added.extend(accepted.into_iter().filter_map(|(unchanged, folder)| {
            let (version, new) = unchanged.or_else(|| entered.next())?;
            Some(Added { version, new, folder: folder.shown.clone() })
        }));
        Ok(report)
    }

    /// Reads the skills under each path where they are, and stores nothing. Content that the store
    /// does not know counts as allowed.
    pub fn inspect(&self, paths: &[PathBuf]) -> Result<Vec<AddReport>> {
        let home = self.home.canonicalize().doing("open", &self.home)?;
        let mut origins = Origins::default();
        paths.iter().map(|path| self.inspect_one(path, &home, &mut origins)).collect()
    }

    fn inspect_one(&self, path: &Path, home: &Path, origins: &mut Origins) -> Result<AddReport> {
        let found = skill::discover(&[path.to_owned()], home)?;
        let (warnings, refused, empty) = (found.warnings, found.refused, found.empty);
        let mut report = AddReport { added: Vec::new(), warnings, refused, empty };
        let reader = Reader { put: &|bytes| Ok(Digest::of(bytes)) };
        for folder in found.skills {
            let sources =
                skill::list_files(&folder, home, &mut report.warnings).map_err(Failure::from);
            match sources.and_then(|it| {
                reader.read(&folder, it, &origins.of(&folder.real), &mut report.warnings)
            }) {
                Ok(Read { mut version, former, .. }) => {
                    let state = self.state(&version.digest)?;
                    version.state = state.unwrap_or(State::Allowed);
                    if let Some(known) = self.registry.version(&version.digest, &version.origin)? {
                        (version.imported, version.grants) = (known.imported, known.grants);
                    }
                    former::inherit_in_place(&self.registry.0, &mut version, &former)?;
                    if version.label.is_empty() {
                        version.label = "repository".into();
                    }
                    report.added.push(Added {
                        version,
                        new: state.is_none(),
                        folder: folder.shown,
                    });
                }
                Err(Failure::Skill(note)) => report.refused.push(note),
                Err(Failure::Store(error)) => return Err(error),
            }
        }
        Ok(report)
    }
}

enum Taken {
    Unchanged(Version),
    Read(Entry, Manifest),
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Skill(#[from] Note),
    #[error(transparent)]
    Store(#[from] Error),
}

struct Reader<'a> {
    put: &'a (dyn Fn(&[u8]) -> Result<Digest> + Sync),
}

/// A skill that has been read.
struct Read {
    version: Version,
    manifest: Manifest,
    /// See [`former`].
    former: Vec<Digest>,
}

impl Reader<'_> {
    fn read(
        &self,
        folder: &Folder,
        sources: Vec<SourceFile>,
        origin: &Origin,
        warnings: &mut Vec<Note>,
    ) -> Result<Read, Failure> {
        let skill_file = folder.shown.join(SKILL_FILE);
        let not_a_file = || Note::new(&skill_file, skill::NOT_A_FILE);
        let mut files = Vec::new();
        let mut fields = None;
        let mut routes = Vec::new();
        // `SKILL.md` comes first, so that a malformed skill is refused before the rest is read.
        let canonical = skill::read_files::<Failure>(folder, sources, warnings, |file| {
            if file.path.as_str() == SKILL_FILE {
                let parsed = Frontmatter::parse(&file.bytes, &folder.name());
                fields = Some(parsed.map_err(|problem| Note::at(&skill_file, problem))?);
            } else if fields.is_none() {
                return Err(not_a_file().into());
            }
            routes.extend(Route::within(file.path.as_str(), &file.bytes));
            files.push(FileEntry {
                size: file.bytes.len() as u64,
                sha256: (self.put)(&file.bytes)?,
                path: file.path,
                executable: file.executable,
            });
            Ok(())
        })?;
        let fields = fields.ok_or_else(not_a_file)?;
        warnings
            .extend(fields.warnings.iter().cloned().map(|problem| Note::at(&skill_file, problem)));

        let manifest = Manifest::new(files);
        (self.put)(&manifest.to_bytes())?;
        let mut version = Version::of(&fields, &manifest, origin);
        version.routes.extend(routes);
        Ok(Read { version, former: canonical.former_digests(&manifest), manifest })
    }
}
