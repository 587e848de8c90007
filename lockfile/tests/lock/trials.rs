//! Which sessions get what in a trial.

use lockmount_lockfile::{Draw, Inventory, Request, Resolution, Trial, resolve};
use lockmount_skill::{Activation, State};
use lockmount_store::Version;
use lockmount_store::add::Intent;

use crate::support::{Home, labels, set, skill_file};

const SESSIONS: usize = 10_000;

fn trial(id: &str, share: f64) -> Trial {
    Trial { id: id.into(), share, version: None }
}

/// Counts the sessions, among a fixed list of them, for which `is_counted` holds.
fn count_sessions(is_counted: impl Fn(&str) -> bool) -> usize {
    (0..SESSIONS).filter(|number| is_counted(&format!("s-{number:04x}"))).count()
}

/// Asserts that `count` is within four standard deviations of `percent` of the sessions.
#[track_caller]
fn assert_share(count: usize, percent: f64) {
    let expected = SESSIONS as f64 * percent / 100.0;
    let deviation = (expected * (1.0 - percent / 100.0)).sqrt();
    assert!((count as f64 - expected).abs() < 4.0 * deviation, "{count} is not {percent}%");
}

/// Returns a home with the versions `r1` and `r2` of the skill `demo`.
fn home_with_two_versions() -> (Home, [Version; 2]) {
    let home = Home::new();
    let versions = ["One\n", "Two\n"].map(|body| home.add("demo", "", body));
    (home, versions)
}

fn request(set_text: &str) -> Request {
    Request { sets: vec![set(set_text)], session: Some("s-1".into()), ..Request::default() }
}

/// Resolves a set that gives `r1`, and tries `r2` on a `share` of sessions.
fn try_second_version(home: &Home, share: u8) -> Resolution {
    home.resolve(&request(&format!(
        "skills: [{{use: demo@r1, trial: {{id: t, share: {share}, version: r2}}}}]"
    )))
}

#[test]
fn an_arm_follows_from_the_sha256_of_the_trial_and_the_session() {
    // `printf 'retries-2\0s-7f3a' | sha256sum` starts with 4c92a5ed, which is 29.911% of 2^32.
    assert!(!trial("retries-2", 29.91).treats("s-7f3a"));
    assert!(trial("retries-2", 29.92).treats("s-7f3a"));
}

#[test]
fn a_session_draws_the_same_arm_each_time_and_gets_what_that_arm_gets() {
    let (home, _) = home_with_two_versions();
    let mut request = request("skills: [{use: demo, trial: {id: t, share: 50}}]");
    let mut treated = 0;
    for number in 0..40 {
        let session = format!("s-{number}");
        let is_treated = trial("t", 50.0).treats(&session);
        request.session = Some(session);
        let first = home.resolve(&request);
        assert_eq!(first.draws[0].is_treated, is_treated);
        assert_eq!(first.lock.skills().len(), usize::from(is_treated));
        assert_eq!(home.resolve(&request).draws, first.draws);
        treated += usize::from(is_treated);
    }
    assert!((1..40).contains(&treated), "all sessions were in one arm");
}

#[test]
fn a_share_of_0_treats_no_session_and_a_share_of_100_treats_all() {
    assert_eq!(count_sessions(|session| trial("t", 0.0).treats(session)), 0);
    assert_eq!(count_sessions(|session| trial("t", 100.0).treats(session)), SESSIONS);
}

#[test]
fn over_many_sessions_the_share_is_the_one_asked_for() {
    for share in [0.5, 25.0, 50.0, 90.0] {
        assert_share(count_sessions(|session| trial("t", share).treats(session)), share);
    }
}

#[test]
fn raising_the_share_keeps_every_treated_session_treated() {
    let is_dropped =
        |session: &str| trial("t", 10.0).treats(session) && !trial("t", 30.0).treats(session);
    assert_eq!(count_sessions(is_dropped), 0);
}

#[test]
fn two_trials_draw_independently() {
    let first = trial("ledger-1", 50.0);
    let second = trial("ledger-2", 20.0);
    assert_share(count_sessions(|session| first.treats(session) && second.treats(session)), 10.0);
}

