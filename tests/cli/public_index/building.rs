//! `index build`.

use lockmount_skill::Digest;
use lockmount_store::Store;
use lockmount_store::evaluated;
use serde_json::{Value, json};

use super::{BUILD, column, commit, days_ago, edit_entries, operator, search, trust};
use crate::assert_has;
use crate::support::Scratch;
use crate::support::history::{Story, enter, offer};

/// Builds the site, and returns how many entries it has and how many were checked.
fn build(s: &Scratch) -> (Value, Value) {
    let built = s.json(&format!("{BUILD} --json"));
    (built["entries"].clone(), built["checked"].clone())
}

#[test]
fn a_build_stores_nothing_and_publishes_neither_files_nor_secrets() {
    let s = operator();
    s.skill("up/notes", "", "Sharpen a quill.");
    s.skill("up/leaky", "", &format!("Use ghp_{}.", "a1B2".repeat(9)));
    commit(&s, "up", 2020);
    let ran = s.sh(BUILD);
    assert_has!(ran.err, "#leaky is left out: it has a secret");
    assert_has!(ran.ok(), "site has 1 skill and 0 packs: 1 checked now");
    assert!(s.states_in("op").is_empty());
    s.sh("not grep -rq -e quill -e ghp_ -e leaky -e \"$PWD\" site; test ! -e op/store/blobs").ok();
    assert_eq!(column(&search(&s, "quill", "site"), "name"), ["notes"]);

    s.sh("lockmount --home op import acme/up --skill notes; lockmount --home op block notes").ok();
    assert_eq!(build(&s).0, 0);
    assert_has!(s.sh("lockmount index build site").err, "which is not this home's key");
}

#[test]
fn a_rebuild_checks_what_is_new_or_old_and_a_failure_loses_nothing() {
    let s = operator();
    s.write("index.yaml", "repositories: [acme/other, acme/up main]\n");
    s.skill("up/notes", "", "Sharpen a quill.");
    s.skill("other/maps", "", "Draw a coast.");
    commit(&s, "up", 2020);
    commit(&s, "other", 2020);
    assert_eq!(build(&s), (json!(2), json!(2)));
    assert_eq!(build(&s), (json!(2), json!(0)));
    edit_entries(&s, |entry| {
        entry["report"]["checked"] = days_ago(if entry["name"] == "maps" { 31 } else { 29 });
        entry["report"]["verdicts"] = json!([{"check": "sandbox", "verdict": "hold"}]);
    });
    assert_eq!(build(&s), (json!(2), json!(1)));
    // That build ran no sandbox, and so has not cleared the skill.
    assert_eq!(search(&s, "coast", "site")[0]["held_by"], json!(["sandbox"]));

    s.skill("up/notes", "", "Sharpen a pencil.");
    commit(&s, "up", 2021);
    let ran = s.sh(&format!("mv other gone; fails_with 1 {BUILD}"));
    assert_has!(ran.err, "repository 1 stays as it was");
    assert_has!(ran.ok(), "2 skills and 0 packs: 1 checked now");
    assert_eq!(column(&search(&s, "coast", "site"), "name"), ["maps"]);
    assert_eq!(column(&search(&s, "pencil", "site"), "name"), ["notes"]);
    assert!(search(&s, "quill", "site").is_empty());

    s.write("index.yaml", "repositories: [acme/up]\n");
    assert_eq!(build(&s), (json!(1), json!(0)));
}

#[test]
fn a_pack_keeps_its_pins_and_loses_what_is_blocked() {
    let s = operator();
    s.skill("up/notes", "", "Sharpen a quill.");
    commit(&s, "up", 2020);
    s.sh(&format!("lockmount --home op import acme/up; {BUILD}")).ok();
    let first = search(&s, "quill", "site").remove(0)["digest"].clone();
    let pinned = format!("notes@{}", first.as_str().unwrap());
    s.write("index.yaml", format!("repositories: [acme/up]\npacks: {{desk: ['{pinned}']}}\n"));
    build(&s);
    s.skill("up/notes", "", "Sharpen a pencil.");
    commit(&s, "up", 2021);
    build(&s);
    let pack = || s.import("--pack desk --index site --dry-run");
    assert_eq!(pack()[0]["digest"], first);
    s.sh(&format!("lockmount --home op block notes; fails_with 1 {BUILD}")).ok();
    assert!(pack().is_empty());
}

