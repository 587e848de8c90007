//! Asks the operator's reviewer, a program that exits with 0 to accept a skill and 1 to object.

use lockmount_sandbox::Isolation;
use lockmount_skill::text::excerpt;

use super::workspace::Workspace;
use super::{Check, CheckId, Coverage, Outcome, Subject, Verdict};
use crate::Result;
use crate::policy::Program;

const MAX_REMARK_CHARS: usize = 400;

/// Holds a skill that the reviewer objects to. Each line that the reviewer prints is a finding.
pub(super) fn check(subject: &Subject) -> Result<Outcome> {
    let Some(program) = &subject.policy.reviewer else {
        let why = "none is configured";
        return Ok(Outcome::of(Check::new(CheckId::Reviewer, Verdict::NotRun, why)));
    };
    let workspace = Workspace::new(subject)?;
    let check = review(subject, &workspace, program)
        .unwrap_or_else(|why| workspace.no_verdict(CheckId::Reviewer, why));
    Ok(Outcome::of(check))
}

/// Runs the reviewer. An error says why it gave no verdict.
fn review(subject: &Subject, workspace: &Workspace, program: &Program) -> Result<Check, String> {
    // The reviewer reads a stranger's text, and may be a model that obeys it.
    let isolation =
        Isolation { read_only: vec![workspace.path("in")], hidden: vec![subject.home.into()] };
    let code = workspace.run(program, Some(isolation))?;
    let remarks: Vec<_> = workspace
        .read("out")
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| excerpt(line, MAX_REMARK_CHARS))
        .collect();
    let id = CheckId::Reviewer;
    let check = match code {
        0 => Check::new(id, Verdict::Pass, "it has no objection"),
        1 if remarks.is_empty() => {
            Check::new(id, Verdict::Hold, workspace.describe_failure("gave no reason", code))
        }
        1 => Check::new(id, Verdict::Hold, "it objects"),
        _ => return Err(workspace.describe_failure("gave no verdict", code)),
    };
    let total = subject.skill.bundle.bytes();
    Ok(check.with_findings(remarks).with_coverage(Coverage { read: total, total }))
}
