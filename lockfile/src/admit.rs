//! The gate between a lock and a session: nothing is served that did not pass here.
//!
//! A lock is a file that anyone may have written, at any time. So only its digests choose versions,
//! and all that is known about those versions comes from the store, as it is at this moment.

use std::collections::HashMap;
use std::path::Path;

use lockmount_skill::dialect::Reading;
use lockmount_skill::sidecar::{SIDECAR_FILE, Sidecar};
use lockmount_skill::{Activation, Digest, Layer, SkillName, SkillPath, State};
use lockmount_store::{Store, Trusted, Version};
use rayon::prelude::*;

use crate::disarm::needs_disarming;
use crate::resolve::{Notes, Picked, check_together};
use crate::serve::serve;
use crate::{Candidate, Lock, Locked, ResolveError, Served, Serving};

/// What a session gets of a lock.
#[derive(Debug)]
pub struct Admitted {
    /// The lock as it holds for this session. What was not admitted is under `left_out`.
    pub lock: Lock,
    /// The admitted skills, in the order of that lock.
    pub skills: Vec<Skill>,
    /// What the user should be told, such as why a skill was left out.
    pub warnings: Vec<String>,
}

/// One skill of a session, ready to be served.
#[derive(Debug)]
pub struct Skill {
    /// Its entry in the lock.
    pub locked: Locked,
    /// The version as the store knows it. Its origin and label hold, whatever the lock says.
    pub version: Version,
    /// Its folder as the session sees it. A repository's skill stays where it is, and has no files
    /// here.
    pub served: Served,
    /// The mode that it really has, which differs from the lock's where the harness lacks that one.
    pub activation: Activation,
    /// What the harness makes of its files as they are served.
    pub reading: Reading,
    /// The text after its frontmatter, if it is to be preloaded.
    pub body: Option<String>,
}

/// Why a session cannot start with a lock.
#[derive(Debug, thiserror::Error)]
pub enum AdmitError {
    /// A version is missing, damaged, unsigned, or signed by a key that is not trusted.
    #[error("the lock's skill `{name}` cannot be served")]
    Untrusted {
        /// The name that the lock gives the skill.
        name: SkillName,
        /// What the store found wrong with it.
        source: lockmount_store::Error,
    },
    /// A required skill is not allowed, or the skills break a rule that holds for every lock.
    #[error(transparent)]
    Unsound(#[from] ResolveError),
    /// The store itself has failed.
    #[error(transparent)]
    Store(#[from] lockmount_store::Error),
}

/// Checks the signature and the present state of each version in `lock`, and prepares its files.
///
/// A bad signature refuses the whole lock. A version that is not allowed is left out with a
/// warning, unless it is required. `repository` holds the trusted skills of this session's
/// workspace, which need not be the workspace that the lock was made in.
pub fn admit(
    lock: &Lock,
    repository: &[Candidate],
    store: &Store,
    serving: &Serving,
) -> Result<Admitted, AdmitError> {
    let mut notes = Notes { left_out: lock.left_out().to_vec(), warnings: Vec::new() };
    let signed = check_signatures(lock, store, &mut notes)?;
    let mut picked: Vec<Picked> = signed.iter().map(Signed::pick).collect();
    add_repository_skills(&mut picked, repository, lock);

    let by_digest: HashMap<Digest, &Trusted> =
        signed.iter().map(|Signed { locked, trusted }| (locked.digest, trusted)).collect();
    let mut active = Vec::new();
    for skill in picked {
        notes.warnings.extend(origin_warning(&skill));
        if skill.locked.activation == Activation::Off {
            continue;
        }
        let unmet = || unmet_need(by_digest.get(&skill.version.digest)?, store, serving);
        match reason_to_withhold(&skill, lock, store, serving).or_else(unmet) {
            Some(reason) => notes.withhold(&skill.locked, reason)?,
            None => active.push(skill),
        }
    }
    check_together(&mut active, &mut notes)?;
    active.sort_by(|left, right| left.locked.name.cmp(&right.locked.name));

    let skills = serve_all(active, &by_digest, store, serving)?;
    notes.warnings.extend(skills.iter().flat_map(read_only_warnings));
    let entries = skills.iter().map(|skill| skill.locked.clone()).collect();
    let mut admitted = Lock::new(entries, notes.left_out);
    admitted.production = lock.production;
    admitted.budget = lock.budget;
    admitted.router = lock.router;
    Ok(Admitted { lock: admitted, skills, warnings: notes.warnings })
}

/// An entry of the lock whose signature is good.
struct Signed<'a> {
    locked: &'a Locked,
    trusted: Trusted,
}

impl Signed<'_> {
    fn pick(&self) -> Picked<'_> {
        Picked {
            locked: self.locked.clone(),
            version: &self.trusted.version,
            source: "the lock".into(),
            trial: None,
        }
    }
}

