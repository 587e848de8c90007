//! An error as the user reads it: the chain of causes, any choices, and a remedy.

use std::io::ErrorKind;
use std::process::ExitCode;

use lockmount_accesslog::Error as LogError;
use lockmount_lockfile::{AdmitError, LockError, ResolveError};
use lockmount_store::{Error as StoreError, SkillName};

use super::output::{Closed, Table};
use super::supply::AmbiguousHead;
use crate::error::Refusal;
use crate::session::run::CannotExecute;
use crate::terminal;

/// `run` leaves the small codes to its command, and uses those of `env` and `timeout`.
const RUN_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn report(error: &anyhow::Error, is_run: bool) -> ExitCode {
    if error.is::<Closed>() {
        return ExitCode::SUCCESS;
    }
    terminal::error(format_args!("{error:#}"));
    if let Some(choices) = choices(error) {
        terminal::say(choices.indented().render());
    }
    advice(error).iter().for_each(terminal::hint);
    ExitCode::from(match error.downcast_ref::<CannotExecute>() {
        Some(failed) if failed.source.kind() == ErrorKind::NotFound => NOT_FOUND,
        Some(_) => CANNOT_EXECUTE,
        None if is_run => RUN_FAILED,
        None => 1,
    })
}

pub fn advice(error: &anyhow::Error) -> Option<String> {
    const MAKE_ROOM: &str =
        "the disk is full; `lockmount gc` and `lockmount prune` free what they can";
    let full_disk = || is_disk_full(error).then_some(MAKE_ROOM);
    let plain = || error.chain().find_map(hint).or_else(full_disk).or_else(|| hidden_home(error));
    unresolved(error).and_then(remedy).or_else(|| plain().map(str::to_owned))
}

fn unresolved(error: &anyhow::Error) -> Option<&ResolveError> {
    match error.downcast_ref() {
        Some(AdmitError::Unsound(inner)) => Some(inner),
        _ => error.downcast_ref(),
    }
}

fn remedy(error: &ResolveError) -> Option<String> {
    Some(match error {
        ResolveError::Entry { hint, .. } => hint.clone(),
        ResolveError::NameClash(claims) => {
            match claims.iter().rev().find_map(|it| Some((it, it.set.as_ref()?))) {
                Some((one, set)) => {
                    let alias = SkillName::nearest(&format!("{set}-{}", claims[0].name))?;
                    format!("give one an alias at {}:  as: {alias}", one.source)
                }
                None => {
                    "change the `name` of one, leave its folder out, or `add` it and give it an alias in a set"
                        .into()
                }
            }
        }
        ResolveError::JobClash { .. } => {
            "turn one off, or have one name the other in `metadata.extends`".into()
        }
        _ => return None,
    })
}

fn choices(error: &anyhow::Error) -> Option<Table> {
    if let Some(ResolveError::NameClash(claims) | ResolveError::JobClash { claims, .. }) =
        unresolved(error)
    {
        return Some(Table::new(claims.iter().map(|one| {
            let remark = one.remark.as_ref().map(|it| format!("; {it}")).unwrap_or_default();
            [
                one.name.to_string(),
                format!("from {}", one.origin),
                format!("({}{remark})", one.source),
            ]
        })));
    }
    if let Some(ambiguous) = error.downcast_ref::<AmbiguousHead>() {
        return Some(ambiguous.choices());
    }
    let StoreError::Ambiguous { choices, .. } = error.downcast_ref()? else { return None };
    Some(Table::new(choices.iter().map(|version| {
        let pinned = format!("{}@{}", version.name, version.digest.short());
        [pinned, version.label.clone(), format!("from {}", version.origin)]
    })))
}

