//! Gives each error of the libraries its kind and its hint.
//!
//! The libraries name the object that failed, and know no commands. The matches here are
//! exhaustive, so a new error of theirs does not compile until it has a kind.

use std::io;

use lockmount_accesslog::Error as LogError;
use lockmount_intake::Error as IntakeError;
use lockmount_lockfile::{AdmitError, Claim, LockError, ResolveError, SelectError};
use lockmount_sandbox::{Error as SandboxError, Obstacle};
use lockmount_skill::{ManifestError, SkillName};
use lockmount_store::Error as StoreError;

use super::{Choice, Error, ErrorKind};

const UPGRADE: &str = "upgrade lockmount";
const MAKE_ROOM: &str = "the disk is full; `lockmount gc` and `lockmount prune` free what they can";

/// An error that `?` can turn into an [`Error`].
pub trait Diagnose: std::error::Error {
    /// Returns what sort of failure this is.
    fn kind(&self) -> ErrorKind {
        ErrorKind::Failed
    }

    /// Returns what the user can do about it.
    fn hint(&self) -> Option<String> {
        None
    }

    /// Returns the things that the user must choose among.
    fn choices(&self) -> Vec<Choice> {
        Vec::new()
    }
}

impl<E: Diagnose> From<E> for Error {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            message += &format!(": {cause}");
        }
        Self { kind: error.kind(), message, hint: error.hint(), choices: error.choices() }
    }
}

/// Implements [`Diagnose`] for errors that are always of one kind, and have no hint.
macro_rules! always {
    ($kind:ident: $($error:ty),+) => {
        $(impl Diagnose for $error {
            fn kind(&self) -> ErrorKind {
                ErrorKind::$kind
            }
        })+
    };
}

always!(Invalid: lockmount_skill::Note, lockmount_skill::yaml::Problem, globset::Error);
always!(Invalid: regex_lite::Error, minijinja::Error, jsonc_parser::errors::ParseError);
always!(Invalid: object_store::path::Error, shlex::QuoteError);
always!(Unreachable: reqwest::Error, object_store::Error);
always!(Failed: serde_json::Error, zip::result::ZipError, jiff::Error, prost::DecodeError);

impl Diagnose for io::Error {
    fn kind(&self) -> ErrorKind {
        match io::Error::kind(self) {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::PermissionDenied => ErrorKind::Denied,
            io::ErrorKind::AlreadyExists | io::ErrorKind::ResourceBusy => ErrorKind::Conflict,
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::DiskFull,
            io::ErrorKind::ReadOnlyFilesystem => ErrorKind::Unwritable,
            _ => ErrorKind::Failed,
        }
    }
}

impl Diagnose for nix::errno::Errno {
    fn kind(&self) -> ErrorKind {
        Diagnose::kind(&io::Error::from(*self))
    }
}

