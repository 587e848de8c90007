//! Runs the scanners that the policy names. Each reports in SARIF, and has a result of its own.

mod sarif;

use lockmount_sandbox::Watch;
use lockmount_skill::Bundle;

use self::sarif::SarifLog;
use super::program::Target;
use super::result::count;
use super::{Check, CheckId, Coverage, Outcome, Subject, Verdict, program};
use crate::Result;
use crate::policy::Program;

/// Holds a skill in which any scanner reports an error or a warning.
pub(super) fn check(subject: &Subject) -> Result<Outcome> {
    if subject.policy.scanners.is_empty() {
        let why = "none is configured";
        return Ok(Outcome::of(Check::new(CheckId::Scanners, Verdict::NotRun, why)));
    }
    let mut outcomes = Vec::new();
    for (name, program) in &subject.policy.scanners {
        let id = CheckId::Scanner(name.clone());
        if let Some(reused) = subject.vouched.and_then(|vouched| vouched.check(&id)) {
            outcomes.push(Outcome::of(reused));
            continue;
        }
        outcomes.push(Outcome::of(match scan(&Target::of(subject), program) {
            Ok(log) => result_from(id, &log, &subject.skill.bundle),
            Err(why) => program::no_verdict(subject, id, why),
        }));
    }
    Ok(Outcome::join(outcomes))
}

/// Runs a scanner, and describes each of its errors and warnings.
pub(super) fn serious_results(target: &Target, program: &Program) -> Result<Vec<String>, String> {
    let results = scan(target, program)?.results.into_iter();
    Ok(results.filter(|result| result.is_serious).map(|result| result.description).collect())
}

/// Runs a scanner. An error says why there is no log of a finished scan.
fn scan(target: &Target, program: &Program) -> Result<SarifLog, String> {
    let hosts = &target.policy.scanner_hosts;
    let watch = (!hosts.is_empty()).then(|| Watch::by_operator(hosts.clone()));
    let finished = program::run(target, program, watch)?;
    let text = finished.sarif.as_ref().unwrap_or(&finished.out);
    SarifLog::parse(text, &program::skill_folder(target))
        // A scanner may exit with an error because of its results, but not without any.
        .filter(|log| finished.code == 0 || !log.results.is_empty())
        .ok_or_else(|| finished.describe_failure("wrote no SARIF of a finished scan"))
}

fn result_from(id: CheckId, log: &SarifLog, bundle: &Bundle) -> Check {
    let serious = log.results.iter().filter(|result| result.is_serious);
    let findings: Vec<_> = serious.map(|result| result.description.clone()).collect();
    let notes = count(log.results.len() - findings.len(), "note");
    let scanned = bundle.files.iter().filter(|file| log.has_scanned(file.path.as_str()));
    let read = scanned.map(|file| file.bytes.len() as u64).sum();
    Check::hold_if_any(id, findings, format!("no error or warning, and {notes}"))
        .with_coverage(Coverage { read, total: bundle.bytes() })
}
