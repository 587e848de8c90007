//! Replaces a file that others may be reading.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// A reader gets the old bytes or the new, and never half of them.
pub fn save(path: &Path, bytes: impl AsRef<[u8]>) -> std::io::Result<()> {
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