impl Diagnose for StoreError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Io { source, .. } => Diagnose::kind(source),
            Self::Registry(_) if self.is_disk_full() => ErrorKind::DiskFull,
            Self::Registry(_) if self.is_registry_damaged() => ErrorKind::Damaged,
            Self::Registry(_) | Self::NoRandomness(_) => ErrorKind::Failed,
            Self::NewerFormat { .. } | Self::Manifest(ManifestError::NewerFormat { .. }) => {
                ErrorKind::Unsupported
            }
            Self::BadKey { .. }
            | Self::BadPolicy(_)
            | Self::RefusedPolicy { .. }
            | Self::ShortFingerprint { .. } => ErrorKind::Invalid,
            Self::OnlyRevocations(cause) => Diagnose::kind(&**cause),
            Self::NoSuchSource(_) | Self::NoIndex(_) | Self::NoSuchKey { .. } => {
                ErrorKind::NotFound
            }
            Self::SourceExists(_)
            | Self::RegistryInUse
            | Self::NotEmpty(_)
            | Self::OtherIndex(_)
            | Self::OlderIndex { .. } => ErrorKind::Conflict,
            Self::NotAllowed { .. }
            | Self::NoChannel { .. }
            | Self::Purged(_)
            | Self::FleetHasDecided(_)
            | Self::UnknownKey { .. }
            | Self::UnknownPublisher { .. }
            | Self::BeyondRole { .. }
            | Self::NotPublisher(_) => ErrorKind::Denied,
            Self::LostRegistry(_)
            | Self::MissingVersion(_)
            | Self::Unsigned(_)
            | Self::BadSignature(_)
            | Self::UnsoundClaim { .. }
            | Self::MissingBlob(_)
            | Self::DamagedBlob(_)
            | Self::Manifest(ManifestError::Invalid(_))
            | Self::BadIndex { .. } => ErrorKind::Damaged,
            Self::Remote { .. } => ErrorKind::Unreachable,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Registry(_) if self.is_disk_full() => MAKE_ROOM,
            Self::NewerFormat { .. } | Self::Manifest(ManifestError::NewerFormat { .. }) => UPGRADE,
            Self::Registry(_) if self.is_registry_damaged() => {
                "restore the home's store/registry.db from a backup; or move store/ out of the home, \
                 `pull` or `add` again, and repeat each revocation"
            }
            Self::FleetHasDecided(_) => "only a publisher can change that; ask whoever decided",
            Self::LostRegistry(_) => {
                "restore it from a backup; or move store/ out of the home, `pull` or `add` again, \
                 and repeat each revocation"
            }
            Self::NoIndex(_) => {
                "check the URL; a publisher's `lockmount push` makes one, or with --repair one \
                 that is lost"
            }
            Self::OtherIndex(_) | Self::OlderIndex { .. } => {
                "a publisher's `lockmount push` mends a remote that was put back; if it was made \
                 anew, `lockmount pull --forget` it"
            }
            Self::BadIndex { .. } => "a publisher's `lockmount push --repair` replaces it",
            Self::OnlyRevocations(cause) => return Diagnose::hint(&**cause),
            Self::NotPublisher(_) => {
                "a publisher can put its `lockmount key` under `keys` in the fleet's policy"
            }
            Self::BeyondRole { .. } => {
                "all else is pushed; a full publisher can make this change, or widen the key's role \
                 in the fleet's policy"
            }
            Self::ShortFingerprint { .. } | Self::NoSuchKey { .. } => {
                "check the URL, and ask a publisher for the whole fingerprint"
            }
            Self::UnknownKey { .. } | Self::UnknownPublisher { .. } => {
                "to trust that key, put it under `trusted_keys` in the home's config.yaml"
            }
            Self::MissingVersion(_)
            | Self::Unsigned(_)
            | Self::BadSignature(_)
            | Self::MissingBlob(_)
            | Self::DamagedBlob(_) => {
                "`lockmount add` of a folder with that version stores and signs it, as does \
                 `lockmount pull --repair`"
            }
            Self::Purged(_) => "that cannot be undone; any edit of the skill makes a new version",
            Self::RegistryInUse => "run this again once that process has ended",
            Self::NoSuchSource(_) => "`lockmount source list` shows them",
            Self::SourceExists(_) => {
                "choose another with --name, or `lockmount source remove` it first"
            }
            Self::NotEmpty(_) => "choose a new or empty folder",
            _ => return None,
        };
        Some(hint.into())
    }
}

impl Diagnose for IntakeError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Io { source, .. } => Diagnose::kind(source),
            Self::Git { .. } => ErrorKind::Unreachable,
            Self::Refused { .. } => ErrorKind::Invalid,
            Self::Store(error) => error.kind(),
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Store(error) => error.hint(),
            Self::Io { .. } | Self::Git { .. } | Self::Refused { .. } => None,
        }
    }
}

impl Diagnose for SelectError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::NoSuchSkill(_) => ErrorKind::NotFound,
            Self::Ambiguous { .. } => ErrorKind::Ambiguous,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::NoSuchSkill(_) => "`lockmount list` shows what the store has",
            Self::Ambiguous { .. } => "name one as in the first column",
        };
        Some(hint.into())
    }

    fn choices(&self) -> Vec<Choice> {
        let Self::Ambiguous { choices, .. } = self else { return Vec::new() };
        let choices = choices.iter().map(|version| Choice {
            name: format!("{}@{}", version.name, version.digest.short()),
            details: vec![version.label.clone(), format!("from {}", version.origin)],
        });
        choices.collect()
    }
}

impl Diagnose for LogError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Io { source, .. } => Diagnose::kind(source),
            Self::Database(_) if self.is_disk_full() => ErrorKind::DiskFull,
            Self::Database(_) if self.is_damage() => ErrorKind::Damaged,
            Self::Database(_) if self.is_unwritable() => ErrorKind::Unwritable,
            Self::Database(_) | Self::Export(_) => ErrorKind::Failed,
            Self::NewerFormat { .. } | Self::ForeignValue(_) => ErrorKind::Unsupported,
            Self::BadJournal(_) | Self::BadBatch(..) => ErrorKind::Damaged,
            Self::ForgedBatch(..) => ErrorKind::Denied,
            Self::StillRead => ErrorKind::Conflict,
            Self::BadSessionId | Self::Query(_) | Self::MixedOutcome(_) => ErrorKind::Invalid,
            Self::SessionIdUsed(_) => ErrorKind::Conflict,
            Self::NoSuchSession(_) => ErrorKind::NotFound,
            Self::NotReadOnly => ErrorKind::Denied,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::NewerFormat { .. } | Self::ForeignValue(_) => UPGRADE,
            Self::SessionIdUsed(_) => "choose another, or leave --session out",
            Self::NoSuchSession(_) => "`lockmount sessions` lists them",
            Self::Database(_) if self.is_disk_full() => MAKE_ROOM,
            Self::Database(_) if self.is_damage() => {
                "move access.db* out of the home; a new log begins, with the journals that are left"
            }
            Self::Query(_) => {
                "the views are sessions, offers, accesses, events, outcomes, trials and decisions"
            }
            _ => return None,
        };
        Some(hint.into())
    }
}

