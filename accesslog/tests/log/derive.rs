//! What short traces of accesses mean.

use lockmount_accesslog::{Event, EventKind, Time, derive};

use crate::{access, start};

fn events_at(now: Option<i64>, skills: usize, trace: &str) -> Vec<String> {
    let accesses: Vec<_> = trace.split(';').map(access).collect();
    let text = |event: Event| {
        let slot = event.slot.unwrap_or(0);
        let path = event.path.unwrap_or_default();
        match event.kind {
            EventKind::SkillLoaded => Some(format!("load {slot}")),
            EventKind::SkillFileRead => Some(format!("read {slot}/{path}")),
            EventKind::SkillScriptRun => {
                Some(format!("run {slot}/{path} {:?} {:?}", event.exit_code, event.duration_ms))
            }
            EventKind::SkillRequestedMissing => Some(format!("missing {}", event.name?)),
            _ => None,
        }
    };
    let derived = derive(&start(skills), &accesses, now.map(|ms| Time(ms * 1000)));
    derived.events.into_iter().filter_map(text).collect()
}

fn events(skills: usize, trace: &str) -> Vec<String> {
    events_at(None, skills, trace)
}

const NONE: [&str; 0] = [];
const DISCOVERY: &str = "0 node:1 list /; 1 node:1 read 0/SKILL.md; 2 node:1 read 1/SKILL.md";

#[test]
fn only_a_read_to_the_end_is_a_load() {
    assert_eq!(events(2, "0 cat:1 read 0/SKILL.md; 1 head:2 peek 1/SKILL.md"), ["load 0"]);
}

#[test]
fn discovery_loads_nothing_however_often_it_repeats() {
    let again = "9000 node:1 list /; 9001 node:1 read 1/SKILL.md; 9002 node:1 read 0/SKILL.md";
    assert_eq!(events(2, &format!("{DISCOVERY}; {again}")), NONE);
}

#[test]
fn a_read_straight_after_discovery_is_a_load() {
    assert_eq!(events(2, &format!("{DISCOVERY}; 3 node:1 read 1/SKILL.md")), ["load 1"]);
    assert_eq!(events(2, &format!("{DISCOVERY}; 3 cat:2<1 read 0/SKILL.md")), ["load 0"]);
}

#[test]
fn with_one_skill_the_listing_marks_the_sweep() {
    assert_eq!(events(1, "0 node:1 list /; 9000 node:1 read 0/SKILL.md"), NONE);
    assert_eq!(events(1, "0 dash:1 list /; 1 cat:2<1 read 0/SKILL.md"), NONE);
    assert_eq!(events(1, "0 ls:2<1 list /; 1 cat:3<1 read 0/SKILL.md"), ["load 0"]);
}

#[test]
fn listing_and_then_choosing_is_no_sweep() {
    let trace = "0 ls:2<1 list /; 1 cat:3<1 read 0/SKILL.md; 2 cat:4<1 read 1/SKILL.md";
    assert_eq!(events(2, trace), ["load 0", "load 1"]);
    assert_eq!(events(2, &trace.replace("cat:4", "cat:3")), ["load 0", "load 1"]);
    assert_eq!(events(3, &trace.replace("ls:2<1", "bash:1")), ["load 0", "load 1"]);
}

#[test]
fn a_running_session_holds_back_what_may_become_a_sweep() {
    let trace = "0 node:1 list /; 1 node:1 read 0/SKILL.md";
    assert_eq!(events_at(Some(100), 3, trace), NONE);
    assert_eq!(events_at(Some(60_000), 3, trace), ["load 0"]);
}

#[test]
fn several_opens_are_one_read_and_an_empty_open_is_none() {
    let trace = "0 cat:2<1 read 0/a; 5 node:1 read 0/a; 9 node:1 open 0/b; 9000 node:1 read 0/a";
    assert_eq!(events(1, trace), ["read 0/a", "read 0/a"]);
}

#[test]
fn a_run_is_one_event_whatever_the_script_opens() {
    let trace = "0 sh:2<1 exec 0/x; 1 sh:2<1 interpreter 0/x; 2 sh:3<2<1 interpreter 0/x; \
                 3 cat:4<2<1 read 0/SKILL.md; 40 sh:2<1 exit 3; 50 cat:5<1 read 0/x";
    assert_eq!(events(1, trace), ["run 0/x Some(3) Some(40)", "read 0/x"]);
}

#[test]
fn an_exit_that_was_not_seen_is_not_guessed() {
    assert_eq!(events(1, "0 ? exec 0/x; 1 ? read 0/x"), ["run 0/x None None"]);
    assert_eq!(events(1, "0 sh:2 exec 0/x; 7 sh:2 exit ?"), ["run 0/x None Some(7)"]);
}

#[test]
fn routine_probes_are_not_requests() {
    let names = [".git", "manifest.json", "SKILL.md", "synced", "*", "deploy", "deploy"];
    let trace = names.map(|name| format!("0 node:1 miss {name}")).join(";");
    assert_eq!(events(1, &trace), ["missing deploy"]);
}
