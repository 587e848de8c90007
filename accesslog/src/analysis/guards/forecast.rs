//! Says about when a waiting guard will decide, if the version is harmless and the traffic stays as
//! it is.

use super::judge::Tally;
use super::measures::{Measure, Value};
use super::{Guard, Stage, Verdict};
use crate::analysis::Margins;
use crate::analysis::sequence::Draw;
use crate::analysis::stats::MIN_SESSIONS;

const DAY_MS: f64 = 86_400e3;

/// About the logarithm of the evidence that clears a guard: that of 20 for the error level, and
/// one more for the averaging over stakes.
const EVIDENCE_NEEDED: f64 = 4.0;

/// A stage's traffic is known once it has had this many sessions, or has lasted this many days.
const TELLING_SESSIONS: u64 = 20;
const TELLING_DAYS: f64 = 7.0;

/// Adds the forecast to a waiting guard, and changes its verdict if the wait is too long.
///
/// `draws` are those of the stage, and `margin` is the stage's, on their scale.
pub(super) fn add(
    guard: &mut Guard,
    measure: &Measure,
    draws: &[Draw],
    margin: f64,
    stage: &Stage,
    margins: &Margins,
) {
    let in_stage = || measure.observations.iter().filter(|session| session.is_in_stage);
    let tally = Tally::of(in_stage());
    let sessions = tally.sessions() as f64;
    let more = if stage.has_controls() {
        let settled = (tally.sessions() - tally.pending) as f64;
        let values_per_session = (tally.known as f64 + 1.0) / (settled + 1.0);
        let needed = values_needed(draws, margin, stage.share / 100.0) / values_per_session;
        // A guard that is past its due has been unlucky, or the version does a little harm.
        (needed.max(1.25 * settled) - sessions).max(0.0)
    } else {
        MIN_SESSIONS as f64 - sessions
    };
    guard.more_sessions_needed = Some(more.ceil() as u64);

    let elapsed_ms = stage.now.ms_since(stage.since) as f64;
    let first_pending = in_stage().find(|session| session.value == Value::Pending);
    let lag_ms = first_pending.map_or(0, |session| stage.now.ms_since(session.started)) as f64;
    let left_ms = more * elapsed_ms / sessions.max(1.0) + lag_ms;
    let is_traffic_known =
        tally.sessions() >= TELLING_SESSIONS || elapsed_ms >= TELLING_DAYS * DAY_MS;
    if is_traffic_known && elapsed_ms + left_ms > f64::from(margins.stage_days) * DAY_MS {
        guard.verdict = Verdict::TooLittleTraffic;
        guard.note = Some(format!(
            "at this rate of sessions, the stage would take more than {} days",
            margins.stage_days
        ));
    } else if tally.sessions() > 0 {
        guard.decides_by = Some(stage.now.ms_later(left_ms as u64).date());
    }
}

/// Returns about how many values rule out `margin`, when each session has this `chance`.
fn values_needed(draws: &[Draw], margin: f64, chance: f64) -> f64 {
    let values = || draws.iter().filter_map(|draw| draw.value);
    let count = values().count().max(1) as f64;
    let mean = values().sum::<f64>() / count;
    let variance = values().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    // Noise limits the evidence that a session gives, and with no noise the largest stake does.
    let slowness = (2.0 * variance / margin.powi(2)).hypot(1.0 / margin);
    let for_evidence = EVIDENCE_NEEDED * slowness / (chance * (1.0 - chance));
    for_evidence.max(MIN_SESSIONS as f64 / chance.min(1.0 - chance))
}
