//! What the log makes of the router's rankings, and the mode that it gives a new session.

use std::path::Path;

use lockmount_accesslog::analysis::{
    By, Filter, Settings, Use, lift, never_loaded, router_figures, suggest, uses,
};
use lockmount_accesslog::{Log, Offer, RouterInput, RouterMode, Signal, SignalKind, Time, Trigger};
use lockmount_skill::SkillName;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::history::{Story, enter, offer};

/// Returns a session with the skills `k0`, `k1`…, which the router chooses from by prompts.
fn story(number: usize, mode: RouterMode, skills: usize) -> Story {
    let offers = (0..skills).map(|slot| Offer { in_scope: true, ..offer(&format!("k{slot}")) });
    let mut story = Story::new(number, 1.0, offers);
    story.route(mode, RouterInput::Prompts);
    story
}

fn rows(log: &Log, query: &str) -> Value {
    json!(log.views().query(query).unwrap().rows)
}

fn by_skill(log: &Log) -> Vec<Use> {
    let facts = log.summaries().facts(&Filter::default()).unwrap();
    let mut rows = uses(&facts, None, &[By::Skill], &Settings::default());
    rows.sort_by_key(|row| row.group.skill().cloned());
    rows
}

const LISTINGS: &str = "SELECT skill, rank, tokens FROM events WHERE event = 'skill_listed'";
const MEASURES: &str =
    "SELECT router, router_loads, router_hits, router_saved_tokens FROM sessions";

#[test]
fn a_routed_session_lists_only_what_was_sent_also_at_a_collector() {
    let mut routed = story(0, RouterMode::On, 4);
    routed.rank(None, &[(1, Some(25))]).rank(None, &[(1, None), (0, Some(24))]).load(1).load(3);
    let home = tempdir().unwrap();
    let sent = enter(home.path(), [routed]);
    let collector = tempdir().unwrap();
    let collected = Log::open(collector.path()).unwrap();
    crate::ship(&sent, &collected);
    for log in [&sent, &collected] {
        assert_eq!(rows(log, LISTINGS), json!([["k1", 1, 25], ["k0", 2, 24]]));
        assert_eq!(rows(log, MEASURES), json!([["on", null, null, 31]]));
        assert_eq!(rows(log, "SELECT withheld FROM offers"), json!([[0], [0], [1], [1]]));
        let figures = by_skill(log)
            .into_iter()
            .map(|row| (row.withheld, row.loaded, row.load_rate, row.missed, row.session_tokens));
        let expected = [
            (0, 0, Some(0.0), 1, 24),
            (0, 1, Some(1.0), 0, 25),
            (1, 0, None, 0, 0),
            (1, 1, None, 0, 0),
        ];
        assert_eq!(Vec::from_iter(figures), expected);
    }
}

#[test]
fn a_task_s_skills_are_listed_once_and_a_withheld_name_has_its_cost() {
    let mut routed = story(0, RouterMode::On, 2);
    routed.route(RouterMode::On, RouterInput::Task).rank(None, &[(1, None)]);
    for (offer, tokens) in routed.start.offers.iter_mut().zip([3, 20]) {
        offer.catalog_tokens = tokens;
        offer.routed.as_mut().unwrap().withheld = 3;
    }
    let home = tempdir().unwrap();
    let log = enter(home.path(), [routed]);
    assert_eq!(rows(&log, LISTINGS), json!([["k0", null, 3], ["k1", 1, 20]]));
    assert_eq!(rows(&log, MEASURES), json!([["on", null, null, 17]]));
    let figures = by_skill(&log).into_iter().map(|row| (row.choosable, row.session_tokens));
    assert_eq!(Vec::from_iter(figures), [(0, 3), (1, 20)]);
}

#[test]
fn recall_is_of_the_model_s_first_observed_loads_and_of_what_was_chosen_by_then() {
    let mut shadow = story(0, RouterMode::Shadow, 7);
    shadow.start.offers[4].routed = None;
    shadow.start.offers[5].contested = true;
    shadow.rank(None, &[(0, Some(25))]).load(0).load(0).load(1).rank(None, &[(1, Some(25))]);
    shadow.load(1).load_by(2, Trigger::Person).load(2).load_by(3, Trigger::Preload);
    shadow.load(4).load(5).load_again(6);

    let mut never_ranked = story(1, RouterMode::Shadow, 2);
    never_ranked.load(0);

    // The second conversation pays for a catalog too, and was told of no skill that it loaded.
    let mut two = story(2, RouterMode::Unrouted, 2);
    two.rank(Some(7), &[(0, Some(5))]).rank(Some(8), &[(1, Some(5))]);
    for conversation in [Some(7), Some(8), None] {
        let trigger = Some(Trigger::Model);
        two.signal(Signal { conversation, trigger, ..SignalKind::Load.into() }, Some(0), None);
    }
    let home = tempdir().unwrap();
    let log = enter(home.path(), [shadow, never_ranked, two]);
    let expected =
        json!([["shadow", 2, 1, 70], ["shadow", null, null, null], ["unrouted", 2, 1, 70]]);
    assert_eq!(rows(&log, MEASURES), expected);
    let first = rows(&log, &format!("{LISTINGS} LIMIT 3"));
    assert_eq!(first, json!([["k0", 1, 20], ["k1", 1, 20], ["k2", null, 20]]));
}

