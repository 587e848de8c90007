//! What the store knows about its blobs: versions, origins, signatures and decisions.
//!
//! ```text
//! store/registry.db    SQLite in WAL mode; `user_version` is its format
//! ```
//!
//! All the registry's SQL is in this folder, with a handle for each table. The registry is created and
//! migrated under an `flock` on `store/`, because SQLite does not wait for a rival when it switches
//! a new file to WAL. It is apart from the access log, so that a busy log never delays a decision.

mod attestations;
mod changes;
mod columns;
mod disabled;
mod folders;
mod following;
pub(crate) mod labels;
mod own_folders;
mod purges;
mod remotes;
mod rollouts;
mod rulings;
mod searched;
mod sources;
#[cfg(test)]
mod tests;
mod trust;
mod versions;

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use self::attestations::Attestations;
use self::changes::Arrivals;
pub use self::changes::{Arrived, Change, Position};
pub use self::disabled::{Disabled, DisabledSkill};
use self::folders::Folders;
pub(crate) use self::folders::LastRead;
pub use self::following::{FollowedFleet, Following, KnownRevocation, Published};
pub(crate) use self::own_folders::LastSnapshot;
use self::own_folders::OwnFolders;
use self::purges::Purges;
pub use self::remotes::{KnownRemote, Remotes};
use self::rollouts::Rollouts;
use self::rulings::Rulings;
pub use self::rulings::filter::{DecisionFilter, DecisionKind};
pub use self::sources::{Source, Sources};
pub use self::trust::Trust;
use self::versions::Versions;
use crate::error::IoContext;
use crate::{Error, Result};

const FILE: &str = "registry.db";

/// Each takes the registry from the format of its index to the next.
const MIGRATIONS: &[&str] =
    &[include_str!("schema.sql"), include_str!("format-2.sql"), include_str!("format-3.sql")];

/// An open registry.
pub(crate) struct Registry {
    db: Connection,
}

impl Registry {
    /// Opens, creates or migrates the registry in the folder `store`.
    pub fn open(store: &Path) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(store).doing("create", store)?;
        // These are made only after a registry is, so they must be looked at first.
        let was_in_use = ["blobs", "lease"].iter().any(|name| store.join(name).exists());
        let path = store.join(FILE);
        if was_in_use && !path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            return Err(Error::LostRegistry(path));
        }
        let db = Connection::open(&path)?;
        db.busy_timeout(Duration::from_secs(60))?;
        let pending = pending_migrations(&db)?;
        if was_in_use && pending.len() == MIGRATIONS.len() {
            return Err(Error::LostRegistry(path));
        }
        if !pending.is_empty() {
            migrate(&db, store)?;
        }
        Ok(Self { db })
    }

    /// Opens the registry without the file of shared memory that SQLite usually makes, for which a
    /// full disk has no room. No other process can use the registry meanwhile.
    ///
    /// There is no room to migrate either, so versions must be readable in every earlier format.
    pub fn open_alone(store: &Path) -> Result<Self> {
        let db = Connection::open_with_flags(store.join(FILE), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        db.busy_timeout(Duration::from_secs(5))?;
        db.pragma_update(None, "locking_mode", "exclusive")?;
        Ok(Self { db })
    }

    /// Runs `queries` against one unchanging state of the registry.
    pub fn read<T>(&self, queries: impl FnOnce() -> Result<T>) -> Result<T> {
        let _snapshot = self.db.unchecked_transaction()?;
        queries()
    }

    /// Makes all of `changes`, or none if they fail.
    pub fn write<T>(&self, changes: impl FnOnce() -> Result<T>) -> Result<T> {
        write(&self.db, changes)
    }

    pub fn versions(&self) -> Versions<'_> {
        Versions { db: &self.db }
    }

    pub fn arrivals(&self) -> Arrivals<'_> {
        Arrivals { db: &self.db }
    }

    pub fn attestations(&self) -> Attestations<'_> {
        Attestations { db: &self.db }
    }

    pub fn rulings(&self) -> Rulings<'_> {
        Rulings { db: &self.db }
    }

    pub fn rollouts(&self) -> Rollouts<'_> {
        Rollouts { db: &self.db }
    }

    pub fn purges(&self) -> Purges<'_> {
        Purges { db: &self.db }
    }

    pub fn folders(&self) -> Folders<'_> {
        Folders { db: &self.db }
    }

    pub fn following(&self) -> Following<'_> {
        Following { db: &self.db }
    }

    pub fn own_folders(&self) -> OwnFolders<'_> {
        OwnFolders { db: &self.db }
    }

    pub fn disabled(&self) -> Disabled<'_> {
        Disabled { db: &self.db }
    }

    pub fn trust(&self) -> Trust<'_> {
        Trust { db: &self.db }
    }

    pub fn sources(&self) -> Sources<'_> {
        Sources { db: &self.db }
    }

    pub fn remotes(&self) -> Remotes<'_> {
        Remotes { db: &self.db }
    }
}

/// Runs `changes` in a transaction. It takes the write lock first, since SQLite would not wait for
/// that lock in the middle of a transaction that began by reading.
fn write<T>(db: &Connection, changes: impl FnOnce() -> Result<T>) -> Result<T> {
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    let result = changes()?;
    transaction.commit()?;
    Ok(result)
}

fn pending_migrations(db: &Connection) -> Result<&'static [&'static str]> {
    let found: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let known = MIGRATIONS.len() as u32;
    MIGRATIONS.get(found as usize..).ok_or(Error::NewerFormat { what: "the store", found, known })
}

fn migrate(db: &Connection, store: &Path) -> Result<()> {
    let guard = File::open(store).doing("open", store)?;
    guard.lock().doing("lock", store)?;
    // SQLite gives its other files the mode of this one.
    let path = store.join(FILE);
    fs::set_permissions(&path, Permissions::from_mode(0o600)).doing("protect", &path)?;
    db.pragma_update(None, "journal_mode", "wal")?;
    write(db, || {
        // Another process may have done the work while this one waited for the lock.
        db.execute_batch(&pending_migrations(db)?.concat())?;
        // An earlier release let a host's own `allow` overrule a publisher's revocation.
        Following { db }.reconsider()?;
        Ok(db.pragma_update(None, "user_version", MIGRATIONS.len())?)
    })
}
