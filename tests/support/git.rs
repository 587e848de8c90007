//! Sessions that commit to a git repository, and the people who merge their work.

use super::{Ran, Scratch};

/// The shell functions of [`Scratch::in_git`], which a session's script has too.
const FUNCTIONS: &str = r#"
# ago DAYS: dates the commits that follow.
ago() { export GIT_COMMITTER_DATE="@$(($(date +%s) - $1 * 86400)) +0000"; export GIT_AUTHOR_DATE="$GIT_COMMITTER_DATE"; }
# change FILE SUBJECT: commits three more lines of the file.
change() { for line in 1 2 3; do echo "$2, line $line" >> "$1"; done; git add "$1"; git commit -qm "$2"; }
# session ID SCRIPT [OPTION…]: runs the script in a session.
session() { id=$1 script=$2; shift 2; lockmount run -q --skills "$TOP/skills" --session "$id" "$@" -- sh -ec ". $TOP/git.sh; $script"; }
# clone NAME [OPTION…]: clones the origin, and gets none of its unreachable commits.
clone() { name=$1; shift; git clone -q "$@" "file://$TOP/origin.git" "$TOP/$name"; }
"#;

impl Scratch {
    /// With one skill, and a bare `origin.git` that has one old commit. Sessions work in its clone
    /// `work`, and people in `other`.
    pub fn with_origin() -> Self {
        let scratch = Self::with(&["a"]);
        scratch.write("git.sh", format!("TOP='{}'{FUNCTIONS}", scratch.root.display()));
        scratch.write(
            "user/.gitconfig",
            "[user]\nname = Tester\nemail = tester@example.org\n[init]\ndefaultBranch = main\n",
        );
        let script = "git init -q other; cd other; ago 200; change base Begin
                      git clone -q --bare . ../origin.git; git remote add origin file://$TOP/origin.git
                      git push -qu origin main; clone work";
        scratch.sh(&format!(". ./git.sh; {script}")).ok();
        scratch
    }

    /// Runs `script` in the clone `work`.
    pub fn in_git(&self, script: &str) -> Ran {
        self.sh(&format!(". ./git.sh; cd work; {script}"))
    }
}
