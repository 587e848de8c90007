//! What a view is built from, and where it puts each part.
//!
//! ```text
//! bare                            not bare
//! NAME/…                          skills/NAME/…
//! .lockmount/lock.yaml            lock.yaml
//! .lockmount/status.json          status.json
//! .lockmount/preloads.json        preloads.json
//! .lockmount/signals/             signals/
//! ```

use lockmount_lockfile::router::Card;
use lockmount_lockfile::{Served, ServedFile};
use lockmount_skill::{Digest, SkillName};
use serde::{Deserialize, Serialize};

/// The folder that holds the skills, unless the layout is bare.
pub const SKILLS: &str = "skills";

/// The file that holds the session's current lock.
pub const LOCK_FILE: &str = "lock.yaml";

/// The file that holds the names and texts of the skills that are to be preloaded.
pub const PRELOADS_FILE: &str = "preloads.json";

/// The file that describes each of the router's candidates, where the harness's list does not.
pub const DESCRIPTIONS_FILE: &str = "descriptions.md";

/// A folder beside the skills that can be grafted like one of them. No locked skill can have this
/// name.
pub const HOOK_ENTRY: &str = "lockmount_hook";

/// The folder that holds the session's own files in a bare layout. No listing shows it.
pub const HIDDEN: &str = ".lockmount";

/// Everything that a session is served at its start.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    /// The skills, in the order of the lock.
    pub skills: Vec<Offered>,
    /// The files that belong to no skill, such as the lock and a harness's settings.
    pub beside: Vec<ServedFile>,
    /// Whether the root itself holds the skills.
    pub is_bare: bool,
    /// The path from the root of a second folder of skills, which holds the imported ones.
    pub extra: Option<String>,
}

/// One skill, as a view takes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Offered {
    /// Its name, version and files.
    pub served: Served,
    /// A hash of all that decides what is served. A refresh swaps the skill if this differs.
    pub terms: Digest,
    /// The skill that it extends, and is revoked with.
    pub extends: Option<SkillName>,
    /// Its part of the preloaded text.
    pub preload: Option<String>,
    /// What the router would say of it, if it is one of the router's candidates.
    pub card: Option<Card>,
}