fn hint<'a>(cause: &'a (dyn std::error::Error + 'static)) -> Option<&'a str> {
    const UPGRADE: &str = "upgrade lockmount";
    const NAME_ONE: &str = "name one as in the first column";
    if let Some(refusal) = cause.downcast_ref::<Refusal>() {
        refusal.hint.as_deref()
    } else if cause.is::<AmbiguousHead>() {
        Some(NAME_ONE)
    } else if let Some(LockError::OtherFormat(_)) = cause.downcast_ref() {
        Some("upgrade lockmount, or make the lock again with `lockmount lock`")
    } else if let Some(error) = cause.downcast_ref() {
        match error {
            StoreError::NewerFormat { .. } => Some(UPGRADE),
            StoreError::NoSuchSkill(_) => Some("`lockmount list` shows what the store has"),
            StoreError::Ambiguous { .. } => Some(NAME_ONE),
            StoreError::LostRegistry(_) => Some(
                "restore it from a backup; or move store/ out of the home, `pull` or `add` again, and repeat each revocation",
            ),
            StoreError::NoIndex(_) => Some(
                "check the URL; a publisher's `lockmount push` makes one, or with --repair one that is lost",
            ),
            StoreError::OtherIndex { .. } => Some(
                "a publisher's `lockmount push` mends a remote that was put back; if it was made anew, `lockmount pull --forget` it",
            ),
            StoreError::BadIndex { .. } => {
                Some("a publisher's `lockmount push --repair` replaces it")
            }
            StoreError::NotPublisher(_) => Some(
                "put its `lockmount key` under `trusted_keys` on every host and in a publisher's home, and push once from there",
            ),
            StoreError::UnknownKey { .. } | StoreError::UnknownPublisher { .. } => {
                Some("to trust that key, put it under `trusted_keys` in the home's config.yaml")
            }
            StoreError::MissingVersion(_)
            | StoreError::Unsigned(_)
            | StoreError::BadSignature(_)
            | StoreError::MissingBlob(_)
            | StoreError::DamagedBlob(_) => Some(
                "`lockmount add` of a folder with that version stores and signs it, as does `lockmount pull --repair`",
            ),
            StoreError::NoSuchSource(_) => Some("`lockmount source list` shows them"),
            StoreError::SourceExists(_) => {
                Some("choose another with --name, or `lockmount source remove` it first")
            }
            StoreError::NotEmpty(_) => Some("choose a new or empty folder"),
            _ => None,
        }
    } else if let Some(error) = cause.downcast_ref() {
        match error {
            LogError::NewerFormat { .. } => Some(UPGRADE),
            LogError::SessionIdUsed(_) => Some("choose another, or leave --session out"),
            LogError::NoSuchSession(_) => Some("`lockmount sessions` lists them"),
            _ if error.is_damage() => Some(
                "move access.db* out of the home; a new log begins, with the journals that are left",
            ),
            LogError::Query(_) => {
                Some("the views are sessions, offers, accesses, events, outcomes and trials")
            }
            _ => None,
        }
    } else {
        None
    }
}

/// Whether the registry or the log failed for want of room.
pub fn is_disk_full(error: &anyhow::Error) -> bool {
    /// `SQLITE_FULL`, and `SQLITE_IOERR_SHMSIZE`.
    const NO_ROOM: [i32; 2] = [13, 4874];
    error.chain().any(|cause| match (cause.downcast_ref(), cause.downcast_ref()) {
        (Some(StoreError::Registry(it)), _) | (_, Some(LogError::Database(it))) => {
            it.sqlite_error().is_some_and(|it| NO_ROOM.contains(&it.extended_code.get()))
        }
        _ => false,
    })
}

fn hidden_home(error: &anyhow::Error) -> Option<&'static str> {
    let is_about_home = error.chain().any(|cause| {
        matches!(cause.downcast_ref(), Some(LogError::Database(_)))
            || cause.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::ReadOnlyFilesystem)
    });
    (is_about_home && std::env::var_os("LOCKMOUNT_SESSION").is_some())
        .then_some("the home is hidden inside `lockmount run`; run this outside the session")
}
