//! The operator's scanners and reviewer. Each gets its own copy of the files, none of them
//! executable, and starts in another folder, where it imports no module of the skill's by mistake.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use lockmount_sandbox::{Isolation, Outcome, Spec};
use lockmount_skill::Bundle;
use lockmount_skill::text::excerpt;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tempfile::TempDir;

use super::check::count;
use super::policy::{Policy, Program};
use super::{Check, Context, Verdict};
use crate::Result;
use crate::error::IoContext;

const MAX_OUTPUT: u64 = 64 << 20;

/// What a program prints is signed and published, so it gets only these, and those that the policy names.
const USUAL_VARIABLES: [&str; 9] =
    ["PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ", "TERM", "TMPDIR", "LOCKMOUNT_HOME"];

pub(super) fn checks(
    bundle: &Bundle,
    diff: &str,
    with: &Context,
    home: &Path,
) -> Result<Vec<Check>> {
    let (mut checks, total) = (Vec::new(), bundle.bytes());
    let desk = || Desk::new(bundle, diff, with.policy).doing("write in", &std::env::temp_dir());
    // One that was asked for and gave no verdict has read nothing, and that holds the import.
    let failed =
        |check: &str, why: String| Check::new(check, Verdict::NotRun, why).covering(0, total);
    for (name, program) in &with.policy.scanners {
        let check = format!("scanner {name}");
        checks
            .push(desk()?.scan(&check, program, bundle).unwrap_or_else(|why| failed(&check, why)));
    }
    if checks.is_empty() {
        checks.push(Check::new("scanners", Verdict::NotRun, "none is configured"));
    }
    checks.push(match &with.policy.reviewer {
        Some(program) => desk()?
            .review(program, home)
            .map_or_else(|why| failed("reviewer", why), |it| it.covering(total, total)),
        None => Check::new("reviewer", Verdict::NotRun, "none is configured"),
    });
    Ok(checks)
}

/// A temporary folder: `in/skills/NAME/` and `in/diff` to read, and `work/` to start in.
struct Desk {
    folder: TempDir,
    skill: PathBuf,
    seconds: u32,
    environment: Vec<(OsString, OsString)>,
}

