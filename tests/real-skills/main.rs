//! Tests on skills from public repositories. `LOCKMOUNT_REAL_SKILLS` names a folder that holds
//! them, with an `expected.jsonl` of each one's `path`, `name` and `description`.

#[path = "../support/mod.rs"]
pub mod support;

use std::fs;

use serde_json::Value;
use support::Scratch;

/// With a copy of the skills at `real/`, outside any repository.
fn scratch() -> Scratch {
    let folder = std::env::var("LOCKMOUNT_REAL_SKILLS").expect("LOCKMOUNT_REAL_SKILLS is not set");
    let s = Scratch::empty();
    s.sh(&format!("cp -r '{folder}' real; chmod -R u+w real")).ok();
    s
}

#[test]
fn every_skill_is_read_as_expected() {
    let s = scratch();
    let added = s.json("lockmount add real --json");
    let expected = fs::read_to_string(s.root.join("real/expected.jsonl")).unwrap();
    assert_eq!(added.as_array().unwrap().len(), expected.lines().count());
    for line in expected.lines() {
        let expected: Value = serde_json::from_str(line).unwrap();
        let file = s.root.join("real").join(expected["path"].as_str().unwrap());
        let is_there = |one: &&Value| one["origin"].as_str() == file.parent().unwrap().to_str();
        let found = added.as_array().unwrap().iter().find(is_there).expect(line);
        assert_eq!(found["name"], expected["name"]);
        assert_eq!(found["description"], expected["description"], "{line}");
    }
    s.sh("lockmount verify").ok();
}

#[test]
fn a_repository_is_served_byte_for_byte() {
    let s = scratch();
    s.sh("lockmount run --skills real/obra-superpowers -- diff -r real/obra-superpowers/skills user/.agents/skills")
        .ok();
    assert!(s.events().is_empty());
}

#[test]
fn real_codex_lists_them_to_its_model() {
    let s = scratch();
    s.drive("--skills $PWD/real/obra-superpowers", "codex");
    let request = fs::read_to_string(s.root.join("out/requests/001.json")).unwrap();
    let offered = s.rows("SELECT skill FROM offers");
    assert!(offered.len() > 5);
    offered.iter().for_each(|name| assert_has!(request, &format!("{name}/SKILL.md")));
    assert!(s.events().is_empty());
}
