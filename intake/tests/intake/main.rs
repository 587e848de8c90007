//! Tests of importing, through the library.

mod again;
mod checks;
mod fit;
mod http;
mod portability;
mod references;
mod support;

use std::fs;
use std::path::Path;

use lockmount_intake::fetch::Place;
use lockmount_intake::import::{self, ImportOptions, ImportResults, Policy, Selection};
use lockmount_store::Store;
use serde_json::Value;

/// Writes a skill that passes every check into `folder`.
fn write_skill(folder: &Path) {
    let text = "---\nname: notes\ndescription: Takes notes.\nlicense: MIT\n---\nTake notes.\n";
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("SKILL.md"), text).unwrap();
}

/// Imports all skills at `source` into a store in `scratch`. A relative path starts there too.
fn import_from(scratch: &Path, source: &str, policy: Value) -> ImportResults {
    let store = Store::open(&scratch.join("home"), Vec::new()).unwrap();
    let policy: Policy = serde_json::from_value(policy).unwrap();
    let options = ImportOptions {
        probe: &|_, _| None,
        vouch: &|_| None,
        policy: &policy,
        neighbours: &[],
        actor: "operator",
        dry_run: false,
        sandbox: &support::no_sandbox(),
        examiner: None,
        progress: &|_, _| {},
    };
    let place = Place::parse(source, None, None, scratch).unwrap();
    import::import(&store, &[Selection::new(place, Vec::new())], &options).unwrap()
}
