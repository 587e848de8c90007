//! What the store knows about its blobs: versions, origins, signatures and decisions.
//!
//! ```text
//! store/registry.db    SQLite in WAL mode; `user_version` is its format
//! ```
//!
//! It is created and migrated under an `flock` on `store/`, because SQLite does not wait for a
//! rival when it switches a new file to WAL. It is apart from the access log, so that a busy log
//! never delays a decision.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{
    Connection, OpenFlags, OptionalExtension, Row, Transaction, TransactionBehavior, params,
};

use crate::attestation::{INTAKE_PREDICATE, ORIGIN_PREDICATE};
use crate::error::IoContext;
use crate::skill::{Route, Routes};
use crate::standing::{Basis, Ruling};
use crate::{Digest, Error, Origin, Result, State, Version, former};

const FILE: &str = "registry.db";

/// Each takes the registry from the format of its index to the next.
const MIGRATIONS: &[&str] = &[include_str!("registry.sql")];

const SELECT_VERSIONS: &str = "
    SELECT name, description, origin, digest, label, state, files, bytes, catalog_tokens,
           body_tokens, added,
           coalesce(head_order = (SELECT max(head_order) FROM sighting WHERE origin = s.origin), 0),
           is_regular, job, extends, is_manual, head_order, is_imported, is_provisional, routes, grants,
           is_removed
    FROM sighting s JOIN version USING (digest)";

/// A signed version whose blobs are in the store. Its label is empty if it gives itself none.
pub(crate) struct Entry {
    pub version: Version,
    pub envelope: String,
    /// Its folder, and that folder's stamp.
    pub found: Option<(PathBuf, Digest)>,
    /// The envelope of how it came, if by `import` or `sync`.
    pub intake: Option<String>,
    /// For its state.
    pub reason: String,
    /// Other digests of the same skill. See [`former`].
    pub former: Vec<Digest>,
}

/// Who enters versions, and with what effect.
pub(crate) struct Entering<'a> {
    pub key_id: &'a str,
    pub actor: &'a str,
    /// Whether it is only for a session.
    pub is_passing: bool,
    pub moves_head: bool,
}

pub(crate) struct Registry(pub Connection);

impl Registry {
    pub fn open(store: &Path) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(store).doing("create", store)?;
        // These are made only after a registry is, so they must be looked at first.
        let was_in_use = ["blobs", "lease"].iter().any(|name| store.join(name).exists());
        let path = store.join(FILE);
        if was_in_use && !path.metadata().is_ok_and(|found| found.len() > 0) {
            return Err(Error::LostRegistry(path));
        }
        let mut db = Connection::open(&path)?;
        db.busy_timeout(Duration::from_secs(60))?;
        if was_in_use && pending(&db)?.len() == MIGRATIONS.len() {
            return Err(Error::LostRegistry(path));
        }
        if !pending(&db)?.is_empty() {
            let guard = File::open(store).doing("open", store)?;
            guard.lock().doing("lock", store)?;
            // SQLite gives its other files the mode of this one.
            fs::set_permissions(&path, Permissions::from_mode(0o600)).doing("protect", &path)?;
            db.pragma_update(None, "journal_mode", "wal")?;
            let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            tx.execute_batch(&pending(&tx)?.concat())?;
            tx.pragma_update(None, "user_version", MIGRATIONS.len())?;
            tx.commit()?;
        }
        Ok(Self(db))
    }

    /// Opens the registry without the file of shared memory that SQLite usually makes, for which a
    /// full disk has no room. No other process can use the registry meanwhile.
    pub fn open_alone(store: &Path) -> Result<Self> {
        let db = Connection::open_with_flags(store.join(FILE), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        db.busy_timeout(Duration::from_secs(5))?;
        db.pragma_update(None, "locking_mode", "exclusive")?;
        Ok(Self(db))
    }

    /// Enters all or none. Returns each version, and whether it is new at its origin.
    pub fn enter(&mut self, entries: &[Entry], how: &Entering) -> Result<Vec<(Version, bool)>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let tx = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let entered: Result<_> = entries.iter().map(|entry| enter(&tx, entry, how)).collect();
        let entered = entered?;
        tx.commit()?;
        Ok(entered)
    }

    /// The stamp that `folder` had when it was last read, and the version that it held.
    pub fn last_read(&self, folder: &Path, origin: &Origin) -> Result<Option<(Digest, Version)>> {
        let mut query =
            self.0.prepare_cached("SELECT stamp, digest FROM folder WHERE path = ?1")?;
        let found =
            query.query_row([folder.as_os_str().as_bytes()], |row| row.try_into()).optional()?;
        let Some((Parsed(stamp), Parsed(digest))) = found else { return Ok(None) };
        Ok(version_at(&self.0, &digest, origin).optional()?.map(|version| (stamp, version)))
    }

    /// The versions that are stored, or else those that `gc` has removed. They are sorted by name
    /// and origin, oldest first.
    pub fn versions(&self, is_stored: bool) -> Result<Vec<Version>> {
        let mut query = self.0.prepare(&format!(
            "{SELECT_VERSIONS} WHERE is_stored = ?1 ORDER BY name, origin, id"
        ))?;
        Ok(query.query_map([is_stored], version)?.collect::<Result<_, _>>()?)
    }

    /// The version as found at `origin`, else as first found anywhere.
    pub fn version(&self, digest: &Digest, origin: &Origin) -> Result<Option<Version>> {
        if let Some(found) = version_at(&self.0, digest, origin).optional()? {
            return Ok(Some(found));
        }
        let anywhere = format!("{SELECT_VERSIONS} WHERE is_stored AND digest = ?1 ORDER BY id");
        Ok(self.0.query_row(&anywhere, [digest.to_string()], version).optional()?)
    }

    /// The envelopes of a version's claims of one kind, those about `origin` first.
    pub fn envelopes(
        &self,
        predicate: &str,
        digest: &Digest,
        origin: &Origin,
    ) -> Result<Vec<String>> {
        let mut query = self.0.prepare_cached(
            "SELECT envelope FROM attestation WHERE digest = ?1 AND predicate = ?2
             ORDER BY origin != ?3, rowid",
        )?;
        let values = params![digest.to_string(), predicate, origin.as_str()];
        Ok(query.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}

fn pending(db: &Connection) -> Result<&'static [&'static str]> {
    let found: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let known = MIGRATIONS.len() as u32;
    MIGRATIONS.get(found as usize..).ok_or(Error::NewerFormat { what: "the store", found, known })
}

