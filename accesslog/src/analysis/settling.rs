//! Keeps the outcomes from git out of every figure until they have settled.
//!
//! `merged` turns true before it can turn false, so among young sessions it is nearly always true.
//! The other outcomes from git also show one kind of value first.

use lockmount_skill::Origin;

use super::Facts;
use super::facts::{RecordedOutcome, SessionFacts};
use crate::Time;
use crate::outcome::days_to_settle;

impl Facts {
    /// Gives the session at `index` an outcome from git. `read_at` is when git was last read: a
    /// session that has grown old since then still has only what was known early.
    pub(crate) fn add_from_git(&mut self, index: usize, outcome: RecordedOutcome, read_at: Time) {
        let settled_until = read_at.days_before(days_to_settle(&outcome.key));
        self.settled_until.insert(outcome.key.clone(), settled_until);
        let session = &mut self.sessions[index];
        if session.started <= settled_until {
            session.outcomes.push(outcome);
        } else {
            session.unsettled.push(outcome);
        }
    }

    /// Says how many values of the outcomes with these `keys` are left out because they have not
    /// settled, if any are. With a `skill`, only the sessions that had it or its trial count.
    pub fn unsettled_in_words(&self, keys: &[String], skill: Option<&Origin>) -> Option<String> {
        let is_wanted = |origin: &Origin| skill.is_none_or(|skill| skill == origin);
        let menu_has_skill: Vec<bool> =
            self.menus.iter().map(|menu| menu.iter().any(|item| is_wanted(&item.origin))).collect();
        let counts = |session: &&SessionFacts| {
            skill.is_none()
                || menu_has_skill[session.menu]
                || session.arms.iter().any(|arm| is_wanted(&arm.origin))
        };
        let mut parts = Vec::new();
        for key in keys {
            let values = self.sessions.iter().filter(counts).flat_map(|session| &session.unsettled);
            let sessions = values.filter(|outcome| outcome.key == *key).count();
            if sessions > 0 {
                let noun = if sessions == 1 { "session" } else { "sessions" };
                let days = days_to_settle(key);
                parts.push(format!("{key} of {sessions} {noun} under {days} days old"));
            }
        }
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}
