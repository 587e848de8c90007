//! Imports that reuse an index's verdicts, and packs.

use serde_json::json;

use super::{BUILD, commit, days_ago, edit_entries, host, operator, search, trust};
use crate::assert_has;
use crate::support::Scratch;
use crate::support::origins::check;

/// A policy whose scanner cannot run here, so that only a reused verdict lets a skill through.
const POLICY: &str = "{publishers: [acme], scanners: {powder: 'false'}}";

#[test]
fn only_a_trusted_fresh_verdict_on_the_same_digest_is_reused() {
    let s = operator();
    s.skill("up/notes", "", "Sharpen a quill.");
    s.skill("up/bang", "", "Light the gunpowder.");
    commit(&s, "up", 2020);
    s.sh(&format!("{BUILD}; cp -r site first")).ok();
    let url = host(&s);
    let state = |source: &str| s.import(&format!("{source} --dry-run"))[0]["state"].clone();
    let notes = "acme/up --skill notes";

    s.write("home/config.yaml", format!("trusted_keys: [../op.pub]\npolicy: {POLICY}"));
    assert_eq!(state(&format!("notes --index {url}")), "held");
    for (policy, expected) in
        [("{}", "candidate"), ("{licences: [ISC]}", "held"), (POLICY, "allowed")]
    {
        trust(&s, &url, &format!("policy: {policy}"));
        assert_eq!(state(notes), expected, "{policy}");
    }
    let passes = |scanner, coverage| json!([{"check": "scanner powder", "verdict": scanner}, {"check": "coverage", "verdict": coverage}]);
    for (field, value) in [
        ("checked", days_ago(31)),
        ("verdicts", passes("not-run", "pass")),
        ("verdicts", passes("pass", "hold")),
    ] {
        edit_entries(&s, |entry| entry["report"][field] = value.clone());
        assert_eq!(state(notes), "held", "{value}");
        s.sh("rm -r site; cp -r first site").ok();
    }

    s.skill("up/notes", "", "Sharpen a pencil.");
    commit(&s, "up", 2021);
    assert_eq!(state(notes), "held");
    s.sh(search(&s, "quill", &url)[0]["import"].as_str().unwrap()).ok();
    assert_eq!(s.states(), ["notes r1 allowed"]);
    assert_has!(s.sh("lockmount show notes").ok(), &format!("reused from {url}, whose key"));

    trust(&s, &url, "policy: {publishers: [acme]}");
    assert_has!(check(&s.import("acme/up --skill bang")[0], "scanner powder"), "hold reused from");
    let ran = s.sh("rm -r site; not lockmount import acme/up --skill bang");
    assert_has!(ran.err, "nothing of it is reused");
    assert_eq!(s.states(), ["bang r1 held", "notes r1 allowed"]);
}

#[test]
fn a_sandbox_run_is_reused_unless_a_person_asks_for_one() {
    let s = operator();
    s.skill("up/notes", "", "Run scripts/go.sh.");
    s.script("up/notes/scripts/go.sh", "echo done");
    commit(&s, "up", 2020);
    s.sh(&format!("{BUILD} --sandbox")).ok();
    trust(&s, "../site", "policy: {sandbox: true}");
    let sandbox = |flag| check(&s.import(&format!("acme/up --dry-run {flag}"))[0], "sandbox");
    assert_has!(sandbox(""), "pass reused from");
    assert_has!(sandbox("--sandbox"), "pass no finding");
}

#[test]
fn a_check_that_the_fleet_demands_is_run_here() {
    let s = operator();
    s.skill("up/notes", "", "Sharpen a quill.");
    commit(&s, "up", 2020);
    s.fleet(&format!("file://{}/remote", s.root.display()), &["p"], &[]);
    s.write("p/policy.yaml", format!("imports: {POLICY}\n"));
    s.skill("own/rules", "", "");
    s.sh(&format!(
        "{BUILD}; lockmount --home p add own; lockmount --home p push
         lockmount join file://$PWD/remote --key p.pub
         echo 'indexes: [{{url: ../site, key: ../op.pub}}]' >> home/config.yaml"
    ))
    .ok();
    assert_eq!(search(&s, "quill", "site")[0]["safety"], "checked");
    let imported = s.import("acme/up --dry-run").remove(0);
    assert_has!(check(&imported, "scanner powder"), "not-run");
    assert_eq!(imported["state"], "held");
}

/// Returns the last line of each skill that the set `desk` gives.
fn served(s: &Scratch) -> String {
    s.sh("lockmount run --set desk -- sh -c 'tail -qn 1 $LOCKMOUNT_SKILLS/*/SKILL.md'").ok()
}

#[test]
fn a_pack_comes_in_one_step_and_its_updates_wait_for_a_person() {
    let s = operator();
    s.write("index.yaml", "repositories: [acme/up]\npacks:\n  desk: [maps, notes]\n");
    s.skill("up/maps", "", "coast");
    s.skill("up/notes", "", "quill");
    s.skill("up/unpacked", "", "");
    commit(&s, "up", 2020);
    trust(&s, &host(&s), &format!("policy: {POLICY}"));
    s.write("home/sets/desk.yaml", "skills: []\n");
    let ran = s.sh(&format!("{BUILD}; not lockmount import --pack desk; rm home/sets/desk.yaml"));
    assert_has!(ran.err, "desk.yaml is your own");
    s.sh("lockmount import --pack desk --dry-run; test ! -e home/sets/desk.yaml").ok();
    s.sh("mv up away; not lockmount import --pack desk; test ! -e home/sets/desk.yaml; mv away up")
        .ok();
    assert!(s.states().is_empty());
    s.sh("lockmount import --pack desk").ok();
    assert_eq!(served(&s), "coast\nquill\n");

    s.skill("up/notes", "", "pencil");
    commit(&s, "up", 2021);
    s.sh(&format!("{BUILD}; lockmount import --update; lockmount import --pack desk")).ok();
    assert_eq!(s.states(), ["maps r1 allowed", "notes r1 allowed", "notes r2 candidate"]);
    assert_eq!(served(&s), "coast\nquill\n");
    s.sh("lockmount allow notes@r2").ok();
    assert_eq!(served(&s), "coast\npencil\n");
    s.sh("lockmount import --pack desk; prints 2 grep -c @sha256: home/sets/desk.yaml").ok();

    s.sh("echo '# mine' >> home/sets/desk.yaml; not lockmount import --pack desk
          lockmount import --pack desk --as theirs; grep mine home/sets/desk.yaml")
        .ok();
    let ran = s.sh("lockmount --home other index build mirror; not lockmount import --pack desk --as theirs --index mirror");
    assert_has!(ran.err, "and is now signed by");
}
