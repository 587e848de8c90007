//! Simulated worlds, in which the truth is known.

use lockmount_accesslog::analysis::{Comparison, Estimate, Facts, Filter, lift};

use crate::history::{Dice, Story, enter, offer};

fn facts(stories: impl IntoIterator<Item = Story>) -> Facts {
    let home = tempfile::tempdir().unwrap();
    enter(home.path(), stories).summaries().all_facts(&Filter::default()).unwrap()
}

/// What one world shows of one outcome.
struct Findings {
    association: Comparison,
    offer_effect: Comparison,
}

/// Simulates `count` worlds, and returns their findings for an outcome of each type.
///
/// Each world is a trial in which hard tasks load the skill more often, go worse, and grow commoner
/// just as the share grows.
fn worlds(count: usize, sessions: usize, effect: f64) -> [Vec<Findings>; 2] {
    let mut dice = Dice(1);
    let story = |number: usize| {
        let skill = offer(&format!("w{}", number / sessions));
        let share = if number.is_multiple_of(2) { 0.7 } else { 0.3 };
        let is_hard = dice.falls(share);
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
    let facts = facts((0..count * sessions).map(story));
    let findings = |world, outcome| {
        let comparisons = lift(&facts, &offer(&format!("w{world}")).origin, None, outcome, None);
        let [association, offer_effect] = comparisons.try_into().unwrap();
        Findings { association, offer_effect }
    };
    ["merged", "score"].map(|outcome| (0..count).map(|world| findings(world, outcome)).collect())
}

#[test]
fn a_useless_skill_looks_harmful_and_its_trial_covers_zero() {
    let count = std::env::var("LOCKMOUNT_WORLDS").map_or(200, |count| count.parse().unwrap());
    for results in worlds(count, 100, 0.0) {
        let associations = results.iter().filter_map(|world| world.association.estimate);
        let harmful = associations.filter(|estimate| estimate.difference < 0.0).count();
        let effects = results.iter().filter_map(|world| world.offer_effect.estimate);
        let covering =
            effects.filter(|Estimate { low, high, .. }| *low <= 0.0 && *high >= 0.0).count();
        println!(
            "of {count}: {harmful} negative associations, {covering} intervals that cover zero"
        );
        let count = count as f64;
        assert!(harmful as f64 >= 0.9 * count);
        assert!(covering as f64 >= 0.95 * count);
    }
}

#[test]
fn a_planted_effect_is_recovered() {
    for results in worlds(1, 4000, 0.15) {
        let effect = results[0].offer_effect.estimate.unwrap();
        assert!(effect.low > 0.08 && effect.low < 0.15 && effect.high > 0.15, "{effect:?}");
        assert_eq!(results[0].offer_effect.periods, 2);
    }
}

#[test]
fn the_interval_is_welchs() {
    let story = |number: usize| {
        let mut story = Story::new(number, 1.0, [offer("a")]);
        if number < 10 {
            story.load(0).outcome("x", number * number)
        } else {
            story.outcome("x", number)
        };
        story
    };
    let facts = facts((0..25).map(story));
    let found = lift(&facts, &offer("a").origin, None, "x", None)[0].estimate.unwrap();
    // As SciPy's `ttest_ind(equal_var=False)` gives it.
    assert_eq!(
        format!("{:.3} {:.3} {:.3}", found.difference, found.low, found.high),
        "11.500 -8.816 31.816"
    );
}

#[test]
fn an_interval_widens_for_being_one_of_many() {
    let [_, scores] = worlds(1, 200, 0.15);
    let Findings { association, offer_effect } = &scores[0];
    for (alone, level) in [(association, "(99.8%: "), (offer_effect, "(99.8% at any time: ")] {
        let among_many = alone.clone().among(25);
        let (narrow, wide) = (alone.estimate.unwrap(), among_many.estimate.unwrap());
        assert_eq!(wide.difference, narrow.difference);
        assert!(wide.low < narrow.low && wide.high > narrow.high, "{wide:?}");
        assert!(among_many.in_words().contains(level), "{}", among_many.in_words());
    }
}
