//! Judges what became of one session's work. `docs/outcomes.md` gives the rules.
//!
//! The work is the sample of the lines that the session changed. A line has been merged once the
//! default branch has its commit, or has made the same change since.
//!
//! Anyone who rewrites the same code removes the same lines. So removals alone never show that work
//! with new lines was merged or kept, and a rewrite never shows that a plain deletion was merged.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use lockmount_accesslog::outcome::{FIXES, HOURS_TO_MERGE, KEPT, MERGED, REVERTED, SETTLING_DAYS};
use lockmount_accesslog::{Commit, LineChange, Outcome, OutcomeValue, SessionId, Time, Work};

use super::mainline::{Mainline, Touch};

/// How far the clock that dated a squash may be behind that of the session's host, in microseconds.
const MAX_CLOCK_SKEW: i64 = 10 * 60 * 1_000_000;

/// What a clone shows of one session's work.
pub(super) enum Verdict {
    /// It is not merged, but there is still time, or the clone cannot tell.
    Pending,
    /// It was not merged in time.
    Unmerged,
    /// It has reached the default branch. What is `None` is not settled yet.
    Merged { hours: f64, kept: Option<bool>, reverted: Option<bool>, fixes: Option<usize> },
}

/// One commit of the session, as the default branch has it.
struct Traced<'a> {
    commit: &'a Commit,
    /// The step that brought the commit itself.
    step: Option<usize>,
    /// Each sampled line, with the first step that made the same change.
    lines: Vec<(LineChange, Option<Touch>)>,
}

impl Traced<'_> {
    /// Lists the lines that the branch has changed in the same way.
    fn arrived(&self) -> impl Iterator<Item = (LineChange, Touch)> {
        self.lines.iter().filter_map(|(line, arrival)| Some((*line, (*arrival)?)))
    }
}

impl Verdict {
    /// Judges a session. Returns `None` if a shallow clone lacks the history that this needs.
    pub fn of(work: &Work, mainline: &Mainline) -> Option<Self> {
        let first = first_possible_step(work, mainline)?;
        let mut lines = work.commits.iter().flat_map(|commit| commit.lines.iter().flatten());
        let only_deletes = !lines.any(|line| line.is_addition());
        let traced: Vec<Traced> = work
            .commits
            .iter()
            .map(|commit| trace(commit, mainline, first, only_deletes))
            .collect();
        if let Some(step) = merging_step(&traced) {
            return Some(Aftermath::new(&traced, mainline, step).verdict(work.started));
        }
        // Without any lines to go by, a squash would not be seen.
        let is_traceable = traced.iter().any(|commit| !commit.lines.is_empty());
        let last_commit = work.commits.iter().map(|commit| commit.time).max().unwrap_or_default();
        let is_overdue = last_commit <= mainline.current_at.days_before(SETTLING_DAYS);
        Some(if is_traceable && is_overdue && !mainline.may_be_fork {
            Self::Unmerged
        } else {
            Self::Pending
        })
    }

    /// Returns whether the work was merged, if that is known.
    pub fn merged(&self) -> Option<bool> {
        match self {
            Self::Pending => None,
            Self::Unmerged => Some(false),
            Self::Merged { .. } => Some(true),
        }
    }

    /// Returns whether no outcome waits for more history.
    pub fn is_settled(&self) -> bool {
        match self {
            Self::Pending => false,
            Self::Unmerged => true,
            Self::Merged { kept, .. } => kept.is_some(),
        }
    }

