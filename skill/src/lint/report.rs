//! The results of linting several skills.

use super::{Finding, Rules, Severity, competing};
use crate::SkillName;

/// What is kept of a skill once it has been checked, to compare it with others.
#[derive(Clone, Debug)]
pub struct Linted {
    /// The name that the skill is served under.
    pub name: SkillName,
    /// Its description.
    pub description: String,
    /// Whether its own frontmatter keeps it from the model.
    pub is_manual: bool,
    /// The size of the text after its frontmatter.
    pub(super) body_bytes: usize,
    /// The note on what it costs in tokens, at the line of its description.
    pub cost: Finding,
}

impl Linted {
    /// Makes a warning at the line of the skill's description.
    pub fn warning(&self, code: &'static str, message: String) -> Finding {
        Finding { code, severity: Severity::Warning, message, ..self.cost.clone() }
    }
}

/// The skills that were linted, and all findings.
#[derive(Debug, Default)]
pub struct Report {
    /// The skills that could be read.
    pub skills: Vec<Linted>,
    /// The findings, with each skill's cost among them.
    pub findings: Vec<Finding>,
}

impl Report {
    /// Adds what [`check`](super::check()) returned for one skill.
    pub fn add(&mut self, skill: Linted, findings: Vec<Finding>) {
        self.findings.extend(findings);
        self.findings.push(skill.cost.clone());
        self.skills.push(skill);
    }

    /// Adds the findings that concern several skills together. Call it once all have been added.
    pub fn compare_skills(&mut self, rules: Rules) {
        self.findings.extend(competing::find(&self.skills));
        if let Some(harness) = rules.harness {
            self.findings.extend(harness.check_totals(&self.skills));
        }
    }
}
