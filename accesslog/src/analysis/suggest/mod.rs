//! Proposes changes to skills and sets, each with its evidence.

mod from_files;
mod from_sets;
mod from_trials;
mod from_use;
mod merge;
mod retire;

use std::fmt;

use lockmount_skill::{Activation, Digest, Origin, SkillName, State};
use serde::Serialize;

use self::from_use::RecentUse;
use super::{Facts, Settings};
use crate::Time;

/// What a suggestion proposes. The kinds are in order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SuggestionKind {
    /// A set or its trial names a revoked version.
    Security,
    /// The version in a trial does harm.
    StopTrial,
    /// A script often fails.
    FixScript,
    /// A skill's text names a file that the skill does not have.
    FixReference,
    /// A skill is not loaded any more, or a trial shows that it does not help.
    Retire,
    /// A skill is often not loaded where it applies, or is often loaded and then abandoned.
    Describe,
    /// A skill is nearly always loaded.
    ChangeForm,
    /// Two skills are nearly always loaded together.
    Merge,
    /// A skill's files are read in separate groups.
    Split,
    /// A skill's text is long.
    Shorten,
    /// One harness loads a skill far less often than another.
    HarnessVariant,
    /// A set pins a version that is behind the latest allowed one.
    Upgrade,
    /// A gap: sessions asked for a skill that they did not have.
    Missing,
    /// A gap: the sessions with some label go badly, and no skill helps them.
    Friction,
}

impl fmt::Display for SuggestionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A proposed change, or a gap.
#[derive(Clone, Debug, Serialize)]
pub struct Suggestion {
    /// An id that stays the same for as long as this is the same suggestion.
    pub id: String,
    /// What it proposes.
    pub kind: SuggestionKind,
    /// A skill's name, a name that was asked for, or for friction a label as `KEY=VALUE`.
    pub subject: String,
    /// The skill's origin. A gap has none.
    pub origin: Option<Origin>,
    /// Why, in words.
    pub evidence: String,
    /// What to do, in words.
    pub change: String,
    /// How many sessions or runs it rests on.
    pub weight: u64,
    /// What it is about, such as a version's digest. A dismissal ends when this changes.
    #[serde(skip)]
    pub(crate) basis: String,
    /// The changes to sets that would carry it out.
    #[serde(skip)]
    pub edits: Vec<EntryEdit>,
}

/// A change to one entry of a set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntryEdit {
    /// The entry's index among those that [`suggest`] was given.
    pub entry: usize,
    /// The change.
    pub edit: Edit,
}

/// What can be done to an entry of a set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Replace its pin with this one.
    Pin(String),
    /// Give it this activation.
    Activation(Activation),
    /// Take it out of the set.
    Remove,
}

/// The version of a skill that sessions get now, with what its text shows.
#[derive(Clone, Debug)]
pub struct ServedSkill {
    /// The skill's name.
    pub skill: SkillName,
    /// Its origin.
    pub origin: Origin,
    /// The version's digest.
    pub digest: Digest,
    /// How many lines its body has.
    pub lines: usize,
    /// The paths within the skill that its text names, and that it does not have.
    pub broken_links: Vec<String>,
}

/// An entry of a set, with what the store says of its versions.
#[derive(Clone, Debug)]
pub struct SetEntry {
    /// The name of the set.
    pub set: String,
    /// The skill's name.
    pub skill: SkillName,
    /// The skill's origin.
    pub origin: Origin,
    /// The entry's activation.
    pub activation: Activation,
    /// The entry's pin, as it is written.
    pub pin: Option<String>,
    /// The state of the version that the entry gives.
    pub state: State,
    /// Whether the entry has a trial, which a change to it would spoil.
    pub is_tried: bool,
    /// The version that its trial offers instead, if the trial names one.
    pub tried: Option<TriedVersion>,
    /// A pin of the latest allowed version, if the entry's version is behind that or is not
    /// allowed.
    pub better: Option<String>,
}

/// The version that a trial offers in place of the usual one.
#[derive(Clone, Debug)]
pub struct TriedVersion {
    /// Its pin, as the trial has it.
    pub pin: String,
    /// Its state.
    pub state: State,
}

/// The skill that a suggestion is about.
struct Subject<'a> {
    name: &'a str,
    origin: &'a Origin,
    /// What becomes [`Suggestion::basis`].
    basis: String,
}

impl Subject<'_> {
    /// Returns a suggestion about this skill. `topic` tells it from others of its kind.
    fn suggest(
        &self,
        kind: SuggestionKind,
        topic: &str,
        evidence: String,
        change: impl Into<String>,
    ) -> Suggestion {
        let topic = format!("{}\0{topic}", self.origin);
        Suggestion {
            origin: Some(self.origin.clone()),
            basis: self.basis.clone(),
            ..Suggestion::new(kind, self.name, &topic, evidence, change)
        }
    }
}

impl Suggestion {
    /// Returns a suggestion with no weight. `topic` tells it from others of its kind and subject.
    ///
    /// Dismissals are stored by id, so the way in which the id is made must not change.
    pub(super) fn new(
        kind: SuggestionKind,
        subject: &str,
        topic: &str,
        evidence: String,
        change: impl Into<String>,
    ) -> Self {
        let hash = Digest::of(format!("{subject}\0{topic}").as_bytes());
        Self {
            id: format!("{kind}-{}", hex::encode(&hash.as_bytes()[..4])),
            kind,
            subject: subject.into(),
            origin: None,
            evidence,
            change: change.into(),
            weight: 0,
            basis: String::new(),
            edits: Vec::new(),
        }
    }
}

/// Lists the suggestions, the most urgent kind first.
pub fn suggest(
    facts: &Facts,
    served: &[ServedSkill],
    entries: &[SetEntry],
    settings: &Settings,
    now: Time,
) -> Vec<Suggestion> {
    let recent = RecentUse::new(facts, entries, settings, now);
    let mut all = from_sets::about_entries(entries);
    all.extend(served.iter().flat_map(|skill| from_sets::about_text(skill, &settings.thresholds)));
    all.extend(from_trials::harmful_versions(&recent, now));
    all.extend(retire::retirements(&recent));
    all.extend(from_use::about_load_rates(&recent));
    all.extend(from_use::about_harnesses(&recent));
    all.extend(merge::merges(&recent));
    all.extend(from_files::failing_scripts(&recent));
    all.extend(from_files::splits(&recent));
    all.sort_by(|left, right| {
        (left.kind, &left.subject, &left.id).cmp(&(right.kind, &right.subject, &right.id))
    });
    all.dedup_by(|later, earlier| later.id == earlier.id);
    all
}
