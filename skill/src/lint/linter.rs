//! Collects the findings in one file. The checks are methods of [`Linter`], in the modules beside
//! this one.

use super::{Finding, Rules, Severity};
use crate::text::{Text, excerpt};
use crate::{Bundle, SKILL_FILE};

/// The most findings of one code in one file. A generated file could have a million.
const MAX_FINDINGS_PER_CODE: usize = 20;

/// How much of its line a finding quotes.
const MAX_SNIPPET_CHARS: usize = 160;

/// One text file of a skill, and what has been found in it so far.
pub(super) struct Linter<'a> {
    pub(super) bundle: &'a Bundle,
    pub(super) rules: Rules<'a>,
    pub(super) file: &'a Text<'a>,
    findings: Vec<Finding>,
}

impl<'a> Linter<'a> {
    pub(super) fn new(bundle: &'a Bundle, rules: Rules<'a>, file: &'a Text<'a>) -> Self {
        Self { bundle, rules, file, findings: Vec::new() }
    }

    /// Makes a finding at `line` of the file, without recording it.
    pub(super) fn finding(
        &self,
        severity: Severity,
        code: &'static str,
        line: usize,
        message: String,
    ) -> Finding {
        Finding {
            code,
            severity,
            skill: Some(self.bundle.fields.name.clone()),
            file: self.bundle.shown.join(self.file.path).display().to_string(),
            line,
            message,
            snippet: excerpt(self.file.line(line), MAX_SNIPPET_CHARS),
        }
    }

    /// Records a finding, unless it is a repeat or the file has enough of its code.
    pub(super) fn add(
        &mut self,
        severity: Severity,
        code: &'static str,
        line: usize,
        message: impl Into<String>,
    ) {
        let message = message.into();
        let same_code = || self.findings.iter().filter(|finding| finding.code == code);
        let is_repeat =
            same_code().any(|finding| finding.line == line && finding.message == message);
        if !is_repeat && same_code().count() < MAX_FINDINGS_PER_CODE {
            self.findings.push(self.finding(severity, code, line, message));
        }
    }

    pub(super) fn warn(&mut self, code: &'static str, line: usize, message: impl Into<String>) {
        self.add(Severity::Warning, code, line, message);
    }

    /// Returns whether the file is the skill's own `SKILL.md`.
    pub(super) fn is_skill_file(&self) -> bool {
        self.file.path == SKILL_FILE
    }

    /// Returns the byte offset at which the text after any frontmatter starts.
    pub(super) fn body_start(&self) -> usize {
        if self.is_skill_file() { self.file.text.len() - self.bundle.fields.body.len() } else { 0 }
    }

    pub(super) fn into_findings(self) -> Vec<Finding> {
        self.findings
    }
}
