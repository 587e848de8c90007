//! The checks of a home: its disk, its settings, its store and its log.

use std::os::unix::fs::PermissionsExt;

use indicatif::HumanBytes;
use lockmount_accesslog::Log;
use lockmount_store::verify;

use super::{Check, Verdict};
use crate::error::{Error, Result};
use crate::harness::Profile;
use crate::harness::survey::installed;
use crate::home::{Home, sets};
use crate::ops::webhooks;
use crate::text::{count, some_of};

const MIN_FREE_BYTES: u64 = 100 << 20;

pub(super) fn checks(home: &Home) -> Vec<Check> {
    let mend_store = "`lockmount verify` lists the damage; `lockmount add` of a skill's folder mends \
                      it, as does `lockmount pull --repair`";
    let mend_log = "move access.db* out of the home; a new log begins";
    let mend_remote = "run `lockmount pull`, and have a publisher run `lockmount push`";
    let find_harness = "install one, or give another program --harness or --at";
    vec![
        Check::new("home", room_and_privacy(home), Verdict::Warning, ""),
        Check::new("settings", settings(home), Verdict::Failed, "mend the file that is named"),
        Check::new("store", store(home), Verdict::Failed, mend_store),
        Check::new("log", log(home), Verdict::Failed, mend_log),
        Check::new("remote", remote(home), Verdict::Warning, mend_remote),
        Check::new("webhooks", webhooks::health(home), Verdict::Warning, "mend config.yaml"),
        Check::new("harnesses", harnesses(home), Verdict::Warning, find_harness),
    ]
}

fn room_and_privacy(home: &Home) -> Result<String> {
    let key = home.path().join("keys/signing.key");
    if key.metadata().is_ok_and(|found| found.permissions().mode() & 0o077 != 0) {
        return Err(Error::failed("the private key is open to others")
            .with_hint(format!("chmod 600 {}", key.display())));
    }
    let disk = nix::sys::statvfs::statvfs(home.path())?;
    let free = disk.blocks_available() * disk.fragment_size();
    let path = home.path().display();
    if free < MIN_FREE_BYTES {
        return Err(Error::failed(format!("{path} has {} free", HumanBytes(free)))
            .with_hint("`lockmount gc` and `lockmount prune` free what they can"));
    }
    Ok(format!("{path}, with {} free", HumanBytes(free)))
}

fn settings(home: &Home) -> Result<String> {
    home.config()?;
    home.analysis()?;
    home.webhooks()?;
    Profile::all(home)?;
    let files = sets::in_home(home)?;
    for file in files.values() {
        sets::with_included(home, vec![sets::read(file)?])?;
    }
    Ok(format!("the configuration, the profiles and {} can be read", count(files.len(), "set")))
}

fn store(home: &Home) -> Result<String> {
    // Settings that cannot be read are another check's to report.
    let audit = match home.store() {
        Ok(store) => verify::whole_store(&store, &|_, _| ())?,
        Err(_) => verify::whole_store(&*home.store_for_decisions()?, &|_, _| ())?,
    };
    if let Some(first) = audit.findings.first() {
        let faults = count(audit.findings.len(), "fault");
        return Err(Error::failed(format!("{faults}, such as: {}", first.problem)));
    }
    Ok(format!("{}, each signed and whole", count(audit.versions, "version")))
}

fn log(home: &Home) -> Result<String> {
    let mut log = Log::open(home.path())?;
    if let Some((_, error)) = log.journals().catch_up().pop() {
        return Err(error.into());
    }
    match log.damage()? {
        Some(damage) => Err(Error::failed(damage)),
        None => Ok("whole, and every journal is taken in".into()),
    }
}

/// Goes by what the home has, and asks no remote, since that may be slow.
fn remote(home: &Home) -> Result<String> {
    let store = home.store_for_decisions()?;
    if let Ok(config) = home.config()
        && let Some(staleness) = config.staleness(&store)?
    {
        return Err(Error::failed(staleness));
    }
    let remotes = store.remotes().list()?;
    if remotes.is_empty() {
        return Ok("none".into());
    }
    Ok(some_of(remotes.iter().map(|remote| {
        format!("{}: index {}, signed at {}", remote.url, remote.serial, remote.signed)
    })))
}

fn harnesses(home: &Home) -> Result<String> {
    let mut profiles = Profile::all(home)?;
    profiles.retain(|profile| profile.commands.iter().any(|command| installed(command).is_some()));
    if profiles.is_empty() {
        return Err(Error::not_found("none that has a profile is on the PATH"));
    }
    Ok(profiles.iter().map(|profile| profile.id.as_str()).collect::<Vec<_>>().join(", "))
}
