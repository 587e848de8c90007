//! What people add to the log: outcomes, and suggestions that they have dismissed.

use std::collections::BTreeSet;

use rusqlite::{OptionalExtension, TransactionBehavior, params};

use super::{Log, tables};
use crate::analysis::Suggestion;
use crate::{Error, Outcome, Result, Time, Value};

impl Log {
    /// Records all or none. A later value replaces an earlier one, and none removes it.
    pub fn record_outcomes(&mut self, outcomes: &[Outcome]) -> Result<()> {
        let tx = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for Outcome { session, key, value } in outcomes {
            let id = tables::session_id(&tx, session)?
                .ok_or_else(|| Error::NoSuchSession(session.clone()))?;
            tx.prepare_cached("DELETE FROM outcome WHERE session = ?1 AND key = ?2")?
                .execute(params![id, key])?;
            if let Some(value) = value {
                let values = params![
                    id,
                    key,
                    value.number(),
                    matches!(value, Value::Boolean(_)),
                    Time::now().0
                ];
                tx.prepare_cached("INSERT INTO outcome VALUES (?, ?, ?, ?, ?, 0)")?
                    .execute(values)?;
            }
            tables::revise(&tx, id)?;
        }
        for key in BTreeSet::from_iter(outcomes.iter().map(|it| &it.key)) {
            let is_mixed = "SELECT total(is_boolean) AND total(value NOT IN (0, 1)) FROM outcome WHERE key = ?1";
            if tx.query_row(is_mixed, [key], |row| row.get(0))? {
                return Err(Error::MixedOutcome(key.clone()));
            }
        }
        Ok(tx.commit()?)
    }

    pub fn dismiss(&mut self, suggestion: &Suggestion) -> Result<()> {
        let Suggestion { id, basis, weight, .. } = suggestion;
        self.db.execute(
            "INSERT OR REPLACE INTO dismissal VALUES (?, ?, ?)",
            params![id, basis, weight],
        )?;
        Ok(())
    }

    /// A dismissal holds until the suggestion is about something else, or its evidence has doubled.
    pub fn is_dismissed(&self, suggestion: &Suggestion) -> Result<bool> {
        let Suggestion { id, basis, weight, .. } = suggestion;
        let mut query = self.db.prepare_cached(
            "SELECT 1 FROM dismissal WHERE id = ?1 AND basis = ?2 AND ?3 < 2 * max(weight, 1)",
        )?;
        Ok(query.query_row(params![id, basis, weight], |_| Ok(())).optional()?.is_some())
    }
}
