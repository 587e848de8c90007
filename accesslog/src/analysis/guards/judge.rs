//! Gives one guard its verdict.
//!
//! Differences here are on the guard's [`Scale`], so above zero is worse.

use super::guard::count;
use super::measures::{Measure, Observation, Value};
use super::scale::Scale;
use super::{ArmFigures, Guard, GuardKind, Stage, Verdict, forecast};
use crate::analysis::sequence::{Draw, lower_bound, mean_bounds, upper_bound};
use crate::analysis::stats::{self, MIN_SESSIONS};
use crate::analysis::{Direction, Estimate, Settings};

/// The greatest chance that a guard clears a stage in spite of harm beyond the stage's margin. The
/// guards need not share it, since a stage advances only if all of them are clear.
const FALSE_CLEARANCE: f64 = 0.05;

/// Judges one guard. `error` is its part of the chance of a false alarm.
pub(super) fn judge(measure: &Measure, stage: &Stage, error: f64, settings: &Settings) -> Guard {
    let scale = Scale::of(measure);
    let mut guard = Guard {
        name: measure.name.clone(),
        kind: measure.kind,
        verdict: Verdict::NotApplicable,
        note: measure.exemption.map(String::from),
        better: measure.better,
        is_rate: scale.is_rate,
        margin: scale.margin,
        stage_margin: scale.margin * stage.widening(),
        treated: figures(measure, true),
        control: figures(measure, false),
        estimate: None,
        detectable: None,
        more_sessions_needed: None,
        decides_by: None,
    };
    if measure.exemption.is_some() {
        return guard;
    }
    let case = Case::new(measure, &scale, stage, error);
    let harm = case.estimate();
    if let Some(Estimate { difference, low, high }) = harm {
        let [difference, low, high] = [difference, low, high].map(|end| end * scale.width());
        // No harm can be larger than the whole scale.
        let is_telling = |detectable: &f64| low > -scale.width() && *detectable <= scale.width();
        guard.detectable = Some(difference - low).filter(is_telling);
        guard.estimate = Some(match measure.better {
            Direction::Lower => Estimate { difference, low, high },
            Direction::Higher => Estimate { difference: -difference, low: -high, high: -low },
        });
    }
    (guard.verdict, guard.note) = case.verdict(harm);
    if guard.verdict == Verdict::Waiting {
        let margin = guard.stage_margin / scale.width();
        forecast::add(&mut guard, measure, &case.in_stage, margin, stage, &settings.guards);
    }
    guard
}

fn figures(measure: &Measure, is_treated: bool) -> ArmFigures {
    let arm = measure.observations.iter().filter(|session| session.is_treated == is_treated);
    let runs = measure.runs.map(|runs| runs[usize::from(!is_treated)]);
    let tally = Tally::of(arm);
    ArmFigures {
        sessions: tally.known,
        pending: tally.pending,
        missing: tally.missing,
        mean: tally.mean(),
        runs: runs.map(|counts| counts.runs),
        failures: runs.map(|counts| counts.failures),
    }
}

/// How many of some sessions have each kind of [`Value`].
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub known: u64,
    pub pending: u64,
    pub missing: u64,
    pub unused: u64,
    /// The sum of the known values, in the guard's own unit.
    sum: f64,
}

impl Tally {
    pub fn of<'a>(observations: impl Iterator<Item = &'a Observation>) -> Self {
        let mut tally = Self::default();
        for observation in observations {
            match observation.value {
                Value::Known(value) => {
                    tally.known += 1;
                    tally.sum += value;
                }
                Value::Pending => tally.pending += 1,
                Value::Missing => tally.missing += 1,
                Value::Unused => tally.unused += 1,
            }
        }
        tally
    }

    pub fn sessions(&self) -> u64 {
        self.known + self.pending + self.missing + self.unused
    }

    fn mean(&self) -> Option<f64> {
        (self.known > 0).then(|| self.sum / self.known as f64)
    }

    /// Returns the bounds of the mean of values that are from 0 to 1.
    fn bounds(&self, error: f64) -> (f64, f64) {
        mean_bounds(self.sum, self.known, error)
    }
}

/// The evidence for one guard.
struct Case<'a> {
    measure: &'a Measure,
    stage: &'a Stage<'a>,
    error: f64,
    margin: f64,
    /// The draws of all stages, which can show harm.
    pooled: Vec<Draw>,
    /// The draws of this stage, which alone can clear it.
    in_stage: Vec<Draw>,
    treated: Tally,
    control: Tally,
    treated_in_stage: Tally,
    control_in_stage: Tally,
}

impl<'a> Case<'a> {
    fn new(measure: &'a Measure, scale: &Scale, stage: &'a Stage<'a>, error: f64) -> Self {
        let all = || measure.observations.iter();
        let in_stage = || all().filter(|session| session.is_in_stage);
        Self {
            measure,
            stage,
            error,
            margin: scale.margin / scale.width(),
            pooled: scale.draws(all()),
            in_stage: scale.draws(in_stage()),
            treated: Tally::of(all().filter(|session| session.is_treated)),
            control: Tally::of(all().filter(|session| !session.is_treated)),
            treated_in_stage: Tally::of(in_stage().filter(|session| session.is_treated)),
            control_in_stage: Tally::of(in_stage().filter(|session| !session.is_treated)),
        }
    }

    fn is_about_scripts(&self) -> bool {
        self.measure.kind == GuardKind::ScriptFailures
    }

    /// Returns whether the version's scripts have to be judged by their own failures, because the
    /// controls run next to none.
    fn stands_alone(&self) -> bool {
        let controls = self.control;
        self.is_about_scripts()
            && controls.known < MIN_SESSIONS
            && controls.known * self.treated.sessions() * 2
                <= self.treated.known * controls.sessions()
    }

