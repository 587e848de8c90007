use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::outcome::{DURATION, EXIT_CODE, key};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Dollars for a million input tokens.
    pub price: Option<f64>,
    pub directions: BTreeMap<String, Direction>,
    pub thresholds: Thresholds,
}

/// Which way an outcome is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Higher,
    Lower,
}

impl Settings {
    pub fn direction(&self, outcome: &str) -> Option<Direction> {
        let set = self.directions.iter().find(|(name, _)| key(name) == outcome).map(|(_, it)| *it);
        set.or([DURATION, EXIT_CODE].contains(&outcome).then_some(Direction::Lower))
    }
}

/// Counts are of sessions, and shares are from 0 to 1.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    pub never_loaded_sessions: u64,
    pub never_loaded_days: u32,
    /// Also how far back all suggestions look.
    pub retire_days: u32,
    /// The fewest that a suggestion about a rate rests on.
    pub least_sessions: u64,
    pub missed_share: f64,
    pub most_lines: usize,
    pub cluster_sessions: u64,
    pub merge_share: f64,
    pub always_share: f64,
    pub least_script_runs: u64,
    pub failure_share: f64,
    pub harness_share: f64,
    pub gap_sessions: u64,
    pub gap_days: u32,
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
