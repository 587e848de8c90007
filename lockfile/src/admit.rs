//! The gate between a lock and a session: nothing is served that did not pass here.

use lockmount_skill::{Activation, Layer, SkillName, State};
use lockmount_store::{Store, Version};

use crate::disarm::Disarming;
use crate::resolve::{Notes, Picked, settle};
use crate::serve::serve;
use crate::{Candidate, Lock, Locked, ResolveError, Served, Serving};

#[derive(Debug)]
pub struct Admitted {
    /// The lock as it holds for this session.
    pub lock: Lock,
    /// In its order.
    pub skills: Vec<Skill>,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct Skill {
    pub locked: Locked,
    pub version: Version,
    /// With no files for a skill of the repository, which stays where it is.
    pub served: Served,
    /// The mode that it really has in this harness.
    pub activation: Activation,
    /// Its text, if it is preloaded.
    pub body: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum AdmitError {
    #[error("the lock's skill `{name}` cannot be served")]
    Untrusted { name: SkillName, source: lockmount_store::Error },
    #[error(transparent)]
    Unsound(#[from] ResolveError),
    #[error(transparent)]
    Store(#[from] lockmount_store::Error),
}

/// Checks one signature a skill, and each version's state as it is now. `repository` holds the
/// trusted skills of this workspace, which need not be the one that the lock was made in.
pub fn admit(
    lock: &Lock,
    repository: &[Candidate],
    store: &Store,
    serving: &Serving,
) -> Result<Admitted, AdmitError> {
    let stored = Vec::from_iter(lock.skills().iter().filter(|skill| skill.repository.is_none()));
    let wanted = Vec::from_iter(stored.iter().map(|skill| (skill.digest, &skill.origin)));
    let mut trusted = Vec::new();
    for (skill, verdict) in stored.iter().zip(store.trusted(&wanted)?) {
        trusted.push(
            verdict.map_err(|source| AdmitError::Untrusted { name: skill.name.clone(), source })?,
        );
    }

    let mut notes = Notes { left_out: lock.left_out().to_vec(), warnings: Vec::new() };
    let from_store = stored.iter().zip(&trusted).map(|(locked, trusted)| Picked {
        locked: (*locked).clone(),
        version: &trusted.version,
        source: "the lock".into(),
        trial: None,
    });
    let mut picked = Vec::from_iter(from_store);
    for Candidate { version, source } in repository {
        let is_out = lock.left_out().iter().any(|out| {
            out.digest == Some(version.digest)
                || (out.set.is_none() && out.digest.is_some() && out.name == version.name.as_str())
        });
        if !is_out
            && !picked
                .iter()
                .any(|it| it.locked.digest == version.digest && it.locked.name == version.name)
        {
            let known = lock
                .skills()
                .iter()
                .find(|it| it.digest == version.digest && it.repository.is_some());
            let mut found = Picked::new(version, Layer::Project, source);
            found.locked = Locked {
                repository: Some(source.clone()),
                ..known.cloned().unwrap_or(found.locked)
            };
            picked.push(found);
        }
    }
    let mut active = Vec::new();
    for skill in picked {
        let (locked, version) = (&skill.locked, skill.version);
        if locked.origin != version.origin && locked.repository.is_none() {
            notes.warnings.push(format!(
                "the lock has `{}` from {}; it is recorded as from {}, where this store found it",
                locked.name, locked.origin, version.origin
            ));
        }
        match (version.standing.state, locked.activation) {
            (_, Activation::Off) => {}
            (State::Allowed, _) if lock.production && version.standing.is_provisional => {
                notes.withhold(
                    locked,
                    "no person has allowed it, and this is a production lock".into(),
                )?;
            }
            (State::Allowed, _)
                if locked.repository.is_some() && needs_disarming(version, store, serving) =>
            {
                notes.withhold(
                    locked,
                    "it is imported, and the repository's copy cannot be disarmed".into(),
                )?;
            }
            (State::Allowed, _) => active.push(skill),
            _ => notes.withhold(locked, format!("it is {}", version.standing.state.explained()))?,
        }
    }
    settle(&mut active, &mut notes)?;
    active.sort_by(|a, b| a.locked.name.cmp(&b.locked.name));

    let by_digest: std::collections::HashMap<_, _> =
        trusted.iter().map(|it| (it.version.digest, it)).collect();
    let mut skills = Vec::new();
    for Picked { locked, version, .. } in active {
        let name = locked.name.clone();
        let signed = by_digest.get(&locked.digest).copied().filter(|_| locked.repository.is_none());
        let skill = serve(locked, version, signed, store, serving);
        skills.push(skill.map_err(|source| AdmitError::Untrusted { name, source })?);
    }
    let mut admitted =
        Lock::new(skills.iter().map(|skill| skill.locked.clone()).collect(), notes.left_out);
    (admitted.production, admitted.budget) = (lock.production, lock.budget);
    Ok(Admitted { lock: admitted, skills, warnings: notes.warnings })
}

/// Whether a version would act unasked if its files were served as they are.
pub fn needs_disarming(version: &Version, store: &Store, serving: &Serving) -> bool {
    let is_inert = || {
        let disarming = Disarming { grants: &version.standing.grants, serving };
        let text =
            store.trusted_version(version).and_then(|trusted| trusted.frontmatter(store.blobs()));
        text.is_ok_and(|mut text| disarming.body(&mut text.body).is_empty())
    };
    !version.disarmed().is_empty() || (version.standing.is_imported && !is_inert())
}
