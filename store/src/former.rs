//! Carries decisions over from a skill's former digests.
//!
//! A store, or a remote, may know a skill by a digest that includes its local secrets or has other
//! line ends. Reading the same skill now gives another digest. Without this, that would bring back
//! a revoked skill, and serve an imported one armed.

use rusqlite::{Connection, OptionalExtension};

use crate::standing::Ruling;
use crate::{Digest, Result, State, Version};

/// Enters for `digest` what stands against its `former` digests.
pub(crate) fn inherit(db: &Connection, digest: &Digest, former: &[Digest]) -> Result<()> {
    for ruling in not_yet_inherited(db, digest, former)? {
        // It overrules nothing, so the stricter of it and the version's own decisions holds.
        ruling.enter(db, false)?;
    }
    if was_imported(db, former)? {
        db.execute("UPDATE version SET is_imported = 1 WHERE digest = ?1", [digest.to_string()])?;
    }
    Ok(())
}

/// The same for a version that is only looked at, and so gets no decisions of its own.
pub(crate) fn inherit_in_place(
    db: &Connection,
    version: &mut Version,
    former: &[Digest],
) -> Result<()> {
    if let Some(ruling) = not_yet_inherited(db, &version.digest, former)?.pop() {
        version.state = ruling.state;
    }
    version.imported |= was_imported(db, former)?;
    Ok(())
}

/// Each gets an id that follows from the original's, so it is entered once and an `allow` is final.
fn not_yet_inherited(db: &Connection, digest: &Digest, former: &[Digest]) -> Result<Vec<Ruling>> {
    let mut rulings = Vec::new();
    for old in former {
        let standing = Ruling::standing(db, old)?.pop();
        let Some(original) = standing.filter(|ruling| ruling.state != State::Allowed) else {
            continue;
        };
        let id = Digest::of(format!("{} {digest}", original.id).as_bytes()).hex()[..32].to_owned();
        let known = db.query_row("SELECT 1 FROM decision WHERE uid = ?1", [&id], |_| Ok(()));
        if known.optional()?.is_none() {
            let reason = format!("as for the same skill at {}. {}", old.short(), original.reason);
            let reason = reason.trim_end().to_owned();
            rulings.push(Ruling { id, digest: *digest, reason, overrules: Vec::new(), ..original });
        }
    }
    Ok(rulings)
}

fn was_imported(db: &Connection, former: &[Digest]) -> Result<bool> {
    for old in former {
        let query = "SELECT is_imported FROM version WHERE digest = ?1";
        if db.query_row(query, [old.to_string()], |row| row.get(0)).optional()? == Some(true) {
            return Ok(true);
        }
    }
    Ok(false)
}
