//! A fleet that is governed from a git repository: `init`, `check` and `source sync` with `fleet.yaml`.

mod checks;
mod init;
mod mistakes;
mod rollouts;
mod sync;
mod workflows;

use crate::support::fleet::ON;
use crate::support::origins::COMMIT;
use crate::support::{Ran, Scratch};

/// The clone `team` of the bare repository `team.git`, which `init` has written with the key of the
/// home `admin`. It is published to the folder `bucket`, which the home `host` follows.
struct Fleet {
    s: Scratch,
}

impl Fleet {
    /// Returns a fleet whose repository is pushed, and not yet published.
    fn unpublished() -> Self {
        let fleet = Self { s: Scratch::empty() };
        fleet.ok("on admin init team --remote file://$PWD/bucket --owner @acme/platform
             git init -q --bare team.git; git -C team remote add origin $PWD/team.git
             git -C team push -q origin main; cp admin/keys/signing.key key
             mkdir -m700 host; on admin key > host/fleet.pub
             printf 'remote: file://%s/bucket\\ntrusted_keys: [fleet.pub]\\n' $PWD > host/config.yaml");
        fleet
    }

    /// Returns a fleet that has published `ledger` and `sql` at 1.0.0, in its default set.
    fn published() -> Self {
        let fleet = Self::unpublished();
        fleet.skill("ledger", "1.0.0", "First.");
        fleet.skill("sql", "1.0.0", "First.");
        fleet.set("default", "[{use: ledger, channel: stable}, {use: sql, channel: stable}]");
        fleet.ok("sed -i 's/stable: promote/stable: merge/' team/fleet.yaml; merge; ci");
        fleet
    }

    /// Runs a script with these functions, besides `on`:
    ///
    /// - `merge` commits and pushes what is in `team`.
    /// - `fresh …` is lockmount in a new home, with only the key that is in the file `$KEY`.
    /// - `ci …` syncs `team.git` in such a home.
    fn sh(&self, script: &str) -> Ran {
        self.s.sh(&format!(
            r#"{ON}; KEY=key
            merge() {{ (cd team; {COMMIT}; git push -q origin HEAD:main); }}
            fresh() {{ LOCKMOUNT_SIGNING_KEY=$(cat $KEY) lockmount --home $(mktemp -d) "$@"; }}
            ci() {{ fresh source sync file://$PWD/team.git "$@"; }}
            {script}"#
        ))
    }

    #[track_caller]
    fn ok(&self, script: &str) -> String {
        self.sh(script).ok()
    }

    /// Runs a script that must exit with 1, and returns all that it has printed.
    #[track_caller]
    fn failure(&self, script: &str) -> String {
        let ran = self.sh(script);
        assert_eq!(ran.code, Some(1), "{ran:?}");
        ran.out + &ran.err
    }

    fn skill(&self, name: &str, label: &str, body: &str) {
        let fields = format!("metadata:\n  version: \"{label}\"\n");
        self.s.skill(&format!("team/skills/{name}"), &fields, body);
    }

    fn set(&self, name: &str, skills: &str) {
        self.s.write(&format!("team/sets/{name}.yaml"), format!("skills: {skills}\n"));
    }

    /// Pulls on the host, and lists what a session gets there with `options`.
    #[track_caller]
    fn served(&self, options: &str) -> Vec<String> {
        let lock =
            self.s.json(&format!("{ON}; on host pull {options}; on host lock --json {options}"));
        let skills = lock["skills"].as_array().unwrap().iter();
        skills
            .map(|skill| format!("{}@{}", skill["name"], skill["label"]).replace('"', ""))
            .collect()
    }

    /// Pulls on the host, and lists the decisions that it then has.
    #[track_caller]
    fn decisions(&self) -> Vec<serde_json::Value> {
        let all = self.s.json(&format!("{ON}; on host pull; on host decisions --json"));
        all.as_array().unwrap().clone()
    }

    fn index(&self) -> String {
        self.ok("cat bucket/skills/v1/index.json")
    }
}
