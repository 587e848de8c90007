//! What operators are rolling out and have revoked, in words.

use jiff::civil::Date;
use lockmount_skill::State;
use lockmount_skill::text::excerpt;

use super::words::{count, list, name};
use super::{Statement, Tone};
use crate::Time;
use crate::analysis::findings::Finding;

/// The most characters of a reason that are quoted.
const MAX_REASON_CHARS: usize = 240;

/// The most versions of one revocation that are named.
const MAX_VERSIONS: usize = 3;

/// A rollout that runs, or that ended in the report's period.
#[derive(Clone, Debug)]
pub struct RolloutNews {
    /// Its id, which is also that of its trial.
    pub id: String,
    /// The skill's name.
    pub skill: String,
    /// The label of the version that is rolled out.
    pub version: String,
    /// The channel whose sessions get it.
    pub channel: String,
    /// The share of those sessions that it has reached, in percent.
    pub share: u8,
    /// How far it has come.
    pub stage: RolloutStage,
    /// The reason for its last step. It may be empty.
    pub reason: String,
    /// What its guards call for, if it runs.
    pub outlook: Option<Outlook>,
}

/// What comes next for a running rollout.
#[derive(Clone, Debug)]
pub enum Outlook {
    /// It will go on at its next step.
    Advance,
    /// It waits for more sessions, until about this day if that can be told.
    Wait(Option<Date>),
    /// Its next step will end it, for this reason.
    RollBack(String),
    /// It will not go on by itself, for this reason.
    NeedsPerson(String),
}

impl Outlook {
    fn in_words(&self) -> (Tone, String) {
        let cut = |reason| excerpt(reason, MAX_REASON_CHARS);
        match self {
            Self::Advance => (Tone::Plain, "Its checks are clear, so it is due to go on.".into()),
            Self::Wait(None) => (Tone::Plain, "Its checks need more sessions.".into()),
            Self::Wait(Some(day)) => {
                (Tone::Plain, format!("Its checks should be settled by about {day}."))
            }
            Self::RollBack(reason) => {
                (Tone::Bad, format!("It is due to be rolled back ({}).", cut(reason)))
            }
            Self::NeedsPerson(reason) => {
                (Tone::Warning, format!("It waits for a person to decide ({}).", cut(reason)))
            }
        }
    }
}

/// How far a rollout has come. The most newsworthy stage is the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RolloutStage {
    /// Some sessions get the version.
    Running,
    /// A guard ended it.
    RolledBack,
    /// A person, a promotion or a revocation ended it.
    Aborted,
    /// The version was promoted.
    Complete,
}

/// The versions of one skill that were taken out of service on one day, for one reason.
#[derive(Clone, Debug)]
pub struct Revocation {
    /// The skill's name.
    pub skill: String,
    /// The labels of the versions.
    pub versions: Vec<String>,
    /// The state that they were given.
    pub state: State,
    /// When that was decided.
    pub time: Time,
    /// The reason that was given. It may be empty.
    pub reason: String,
    /// Whether they have been allowed again since.
    pub is_undone: bool,
    /// How many of the report's sessions had one of the versions.
    pub sessions: u64,
}

fn quoted(reason: &str) -> Option<String> {
    let reason = excerpt(reason, MAX_REASON_CHARS);
    (!reason.is_empty()).then(|| format!("“{reason}”"))
}

/// How a rollout went wrong. It matters more than what its trial shows of any one outcome.
pub(super) struct Setback {
    /// What happened, in a few words.
    pub label: &'static str,
    pub tone: Tone,
    /// What happened, and why.
    pub sentence: String,
}

/// Returns the setback of the rollout that a finding comes from, if it had one.
pub(super) fn setback_of(finding: &Finding, rollouts: &[RolloutNews]) -> Option<Setback> {
    let trial = finding.trial()?;
    let rollout = rollouts.iter().find(|rollout| rollout.id == trial)?;
    let (verb, label, tone, reason) = match (rollout.stage, &rollout.outlook) {
        (RolloutStage::RolledBack, _) => ("was", "rolled back", Tone::Bad, &rollout.reason),
        (RolloutStage::Aborted, _) => ("was", "stopped", Tone::Warning, &rollout.reason),
        (_, Some(Outlook::RollBack(reason))) => ("is", "due to be rolled back", Tone::Bad, reason),
        _ => return None,
    };
    let sentence = match quoted(reason) {
        Some(reason) => format!("It {verb} {label}: {reason}."),
        None => format!("It {verb} {label}."),
    };
    Some(Setback { label, tone, sentence })
}

impl RolloutNews {
    pub(super) fn statement(&self) -> Statement {
        let subject = format!("{} {}", name(&self.skill), name(&self.version));
        let reach =
            format!("{}% of the sessions that follow “{}”", self.share, name(&self.channel));
        let (mut tone, news, mut detail) = match self.stage {
            RolloutStage::Running => {
                (Tone::Plain, "is rolling out", format!("It goes to {reach}."))
            }
            RolloutStage::RolledBack => {
                (Tone::Bad, "was rolled back", format!("It had reached {reach}."))
            }
            RolloutStage::Aborted => {
                (Tone::Warning, "was stopped", format!("It had reached {reach}."))
            }
            RolloutStage::Complete => (
                Tone::Good,
                "finished rolling out",
                format!("It became “{}”.", name(&self.channel)),
            ),
        };
        if let Some(outlook) = &self.outlook {
            let words;
            (tone, words) = outlook.in_words();
            detail += &format!(" {words}");
        } else if let Some(reason) = quoted(&self.reason) {
            detail += &format!(" Reason: {reason}");
        }
        Statement::new(tone, format!("{subject} {news}."), detail)
    }
}

impl Revocation {
    pub(super) fn statement(&self) -> Statement {
        let versions = list(self.versions.iter().map(|label| name(label)), MAX_VERSIONS);
        let verb = if self.versions.len() == 1 { "was" } else { "were" };
        let action = match self.state {
            State::Held => "put on hold",
            State::Blocked => "blocked",
            _ => "withdrawn (yanked)",
        };
        let lead =
            format!("{} {versions} {verb} {action} on {}.", name(&self.skill), self.time.date());
        let mut sentences = Vec::new();
        if self.sessions > 0 {
            sentences.push(format!("{} had it.", count(self.sessions, "session")));
        }
        if self.is_undone {
            sentences.push("It has been allowed again since.".into());
        }
        sentences.push(match quoted(&self.reason) {
            Some(reason) => format!("Reason: {reason}"),
            None => "No reason was given.".into(),
        });
        let tone = if self.is_undone { Tone::Plain } else { Tone::Warning };
        Statement::new(tone, lead, sentences.join(" "))
    }
}
