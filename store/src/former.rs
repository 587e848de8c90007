//! Carries decisions over from a skill's former digests.
//!
//! A store, or a remote, may know a skill by a digest that includes its local secrets or has other
//! line ends. Reading the same skill now gives another digest. Without this, that would bring back
//! a revoked skill, and serve an imported one armed.

use rusqlite::{Connection, OptionalExtension};

use crate::standing::{Basis, Ruling};
use crate::{Digest, Result, State, Version};

/// Enters for `digest`, which is in the registry, the `rulings` that it inherits from `former` ones.
pub(crate) fn inherit(
    db: &Connection,
    digest: &Digest,
    former: &[Digest],
    rulings: &[Ruling],
) -> Result<()> {
    for ruling in rulings {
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
    if let Some(ruling) = revocations(db, &version.digest, former)?.pop() {
        version.state = ruling.state;
    }
    version.imported |= was_imported(db, former)?;
    Ok(())
}

/// The revocations that stand against the `former` digests, made out for `digest`.
///
/// There are none once `digest` has been decided on in its own right: whoever then revokes the
/// other version, as for the secret in it, means that one alone.
pub(crate) fn revocations(
    db: &Connection,
    digest: &Digest,
    former: &[Digest],
) -> Result<Vec<Ruling>> {
    let mut rulings = Vec::new();
    if former.is_empty()
        || Ruling::standing(db, digest)?.iter().any(|it| it.basis != Basis::Session)
    {
        return Ok(rulings);
    }
    for old in former {
        let standing = Ruling::standing(db, old)?.pop();
        let Some(original) = standing.filter(|ruling| ruling.state != State::Allowed) else {
            continue;
        };
        let reason = format!("as for the same skill at {}. {}", old.short(), original.reason);
        rulings.push(Ruling {
            // It is the same in every home that comes to it.
            id: Digest::of(format!("{} {digest}", original.id).as_bytes()).hex()[..32].to_owned(),
            digest: *digest,
            reason: reason.trim_end().to_owned(),
            overrules: Vec::new(),
            ..original
        });
    }
    Ok(rulings)
}

/// `version` with a label that no former digest has at its origin, since a set may pin that one by it.
pub(crate) fn relabelled(db: &Connection, version: &Version, former: &[Digest]) -> Result<Version> {
    let mut version = version.clone();
    for old in former {
        let query = "SELECT 1 FROM sighting WHERE digest = ?1 AND origin = ?2 AND label = ?3";
        let values = [&old.to_string(), version.origin.as_str(), &version.label];
        if db.query_row(query, values, |_| Ok(())).optional()?.is_some() {
            version.label += "+new";
        }
    }
    Ok(version)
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