impl Desk {
    fn new(bundle: &Bundle, diff: &str, policy: &Policy) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let skill = folder.path().join("in/skills").join(bundle.fields.name.as_str());
        for file in &bundle.files {
            let path = skill.join(file.path.as_str());
            fs::create_dir_all(path.parent().unwrap_or(&skill))
                .and_then(|()| fs::write(&path, &file.bytes))?;
        }
        fs::write(folder.path().join("in/diff"), diff)?;
        fs::create_dir(folder.path().join("work"))?;
        let is_allowed = |name: &str| {
            USUAL_VARIABLES.contains(&name)
                || name.starts_with("LC_")
                || policy.environment.iter().any(|allowed| allowed == name)
        };
        let environment =
            std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_allowed));
        Ok(Self {
            folder,
            skill,
            seconds: policy.timeout_seconds,
            environment: environment.collect(),
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        let mut bytes = Vec::new();
        let _ = File::open(self.path(name))
            .and_then(|file| file.take(MAX_OUTPUT).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn words(&self, Program(words): &Program) -> Vec<String> {
        let places = [
            ("{skill}", self.skill.clone()),
            ("{diff}", self.path("in/diff")),
            ("{sarif}", self.path("sarif")),
        ];
        let fill = |word: &String| {
            places.iter().fold(word.clone(), |word, (mark, path)| {
                word.replace(mark, &path.to_string_lossy())
            })
        };
        words.iter().map(fill).collect()
    }

    /// Runs a program, and returns its exit code.
    fn run(&self, program: &Program, isolation: Option<Isolation>) -> Result<i32, String> {
        let mut words = self.words(program).into_iter().map(OsString::from);
        let spec = Spec {
            program: words.next().unwrap_or_default(),
            arguments: words.collect(),
            environment: self.environment.clone(),
            directory: self.path("work"),
            stdin: self.path("in/diff"),
            stdout: self.path("out"),
            stderr: self.path("err"),
            timeout: Duration::from_secs(self.seconds.into()),
            isolation,
        };
        match lockmount_sandbox::run(&spec) {
            Ok(Outcome::Exited(code)) => Ok(code),
            Ok(Outcome::Signaled(status)) => Err(format!("it ended with {status}")),
            Ok(Outcome::TimedOut) => Err(format!("it took more than {} s", self.seconds)),
            Err(error) => Err(match std::error::Error::source(&error) {
                Some(cause) => format!("{error}: {cause}"),
                None => error.to_string(),
            }),
        }
    }

    fn failure(&self, what: &str, code: i32) -> String {
        let said = self
            .text("err")
            .lines()
            .rfind(|line| !line.trim().is_empty())
            .map(|line| format!(": {}", excerpt(line, 200)));
        format!("it {what}, and exited with {code}{}", said.unwrap_or_default())
    }

    fn review(&self, program: &Program, home: &Path) -> Result<Check, String> {
        // The reviewer reads a stranger's text, and may be a model that obeys it.
        let isolation = Isolation { read_only: vec![self.path("in")], hidden: vec![home.into()] };
        let code = self.run(program, Some(isolation))?;
        let said = self.text("out");
        let said = Vec::from_iter(
            said.lines().filter(|line| !line.trim().is_empty()).map(|line| excerpt(line, 400)),
        );
        match code {
            0 => Ok(Check::new("reviewer", Verdict::Pass, "it has no objection").listing(said)),
            1 if said.is_empty() => {
                Ok(Check::new("reviewer", Verdict::Hold, self.failure("gave no reason", code)))
            }
            1 => Ok(Check::new("reviewer", Verdict::Hold, "it objects").listing(said)),
            code => Err(self.failure("gave no verdict", code)),
        }
    }

    fn scan(&self, check: &str, program: &Program, bundle: &Bundle) -> Result<Check, String> {
        let code = self.run(program, None)?;
        let text = self.text(if self.path("sarif").exists() { "sarif" } else { "out" });
        let sarif: Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        let runs = items(&sarif["runs"]);
        // In SARIF a run that did not scan has no list of results, and a clean one an empty list.
        let has_failed = |run: &Value| {
            !run["results"].is_array()
                || items(&run["invocations"]).iter().any(|it| it["executionSuccessful"] == false)
        };
        let results = Vec::from_iter(
            runs.iter().flat_map(|run| items(&run["results"]).iter().map(move |it| (run, it))),
        );
        if runs.is_empty() || runs.iter().any(has_failed) || (code != 0 && results.is_empty()) {
            return Err(self.failure("wrote no SARIF of a finished scan", code));
        }
        let (holding, remarks): (Vec<_>, Vec<_>) = results
            .iter()
            .partition(|(run, result)| ["error", "warning"].contains(&level(run, result)));
        let line = |(_, result): &(&Value, &Value)| {
            let place = &result["locations"][0]["physicalLocation"];
            let line = place["region"]["startLine"]
                .as_u64()
                .map(|line| format!(":{line}"))
                .unwrap_or_default();
            let place = self
                .inside(&place["artifactLocation"])
                .map(|file| format!("{file}{line}: "))
                .unwrap_or_default();
            let [rule, message] = [&result["ruleId"], &result["message"]["text"]]
                .map(|it| it.as_str().unwrap_or_default());
            excerpt(&format!("{place}{message} ({rule})"), 240)
        };
        let check = Check::of(
            check,
            holding.into_iter().map(line).collect(),
            format!("no error or warning, and {}", count(remarks.len(), "note")),
        );
        Ok(check.covering(self.scanned(runs, bundle), bundle.bytes()))
    }

    /// A location's path within the skill.
    fn inside(&self, location: &Value) -> Option<String> {
        let uri = percent_decode_str(location["uri"].as_str()?).decode_utf8_lossy();
        let folder = Path::new("in/skills").join(self.skill.file_name()?);
        Some(
            uri.split_once(&format!("{}/", folder.display()))
                .map_or(uri.trim_start_matches("./"), |(_, path)| path)
                .to_owned(),
        )
    }

    /// The bytes that it was given, less those that it leaves out of a list of files or complains of.
    fn scanned(&self, runs: &[Value], bundle: &Bundle) -> u64 {
        let listed = Vec::from_iter(
            runs.iter()
                .flat_map(|run| items(&run["artifacts"]))
                .filter_map(|it| self.inside(&it["location"])),
        );
        let notices = runs
            .iter()
            .flat_map(|run| items(&run["invocations"]))
            .flat_map(|it| items(&it["toolExecutionNotifications"]));
        let troubles = notices.filter(|it| it["level"] != "note" && it["level"] != "none");
        let skipped =
            Vec::from_iter(troubles.map(|it| {
                self.inside(&it["locations"][0]["physicalLocation"]["artifactLocation"])
            }));
        let is_read = |path: &str| {
            (listed.is_empty() || listed.iter().any(|it| it == path))
                && !skipped.iter().any(|it| it.as_ref().is_none_or(|it| it == path))
        };
        bundle
            .files
            .iter()
            .filter(|file| is_read(file.path.as_str()))
            .map(|file| file.bytes.len() as u64)
            .sum()
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Its own, else its rule's, else SARIF's default.
fn level<'a>(run: &'a Value, result: &'a Value) -> &'a str {
    let rule = || {
        items(&run["tool"]["driver"]["rules"]).iter().find(|rule| rule["id"] == result["ruleId"])
    };
    let passed = ["pass", "notApplicable", "informational"]
        .iter()
        .any(|kind| result["kind"] == *kind)
        .then_some("none");
    result["level"]
        .as_str()
        .or(passed)
        .or_else(|| rule()?["defaultConfiguration"]["level"].as_str())
        .unwrap_or("warning")
}
