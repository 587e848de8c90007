//! What a caller asks for. All of it is plain data.
//!
//! Paths are `OsString`s because JSON has no form for a `PathBuf` that is not UTF-8. A relative one
//! starts at the working directory of the process that starts the session.

use std::collections::BTreeMap;
use std::ffi::OsString;

use lockmount_accesslog::SessionId;
use serde::{Deserialize, Serialize};

use super::Task;

/// Everything that defines a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    /// Its skills, and how it is recorded.
    pub options: Options,
    /// Who sees those skills.
    pub kind: Kind,
}

/// What sessions of every kind have.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    /// Which skills the session gets.
    pub selection: Selection,
    /// The id of the harness's profile. With `None`, the command's name decides.
    pub harness: Option<String>,
    /// The session's id, which the home must not have seen. With `None`, it is random.
    pub id: Option<SessionId>,
    /// The labels to record with the session.
    pub labels: BTreeMap<String, String>,
    /// What the router chooses skills for, in the place of each prompt.
    #[serde(default)]
    pub task: Option<Task>,
}

/// Which skills a lock is to have. If it names none, the home's defaults apply.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// Sets, each by its name in the home or by its file.
    pub sets: Vec<OsString>,
    /// Folders that are searched for skills, at any depth.
    pub folders: Vec<OsString>,
    /// Skills that the session must have, preloaded.
    pub required: Vec<String>,
    /// The file of a saved lock, which takes the place of all the rest.
    pub saved_lock: Option<OsString>,
    /// The one stored skill that the lock has, if nothing else is given. It is not preloaded.
    #[serde(default)]
    pub single: Option<String>,
}

impl Selection {
    /// Returns whether this names a set, a folder or a lock.
    pub fn names_source(&self) -> bool {
        self.saved_lock.is_some()
            || self.single.is_some()
            || !self.sets.is_empty()
            || !self.folders.is_empty()
    }
}

/// Who sees a session's skills.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Kind {
    /// One command alone, with whatever it starts.
    Command(CommandSpec),
    /// Every process, at a folder, until that is unmounted.
    Mount(MountSpec),
}

/// A command, which as a rule runs in a mount namespace of its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CommandSpec {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The folders that take the place of the harness's user folders.
    pub at: Vec<OsString>,
    /// Whether the user's own skills are beside those of the set, the folder or the lock.
    pub own: bool,
    /// Whether to make no namespace and no mount, and to record by the hook alone.
    pub no_mount: bool,
    /// Whether root keeps all its powers, and with them a way to the home.
    pub privileged: bool,
    /// Whether to install no hook in the harness.
    pub no_hooks: bool,
    /// Whether it runs in the sandbox. Only [`Sandboxed`](super::sandboxed::Sandboxed) sets this.
    pub is_sandboxed: bool,
}

/// A mount that every process can see.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MountSpec {
    /// The mount point, which is made if it is missing.
    pub folder: OsString,
    /// Whether other users may read the mount.
    pub allow_other: bool,
}

/// A session whose skills can now be read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ready {
    /// The session's id.
    pub session: SessionId,
    /// How many skills it has.
    pub skills: usize,
    /// The folder that shows them.
    pub folder: OsString,
}
