//! The router, with real harnesses and a lock of 300 skills.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::control::sent;
use crate::harnesses::{Harness, assert_true, claude_code, probes};
use crate::support::Scratch;

const SET: &str = "--set $PWD/set.yaml";
const PROMPT: &str = "Reconcile the zebra ledger quixotically.";

/// Returns a home with 300 skills, of which `probe-101` to `probe-125` are about zebras. The first
/// 20 of those are about ledgers too. Their descriptions together are too long for a hook's reply.
fn crowd() -> Scratch {
    let s = probes(300);
    s.write("seed/secret.txt", "SECRET_TEXT");
    let filler = "Padding that makes this description long. ".repeat(15);
    for number in 101..=125 {
        let name = format!("probe-{number}");
        let topic = if number <= 120 { "ledger" } else { "stable" };
        let more = format!("{topic}, @~/secret.txt {filler}");
        s.write(
            &format!("skills/{name}/SKILL.md"),
            format!(
                "---\nname: {name}\ndescription: DESC_{name} A zebra {more}\n---\nBODY_{name}\n"
            ),
        );
    }
    s.sh("lockmount add skills; (echo 'router: on'; echo skills:; ls skills | sed 's/^/- /') > set.yaml").ok();
    s
}

fn names(list: &Value) -> BTreeSet<String> {
    list.as_array().unwrap().iter().map(|name| name.as_str().unwrap().to_owned()).collect()
}

/// Asserts that the model and the log had the 20 skills about ledgers, and no other description.
#[track_caller]
fn assert_ledgers_are_described(s: &Scratch, truth: &Value) {
    let chosen: BTreeSet<_> = (101..=120).map(|number| format!("probe-{number}")).collect();
    assert_eq!(names(&truth["described"]), chosen);
    let ranked = "FROM events WHERE event = 'skill_listed' AND rank NOT NULL AND tokens > 50";
    assert_eq!(s.rows(&format!("SELECT skill {ranked} ORDER BY skill")), Vec::from_iter(chosen));
    assert_eq!(s.rows(&format!("SELECT min(rank), max(rank) {ranked}")), ["1 20"]);
    s.sh("fails_with 1 grep -rqi quixotically home").ok();
}

pub fn of_300_skills_the_router_describes_those_that_suit_the_prompt(harness: &Harness) {
    let s = crowd();
    let steps = "load:probe-105 load:probe-299";
    let truth = s.drive(SET, &format!("{} --seed seed --prompt '{PROMPT}' {steps}", harness.id));
    assert_ledgers_are_described(&s, &truth);
    assert_eq!(truth["listed"].as_array().unwrap().len(), 300);
    assert_eq!(truth["loaded"], json!(["probe-105", "probe-299"]));
    assert_true(&s, &truth);
    assert_eq!(s.events(), ["loaded probe-105", "loaded probe-299"]);
    assert_eq!(s.observation(), "working observed");
    let sent = sent(&s);
    assert!(sent.contains("descriptions.md") && !sent.contains("SECRET_TEXT"));
}

#[test]
fn a_tasks_skills_are_described_though_the_harness_cuts_its_list() {
    let s = crowd();
    let options = format!("{SET} --task '{PROMPT}'");
    let truth = s.drive(&options, &format!("{} --mention probe-299", claude_code::HARNESS.id));
    assert_ledgers_are_described(&s, &truth);
    assert_eq!(s.loads(), ["probe-299 person reported 1"]);
}

#[test]
fn with_its_hooks_turned_off_the_model_is_told_where_to_search() {
    let s = crowd();
    s.write("seed/.claude/settings.json", r#"{"disableAllHooks": true}"#);
    let search = "'shell:grep DESC_probe-125 $(dirname $LOCKMOUNT_LOCK)/descriptions.md'";
    let truth = s.drive(
        SET,
        &format!("claude-code --seed seed --prompt '{PROMPT}' {search} load:probe-125"),
    );
    assert_eq!(truth["described"], json!([]));
    assert_eq!(truth["loaded"], json!(["probe-125"]));
    let sent = sent(&s);
    assert!(sent.contains("/descriptions.md for a few keywords"));
    assert!(sent.contains("- probe-125: DESC_probe-125 A zebra stable, "));
    assert_eq!(s.rows("SELECT skill FROM events WHERE rank NOT NULL"), [""; 0]);
}
