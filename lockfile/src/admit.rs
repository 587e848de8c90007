//! The gate between a lock and a session: nothing is served that did not pass here.

use lockmount_store::{SkillName, Store, Version};

use crate::serve::serve;
use crate::{Lock, Served, Serving, Withheld};

#[derive(Debug)]
#[non_exhaustive]
pub struct Admitted {
    /// The lock, less what is withheld. The two lists below are in its order.
    pub lock: Lock,
    pub versions: Vec<Version>,
    pub served: Vec<Served>,
    pub withheld: Vec<Withheld>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AdmitError {
    #[error("the lock's skill `{name}` cannot be served")]
    Untrusted { name: SkillName, source: lockmount_store::Error },
    #[error(transparent)]
    Store(#[from] lockmount_store::Error),
}

/// Checks one signature a skill, and each version's state as it is now.
pub fn admit(lock: &Lock, store: &Store, serving: &Serving) -> Result<Admitted, AdmitError> {
    let wanted: Vec<_> = lock.skills().iter().map(|skill| (skill.digest, &skill.origin)).collect();
    let (mut kept, mut versions) = (Vec::new(), Vec::new());
    let (mut served, mut withheld) = (Vec::new(), Vec::new());
    for (skill, verdict) in lock.skills().iter().zip(store.trusted(&wanted)?) {
        let name = skill.name.clone();
        let trusted = match verdict {
            Ok(trusted) => trusted,
            Err(source) => return Err(AdmitError::Untrusted { name, source }),
        };
        if let Some(left_out) = Withheld::unless_allowed(&trusted.version) {
            withheld.push(left_out);
            continue;
        }
        let folder = serve(skill, &trusted, store, serving);
        served.push(folder.map_err(|source| AdmitError::Untrusted { name, source })?);
        versions.push(trusted.version);
        kept.push(skill.clone());
    }
    Ok(Admitted { lock: Lock::new(kept), versions, served, withheld })
}