    /// Lists the outcomes that are known. Unmerged work has none but `merged`, so the others are withdrawn.
    pub fn outcomes(&self, session: &SessionId) -> Vec<Outcome> {
        use OutcomeValue::{Boolean, Number};
        let mut values = match *self {
            Self::Pending => return Vec::new(),
            Self::Unmerged => [HOURS_TO_MERGE, KEPT, REVERTED, FIXES].map(|key| (key, None)).into(),
            Self::Merged { hours, kept, reverted, fixes } => {
                let mut values = vec![
                    (HOURS_TO_MERGE, Some(Number(hours))),
                    (KEPT, kept.map(Boolean)),
                    (REVERTED, reverted.map(Boolean)),
                    (FIXES, fixes.map(|fixes| Number(fixes as f64))),
                ];
                values.retain(|(_, value)| value.is_some());
                values
            }
        };
        values.insert(0, (MERGED, self.merged().map(Boolean)));
        let outcome =
            |(key, value): (&str, _)| Outcome { session: session.clone(), key: key.into(), value };
        values.into_iter().map(outcome).collect()
    }
}

/// Returns the first step that can have the session's work: one that is later than both its first
/// commit and the commit that it built on. Returns `None` if such steps may have been cut off.
fn first_possible_step(work: &Work, mainline: &Mainline) -> Option<usize> {
    let first_commit = work.commits.iter().map(|commit| commit.time).min()?;
    let earliest = Time(first_commit.0.saturating_sub(MAX_CLOCK_SKEW));
    let by_time = mainline.steps.partition_point(|step| step.time < earliest);
    let parents =
        work.commits.iter().filter_map(|commit| mainline.step_of(commit.parent.as_ref()?));
    let after_base = parents.min().map_or(0, |step| step + 1);
    // A merge brings the commit that the session built on in the same step as the session's own.
    let own = work.commits.iter().filter_map(|commit| mainline.step_of(&commit.id)).min();
    let first = by_time.max(after_base).min(own.unwrap_or(usize::MAX));
    (first > 0 || !mainline.is_cut_off).then_some(first)
}

/// Looks a commit up from the step `first` on. `only_deletes` is whether its session adds no line.
fn trace<'a>(
    commit: &'a Commit,
    mainline: &Mainline,
    first: usize,
    only_deletes: bool,
) -> Traced<'a> {
    let step = mainline.step_of(&commit.id);
    let is_same_change = |touch: &Touch| {
        let is_other_work = only_deletes && touch.is_rewrite && step != Some(touch.step);
        touch.difference > 0 && !is_other_work
    };
    let arrival = |line: &LineChange| (*line, mainline.touches(*line, first).find(is_same_change));
    Traced { commit, step, lines: commit.lines.iter().flatten().map(arrival).collect() }
}

/// Returns the step with which the branch had more than half of the changed lines, and more than half
/// of the added ones. If no lines are known, it is more than half of the commits.
fn merging_step(traced: &[Traced]) -> Option<usize> {
    let mut of_all = Vec::new();
    let mut of_additions = Vec::new();
    for commit in traced {
        for (line, arrival) in &commit.lines {
            let step = arrival.map(|touch| touch.step).into_iter().chain(commit.step).min();
            of_all.push(step);
            if line.is_addition() {
                of_additions.push(step);
            }
        }
    }
    if of_all.is_empty() {
        of_all.extend(traced.iter().map(|commit| commit.step));
    }
    let step = step_of_majority(&of_all)?;
    if of_additions.is_empty() {
        return Some(step);
    }
    Some(step.max(step_of_majority(&of_additions)?))
}

/// Returns the step by which more than half of some things had arrived, given the step of each.
fn step_of_majority(arrivals: &[Option<usize>]) -> Option<usize> {
    let mut reached: Vec<usize> = arrivals.iter().flatten().copied().collect();
    reached.sort_unstable();
    reached.get(arrivals.len() / 2).copied()
}

/// The days after a session's work was merged.
struct Aftermath<'a> {
    traced: &'a [Traced<'a>],
    mainline: &'a Mainline,
    merged_at: Time,
    /// The first step that is too late to count.
    end: usize,
    /// The steps that brought some of the session's own work.
    own_steps: HashSet<usize>,
}

