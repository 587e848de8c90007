//! Puts findings into words, and into the rows of the page's lists.

use std::collections::HashMap;

use serde::Serialize;

use super::changes::setback_of;
use super::words::{count, name, percent, rounded, whole};
use super::{Names, RolloutNews, Tone};
use crate::analysis::findings::{Finding, Source, Verdict};
use crate::analysis::{Comparison, Estimate, Method};
use crate::outcome::DURATION;

/// What the differences of one measure count in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Unit {
    /// Hundredths of a share.
    Points,
    Seconds,
    /// Whatever the outcome was recorded in.
    Unknown,
}

impl Unit {
    fn of(finding: &Finding) -> Self {
        match &finding.source {
            Source::Sessions { outcome: DURATION, .. } => Self::Seconds,
            Source::Sessions { comparison, .. } if !comparison.is_boolean => Self::Unknown,
            Source::Sessions { .. } | Source::Eval(_) => Self::Points,
        }
    }

    fn number(self, difference: f64) -> String {
        rounded(if self == Self::Points { difference * 100.0 } else { difference })
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::Points => " points",
            Self::Seconds => " seconds",
            Self::Unknown => "",
        }
    }

    fn mean(self, mean: f64) -> String {
        if self == Self::Points { percent(mean) } else { rounded(mean) }
    }
}

/// Names what was measured, as the subject of a sentence.
fn measure(finding: &Finding) -> String {
    match (&finding.source, Unit::of(finding)) {
        (Source::Eval(_), _) => "the pass rate in tests".into(),
        (Source::Sessions { outcome, .. }, Unit::Points) => format!("the “{}” rate", name(outcome)),
        (Source::Sessions { .. }, Unit::Seconds) => "a session’s length".into(),
        (Source::Sessions { outcome, .. }, Unit::Unknown) => format!("“{}”", name(outcome)),
    }
}

/// Says what was found and how large it is, in a sentence or two.
pub(super) fn size_in_words(finding: &Finding) -> String {
    let measure = measure(finding);
    let Some(Estimate { difference, low, high }) = finding.estimate else {
        return format!("There are too few sessions to judge {measure}.");
    };
    let unit = Unit::of(finding);
    let suffix = unit.suffix();
    let is_association = sessions_of(finding).is_some_and(|of| of.method == Method::Association);
    let condition = if is_association { "Where it was loaded" } else { "With it" };
    if !finding.verdict.is_clear() {
        let way = |end: f64| if end < 0.0 { "lower" } else { "higher" };
        return format!(
            "{condition}, {measure} could be anywhere from {}{suffix} {} to {} {}.",
            unit.number(low.abs()),
            way(low),
            unit.number(high.abs()),
            way(high),
        );
    }
    let (way, least, most) =
        if difference > 0.0 { ("higher", low, high) } else { ("lower", -high, -low) };
    // Sessions are compared within each share of a trial, so the means of all would not add up to
    // the difference.
    let means = sessions_of(finding)
        .filter(|comparison| comparison.periods == 1)
        .and_then(|comparison| comparison.with.mean.zip(comparison.without.mean))
        .map(|(with, without)| format!(": {} against {}", unit.mean(with), unit.mean(without)));
    format!(
        "{condition}, {measure} is {}{suffix} {way}{}. The true difference is likely {} to {}{suffix}.",
        unit.number(difference.abs()),
        means.unwrap_or_default(),
        unit.number(least),
        unit.number(most),
    )
}

fn sessions_of<'a>(finding: &'a Finding) -> Option<&'a Comparison> {
    match &finding.source {
        Source::Sessions { comparison, .. } => Some(comparison),
        Source::Eval(_) => None,
    }
}

/// Says briefly what a finding of a cause rests on.
pub(super) fn basis_in_words(finding: &Finding) -> String {
    match &finding.source {
        Source::Sessions { comparison, .. } => {
            let sessions = comparison.with.sessions + comparison.without.sessions;
            let sessions = count(sessions, "session");
            match (&comparison.version, &comparison.usual_version) {
                (None, Some(version)) => {
                    format!("From a random trial of version {} in {sessions}.", name(version))
                }
                _ => format!("From a random trial in {sessions}."),
            }
        }
        Source::Eval(eval) => {
            format!("From {} on {}.", count(eval.cases as u64, "test case"), name(&eval.agent))
        }
    }
}

