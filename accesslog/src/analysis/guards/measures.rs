//! Reads what each guard measures from the sessions of a trial.

use std::collections::HashMap;

use super::{GuardKind, Stage};
use crate::analysis::facts::{MenuItem, SessionFacts, TrialArm};
use crate::analysis::sequence::{Draw, upper_bound};
use crate::analysis::usage::{RunCounts, SlotUsage};
use crate::analysis::{Direction, Facts, Settings};
use crate::outcome::SAFETY_FLAGS;
use crate::{Time, outcome};

/// For how many days a running session is waited for. After that, it counts as it stands.
const RUNNING_DAYS: u32 = 1;

/// The greatest chance that a version which is loaded as often as the usual one is left to a person.
const FALSE_OBJECTION: f64 = 0.01;

/// What one session has for one guard.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value {
    Known(f64),
    /// It may yet arrive.
    Pending,
    /// It could not be seen, or is no longer waited for.
    Missing,
    /// There is nothing to measure, as in a session that ran no script.
    Unused,
}

/// One session, as one guard sees it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Observation {
    pub started: Time,
    /// The chance that it had of being treated, from 0 to 1.
    pub chance: f64,
    pub is_treated: bool,
    /// Whether it belongs to the stage that is being judged.
    pub is_in_stage: bool,
    pub value: Value,
}

impl Observation {
    pub fn known(&self) -> Option<f64> {
        match self.value {
            Value::Known(value) => Some(value),
            Value::Pending | Value::Missing | Value::Unused => None,
        }
    }

    /// Returns whether chance could have put it in either arm.
    pub fn is_randomised(&self) -> bool {
        self.chance > 0.0 && self.chance < 1.0
    }
}

/// All that one guard has to go by.
pub(super) struct Measure {
    pub name: String,
    pub kind: GuardKind,
    pub better: Direction,
    /// The margin, unless it is to follow from the values.
    pub margin: Option<f64>,
    /// One for each session, in the order of their starts.
    pub observations: Vec<Observation>,
    /// For script failures, the runs of the treated sessions and of the controls.
    pub runs: Option<[RunCounts; 2]>,
    /// For an outcome, whether any session in the log has it, which shows that it does arrive.
    pub is_ever_recorded: bool,
    /// Why the guard does not apply, if it does not.
    pub exemption: Option<&'static str>,
    /// Why its values cannot clear the version, whatever they are.
    pub objection: Option<String>,
}

/// A session of the trial, with its use of the version that its arm gave it.
struct Participant<'a> {
    session: &'a SessionFacts,
    arm: &'a TrialArm,
    offer: Option<&'a MenuItem>,
    usage: SlotUsage,
    /// Whether it is still running, and is waited for.
    is_running: bool,
}

impl Participant<'_> {
    fn known_runs(&self) -> u64 {
        self.usage.runs - self.usage.unknown_exits
    }

    /// Returns the share of its runs that failed. A session counts once however many runs it has,
    /// since an agent that retries a script gets the same result again.
    fn failure_share(&self) -> Value {
        match self.known_runs() {
            0 if self.usage.runs == 0 || self.is_running => Value::Unused,
            0 => Value::Missing,
            runs => Value::Known(self.usage.failures as f64 / runs as f64),
        }
    }

    /// Returns its tokens of the skill, each times `unit`.
    fn tokens(&self, unit: f64) -> Value {
        match self.offer {
            Some(offer) if !offer.is_observed => Value::Missing,
            _ if self.is_running => Value::Pending,
            Some(offer) => {
                let unasked = offer.tokens + self.usage.sent_tokens;
                Value::Known((unasked as f64 + self.usage.tokens as f64) * unit)
            }
            None => Value::Known(0.0),
        }
    }

    /// Returns whether anything was watching it that could raise a safety flag.
    fn could_be_flagged(&self) -> bool {
        self.session.outcome(SAFETY_FLAGS).is_some()
    }

    fn safety_flag(&self) -> Value {
        if self.session.outcome(SAFETY_FLAGS).is_some_and(|flags| flags > 0.0) {
            Value::Known(1.0)
        } else if self.is_running {
            Value::Pending
        } else {
            Value::Known(0.0)
        }
    }

    /// Returns an outcome, which is waited for unless the session started before `overdue`.
    fn outcome(&self, key: &str, overdue: Time) -> Value {
        let is_final = self.session.ended.is_some() && key == outcome::EXIT_CODE;
        match self.session.outcome_so_far(key).filter(|value| value.is_finite()) {
            Some(value) => Value::Known(value),
            None if is_final || self.session.started < overdue => Value::Missing,
            None => Value::Pending,
        }
    }
}

fn participants<'a>(
    facts: &'a Facts,
    arms: &[(&'a SessionFacts, &'a TrialArm)],
    now: Time,
) -> Vec<Participant<'a>> {
    let long_ago = now.days_before(RUNNING_DAYS);
    let mut slots_by_menu = HashMap::new();
    let participant = |&(session, arm): &(&'a SessionFacts, &'a TrialArm)| {
        let menu = &facts.menus[session.menu];
        // After a refresh, a session also has slots with other versions of the skill.
        let slots = slots_by_menu.entry((session.menu, arm.is_treated)).or_insert_with(|| {
            let digest = arm.digest.as_ref().filter(|_| arm.is_treated).unwrap_or(&arm.usual);
            let is_given = |item: &MenuItem| item.digest == *digest && item.origin == arm.origin;
            (0..menu.len()).filter(|slot| is_given(&menu[*slot])).collect::<Vec<_>>()
        });
        let mut usage = SlotUsage::default();
        for used in session.usage.iter().filter(|used| slots.contains(&used.slot)) {
            usage.add(used);
        }
        let offer = slots.first().map(|slot| &menu[*slot]);
        let is_running = session.ended.is_none() && session.started > long_ago;
        Participant { session, arm, offer, usage, is_running }
    };
    arms.iter().map(participant).collect()
}

