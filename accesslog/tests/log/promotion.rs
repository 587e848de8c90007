//! Simulates when the router takes over and steps back. `docs/recall.md` has the figures, which
//! these tests print.

#![expect(clippy::print_stdout, reason = "the figures are for the manual")]

use lockmount_accesslog::Recalled;
use lockmount_accesslog::analysis::Promotion;

use crate::history::Dice;

const HISTORIES: usize = 1000;

/// How a session's loads are drawn.
#[derive(Clone, Copy, Debug)]
enum Loads {
    /// One to three, each a hit or a miss by itself.
    Independent,
    /// One to three, which are all hits or all misses.
    Together,
    /// One that is a hit, but in every tenth session twelve, which have all the misses together.
    LongSessionsMiss,
}

impl Loads {
    fn draw(self, recall: f64, dice: &mut Dice) -> Recalled {
        let few = 1 + (dice.roll() * 3.0) as u32;
        let (loads, hits) = match self {
            Self::Independent => (few, (0..few).map(|_| u32::from(dice.falls(recall))).sum()),
            Self::Together => (few, few * u32::from(dice.falls(recall))),
            Self::LongSessionsMiss if dice.falls(0.9) => (1, 1),
            // The long sessions have 1.2 of every 2.1 loads.
            Self::LongSessionsMiss => (12, 12 * u32::from(!dice.falls((1.0 - recall) * 2.1 / 1.2))),
        };
        Recalled { loads, hits }
    }

    /// Returns, in order, after how many loads the verdict changed, for each history in which it did
    /// within `most` loads. Each history goes on from `past`.
    fn until_change(self, past: &Promotion, recall: f64, most: u32) -> Vec<u32> {
        let mut dice = Dice(20);
        let history = |_| {
            let mut promotion = past.clone();
            let mut loads = 0;
            while promotion.is_on == past.is_on && loads < most {
                let session = self.draw(recall, &mut dice);
                loads += session.loads;
                promotion.add(session);
            }
            (promotion.is_on != past.is_on).then_some(loads)
        };
        let mut changes = Vec::from_iter((0..HISTORIES).filter_map(history));
        changes.sort_unstable();
        let [median, ninth] = [5, 9].map(|tenths| changes.get(HISTORIES * tenths / 10));
        println!(
            "{self:?} at {recall}, from on = {}: {} of {HISTORIES} changed within {most} loads, \
             half by {median:?}, nine in ten by {ninth:?}",
            past.is_on,
            changes.len(),
        );
        changes
    }
}

/// Returns the state after this many sessions, each with one load.
fn after(sessions: usize, is_hit: impl Fn(usize) -> bool) -> Promotion {
    let mut promotion = Promotion::default();
    for number in 0..sessions {
        promotion.add(Recalled { loads: 1, hits: is_hit(number).into() });
    }
    promotion
}

#[test]
fn a_router_below_the_target_takes_over_in_at_most_one_history_in_twenty() {
    for loads in [Loads::Independent, Loads::Together, Loads::LongSessionsMiss] {
        for recall in [0.93, 0.95] {
            let taken_over = loads.until_change(&Promotion::default(), recall, 5000).len();
            assert!(taken_over <= HISTORIES / 20, "{loads:?} at {recall}: {taken_over}");
        }
    }
}

#[test]
fn a_good_router_takes_over_also_after_a_bad_past() {
    for (recall, most) in [(1.0, 1000), (0.98, 3000)] {
        let loads = Loads::LongSessionsMiss.until_change(&Promotion::default(), recall, 10_000);
        assert!(loads[HISTORIES / 2] <= most);
    }
    let bad_past = after(1000, |number| number % 5 > 0);
    for (past, recall, most) in [
        (Promotion::default(), 1.0, 350),
        (Promotion::default(), 0.98, 700),
        (bad_past, 0.98, 3000),
    ] {
        for loads in [Loads::Independent, Loads::Together] {
            assert!(loads.until_change(&past, recall, 10_000)[HISTORIES / 2] <= most);
        }
    }
}

#[test]
fn the_router_steps_back_soon_after_a_fall_however_long_it_was_good() {
    let good_past = after(100_000, |_| true);
    assert!(good_past.is_on);
    for loads in [Loads::Independent, Loads::Together] {
        for (recall, most) in [(0.5, 20), (0.8, 60), (0.9, 150), (0.93, 400)] {
            assert!(loads.until_change(&good_past, recall, 10_000)[HISTORIES / 2] <= most);
        }
        assert!(loads.until_change(&good_past, 0.98, 1000).len() <= HISTORIES / 20);
    }
    let in_long_sessions = |recall| Loads::LongSessionsMiss.until_change(&good_past, recall, 1000);
    assert!(in_long_sessions(0.9)[HISTORIES / 2] <= 500);
    assert!(in_long_sessions(0.98).len() <= HISTORIES / 10);
}
