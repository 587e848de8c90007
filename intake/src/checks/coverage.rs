//! Makes sure that no byte of a skill has escaped the checks of its content.

use super::{Check, CheckId, Coverage, Outcome, Subject};
use crate::Result;

/// Holds a skill if a file is unread, or if any of the `others` read less than all of it.
pub(super) fn check(subject: &Subject, others: &Outcome) -> Result<Outcome> {
    let mut readers = Vec::new();
    let mut findings = Vec::new();
    for Check { id, coverage, .. } in &others.checks {
        let Some(Coverage { read, total }) = coverage else { continue };
        readers.push(id.to_string());
        if read < total {
            findings.push(format!("{id} read {read} of {total} bytes"));
        }
    }
    for file in &subject.texts.unread {
        findings.push(format!("{}: it is not text, or is past the limit of bytes", file.path));
    }
    let total = subject.skill.bundle.bytes();
    let if_clean = format!("all {total} bytes went through {}", readers.join(", "));
    Ok(Outcome::of(Check::hold_if_any(CheckId::Coverage, findings, if_clean)))
}
