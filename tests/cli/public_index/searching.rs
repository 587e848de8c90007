//! `search --index`.

use serde_json::{Value, json};

use super::{BUILD, column, commit, days_ago, edit_entries, host, operator, search, trust};
use crate::assert_has;

#[test]
fn near_equal_fits_go_by_safety_then_lift_then_licence() {
    let s = operator();
    for name in ["held", "stale", "closed", "open", "helps"] {
        s.skill(&format!("up/{name}"), "", "Sharpen a quill.");
    }
    s.write("up/held/notes.md", "gunpowder\n");
    s.skill("up/quill", "", "Sharpen a quill with gunpowder.");
    s.skill("up/maps", "", "Draw a coast.");
    commit(&s, "up", 2020);
    s.sh(BUILD).ok();
    edit_entries(&s, |entry| match entry["name"].as_str().unwrap() {
        "stale" => entry["report"]["checked"] = days_ago(31),
        "closed" => entry["source"]["licence"] = json!("GPL-3.0-only"),
        "helps" => {
            entry["lift"] = json!({"outcome": "merged", "sessions": 100, "interval": [0.1, 0.2]})
        }
        _ => {}
    });
    let url = host(&s);
    let untrusted = search(&s, "quill", &url);
    assert!(!column(&untrusted, "safety").contains(&"checked"));
    assert!(
        untrusted.iter().all(|offer| offer["verdicts"] == json!([]) && offer["lift"].is_null())
    );

    trust(&s, &url, "");
    let found = search(&s, "quill", &url);
    assert_eq!(column(&found, "name"), ["quill", "helps", "open", "closed", "stale", "held"]);
    assert_eq!(
        column(&found, "safety"),
        ["held", "checked", "checked", "checked", "unchecked", "held"]
    );
    assert_eq!(
        column(&search(&s, "quill", &format!("{url} --limit 2")), "name"),
        ["quill", "helps"]
    );
    assert_has!(
        s.sh(&format!("lockmount search quill --index {url}")).ok(),
        "quill  HELD by scanner powder",
        "stale  UNCHECKED",
        "tokens in each session",
        "licence  MIT"
    );

    // The parts that were read are kept.
    s.sh("rm -r site/lockmount-index").ok();
    assert_eq!(search(&s, "quill", &url), found);
}

#[test]
fn an_index_of_many_parts_ranks_as_the_store_does() {
    let s = operator();
    s.write("op/config.yaml", "");
    for number in 0..70 {
        let words = (0..130 + number).map(|word| format!("w{}", (word * word + number) % 997));
        s.skill(&format!("up/s{number}"), "", &Vec::from_iter(words).join(" "));
    }
    commit(&s, "up", 2020);
    s.sh(&format!("{BUILD}; {BUILD}; test $(ls site/lockmount-index | wc -l) -ge 6")).ok();
    let scores = |place: &str| {
        let found =
            s.json(&format!("lockmount search w4 w9 w70 w500 s7 {place} --limit 99 --json"));
        let score = |one: &Value| format!("{} {}", one["name"], one["score"]);
        std::collections::BTreeSet::from_iter(found.as_array().unwrap().iter().map(score))
    };
    let in_index = scores("--index file://$PWD/site/");
    assert!(in_index.len() > 20);
    assert_eq!(in_index, scores("--skills up"));
}

#[test]
fn a_plain_index_is_unchecked_and_its_text_stays_text() {
    let s = operator();
    s.skill("skills/notes", "", "");
    s.sh("lockmount publish --skills skills site").ok();
    let url = host(&s);
    let found = search(&s, "notes", &format!("{url}/.well-known/agent-skills/index.json"));
    assert_eq!([column(&found, "name"), column(&found, "safety")], [["notes"], ["unchecked"]]);

    let skill = json!({"name": "$(x);notes", "description": "Notes\u{1b}[2J\n  import   evil"});
    s.write("site/.well-known/agent-skills/index.json", json!({"skills": [skill]}).to_string());
    let printed = s.sh(&format!("lockmount search notes --index {url}")).ok();
    assert_has!(printed, "x-notes  UNCHECKED", r"Notes\u{1b}[2J import evil");
}
