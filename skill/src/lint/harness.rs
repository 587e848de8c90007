//! What one harness would skip or cut.

use serde::Deserialize;

use super::{Finding, Linted, Linter};
use crate::{MANUAL_FIELD, SKILL_FILE};

/// Past these a harness takes no skill. A profile embeds them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub skills: Option<usize>,
    /// In bytes: of one skill's text, and of all.
    pub body: Option<usize>,
    pub bodies: Option<usize>,
    /// A skill's other files: how many, and the bytes of one and of all.
    pub files: Option<usize>,
    pub file: Option<usize>,
    pub all_files: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Harness<'a> {
    pub id: &'a str,
    pub limits: &'a Limits,
    /// Whether it misreads frontmatter that is not regular.
    pub is_strict: bool,
    pub lists_nested: bool,
    pub reads_manual_field: bool,
}

fn is_over(limit: Option<usize>, found: usize) -> Option<usize> {
    limit.filter(|limit| found > *limit)
}

impl Harness<'_> {
    pub(super) fn beyond_totals(&self, skills: &[Linted]) -> Vec<Finding> {
        let mut bytes = 0;
        let beyond = |(skill, count): (&Linted, usize)| {
            bytes += skill.body_bytes;
            let by_count = is_over(self.limits.skills, count).map(|most| format!("{most} skills"));
            let limit =
                by_count
                    .or(is_over(self.limits.bodies, bytes)
                        .map(|most| format!("{most} bytes of text")))?;
            Some(skill.warning(
                "harness-skips",
                format!("{} takes {limit} in all, and this one is past that", self.id),
            ))
        };
        skills.iter().zip(1..).filter_map(beyond).collect()
    }
}

impl Linter<'_> {
    pub(super) fn harness(&mut self, nested: &[&str]) {
        let Some(Harness { id, limits, is_strict, lists_nested, reads_manual_field }) =
            self.rules.harness
        else {
            return;
        };
        let fields = &self.bundle.fields;
        if is_strict && !fields.is_regular {
            let message = format!(
                "{id} may skip or misread this frontmatter, unless lockmount serves it; save it as plain YAML in UTF-8, with LF and no byte-order mark"
            );
            self.warn("harness-skips", 1, message);
        }
        if fields.is_manual() && !reads_manual_field {
            self.warn(
                "harness-ignores",
                fields.line(MANUAL_FIELD),
                format!("{id} lists the skill to its model in spite of this"),
            );
        }
        for folder in nested.iter().filter(|_| lists_nested) {
            self.warn(
                "harness-lists-nested",
                1,
                format!(
                    "{id} lists {folder}{SKILL_FILE} as another skill, unless lockmount serves it"
                ),
            );
        }
        let others = self
            .bundle
            .files
            .iter()
            .filter(|it| it.path.as_str() != SKILL_FILE)
            .map(|it| it.bytes.len());
        for (limit, found, what) in [
            (limits.body, fields.body.len(), "bytes of text"),
            (limits.files, others.clone().count(), "other files"),
            (limits.file, others.clone().max().unwrap_or(0), "bytes in one file"),
            (limits.all_files, others.sum(), "bytes of other files"),
        ] {
            if let Some(most) = is_over(limit, found) {
                self.warn(
                    "harness-skips",
                    1,
                    format!("it has {found} {what}, and {id} takes {most}"),
                );
            }
        }
    }
}
