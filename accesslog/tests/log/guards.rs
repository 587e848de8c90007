//! What the guards say of a stage whose sessions are in a real log.

use lockmount_accesslog::analysis::{
    Direction, Facts, Filter, Guard, Settings, Stage, Step, Verdict, guards,
};
use lockmount_accesslog::{GitOutcomes, Offer, Outcome, Time};
use serde_json::json;

use crate::history::{Story, enter, offer};

/// Sessions of the trial `t` at one share, which are treated at even steps.
#[derive(Clone, Copy)]
struct Sessions {
    count: usize,
    share: usize,
    days_ago: f64,
}

const HALVES: Sessions = Sessions { count: 160, share: 50, days_ago: 2.0 };

/// Logs the sessions. `act` gets each one's number within its arm, and whether it is treated.
fn log_of(stages: &[Sessions], act: impl Fn(&mut Story, usize, bool)) -> Facts {
    let mut stories = Vec::new();
    let mut numbers = [0, 0];
    for Sessions { count, share, days_ago } in stages {
        for index in 0..*count {
            let is_treated = index % (100 / share) == 0;
            let given =
                if is_treated { Offer { body_tokens: 1300, ..offer("a@2") } } else { offer("a@1") };
            let days_ago = days_ago - index as f64 / *count as f64;
            let mut story = Story::new(stories.len(), days_ago, [given]);
            story.arm("t", &offer("a@1"), *share as f64, is_treated);
            story.start.arms[0].digest = Some(offer("a@2").digest);
            let number = &mut numbers[usize::from(is_treated)];
            act(&mut story, *number, is_treated);
            *number += 1;
            stories.push(story);
        }
    }
    let home = tempfile::tempdir().unwrap();
    enter(home.path(), stories).summaries().all_facts(&Filter::default()).unwrap()
}

fn judge(facts: &Facts, share: f64, has_scripts: bool, settings: &Settings) -> Vec<Guard> {
    let origin = &offer("a").origin;
    let now = Time::now();
    let since = now.days_before(2);
    let stage = Stage { trial: "t", origin, share, next_share: 100.0, has_scripts, since, now };
    guards(facts, &stage, settings)
}

fn guarding(outcome: &str, better: Direction) -> Settings {
    Settings { directions: [(outcome.into(), better)].into(), ..Settings::default() }
}

fn step(facts: &Facts, settings: &Settings) -> Step {
    Step::of(&judge(facts, 50.0, false, settings))
}

#[test]
fn guards_that_do_not_apply_hold_nothing_up_and_one_without_data_does() {
    let facts = log_of(&[HALVES], |story, _, _| {
        story.load(0);
    });
    let plain = judge(&facts, 50.0, false, &Settings::default());
    let rows: Vec<_> =
        plain.iter().map(|guard| format!("{} {}", guard.name, guard.verdict)).collect();
    assert_eq!(
        rows,
        [
            "script_failures does not apply",
            "tokens clear",
            "cost does not apply",
            "safety_flags does not apply"
        ]
    );
    assert_eq!(Step::of(&plain), Step::Advance);
    assert_eq!(
        step(&facts, &guarding("merged", Direction::Higher)),
        Step::LeaveToPerson(
            "merged: it has not been recorded for any of 80 treated sessions".into()
        )
    );
    assert_eq!(
        Step::of(&judge(&facts, 50.0, true, &Settings::default())),
        Step::LeaveToPerson("script failures: none was seen to run in 80 treated sessions".into())
    );

    // The evidence of one stage does not clear the next.
    assert_eq!(Step::of(&judge(&facts, 75.0, false, &Settings::default())), Step::Wait);

    // A rise that is just at the margin is neither harm nor ruled out.
    let guards = serde_json::from_value(json!({"cost": 0.0009})).unwrap();
    let narrow =
        judge(&facts, 50.0, false, &Settings { price: Some(3.0), guards, ..Settings::default() });
    assert_eq!(narrow[2].verdict, Verdict::Waiting);
    assert!(narrow[2].decides_by.unwrap() >= Time::now().date());
}

#[test]
fn runs_whose_exits_cannot_be_seen_are_no_data() {
    let facts = log_of(&[Sessions { count: 30, ..HALVES }], |story, _, _| {
        story.run_without_code(0, "x.sh");
    });
    let reason = "script failures: the exit codes of its scripts cannot be seen";
    assert_eq!(
        Step::of(&judge(&facts, 50.0, true, &Settings::default())),
        Step::LeaveToPerson(reason.into())
    );
}

#[test]
fn one_odd_session_decides_nothing() {
    for odd_arm in [true, false] {
        let facts = log_of(&[Sessions { count: 240, ..HALVES }], |story, number, is_treated| {
            let is_odd = number == 3 && is_treated == odd_arm;
            story.seconds = if is_odd { 1e7 } else { 600.0 + (number % 7) as f64 };
            story.outcome("fixes", if is_odd { 1e300 } else { 2.0 + 3.0 * f64::from(is_treated) });
            for _ in 0..if is_odd { 50 } else { 1 } {
                story.run(0, "x.sh", is_odd.into());
            }
        });
        let verdicts = |settings| {
            let guards = judge(&facts, 50.0, true, &settings);
            [guards[0].verdict, guards[4].verdict]
        };
        assert_eq!(verdicts(guarding("duration", Direction::Lower)), [Verdict::Clear; 2]);
        assert_eq!(verdicts(guarding("fixes", Direction::Lower))[1], Verdict::Harm);
    }
}

