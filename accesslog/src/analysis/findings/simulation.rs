//! Seeded reports on fleets in which the truth is known.
//!
//! The sessions are made in memory, since a log of this many would take minutes to fill.

use lockmount_skill::{Digest, SkillName};

use super::*;
use crate::analysis::facts::{RecordedOutcome, SessionFacts, TrialArm};
use crate::{Lenient, Time};

const SKILLS: usize = 20;
const SESSIONS: usize = 500;

/// A repeatable source of chance.
struct Dice(u64);

impl Dice {
    fn roll(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 11) as f64 / (1_u64 << 53) as f64
    }
}

fn arm(skill: usize, is_treated: bool) -> TrialArm {
    let name = format!("s{skill}");
    TrialArm {
        trial: name.clone(),
        share: 50.0,
        is_treated,
        origin: format!("/skills/{name}").into(),
        skill: Lenient::from(SkillName::try_from(name).unwrap()),
        digest: None,
        usual: Digest::from([0; 32]).into(),
    }
}

/// Returns sessions that are each in the trial of every skill.
fn fleet(dice: &mut Dice) -> Facts {
    let session = |id: usize| SessionFacts {
        id: id as i64,
        started: Time(id as i64),
        arms: (0..SKILLS).map(|skill| arm(skill, dice.roll() < 0.5)).collect(),
        ..SessionFacts::default()
    };
    let sessions = (0..SESSIONS).map(session).collect();
    Facts { menus: vec![Vec::new()], sessions, ..Facts::default() }
}

/// Gives the sessions new outcomes. Only the first skill changes any: `merged`, by `effect`.
fn draw_outcomes(facts: &mut Facts, effect: f64, dice: &mut Dice) {
    for session in &mut facts.sessions {
        let chance = 0.5 + effect * f64::from(session.arms[0].is_treated);
        let merged = f64::from(dice.roll() < chance);
        let minutes = -20.0 * (1.0 - dice.roll()).ln();
        session.outcomes = [("merged", merged), ("minutes", minutes)]
            .map(|(key, value)| RecordedOutcome { key: key.into(), value, is_boolean: false })
            .into();
    }
}

/// What one report came to.
struct Simulated {
    /// The skills that it names, with what it says of them.
    named: Vec<(String, Verdict)>,
    /// Whether it would name any if each comparison were judged by itself.
    would_name_any: bool,
}

fn reports(count: usize, effect: f64) -> Vec<Simulated> {
    let directions = [("merged".into(), Direction::Higher), ("minutes".into(), Direction::Lower)];
    let settings = Settings { directions: directions.into(), ..Settings::default() };
    let mut dice = Dice(1);
    let mut facts = fleet(&mut dice);
    let is_clear_alone = |finding: &Finding| match &finding.source {
        Source::Sessions { comparison, .. } => {
            Verdict::of(comparison.clone().among(1).estimate, None).is_clear()
        }
        Source::Eval(_) => false,
    };
    let report = |_| {
        draw_outcomes(&mut facts, effect, &mut dice);
        let outcomes = usual_outcomes(&facts, &settings);
        let findings = effects(&facts, &outcomes, &[], &settings);
        assert_eq!(findings.len(), SKILLS * 2);
        let clear = findings.iter().filter(|finding| finding.verdict.is_clear());
        Simulated {
            named: clear.map(|finding| (finding.skill.to_owned(), finding.verdict)).collect(),
            would_name_any: findings.iter().any(is_clear_alone),
        }
    };
    (0..count).map(report).collect()
}

fn report_count() -> usize {
    std::env::var("LOCKMOUNT_WORLDS").map_or(100, |count| count.parse().unwrap())
}

#[test]
fn among_many_useless_skills_at_most_one_report_in_twenty_names_any() {
    let count = report_count();
    let reports = reports(count, 0.0);
    let wrong = reports.iter().filter(|report| !report.named.is_empty()).count();
    let wrong_alone = reports.iter().filter(|report| report.would_name_any).count();
    println!("of {count} reports, {wrong} name a useless skill; uncorrected, {wrong_alone} would");
    assert!(wrong * 20 <= count && wrong < wrong_alone);
}

#[test]
fn among_many_useless_skills_the_one_that_helps_is_found() {
    let count = report_count() / 4;
    let only_it = [("s0".to_owned(), Verdict::Better)];
    let found = reports(count, 0.25).iter().filter(|report| report.named == only_it).count();
    println!("of {count} reports, {found} name the skill that helps, and no other");
    assert!(found * 10 >= count * 8);
}

/// An eval's interval is for that eval alone. Alone, a gain of 20 points is clear; as the best of
/// fifty, it is not.
#[test]
fn an_eval_is_judged_by_how_many_there_are() {
    let eval = |difference: f64| EvalLift {
        skill: "a".into(),
        origin: "/skills/a".to_owned().into(),
        version: "r1".into(),
        baseline: None,
        agent: "codex".into(),
        cases: 10,
        runs: 100,
        estimate: Estimate { difference, low: difference - 0.15, high: difference + 0.15 },
    };
    let facts = Facts::default();
    let verdict_of_first =
        |evals: &[EvalLift]| effects(&facts, &[], evals, &Settings::default())[0].verdict;
    let mut evals = vec![eval(0.2)];
    assert_eq!(verdict_of_first(&evals), Verdict::Better);
    evals.resize(50, eval(0.0));
    assert_eq!(verdict_of_first(&evals), Verdict::Unclear);
    evals[0] = eval(-0.4);
    assert_eq!(verdict_of_first(&evals), Verdict::Worse);
}
