//! Suggestions from how often sessions have lately loaded each skill's current version.

use std::collections::{BTreeMap, HashMap};

use lockmount_skill::{Activation, Origin};

use super::{Edit, EntryEdit, SetEntry, Subject, Suggestion, SuggestionKind};
use crate::Time;
use crate::analysis::facts::{MenuItem, SessionFacts};
use crate::analysis::uses::uses_since;
use crate::analysis::{By, Facts, OfferedSkill, Settings, Thresholds, Use};

/// A harness stands out if another loads a skill more than this many times as often.
const HARNESS_FACTOR: f64 = 10.0;

/// What the suggestions that rest on sessions have to go by.
pub(super) struct RecentUse<'a> {
    pub facts: &'a Facts,
    entries: &'a [SetEntry],
    /// The indexes among `entries` of each skill's own.
    entries_by_origin: HashMap<&'a Origin, Vec<usize>>,
    pub settings: &'a Settings,
    pub thresholds: &'a Thresholds,
    /// When the period that counts begins.
    pub since: Time,
    /// The current version of each skill, which is the one that was offered last.
    pub skills: BTreeMap<Origin, OfferedSkill>,
}

impl<'a> RecentUse<'a> {
    pub fn new(
        facts: &'a Facts,
        entries: &'a [SetEntry],
        settings: &'a Settings,
        now: Time,
    ) -> Self {
        let thresholds = &settings.thresholds;
        let skills =
            facts.skills().into_iter().map(|skill| (skill.origin.clone(), skill)).collect();
        let since = now.days_before(thresholds.retire_days);
        let mut entries_by_origin = HashMap::<_, Vec<_>>::new();
        for (index, entry) in entries.iter().enumerate() {
            entries_by_origin.entry(&entry.origin).or_default().push(index);
        }
        Self { facts, entries, entries_by_origin, settings, thresholds, since, skills }
    }

    pub fn sessions(&self) -> impl Iterator<Item = &'a SessionFacts> {
        self.facts.since(self.since)
    }

    /// Returns the figures of the offers that `is_wanted`.
    pub fn uses(&self, is_wanted: &dyn Fn(&MenuItem) -> bool, by: &[By]) -> Vec<Use> {
        uses_since(self.facts, self.since, is_wanted, by, self.settings)
    }

    /// Returns the skill of a row that is grouped by skill.
    pub fn skill_of(&self, row: &Use) -> Option<&OfferedSkill> {
        self.skills.get(row.group.origin()?)
    }

    /// Returns an offer's skill, if the offer is of its current version.
    pub fn if_current(&self, item: &MenuItem) -> Option<&OfferedSkill> {
        self.skills.get(&item.origin).filter(|skill| skill.digest == item.digest)
    }

    fn uses_of_current_versions(&self, by: &[By]) -> Vec<Use> {
        self.uses(&|item| self.if_current(item).is_some(), by)
    }

    /// Lists a skill's entries, each with its index.
    pub fn entries_of(&self, origin: &Origin) -> impl Iterator<Item = (usize, &SetEntry)> {
        let indexes = self.entries_by_origin.get(origin).into_iter().flatten();
        indexes.map(|&index| (index, &self.entries[index]))
    }

    /// Returns what `edit_of` would do to each of a skill's entries, but for those with a trial.
    pub fn edits(
        &self,
        origin: &Origin,
        edit_of: impl Fn(Activation) -> Option<Edit>,
    ) -> Vec<EntryEdit> {
        let mut edits = Vec::new();
        for (index, entry) in self.entries_of(origin) {
            if !entry.is_tried {
                edits
                    .extend(edit_of(entry.activation).map(|edit| EntryEdit { entry: index, edit }));
            }
        }
        edits
    }
}

