//! Real sessions of one tiny skill, in a home of their own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use lockmount_accesslog::Log;
use serde_json::Value;

use super::{Check, Verdict};
use crate::error::Refusal;
use crate::session::{change, this_program};

const SKILL: &str = "---\nname: probe\ndescription: A trial.\n---\n";
const EXIT_CODE: i32 = 7;

/// What one session showed.
struct Seen {
    exit_code: Option<i32>,
    resends: bool,
}

pub fn checks(has_device: bool) -> Vec<Check> {
    let mut checks = Vec::new();
    let mut tried = |check, what: &str, or, session: fn(&Path) -> Result<Seen>| {
        if !has_device {
            checks.push(Check::skipped(check, "/dev/fuse"));
            return None;
        }
        let mut seen = None;
        let result = in_scratch(session).map(|it| seen = Some(it));
        checks.push(Check::of(
            check,
            result.map(|()| what.into()),
            or,
            "see that TMPDIR is a folder that you can write to",
        ));
        seen
    };
    let by_mount = tried("mount", "`mount` served a skill", Verdict::Warning, by_mount);
    // A sidecar does without them.
    let or = if by_mount.is_some() { Verdict::Warning } else { Verdict::Failed };
    let by_run = tried("namespaces", "`run` served a skill in namespaces of its own", or, by_run);
    let Some(Seen { exit_code, resends }) = by_run.or(by_mount) else {
        checks.extend(["exit codes", "resend"].map(|check| Check::skipped(check, "a mount")));
        return checks;
    };
    let has = |has: bool, yes: &str, no: &'static str| {
        if has { Ok(yes.into()) } else { Err(anyhow!(no)) }
    };
    let codes = has(
        exit_code == Some(EXIT_CODE),
        "a script's was recorded",
        "those of scripts are not known",
    );
    let resend =
        has(resends, "a server can be replaced unnoticed", "if a server dies, open files fail");
    checks.push(Check::of("exit codes", codes, Verdict::Warning, "upgrade to Linux 6.15"));
    checks.push(Check::of("resend", resend, Verdict::Warning, "upgrade to Linux 6.9"));
    checks
}

fn in_scratch(session: fn(&Path) -> Result<Seen>) -> Result<Seen> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let skill = scratch.path().join("skills/probe");
    fs::create_dir_all(&skill)?;
    fs::write(skill.join("SKILL.md"), SKILL)?;
    fs::write(skill.join("run"), format!("#!/bin/sh\nexit {EXIT_CODE}\n"))?;
    fs::set_permissions(skill.join("run"), fs::Permissions::from_mode(0o755))?;
    session(scratch.path())
}

fn lockmount(scratch: &Path, words: &str) -> Command {
    let mut command = this_program();
    command
        .args(["--home", "home", "--log-format", "json"])
        .args(words.split(' '))
        .current_dir(scratch);
    command.env("HOME", scratch).env_remove("LOCKMOUNT_LOG").env_remove("NOTIFY_SOCKET");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn by_run(scratch: &Path) -> Result<Seen> {
    let mut command =
        lockmount(scratch, "run --quiet --session trial --skills skills --at at -- /bin/sh -c");
    command.arg("at/probe/run; echo $?; read _");
    watch(scratch, command, |said| Ok(said.trim().parse().ok()), |_| ())
}

fn by_mount(scratch: &Path) -> Result<Seen> {
    let command = lockmount(scratch, "mount --session trial --skills skills at");
    let run = |_: &str| Ok(Command::new(scratch.join("at/probe/run")).status()?.code());
    watch(scratch, command, run, |pid| crate::sys::kill(pid, libc::SIGTERM))
}

/// The command prints a line once it serves. `script` then gives the exit code of the skill's.
fn watch(
    scratch: &Path,
    mut command: Command,
    script: impl Fn(&str) -> Result<Option<i32>>,
    end: impl Fn(u32),
) -> Result<Seen> {
    let (mut child, mut said, home) = (command.spawn()?, String::new(), scratch.join("home"));
    BufReader::new(child.stdout.as_mut().context("there is no pipe")?).read_line(&mut said)?;
    if said.is_empty() {
        let logged = Vec::<Value>::from_iter(
            serde_json::Deserializer::from_slice(&child.wait_with_output()?.stderr)
                .into_iter()
                .flatten(),
        );
        let of = |label| {
            logged
                .iter()
                .find(|it| it["label"] == label)
                .and_then(|it| it["message"].as_str())
                .map(str::to_owned)
        };
        bail!(Refusal {
            message: of("error").unwrap_or("it ended without a word".into()),
            hint: of("hint")
        });
    }
    let (code, resends) = (script(&said), change::resends(&home, &"trial".parse()?));
    end(child.id());
    child.wait_with_output()?;
    ensure!(code? == Some(EXIT_CODE), "the skill's script did not run");
    let exit_code = Log::open(&home)?.events(None)?.iter().find_map(|event| event.exit_code);
    Ok(Seen { exit_code, resends: resends? == Some(true) })
}