impl Diagnose for LockError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Malformed(_) | Self::RepeatedName(_) => ErrorKind::Invalid,
            Self::OtherFormat(_) => ErrorKind::Unsupported,
        }
    }

    fn hint(&self) -> Option<String> {
        matches!(self, Self::OtherFormat(_))
            .then(|| "upgrade lockmount, or make the lock again with `lockmount lock`".into())
    }
}

impl Diagnose for ResolveError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Entry { .. } | Self::Cycle(_) => ErrorKind::Invalid,
            Self::Required { .. } => ErrorKind::Denied,
            Self::NameClash(_) | Self::JobClash { .. } => ErrorKind::Conflict,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Entry { hint, .. } => Some(hint.clone()),
            Self::NameClash(claims) => alias_hint(claims),
            Self::JobClash { .. } => {
                Some("turn one off, or have one name the other in `metadata.extends`".into())
            }
            Self::Required { .. } | Self::Cycle(_) => None,
        }
    }

    fn choices(&self) -> Vec<Choice> {
        let (Self::NameClash(claims) | Self::JobClash { claims, .. }) = self else {
            return Vec::new();
        };
        let choice = |claim: &Claim| {
            let source = match &claim.remark {
                Some(remark) => format!("({}; {remark})", claim.source),
                None => format!("({})", claim.source),
            };
            let details = vec![format!("from {}", claim.origin), source];
            Choice { name: claim.name.to_string(), details }
        };
        claims.iter().map(choice).collect()
    }
}

/// Says how to tell two skills of one name apart. Only a set can give an alias.
fn alias_hint(claims: &[Claim; 2]) -> Option<String> {
    let from_set = claims.iter().rev().find_map(|claim| Some((claim, claim.set.as_ref()?)));
    let Some((claim, set)) = from_set else {
        let hint = "change the `name` of one, leave its folder out, or `add` it and give it an \
                    alias in a set";
        return Some(hint.into());
    };
    let alias = SkillName::nearest(&format!("{set}-{}", claims[0].name))?;
    Some(format!("give one an alias at {}:  as: {alias}", claim.source))
}

impl Diagnose for AdmitError {
    fn kind(&self) -> ErrorKind {
        admit_cause(self).kind()
    }

    fn hint(&self) -> Option<String> {
        admit_cause(self).hint()
    }

    fn choices(&self) -> Vec<Choice> {
        admit_cause(self).choices()
    }
}

fn admit_cause(error: &AdmitError) -> &dyn Diagnose {
    match error {
        AdmitError::Untrusted { source, .. } | AdmitError::Store(source) => source,
        AdmitError::Unsound(error) => error,
    }
}

impl Diagnose for SandboxError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Forbidden { .. } | Self::Unconfined(_) => ErrorKind::Unsupported,
            Self::Mount { source, .. } | Self::CannotRun { source, .. } | Self::Io(source) => {
                Diagnose::kind(source)
            }
        }
    }

    fn hint(&self) -> Option<String> {
        let Self::Forbidden { obstacle, .. } = self else { return None };
        let remedy = match obstacle {
            Obstacle::NamespaceLimit => "raise the sysctl user.max_user_namespaces",
            Obstacle::AppArmor => {
                "give lockmount an AppArmor profile with `userns,`, or set the sysctl \
                 kernel.apparmor_restrict_unprivileged_userns to 0"
            }
            Obstacle::Disabled => "set the sysctl kernel.unprivileged_userns_clone to 1",
            Obstacle::ContainerProfile => {
                "a container's seccomp or AppArmor profile must allow `unshare` and `mount`"
            }
        };
        let other_way = if nix::unistd::geteuid().is_root() {
            "`run --privileged` and `lockmount mount` need no user namespace"
        } else {
            "`lockmount mount` needs no user namespace"
        };
        Some(format!("{remedy}; {other_way}"))
    }
}
