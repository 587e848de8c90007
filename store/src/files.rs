//! Writes small files of a home so that no reader ever sees half of one.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

/// Creates or replaces a file. A reader gets the old bytes or the new, and never half of them.
pub fn save(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let permissions = match fs::symlink_metadata(path) {
        Ok(found) if found.is_file() => found.permissions(),
        // A link, or a device such as `/dev/stdout`, is written through and not replaced.
        Ok(_) => return fs::write(path, bytes),
        Err(_) => fs::Permissions::from_mode(0o666),
    };
    let folder = path.parent().unwrap_or(path);
    // Its error would name the temporary file.
    let file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder);
    let mut file = file.map_err(|error| error.kind())?;
    file.write_all(bytes.as_ref())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// Creates a file that only its owner can read. If another process has made it meanwhile, that
/// file stays.
pub fn keep_secret(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => File::open(folder)?.sync_all(),
    }
}
