//! Simulated worlds, in which the truth is known.

#[path = "../../../tests/support/history.rs"]
pub mod history;

use history::{Dice, Story, enter, offer};
use lockmount_accesslog::analysis::{Comparison, Filter, Wanted, lift};

/// Each world is a trial in which hard tasks load the skill more often, go worse, and grow commoner
/// just as the share grows. Returns the association and the offer effect of each, for each outcome.
fn worlds(count: usize, sessions: usize, effect: f64) -> [Vec<Vec<Comparison>>; 2] {
    let (home, mut dice) = (tempfile::tempdir().unwrap(), Dice(1));
    let story = |number: usize| {
        let (skill, is_late) =
            (offer(&format!("w{}", number / sessions)), number.is_multiple_of(2));
        let (share, is_hard) =
            (if is_late { 0.7 } else { 0.3 }, dice.falls(if is_late { 0.7 } else { 0.3 }));
        let is_treated = dice.falls(share);
        let mut story = Story::new(number, 1.0, is_treated.then(|| skill.clone()));
        if is_treated && dice.falls(if is_hard { 0.8 } else { 0.2 }) {
            story.load(0);
        }
        let lift = effect * f64::from(is_treated) - 0.5 * f64::from(is_hard);
        story.arm("t", &skill, share * 100.0, is_treated).outcome("merged", dice.falls(0.7 + lift));
        story.outcome("score", lift + dice.roll() * dice.roll());
        story
    };
    let facts =
        enter(home.path(), (0..count * sessions).map(story)).all_facts(&Filter::default()).unwrap();
    let of = |world, outcome| {
        lift(&facts, Wanted { skill: &format!("/skills/w{world}"), pin: None }, outcome, None)
    };
    ["merged", "score"].map(|outcome| (0..count).map(|world| of(world, outcome)).collect())
}

#[test]
fn a_useless_skill_looks_harmful_and_its_trial_covers_zero() {
    let count = std::env::var("LOCKMOUNT_WORLDS").map_or(200, |count| count.parse().unwrap());
    for results in worlds(count, 100, 0.0) {
        let harmful = results
            .iter()
            .filter(|it| it[0].estimate.is_some_and(|it| it.difference < 0.0))
            .count();
        let covering = results
            .iter()
            .filter(|it| it[1].estimate.is_some_and(|it| it.low <= 0.0 && it.high >= 0.0))
            .count();
        println!(
            "of {count}: {harmful} negative associations, {covering} intervals that cover zero"
        );
        let (count, deviation) = (count as f64, (count as f64 * 0.95 * 0.05).sqrt());
        assert!(harmful as f64 >= 0.9 * count);
        assert!((covering as f64 - 0.95 * count).abs() <= 3.0 * deviation);
    }
}

#[test]
fn a_planted_effect_is_recovered() {
    for results in worlds(1, 4000, 0.15) {
        let effect = results[0][1].estimate.unwrap();
        assert!(effect.low > 0.1 && effect.low < 0.15 && effect.high > 0.15, "{effect:?}");
        assert_eq!(results[0][1].periods, 2);
    }
}

#[test]
fn the_interval_is_welchs() {
    let home = tempfile::tempdir().unwrap();
    let story = |number: usize| {
        let mut story = Story::new(number, 1.0, [offer("a")]);
        if number < 10 {
            story.load(0).outcome("x", number * number)
        } else {
            story.outcome("x", number)
        };
        story
    };
    let facts = enter(home.path(), (0..25).map(story)).all_facts(&Filter::default()).unwrap();
    let found = lift(&facts, Wanted { skill: "a", pin: None }, "x", None)[0].estimate.unwrap();
    // As SciPy's `ttest_ind(equal_var=False)` gives it.
    assert_eq!(
        format!("{:.3} {:.3} {:.3}", found.difference, found.low, found.high),
        "11.500 -8.816 31.816"
    );
}
