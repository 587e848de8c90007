//! The file in a mount that tells `attach` which session is served there.

use std::path::{Path, PathBuf};
use std::{fs, io};

use lockmount_accesslog::SessionId;
use lockmount_lockfile::ServedFile;
use lockmount_lockfile::catalog::Folders;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fs::view::HIDDEN;
use crate::session::plan::Plan;

const FILE: &str = "session.json";
const FORMAT: u32 = 1;

/// What a mount says of itself.
#[derive(Serialize, Deserialize)]
pub(super) struct Invitation {
    version: u32,
    pub session: SessionId,
    pub harness: String,
    /// Where the daemon has the mount, which may not be where `attach` finds it.
    pub folder: String,
}

/// Returns the file to serve beside the skills of a mount.
pub(in crate::session) fn invitation(plan: &Plan, folders: &Folders) -> ServedFile {
    let invitation = Invitation {
        version: FORMAT,
        session: plan.id.clone(),
        harness: plan.profile.id.clone(),
        folder: folders.own.clone(),
    };
    ServedFile::text(FILE, invitation.to_json())
}

impl Invitation {
    /// Returns the file's path in the mount at `folder`.
    pub fn path(folder: &Path) -> PathBuf {
        folder.join(HIDDEN).join(FILE)
    }

    /// Reads the invitation of the mount at `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        let bytes = fs::read(Self::path(folder)).map_err(|error| {
            let hint = match error.kind() {
                io::ErrorKind::PermissionDenied => "mount it with --allow-other",
                _ => "start `lockmount mount` there first; in a pod, the volume needs mount propagation",
            };
            let doing = format!("no session is served at {}", folder.display());
            Error::from(error).context(doing).with_hint(hint)
        })?;
        match serde_json::from_slice::<Self>(&bytes) {
            Ok(invitation) if invitation.version == FORMAT => Ok(invitation),
            _ => Err(Error::unsupported("another release of lockmount serves that session")
                .with_hint("use the same one on both sides")),
        }
    }

    /// Returns the file's text.
    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}
