//! Decides when the router takes over and when it steps back, by tests that hold at every look.
//!
//! Loads within a session are not independent, so the unit is the session. Its score is
//! `hits - TARGET * loads`, whose mean is at most zero unless recall is above the target. For any
//! stake `s` that keeps `1 + s * score` positive, the product of those factors is then a
//! supermartingale, as in [`crate::analysis::sequence`].
//!
//! The *wealth* is a sum of such products, over several stakes and over every session at which one
//! could begin, with weights that add up to 1. By Ville's inequality, the chance that it ever
//! reaches `1 / ERROR` is at most `ERROR`. The later beginnings let a router recover from a bad past,
//! and from a step back, within that same chance.
//!
//! The *alarm* is the opposite bet. It begins anew whenever it has lost, as in Page's CUSUM, so a
//! long good history does not slow it.

use serde::{Deserialize, Serialize};

use crate::Recalled;

/// The recall that the router must be shown to have.
const TARGET: f64 = 0.95;

/// The chance that a router whose recall is below the target ever takes over.
const ERROR: f64 = 0.05;

/// The least and the greatest limit on how many loads one session counts as. No test can bound a mean
/// without such a limit, and a higher one makes it slower. So between these two, the limit is the most
/// loads that any earlier session had.
const MIN_LIMIT: u32 = 4;
const MAX_LIMIT: u32 = 16;

/// Each stake, as the part of the wealth that the worst session takes away, with its weight.
const STAKES: [(f64, f64); 3] = [(0.9, 0.6), (0.5, 0.25), (0.2, 0.15)];

/// The weight of the products that begin with the first session.
const FIRST_WEIGHT: f64 = 0.8;

/// After how many sessions half of the remaining weight has been given out.
const HALF_SPENT_SESSIONS: f64 = 100.0;

/// How much of [`Promotion::surplus`] is kept from one session to the next.
const SURPLUS_KEPT: f64 = 0.998;

/// The stake of the alarm, which suits a fall to about 0.9.
const ALARM_STAKE: f64 = 1.0;

/// The alarm at which the router steps back.
const MAX_ALARM: f64 = 20.0;

/// What the measured sessions so far show of the router's recall.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Promotion {
    /// Whether the router has taken over.
    pub is_on: bool,
    sessions: u64,
    /// The most loads that one session has had.
    most_loads: u32,
    /// The wealth of each stake, while the router is in shadow.
    wealth: [f64; STAKES.len()],
    /// The sum of the recent scores, with every load in full. It must be positive too, so that
    /// [`MAX_LIMIT`] does not hide misses that gather in very long sessions.
    surplus: f64,
    alarm: f64,
}

impl Promotion {
    /// Adds a session that had the whole catalog.
    pub fn add(&mut self, Recalled { loads, hits }: Recalled) {
        if loads == 0 {
            return;
        }
        let full_score = f64::from(hits.min(loads)) - TARGET * f64::from(loads);
        let limit = f64::from(self.most_loads.clamp(MIN_LIMIT, MAX_LIMIT));
        self.most_loads = self.most_loads.max(loads);
        let score = full_score * (limit / f64::from(loads)).min(1.0);
        self.surplus = self.surplus * SURPLUS_KEPT + full_score;
        if self.is_on {
            // Misses count in full here, since a needless step back does no harm.
            self.alarm = self.alarm.max(1.0) * (1.0 - ALARM_STAKE * score.min(full_score));
            self.is_on = self.alarm < MAX_ALARM;
        } else {
            self.bet(score / (TARGET * limit));
        }
    }

    /// Bets on a score that is scaled so that the worst is -1.
    fn bet(&mut self, score: f64) {
        let beginning = weight_of_beginning(self.sessions);
        self.sessions += 1;
        for (wealth, (stake, weight)) in self.wealth.iter_mut().zip(STAKES) {
            *wealth = (*wealth + beginning * weight) * (1.0 + stake * score);
            // Giving wealth away is always valid, and keeps it finite while the surplus is negative.
            *wealth = wealth.min(1.0 / ERROR);
        }
        if self.wealth.iter().sum::<f64>() >= 1.0 / ERROR && self.surplus > 0.0 {
            *self = Self { is_on: true, wealth: Default::default(), alarm: 1.0, ..*self };
        }
    }
}

/// Returns the weight of the products that begin after this many sessions. All add up to 1.
fn weight_of_beginning(sessions: u64) -> f64 {
    let unspent_after = |sessions: u64| {
        (1.0 - FIRST_WEIGHT) * HALF_SPENT_SESSIONS / (HALF_SPENT_SESSIONS + sessions as f64)
    };
    match sessions.checked_sub(1) {
        None => FIRST_WEIGHT,
        Some(earlier) => unspent_after(earlier) - unspent_after(sessions),
    }
}
