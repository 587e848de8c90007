//! Finds the skills that a model could hardly tell from a changed one.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use lockmount_skill::lint::{Finding, Severity};
use lockmount_skill::rank::Overlaps;
use lockmount_skill::{Note, SKILL_FILE};

use super::entries::Names;
use super::report::Reported;
use super::sets::SetFile;
use super::skills::{Changed, Skill, Skills};
use super::trees::Side;
use crate::text::some_of;

/// The code of a collision, which is lint's.
pub(super) const CODE: &str = "competing-description";

/// How many of a skill's rivals are looked at, and how many of those are reported.
const MAX_CONSIDERED: usize = 200;
const MAX_REPORTED: usize = 3;

/// The descriptions of all the repository's skills, and the sets that have each.
pub(super) struct Collisions<'a> {
    listed: Vec<&'a Skill>,
    positions: HashMap<&'a Path, usize>,
    overlaps: Overlaps,
    sets: HashMap<&'a Path, BTreeSet<&'a str>>,
    /// Each skill of the base, by the folder that it has now.
    earlier: HashMap<&'a Path, &'a Skill>,
}

impl<'a> Collisions<'a> {
    /// Indexes the skills of the working tree.
    pub fn new(skills: &'a Skills, files: &'a [SetFile], names: &'a Names) -> Self {
        let all = skills.now.iter().map(|skill| &**skill);
        let listed: Vec<_> = all.filter(|skill| skill.listed_description().is_some()).collect();
        let mut sets = HashMap::<_, BTreeSet<_>>::new();
        for file in files {
            let Some(set) = file.set(Side::Now) else { continue };
            for skill in file.family(Side::Now).flat_map(|member| names.offered_by(member)) {
                sets.entry(skill.folder.as_path()).or_default().insert(set.name.as_str());
            }
        }
        let mut earlier: HashMap<_, _> =
            skills.base.iter().map(|skill| (skill.folder.as_path(), &**skill)).collect();
        for changed in &skills.changed {
            earlier
                .extend(changed.base.as_ref().map(|base| (&*changed.latest.folder, &*base.skill)));
        }
        Self {
            positions: listed.iter().map(|skill| skill.folder.as_path()).zip(0..).collect(),
            overlaps: Overlaps::of(listed.iter().filter_map(|skill| skill.listed_description())),
            listed,
            sets,
            earlier,
        }
    }

    /// Reports a changed skill's rivals, and first those that share a set with it.
    pub fn of(&self, changed: &Changed) -> Vec<Reported> {
        let skill = &changed.latest;
        let position = self.positions.get(&*skill.folder).filter(|_| changed.now.is_some());
        let (Some(&position), Some(fields)) = (position, &skill.fields) else { return Vec::new() };
        let others = self.overlaps.first(position, 0..self.listed.len(), MAX_CONSIDERED);
        let mut rivals = Vec::new();
        for other in others.into_iter().filter(|other| *other != position) {
            let rival = self.listed[other];
            rivals.push((rival, self.shared_sets(skill, rival)));
        }
        rivals.sort_by_key(|(_, shared)| shared.is_empty());
        rivals.truncate(MAX_REPORTED);
        let report = |(rival, shared): (&Skill, Vec<&str>)| {
            let place = match shared.as_slice() {
                [] => format!("in {}, though no set has both", rival.folder.display()),
                [set] => format!("which is in set {set} with it"),
                sets => format!("which is in the sets {} with it", some_of(sets)),
            };
            let note = Note {
                path: skill.folder.join(SKILL_FILE),
                line: Some(fields.line("description")),
                message: format!("a model can hardly tell it from `{}`, {place}", rival.name),
            };
            let finding = Finding::of_note(CODE, Severity::Warning, note);
            let finding = Finding { skill: Some(fields.name.clone()), ..finding };
            if self.collided_before(skill, rival) {
                Reported::inherited(finding)
            } else {
                Reported::new(finding)
            }
        };
        rivals.into_iter().map(report).collect()
    }

    fn shared_sets(&self, skill: &Skill, rival: &Skill) -> Vec<&'a str> {
        match (self.sets.get(&*skill.folder), self.sets.get(&*rival.folder)) {
            (Some(own), Some(others)) => own.intersection(others).copied().collect(),
            _ => Vec::new(),
        }
    }

    fn collided_before(&self, skill: &Skill, rival: &Skill) -> bool {
        let earlier = |now: &Skill| self.earlier.get(&*now.folder)?.listed_description();
        let (Some(own), Some(other)) = (earlier(skill), earlier(rival)) else { return false };
        !Overlaps::of([own, other]).first(0, 1..2, 1).is_empty()
    }
}