impl<'a> Aftermath<'a> {
    fn new(traced: &'a [Traced<'a>], mainline: &'a Mainline, merging_step: usize) -> Self {
        let merged_at = mainline.steps[merging_step].time;
        let end = mainline
            .steps
            .partition_point(|step| step.time.days_before(SETTLING_DAYS) <= merged_at);
        let arrivals = traced.iter().flat_map(Traced::arrived).map(|(_, touch)| touch.step);
        let own_steps = arrivals.chain(traced.iter().filter_map(|commit| commit.step)).collect();
        Self { traced, mainline, merged_at, end, own_steps }
    }

    fn verdict(&self, started: Time) -> Verdict {
        let is_over = self.merged_at <= self.mainline.current_at.days_before(SETTLING_DAYS);
        let was_reverted = self.traced.iter().any(|commit| self.was_reverted(commit));
        let fixes = self.count_fixes();
        // That nothing has happened to the work shows only in its lines.
        let is_settled = is_over && self.arrived().next().is_some();
        Verdict::Merged {
            hours: (self.merged_at.ms_since(started) as f64 / 36_000.0).round() / 100.0,
            kept: is_settled.then(|| self.was_kept()),
            reverted: (was_reverted || is_settled).then_some(was_reverted),
            fixes: (fixes > 0 || is_settled).then_some(fixes),
        }
    }

    /// Lists the lines that reached the branch before the end.
    fn arrived(&self) -> impl Iterator<Item = (LineChange, Touch)> {
        self.traced.iter().flat_map(Traced::arrived).filter(|(_, arrival)| arrival.step < self.end)
    }

    /// Lists what happened to a line from its arrival to the end.
    fn life_of(&self, line: LineChange, arrival: Touch) -> impl Iterator<Item = Touch> {
        self.mainline.touches(line, arrival.step).take_while(|touch| touch.step < self.end)
    }

    /// Returns whether more than half of the changes that arrived were still in place at the end, and
    /// more than half of the additions among them.
    fn was_kept(&self) -> bool {
        let holds = |(line, arrival): &(LineChange, Touch)| {
            self.life_of(*line, *arrival).map(|touch| touch.difference).sum::<i64>() > 0
        };
        let additions = || self.arrived().filter(|(line, _)| line.is_addition());
        let added = additions().count();
        let keeps_additions = added == 0 || additions().filter(holds).count() * 2 > added;
        keeps_additions && self.arrived().filter(holds).count() * 2 > self.arrived().count()
    }

    /// Returns whether a revert has named the commit, or has undone more than half of its lines.
    fn was_reverted(&self, traced: &Traced) -> bool {
        let is_own = |id: &str| self.traced.iter().any(|own| own.commit.id == id);
        let revert = self.mainline.revert_of(&traced.commit.id);
        if revert.is_some_and(|(reverter, step)| step < self.end && !is_own(reverter)) {
            return true;
        }
        let mut undone_by = BTreeMap::<usize, usize>::new();
        for (line, arrival) in traced.arrived() {
            for touch in self.life_of(line, arrival) {
                if touch.difference < 0 && self.mainline.steps[touch.step].is_revert {
                    *undone_by.entry(touch.step).or_default() += 1;
                }
            }
        }
        undone_by.values().any(|undone| undone * 2 > traced.arrived().count())
    }

    /// Counts the fixes that changed a file after the session's work in it had arrived.
    fn count_fixes(&self) -> usize {
        let files: BTreeSet<(usize, usize)> =
            self.arrived().map(|(_, arrival)| (arrival.file, arrival.step)).collect();
        let mut fixes = HashSet::<&usize>::new();
        for (file, step) in files {
            let later = self.mainline.fixes(file, step).iter().take_while(|step| **step < self.end);
            fixes.extend(later.filter(|step| {
                !self.own_steps.contains(*step) && !self.mainline.steps[**step].is_revert
            }));
        }
        fixes.len()
    }
}
