//! What a profile means to lint.

use lockmount_lockfile::Manual;
use lockmount_lockfile::catalog::{self, Cut, Item};
use lockmount_skill::Activation;
use lockmount_skill::lint::{Finding, Harness, Linted};

use super::Profile;

impl Profile {
    fn reads_manual_field(&self) -> bool {
        matches!(self.serving.manual, Some(Manual::Frontmatter))
    }

    pub fn for_lint(&self) -> Harness<'_> {
        Harness {
            id: &self.id,
            limits: &self.limits,
            is_strict: self.serving.mend,
            lists_nested: self.serving.unlist_nested,
            reads_manual_field: self.reads_manual_field(),
        }
    }

    /// What its catalog would lose, if it had just these skills.
    pub fn cuts(&self, skills: &[Linted]) -> Vec<Finding> {
        let mut skills = Vec::from_iter(skills);
        skills.sort_by_key(|skill| &skill.name);
        let items = Vec::from_iter(skills.iter().map(|skill| Item {
            name: skill.name.as_str(),
            description: &skill.description,
            activation: if skill.is_manual && self.reads_manual_field() {
                Activation::Manual
            } else {
                Activation::Auto
            },
            folder: "",
            in_extra_folder: false,
        }));
        let (id, rules) = (&self.id, &self.catalog);
        let finding = |(skill, entry): (&&Linted, catalog::Entry)| {
            Some(match entry.cut? {
                Cut::Shortened => skill.warning(
                    "harness-cuts",
                    format!("{id} cuts the description at {} characters", rules.most_description?),
                ),
                Cut::NameOnly => skill.warning(
                    "harness-cuts",
                    format!("past {} characters of catalog, {id} lists only names", rules.budget?),
                ),
                Cut::Dropped => skill.warning(
                    "harness-skips",
                    format!(
                        "past {} characters of catalog, {id} lists no more skills",
                        rules.budget?
                    ),
                ),
            })
        };
        skills.iter().zip(catalog::list(rules, &items)).filter_map(finding).collect()
    }
}
