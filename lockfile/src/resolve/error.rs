use lockmount_skill::{Digest, Origin, SkillName};

use super::Picked;

/// One of two skills that cannot be in a lock together.
#[derive(Clone, Debug)]
pub struct Claim {
    pub name: SkillName,
    pub origin: Origin,
    pub digest: Digest,
    /// Where it was asked for.
    pub source: String,
    /// The set that chose it, and so could give it an alias.
    pub set: Option<String>,
    pub remark: Option<String>,
}

impl From<&Picked<'_>> for Claim {
    fn from(Picked { locked, source, .. }: &Picked) -> Self {
        let (name, origin, set) = (locked.name.clone(), locked.origin.clone(), locked.set.clone());
        Self { name, origin, digest: locked.digest, source: source.clone(), set, remark: None }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ResolveError {
    /// `place` is a set's file and line, or a flag.
    #[error("{place}: {problem}")]
    Entry { place: String, problem: String, hint: String },
    #[error("{version} is required, but {reason}")]
    Required { version: String, reason: String },
    #[error("two skills in this lock would both be called `{}`", .0[0].name)]
    NameClash(Box<[Claim; 2]>),
    #[error("two skills in this lock do the job `{job}`")]
    JobClash { job: String, claims: Box<[Claim; 2]> },
    #[error("these skills extend each other in a circle: {}", .0.join(" → "))]
    Cycle(Vec<String>),
}

impl ResolveError {
    pub(super) fn entry(place: &str, problem: String, hint: impl Into<String>) -> Self {
        Self::Entry { place: place.into(), problem, hint: hint.into() }
    }
}
