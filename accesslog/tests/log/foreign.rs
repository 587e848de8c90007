//! What other hosts and other versions of lockmount may have written.

use std::fs;

use lockmount_accesslog::analysis::{By, Filter, Settings, lift, uses};
use lockmount_accesslog::{DerivationRules, Error, EventKind, Journal, Log, Record, Time};
use lockmount_skill::Selector;
use rusqlite::Connection;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::history::{Story, enter, offer};
use crate::{access, ship, start};

/// Returns a home whose one session, `s0`, loaded both `a` and `b`, after `change` was run on its
/// log.
fn changed_by(change: &str) -> (TempDir, Log) {
    let home = tempdir().unwrap();
    let mut story = Story::new(0, 1.0, [offer("a"), offer("b")]);
    story.load(0).load(1).arm("t", &offer("a"), 50.0, true);
    let log = enter(home.path(), [story]);
    Connection::open(home.path().join("access.db")).unwrap().execute_batch(change).unwrap();
    (home, log)
}

const ODD_OFFER: &str = "
    UPDATE version SET skill = '{Odd', digest = 'blake3:00' WHERE skill = 'a';
    UPDATE arm SET skill = '{Odd', usual = 'blake3:00';
    UPDATE offer SET activation = 'staged', layer = 'galaxy' WHERE slot = 0;
    UPDATE session SET lock_digest = '[]'";

#[test]
fn a_collected_offer_with_unknown_values_is_kept_and_counted() {
    let (_sender, sent) = changed_by(ODD_OFFER);
    let home = tempdir().unwrap();
    let log = Log::open(home.path()).unwrap();
    ship(&sent, &log);

    for view in ["offers", "events", "trials"] {
        let rows = |log: &Log| log.views().query(&format!("SELECT * FROM {view}")).unwrap().rows;
        assert_eq!(rows(&log), rows(&sent), "{view}");
    }
    assert_eq!(json!(log.history().sessions(None).unwrap())[0]["lock_digest"], "[]");
    assert_eq!(json!(log.history().events(None).unwrap())[0]["digest"], "blake3:00");
    assert_eq!(log.retention().offered_since(Time(0)).unwrap(), [offer("b").digest].into());

    let facts = log.summaries().all_facts(&Filter::default()).unwrap();
    let odd = Selector { skill: "{Odd", pin: None };
    let rows = json!(uses(&facts, Some(odd), &[By::Version], &Settings::default()));
    assert_eq!(rows[0]["digest"], "blake3:00");
    assert_eq!(rows[0]["load_rate"], 1.0);
    let effect = lift(&facts, &offer("a").origin, None, "duration", None).pop().unwrap();
    assert_eq!(effect.usual_version.as_deref(), Some("r1"));
}

#[test]
fn a_session_with_an_unknown_offer_keeps_its_events() {
    let (_home, mut log) = changed_by(ODD_OFFER);
    let before = log.history().events(None).unwrap();
    let derived = log.journals().derive_with(&"s0".parse().unwrap(), &DerivationRules::default());
    assert!(matches!(derived, Err(Error::ForeignValue(_))), "{derived:?}");
    assert_eq!(log.history().events(None).unwrap(), before);
}

#[test]
fn an_event_of_an_unknown_kind_is_shown_and_fails_no_rebuild() {
    let (_home, log) = changed_by(
        "UPDATE event SET kind = 'skill_drafted', evidence = 'guessed', \"trigger\" = 'router'
         WHERE kind = 'skill_loaded' AND slot = 0;
         DELETE FROM summary",
    );
    let event = json!(log.history().events(None).unwrap()[2]);
    let words = ["event", "evidence", "trigger"].map(|field| &event[field]);
    assert_eq!(words, ["skill_drafted", "guessed", "router"]);
    let facts = log.summaries().facts(&Filter::default()).unwrap();
    assert_eq!(uses(&facts, None, &[], &Settings::default())[0].loaded, 1);
}

/// Every field of the rules that the first release stored.
const RELEASED_RULES: &str = r#"{
    "loads": [{"by": "tool", "program": "cat", "shows": "read-then-listing", "trigger": "model"}],
    "mount_sees_loads": false, "least_skills": 2, "hook_sees_loads": true, "discovers": true,
    "lists_on_request": true, "preloads_by_hook": true, "own_files": ["a"], "echo_ms": 1,
    "burst_ms": 2, "gap_ms": 3, "startup_ms": 4, "non_readers": ["b"], "expanders": ["c"],
    "launchers": ["d"], "probes": ["e"]
}"#;

/// A field that was renamed without an alias would get its default in old sessions.
#[test]
fn every_released_rule_is_still_known_and_a_typo_in_a_profile_is_refused() {
    serde_json::from_str::<DerivationRules>(RELEASED_RULES).unwrap();
    assert!(serde_json::from_str::<DerivationRules>(r#"{"gap_sm": 3}"#).is_err());
}

#[test]
fn a_session_is_derived_by_those_of_its_rules_that_are_known() {
    let rules = json!({
        "from_the_future": 1,
        "gap_ms": "long",
        "loads": [
            {"by": "anyone", "shows": "telepathy", "trigger": "model"},
            {"by": "anyone", "shows": "read", "trigger": "person", "weight": 2},
        ],
    });
    for is_registered in [false, true] {
        let home = tempdir().unwrap();
        let mut log = Log::open(home.path()).unwrap();
        let mut journal = Journal::begin(home.path(), &start(1)).unwrap();
        journal.append(&Record::Access(access("1 cat:1 read 0/SKILL.md")));
        drop(journal);
        if is_registered {
            log.journals().register(&start(1)).unwrap();
            let db = Connection::open(home.path().join("access.db")).unwrap();
            let update = "UPDATE document SET text = ?1 WHERE id = (SELECT rules FROM session)";
            db.execute(update, [rules.to_string()]).unwrap();
        } else {
            let path = home.path().join("sessions/test.journal");
            let usual = json!(DerivationRules::default()).to_string();
            let text = fs::read_to_string(&path).unwrap();
            fs::write(&path, text.replace(&usual, &rules.to_string())).unwrap();
        }
        assert!(log.journals().catch_up().is_empty());
        let load = log.history().events(None).unwrap().pop().unwrap();
        assert_eq!(load.event, EventKind::SkillLoaded);
        assert_eq!(json!(load.trigger), "person");
    }
}