/// Checks one signature for each skill that is served from the store. A revoked version whose files
/// are gone is left out, as it would be if they were there.
fn check_signatures<'a>(
    lock: &'a Lock,
    store: &Store,
    notes: &mut Notes,
) -> Result<Vec<Signed<'a>>, AdmitError> {
    let stored = || lock.skills().iter().filter(|locked| locked.repository.is_none());
    let wanted: Vec<_> = stored().map(|locked| (locked.digest, &locked.origin)).collect();
    let mut signed = Vec::new();
    for (locked, result) in stored().zip(store.trusted(&wanted)?) {
        if matches!(result, Err(lockmount_store::Error::MissingVersion(_)))
            && let Some(state) = store.state(&locked.digest)?.filter(|state| state.is_revoked())
        {
            notes.withhold(locked, format!("it is {}", state.explained()))?;
            continue;
        }
        let trusted =
            result.map_err(|source| AdmitError::Untrusted { name: locked.name.clone(), source })?;
        signed.push(Signed { locked, trusted });
    }
    Ok(signed)
}

/// Adds the workspace's own skills, but for those that the lock leaves out or already has.
///
/// A repository's skill that the lock lists keeps the lock's entry, and so its mode.
fn add_repository_skills<'a>(
    picked: &mut Vec<Picked<'a>>,
    repository: &'a [Candidate],
    lock: &Lock,
) {
    for Candidate { version, source } in repository {
        let is_picked = picked.iter().any(|skill| {
            skill.locked.digest == version.digest && skill.locked.name == version.name
        });
        if is_picked || is_left_out(lock, version) {
            continue;
        }
        let mut skill = Picked::new(version, Layer::Project, source);
        let mut listed = lock.skills().iter().filter(|locked| locked.repository.is_some());
        if let Some(locked) = listed.find(|locked| locked.digest == version.digest) {
            skill.locked = locked.clone();
        }
        skill.locked.repository = Some(source.clone());
        picked.push(skill);
    }
}

/// Returns whether `lock` leaves out a repository's `version`.
///
/// A skill that was left out and came from no set is matched by name too, so that an edit to the
/// repository's copy does not bring it back.
fn is_left_out(lock: &Lock, version: &Version) -> bool {
    lock.left_out().iter().any(|left_out| {
        let came_from_folder = left_out.set.is_none() && left_out.digest.is_some();
        left_out.digest == Some(version.digest)
            || (came_from_folder && left_out.name == version.name.as_str())
    })
}

/// Warns of each folder that was to be writable, and is not because that would hide signed files.
fn read_only_warnings(Skill { locked, served, .. }: &Skill) -> Vec<String> {
    let is_writable = |folder: &&SkillPath| {
        served.writable.iter().any(|free| Path::new(folder.as_str()).starts_with(free))
    };
    let warning = |folder| {
        format!("{}/{folder} stays read-only, since the version has files there", locked.name)
    };
    locked.writable.iter().filter(|folder| !is_writable(folder)).map(warning).collect()
}

fn origin_warning(Picked { locked, version, .. }: &Picked) -> Option<String> {
    (locked.origin != version.origin && locked.repository.is_none()).then(|| {
        format!(
            "the lock has `{}` from {}; it is recorded as from {}, where this store found it",
            locked.name, locked.origin, version.origin
        )
    })
}

/// Returns why `skill` may not be in the session, if it may not.
fn reason_to_withhold(
    Picked { locked, version, .. }: &Picked,
    lock: &Lock,
    store: &Store,
    serving: &Serving,
) -> Option<String> {
    match version.standing.state {
        state @ (State::Candidate | State::Held | State::Blocked | State::Yanked) => {
            Some(format!("it is {}", state.explained()))
        }
        State::Allowed if lock.production && version.standing.is_provisional => {
            Some("no person has allowed it, and this is a production lock".into())
        }
        State::Allowed
            if locked.repository.is_some() && needs_disarming(version, store, serving) =>
        {
            Some("it is imported, and the repository's copy cannot be disarmed".into())
        }
        State::Allowed => None,
    }
}

/// Says which capabilities a version requires that the host lacks, if any. A sidecar that cannot be
/// read requires nothing, and lint tells of it.
fn unmet_need(trusted: &Trusted, store: &Store, serving: &Serving) -> Option<String> {
    let file = trusted.manifest.files().iter().find(|file| file.path.as_str() == SIDECAR_FILE)?;
    let sidecar = Sidecar::parse(&store.blobs().read(&file.sha256).ok()?).ok()?;
    let lacking = Vec::from_iter(sidecar.lacking(serving.host.as_ref()?)).join(", ");
    (!lacking.is_empty())
        .then(|| format!("it requires {lacking}, which this host's `capabilities` lack"))
}

fn serve_all(
    active: Vec<Picked>,
    by_digest: &HashMap<Digest, &Trusted>,
    store: &Store,
    serving: &Serving,
) -> Result<Vec<Skill>, AdmitError> {
    let blobs = store.blobs();
    let serve_one = |Picked { locked, version, .. }| {
        let name = locked.name.clone();
        let trusted = by_digest.get(&locked.digest).filter(|_| locked.repository.is_none());
        serve(locked, version, trusted.copied(), blobs, serving)
            .map_err(|source| AdmitError::Untrusted { name, source })
    };
    let results: Vec<_> = active.into_par_iter().map(serve_one).collect();
    results.into_iter().collect()
}
