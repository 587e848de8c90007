//! A folder of skills to import, and the store that they go to.

use std::fs;

use lockmount_intake::fetch::Place;
use lockmount_intake::import::{
    self, Check, CheckId, ImportOptions, ImportResults, Imported, Neighbour, Selection,
};
use lockmount_store::Store;
use serde_json::Value;
use tempfile::TempDir;

/// A scratch folder with the source in `up/`, and the store in `home/`.
pub struct Upstream {
    pub scratch: TempDir,
    /// The skills of the target sets.
    pub neighbours: Vec<Neighbour>,
}

impl Upstream {
    pub fn new() -> Self {
        Self { scratch: tempfile::tempdir().unwrap(), neighbours: Vec::new() }
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.scratch.path().join("up").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Writes a skill whose `body` starts at line 6.
    pub fn skill(&self, folder: &str, body: &str) {
        let name = folder.rsplit('/').next().unwrap();
        let text =
            format!("---\nname: {name}\ndescription: On {name}.\nlicense: MIT\n---\n{body}\n");
        self.write(&format!("{folder}/SKILL.md"), &text);
    }

    pub fn store(&self) -> Store {
        Store::open(&self.scratch.path().join("home"), Vec::new()).unwrap()
    }

    /// Imports every skill.
    pub fn import(&self, policy: Value) -> ImportResults {
        let options = ImportOptions {
            probe: &|_, _| None,
            vouch: &|_| None,
            policy: &serde_json::from_value(policy).unwrap(),
            neighbours: &self.neighbours,
            actor: "operator",
            dry_run: false,
            sandbox: &no_sandbox(),
            examiner: None,
            progress: &|_, _| {},
        };
        let place = Place::parse("up", None, None, self.scratch.path()).unwrap();
        import::import(&self.store(), &[Selection::new(place, Vec::new())], &options).unwrap()
    }
}

/// Returns one check of an imported skill.
pub fn check_of(imported: &Imported, id: CheckId) -> &Check {
    imported.intake.checks.iter().find(|check| check.id == id).unwrap()
}

/// Returns a sandbox for the tests in which nothing is run.
pub fn no_sandbox() -> lockmount_sandbox::Sandbox {
    lockmount_sandbox::Sandbox { helper: "false".into(), private: Vec::new() }
}
