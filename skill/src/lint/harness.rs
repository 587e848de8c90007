//! Checks for what one harness would skip or misread.

use serde::Deserialize;

use super::linter::Linter;
use super::{Finding, Linted, codes};
use crate::{MANUAL_FIELD, SKILL_FILE};

/// The limits past which a harness skips a skill, as its profile gives them. `None` is no limit.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The most skills.
    pub skills: Option<usize>,
    /// The most bytes in one skill's body, which is the text after its frontmatter.
    pub body: Option<usize>,
    /// The most bytes in the bodies of all skills together.
    pub bodies: Option<usize>,
    /// The most files that a skill may have besides `SKILL.md`.
    pub files: Option<usize>,
    /// The most bytes in one of those files.
    pub file: Option<usize>,
    /// The most bytes in those files together.
    pub all_files: Option<usize>,
}

/// What lint needs to know about a harness.
#[derive(Clone, Copy)]
pub struct Harness<'a> {
    /// The id of its profile, by which messages name it.
    pub id: &'a str,
    /// Its limits.
    pub limits: &'a Limits,
    /// Whether it misreads frontmatter that is not [regular](crate::Frontmatter::is_regular).
    pub is_strict: bool,
    /// Whether it lists a `SKILL.md` inside a skill as another skill.
    pub lists_nested: bool,
    /// Whether it obeys [`MANUAL_FIELD`].
    pub reads_manual_field: bool,
}

impl Harness<'_> {
    /// Warns of each skill that comes after the harness has reached a limit on all skills together.
    pub(super) fn check_totals(&self, skills: &[Linted]) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut bytes = 0;
        for (skill, count) in skills.iter().zip(1..) {
            bytes += skill.body_bytes;
            let limit = if let Some(max) = exceeded(self.limits.skills, count) {
                format!("{max} skills")
            } else if let Some(max) = exceeded(self.limits.bodies, bytes) {
                format!("{max} bytes of text")
            } else {
                continue;
            };
            let message = format!("{} takes {limit} in all, and this one is past that", self.id);
            findings.push(skill.warning(codes::HARNESS_SKIPS, message));
        }
        findings
    }
}

impl Linter<'_> {
    /// Checks the skill against the harness in the rules, if there is one. `nested` are the folders
    /// of the skills inside this one.
    pub(super) fn check_against_harness(&mut self, nested: &[&str]) {
        let Some(harness) = self.rules.harness else { return };
        let id = harness.id;
        let fields = &self.bundle.fields;
        if harness.is_strict && !fields.is_regular {
            let message = format!(
                "{id} may skip or misread this frontmatter, unless lockmount serves it; save it as \
                 plain YAML in UTF-8, with LF and no byte-order mark"
            );
            self.warn(codes::HARNESS_SKIPS, 1, message);
        }
        if fields.is_manual() && !harness.reads_manual_field {
            let message = format!("{id} lists the skill to its model in spite of this");
            self.warn(codes::HARNESS_IGNORES, fields.line(MANUAL_FIELD), message);
        }
        if harness.lists_nested {
            for folder in nested {
                let message = format!(
                    "{id} lists {folder}{SKILL_FILE} as another skill, unless lockmount serves it"
                );
                self.warn(codes::HARNESS_LISTS_NESTED, 1, message);
            }
        }
        self.check_sizes(harness);
    }

    fn check_sizes(&mut self, Harness { id, limits, .. }: Harness) {
        let others = self.bundle.files.iter().filter(|file| file.path.as_str() != SKILL_FILE);
        let sizes: Vec<usize> = others.map(|file| file.bytes.len()).collect();
        for (limit, found, unit) in [
            (limits.body, self.bundle.fields.body.len(), "bytes of text"),
            (limits.files, sizes.len(), "other files"),
            (limits.file, sizes.iter().copied().max().unwrap_or(0), "bytes in one file"),
            (limits.all_files, sizes.iter().sum(), "bytes of other files"),
        ] {
            if let Some(max) = exceeded(limit, found) {
                let message = format!("it has {found} {unit}, and {id} takes {max}");
                self.warn(codes::HARNESS_SKIPS, 1, message);
            }
        }
    }
}

/// Returns the limit, if there is one and `found` is over it.
fn exceeded(limit: Option<usize>, found: usize) -> Option<usize> {
    limit.filter(|limit| found > *limit)
}
