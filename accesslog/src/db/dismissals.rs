//! Remembers the suggestions that people have set aside.

use rusqlite::{Connection, params};

use super::sql;
use crate::Result;
use crate::analysis::Suggestion;

/// The dismissed suggestions of a log.
pub struct Dismissals<'a> {
    pub(super) db: &'a Connection,
}

impl Dismissals<'_> {
    /// Dismisses a suggestion.
    pub fn add(&self, suggestion: &Suggestion) -> Result<()> {
        let Suggestion { id, basis, weight, .. } = suggestion;
        let insert = "INSERT OR REPLACE INTO dismissal (id, basis, weight) VALUES (?, ?, ?)";
        sql::execute(self.db, insert, params![id, basis, weight])?;
        Ok(())
    }

    /// Returns whether a suggestion is dismissed. A dismissal holds until the suggestion is about
    /// another version, or its evidence has doubled.
    pub fn contains(&self, suggestion: &Suggestion) -> Result<bool> {
        let Suggestion { id, basis, weight, .. } = suggestion;
        let mut query = self.db.prepare_cached(
            "SELECT 1 FROM dismissal WHERE id = ?1 AND basis = ?2 AND ?3 < 2 * max(weight, 1)",
        )?;
        Ok(query.exists(params![id, basis, weight])?)
    }
}
