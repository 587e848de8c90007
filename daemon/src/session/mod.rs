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
mod exits;
mod interpreter;
mod link;
pub mod mount;
mod namespace;
pub mod run;
pub mod server;
mod signals;
mod supervisor;

use std::collections::BTreeMap;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use lockmount_accesslog::{Offer, SessionId, Start, Time};
use lockmount_lockfile::Admitted;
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
    fn start_record(&self, confined: bool) -> Start {
        let lock = self.admitted.lock.to_yaml();
        let skills = self.admitted.lock.skills().iter().zip(&self.admitted.versions);
        let offers = skills.zip(&self.admitted.served).map(|((locked, version), served)| Offer {
            skill: locked.name.to_string(),
            origin: locked.origin.to_string(),
            digest: locked.digest.to_string(),
            label: locked.label.clone(),
            activation: locked.activation.to_string(),
            loads_observed: true,
            files: served.files.len(),
            catalog_tokens: version.catalog_tokens,
            body_tokens: version.body_tokens,
        });
        Start {
            session: self.id.clone(),
            time: Time::now(),
            harness: self.profile.id.clone(),
            lock_digest: Digest::of(lock.as_bytes()).to_string(),
            lock,
            labels: self.labels.clone(),
            confined,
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
