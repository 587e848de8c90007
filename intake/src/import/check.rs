//! What one check found.

use serde::{Deserialize, Serialize};

/// The rest are only counted, so that a record stays small.
const MAX_FINDINGS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Pass,
    Hold,
    NotRun,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Pass => "pass",
            Self::Hold => "hold",
            Self::NotRun => "not run",
        })
    }
}

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    pub read: u64,
    pub total: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub check: String,
    pub verdict: Verdict,
    pub why: String,
    pub findings: Vec<String>,
    /// None for one that is not about the files' content, or is not set up.
    pub coverage: Option<Coverage>,
}

impl Check {
    pub(super) fn new(check: &str, verdict: Verdict, why: impl Into<String>) -> Self {
        Self { check: check.into(), verdict, why: why.into(), findings: Vec::new(), coverage: None }
    }

    /// It holds if there are any `findings`, and otherwise passes as `clean`.
    pub(super) fn of(check: &str, findings: Vec<String>, clean: impl Into<String>) -> Self {
        let findings = distinct(findings);
        match findings.len() {
            0 => Self::new(check, Verdict::Pass, clean),
            found => Self::new(check, Verdict::Hold, count(found, "finding")).listing(findings),
        }
    }

    pub(super) fn listing(mut self, findings: Vec<String>) -> Self {
        let findings = distinct(findings);
        let more = findings.len().saturating_sub(MAX_FINDINGS);
        self.findings.extend(
            findings
                .into_iter()
                .take(MAX_FINDINGS)
                .chain((more > 0).then(|| format!("and {more} more"))),
        );
        self
    }

    pub(super) fn covering(self, read: u64, total: u64) -> Self {
        Self { coverage: Some(Coverage { read, total }), ..self }
    }
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn distinct(mut findings: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    findings.retain(|it| seen.insert(it.clone()));
    findings
}