    /// Estimates the harm, once both arms have a value.
    fn estimate(&self) -> Option<Estimate> {
        if self.stands_alone() {
            let difference = self.treated.mean()?;
            let (low, _) = self.treated.bounds(self.error);
            let (_, high) = self.treated_in_stage.bounds(FALSE_CLEARANCE);
            return Some(Estimate { difference, low, high: high.max(difference) });
        }
        let difference = stats::difference_of_draws(&self.pooled)?;
        let clearing = if self.stage.has_controls() { &self.in_stage } else { &self.pooled };
        let high = upper_bound(clearing, FALSE_CLEARANCE)
            .max(stats::difference_of_draws(clearing).unwrap_or(1.0));
        let low = lower_bound(&self.pooled, self.error);
        Some(Estimate { difference, low: low.min(difference), high: high.max(difference) })
    }

    fn verdict(&self, harm: Option<Estimate>) -> (Verdict, Option<String>) {
        if self.shows_harm(harm) {
            return (Verdict::Harm, None);
        }
        if !self.stage.has_controls() {
            return match harm {
                _ if self.treated_in_stage.sessions() < MIN_SESSIONS => (Verdict::Waiting, None),
                Some(_) => (Verdict::Clear, None),
                None => (Verdict::NotApplicable, Some("there are no controls".into())),
            };
        }
        if let Some(lack) = self.measure.objection.clone().or_else(|| self.lack_of_data()) {
            return (Verdict::NoData, Some(lack));
        }
        let has_enough = self.treated_in_stage.known >= MIN_SESSIONS
            && (self.control_in_stage.known >= MIN_SESSIONS || self.is_about_scripts());
        let is_ruled_out = harm.is_some_and(|harm| harm.high < self.margin * self.stage.widening());
        (if has_enough && is_ruled_out { Verdict::Clear } else { Verdict::Waiting }, None)
    }

    fn shows_harm(&self, harm: Option<Estimate>) -> bool {
        match self.measure.kind {
            GuardKind::ScriptFailures => self.scripts_fail_more(),
            // Nearly every edit changes the tokens, so only the margin makes a change a harm.
            GuardKind::Tokens | GuardKind::Cost => harm.is_some_and(|harm| harm.low > self.margin),
            GuardKind::SafetyFlags | GuardKind::Outcome => harm.is_some_and(|harm| {
                harm.low > 0.0
                    && harm.difference >= self.margin / 2.0
                    && upper_bound(&self.pooled, FALSE_CLEARANCE) >= self.margin
            }),
        }
    }

    fn scripts_fail_more(&self) -> bool {
        let usual = self.control.mean().unwrap_or(0.0);
        // The last stage has a test of its own, so each of the two gets half of the error.
        let error = self.error / 2.0;
        // The comparison of the arms is not fooled by an outage that hits both. The version's own
        // rate says whether the harm matters, also if the controls have no script.
        let (least, most) = self.treated.bounds(error);
        if least > usual + self.margin / 2.0
            && most >= usual + self.margin
            && lower_bound(&self.pooled, error) > 0.0
        {
            return true;
        }
        if self.stage.has_controls() {
            return false;
        }
        let most_usual = if self.control.known == 0 { 0.0 } else { self.control.bounds(error).1 };
        self.treated_in_stage.bounds(error).0 > most_usual + self.margin
    }

    /// Says what is lacking, if the stage has had enough sessions to tell.
    fn lack_of_data(&self) -> Option<String> {
        let treated = self.treated_in_stage;
        let sessions = count(treated.sessions(), "treated session");
        if treated.known > 0 || treated.sessions() < MIN_SESSIONS {
            return self.is_missing_unevenly().then(|| {
                "one arm lacks it more often than the other, so they cannot be compared".into()
            });
        }
        match self.measure.kind {
            GuardKind::ScriptFailures if treated.missing > 0 => {
                Some("the exit codes of its scripts cannot be seen".into())
            }
            GuardKind::ScriptFailures if !self.is_seldom_run() => {
                Some(format!("none was seen to run in {sessions}"))
            }
            GuardKind::Tokens | GuardKind::Cost if treated.pending == 0 => {
                Some(format!("its loads could not be seen in {sessions}"))
            }
            GuardKind::Outcome
                if !self.measure.is_ever_recorded || treated.missing >= MIN_SESSIONS =>
            {
                Some(format!("it has not been recorded for any of {sessions}"))
            }
            _ => None,
        }
    }

    /// Returns whether the scripts do run, but so seldom that the stage's treated sessions may well
    /// have had no run yet.
    fn is_seldom_run(&self) -> bool {
        let runners = self.treated.known + self.control.known;
        let sessions = self.treated.sessions() + self.control.sessions();
        runners > 0 && runners * self.treated_in_stage.sessions() < MIN_SESSIONS * sessions
    }

    /// Returns whether the version changes how often an outcome is recorded at all. The sessions
    /// that have it are then no fair sample: a version may look good by making hard tasks give up.
    fn is_missing_unevenly(&self) -> bool {
        if self.measure.kind != GuardKind::Outcome
            || self.treated.missing + self.control.missing == 0
        {
            return false;
        }
        let randomised = self.measure.observations.iter().filter(|session| session.is_randomised());
        let draws = randomised.map(|&Observation { chance, is_treated, value, .. }| {
            let value = (value != Value::Pending).then(|| f64::from(value == Value::Missing));
            Draw { chance, is_treated, value }
        });
        let draws: Vec<Draw> = draws.collect();
        lower_bound(&draws, self.error) > 0.0 || upper_bound(&draws, self.error) < 0.0
    }
}
