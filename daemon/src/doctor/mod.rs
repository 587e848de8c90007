//! Finds what would stop or weaken a session here.

mod trial;

use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, anyhow, bail, ensure};
use indicatif::HumanBytes;
use lockmount_accesslog::Log;
use serde::Serialize;

use crate::cli::errors::advice;
use crate::error::Refusal;
use crate::fleet::skills::staleness;
use crate::fuse::mount::{KIND, open_device};
use crate::fuse::table;
use crate::harness::Profile;
use crate::harness::survey::installed;
use crate::home::Home;
use crate::session::mount::is_dead;
use crate::sets;
use crate::terminal::{count, some_of};

const LEAST_FREE_BYTES: u64 = 100 << 20;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// Sessions work, with less.
    Warning,
    Failed,
    /// An earlier failure kept it from being tried.
    Skipped,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Serialize)]
pub struct Check {
    pub check: &'static str,
    pub verdict: Verdict,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Check {
    /// `or` is the verdict of an error, and `remedy` is for one that comes with none.
    fn of(check: &'static str, result: Result<String>, or: Verdict, remedy: &str) -> Self {
        match result {
            Ok(detail) => Self { check, verdict: Verdict::Ok, detail, remedy: None },
            Err(error) => Self {
                check,
                verdict: or,
                detail: format!("{error:#}"),
                remedy: Some(advice(&error).unwrap_or(remedy.into())),
            },
        }
    }

    fn skipped(check: &'static str, needs: &str) -> Self {
        Self { check, verdict: Verdict::Skipped, detail: format!("it needs {needs}"), remedy: None }
    }
}

pub fn examine(home: Result<Home>) -> Vec<Check> {
    let device = open_device().map(|_| "/dev/fuse opens".into()).map_err(Into::into);
    let mut checks = vec![Check::of("fuse", device, Verdict::Failed, "")];
    checks.extend(trial::checks(checks[0].verdict == Verdict::Ok));
    checks.push(Check::of(
        "stale mounts",
        stale_mounts(),
        Verdict::Warning,
        "`lockmount unmount DIR` clears each",
    ));
    match home {
        Ok(home) => checks.extend(of_home(&home)),
        Err(error) => checks.push(Check::of(
            "home",
            Err(error),
            Verdict::Failed,
            "give --home a folder that you can write to",
        )),
    }
    checks
}

fn stale_mounts() -> Result<String> {
    let table = std::fs::read("/proc/self/mounts")?;
    let (dead, live): (Vec<_>, Vec<_>) =
        table::parse(&table).filter(|it| it.kind == KIND).partition(|it| is_dead(&it.folder));
    ensure!(
        dead.is_empty(),
        "nothing serves {}",
        some_of(dead.iter().map(|it| it.folder.display()))
    );
    Ok(format!("none, and {} served", live.len()))
}

fn of_home(home: &Home) -> Vec<Check> {
    const MEND: &str = "mend the file that is named";
    vec![
        Check::of("home", room_and_privacy(home), Verdict::Warning, ""),
        Check::of("settings", settings(home), Verdict::Failed, MEND),
        Check::of(
            "store",
            store(home),
            Verdict::Failed,
            "`lockmount verify` lists the damage; `lockmount add` of a skill's folder mends it, as does `lockmount pull --repair`",
        ),
        Check::of(
            "log",
            log(home),
            Verdict::Failed,
            "move access.db* out of the home; a new log begins",
        ),
        Check::of(
            "remote",
            remote(home),
            Verdict::Warning,
            "run `lockmount pull`, and have a publisher run `lockmount push`",
        ),
        Check::of(
            "harnesses",
            harnesses(home),
            Verdict::Warning,
            "install one, or give another program --harness or --at",
        ),
    ]
}

fn room_and_privacy(home: &Home) -> Result<String> {
    let (path, disk) = (home.path(), nix::sys::statvfs::statvfs(home.path())?);
    let (free, key) =
        (disk.blocks_available() * disk.fragment_size(), path.join("keys/signing.key"));
    if key.metadata().is_ok_and(|found| found.permissions().mode() & 0o077 != 0) {
        bail!(Refusal::new(
            "the private key is open to others",
            format!("chmod 600 {}", key.display())
        ));
    } else if free < LEAST_FREE_BYTES {
        bail!(Refusal::new(
            format!("{} has {} free", path.display(), HumanBytes(free)),
            "`lockmount gc` and `lockmount prune` free what they can"
        ));
    }
    Ok(format!("{}, with {} free", path.display(), HumanBytes(free)))
}

fn settings(home: &Home) -> Result<String> {
    let (_, _, sets) = (home.config()?, Profile::all(home)?, sets::in_home(home)?);
    sets.values().try_for_each(|path| sets::read(path).map(drop))?;
    Ok(format!("the configuration, the profiles and {} can be read", count(sets.len(), "set")))
}

fn store(home: &Home) -> Result<String> {
    // Settings that cannot be read are another check's to report.
    let audit = match home.store() {
        Ok(store) => store.verify(&|_, _| ())?,
        Err(_) => home.registry()?.verify(&|_, _| ())?,
    };
    match audit.findings.first() {
        Some(first) => {
            bail!("{}, such as: {}", count(audit.findings.len(), "fault"), first.problem)
        }
        None => Ok(format!("{}, each signed and whole", count(audit.versions, "version"))),
    }
}

fn log(home: &Home) -> Result<String> {
    let mut log = Log::open(home.path())?;
    log.catch_up().pop().map_or(Ok(()), |(_, error)| Err(error))?;
    log.damage()?
        .map_or(Ok("whole, and every journal is taken in".into()), |damage| Err(anyhow!(damage)))
}

/// From what the home has, since the remote may be slow.
fn remote(home: &Home) -> Result<String> {
    let store = home.registry()?;
    if let Some(why) =
        home.config().ok().map(|config| staleness(&config, &store)).transpose()?.flatten()
    {
        bail!(why);
    }
    let all = store.remotes()?;
    let each =
        all.iter().map(|it| format!("{}: index {}, signed at {}", it.url, it.serial, it.signed));
    Ok(if all.is_empty() { "none".into() } else { some_of(each) })
}

fn harnesses(home: &Home) -> Result<String> {
    let mut all = Profile::all(home)?;
    all.retain(|profile| profile.commands.iter().any(|command| installed(command).is_some()));
    ensure!(!all.is_empty(), "none that has a profile is on the PATH");
    Ok(Vec::from_iter(all.iter().map(|it| it.id.as_str())).join(", "))
}
