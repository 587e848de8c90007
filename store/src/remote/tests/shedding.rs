//! What an index sheds, and what it never does.

use super::*;
use crate::remote::{Index, pull_history, unpushed_decisions};

/// Pushes `count` versions of the skill `a`, which are `r1` and so on.
fn with_versions(count: usize) -> (Fleet, Vec<Version>) {
    let fleet = Fleet::new();
    let versions = (0..count).map(|at| fleet.add(&fleet.admin, "a", &at.to_string())).collect();
    fleet.push(&fleet.admin, Scope::All).unwrap();
    (fleet, versions)
}

/// Pushes with a policy that keeps nothing for its age, and returns the index.
pub(super) fn compact(fleet: &Fleet, set: &str) -> Index {
    // Times have milliseconds, and what is as old as the horizon stays.
    std::thread::sleep(std::time::Duration::from_millis(3));
    write(fleet.admin.home().join("policy.yaml"), "keep_days: 0\n");
    fleet.push_sets(&fleet.admin, Scope::All, &[("all.yaml", set)]).unwrap();
    fleet.pull_index(&fleet.admin).unwrap().index
}

fn labels(index: &Index) -> String {
    let mut labels: Vec<_> = index.versions.iter().map(|line| &*line.label).collect();
    labels.sort_by_key(|label| (label.len(), *label));
    labels.join(" ")
}

#[test]
fn what_can_be_reached_stays_and_the_rest_goes_for_good() {
    let (fleet, versions) = with_versions(12);
    let admin = &fleet.admin;
    let host = fleet.home("host");
    admin.promote(&versions[2], "stable", "tester", "").unwrap();
    decide(admin, &versions[4], State::Blocked);
    decide(admin, &versions[11], State::Yanked);
    fleet.push(admin, Scope::All).unwrap();
    assert_eq!(fleet.pull(&host).index.versions.len(), 12);

    let pinned = versions[3].digest.short();
    let set = format!("skills: [a@{pinned}, {{use: a, trial: {{version: r2}}}}]");
    let index = compact(&fleet, &set);
    assert_eq!(labels(&index), "r2 r3 r4 r9 r10 r11 r12");
    assert!(fleet.cost_of_pull(&host) < 4000);
    assert_eq!(unpushed_decisions(admin, fleet.remote.url(), &index).unwrap(), 0);
    for scope in [Scope::Decisions, Scope::Versions, Scope::All, Scope::Repair] {
        let sent = fleet.push(admin, scope).unwrap();
        assert_eq!((sent.versions, sent.decisions), (0, 0));
    }

    let auditor = fleet.home("auditor");
    let index = fleet.pull(&auditor).index;
    assert_eq!(state(&auditor, &versions[4]), State::Blocked);
    assert_eq!(auditor.decisions(None).unwrap().len(), 9);
    assert_eq!(pull_history(&auditor, &fleet.remote, &index).unwrap(), 6);
    assert_eq!(admin.decisions(None).unwrap().len(), 15);

    assert_eq!(labels(&compact(&fleet, "skills: [a@r1]")), "r1 r3 r9 r10 r11 r12");
    let new = fleet.home("new");
    fleet.pull(&new);
    assert!(new.trusted_version(&versions[0]).unwrap().version.is_allowed());
}

#[test]
fn a_host_that_was_away_learns_that_a_revocation_was_lifted() {
    let (fleet, versions) = with_versions(1);
    let host = fleet.home("host");
    decide(&fleet.admin, &versions[0], State::Yanked);
    fleet.push(&fleet.admin, Scope::Decisions).unwrap();
    fleet.pull(&host);
    for state in [State::Allowed, State::Held, State::Allowed] {
        decide(&fleet.admin, &versions[0], state);
    }
    compact(&fleet, "");
    fleet.push(&fleet.admin, Scope::Repair).unwrap();
    for home in [host, fleet.home("new")] {
        assert_eq!(fleet.pull(&home).index.decisions.len(), 3);
        assert_eq!(state(&home, &versions[0]), State::Allowed);
    }
}

#[test]
fn the_label_of_a_version_that_was_shed_is_never_anothers() {
    let (fleet, _) = with_versions(6);
    compact(&fleet, "");
    let key = fs::read(fleet.admin.home().join("keys/signing.key")).unwrap();
    write(fleet.scratch.path().join("ci/keys/signing.key"), key);
    let fresh = fleet.home("ci");
    fleet.add(&fresh, "a", "new");
    fleet.push(&fresh, Scope::Versions).unwrap();
    assert_eq!(labels(&fleet.pull(&fresh).index), "r4 r5 r6 r7");
}

#[test]
fn the_files_of_a_version_that_was_shed_move_when_its_skill_becomes_confidential() {
    let (fleet, _) = with_versions(5);
    assert_eq!(labels(&compact(&fleet, "")), "r3 r4 r5");
    write(fleet.admin.home().join("policy.yaml"), "confidential: {team: [a]}\n");
    assert_eq!(fleet.push(&fleet.admin, Scope::All).unwrap().not_removed, None);
    let count = |folder| fleet.remote.root.join(folder).read_dir().unwrap().count();
    assert_eq!([count("skills/v1/blobs"), count("confidential/v1/team/blobs")], [0, 5]);
}
