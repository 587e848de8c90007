//! Simulated rollouts, in which the truth is known. `docs/guards.md` has the figures of a large run.

mod world;

use self::world::{Dice, Ending, World};
use super::Step;
use crate::analysis::Estimate;
use crate::analysis::sequence::Draw;
use crate::analysis::stats::{self, AnyTime, Side, Stratum};

const STAGES: &[f64] = &[5.0, 25.0, 100.0];

/// Returns how many rollouts of each kind to play, if a large run is asked for.
fn large_run() -> Option<u64> {
    std::env::var("LOCKMOUNT_ROLLOUTS").ok().map(|count| count.parse().unwrap())
}

/// Plays rollouts in a world, prints how they ended, and returns the endings.
///
/// A large run looks after every session. Otherwise there are only `few`, with fewer looks.
fn play(title: &str, few: u64, world: &World) -> Vec<Ending> {
    let many = large_run();
    let seeds = 0..many.unwrap_or(few);
    let endings: Vec<Ending> = seeds.map(|seed| world.play(seed, many.is_some())).collect();
    println!(
        "{title}: of {}, {:.1}% rolled back and {:.1}% complete; sessions {:?}; treated sessions \
         that ran a script {:?} (median, 90th percentile, most)",
        endings.len(),
        100.0 * share(&endings, is_rolled_back),
        100.0 * share(&endings, is_complete),
        spread(endings.iter().map(|ending| ending.sessions)),
        spread(endings.iter().map(|ending| ending.treated_runners)),
    );
    endings
}

fn spread(counts: impl Iterator<Item = usize>) -> [usize; 3] {
    let mut counts: Vec<usize> = counts.collect();
    counts.sort_unstable();
    [counts.len() / 2, counts.len() * 9 / 10, counts.len() - 1].map(|index| counts[index])
}

fn share(endings: &[Ending], is_counted: impl Fn(&Ending) -> bool) -> f64 {
    endings.iter().filter(|ending| is_counted(ending)).count() as f64 / endings.len() as f64
}

fn is_rolled_back(ending: &Ending) -> bool {
    matches!(ending.step, Step::RollBack(_))
}

fn is_complete(ending: &Ending) -> bool {
    ending.step == Step::Advance
}

fn plain() -> World {
    World {
        stages: STAGES,
        max_sessions: 3000,
        load_rate: 0.8,
        body_tokens: [1500, 1800],
        failure_rates: [None, None],
        merge_rates: None,
        bad_news_days: [0.0, 0.0],
        has_drift: false,
    }
}

#[test]
fn a_harmless_version_is_seldom_rolled_back_and_usually_completes() {
    let sound = World { failure_rates: [Some(0.0); 2], ..plain() };
    let flaky = World { failure_rates: [Some(0.1); 2], ..plain() };
    let merging = World { merge_rates: Some([0.7; 2]), ..flaky };
    let hostile =
        World { bad_news_days: [5.0, 1.0], has_drift: true, max_sessions: 5000, ..merging };
    let worlds = [
        ("no script", plain()),
        ("sound script", sound),
        ("flaky script", flaky),
        ("and a merge rate", merging),
        ("and drift and late news", hostile),
    ];
    let mut all = Vec::new();
    for (title, world) in worlds {
        all.extend(play(title, 8, &world));
    }
    assert!(share(&all, is_rolled_back) <= 0.05);
    assert!(share(&all, is_complete) >= 0.85);
}

#[test]
fn a_script_that_always_fails_is_rolled_back_within_twenty_runs() {
    for stages in [STAGES, &[25.0, 100.0], &[50.0, 100.0]] {
        for usual in [Some(0.0), Some(0.1), None] {
            let world = World { stages, failure_rates: [usual, Some(1.0)], ..plain() };
            let endings = play(&format!("broken at {}%, against {usual:?}", stages[0]), 20, &world);
            assert_eq!(share(&endings, is_rolled_back), 1.0);
            assert!(share(&endings, |ending| ending.treated_runners <= 20) >= 0.99);
        }
    }
}

#[test]
fn a_fall_of_ten_points_in_the_merge_rate_is_usually_rolled_back() {
    let at_once = World { merge_rates: Some([0.7, 0.6]), ..plain() };
    let late = World { bad_news_days: [3.0, 3.0], max_sessions: 3500, ..at_once };
    let mut all = play("merges fall", 10, &at_once);
    all.extend(play("merges fall, with late news", 10, &late));
    assert!(share(&all, is_rolled_back) >= 0.8);
}

#[test]
fn a_version_with_far_more_tokens_is_rolled_back() {
    let endings = play("bloated", 10, &World { body_tokens: [1500, 15_000], ..plain() });
    assert_eq!(share(&endings, is_rolled_back), 1.0);
}

#[test]
fn an_offer_effect_may_be_looked_at_after_every_session_and_welchs_interval_may_not() {
    let trials = large_run().unwrap_or(20);
    let excludes_zero = |Estimate { low, high, .. }| low > 0.0 || high < 0.0;
    let mut any_time_misses = 0;
    let mut welch_misses = 0;
    for seed in 0..trials {
        let mut dice = Dice(seed);
        let mut draws = Vec::new();
        let mut stratum = Stratum::default();
        let mut has_any_time_missed = false;
        let mut has_welch_missed = false;
        for _ in 0..300 {
            let is_treated = dice.falls(0.25);
            // A long tail, as durations have.
            let value = Some((1.0 - dice.roll()).ln().powi(2));
            draws.push(Draw { chance: 0.25, is_treated, value });
            stratum.add(if is_treated { Side::With } else { Side::Without }, value);
            if let Some(welch) = stats::difference(&[stratum], 0.05) {
                let any_time = AnyTime::of(&draws, false).around(welch.difference, 0.05);
                has_any_time_missed |= excludes_zero(any_time);
                has_welch_missed |= excludes_zero(welch);
            }
        }
        any_time_misses += u64::from(has_any_time_missed);
        welch_misses += u64::from(has_welch_missed);
    }
    println!("of {trials} trials, {any_time_misses} ever exclude zero; by Welch, {welch_misses}");
    assert!(any_time_misses * 20 <= trials);
    assert!(welch_misses * 20 > trials);
}
