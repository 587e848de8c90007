//! What checks find: results for the signed record, and facts for the decision.

use std::collections::HashSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{CheckId, Voucher};

/// How many findings of one list are kept. The rest are only counted, so that a record stays small.
pub(super) const MAX_FINDINGS: usize = 20;

/// What a check concludes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The check has no objection.
    Pass,
    /// The skill must wait for a person.
    Hold,
    /// The check is not set up, does not apply, or gave no answer.
    NotRun,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pass => "pass",
            Self::Hold => "hold",
            Self::NotRun => "not run",
        })
    }
}

/// How much of a skill a check has read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// The bytes that the check read.
    pub read: u64,
    /// The bytes of all the skill's files.
    pub total: u64,
}

/// The result of one check, as it is signed and shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// Which check this is.
    #[serde(rename = "check")]
    pub id: CheckId,
    /// What the check concludes.
    pub verdict: Verdict,
    /// The reason for the verdict, in one line.
    pub why: String,
    /// The details, one to a line.
    pub findings: Vec<String>,
    /// How much the check read, or `None` if it is not about the files' content or is not set up.
    pub coverage: Option<Coverage>,
    /// The public index whose verdict this is, unless the home has run the check itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused: Option<Voucher>,
}

impl Check {
    /// Returns a result without findings or coverage.
    pub(super) fn new(id: CheckId, verdict: Verdict, why: impl Into<String>) -> Self {
        Self { id, verdict, why: why.into(), findings: Vec::new(), coverage: None, reused: None }
    }

    /// Returns whether the check was tried, and gave no verdict.
    pub fn has_failed(&self) -> bool {
        self.verdict == Verdict::NotRun && self.coverage.is_some()
    }

    /// Returns a hold if there are any `findings`, and otherwise a pass with the reason `if_clean`.
    pub(super) fn hold_if_any(
        id: CheckId,
        findings: Vec<String>,
        if_clean: impl Into<String>,
    ) -> Self {
        let findings = distinct(findings);
        if findings.is_empty() {
            return Self::new(id, Verdict::Pass, if_clean);
        }
        Self::new(id, Verdict::Hold, count(findings.len(), "finding")).with_findings(findings)
    }

    /// Appends a list of findings, without repeats and up to [`MAX_FINDINGS`].
    pub(super) fn with_findings(mut self, findings: Vec<String>) -> Self {
        let findings = distinct(findings);
        let left_out = findings.len().saturating_sub(MAX_FINDINGS);
        self.findings.extend(findings.into_iter().take(MAX_FINDINGS));
        if left_out > 0 {
            self.findings.push(format!("and {left_out} more"));
        }
        self
    }

    /// Records how much the check read. The `coverage` check holds the import if that is not all.
    pub(super) fn with_coverage(self, coverage: Coverage) -> Self {
        Self { coverage: Some(coverage), ..self }
    }
}

/// Something that a check has established, and that the decision or another check relies on.
///
/// Each fact speaks in the skill's favour, so that a check that did not run permits nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fact {
    /// The content profile was checked, and the skill passed.
    WithinProfile,
    /// The skill names no URL, repository or package.
    NoReferences,
    /// The licence is on the policy's list, and is also permissive.
    PermissiveLicence,
    /// The screen found no private key and no token.
    NoSecret,
}

/// What one or more checks have found.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    /// The results for the record.
    pub checks: Vec<Check>,
    facts: Vec<Fact>,
}

impl Outcome {
    /// Returns the outcome of a check that has one result.
    pub(super) fn of(check: Check) -> Self {
        Self { checks: vec![check], facts: Vec::new() }
    }

    /// Joins outcomes, in their order.
    pub(super) fn join(outcomes: Vec<Self>) -> Self {
        let mut joint = Self::default();
        for outcome in outcomes {
            joint.checks.extend(outcome.checks);
            joint.facts.extend(outcome.facts);
        }
        joint
    }

    /// Adds `fact`, if it `is_true`.
    pub(super) fn with_fact_if(mut self, fact: Fact, is_true: bool) -> Self {
        if is_true {
            self.facts.push(fact);
        }
        self
    }

    /// Returns whether a check has established `fact`.
    pub fn has(&self, fact: Fact) -> bool {
        self.facts.contains(&fact)
    }
}

/// Writes a number with its noun: `1 file`, `2 files`.
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn distinct(mut findings: Vec<String>) -> Vec<String> {
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.clone()));
    findings
}
