//! Skills and git repositories to bring them in from.

use serde_json::Value;

use super::Scratch;

/// Commits all that is in the working directory.
pub const COMMIT: &str =
    "git add -A; git -c user.name=t -c user.email=t@example.invalid commit -qm change";

impl Scratch {
    /// Under the MIT licence, with more `fields` if any.
    pub fn skill(&self, folder: &str, fields: &str, body: &str) {
        let name = folder.rsplit('/').next().unwrap();
        self.write(
            &format!("{folder}/SKILL.md"),
            format!(
                "---\nname: {name}\ndescription: About {name}.\nlicense: MIT\n{fields}---\n{body}\n"
            ),
        );
    }

    /// Commits `up/`, which git takes for `acme/up` on GitHub and on `git.example`. Returns the commit.
    pub fn publish(&self) -> String {
        let names = ["github.com", "git.example"].map(|host| {
            format!("insteadOf = https://{host}/acme/up\ninsteadOf = https://{host}/acme/up.git\n")
        });
        self.write(
            "user/.gitconfig",
            format!(
                "[url \"file://{}/up\"]\n{}[protocol \"https\"]\nallow = never\n",
                self.root.display(),
                names.concat()
            ),
        );
        self.sh(&format!("cd up; git init -qb main; {COMMIT}; git rev-parse HEAD"))
            .ok()
            .trim()
            .into()
    }

    /// What `import` prints as JSON, whatever it exits with.
    #[track_caller]
    pub fn import(&self, arguments: &str) -> Vec<Value> {
        let ran = self.sh(&format!("lockmount import --json {arguments}"));
        serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}"))
    }

    /// Each version in the store, with its state.
    pub fn states(&self) -> Vec<String> {
        self.states_in("home")
    }
}

/// One check of an import, as its verdict, its reason and its findings.
#[track_caller]
pub fn check(imported: &Value, name: &str) -> String {
    let check = imported["intake"]["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["check"] == name)
        .unwrap();
    format!("{} {} {}", check["verdict"], check["why"], check["findings"]).replace('"', "")
}
