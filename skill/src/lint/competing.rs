//! Warns of skills whose descriptions compete for a model's choice.

use super::{Finding, Linted, codes};
use crate::rank::Overlaps;

/// Warns of each skill that competes with an earlier one. A model never chooses a manual skill.
pub(super) fn find(skills: &[Linted]) -> Vec<Finding> {
    let listed: Vec<_> = skills.iter().filter(|skill| !skill.is_manual).collect();
    let overlaps = Overlaps::of(listed.iter().map(|skill| skill.description.as_str()));
    let mut findings = Vec::new();
    for (position, skill) in listed.iter().enumerate() {
        for earlier in overlaps.first(position, 0..position, 1) {
            let other = listed[earlier];
            let message =
                format!("a model can hardly tell it from `{}`, in {}", other.name, other.cost.file);
            findings.push(skill.warning(codes::COMPETING_DESCRIPTION, message));
        }
    }
    findings
}
