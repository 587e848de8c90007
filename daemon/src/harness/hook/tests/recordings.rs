//! Replays `tests/traces/ID.hook`, the payloads and transcript lines of a real harness.
//!
//! Each recording has two runs. In the first, the model loads `probe-01`, reads its guide, loads
//! `probe-02`, loads `probe-01` again, and asks for `probe-none`, which does not exist. In the
//! second, a person asks for `probe-big`. The recordings hold no conversation ids.

use super::*;

pub(super) const TRACES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/traces");

/// Returns all the messages for a harness's recording, in order.
fn replay(harness: &str) -> Vec<String> {
    let fixture = Fixture::new(harness);
    let mut messages = Vec::new();
    for line in fs::read_to_string(format!("{TRACES}/{harness}.hook")).unwrap().lines() {
        match line.split_once(' ').unwrap() {
            ("transcript", text) => fixture.append("transcript", &format!("{text}\n")),
            (event, payload) => messages.extend(fixture.send_text(event, payload)),
        }
    }
    messages
}

#[test]
fn every_profile_with_a_hook_has_a_recording_that_it_understands() {
    for (harness, _) in hooks() {
        let messages = replay(harness);
        assert_eq!(messages[0], "Hello", "{harness}");
        assert!(!messages.contains(&"Garbled".into()), "{harness}: {messages:?}");
    }
}

#[test]
fn claude_code() {
    let dated = |message, id| format!("{} dated", with_call(message, id));
    let expected = [
        "Hello",
        "Begun",
        "Turn",
        &with_call("Load probe-01 by Model", "toolu_001"),
        "Read probe-01/references/guide.md by Model",
        &with_call("Load probe-02 by Model", "toolu_003"),
        &with_call("Load probe-01 by Model", "toolu_004"),
        // It attributes every call to the skill that it loaded last. The view sorts that out.
        &dated("Nested probe-02 from probe-01", "toolu_003"),
        &dated("Nested probe-01 from probe-02", "toolu_004"),
        &dated("Repeat probe-01", "toolu_004"),
        &dated("Nested probe-none from probe-01", "toolu_005"),
        "Missing probe-none dated",
        "Idle",
        "Hello",
        "Begun",
        "Turn",
        "Load probe-big by Person",
        "Idle",
    ];
    assert_eq!(replay("claude-code"), expected);
}

/// Its model reads skills with shell commands, which the mount sees and the hook leaves alone.
#[test]
fn codex() {
    let expected = [
        "Hello",
        "Begun",
        "Turn",
        "Idle",
        "Hello",
        "Begun",
        "Turn",
        "Load probe-big/SKILL.md by Person dated",
        "Idle",
    ];
    assert_eq!(replay("codex"), expected);
}

/// It does not say who asked for a load. A person's load comes before the turn begins.
#[test]
fn gemini_cli() {
    let expected = [
        "Hello",
        "Begun",
        "Turn",
        "Load probe-01",
        "Read probe-01/references/guide.md",
        "Load probe-02",
        "Load probe-01",
        "Missing probe-none dated",
        "Idle",
        "Hello",
        "Begun",
        "Load probe-big",
        "Turn",
        "Idle",
    ];
    assert_eq!(replay("gemini-cli"), expected);
}

#[test]
fn opencode() {
    let expected = [
        "Hello",
        "Turn",
        "Load probe-01 by Model",
        "Read probe-01/references/guide.md by Model",
        "Load probe-02 by Model",
        "Load probe-01 by Model",
        "Missing probe-none",
        "Idle",
        "Hello",
        "Load probe-big by Person",
        "Turn",
        "Idle",
    ];
    assert_eq!(replay("opencode"), expected);
}

/// Its model loads a skill by reading the file. A read that fails shows only at the mount.
#[test]
fn pi() {
    let expected = [
        "Hello",
        "Turn",
        "Read probe-01/SKILL.md by Model",
        "Read probe-01/references/guide.md by Model",
        "Read probe-02/SKILL.md by Model",
        "Read probe-01/SKILL.md by Model",
        "Idle",
        "Hello",
        "Turn",
        "Load probe-big/SKILL.md by Person",
        "Idle",
    ];
    assert_eq!(replay("pi"), expected);
}

/// It sends an empty prompt after each tool, which begins no turn.
#[test]
fn qwen_code() {
    let expected = [
        "Hello",
        "Begun",
        "Turn",
        &with_call("Load probe-01 by Model", "toolu_1798231904216_yy0yfh8f5"),
        "Read probe-01/references/guide.md by Model",
        &with_call("Load probe-02 by Model", "toolu_1798231904420_fb8qzy32n"),
        &with_call("Load probe-01 by Model", "toolu_1798231904519_g69458ip3"),
        &with_call("Repeat probe-01", "toolu_1798231904519_g69458ip3"),
        "Missing probe-none dated",
        "Idle",
        "Hello",
        "Begun",
        "Load probe-big by Person",
        "Turn",
        "Idle",
    ];
    assert_eq!(replay("qwen-code"), expected);
}

#[test]
fn copilot() {
    let expected = [
        "Hello",
        "Begun",
        "Turn",
        "Load probe-01 by Model",
        "Read probe-01/references/guide.md by Model",
        "Load probe-02 by Model",
        "Load probe-01 by Model",
        "Missing probe-none",
        "Idle",
        "Hello",
        "Begun",
        "Turn",
        "Load probe-big by Person",
        "Idle",
    ];
    assert_eq!(replay("copilot"), expected);
}

/// `droid exec` reports no prompt. A person's load shows only in the transcript.
#[test]
fn droid() {
    let expected = [
        "Hello",
        "Begun",
        "Load probe-01 by Model",
        "Read probe-01/references/guide.md by Model",
        "Load probe-02 by Model",
        "Load probe-01 by Model",
        "Missing probe-none dated",
        "Idle",
        "Hello",
        "Begun",
        "Load probe-big by Person dated",
        "Idle",
    ];
    assert_eq!(replay("droid"), expected);
}

/// It leaves a person's request to the model, which in the second run does not act on it.
#[test]
fn cline() {
    let expected = [
        "Hello",
        "Begun",
        "Turn",
        "Load probe-01 by Model",
        "Read probe-01/references/guide.md by Model",
        "Load probe-02 by Model",
        "Load probe-01 by Model",
        "Missing probe-none",
        "Idle",
        "Hello",
        "Begun",
        "Turn",
        "Idle",
    ];
    assert_eq!(replay("cline"), expected);
}
