//! What a pack and its followers get while repositories change, and are copied.

use serde_json::json;

use super::{BUILD, commit, operator, search, trust};
use crate::assert_has;
use crate::support::Scratch;

/// Builds an index of `acme/up` and `acme/other`, whose pack `desk` has the `notes` of the first.
fn with_pack() -> Scratch {
    let s = operator();
    s.write("op/config.yaml", "");
    list(&s, "notes");
    s.skill("other/maps", "", "coast");
    commit(&s, "other", 2020);
    publish(&s, "up", "quill");
    trust(&s, "../site", "policy: {publishers: [acme]}");
    s.write("home/sets/mine.yaml", "skills: [notes]\n");
    s.sh(BUILD).ok();
    s
}

fn list(s: &Scratch, item: &str) {
    let packs = format!("packs: {{desk: ['{item}']}}");
    s.write("index.yaml", format!("repositories: [acme/up, acme/other]\n{packs}\n"));
}

fn publish(s: &Scratch, repository: &str, body: &str) {
    s.skill(&format!("{repository}/notes"), "", body);
    commit(s, repository, 2021);
}

fn origin(repository: &str) -> String {
    format!("git+https://github.com/acme/{repository}#notes")
}

/// Returns the last line of the one skill that a set gives.
fn served(s: &Scratch, set: &str) -> String {
    let read = "sh -c 'tail -qn 1 $LOCKMOUNT_SKILLS/*/SKILL.md'";
    s.sh(&format!("lockmount run --set {set} -- {read}")).ok().trim().to_owned()
}

#[test]
fn a_name_stays_with_its_origin_until_the_operator_lists_another() {
    let s = with_pack();
    let pack = || s.import("--pack desk --dry-run");
    s.sh("lockmount --home op import acme/up; rm -r up/notes").ok();
    s.skill("up/rest", "", "");
    commit(&s, "up", 2021);
    publish(&s, "other", "crayon");
    let ran = s.sh(&format!("fails_with 1 {BUILD}"));
    assert_has!(ran.err, &format!("no longer has `notes` from {}", origin("up")), &origin("other"));
    ran.ok();
    assert_eq!(pack()[0]["origin"], origin("up"));

    // A block takes the member out of the pack, and later builds still know its origin.
    s.sh(&format!("lockmount --home op block notes; fails_with 1 {BUILD}; fails_with 1 {BUILD}"))
        .ok();
    assert!(pack().is_empty());

    list(&s, &origin("other"));
    s.sh(BUILD).ok();
    assert_eq!(pack()[0]["origin"], origin("other"));
}

#[test]
fn a_copy_neither_freezes_a_pack_nor_takes_the_credit() {
    let s = with_pack();
    publish(&s, "other", "quill");
    s.sh(BUILD).ok();
    let before = search(&s, "quill", "site").remove(0);
    publish(&s, "up", "pencil");
    for item in ["notes", &origin("up")] {
        list(&s, item);
        s.sh(BUILD).ok();
        let old = search(&s, "quill", "site").remove(0);
        assert_eq!([&old["origin"], &old["licence"]], [&before["origin"], &before["licence"]]);
        assert_eq!([&old["outdated"], &old["copies"]], [&json!(true), &json!([origin("other")])]);
        let new = search(&s, "pencil", "site").remove(0);
        assert_eq!(s.import("--pack desk --dry-run")[0]["digest"], new["digest"]);
        assert_eq!(s.import("notes --index site --dry-run")[0]["digest"], new["digest"]);
    }
    assert_has!(s.sh("lockmount search quill --index site").ok(), "has since changed or removed");
    s.sh(before["import"].as_str().unwrap()).ok();

    list(&s, "notes");
    publish(&s, "other", "crayon");
    s.sh(BUILD).ok();
    assert!(search(&s, "quill", "site").is_empty());
}

#[test]
fn a_packs_set_gives_only_what_the_pack_has_pinned() {
    let s = with_pack();
    s.sh("lockmount import --pack desk").ok();
    publish(&s, "up", "pencil");
    s.sh(&format!("{BUILD}; lockmount import --update")).ok();
    publish(&s, "up", "crayon");
    s.sh("lockmount import acme/up").ok();
    assert_eq!(s.states(), ["notes r1 allowed", "notes r2 candidate", "notes r3 allowed"]);
    assert_eq!(served(&s, "desk"), "quill");
    s.sh("rm -r site; lockmount allow notes@r2").ok();
    assert_eq!([served(&s, "desk"), served(&s, "mine")], ["pencil", "crayon"]);
}

#[test]
fn a_pack_moves_no_head_back() {
    let s = with_pack();
    publish(&s, "up", "pencil");
    s.sh("lockmount import acme/up; lockmount import --pack desk").ok();
    assert_eq!([served(&s, "desk"), served(&s, "mine")], ["quill", "pencil"]);

    // The pack moves to a version that the home has skipped.
    publish(&s, "up", "chalk");
    s.sh(BUILD).ok();
    publish(&s, "up", "crayon");
    s.sh("lockmount import acme/up; lockmount import --update; lockmount allow notes@r4").ok();
    assert_has!(s.sh("lockmount import --update").err, "nothing new");
    assert_eq!([served(&s, "desk"), served(&s, "mine")], ["chalk", "crayon"]);
}

#[test]
fn an_unchanged_pack_has_nothing_new_after_a_direct_import() {
    let s = with_pack();
    s.sh("lockmount import --pack desk").ok();
    publish(&s, "up", "pencil");
    assert_has!(s.sh("lockmount import acme/up; lockmount import --update").err, "nothing new");
    assert_eq!([served(&s, "desk"), served(&s, "mine")], ["quill", "pencil"]);
}
