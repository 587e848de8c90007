//! The gate between a lock and a session: nothing is served that did not pass here.

use lockmount_store::{Digest, FileEntry, SkillName, Store, Version};
use serde::{Deserialize, Serialize};

use crate::{Lock, Withheld};

#[derive(Debug)]
#[non_exhaustive]
pub struct Admitted {
    /// The lock, less what is withheld. The two lists below are in its order.
    pub lock: Lock,
    pub versions: Vec<Version>,
    pub served: Vec<Served>,
    pub withheld: Vec<Withheld>,
}

/// One skill's folder, as a session sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Served {
    pub name: SkillName,
    pub digest: Digest,
    pub files: Vec<ServedFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServedFile {
    pub path: String,
    pub executable: bool,
    pub content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Content {
    /// A blob, to be checked against its hash when it is read.
    Signed { sha256: Digest, size: u64 },
    /// Made for this session.
    Text(String),
}

impl From<&FileEntry> for ServedFile {
    fn from(file: &FileEntry) -> Self {
        let content = Content::Signed { sha256: file.sha256, size: file.size };
        Self { path: file.path.to_string(), executable: file.executable, content }
    }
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
pub fn admit(lock: &Lock, store: &Store) -> Result<Admitted, AdmitError> {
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
        let files = trusted.manifest.files().iter().map(ServedFile::from).collect();
        served.push(Served { name, digest: skill.digest, files });
        versions.push(trusted.version);
        kept.push(skill.clone());
    }
    Ok(Admitted { lock: Lock::new(kept), versions, served, withheld })
}
