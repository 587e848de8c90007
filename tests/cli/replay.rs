//! Recordings of real harnesses, under today's profiles.

use std::collections::HashMap;

use lockmount_accesslog::{
    Access, Caller, End, Hook, Journal, Offer, Op, Record, Run, Start, Time,
};

use crate::support::{Scratch, TESTS, history};

const SKILLS: [&str; 4] = ["alpha", "big", "manual", "shelly"];

fn recording(name: &str) -> String {
    std::fs::read_to_string(format!("{TESTS}/traces/{name}")).unwrap()
}

/// Lines are `SECONDS VERB PATH DETAILS [THREAD tid=N tgid=N exe=PROGRAM]`.
fn accesses(trace: &str) -> Vec<Access> {
    let (mut all, mut harness) = (Vec::<Access>::new(), None);
    let mut last_open = HashMap::new();
    for line in trace.lines().filter(|line| line.ends_with(']')) {
        let words = Vec::from_iter(line.trim_end_matches(']').split_whitespace());
        let value = |key| words.iter().find_map(|word| word.strip_prefix(key)).unwrap();
        let (pid, program) = (value("tgid=").parse().unwrap(), value("exe=").to_owned());
        let parents = Vec::from_iter(Some(*harness.get_or_insert(pid)).filter(|it| *it != pid));
        let (skill, path) = words[2][1..].split_once('/').unwrap_or((&words[2][1..], ""));
        let slot = SKILLS.iter().position(|known| *known == skill);
        let is_script = path.ends_with(".sh") && program == "dash";
        let at = Access {
            time: Time((words[0].parse::<f64>().unwrap() * 1e6) as i64 + 1),
            slot,
            path: Some(path.to_owned()).filter(|path| !path.is_empty()),
            // The scripted model's commands.
            lines: (program == "head").then_some(if skill == "big" { 5 } else { 3 }),
            caller: Some(Caller { pid, program, parents }),
            ..Access::default()
        };
        match words[1] {
            "LOOKUP-ENOENT" if path.is_empty() => {
                all.push(Access { op: Op::Miss, name: Some(skill.into()), slot: None, ..at });
            }
            "READDIR" if slot.is_some() || skill.is_empty() => {
                all.push(Access { op: Op::List, ..at })
            }
            "OPEN" if slot.is_some() => {
                last_open.insert((words[2], pid), all.len());
                let run = if line.contains("FMODE_EXEC") {
                    Some(Run::Exec)
                } else {
                    is_script.then_some(Run::Interpreter)
                };
                all.push(Access { bytes_read: Some(0), read_to_end: Some(false), run, ..at });
            }
            "READ" if slot.is_some() => {
                let open = &mut all[last_open[&(words[2], pid)]];
                let bytes = open.bytes_read.unwrap() + value("got=").parse::<u64>().unwrap();
                (open.bytes_read, open.read_to_end) =
                    (Some(bytes), Some(skill != "big" || bytes >= 88088));
            }
            _ => {}
        }
    }
    all
}

/// Journals a recording under rules that know no harness, and has `derive` apply the profile's.
fn replay(harness: &str, file: &str) -> Scratch {
    let s = Scratch::empty();
    let offer = |skill: &str| {
        let folders =
            [("alpha", 3), ("manual", 2)].iter().find(|it| it.0 == skill).map_or(1, |it| it.1);
        let body_tokens = if skill == "big" { 20_000 } else { 20 };
        Offer { files: folders, folders, body_tokens, ..history::offer(skill) }
    };
    let start = Start {
        session: "old".parse().unwrap(),
        time: Time(0),
        harness: harness.into(),
        lock: String::new(),
        lock_digest: lockmount_skill::Digest::of(b""),
        labels: Default::default(),
        repository: None,
        checkout: None,
        arms: Vec::new(),
        routing: None,
        confined: true,
        hook: Hook::Off,
        rules: Default::default(),
        offers: SKILLS.map(offer).into(),
    };
    let mut journal = Journal::begin(&s.root.join("home"), &start).unwrap();
    accesses(&recording(file))
        .into_iter()
        .for_each(|it| assert!(journal.append(&Record::Access(it))));
    journal.append(&Record::End(End {
        time: Time::now(),
        exit_code: None,
        dropped: 0,
        restarts: 0,
        abnormal: false,
    }));
    drop(journal);
    s.sh("lockmount derive").ok();
    s
}

