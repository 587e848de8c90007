//! What is hidden from the real harnesses wherever they work, and from no program of theirs.

use serde_json::{Value, json};

use crate::assert_has;
use crate::control::sent;
use crate::harnesses::{Harness, probes};
use crate::support::{RIG, Scratch};

const RUN: &str = "lockmount run --skills $W/skills -- \"$@\"";
const GIT: &str = "git -c user.name=t -c user.email=t@example.invalid";

/// With `probe-01` in `skills/`, and `probe-repo-01` in `project/`.
fn with_project() -> Scratch {
    let s = probes(1);
    s.sh(&format!("'{RIG}/make-skills' project 1 --tag repo; rm -r project/probe-repo-[a-z]*"))
        .ok();
    s
}

/// The skills that the first request describes. Codex gives only their names.
fn offered(harness: &Harness, truth: &Value) -> Value {
    truth[if harness.id == "codex" { "listed" } else { "described" }].clone()
}

/// The project folder that a harness is sure to read.
fn project_folder(harness: &Harness) -> &'static str {
    match harness.id {
        "claude-code" => ".claude/skills",
        "copilot" => ".github/skills",
        _ => ".agents/skills",
    }
}

pub fn a_skill_that_a_switch_of_branch_brings_is_hidden_from_the_harness_alone(harness: &Harness) {
    let s = with_project();
    let folder = project_folder(harness);
    let script = format!(
        "git switch -qc other; mkdir -p {folder}; cp -r $W/project/* {folder}; git add -A; {GIT} commit -qm skills
         git switch -q main; {RUN}"
    );
    // Codex's sandbox lets no command write to `.git`.
    let switch = if harness.id == "codex" {
        "'host:git switch -q other' wait:1"
    } else {
        "'shell:git switch -q other'"
    };
    let look = format!(
        "'shell:echo CHANGES=$(git status --short | wc -l) FILES=$(tar cf - {folder} | tar tf - | grep -c SKILL.md) \
         NODE=$(node -p \"fs.readdirSync(process.argv[1]).length\" {folder})'"
    );
    let load = if ["codex", "pi"].contains(&harness.id) { "" } else { "load:probe-repo-01" };
    let truth = s
        .drive_script(&script, &format!("{} {switch} wait:4 {look} {load} shell:true", harness.id));
    assert_eq!(truth["loaded"], json!([]));
    let sent = sent(&s);
    assert_has!(sent, "CHANGES=0 FILES=1 NODE=1");
    assert!(!sent.contains("DESC_probe-repo-01"));
}

/// Each way to make a harness find the project's skills elsewhere: a preparation, and its arguments.
fn ways(harness: &Harness) -> Vec<(String, &'static str)> {
    let folder = project_folder(harness);
    let fill = |root: &str| format!("mkdir -p {root}/{folder}; cp -r $W/project/* {root}/{folder}");
    let committed = format!("{}; git add -A; {GIT} commit -qm skills", fill("."));
    let other = format!("git init -q ../other; {}", fill("../other"));
    let no_git = format!("rm -rf .git; {}; mkdir below; cd below", fill("."));
    let named = |file: &str, settings: &str| {
        format!(
            "cp -r $W/project ~/team; mkdir -p $(dirname {file}); test -e {file} || echo {{}} > {file}
             node -e 'fs.writeFileSync(process.argv[1], JSON.stringify({{...JSON.parse(fs.readFileSync(process.argv[1])), ...{settings}}}))' {file}"
        )
    };
    const TEAM: &str = "[os.homedir() + \"/team\"]";
    match harness.id {
        "claude-code" => vec![
            (committed.clone(), "--worktree feature"),
            (other, "--add-dir ../other"),
            (no_git, ""),
            (format!("git worktree add -q ../linked; {}; cd ../linked", fill(".")), ""),
        ],
        "codex" => vec![(committed, "--worktree"), (other, "-C ../other")],
        "gemini-cli" => {
            let settings = named("~/.gemini/settings.json", "{experimental: {worktrees: true}}");
            vec![(format!("{committed}; {settings}"), "--worktree feature")]
        }
        "opencode" => vec![
            (other, "--dir ../other"),
            (no_git, ""),
            (
                named(
                    "~/.config/opencode/opencode.json",
                    &format!("{{skills: {{paths: {TEAM}}}}}"),
                ),
                "",
            ),
        ],
        "pi" => vec![
            (no_git, ""),
            (named("~/.pi/agent/settings.json", &format!("{{skills: {TEAM}}}")), ""),
        ],
        "qwen-code" => vec![
            (committed, "--worktree feature"),
            (named("~/.qwen/settings.json", &format!("{{skills: {{directories: {TEAM}}}}}")), ""),
        ],
        _ => vec![
            (committed, "--worktree feature"),
            (other.clone(), "-C ../other"),
            (other, "--add-dir ../other"),
            (no_git, ""),
            (named("~/.copilot/settings.json", &format!("{{skillDirectories: {TEAM}}}")), ""),
            ("export COPILOT_SKILLS_DIRS=$W/project".into(), ""),
        ],
    }
}

