//! The turns of one conversation, and what they say about who asked for a load.

use crate::{DerivationRules, Event, Evidence, Time, Trigger};

/// The time from a person's prompt to the end of the model's answer.
struct Turn {
    began: Time,
    /// `None` while the turn goes on, and for good if it was interrupted.
    ended: Option<Time>,
}

/// A conversation's turns, in order.
#[derive(Default)]
pub(super) struct Turns(Vec<Turn>);

impl Turns {
    /// Notes a person's prompt.
    pub fn begin(&mut self, time: Time) {
        self.0.push(Turn { began: time, ended: None });
    }

    /// Notes that the latest turn is over.
    pub fn end(&mut self, time: Time) {
        if let Some(turn) = self.0.last_mut() {
            turn.ended = Some(time);
        }
    }

    /// Infers who asked for a load at `time`.
    ///
    /// A model acts only within a turn, and a person's load comes just before a turn. An
    /// interrupted turn never ends, so a load in one is a person's if the next turn follows at
    /// once.
    pub fn trigger_at(&self, time: Time, rules: &DerivationRules) -> Trigger {
        let Some(turn) = self.at(time) else { return Trigger::Person };
        let next = self.0.get(self.begun_by(time));
        let is_just_before_next =
            next.is_some_and(|next| next.began.ms_since(time) <= rules.gap_ms);
        if turn.ended.is_none() && is_just_before_next { Trigger::Person } else { Trigger::Model }
    }

    /// Gives an event its turn. What a person does before a prompt belongs to that prompt's turn,
    /// and an inferred load between turns is not the model's doing.
    pub fn assign(&self, event: &mut Event, rules: &DerivationRules) {
        let begun = self.begun_by(event.time);
        let begins_next_turn = event.trigger == Some(Trigger::Person)
            && self.trigger_at(event.time, rules) == Trigger::Person
            && begun < self.0.len();
        let turn = begun + usize::from(begins_next_turn);
        event.turn = (turn > 0).then_some(turn as u32);
        if event.trigger == Some(Trigger::Model)
            && event.evidence == Evidence::Inferred
            && self.at(event.time).is_none()
        {
            event.trigger = Some(Trigger::Unknown);
        }
    }

    /// Counts the turns that had begun by `time`.
    pub fn begun_by(&self, time: Time) -> usize {
        self.0.partition_point(|turn| turn.began <= time)
    }

    fn at(&self, time: Time) -> Option<&Turn> {
        let latest = self.0[..self.begun_by(time)].last();
        latest.filter(|turn| turn.ended.is_none_or(|ended| time <= ended))
    }
}
