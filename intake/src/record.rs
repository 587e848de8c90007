//! The signed record of how a version came into the store.

use lockmount_skill::{Origin, State};
use lockmount_store::{Store, Version, arrival};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::import::Check;

/// Where exactly a version was fetched from, and what was checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intake {
    /// The skill's origin.
    pub origin: Origin,
    /// The repository's URL, or `None` for a folder or a zip.
    pub repository: Option<String>,
    /// The branch or the tag that was asked for in that repository.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The commit that was read there.
    pub commit: Option<String>,
    /// The skill's folder within the repository, the folder or the zip.
    pub path: String,
    /// What each check found.
    pub checks: Vec<Check>,
    /// The state that the version came with.
    pub state: State,
    /// Why it came with that state.
    pub decision: String,
}

impl Intake {
    /// Returns a version's record, once its signature is checked. A version that was only ever added
    /// has none.
    pub fn of(store: &Store, version: &Version) -> Result<Option<Self>> {
        Ok(arrival::record(store, version)?)
    }
}
