//! The tables `version`, with a row for each digest, and `sighting`, with one for each place where
//! a digest was found.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashSet;

use lockmount_skill::{Content, Digest, Origin, Route, State, clock};
use rusqlite::{Connection, OptionalExtension, Row, named_params, params};

use super::columns::Columns;
use super::purges::Purges;
use crate::remote::Listed;
use crate::{History, NewVersion, Result, Standing, Timestamp, Version};

pub(super) const SELECT: &str = "
    SELECT *, coalesce(
        head_order = (SELECT max(head_order) FROM sighting WHERE origin = s.origin), 0
    ) AS is_head
    FROM sighting s JOIN version USING (digest)";

#[derive(Clone, Copy)]
pub(crate) struct Versions<'a> {
    pub(super) db: &'a Connection,
}

impl Versions<'_> {
    /// Lists the versions whose files are in the store, by name and origin, oldest first.
    pub fn stored(self) -> Result<Vec<Version>> {
        let mut versions = self.list(true)?;
        // An earlier release, or a pull, may have entered a head under each spelling of an origin.
        let mut heads: Vec<_> =
            versions.iter_mut().filter(|version| version.history.is_head).collect();
        heads.sort_by_key(|head| Reverse(head.history.head_order));
        let mut seen = HashSet::new();
        for Version { origin, history, .. } in heads {
            history.is_head = seen.insert(&*origin);
        }
        drop_second_spellings(&mut versions);
        Ok(versions)
    }

    /// Lists the versions whose files are not in the store, in the same order.
    pub fn collected(self) -> Result<Vec<Version>> {
        self.list(false)
    }

    /// Lists those of them that a set can still name: the purged ones, and those of a remote.
    pub fn absent(self) -> Result<Vec<Version>> {
        let sql = format!(
            "{SELECT} WHERE NOT is_stored AND (
                 (is_shared AND EXISTS (SELECT 1 FROM remote))
                 OR digest IN (SELECT digest FROM decision WHERE about = 'purge')
             ) ORDER BY name, origin, id"
        );
        let mut versions = self.db.prepare(&sql)?.query_map([], read)?.collect::<Result<_, _>>()?;
        drop_second_spellings(&mut versions);
        Ok(versions)
    }

    fn list(self, is_stored: bool) -> Result<Vec<Version>> {
        let sql = format!("{SELECT} WHERE is_stored = ?1 ORDER BY name, origin, id");
        Ok(self.db.prepare(&sql)?.query_map([is_stored], read)?.collect::<Result<_, _>>()?)
    }

    /// Returns a stored version as it was found at `origin`.
    pub fn at(self, digest: &Digest, origin: &Origin) -> Result<Option<Version>> {
        let sql = format!("{SELECT} WHERE is_stored AND origin = ?1 AND digest = ?2");
        let values = params![origin.as_str(), digest.to_string()];
        Ok(self.db.prepare_cached(&sql)?.query_row(values, read).optional()?)
    }

    /// Returns a version as it was found at `origin`, whether or not its files are stored.
    pub fn known_at(self, digest: &Digest, origin: &Origin) -> Result<Option<Version>> {
        let sql = format!("{SELECT} WHERE origin = ?1 AND digest = ?2");
        let values = params![origin.as_str(), digest.to_string()];
        Ok(self.db.prepare_cached(&sql)?.query_row(values, read).optional()?)
    }

    /// Returns a stored version as it was found at `origin`, or else as it was first found anywhere.
    pub fn at_or_anywhere(self, digest: &Digest, origin: &Origin) -> Result<Option<Version>> {
        if let Some(version) = self.at(digest, origin)? {
            return Ok(Some(version));
        }
        let sql = format!("{SELECT} WHERE is_stored AND digest = ?1 ORDER BY id");
        Ok(self.db.query_row(&sql, [digest.to_string()], read).optional()?)
    }

    /// Returns `origin` as the registry spells it, so that its labels and heads go on from there.
    pub fn known_spelling(self, origin: Origin) -> Result<Origin> {
        let spellings: Vec<_> = origin.spellings().collect();
        let [given, other] = &spellings[..] else { return Ok(origin) };
        let mut query = self.db.prepare_cached(
            "SELECT origin FROM sighting WHERE origin IN (?1, ?2)
             ORDER BY head_order DESC, id DESC LIMIT 1",
        )?;
        Ok(query
            .query_row([given, other], |row| row.parsed("origin"))
            .optional()?
            .unwrap_or(origin))
    }

    /// Returns whether any version was added, synced or imported at `origin`.
    pub fn has_head(self, origin: &Origin) -> Result<bool> {
        let sql = "SELECT 1 FROM sighting WHERE origin IN (?1, ?2) AND head_order";
        let values = params![origin.as_str(), origin.spellings().nth(1)];
        Ok(self.db.prepare_cached(sql)?.exists(values)?)
    }

    /// Returns whether a digest has been the head of `origin`.
    pub fn was_head_of(self, digest: &Digest, origin: &Origin) -> Result<bool> {
        let sql = "SELECT 1 FROM sighting WHERE origin = ?1 AND digest = ?2 AND head_order";
        Ok(self.db.prepare_cached(sql)?.exists(params![origin.as_str(), digest.to_string()])?)
    }

    /// Returns the label that a digest has at `origin`, also if `gc` has removed it.
    pub fn label(self, digest: &Digest, origin: &Origin) -> Result<Option<String>> {
        let sql = "SELECT label FROM sighting WHERE digest = ?1 AND origin = ?2";
        let values = params![digest.to_string(), origin.as_str()];
        Ok(self.db.query_row(sql, values, |row| row.get("label")).optional()?)
    }

    pub fn state(self, digest: &Digest) -> Result<Option<State>> {
        let mut query = self.db.prepare_cached("SELECT state FROM version WHERE digest = ?1")?;
        Ok(query.query_row([digest.to_string()], |row| row.parsed("state")).optional()?)
    }

    pub fn not_allowed(self) -> Result<Vec<(Digest, State)>> {
        let mut query = self.db.prepare("SELECT digest, state FROM version WHERE state != ?1")?;
        let read = |row: &Row| Ok((row.parsed("digest")?, row.parsed("state")?));
        Ok(query.query_map([State::Allowed.to_string()], read)?.collect::<Result<_, _>>()?)
    }

    pub fn is_imported(self, digest: &Digest) -> Result<bool> {
        let sql = "SELECT 1 FROM version WHERE digest = ?1 AND is_imported";
        Ok(self.db.prepare_cached(sql)?.exists([digest.to_string()])?)
    }

    /// Returns whether a digest has been the head of any origin.
    pub fn was_ever_head(self, digest: &Digest) -> Result<bool> {
        let sql = "SELECT 1 FROM sighting WHERE digest = ?1 AND head_order";
        Ok(self.db.prepare_cached(sql)?.exists([digest.to_string()])?)
    }

    /// Enters a digest, or marks a known one as stored. Returns whether the digest is new.
    pub fn insert_content(self, version: &NewVersion) -> Result<bool> {
        let NewVersion { digest, standing, .. } = version;
        let purges = Purges { db: self.db };
        let mut content = Cow::Borrowed(&version.content);
        // Text that is written and then cleared would stay in the free space of its page.
        if purges.has(digest)? {
            let blank = content.to_mut();
            blank.description.clear();
            blank.job = None;
            blank.extends = None;
        }
        let mut insert = self.db.prepare_cached(
            "INSERT OR IGNORE INTO version (
                 digest, description, files, bytes, body_tokens, job, extends, is_manual, state,
                 is_stored, is_imported, is_provisional, routes, grants, is_shared
             ) VALUES (
                 :digest, :description, :files, :bytes, :body_tokens, :job, :extends, :is_manual,
                 :state, 1, :is_imported, :is_provisional, :routes, '', 0
             )",
        )?;
        let inserted = insert.execute(named_params! {
            ":digest": digest.to_string(),
            ":description": content.description,
            ":files": content.files,
            ":bytes": content.bytes,
            ":body_tokens": content.body_tokens,
            ":job": content.job,
            ":extends": content.extends,
            ":is_manual": content.is_manual,
            ":state": standing.state.to_string(),
            ":is_imported": standing.is_imported,
            ":is_provisional": standing.is_provisional,
            ":routes": Route::list(&content.routes),
        })?;
        if inserted == 0 {
            self.restore(digest, &content)?;
        }
        purges.apply(digest)?;
        Ok(inserted > 0)
    }

    /// Marks a known digest as stored, and enters what its files say if it was absent so far.
    fn restore(self, digest: &Digest, content: &Content) -> Result<()> {
        let mut update = self.db.prepare_cached(
            "UPDATE version SET
                 is_stored = 1, description = :description, files = :files, bytes = :bytes,
                 body_tokens = :body_tokens, job = :job, extends = :extends,
                 is_manual = :is_manual, routes = :routes
             WHERE digest = :digest AND NOT is_stored",
        )?;
        let restored = update.execute(named_params! {
            ":digest": digest.to_string(),
            ":description": content.description,
            ":files": content.files,
            ":bytes": content.bytes,
            ":body_tokens": content.body_tokens,
            ":job": content.job,
            ":extends": content.extends,
            ":is_manual": content.is_manual,
            ":routes": Route::list(&content.routes),
        })?;
        if restored > 0 {
            let mut update = self.db.prepare_cached(
                "UPDATE sighting SET catalog_tokens = ?2, is_regular = ?3, added = ?4
                 WHERE digest = ?1 AND catalog_tokens = 0",
            )?;
            let Content { catalog_tokens, is_regular, .. } = content;
            let now = Timestamp::now().to_string();
            update.execute(params![digest.to_string(), catalog_tokens, is_regular, now])?;
        }
        Ok(())
    }

    /// Enters a line of an index without its files, with zeros for all that those would say. Returns
    /// whether the digest is new.
    ///
    /// A digest that is stored gets no sighting here, since that would pass for a fetched one.
    pub fn insert_absent(self, listed: &Listed) -> Result<bool> {
        let Listed { digest, origin, name, label, imported, .. } = listed;
        let digest = digest.to_string();
        let mut insert_content = self.db.prepare_cached(
            "INSERT OR IGNORE INTO version (
                 digest, description, files, bytes, body_tokens, is_manual, state, is_stored,
                 is_imported, is_provisional, routes, grants, is_shared
             ) VALUES (?1, '', 0, 0, 0, 0, ?2, 0, ?3, 0, '', '', 1)",
        )?;
        let inserted =
            insert_content.execute(params![digest, State::Candidate.to_string(), imported])?;
        let mut insert_sighting = self.db.prepare_cached(
            "INSERT OR IGNORE INTO sighting (
                 origin, digest, name, label, catalog_tokens, added, is_regular
             ) SELECT ?1, digest, ?3, ?4, 0, ?5, 1 FROM version WHERE digest = ?2 AND NOT is_stored",
        )?;
        let now = Timestamp::now().to_string();
        insert_sighting.execute(params![origin.as_str(), digest, name.as_str(), label, now])?;
        Ok(inserted > 0)
    }

    /// Enters that a version was found at its origin. Returns whether it is new there.
    ///
    /// Labels are counted, and kept, across the origin's spellings, since a pull may bring both.
    pub fn insert_sighting(self, version: &NewVersion) -> Result<bool> {
        let mut insert = self.db.prepare_cached(
            "INSERT OR IGNORE INTO sighting (
                 origin, digest, name, label, catalog_tokens, added, is_regular
             ) VALUES (
                 :origin, :digest, :name,
                 coalesce(
                     :label,
                     (SELECT label FROM sighting WHERE origin = :other AND digest = :digest),
                     'r' || (
                         SELECT count(DISTINCT digest) + 1 FROM sighting
                         WHERE origin IN (:origin, :other)
                     )
                 ),
                 :catalog_tokens, :added, :is_regular
             )",
        )?;
        let inserted = insert.execute(named_params! {
            ":origin": version.origin.as_str(),
            ":other": version.origin.spellings().nth(1),
            ":digest": version.digest.to_string(),
            ":name": version.name.as_str(),
            ":label": version.label,
            ":catalog_tokens": version.content.catalog_tokens,
            ":added": Timestamp::now().to_string(),
            ":is_regular": version.content.is_regular,
        })?;
        Ok(inserted > 0)
    }

    /// Makes a digest the head of `origin`. The order of heads is the time in microseconds, so that
    /// publishers agree on it, but it always rises.
    pub fn make_head(self, digest: &Digest, origin: &Origin) -> Result<()> {
        let mut update = self.db.prepare_cached(
            "UPDATE sighting SET head_order = max(?3, latest + 1)
             FROM (SELECT coalesce(max(head_order), 0) AS latest FROM sighting WHERE origin = ?1)
             WHERE origin = ?1 AND digest = ?2 AND head_order IS NOT latest",
        )?;
        update.execute(params![origin.as_str(), digest.to_string(), clock::now()])?;
        Ok(())
    }

    /// Puts a digest before all heads of `origin`, unless it has a place among them.
    pub fn make_earliest_head(self, digest: &Digest, origin: &Origin) -> Result<()> {
        let mut update = self.db.prepare_cached(
            "UPDATE sighting SET head_order = max(1, earliest - 1)
             FROM (SELECT coalesce(min(head_order), 0) AS earliest FROM sighting WHERE origin = ?1)
             WHERE origin = ?1 AND digest = ?2 AND head_order IS NULL",
        )?;
        update.execute(params![origin.as_str(), digest.to_string()])?;
        Ok(())
    }

    /// Records that a folder of `origin` holds a digest now. Like the order of heads, this order is
    /// the time in microseconds, but always rises.
    pub fn mark_held(self, digest: &Digest, origin: &Origin) -> Result<()> {
        let mut update = self.db.prepare_cached(
            "UPDATE sighting SET held_order = max(?3, latest + 1)
             FROM (SELECT coalesce(max(held_order), 0) AS latest FROM sighting WHERE origin = ?1)
             WHERE origin = ?1 AND digest = ?2",
        )?;
        update.execute(params![origin.as_str(), digest.to_string(), clock::now()])?;
        Ok(())
    }

    /// Records whether only snapshots have found a digest at `origin`.
    pub fn set_snapshot(self, digest: &Digest, origin: &Origin, is_snapshot: bool) -> Result<()> {
        let mut update = self.db.prepare_cached(
            "UPDATE sighting SET is_snapshot = ?3
             WHERE origin = ?1 AND digest = ?2 AND is_snapshot != ?3",
        )?;
        update.execute(params![origin.as_str(), digest.to_string(), is_snapshot])?;
        Ok(())
    }

    pub fn mark_imported(self, digest: &Digest) -> Result<()> {
        let sql = "UPDATE version SET is_imported = 1 WHERE digest = ?1";
        self.db.execute(sql, [digest.to_string()])?;
        Ok(())
    }

    /// Marks a digest as one whose files are gone. Its labels and decisions stay.
    pub fn mark_collected(self, digest: &Digest) -> Result<()> {
        let sql = "UPDATE version SET is_stored = 0 WHERE digest = ?1";
        self.db.prepare_cached(sql)?.execute([digest.to_string()])?;
        Ok(())
    }

    /// Gives those of an index's versions that the store has the labels and heads of that index.
    pub fn align(self, listed: &[Listed]) -> Result<()> {
        let mut update_content = self.db.prepare_cached(
            "UPDATE version SET is_shared = 1, is_imported = is_imported OR ?2
             WHERE digest = ?1 AND (NOT is_shared OR ?2 > is_imported)",
        )?;
        // A home that has sources of its own knows best what has gone from them.
        let mut update_sighting = self.db.prepare_cached(
            "UPDATE sighting SET
                 label = :label,
                 published_head = coalesce(:head, 0),
                 head_order = nullif(max(coalesce(head_order, 0), coalesce(:head, 0)), 0),
                 is_removed = iif(
                     EXISTS (SELECT 1 FROM source WHERE NOT is_published),
                     (is_removed OR :removed) AND origin NOT IN (SELECT origin FROM source_skill),
                     :removed
                 )
             WHERE origin = :origin AND digest = :digest
                 AND (label != :label OR head_order IS NOT :head OR is_removed != :removed
                     OR published_head IS NOT coalesce(:head, 0))",
        )?;
        for Listed { digest, origin, label, head, imported, removed, .. } in listed {
            let digest = digest.to_string();
            update_content.execute(params![digest, imported])?;
            update_sighting.execute(named_params! {
                ":origin": origin.as_str(),
                ":digest": digest,
                ":label": label,
                ":head": head,
                ":removed": removed,
            })?;
        }
        self.yield_labels(listed)
    }
}

