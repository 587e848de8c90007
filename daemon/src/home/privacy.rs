//! Keeps the home's files from other users, also where its folder was made by someone else.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// What lockmount keeps in a home. Closing a folder closes all that is under it.
const OURS: [&str; 10] = [
    "store",
    "keys",
    "sessions",
    "sets",
    "harnesses",
    "config.yaml",
    "access.db",
    "access.db-wal",
    "access.db-shm",
    super::reserve::FILE,
];

/// The bits of a mode that let the group or others in.
const OTHERS: u32 = 0o077;

/// Closes `home` to other users. If it also holds files that are not lockmount's, as `/srv` or a
/// shared volume may, only lockmount's own are closed.
pub fn protect(home: &Path) {
    if !is_open(home) {
        return;
    }
    OURS.iter().for_each(|name| close(&home.join(name)));
    let is_ours = |entry: fs::DirEntry| OURS.iter().any(|name| entry.file_name() == *name);
    let is_shared = fs::metadata(home).is_ok_and(|it| it.permissions().mode() & libc::S_ISVTX != 0);
    if !is_shared && fs::read_dir(home).is_ok_and(|entries| entries.flatten().all(is_ours)) {
        close(home);
    }
}

/// A link is never open, since what it leads to is not the home's to change.
fn is_open(path: &Path) -> bool {
    let found = fs::symlink_metadata(path);
    found.is_ok_and(|found| !found.is_symlink() && found.permissions().mode() & OTHERS != 0)
}

/// This fails only on what another user owns, or on a read-only mount: an operator chose that mode.
fn close(path: &Path) {
    if is_open(path)
        && let Ok(found) = fs::metadata(path)
    {
        let _ =
            fs::set_permissions(path, Permissions::from_mode(found.permissions().mode() & !OTHERS));
    }
}