#[test]
fn a_control_in_the_trial_of_a_skill_does_not_get_it_and_is_not_warned() {
    let (home, [_, head]) = home_with_two_versions();
    let control = home.resolve(&request("skills: [{use: demo, trial: {id: t, share: 0}}]"));

    assert_eq!(labels(&control.lock), [""; 0]);
    assert_eq!(control.lock.left_out()[0].reason, "only the treated sessions of trial t get it");
    assert_eq!(control.warnings, [""; 0]);
    let draw = Draw {
        trial: trial("t", 0.0),
        is_treated: false,
        name: head.name,
        origin: head.origin,
        digest: None,
        usual: head.digest,
    };
    assert_eq!(control.draws, [draw]);
}

#[test]
fn in_the_trial_of_a_version_each_arm_gets_its_own_and_both_record_the_two() {
    let (home, [usual, tried]) = home_with_two_versions();
    for (share, is_treated, label) in [(0, false, "demo@r1"), (100, true, "demo@r2")] {
        let resolution = try_second_version(&home, share);
        assert_eq!(labels(&resolution.lock), [label]);
        let [draw] = &resolution.draws[..] else { panic!("{resolution:?}") };
        assert_eq!(draw.is_treated, is_treated);
        assert_eq!((draw.usual, draw.digest), (usual.digest, Some(tried.digest)));
    }
}

#[test]
fn the_version_on_trial_keeps_the_entrys_alias_and_mode() {
    let (home, _) = home_with_two_versions();
    let entry = "use: demo@r1, as: alias, activation: manual";
    let text = format!("skills: [{{{entry}, trial: {{id: t, share: 100, version: r2}}}}]");
    let lock = home.resolve(&request(&text)).lock;

    assert_eq!(labels(&lock), ["alias@r2"]);
    assert_eq!(lock.skills()[0].activation, Activation::Manual);
}

#[test]
fn a_trial_of_a_version_that_is_not_allowed_is_paused_for_both_arms() {
    let (home, [_, tried]) = home_with_two_versions();
    for state in [State::Candidate, State::Held, State::Blocked, State::Yanked] {
        home.decide(&tried, state);
        for share in [0, 100] {
            let resolution = try_second_version(&home, share);
            assert_eq!(labels(&resolution.lock), ["demo@r1"]);
            assert_eq!(resolution.draws, []);
            assert_eq!(resolution.warnings, ["trial t is paused: demo@r2 cannot be served"]);
        }
    }
}

#[test]
fn no_session_takes_part_while_the_usual_version_is_not_allowed() {
    let (home, [usual, _]) = home_with_two_versions();
    home.decide(&usual, State::Yanked);
    for share in [0, 100] {
        let resolution = try_second_version(&home, share);
        assert_eq!(labels(&resolution.lock), [""; 0]);
        assert_eq!(resolution.draws, []);
    }
}

#[test]
fn a_trial_whose_arms_would_get_one_version_is_paused() {
    let (home, _) = home_with_two_versions();
    let resolution =
        home.resolve(&request("skills: [{use: demo, trial: {id: t, share: 50, version: r2}}]"));

    assert_eq!(resolution.draws, []);
    assert_eq!(resolution.warnings, ["trial t is paused: both sides would get r2"]);
}

#[test]
fn a_production_set_does_not_try_a_version_that_was_only_given_to_a_session() {
    let home = Home::new();
    home.add("demo", "", "One\n");
    home.store_folder("demo", &[("SKILL.md", &skill_file("demo", "", "Two\n"))], Intent::Session);
    let skills = "skills: [{use: demo, trial: {id: t, share: 100, version: r2}}]";
    assert_eq!(labels(&home.resolve(&request(skills)).lock), ["demo@r2"]);

    let resolution = home.resolve(&request(&format!("production: true\n{skills}")));
    assert_eq!(labels(&resolution.lock), ["demo@r1"]);
    assert_eq!(resolution.draws, []);
}

#[test]
fn a_session_takes_no_part_if_the_skill_is_required_off_or_named_by_a_later_layer() {
    let (home, _) = home_with_two_versions();
    let base = request("skills: [{use: demo, trial: {id: t, share: 0}}]");
    let with_set = |text| Request { sets: vec![base.sets[0].clone(), set(text)], ..base.clone() };
    for (request, expected) in [
        (Request { required: vec!["demo".into()], ..base.clone() }, &["demo@r2"][..]),
        (with_set("layer: role\nskills: [demo]"), &["demo@r2"]),
        (with_set("layer: organization\nskills: [{use: demo, activation: \"off\"}]"), &[]),
    ] {
        let resolution = home.resolve(&request);
        assert_eq!(labels(&resolution.lock), expected);
        assert_eq!(resolution.draws, []);
    }
}

