//! What to change, each with its evidence.

mod from_sets;
mod from_use;

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{Facts, Settings};
use crate::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Security,
    FixScript,
    FixReference,
    Retire,
    Describe,
    ChangeForm,
    Merge,
    Split,
    Shorten,
    HarnessVariant,
    Upgrade,
    /// The two kinds of gap.
    Missing,
    Friction,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Suggestion {
    /// The same for as long as it is the same suggestion.
    pub id: String,
    pub kind: Kind,
    /// A skill's name, or for friction a label.
    pub subject: String,
    pub origin: Option<String>,
    pub evidence: String,
    pub change: String,
    /// How many sessions or runs it rests on.
    pub weight: u64,
    /// Whatever, if it changed, would make this news again.
    #[serde(skip)]
    pub(crate) basis: String,
    /// Changes to sets, each with the index of its [`Listing`].
    #[serde(skip)]
    pub edits: Vec<(usize, Edit)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Pin(String),
    Activation(&'static str),
    Remove,
}

/// The version of a skill that sessions get now.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    pub skill: String,
    pub origin: String,
    pub digest: String,
    pub lines: usize,
    /// What its text links to within the skill, and is not there.
    pub broken_links: Vec<String>,
}

/// An entry of a set.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub set: String,
    pub skill: String,
    pub origin: String,
    pub activation: String,
    pub pin: Option<String>,
    /// That of the version that it gives.
    pub state: String,
    /// Whether it has a trial, which a change to it would spoil.
    pub is_tried: bool,
    /// The pin and the state of the version that its trial offers.
    pub tried: Option<(String, String)>,
    /// The pin of the latest allowed version, if the entry's is behind it or is not allowed.
    pub better: Option<String>,
}

impl Suggestion {
    /// `about` tells it from others of its kind and subject.
    pub(super) fn new(
        kind: Kind,
        subject: &str,
        about: &str,
        evidence: String,
        change: impl Into<String>,
    ) -> Self {
        let hash = String::from_iter(
            Sha256::digest(format!("{subject}\0{about}"))[..4]
                .iter()
                .map(|byte| format!("{byte:02x}")),
        );
        let (id, subject, change) = (format!("{kind}-{hash}"), subject.into(), change.into());
        Self {
            id,
            kind,
            subject,
            origin: None,
            evidence,
            change,
            weight: 0,
            basis: String::new(),
            edits: Vec::new(),
        }
    }

    fn on(
        kind: Kind,
        [skill, origin, digest]: [&str; 3],
        about: &str,
        evidence: String,
        change: impl Into<String>,
    ) -> Self {
        let made = Self::new(kind, skill, &format!("{origin}\0{about}"), evidence, change);
        Self { origin: Some(origin.into()), basis: digest.into(), ..made }
    }

    pub(super) fn resting_on(self, weight: u64) -> Self {
        Self { weight, ..self }
    }
}

/// The most pressing kind first.
pub fn suggest(
    facts: &Facts,
    stored: &[Stored],
    listings: &[Listing],
    settings: &Settings,
    now: Time,
) -> Vec<Suggestion> {
    let mut all = from_sets::suggest(stored, listings, &settings.thresholds);
    all.extend(from_use::suggest(facts, listings, settings, now));
    all.sort_by(|a, b| (a.kind, &a.subject, &a.id).cmp(&(b.kind, &b.subject, &b.id)));
    all.dedup_by(|a, b| a.id == b.id);
    all
}
