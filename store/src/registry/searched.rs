//! Chooses the versions that a search of the whole store ranks, and reads no more of them than that needs.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use rusqlite::Row;

use super::Registry;
use super::columns::Columns;
use super::versions::{SELECT, read};
use crate::search::Searched;
use crate::{Result, Version};

impl Registry {
    /// Lists one version for each origin, with its row's id: the latest that is allowed, or else the
    /// latest candidate. A skill that its source has dropped has none.
    pub fn searched(&self) -> Result<Vec<(i64, Searched)>> {
        // Nearly all versions are stored and allowed. To look the others up is much faster than a join.
        let mut query = self.db.prepare(
            "SELECT id, origin, digest, name, head_order,
                 digest NOT IN (SELECT digest FROM version WHERE state = 'candidate') AS is_allowed
             FROM sighting
             WHERE NOT is_removed AND digest NOT IN (
                 SELECT digest FROM version WHERE NOT is_stored OR state NOT IN ('allowed', 'candidate'))
             ORDER BY id",
        )?;
        let searched = |row: &Row| -> rusqlite::Result<_> {
            Ok((
                row.get("id")?,
                Searched { name: row.parsed("name")?, digest: row.parsed("digest")? },
            ))
        };
        let mut chosen = Vec::new();
        // For each origin, the place of its version among those chosen, and that version's rank.
        let mut by_origin = HashMap::<String, (usize, (bool, Option<i64>))>::new();
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let rank = (row.get("is_allowed")?, row.get("head_order")?);
            match by_origin.entry(row.get("origin")?) {
                Entry::Vacant(first) => {
                    first.insert((chosen.len(), rank));
                    chosen.push(searched(row)?);
                }
                Entry::Occupied(earlier) => {
                    let (place, best) = earlier.into_mut();
                    if rank >= *best {
                        *best = rank;
                        chosen[*place] = searched(row)?;
                    }
                }
            }
        }
        Ok(chosen)
    }

    /// Returns the whole version of one of those rows.
    pub fn searched_version(&self, id: i64) -> Result<Version> {
        Ok(self.db.prepare_cached(&format!("{SELECT} WHERE id = ?1"))?.query_row([id], read)?)
    }
}
