//! What a home's configuration tells analysis.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::outcome::{
    COUNTED, DURATION, EXIT_CODE, FIXES, HOURS_TO_MERGE, KEPT, MERGED, REVERTED, SAFETY_FLAGS,
    SETTLING_DAYS, key,
};

/// The settings of analysis.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The dollars that a million input tokens cost.
    pub price: Option<f64>,
    /// Which way each outcome is better, by its name as the configuration spells it.
    pub directions: BTreeMap<String, Direction>,
    /// When to make each suggestion.
    pub thresholds: Thresholds,
    /// How much harm a rollout tolerates.
    pub guards: Margins,
    /// How many trials share one chance of a false alarm, as those of a report do. With 0 or 1, each
    /// trial is judged by itself.
    pub trials_together: usize,
}

/// Which way an outcome is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// More, or true, is better.
    Higher,
    /// Less, or false, is better.
    Lower,
}

impl Settings {
    /// Returns which way an outcome is better, if that is known. The outcomes that lockmount records
    /// or derives itself, and the safety flags, need no setting.
    pub fn direction(&self, outcome: &str) -> Option<Direction> {
        match self.directions.iter().find(|(name, _)| key(name) == outcome) {
            Some((_, direction)) => Some(*direction),
            None => match outcome {
                MERGED | KEPT => Some(Direction::Higher),
                DURATION | EXIT_CODE | HOURS_TO_MERGE | REVERTED | FIXES | SAFETY_FLAGS => {
                    Some(Direction::Lower)
                }
                _ => COUNTED.contains(&outcome).then_some(Direction::Lower),
            },
        }
    }
}

/// How much harm each guard tolerates, and how long the guards wait.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Margins {
    /// The rise in the share of script runs that fail.
    pub(super) script_failures: Share,
    /// The rise in the skill's tokens in a session.
    pub(super) tokens: Amount,
    /// The rise in the skill's dollars in a session.
    pub(super) cost: Amount,
    /// The rise in the share of sessions with a safety flag.
    pub(super) safety_flags: Share,
    /// The change for the worse in each outcome, by its name as the configuration spells it.
    outcomes: BTreeMap<String, Amount>,
    /// For how many days after a session's start its outcomes are waited for.
    outcome_days: Option<u32>,
    /// The most days that a stage may need before it is left to a person.
    pub(super) stage_days: u32,
}

impl Default for Margins {
    fn default() -> Self {
        Self {
            script_failures: Share(0.1),
            tokens: Amount(2000.0),
            cost: Amount(0.01),
            safety_flags: Share(0.05),
            outcomes: BTreeMap::new(),
            outcome_days: None,
            stage_days: 90,
        }
    }
}

impl Margins {
    /// Returns the margin of an outcome, if one is configured.
    pub(super) fn of(&self, outcome: &str) -> Option<f64> {
        self.outcomes.iter().find(|(name, _)| key(name) == outcome).map(|(_, margin)| margin.0)
    }

    /// Returns for how many days after a session's start an outcome is waited for.
    ///
    /// Git shows after [`SETTLING_DAYS`] that work was not merged, and after as many again what became
    /// of work that was. Two days are added for the session itself and for a daily timer.
    pub(super) fn outcome_days(&self, outcome: &str) -> u32 {
        let follows_merge = [KEPT, REVERTED, FIXES].contains(&outcome);
        let settling_days = if follows_merge { 2 * SETTLING_DAYS } else { SETTLING_DAYS };
        self.outcome_days.unwrap_or(settling_days + 2)
    }

    /// Returns an outcome that has a margin but none of the `directions`, and so has no guard.
    pub fn stray_outcome(&self, directions: &BTreeMap<String, Direction>) -> Option<&str> {
        let is_guarded = |name: &str| directions.keys().any(|known| key(known) == key(name));
        self.outcomes.keys().map(String::as_str).find(|name| !is_guarded(name))
    }
}

/// A margin that is a finite number above 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct Amount(pub f64);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match f64::deserialize(from)? {
            margin if margin.is_normal() && margin > 0.0 => Ok(Self(margin)),
            margin => Err(D::Error::custom(format!("a margin must be above 0, not {margin}"))),
        }
    }
}

/// A margin that is above 0 and below 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share(pub f64);

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Amount::deserialize(from)? {
            Amount(margin) if margin < 1.0 => Ok(Self(margin)),
            Amount(margin) => Err(D::Error::custom(format!(
                "this margin must be below 1, not {margin}; 10 points are 0.1"
            ))),
        }
    }
}

/// The limits at which suggestions are made. A share is from 0 to 1.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    /// The fewest observed offers without a load for a skill to count as unused.
    pub never_loaded_sessions: u64,
    /// How many days back `uses --never-loaded` counts offers.
    pub never_loaded_days: u32,
    /// How many days without a load retire a skill. All suggestions look this far back.
    pub retire_days: u32,
    /// The fewest sessions that a suggestion about a rate rests on.
    pub least_sessions: u64,
    /// The share of its offers in scope in which a skill must be missed to need a better
    /// description.
    pub missed_share: f64,
    /// The share of the sessions loading a skill that must abandon it for its description to
    /// promise too much.
    pub abandoned_share: f64,
    /// The most lines that a skill's body may have before it should be shortened.
    pub most_lines: usize,
    /// The fewest sessions that must read a file for it to count towards a split.
    pub cluster_sessions: u64,
    /// The share of the sessions loading either of two skills that must load both, for a merge.
    pub merge_share: f64,
    /// The load rate from which a skill should be preloaded.
    pub always_share: f64,
    /// The fewest runs that a suggestion about a script rests on.
    pub least_script_runs: u64,
    /// The share of a script's runs that must fail for it to need mending.
    pub failure_share: f64,
    /// The load rate that one harness must reach before a far lower rate in another stands out.
    pub harness_share: f64,
    /// The fewest sessions with a label for that label to show friction.
    pub gap_sessions: u64,
    /// How many days back friction is looked for.
    pub gap_days: u32,
    /// How many times worse than usual a label's sessions must go to show friction.
    pub gap_factor: f64,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            never_loaded_sessions: 30,
            never_loaded_days: 30,
            retire_days: 90,
            least_sessions: 20,
            missed_share: 0.5,
            abandoned_share: 0.3,
            most_lines: 500,
            cluster_sessions: 5,
            merge_share: 0.8,
            always_share: 0.9,
            least_script_runs: 5,
            failure_share: 0.25,
            harness_share: 0.2,
            gap_sessions: 20,
            gap_days: 14,
            gap_factor: 2.0,
        }
    }
}