#[test]
fn the_mount_alone_shows_what_each_profile_says_it_does() {
    for (harness, load, is_missed, observation) in [
        ("claude-code", None, false, "off unobserved"),
        ("qwen-code", None, false, "off unobserved"),
        ("opencode", Some("alpha model inferred"), false, "off unobserved"),
        ("gemini-cli", Some("alpha unknown inferred"), false, "off observed"),
        ("copilot", Some("alpha unknown inferred"), false, "off observed"),
        ("codex", Some("alpha model inferred"), true, "off observed"),
        ("pi", Some("alpha model inferred"), true, "off observed"),
    ] {
        let s = replay(harness, &format!("{harness}.mount"));
        let run = "script_run alpha scripts/run.sh";
        let mut events = Vec::from_iter(load.map(|_| "loaded alpha"));
        events.extend(["file_read alpha references/guide.md", run]);
        // Gemini refused the second.
        events.extend((harness != "gemini-cli").then_some(run));
        events.extend(is_missed.then_some("requested_missing nosuch"));
        assert_eq!(s.events(), events, "{harness}");
        assert_eq!(s.loads(), Vec::from_iter(load), "{harness}");
        assert_eq!(s.observation(), observation, "{harness}");
    }
}

#[test]
fn discovery_after_a_change_a_pause_or_a_clear_loads_nothing() {
    assert_eq!(replay("claude-code", "claude-code-idle.mount").events(), [""; 0]);
    assert_eq!(replay("codex", "codex-idle.mount").loads(), ["alpha person inferred"]);
}

#[test]
fn deriving_again_says_which_sessions_changed() {
    let s = replay("gemini-cli", "gemini-cli.mount");
    assert_eq!(s.json("lockmount derive --json")["changed"], serde_json::json!([]));
    s.write("home/harnesses/gemini-cli.yaml", "folders: {}\nrules: {loads: []}\n");
    assert_eq!(s.sh("lockmount derive old").ok(), "old\n");
    assert_eq!(s.loads(), [""; 0]);
}

/// Feeds a recording's payloads to the hook, in a real session.
fn feed(harness: &str, command: &str) -> Scratch {
    let s = Scratch::with(&["probe-01", "probe-02", "probe-big"]);
    s.sh("echo Then load probe-02. >> skills/probe-01/SKILL.md").ok();
    let payloads = recording(&format!("{harness}.hook"));
    s.write("payloads", payloads.replace("$HOME", s.root.join("user").to_str().unwrap()));
    s.write(
        command,
        "#!/bin/sh
        ls $LOCKMOUNT_SKILLS
        while read -r event payload; do
            if [ $event = transcript ]; then printf '%s\\n' \"$payload\" >> ~/transcript
            else printf %s \"$payload\" | lockmount __hook ${LOCKMOUNT_LOCK%/*} $event; fi
        done < payloads",
    );
    s.sh(&format!("lockmount run --skills skills -- ./{command}")).ok();
    assert_eq!(s.observation(), "working observed", "{harness}");
    s
}

#[test]
fn hook_payloads_give_each_load_with_its_trigger_and_turn() {
    for (harness, command, second, free) in [
        ("claude-code", "claude", "nested", 1),
        ("qwen-code", "qwen", "model", 1),
        ("gemini-cli", "gemini", "model", 0),
        ("opencode", "opencode", "model", 0),
        ("copilot", "copilot", "model", 0),
        ("pi", "pi", "model", 0),
    ] {
        let s = feed(harness, command);
        let (first, second) =
            ("probe-01 model reported 1", format!("probe-02 {second} reported 1"));
        assert_eq!(s.loads(), [first, &second, first, "probe-big person reported 2"], "{harness}");
        assert_eq!(s.rows("SELECT 1 FROM events WHERE tokens = 0").len(), free, "{harness}");
        let mut others = s.events();
        others.retain(|event| !event.starts_with("loaded"));
        let mut expected = vec!["file_read probe-01 references/guide.md"];
        // pi's request shows at the mount.
        expected.extend((harness != "pi").then_some("requested_missing probe-none"));
        assert_eq!(others, expected, "{harness}");
        s.sh("fails_with 1 grep -raE 'BODY_|REF_|hello.*go' home/access.db*").ok();
    }
    assert_eq!(feed("codex", "codex").loads(), ["probe-big person reported 2"]);
}
