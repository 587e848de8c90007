//! A session's processes.
//!
//! ```text
//! supervisor     the process that was started: holds /dev/fuse, watches scripts, drains the journal
//! ├─ server      answers the kernel; outside the terminal's reach, and may die
//! └─ command     `run` only: makes the namespace and the mounts, then becomes the command
//! ```
//!
//! Only the command is inside the namespace. A daemon in there would be a way to the home,
//! through its `/proc/PID/root`.

mod caller;
mod control;
mod drainer;
pub mod enter;
mod excerpt;
mod exits;
mod interpreter;
mod link;
pub mod mount;
mod namespace;
mod placement;
pub mod run;
pub mod server;
mod signals;
mod supervisor;
mod watch;

use std::collections::BTreeMap;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};

use lockmount_accesslog::{Hook, Offer, SessionId, Start, Time};
use lockmount_lockfile::{Admitted, catalog};
use lockmount_store::Digest;

pub use self::signals::end_as;
pub use self::supervisor::Ended;
use crate::harness::Profile;
use crate::home::Home;

/// All that is decided before anything is mounted.
pub struct Session<'a> {
    pub home: &'a Home,
    pub id: SessionId,
    pub labels: BTreeMap<String, String>,
    pub profile: Profile,
    pub admitted: Admitted,
}

impl Session<'_> {
    /// `folder` is where the harness finds the skills.
    fn start_record(&self, confined: bool, hook: Hook, folder: &Path) -> Start {
        let Admitted { lock, versions, served, .. } = &self.admitted;
        let items = lock.skills().iter().zip(versions).map(|(locked, version)| catalog::Item {
            name: locked.name.as_str(),
            description: &version.description,
        });
        let entries =
            catalog::list(&self.profile.catalog, &Vec::from_iter(items), &folder.to_string_lossy());
        let offers = lock.skills().iter().enumerate().map(|(slot, locked)| Offer {
            skill: locked.name.to_string(),
            // The store's word, since anyone can edit a lock.
            origin: versions[slot].origin.to_string(),
            digest: locked.digest.to_string(),
            label: versions[slot].label.clone(),
            activation: locked.activation.to_string(),
            files: served[slot].files.len(),
            folders: served[slot].folders(),
            catalog_tokens: entries[slot].tokens,
            body_tokens: versions[slot].body_tokens,
        });
        let lock = lock.to_yaml();
        Start {
            session: self.id.clone(),
            time: Time::now(),
            harness: self.profile.id.clone(),
            lock_digest: Digest::of(lock.as_bytes()).to_string(),
            lock,
            labels: self.labels.clone(),
            confined,
            hook,
            rules: self.profile.rules.clone(),
            offers: offers.collect(),
        }
    }
}

/// This very program, even if its file has been replaced since it started.
pub fn this_program() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("lockmount");
    command
}

/// As a shell gives it: 128 and the number for a signal.
fn exit_code(status: ExitStatus) -> Option<i32> {
    status.code().or(status.signal().map(|signal| 128 + signal))
}
