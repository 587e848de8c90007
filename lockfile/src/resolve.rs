//! From versions to a lock, as a pure function.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

use lockmount_store::{Digest, SkillName, State, Version};

use crate::{Activation, Layer, Lock, Locked};

/// A version that a session asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub version: Version,
    /// Where it was asked for, in the user's terms.
    pub source: String,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Resolution {
    pub lock: Lock,
    pub withheld: Vec<Withheld>,
}

/// A version that is left out because it is not allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Withheld {
    pub name: SkillName,
    pub digest: Digest,
    pub state: State,
}

impl Withheld {
    pub(crate) fn unless_allowed(version: &Version) -> Option<Self> {
        let (digest, state) = (version.digest, version.state);
        (state != State::Allowed).then(|| Self { name: version.name.clone(), digest, state })
    }
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{} is left out: its state is {}", self.name, self.digest.short(), self.state)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("two skills in this lock would both be called `{}`", .0[0].version.name)]
pub struct NameClash(pub Box<[Candidate; 2]>);

/// Identical copies count once, as the first of them.
pub fn resolve(candidates: impl IntoIterator<Item = Candidate>) -> Result<Resolution, NameClash> {
    let mut chosen = BTreeMap::<SkillName, Candidate>::new();
    let mut withheld = Vec::new();
    for candidate in candidates {
        if let Some(left_out) = Withheld::unless_allowed(&candidate.version) {
            withheld.push(left_out);
            continue;
        }
        match chosen.entry(candidate.version.name.clone()) {
            Entry::Vacant(free) => _ = free.insert(candidate),
            Entry::Occupied(first) if first.get().version.digest == candidate.version.digest => {}
            Entry::Occupied(first) => return Err(NameClash(Box::new([first.remove(), candidate]))),
        }
    }
    let locked = chosen.into_values().map(|Candidate { version, .. }| Locked {
        name: version.name,
        origin: version.origin,
        digest: version.digest,
        label: version.label,
        activation: Activation::Auto,
        layer: Layer::Session,
    });
    Ok(Resolution { lock: Lock::new(locked.collect()), withheld })
}