#[test]
fn a_lock_that_is_made_for_no_session_is_a_controls_and_in_no_trial() {
    let (home, _) = home_with_two_versions();
    let mut request = request("skills: [{use: demo@r1, trial: {id: t, share: 100, version: r2}}]");
    request.session = None;

    let resolution = home.resolve(&request);
    assert_eq!(labels(&resolution.lock), ["demo@r1"]);
    assert_eq!(resolution.draws, []);
}

/// Resolves the set `before` for a session, and then `after` for the same session as it runs.
fn refreshed(home: &Home, before: &str, after: &str) -> Resolution {
    let draws = home.resolve(&request(before)).draws;
    let arms = Some(draws.iter().map(Draw::arm).collect());
    home.resolve(&Request { arms, ..request(after) })
}

#[test]
fn a_running_session_keeps_what_it_drew_whatever_becomes_of_the_trial() {
    let (home, _) = home_with_two_versions();
    home.add("demo", "", "Three\n");
    let version = |share: u8, tried: &str| {
        format!("skills: [{{use: demo@r1, trial: {{id: t, share: {share}, version: {tried}}}}}]")
    };
    let skill = |share: u8| format!("skills: [{{use: demo@r1, trial: {{id: t, share: {share}}}}}]");
    for (before, after, expected) in [
        (version(0, "r2"), version(100, "r2"), &["demo@r1"][..]),
        (version(100, "r2"), version(0, "r2"), &["demo@r2"]),
        (version(100, "r2"), version(100, "r3"), &["demo@r2"]),
        (version(0, "r2"), "skills: [demo@r2]".into(), &["demo@r1"]),
        (version(100, "r2"), "skills: []".into(), &[]),
        (skill(0), skill(100), &[]),
        (skill(100), skill(0), &["demo@r1"]),
        ("skills: [demo@r1]".into(), version(100, "r2"), &["demo@r1"]),
        ("skills: []".into(), skill(100), &[]),
    ] {
        let resolution = refreshed(&home, &before, &after);
        assert_eq!(labels(&resolution.lock), expected, "{before} and then {after}");
        assert_eq!(resolution.draws, []);
    }
}

#[test]
fn a_running_session_does_not_keep_a_drawn_version_that_is_revoked() {
    let (home, [_, tried]) = home_with_two_versions();
    let arms = Some(try_second_version(&home, 100).draws.iter().map(Draw::arm).collect());
    home.decide(&tried, State::Yanked);
    let request = Request { arms, ..request("skills: [demo@r1]") };
    assert_eq!(labels(&home.resolve(&request).lock), ["demo@r1"]);
}

#[test]
fn a_rollout_treats_its_share_of_the_sessions_that_follow_its_channel_and_no_others() {
    let (home, [old, new]) = home_with_two_versions();
    home.store.promote(&old, "stable", "tester", "").unwrap();
    home.store.promote(&old, "slow", "tester", "").unwrap();
    let plan = home.store.start_rollout(&new, "stable", &[25, 100], "tester", "").unwrap();
    let inventory = Inventory::of(&home.store).unwrap();
    let resolved = |entry: &str, session: Option<String>| {
        let request = Request { session, ..request(&format!("skills: [{entry}]")) };
        resolve(&request, &inventory).unwrap()
    };

    let follower = "{use: demo, channel: stable}";
    let mut treated = 0;
    for session in (0..200).map(|number| format!("s-{number}")) {
        let is_treated = trial(&plan.id, 25.0).treats(&session);
        treated += usize::from(is_treated);
        let Resolution { lock, draws, .. } = resolved(follower, Some(session.clone()));
        assert_eq!(labels(&lock), [if is_treated { "demo@r2" } else { "demo@r1" }]);
        assert_eq!((draws[0].digest, draws[0].usual), (Some(new.digest), old.digest));
        for other in ["demo@r1", "{use: demo, channel: slow}"] {
            let Resolution { lock, draws, .. } = resolved(other, Some(session.clone()));
            assert_eq!((labels(&lock), draws), (vec!["demo@r1".into()], vec![]));
        }
    }
    assert!(treated > 0);
    assert_eq!(labels(&resolved(follower, None).lock), ["demo@r1"]);
}