#[test]
fn news_that_is_still_to_come_neither_clears_a_stage_nor_shows_harm() {
    let record = |story: &mut Story, number: usize, is_treated: bool| {
        let is_merged = number.is_multiple_of(2);
        // Of one outcome only good news has come, and of the other also the treated arm's bad news.
        for (key, has_come) in [("kept", is_merged), ("merged", is_merged || is_treated)] {
            if has_come {
                story.outcome(key, is_merged);
            }
        }
    };
    let facts = log_of(&[Sessions { count: 300, ..HALVES }], record);
    for key in ["kept", "merged"] {
        assert_eq!(step(&facts, &guarding(key, Direction::Higher)), Step::Wait, "{key}");
    }

    // Once nothing more is waited for, a margin too narrow for the traffic is left to a person.
    let guards = json!({"outcome_days": 0, "outcomes": {"Kept": 0.0001}});
    let guards = serde_json::from_value(guards).unwrap();
    let narrow = Settings { guards, ..guarding("kept", Direction::Higher) };
    assert_eq!(judge(&facts, 50.0, false, &narrow)[4].verdict, Verdict::TooLittleTraffic);
}

#[test]
fn an_outcome_that_one_arm_lacks_more_often_is_left_to_a_person() {
    let facts = log_of(&[Sessions { days_ago: 30.0, ..HALVES }], |story, number, is_treated| {
        if !is_treated || number.is_multiple_of(2) {
            story.outcome("merged", true);
        }
    });
    let guard = &judge(&facts, 50.0, false, &guarding("merged", Direction::Higher))[4];
    assert_eq!(guard.verdict, Verdict::NoData);
    assert_eq!((guard.treated.missing, guard.control.missing), (40, 0));
}

#[test]
fn a_guard_sees_the_values_from_git_that_have_not_settled() {
    let story = |number: usize| {
        let mut story = Story::new(number, 1.0, [offer("a")]);
        story.arm("t", &offer("a"), 50.0, number.is_multiple_of(2));
        story
    };
    let reverted =
        |number| Outcome::parse(&story(number).start.session, "reverted", "true").unwrap();
    let derived = GitOutcomes { outcomes: [0, 2, 4].map(reverted).into(), current_at: Time::now() };
    let home = tempfile::tempdir().unwrap();
    let log = enter(home.path(), (0..8).map(story));
    log.outcomes().record_from_git(&derived).unwrap();
    let facts = log.summaries().all_facts(&Filter::default()).unwrap();
    let guard = &judge(&facts, 50.0, false, &guarding("reverted", Direction::Lower))[4];
    assert_eq!((guard.treated.sessions, guard.treated.pending), (3, 1));
}

#[test]
fn safety_flags_roll_a_version_back() {
    let facts = log_of(&[Sessions { share: 25, ..HALVES }], |story, number, is_treated| {
        if is_treated && number.is_multiple_of(2) {
            story.outcome("safety_flags", 2);
        }
    });
    let reason = "its rate of safety flags was 50% in 40 sessions, against 0% in 120 sessions";
    assert_eq!(
        Step::of(&judge(&facts, 25.0, false, &Settings::default())),
        Step::RollBack(reason.into())
    );
}

#[test]
fn the_last_stage_clears_promptly_unless_its_scripts_fail() {
    let last = |count, code| {
        let stages =
            [Sessions { count: 100, ..HALVES }, Sessions { count, share: 100, days_ago: 1.0 }];
        let facts = log_of(&stages, |story, number, _| {
            story.run(0, "x.sh", if number >= 50 { code } else { 0 });
        });
        Step::of(&judge(&facts, 100.0, true, &Settings::default()))
    };
    assert_eq!(last(9, 0), Step::Wait);
    assert_eq!(last(10, 0), Step::Advance);
    let reason = "its scripts failed in 10 of 60 runs, against 0 of 50";
    assert_eq!(last(10, 3), Step::RollBack(reason.into()));
}

#[test]
fn a_version_does_not_pass_by_never_being_loaded() {
    let facts = log_of(&[HALVES], |story, _, is_treated| {
        if !is_treated {
            story.load(0);
        }
    });
    let reason = "tokens a session: it was loaded in only 0 of 80 sessions, against 80 of 80";
    assert_eq!(step(&facts, &Settings::default()), Step::LeaveToPerson(reason.into()));
}

#[test]
fn a_margin_that_is_meant_as_points_neither_clears_a_version_nor_hides_its_harm() {
    let guards = serde_json::from_value(json!({"outcomes": {"merged": 5}})).unwrap();
    let settings = Settings { guards, ..guarding("merged", Direction::Higher) };
    let merged_unless = |fails: fn(bool) -> bool| {
        log_of(&[HALVES], |story, _, is_treated| {
            story.load(0).outcome("merged", !fails(is_treated));
        })
    };
    let reason = "merged: it is true or false, so its margin must be below 1: 0.05 is 5 points";
    assert_eq!(step(&merged_unless(|_| false), &settings), Step::LeaveToPerson(reason.into()));
    assert!(matches!(step(&merged_unless(|is_treated| is_treated), &settings), Step::RollBack(_)));
}