/// Says in full what a finding rests on.
fn source_in_words(finding: &Finding) -> String {
    let comparison = match &finding.source {
        Source::Sessions { comparison, .. } => comparison,
        Source::Eval(eval) => {
            return format!(
                "Eval of version {}: {} of {} on {}.",
                name(&eval.version),
                count(eval.runs as u64, "run"),
                count(eval.cases as u64, "test case"),
                name(&eval.agent),
            );
        }
    };
    let with = count(comparison.with.sessions, "session");
    let without = whole(comparison.without.sessions);
    let mut words = match (&comparison.trial, &comparison.version, &comparison.usual_version) {
        (Some(trial), None, Some(version)) => {
            format!(
                "Trial {}: {with} had version {}, and {without} did not.",
                name(trial),
                name(version)
            )
        }
        (Some(trial), ..) => {
            format!("Trial {}: {with} had it, and {without} did not.", name(trial))
        }
        (None, ..) => format!("{with} loaded it, and {without} did not."),
    };
    let missing = comparison.with.missing + comparison.without.missing;
    if missing > 0 {
        words += &format!(" Left out for lack of this outcome: {}.", whole(missing));
    }
    if let Some(more) = comparison.more_sessions_needed {
        words += &format!(" It needs about {} more.", count(more, "session"));
    }
    words
}

/// One finding in a list.
#[derive(Serialize)]
pub(super) struct Row {
    subject: String,
    verdict: &'static str,
    tone: Tone,
    size: String,
    source: String,
    range: Option<RangeBar>,
}

/// Where an estimate lies in a picture that has zero in the middle, in percent from the left.
#[derive(Serialize)]
struct RangeBar {
    low: u8,
    point: u8,
    high: u8,
}

/// Returns a row for each finding, first those of rollouts that went wrong and then the clear ones.
/// The pictures of one measure share a scale.
pub(super) fn rows(findings: &[Finding], names: &Names, rollouts: &[RolloutNews]) -> Vec<Row> {
    let mut reach_by_measure = HashMap::<String, f64>::new();
    for finding in findings {
        let Some(Estimate { low, high, .. }) = finding.estimate else { continue };
        let reach = reach_by_measure.entry(measure(finding)).or_insert(f64::MIN_POSITIVE);
        *reach = reach.max(low.abs()).max(high.abs());
    }
    let mut findings = Vec::from_iter(findings);
    findings
        .sort_by_cached_key(|finding| (setback_of(finding, rollouts).is_none(), finding.verdict));
    let row = |finding: &Finding| {
        let range = finding.estimate.map(|Estimate { difference, low, high }| {
            let reach = reach_by_measure[&measure(finding)];
            let place = |value: f64| (50.0 + 48.0 * (value / reach)).round() as u8;
            RangeBar { low: place(low), point: place(difference), high: place(high) }
        });
        let skill = names.of(finding.skill, finding.origin);
        let subject = match finding.versions() {
            Some((tried, usual)) => format!("{skill} {} against {}", name(tried), name(usual)),
            None => skill,
        };
        let mut size = size_in_words(finding);
        let (verdict, tone) = match setback_of(finding, rollouts) {
            Some(setback) => {
                size = format!("{} {size}", setback.sentence);
                (setback.label, setback.tone)
            }
            None => verdict_in_words(finding),
        };
        let source = source_in_words(finding);
        Row { subject, verdict, tone, size, source, range }
    };
    findings.into_iter().map(row).collect()
}

/// Words a verdict. An association shows no cause, so it is never worded or coloured as one.
fn verdict_in_words(finding: &Finding) -> (&'static str, Tone) {
    let is_association = sessions_of(finding).is_some_and(|of| of.method == Method::Association);
    let is_of_versions = finding.versions().is_some();
    match finding.verdict {
        Verdict::TooEarly => ("too early to tell", Tone::Plain),
        Verdict::Unclear => ("no clear difference", Tone::Plain),
        _ if is_association => ("differs, cause unknown", Tone::Plain),
        Verdict::Different => ("makes a difference", Tone::Plain),
        Verdict::Better if is_of_versions => ("does better", Tone::Good),
        Verdict::Worse if is_of_versions => ("does worse", Tone::Bad),
        Verdict::Better => ("helps", Tone::Good),
        Verdict::Worse => ("does harm", Tone::Bad),
    }
}
