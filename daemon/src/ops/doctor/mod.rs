//! Finds what would stop or weaken a session on this machine.

mod home;
mod probe;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::fs::fuse::mount::{FS_TYPE, is_dead, open_device};
use crate::fs::mount_table;
use crate::home::Home;
use crate::text::some_of;

/// How one check has turned out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// All is well.
    Ok,
    /// Sessions work, with less.
    Warning,
    /// Sessions do not work.
    Failed,
    /// An earlier failure has kept the check from being tried.
    Skipped,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One thing that was checked.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// What was checked.
    pub check: &'static str,
    /// How that has turned out.
    pub verdict: Verdict,
    /// What was found.
    pub detail: String,
    /// What the user can do about a warning or a failure.
    pub remedy: Option<String>,
}

impl Check {
    /// Makes a check from its result. An error has the verdict `if_error`, and its own hint or else
    /// `remedy`.
    fn new(check: &'static str, result: Result<String>, if_error: Verdict, remedy: &str) -> Self {
        match result {
            Ok(detail) => Self { check, verdict: Verdict::Ok, detail, remedy: None },
            Err(error) => Self {
                check,
                verdict: if_error,
                detail: error.to_string(),
                remedy: Some(error.hint().unwrap_or(remedy).into()),
            },
        }
    }

    fn skipped(check: &'static str, needs: &str) -> Self {
        Self { check, verdict: Verdict::Skipped, detail: format!("it needs {needs}"), remedy: None }
    }
}

/// Tries real sessions, and checks the home and this machine.
///
/// Unlike other operations it takes no context, since a home that cannot be opened is a finding.
#[tracing::instrument(level = "debug", skip_all)]
pub fn doctor(home: Result<Home>) -> Vec<Check> {
    let device = open_device().map(|_| "/dev/fuse opens".into());
    let has_device = device.is_ok();
    let mut checks = vec![Check::new("fuse", device, Verdict::Failed, "")];
    checks.extend(probe::checks(has_device));
    let remedy = "`lockmount unmount DIR` clears each";
    checks.push(Check::new("stale mounts", stale_mounts(), Verdict::Warning, remedy));
    match home {
        Ok(home) => checks.extend(home::checks(&home)),
        Err(error) => {
            let remedy = "give --home a folder that you can write to";
            checks.push(Check::new("home", Err(error), Verdict::Failed, remedy));
        }
    }
    checks
}

fn stale_mounts() -> Result<String> {
    let table = std::fs::read("/proc/self/mounts")?;
    let ours = mount_table::parse(&table).filter(|mount| mount.kind == FS_TYPE);
    let (dead, live): (Vec<_>, Vec<_>) = ours.partition(|mount| is_dead(&mount.folder));
    if !dead.is_empty() {
        let folders = some_of(dead.iter().map(|mount| mount.folder.display()));
        return Err(Error::failed(format!("nothing serves {folders}")));
    }
    Ok(format!("none, and {} served", live.len()))
}