#[test]
fn credit_goes_to_the_first_seen_and_then_to_the_earlier_commit() {
    let s = operator();
    for (repository, year) in [("copier", 2022), ("up", 2020), ("forger", 2001)] {
        s.skill(&format!("{repository}/notes"), "", "Sharpen a quill.");
        commit(&s, repository, year);
    }
    s.write("up/README.md", "A later commit, elsewhere.\n");
    commit(&s, "up", 2024);
    let origin = |name| format!("git+https://github.com/acme/{name}#notes");
    s.write("index.yaml", "repositories: [acme/copier, acme/up]\n");
    assert_eq!(build(&s), (json!(1), json!(1)));
    s.write("index.yaml", "repositories: [acme/forger, acme/copier, acme/up]\n");
    assert_eq!(build(&s), (json!(1), json!(0)));
    let [found] = &search(&s, "quill", "site")[..] else { panic!() };
    assert_eq!(found["origin"], origin("up"));
    assert_eq!(found["copies"], json!([origin("copier"), origin("forger")]));
}

#[test]
fn figures_need_the_operators_word_and_fifty_sessions() {
    let s = operator();
    s.skill("up/common", "", "Sharpen a quill.");
    s.skill("up/rare", "", "Sharpen a quill.");
    commit(&s, "up", 2020);
    trust(&s, "../site", "");
    build(&s);
    let find = |name| search(&s, name, "site").remove(0);
    let offered = |name| {
        let digest: Digest = serde_json::from_value(find(name)["digest"].clone()).unwrap();
        lockmount_accesslog::Offer { digest, ..offer(name) }
    };
    let common = offered("common");
    let rare = offered("rare");
    let stories = (0..100).map(|number| {
        let is_treated = number < 50;
        let offers = [is_treated.then(|| common.clone()), (number < 49).then(|| rare.clone())];
        let mut story = Story::new(number, 1.0, offers.into_iter().flatten());
        story.label("team", "skunkworks").arm("skunkworks", &common, 50.0, is_treated);
        story.outcome("merged", is_treated != (number % 25 == 0));
        if number < 10 {
            story.load(0);
        }
        story
    });
    drop(enter(&s.root.join("op"), stories));
    let result = |kind| {
        json!({
            "kind": kind, "agent": "pi", "verdict": "pass", "suite": Digest::of(b""),
            "cases": 9, "runs": 9, "errors": 0, "time": days_ago(1),
        })
    };
    let results: Vec<_> =
        serde_json::from_value(json!([result("output"), result("replay")])).unwrap();
    let store = Store::open(&s.root.join("op"), Vec::new()).unwrap();
    let name = "common".to_owned().try_into().unwrap();
    evaluated::attest(&store, &common.digest, &name, &common.origin, &results).unwrap();

    build(&s);
    let found = find("common");
    assert_eq!([&found["usage"], &found["lift"]], [&Value::Null; 2]);
    assert_eq!(column(found["evals"].as_array().unwrap(), "kind"), ["output"]);

    s.write("index.yaml", "repositories: [acme/up]\npublish_use: true\npublish_lift: merged\n");
    s.write("op/config.yaml", "outcomes: {merged: higher}\n");
    build(&s);
    let found = find("common");
    assert_eq!(found["usage"], json!({"sessions": 50, "rate": 0.2}));
    assert_eq!(found["lift"]["sessions"], 100);
    assert!(found["lift"]["interval"][0].as_f64().unwrap() > 0.0, "{found}");
    assert_eq!(find("rare")["usage"], Value::Null);
    s.sh("not grep -rq skunkworks site").ok();
}