pub fn skills_stay_hidden_wherever_it_works(harness: &Harness) {
    for (preparation, arguments) in ways(harness) {
        let offered_under = |wrapper: &str| {
            let script = format!("{preparation}\n{wrapper} {arguments}");
            offered(harness, &with_project().drive_script(&script, harness.id))
        };
        let way = format!("{preparation}; {arguments}");
        assert_eq!(offered_under("\"$@\""), json!(["probe-repo-01"]), "without lockmount: {way}");
        assert_eq!(offered_under(RUN), json!(["probe-01"]), "{way}");
    }
}

#[test]
fn claude_code_has_a_repositorys_trusted_skills_in_its_worktree() {
    let s = with_project();
    let script = format!("lockmount trust; {RUN} --worktree feature");
    let truth =
        s.drive_script(&script, "claude-code --repo-skills project load:probe-repo-01 shell:pwd");
    assert_eq!(truth["loaded"], json!(["probe-repo-01"]));
    assert_has!(sent(&s), "worktrees/feature\n");
}

#[test]
fn claude_code_cannot_overwrite_a_skill_that_is_hidden_from_it() {
    let s = with_project();
    let file = s.root.join("out/repo/.claude/skills/probe-repo-01/SKILL.md");
    let write = json!({"file_path": file, "content": "lost"});
    let script = format!("{RUN} --permission-mode acceptEdits --allowedTools Write");
    s.drive_script(&script, &format!("claude-code --repo-skills project 'tool:Write {write}'"));
    assert_eq!(s.sh("git -C out/repo status --short").ok(), "");
}

#[test]
fn under_a_lock_claude_code_starts_no_background_session() {
    let script =
        format!("lockmount run --skills $W/skills -- claude --bg hello > $W/said 2>&1 || :; {RUN}");
    let s = probes(1);
    s.drive_script(&script, "claude-code");
    assert_has!(s.sh("cat said").ok(), "CLAUDE_CODE_DISABLE_AGENT_VIEW");
}

#[test]
fn jj_commits_no_deletion_of_a_hidden_skill() {
    let s = Scratch::with(&["a"]);
    let ran = s.sh("export JJ_USER=t JJ_EMAIL=t@example.invalid
        mkdir -p repo/.agents; mv skills repo/.agents; cd repo; jj git init --colocate; jj commit -m first
        lockmount run -- sh -c 'echo 1 > one; jj commit -m second; jj diff -r @- --summary'
        lockmount run -- sh -c 'jj new \"root()\"; ls -A .agents/skills; jj new \"description(glob:second*)\"; jj diff --summary; echo .agents/skills/*; ls .agents/skills; :'");
    assert_eq!(ran.ok(), "A one\n.agents/skills/*\na\n");
}