pub(crate) fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

fn enter(tx: &Transaction, entry: &Entry, how: &Entering) -> Result<(Version, bool)> {
    let Entry { version, envelope, found, intake, reason, former } = entry;
    let basis = match version.provisional {
        true => Basis::Rule,
        false if how.is_passing => Basis::Session,
        false => Basis::Operator,
    };
    let ruling = Ruling::new(version.digest, version.state, basis, how.actor, reason);
    let inherited = former::revocations(tx, &version.digest, former)?;
    if insert_content(tx, version)? {
        // It overrules nothing, so a revocation that was pulled before the version came still holds.
        ruling.enter(tx, false)?;
    } else if intake.is_some() && judge_again(tx, version)? {
        ruling.overrule(tx)?;
    }
    former::inherit(tx, &version.digest, former, &inherited)?;
    let new_here = insert_sighting(tx, &former::relabelled(tx, version, former)?)?;
    for (predicate, envelope) in
        intake.iter().map(|it| (INTAKE_PREDICATE, it)).chain([(ORIGIN_PREDICATE, envelope)])
    {
        insert_envelope(tx, version, predicate, how.key_id, envelope)?;
    }
    let digest = version.digest.to_string();
    if let Some((folder, stamp)) = found {
        tx.prepare_cached("INSERT OR REPLACE INTO folder VALUES (?1, ?2, ?3)")?
            .execute(params![folder.as_os_str().as_bytes(), stamp.to_string(), digest])?;
    }
    if how.moves_head {
        tx.prepare_cached(
            "UPDATE sighting SET head_order = max(?3, latest + 1)
             FROM (SELECT coalesce(max(head_order), 0) AS latest FROM sighting WHERE origin = ?1)
             WHERE origin = ?1 AND digest = ?2 AND head_order IS NOT latest",
        )?
        .execute(params![
            version.origin.as_str(),
            digest,
            jiff::Timestamp::now().as_microsecond()
        ])?;
    }
    Ok((version_at(tx, &version.digest, &version.origin)?, new_here))
}

/// Returns whether it is new.
pub(crate) fn insert_content(db: &Connection, it: &Version) -> Result<bool> {
    let (digest, state, routes) =
        (it.digest.to_string(), it.state.to_string(), Route::list(&it.routes));
    let new = db
        .prepare_cached(
            "INSERT OR IGNORE INTO version VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?, '', 0)",
        )?
        .execute(params![
            digest,
            it.description,
            it.files,
            it.bytes,
            it.body_tokens,
            it.job,
            it.extends,
            it.is_manual,
            state,
            it.imported,
            it.provisional,
            routes
        ])?;
    db.prepare_cached("UPDATE version SET is_stored = 1 WHERE digest = ?1 AND NOT is_stored")?
        .execute([digest])?;
    Ok(new > 0)
}

