//! `source`, on local repositories.

use serde_json::json;

use crate::assert_has;
use crate::support::Scratch;

const ADD: &str = "lockmount source add https://git.example/acme/up";

fn upstream() -> (Scratch, String) {
    let s = Scratch::with(&["a", "b"]);
    s.sh("mkdir up; mv skills up; ln -s SKILL.md up/skills/a/README.md").ok();
    let commit = s.publish();
    (s, commit)
}

#[test]
fn a_sync_enters_candidates_that_name_their_commit() {
    let (s, commit) = upstream();
    s.sh(&format!("{ADD}; echo uncommitted >> up/skills/b/SKILL.md; lockmount source sync")).ok();
    assert_eq!(s.states(), ["a r1 candidate", "b r1 candidate"]);
    let intake = &s.json("lockmount show a --json")["intake"];
    assert_eq!(
        json!([intake["repository"], intake["commit"], intake["path"]]),
        json!(["https://git.example/acme/up", commit, "skills/a"])
    );
    assert_eq!(s.json("lockmount source list --json")[0]["commit"], commit);
    assert_has!(s.sh("lockmount lock --require a").err, "a candidate until a person allows it");
    // A checkout has the same digest, and so the same state.
    assert_has!(s.sh("lockmount add up/skills/a").ok(), "candidate");
    s.sh("lockmount allow a; lockmount run --require a -- sh -c '$LOCKMOUNT_SKILLS/a/scripts/run.sh'; lockmount verify; fails_with 1 grep -r uncommitted home/store").ok();
    assert_has!(s.sh("lockmount source sync").err, "0 changes, 2 unchanged");
}

#[test]
fn a_change_a_removal_and_a_lint_error_are_each_reported() {
    let (s, _) = upstream();
    s.write("home/sets/team.yaml", "production: true\nskills: [a, b]\n");
    s.sh(&format!(
        "{ADD} --allow; lockmount source sync; rm -r up/skills/b; echo more >> up/skills/a/SKILL.md"
    ))
    .ok();
    s.skill("up/skills/c", "", "[x](gone.md)");
    s.publish();
    let ran = s.sh("lockmount source sync");
    assert_eq!(ran.code, Some(1));
    assert_has!(ran.err, "error[link-missing]", "skills/c/SKILL.md:6");
    let rows = Vec::from_iter(ran.out.lines().map(|line| {
        Vec::from_iter(line.split_whitespace().filter(|it| !it.contains(':'))).join(" ")
    }));
    assert_eq!(rows, ["changed a r2 allowed reaches team", "removed b r1 allowed reaches team"]);
    assert_eq!(s.json("lockmount lock --set team --json")["skills"][0]["label"], "r2");

    s.sh("lockmount yank a@r1; cd up; git checkout HEAD~ skills/a; git rm -rq skills/c").ok();
    s.publish();
    assert_has!(s.sh("lockmount source sync").ok(), "r1", "yanked");
}

#[test]
fn it_reads_the_blobs_of_the_branch_and_the_folder_that_it_was_given() {
    let (s, _) = upstream();
    let digest = s.json("lockmount --home other add up/skills/a --json")[0]["digest"].clone();
    s.write("up/.gitattributes", "* text=auto\n*.sh export-ignore\n");
    s.publish();
    s.sh("git -C up branch stable; rm -r up/skills").ok();
    s.publish();
    let synced = s.json("lockmount source add up --branch stable --path skills/a; GIT_DIR=nowhere GIT_INDEX_FILE=x lockmount source sync --json");
    assert_eq!(
        json!(Vec::from_iter(
            synced[0]["skills"].as_array().unwrap().iter().map(|it| &it["digest"])
        )),
        json!([digest])
    );
}

#[test]
fn credentials_are_neither_kept_nor_printed_and_one_failure_stops_no_other() {
    let (s, _) = upstream();
    let url = "'https://me:x@hunter22@git.example/acme/locked?token=hunter22'";
    let ran = s.sh(&format!("lockmount source add {url}; {ADD}; lockmount source list; fails_with 1 lockmount import {url}
         fails_with 1 lockmount source sync; fails_with 1 grep -r hunter22 home; ls tmp"));
    assert_has!(ran.err, "credentials are not kept", "locked: git could not fetch", "up at ");
    assert!(!format!("{ran:?}").contains("hunter22"), "{ran:?}");
    ran.ok();
    assert_eq!(s.states().len(), 2);
}

#[test]
fn a_skill_that_moves_keeps_its_name_and_its_old_pins() {
    let (s, _) = upstream();
    s.write("home/sets/default.yaml", "skills: [a, {use: b, channel: stable}]");
    s.sh(&format!("{ADD} --allow; lockmount source sync; lockmount promote b stable; cd up; git mv skills moved; echo x > CONTRIBUTING.md")).ok();
    ["a", "b"]
        .iter()
        .for_each(|name| s.skill(&format!("up/moved/{name}"), "", "[Ours](CONTRIBUTING.md)"));
    s.publish();
    let lock = s.sh("lockmount source sync >&2; lockmount show a >&2; lockmount lock").ok();
    assert_has!(lock, "#moved/a", "#skills/b");
    assert_has!(s.sh(&format!("{ADD} --name next --branch next")).err, "has the same skills");
}
