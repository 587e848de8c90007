//! How the steps of rollouts travel between homes.

use super::*;
use crate::rollout::{RolloutState, StepKind};

/// Returns a fleet whose skill `a` has two versions, the first of which is on `stable`.
fn with_channel() -> (Fleet, [Version; 2]) {
    let fleet = Fleet::new();
    let versions = ["one", "two"].map(|body| fleet.add(&fleet.admin, "a", body));
    fleet.admin.promote(&versions[0], "stable", "tester", "").unwrap();
    fleet.push(&fleet.admin, Scope::All).unwrap();
    (fleet, versions)
}

fn start(store: &Store, version: &Version) {
    store.start_rollout(version, "stable", &[5, 25, 100], "tester", "").unwrap();
}

/// Returns the share of new sessions that get a rollout's version.
fn share(store: &Store) -> Option<u8> {
    Some(store.promotions().unwrap().pop()?.canary?.share)
}

#[test]
fn a_stop_beats_an_advance_that_did_not_know_of_it_and_goes_with_a_push_of_decisions() {
    let (fleet, [_, new]) = with_channel();
    let (admin, other) = (&fleet.admin, &fleet.home("other"));
    fleet.write_policy(admin, &[("other", other, "role: publish")]);
    start(admin, &new);
    fleet.push(admin, Scope::All).unwrap();
    fleet.pull(other);
    let running = other.rollouts().unwrap().remove(0);

    assert!(admin.stop_rollout(&running, StepKind::RolledBack, "tester", "harm").unwrap());
    assert!(other.advance_rollout(&running, &new, "tester", "").unwrap());
    assert!(!other.advance_rollout(&running, &new, "tester", "").unwrap(), "a second step at once");
    fleet.push(other, Scope::Versions).unwrap();
    assert_eq!(share(other), Some(25));
    fleet.push(admin, Scope::Decisions).unwrap();

    let host = fleet.home("host");
    for home in [admin, other, &host] {
        fleet.pull(home);
        assert_eq!(share(home), None);
        let stopped = home.rollouts().unwrap().remove(0);
        assert_eq!((stopped.state, stopped.reason.as_str()), (RolloutState::RolledBack, "harm"));
    }
}

#[test]
fn a_promotion_ends_a_rollout_that_its_maker_had_not_seen() {
    let (fleet, [old, new]) = with_channel();
    let (admin, other) = (&fleet.admin, &fleet.home("other"));
    fleet.write_policy(admin, &[("other", other, "role: publish")]);
    fleet.push(admin, Scope::All).unwrap();
    fleet.pull(other);
    other.promote(&old, "stable", "tester", "").unwrap();
    start(admin, &new);
    fleet.push(other, Scope::Versions).unwrap();
    fleet.push(admin, Scope::Versions).unwrap();

    assert_eq!(share(admin), None);
    let ended = admin.rollouts().unwrap().remove(0);
    assert!(ended.state == RolloutState::Aborted && ended.lacks_last_step);
    admin.close_rollout(&ended, "tester").unwrap();
    assert!(!admin.rollouts().unwrap()[0].lacks_last_step);
}

#[test]
fn a_limited_key_steers_only_the_rollouts_of_its_own_skills() {
    for (role, may_steer) in [
        ("role: publish, origins: ['*/a']", true),
        ("role: publish, origins: ['*/b']", false),
        ("role: revoke", false),
    ] {
        let (fleet, [_, new]) = with_channel();
        let limited = fleet.home("limited");
        fleet.write_policy(&fleet.admin, &[("limited", &limited, role)]);
        fleet.push(&fleet.admin, Scope::All).unwrap();
        fleet.pull(&limited);
        start(&limited, &new);
        assert_eq!(fleet.push(&limited, Scope::Versions).is_ok(), may_steer, "{role}");
        fleet.pull(&fleet.admin);
        assert_eq!(share(&fleet.admin), may_steer.then_some(5), "{role}");
    }
}

#[test]
fn an_index_sheds_neither_a_running_rollout_nor_an_end_that_a_host_may_have_missed() {
    let (fleet, [_, new]) = with_channel();
    let admin = &fleet.admin;
    start(admin, &new);
    for later in 0..4 {
        fleet.add(admin, "a", &later.to_string());
    }
    let shed = || {
        fleet.push(admin, Scope::All).unwrap();
        super::shedding::compact(&fleet, "skills: []");
    };
    shed();
    let host = fleet.home("host");
    fleet.pull(&host);
    assert_eq!(share(&host), Some(5));
    assert!(host.trusted_version(&new).is_ok());

    admin.stop_rollout(&admin.rollouts().unwrap()[0], StepKind::Aborted, "tester", "").unwrap();
    shed();
    fleet.pull(&host);
    assert_eq!(share(&host), None);
}