/// Returns whether it is new at its origin.
pub(crate) fn insert_sighting(db: &Connection, it: &Version) -> Result<bool> {
    let mut insert = db.prepare_cached(
        "INSERT OR IGNORE INTO sighting VALUES (NULL, ?1, ?2, ?3,
             coalesce(nullif(?4, ''), 'r' || (SELECT count(*) + 1 FROM sighting WHERE origin = ?1)),
             ?5, ?6, NULL, ?7, 0)",
    )?;
    Ok(insert.execute(params![
        it.origin.as_str(),
        it.digest.to_string(),
        it.name.as_str(),
        it.label,
        it.catalog_tokens,
        now(),
        it.is_regular
    ])? > 0)
}

pub(crate) fn insert_envelope(
    db: &Connection,
    of: &Version,
    predicate: &str,
    key_id: &str,
    envelope: &str,
) -> Result<()> {
    db.prepare_cached(
        "INSERT INTO attestation VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT DO UPDATE SET envelope = ?5 WHERE envelope != ?5",
    )?
    .execute(params![
        of.digest.to_string(),
        predicate,
        of.origin.as_str(),
        key_id,
        envelope
    ])?;
    Ok(())
}

/// Known content that arrives by `import` or `sync`. What a person added or decided stays as it is,
/// and only a person takes away what a rule allowed. Returns whether the new verdict holds.
fn judge_again(tx: &Transaction, new: &Version) -> Result<bool> {
    let digest = new.digest.to_string();
    let known = "SELECT is_imported, ?1 IN (SELECT digest FROM trust),
                        EXISTS (SELECT 1 FROM sighting WHERE digest = ?1 AND head_order)
                 FROM version WHERE digest = ?1";
    let (was_imported, is_trusted, was_head): (bool, bool, bool) =
        tx.query_row(known, [&digest], |row| row.try_into())?;
    let is_imported = was_imported || (new.imported && !was_head);
    tx.execute(
        "UPDATE version SET is_imported = ?2 WHERE digest = ?1",
        params![digest, is_imported],
    )?;
    let is_open = match Ruling::standing(tx, &new.digest)?.pop().map(|it| (it.basis, it.state)) {
        // A copy that was only given to a session was never vouched for.
        Some((Basis::Session, _)) => !was_head && !is_trusted,
        Some((Basis::Rule, state)) => state != State::Allowed && state != new.state,
        _ => false,
    };
    Ok(is_open && is_imported == new.imported)
}

fn version_at(db: &Connection, digest: &Digest, origin: &Origin) -> rusqlite::Result<Version> {
    db.prepare_cached(&format!(
        "{SELECT_VERSIONS} WHERE is_stored AND origin = ?1 AND digest = ?2"
    ))?
    .query_row(params![origin.as_str(), digest.to_string()], version)
}

fn version(row: &Row) -> rusqlite::Result<Version> {
    let (Parsed(name), Parsed(digest), Parsed(state)) = (row.get(0)?, row.get(3)?, row.get(5)?);
    Ok(Version {
        name,
        description: row.get(1)?,
        origin: Origin(row.get(2)?),
        digest,
        label: row.get(4)?,
        state,
        files: row.get(6)?,
        bytes: row.get(7)?,
        catalog_tokens: row.get(8)?,
        body_tokens: row.get(9)?,
        added: row.get(10)?,
        head: row.get(11)?,
        is_regular: row.get(12)?,
        job: row.get(13)?,
        extends: row.get(14)?,
        is_manual: row.get(15)?,
        head_order: row.get(16)?,
        imported: row.get(17)?,
        provisional: row.get(18)?,
        routes: routes(row, 19)?,
        grants: routes(row, 20)?,
        is_removed: row.get(21)?,
    })
}

pub(crate) fn routes(row: &Row, column: usize) -> rusqlite::Result<Routes> {
    let words = row.get_ref(column)?.as_str()?.split_terminator(',');
    Ok(words.filter_map(|word| word.parse().ok()).collect())
}

/// A text column, validated by its type as it would be in any other file.
pub(crate) struct Parsed<T>(pub T);

impl<T: serde::de::DeserializeOwned> FromSql for Parsed<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_value(value.as_str()?.into()).map(Parsed).map_err(FromSqlError::other)
    }
}
