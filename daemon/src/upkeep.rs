//! Decides which versions the store must keep.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use lockmount_accesslog::{Log, Time};
use lockmount_lockfile::Inventory;
use lockmount_store::Collected;

use crate::home::Home;
use crate::selection::read_lock;
use crate::session::{change, clear_early_sockets, clear_leftovers};
use crate::sets;

/// Whatever cannot be read stops it, since that might have named a version.
pub fn collect(
    home: &Home,
    used_since: Time,
    files: &[PathBuf],
    dry_run: bool,
) -> Result<Collected> {
    let mut store = home.store()?;
    let mut log = Log::open(home.path())?;
    if let Some((session, error)) = log.catch_up().pop() {
        return Err(error).with_context(|| format!("cannot tell what session {session} used"));
    }
    // From here on no version enters, and no session starts.
    let sole = store.sole_lease()?;
    let inventory = Inventory::of(&store)?;
    let mut kept: HashSet<_> = inventory.followed().collect();
    for name in sets::in_home(home)?.keys() {
        kept.extend(inventory.pinned_by(&sets::load(home, name.as_ref())?));
    }
    for file in files {
        match read_lock(file) {
            Ok(lock) => kept.extend(lock.skills().iter().map(|skill| skill.digest)),
            Err(why) => {
                let set = sets::read(file).with_context(|| {
                    format!("{} is neither a lock ({why:#}) nor a set", file.display())
                })?;
                kept.extend(inventory.pinned_by(&set));
            }
        }
    }
    kept.extend(change::in_use(home)?);
    kept.extend(store.shared()?);

    let offered = log.offered_since(used_since)?;
    let since = jiff::Timestamp::from_microsecond(used_since.0.max(0))?;
    let is_recent = |added: &str| added.parse().is_ok_and(|added: jiff::Timestamp| added >= since);
    let versions = store.versions()?.into_iter();
    kept.extend(
        versions
            .filter(|it| is_recent(&it.added) || offered.contains(&it.digest.to_string()))
            .map(|it| it.digest),
    );
    if !dry_run {
        clear_leftovers();
        clear_early_sockets(home.path(), &sole);
    }
    Ok(store.collect(&sole, &kept, dry_run)?)
}