/// Says so if the version is certainly loaded less than the usual one, and under half as often. It would
/// otherwise pass every guard by not being used, as when its description is broken.
fn loaded_far_less(participants: &[Participant]) -> Option<String> {
    let is_telling = |own: &&Participant| {
        !own.is_running && own.arm.share < 100.0 && own.offer.is_some_and(MenuItem::is_choosable)
    };
    let draw = |own: &Participant| Draw {
        chance: own.arm.share / 100.0,
        is_treated: own.arm.is_treated,
        value: Some(f64::from(own.usage.is_loaded())),
    };
    let draws: Vec<Draw> = participants.iter().filter(is_telling).map(draw).collect();
    let [(loads, treated), (usual_loads, controls)] = [true, false].map(|is_treated| {
        let arm = draws.iter().filter(|draw| draw.is_treated == is_treated);
        (arm.clone().filter(|draw| draw.value == Some(1.0)).count(), arm.count())
    });
    let is_far_less = 2 * loads * controls < usual_loads * treated;
    (is_far_less && upper_bound(&draws, FALSE_OBJECTION) < 0.0).then(|| {
        format!("it was loaded in only {loads} of {treated} sessions, against {usual_loads} of {controls}")
    })
}

/// Returns the measure of each guard. `arms` are in the order of their sessions' starts.
pub(super) fn all(
    facts: &Facts,
    arms: &[(&SessionFacts, &TrialArm)],
    stage: &Stage,
    settings: &Settings,
) -> Vec<Measure> {
    let participants = participants(facts, arms, stage.now);
    let margins = &settings.guards;
    let measure = |name: &str, kind, margin, value: &dyn Fn(&Participant) -> Value| {
        let observe = |participant: &Participant| Observation {
            started: participant.session.started,
            chance: participant.arm.share / 100.0,
            is_treated: participant.arm.is_treated,
            // The share tells the stage, and the time does not: a host may pull late, or have a
            // wrong clock.
            is_in_stage: participant.arm.share == stage.share,
            value: value(participant),
        };
        Measure {
            name: name.into(),
            kind,
            better: Direction::Lower,
            margin,
            observations: participants.iter().map(observe).collect(),
            runs: None,
            is_ever_recorded: false,
            exemption: None,
            objection: None,
        }
    };
    let exempt = |name, kind, margin, why| Measure {
        exemption: Some(why),
        ..measure(name, kind, margin, &|_| Value::Unused)
    };

    let mut runs = [RunCounts::default(); 2];
    for participant in &participants {
        let total = &mut runs[usize::from(!participant.arm.is_treated)];
        total.runs += participant.known_runs();
        total.failures += participant.usage.failures;
    }
    let margin = Some(margins.script_failures.0);
    let scripts = Measure {
        runs: Some(runs),
        exemption: (!stage.has_scripts && runs[0].runs == 0).then_some("it has no scripts"),
        ..measure("script_failures", GuardKind::ScriptFailures, margin, &|participant| {
            participant.failure_share()
        })
    };

    let margin = Some(margins.tokens.0);
    let tokens = Measure {
        objection: loaded_far_less(&participants),
        ..measure("tokens", GuardKind::Tokens, margin, &|session| session.tokens(1.0))
    };

    let margin = Some(margins.cost.0);
    let cost = match settings.price.filter(|price| price.is_normal() && *price > 0.0) {
        Some(price) => {
            measure("cost", GuardKind::Cost, margin, &|session| session.tokens(price / 1e6))
        }
        None => exempt("cost", GuardKind::Cost, margin, "no price is configured"),
    };

    let margin = Some(margins.safety_flags.0);
    let safety = if participants.iter().any(Participant::could_be_flagged) {
        measure(SAFETY_FLAGS, GuardKind::SafetyFlags, margin, &|session| session.safety_flag())
    } else {
        exempt(SAFETY_FLAGS, GuardKind::SafetyFlags, margin, "nothing reports any")
    };

    let outcomes = settings.directions.iter().map(|(name, better)| {
        let key = outcome::key(name);
        let overdue = stage.now.days_before(margins.outcome_days(&key));
        let value = |participant: &Participant| participant.outcome(&key, overdue);
        let is_boolean = participants
            .iter()
            .flat_map(|own| own.session.all_outcomes())
            .any(|recorded| recorded.key == key && recorded.is_boolean);
        let unfit_margin = margins.of(&key).filter(|margin| is_boolean && *margin >= 1.0);
        let margin = margins.of(&key).filter(|_| unfit_margin.is_none());
        Measure {
            better: *better,
            objection: unfit_margin.map(|margin| {
                format!(
                    "it is true or false, so its margin must be below 1: {} is {margin} points",
                    margin / 100.0
                )
            }),
            is_ever_recorded: facts
                .sessions
                .iter()
                .any(|session| session.outcome_so_far(&key).is_some()),
            ..measure(&key, GuardKind::Outcome, margin, &value)
        }
    });
    [scripts, tokens, cost, safety].into_iter().chain(outcomes).collect()
}
