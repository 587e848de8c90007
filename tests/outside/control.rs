//! Modes, revocation, refresh and a repository's skills, on the real harnesses.

use serde_json::{Value, json};

use crate::harnesses::{Harness, SKILLS, probes};
use crate::support::{RIG, Scratch};

pub fn host(s: &Scratch, command: &str) -> String {
    format!(
        "'host:{} --home {} {command}'",
        env!("CARGO_BIN_EXE_lockmount"),
        s.root.join("home").display()
    )
}

/// Every string of every request, as the model read it.
pub fn sent(s: &Scratch) -> String {
    fn strings(value: &Value, into: &mut String) {
        match value {
            Value::String(text) => *into += &format!("{text}\n"),
            Value::Array(items) => items.iter().for_each(|it| strings(it, into)),
            Value::Object(fields) => fields.values().for_each(|it| strings(it, into)),
            _ => {}
        }
    }
    let (all, mut text) = (s.sh("cat out/requests/*").ok(), String::new());
    serde_json::Deserializer::from_str(&all)
        .into_iter()
        .for_each(|it| strings(&it.unwrap(), &mut text));
    text
}

const MODES: &str = "skills:
  - probe-01
  - {use: probe-02, activation: name-only}
  - {use: probe-03, activation: manual}
  - {use: probe-04, activation: preload}
  - {use: probe-05, activation: off}
  - {use: probe-06, as: probe-alias, activation: name-only}
";

pub fn modes_hold_and_the_catalog_is_what_it_sends(harness: &Harness) {
    let s = probes(7);
    s.write("modes.yaml", MODES);
    s.sh("lockmount add skills").ok();
    let options = "--set $PWD/modes.yaml --require probe-07";
    let truth = s.drive(options, harness.id);
    let has = |key: &str, name: &str| truth[key].as_array().unwrap().contains(&json!(name));
    let listed = ["probe-01", "probe-02", "probe-03", "probe-05", "probe-06", "probe-alias"]
        .map(|it| has("listed", it));
    assert_eq!(listed, [true, true, harness.id == "gemini-cli", false, false, true]);
    let described = ["probe-01", "probe-02", "probe-03"].map(|it| has("described", it));
    assert_eq!(described, [harness.id != "codex", false, false]);
    assert_eq!(truth["preloaded"], json!(["probe-04", "probe-07"]));
    assert_eq!(s.loads(), ["probe-04 preload inferred", "probe-07 plan_item inferred"]);

    let (sent, home) = (sent(&s), s.root.join("out/home"));
    let catalog = s.json(&format!(
        "HOME={} lockmount catalog --json --harness {} {options}",
        home.display(),
        harness.id
    ));
    for entry in catalog.as_array().unwrap() {
        assert!(sent.contains(entry["text"].as_str().unwrap().trim()), "{entry}");
    }

    let truth = s.drive("--set $PWD/modes.yaml", &format!("{} --mention probe-03", harness.id));
    assert!(truth["loaded"].as_array().unwrap().contains(&json!("probe-03")));
    assert_eq!(s.loads()[1..], ["probe-03 person reported 1"]);
}

pub fn a_yank_keeps_the_body_from_the_model_or_tells_it(harness: &Harness) {
    let s = probes(3);
    let (one, two) = (host(&s, "yank probe-01"), host(&s, "yank probe-02"));
    let truth = s.drive(
        SKILLS,
        &format!("{} load:probe-01 {one} {two} load:probe-02 load:probe-03 shell:true", harness.id),
    );
    assert_eq!(truth["loaded"], json!(["probe-01", "probe-03"]));
    assert_eq!(
        s.events(),
        ["loaded probe-01", "revoked probe-01", "revoked probe-02", "loaded probe-03"]
    );
    let sent = sent(&s);
    assert!(sent.contains("`probe-01`, which was loaded earlier"));
    assert!(!sent.contains("`probe-02`, which was loaded earlier"));
}

pub fn after_a_refresh_a_load_names_the_version_that_was_sent(harness: &Harness) {
    let s = probes(2);
    let edit =
        format!("'host:echo SECOND_VERSION >> {}/skills/probe-01/SKILL.md'", s.root.display());
    // Claude Code reads the skill again about four seconds after it has changed. A load at that very
    // moment names no version, so this one comes well after.
    s.drive(
        &format!("{SKILLS} --session s"),
        &format!("{} {edit} {} wait:8 load:probe-01", harness.id, host(&s, "refresh s")),
    );
    let label = if sent(&s).contains("SECOND_VERSION") { "r2" } else { "r1" };
    assert_eq!(
        s.rows("SELECT skill, label FROM events WHERE event = 'skill_loaded'"),
        [format!("probe-01 {label}")]
    );
}

pub fn a_repositorys_skills_show_only_once_trusted(harness: &Harness) {
    let s = probes(2);
    s.sh(&format!("'{RIG}/make-skills' project 1 --tag repo; rm -r project/probe-repo-[a-z]*"))
        .ok();
    let arguments = format!("{} --repo-skills project", harness.id);
    // Two harnesses send the workspace's tree, with the name in a folder that they do not scan.
    let key = if harness.id == "codex" { "listed" } else { "described" };
    assert_eq!(s.drive(SKILLS, &arguments)[key], json!(["probe-01", "probe-02"]));
    assert_eq!(s.sh("git -C out/repo status --short; lockmount trust out/repo >&2").ok(), "");

    let truth = s.drive(SKILLS, &format!("{arguments} load:probe-repo-01"));
    assert_eq!(truth["loaded"], json!(["probe-repo-01"]));
    let evidence = if harness.id == "codex" { "inferred" } else { "reported" };
    assert_eq!(s.loads(), [format!("probe-repo-01 model {evidence} 1")]);
}

#[test]
fn a_person_cannot_bring_back_a_body_that_is_held_in_memory() {
    // The yank must come after discovery and before the prompt, so a hook of the user's asks for
    // it, and holds the harness back until it is done.
    for (harness, settings) in [("claude-code", ".claude"), ("qwen-code", ".qwen")] {
        let s = probes(2);
        let wait = format!("cd {}; echo > asked; cat done", s.root.display());
        let hook =
            json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": wait}]}]}});
        s.write(&format!("seed/{settings}/settings.json"), hook.to_string());
        let tools = crate::support::tools();
        s.sh(&format!(
            "has_read() {{
                 lockmount sql --json 'SELECT skill FROM accesses WHERE read_to_end' | grep -q probe-01
             }}
             mkfifo asked done
             (cat asked; wait_until has_read; lockmount yank probe-01; : > done) > /dev/null &
             python3 -B {RIG}/drive --tools {tools} --out out --seed seed {harness} --mention probe-01 \
                 --wrap \"lockmount run --home $LOCKMOUNT_HOME {SKILLS} --\" || true; wait_for $!
             grep -q '\"loaded\": \\[\\]' out/truth.json"
        ))
        .ok();
        assert_eq!(s.events(), ["revoked probe-01"], "{harness}");
    }
}
