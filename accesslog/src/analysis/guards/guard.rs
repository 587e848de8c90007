//! What a guard has found, as data and in words.

use std::fmt;

use jiff::civil::Date;
use serde::{Serialize, Serializer};

use crate::analysis::{Direction, Estimate};

/// What a guard measures in each session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GuardKind {
    /// The share of the runs of the skill's scripts that failed.
    ScriptFailures,
    /// The tokens of the skill's catalog entry and loads.
    Tokens,
    /// Those tokens in dollars.
    Cost,
    /// Whether the session raised a safety flag.
    SafetyFlags,
    /// One of the configured outcomes.
    Outcome,
}

/// What a guard says of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The version does harm that matters.
    Harm,
    /// Harm beyond the stage's margin is ruled out. At 100%, no harm has shown.
    Clear,
    /// More sessions or outcomes will settle it.
    Waiting,
    /// The sessions do not show what the guard measures.
    NoData,
    /// At this rate of sessions, it will not be settled in reasonable time.
    TooLittleTraffic,
    /// There is nothing for the guard to measure, so it holds nothing up.
    NotApplicable,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Harm => "harm",
            Self::Clear => "clear",
            Self::Waiting => "waiting",
            Self::NoData => "no data",
            Self::TooLittleTraffic => "too little traffic",
            Self::NotApplicable => "does not apply",
        })
    }
}

/// What the sessions of one arm show, in all stages together.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct ArmFigures {
    /// How many sessions have a value.
    pub sessions: u64,
    /// How many may yet get one.
    pub pending: u64,
    /// How many will not.
    pub missing: u64,
    /// The mean of the values, if there are any.
    pub mean: Option<f64>,
    /// For script failures, the runs whose exit codes are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<u64>,
    /// For script failures, the runs that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures: Option<u64>,
}

/// One guard's findings. Amounts are in the guard's own unit, and a rate is from 0 to 1.
#[derive(Clone, Debug, Serialize)]
pub struct Guard {
    /// The name of its margin in the settings, which for an outcome is the outcome's key.
    pub name: String,
    /// What it measures.
    pub kind: GuardKind,
    /// What it says.
    pub verdict: Verdict,
    /// Why it has no data, has too little traffic or does not apply.
    pub note: Option<String>,
    /// Which way is better.
    pub better: Direction,
    /// Whether the means are rates.
    pub is_rate: bool,
    /// The most harm that is tolerated.
    pub margin: f64,
    /// The harm that this stage must rule out. It is wider if the next share is small.
    pub stage_margin: f64,
    /// The sessions that had the new version.
    pub treated: ArmFigures,
    /// The sessions that had the usual version.
    pub control: ArmFigures,
    /// The treated mean less the controls', with bounds that hold at any time. The harmful end
    /// rests on this stage alone.
    pub estimate: Option<Estimate>,
    /// About the least harm that the sessions so far would show.
    pub detectable: Option<f64>,
    /// About how many more sessions it needs, in both arms together, if the version is harmless.
    pub more_sessions_needed: Option<u64>,
    /// About the day, in UTC, by which it will then have decided.
    #[serde(serialize_with = "serialize_day")]
    pub decides_by: Option<Date>,
}

fn serialize_day<S: Serializer>(day: &Option<Date>, to: S) -> Result<S::Ok, S::Error> {
    day.map(|day| day.to_string()).serialize(to)
}

impl Guard {
    /// Returns its name for people, such as `script failures`.
    pub fn title(&self) -> &str {
        match self.kind {
            GuardKind::ScriptFailures => "script failures",
            GuardKind::Tokens => "tokens a session",
            GuardKind::Cost => "cost a session",
            GuardKind::SafetyFlags => "safety flags",
            GuardKind::Outcome => &self.name,
        }
    }

    /// Describes a difference, such as a margin: `10 points`, `2000` or `$0.01`.
    pub fn amount_in_words(&self, amount: f64) -> String {
        if self.is_rate { format!("{} points", rounded(amount * 100.0)) } else { self.mean(amount) }
    }

    fn mean(&self, mean: f64) -> String {
        match self.kind {
            _ if self.is_rate => format!("{}%", rounded(mean * 100.0)),
            GuardKind::Cost => format!("${}", rounded(mean)),
            _ => rounded(mean),
        }
    }

    /// Describes one of its arms for a table: `9 of 9 runs`, or `62% in 140 sessions`.
    pub fn arm_in_words(&self, arm: &ArmFigures) -> String {
        match (arm.mean, arm.failures.zip(arm.runs)) {
            (None, _) => "-".into(),
            (_, Some((failures, runs))) => format!("{failures} of {}", count(runs, "run")),
            (Some(mean), None) => {
                format!("{} in {}", self.mean(mean), count(arm.sessions, "session"))
            }
        }
    }

    /// Says for a table what it can detect and when it will decide, or why it will not.
    pub fn outlook(&self) -> String {
        let detects =
            self.detectable.map(|harm| format!("can detect {}", self.amount_in_words(harm)));
        let needs = (self.more_sessions_needed.filter(|more| *more > 0))
            .map(|more| format!("needs about {}", count(more, "more session")));
        let decides = self.decides_by.map(|day| format!("decides by about {day}"));
        let parts: Vec<String> =
            [self.note.clone(), detects, needs, decides].into_iter().flatten().collect();
        parts.join("; ")
    }

    /// Gives the reason for its verdict as a clause about the version, such as `its scripts failed
    /// in 9 of 9 runs, against 0 of 224`.
    pub fn reason(&self) -> String {
        let title = self.title();
        if let Some(note) = &self.note {
            return format!("{title}: {note}");
        }
        let treated = self.arm_in_words(&self.treated);
        let control = self.arm_in_words(&self.control);
        match (self.kind, self.control.failures.zip(self.control.runs)) {
            _ if self.treated.mean.is_none() => format!("{title}: {}", self.verdict),
            (GuardKind::ScriptFailures, Some((failures, runs @ 1..))) => {
                format!("its scripts failed in {treated}, against {failures} of {runs}")
            }
            (GuardKind::ScriptFailures, _) => {
                format!("its scripts failed in {treated}, and no control ran one")
            }
            (GuardKind::Tokens, _) => format!("its tokens averaged {treated}, against {control}"),
            (GuardKind::Cost, _) => format!("its cost averaged {treated}, against {control}"),
            (GuardKind::SafetyFlags, _) => {
                format!("its rate of safety flags was {treated}, against {control}")
            }
            (GuardKind::Outcome, _) => format!("{title} was {treated}, against {control}"),
        }
    }
}

/// Writes a number with two significant digits, or as a whole number if that has more.
fn rounded(number: f64) -> String {
    let decimals = (1.0 - number.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    let text = format!("{number:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').into() }
}

pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
