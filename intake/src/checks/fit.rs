//! Compares a skill with those that the target sets already have, and with the others of its
//! import.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use lockmount_skill::rank::Overlaps;
use lockmount_skill::{Origin, look};

use super::result::{MAX_FINDINGS, count};
use super::{Check, CheckId, Neighbour, Outcome, Subject, Verdict};
use crate::Result;
use crate::fetch::FetchedSkill;

/// How many clashes with other skills of the same import are named.
const MAX_NOTES: usize = 3;

/// All skills that an import's skills are compared with, indexed once for the whole import.
pub(crate) struct Rivals {
    /// The skills of the target sets, and then those of the import.
    skills: Vec<Rival>,
    /// How many of them are from the target sets.
    neighbours: usize,
    /// Their positions, by what their names look like.
    by_look: HashMap<String, Vec<usize>>,
    /// Their positions, by their origins.
    by_origin: HashMap<Origin, Vec<usize>>,
    descriptions: Overlaps,
}

struct Rival {
    /// What the skill's name looks like.
    look: String,
    origin: Origin,
    /// How a finding names the skill.
    title: String,
}

impl Rivals {
    /// Indexes the `neighbours`, and the skills that are `imported` together.
    pub fn new(neighbours: &[Neighbour], imported: &[&FetchedSkill]) -> Self {
        let mut skills = Vec::new();
        let mut descriptions = Vec::new();
        for Neighbour { set, name, origin, description } in neighbours {
            let title = format!("{name} in set {set}, from {origin}");
            skills.push(Rival { look: look(name), origin: origin.clone(), title });
            descriptions.push(description.as_str());
        }
        for FetchedSkill { bundle, origin, .. } in imported {
            let name = bundle.fields.name.as_str();
            let title = format!("{name} in this import, from {origin}");
            skills.push(Rival { look: look(name), origin: origin.clone(), title });
            descriptions.push(&bundle.fields.description);
        }
        let mut by_look = HashMap::<_, Vec<_>>::new();
        let mut by_origin = HashMap::<_, Vec<_>>::new();
        for (position, skill) in skills.iter().enumerate() {
            by_look.entry(skill.look.clone()).or_default().push(position);
            by_origin.entry(skill.origin.clone()).or_default().push(position);
        }
        let descriptions = Overlaps::of(descriptions);
        Self { skills, neighbours: neighbours.len(), by_look, by_origin, descriptions }
    }

    /// Describes the first `limit` clashes of the skill at `position` with those in `among`.
    /// Another version of the same skill is no clash.
    fn clashes(&self, position: usize, among: Range<usize>, limit: usize) -> Vec<String> {
        let own = &self.skills[position];
        let wanted = limit + self.by_origin[&own.origin].len();
        let namesakes = &self.by_look[&own.look];
        let namesakes = &namesakes[namesakes.partition_point(|other| *other < among.start)..];
        let mut found: BTreeSet<_> =
            namesakes.iter().copied().take(wanted).filter(|other| among.contains(other)).collect();
        found.extend(self.descriptions.first(position, among, wanted));
        let describe = |other: &Rival| {
            if other.look == own.look {
                format!("its name collides with {}", other.title)
            } else {
                format!("its description overlaps that of {}", other.title)
            }
        };
        let found = found.into_iter().map(|other| &self.skills[other]);
        found.filter(|other| other.origin != own.origin).take(limit).map(describe).collect()
    }
}

/// Holds a skill whose name or description clashes with a neighbour's, and states its cost in
/// tokens. A clash within the import is only noted, since no set need have both skills.
pub(super) fn check(Subject { rivals, position, version, .. }: &Subject) -> Result<Outcome> {
    let position = rivals.neighbours + position;
    let mut clashes = rivals.clashes(position, 0..rivals.neighbours, MAX_FINDINGS + 1);
    let mut check = if rivals.neighbours == 0 {
        Check::new(CheckId::Fit, Verdict::NotRun, "no target set has a skill")
    } else if clashes.len() > MAX_FINDINGS {
        clashes.truncate(MAX_FINDINGS);
        let why = format!("over {MAX_FINDINGS} findings");
        Check::new(CheckId::Fit, Verdict::Hold, why).with_findings(clashes)
    } else {
        let skills = count(rivals.neighbours, "skill");
        let if_clean = format!("no clash with the {skills} of the target sets");
        Check::hold_if_any(CheckId::Fit, clashes, if_clean)
    };
    let content = &version.content;
    check.why += &format!(
        "; it adds about {} tokens to a session, and {} a load",
        content.catalog_tokens, content.body_tokens
    );
    let within_import = rivals.clashes(position, rivals.neighbours..rivals.skills.len(), MAX_NOTES);
    let notes = within_import.into_iter().map(|clash| format!("note: {clash}")).collect();
    Ok(Outcome::of(check.with_findings(notes)))
}
