//! The symbolic links that stand in for mounts where `attach` cannot make any.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, ResultExt};
use crate::home::paths::real;

/// A link that the last `attach` to use it removes again.
///
/// Its target ends in `/.`, which tells it from a link of the user's.
pub(super) struct SharedLink {
    path: PathBuf,
    /// The folder that the link is in. Each `attach` that uses the link has a shared lock on it.
    folder: File,
}

impl SharedLink {
    /// Makes `path` lead to `target`, unless it does already.
    pub fn new(path: &Path, target: &Path) -> Result<Self> {
        let failure = || format!("cannot link {}", path.display());
        let parent = path.parent().unwrap_or(path);
        fs::create_dir_all(parent).with_context(failure)?;
        let link = Self { path: path.into(), folder: File::open(parent).with_context(failure)? };
        link.remove_if_unused();
        link.folder.lock_shared().with_context(failure)?;
        if real(path) == target {
            return Ok(link);
        }
        // An empty folder is not in the way.
        let _ = fs::remove_dir(path);
        match symlink(target.join("."), path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                Err(error).with_context(failure)
            }
            _ if real(path) == target => Ok(link),
            _ => {
                let message =
                    format!("{} is in the way, and `attach` cannot cover it", path.display());
                let hint =
                    "move it aside, give this harness a HOME of its own, or use `lockmount run`";
                Err(Error::conflict(message).with_hint(hint))
            }
        }
    }

    fn remove_if_unused(&self) {
        let is_ours = fs::read_link(&self.path)
            .is_ok_and(|target| target.as_os_str().as_encoded_bytes().ends_with(b"/."));
        if is_ours && self.folder.try_lock().is_ok() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Drop for SharedLink {
    fn drop(&mut self) {
        self.remove_if_unused();
    }
}