#[test]
fn a_description_that_was_never_sent_is_no_chance_that_the_model_ignored() {
    let sessions = |mode| {
        (0..80).map(move |number| {
            let mut story = story(number, mode, 3);
            if number == 0 {
                story.start.time = Time::now().days_before(200);
            }
            match number % 2 {
                0 => story.rank(None, &[(0, Some(25))]).load(0),
                _ => story.rank(None, &[(1, Some(25))]),
            };
            story
        })
    };
    let advice = |mode| {
        let home = tempdir().unwrap();
        let log = enter(home.path(), sessions(mode));
        let facts = log.summaries().all_facts(&Filter::default()).unwrap();
        let settings = Settings::default();
        let never = never_loaded(&facts, &facts, None, &settings);
        let never = never.unused.iter().chain(&never.unsure);
        let mut advice =
            Vec::from_iter(never.map(|row| format!("never {}", row.group.skill().unwrap())));
        for suggestion in suggest(&facts, &[], &[], &settings, Time::now()) {
            let suggestion = json!(suggestion);
            let [kind, skill] = ["kind", "subject"].map(|key| suggestion[key].as_str().unwrap());
            advice.push(format!("{kind} {skill}"));
        }
        advice.sort();
        let association = lift(&facts, &offer("k0").origin, None, "duration", None).remove(0);
        let menus = rows(&log, "SELECT count(DISTINCT menu) FROM summary");
        assert_eq!(menus, json!([[1]]), "sessions share a menu, whatever the router chose");
        (advice, association.without.sessions)
    };
    let (in_shadow, passed_over) = advice(RouterMode::Shadow);
    for expected in ["describe k2", "never k2", "retire k2"] {
        assert!(in_shadow.iter().any(|advice| advice == expected), "{in_shadow:?}");
    }
    assert_eq!(passed_over, 40);
    let (routed, passed_over) = advice(RouterMode::On);
    assert_eq!(routed, ["describe k1", "never k1", "retire k1"]);
    assert_eq!(passed_over, 0);
}

/// Returns measured sessions of ten skills, each with four loads that are all hits or all misses.
fn measured(numbers: std::ops::Range<usize>, is_hit: bool) -> impl Iterator<Item = Story> {
    numbers.map(move |number| {
        let mut story = story(number, RouterMode::Shadow, 10);
        let first = if is_hit { 0 } else { 4 };
        story.rank(None, &Vec::from_iter((first..first + 4).map(|slot| (slot, Some(25)))));
        story.load(0).load(1).load(2).load(3);
        story
    })
}

/// Returns the modes of 200 new sessions with these skills.
fn modes(home: &Path, harness: &str, input: RouterInput, skills: usize) -> Vec<RouterMode> {
    let names: Vec<SkillName> = (0..skills).map(|slot| offer(&format!("k{slot}")).skill).collect();
    let mode = |number| {
        Log::router_mode(home, &format!("new{number}").parse().unwrap(), harness, input, &names)
    };
    (0..200).map(mode).collect()
}

fn is_in_shadow(home: &Path) -> bool {
    modes(home, "claude-code", RouterInput::Prompts, 10) == [RouterMode::Shadow; 200]
}

#[test]
fn the_router_takes_over_within_its_scope_and_steps_back() {
    let home = tempdir().unwrap();
    let home = home.path();
    assert!(is_in_shadow(home), "there is no log");
    enter(home, measured(0..60, true));
    assert!(is_in_shadow(home), "240 loads show too little");

    let log = enter(home, measured(60..90, true));
    let writer = rusqlite::Connection::open(home.join("access.db")).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let with_one_more = modes(home, "claude-code", RouterInput::Prompts, 11);
    writer.execute_batch("ROLLBACK").unwrap();
    let count = |mode| with_one_more.iter().filter(|drawn| **drawn == mode).count();
    assert!((10..=30).contains(&count(RouterMode::Unrouted)));
    assert_eq!(count(RouterMode::Shadow), 0);
    for (harness, input, skills) in [
        ("codex", RouterInput::Prompts, 10),
        ("claude-code", RouterInput::Task, 10),
        ("claude-code", RouterInput::Prompts, 13),
    ] {
        assert_eq!(modes(home, harness, input, skills), [RouterMode::Shadow; 200]);
    }

    // A collector has the figure, and other hosts' sessions do not change its own mode.
    let collector = tempdir().unwrap();
    let collected = Log::open(collector.path()).unwrap();
    crate::ship(&log, &collected);
    let figures = router_figures(&collected.summaries().facts(&Filter::default()).unwrap());
    let [figures] = &figures[..] else { panic!("{figures:?}") };
    assert_eq!((figures.loads, figures.recall, figures.is_shown), (360, Some(1.0), true));
    assert_eq!((figures.saved_tokens, figures.would_save_tokens), (0, 9000));
    assert!(is_in_shadow(collector.path()));

    enter(home, measured(90..93, false));
    assert!(is_in_shadow(home));
}

#[test]
fn a_verdict_that_is_old_or_damaged_means_shadow() {
    let home = tempdir().unwrap();
    let home = home.path();
    enter(home, measured(0..90, true));
    let database = rusqlite::Connection::open(home.join("access.db")).unwrap();
    let old = Time::now().days_before(31).0;
    database.execute("UPDATE router_scope SET measured = ?1", [old]).unwrap();
    assert!(is_in_shadow(home));
    enter(home, measured(90..91, true));
    assert!(!is_in_shadow(home));
    database.execute("UPDATE router_scope SET promotion = 'x'", []).unwrap();
    enter(home, measured(91..92, true));
    assert!(is_in_shadow(home));
}