impl<'a> From<&'a OfferedSkill> for Subject<'a> {
    fn from(skill: &'a OfferedSkill) -> Self {
        Self { name: skill.skill.as_str(), origin: &skill.origin, basis: skill.digest.to_string() }
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Finds the skills that are often missed where they apply, often abandoned, or nearly always loaded.
pub(super) fn about_load_rates(recent: &RecentUse) -> Vec<Suggestion> {
    let mut all = Vec::new();
    for row in recent.uses_of_current_versions(&[By::Skill]) {
        let Some(skill) = recent.skill_of(&row) else { continue };
        all.extend(if_often_missed(skill, &row, recent.thresholds));
        // A skill that people keep stopping must not be given to every session.
        let if_abandoned = if_often_abandoned(skill, &row, recent.thresholds);
        all.extend(if_abandoned.or_else(|| if_always_loaded(skill, &row, recent)));
    }
    all
}

fn if_often_missed(skill: &OfferedSkill, row: &Use, thresholds: &Thresholds) -> Option<Suggestion> {
    let Use { in_scope, missed, .. } = *row;
    let is_often_missed = in_scope >= thresholds.least_sessions.max(1)
        && missed as f64 >= thresholds.missed_share * in_scope as f64;
    is_often_missed.then(|| {
        let evidence =
            format!("it was not loaded in {missed} of the {in_scope} sessions in its scope");
        let change = "say in its description when it applies, in the words that such tasks use";
        let suggestion =
            Subject::from(skill).suggest(SuggestionKind::Describe, "", evidence, change);
        Suggestion { weight: in_scope, ..suggestion }
    })
}

fn if_often_abandoned(
    skill: &OfferedSkill,
    row: &Use,
    thresholds: &Thresholds,
) -> Option<Suggestion> {
    let loads = row.abandonable;
    let abandoned = row.abandoned.filter(|abandoned| {
        loads >= thresholds.least_sessions
            && *abandoned as f64 >= thresholds.abandoned_share * loads as f64
    })?;
    let evidence = format!(
        "in {abandoned} of the {loads} sessions in which the model chose it, a person stopped the \
         turn within a minute, and the skill was not used again"
    );
    let change = "its description promises too much: say what it is for, and what it is not for";
    let suggestion =
        Subject::from(skill).suggest(SuggestionKind::Describe, "abandoned", evidence, change);
    Some(Suggestion { weight: loads, ..suggestion })
}

fn if_always_loaded(skill: &OfferedSkill, row: &Use, recent: &RecentUse) -> Option<Suggestion> {
    let thresholds = recent.thresholds;
    // The router sends a skill where it is likely to be loaded, and a preload would go everywhere.
    let sessions = row.choosable + row.withheld;
    let rate = row.load_rate? * (row.choosable as f64 / sessions as f64);
    if rate < thresholds.always_share || row.choosable < thresholds.least_sessions {
        return None;
    }
    let edits = recent.edits(&skill.origin, |activation| match activation {
        Activation::Auto => Some(Edit::Activation(Activation::Preload)),
        Activation::NameOnly | Activation::Manual | Activation::Preload | Activation::Off => None,
    });
    let evidence = format!("it was loaded in {} of {sessions} sessions", percent(rate));
    let change = "preload it, or move it into the standing instructions";
    let suggestion = Subject::from(skill).suggest(SuggestionKind::ChangeForm, "", evidence, change);
    Some(Suggestion { weight: row.choosable, edits, ..suggestion })
}

/// How often one harness loads one skill.
struct HarnessRate<'a> {
    harness: &'a str,
    rate: f64,
    sessions: u64,
}

impl HarnessRate<'_> {
    fn in_words(&self) -> String {
        format!("{} of {} sessions of {}", percent(self.rate), self.sessions, self.harness)
    }
}

/// Finds the harnesses that load a skill far less often than another harness does.
pub(super) fn about_harnesses(recent: &RecentUse) -> Vec<Suggestion> {
    let thresholds = recent.thresholds;
    let rows = recent.uses_of_current_versions(&[By::Skill, By::Harness]);
    let mut by_origin = BTreeMap::<&Origin, Vec<HarnessRate>>::new();
    // A rate among the sessions that the router picked cannot be compared with one among all.
    let is_comparable =
        |row: &&Use| row.choosable >= thresholds.least_sessions && row.withheld == 0;
    for row in rows.iter().filter(is_comparable) {
        if let Some(origin) = row.group.origin()
            && let Some(harness) = row.group.harness()
            && let Some(rate) = row.load_rate
        {
            let rate = HarnessRate { harness, rate, sessions: row.choosable };
            by_origin.entry(origin).or_default().push(rate);
        }
    }
    let mut all = Vec::new();
    for (origin, mut rates) in by_origin {
        rates.sort_by(|left, right| right.rate.total_cmp(&left.rate));
        let Some(skill) = recent.skills.get(origin) else { continue };
        let Some(best) = rates.first().filter(|best| best.rate >= thresholds.harness_share) else {
            continue;
        };
        for low in rates.iter().filter(|other| other.rate < best.rate / HARNESS_FACTOR) {
            let evidence =
                format!("it was loaded in {}, and in {}", best.in_words(), low.in_words());
            let change =
                "give that harness a variant, or another mode, in a set at the harness layer";
            let kind = SuggestionKind::HarnessVariant;
            let suggestion = Subject::from(skill).suggest(kind, low.harness, evidence, change);
            all.push(Suggestion { weight: low.sessions, ..suggestion });
        }
    }
    all
}