/// Keeps one row of a version that was found under both spellings of its origin: the head if that is
/// one of them, else the first.
fn drop_second_spellings(versions: &mut Vec<Version>) {
    let key = |version: &Version| (version.digest, version.origin.clone());
    let heads = versions.iter().filter(|version| version.history.is_head);
    let mut seen: HashSet<_> = heads.map(key).collect();
    versions.retain(|version| version.history.is_head || seen.insert(key(version)));
}

pub(super) fn read(row: &Row) -> rusqlite::Result<Version> {
    Ok(Version {
        name: row.parsed("name")?,
        origin: row.parsed("origin")?,
        digest: row.parsed("digest")?,
        label: row.get("label")?,
        content: Content {
            description: row.get("description")?,
            files: row.get("files")?,
            bytes: row.get("bytes")?,
            catalog_tokens: row.get("catalog_tokens")?,
            body_tokens: row.get("body_tokens")?,
            is_regular: row.get("is_regular")?,
            is_manual: row.get("is_manual")?,
            job: row.get("job")?,
            extends: row.get("extends")?,
            routes: row.routes("routes")?,
        },
        history: History {
            added: Some(row.parsed("added")?),
            is_head: row.get("is_head")?,
            head_order: row.get("head_order")?,
            is_removed: row.get("is_removed")?,
            is_snapshot: row.added_later("is_snapshot")?,
            held_order: row.added_later("held_order")?,
        },
        standing: Standing {
            state: row.parsed("state")?,
            is_imported: row.get("is_imported")?,
            is_provisional: row.get("is_provisional")?,
            grants: row.routes("grants")?,
        },
    })
}
