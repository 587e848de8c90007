//! What the hook says of models, failed tool calls and interruptions.
//!
//! `tests/traces/ID.friction` has lines from the transcripts of two runs. In the first, the model
//! loads a skill and makes four calls that fail: a command that exits with 3, a read of no file, a
//! call of no tool, and a load of no skill. A person then stops its answer. In the second, a person
//! stops or refuses a command.

use serde_json::json;

use super::recordings::TRACES;
use super::*;

/// Returns the kind of each message about friction, with its model if it names one.
fn friction(fixture: &Fixture, event: &str, payload: Value) -> Vec<String> {
    let messages = fixture.react(event, &payload.to_string());
    let word = |message: &Message| match &message.signal.model {
        Some(model) => model.as_str().to_owned(),
        None => format!("{:?}", message.signal.kind),
    };
    messages.iter().filter(|message| is_about_friction(message)).map(word).collect()
}

/// Adds lines to the transcript, and returns what the next hook makes of them.
fn read_on(fixture: &Fixture, event: &str, lines: &str) -> Vec<String> {
    fixture.append("transcript", lines);
    let paths =
        json!({"transcript_path": "$HOME/transcript", "transcriptPath": "$HOME/transcript"});
    friction(fixture, event, paths)
}

#[test]
fn a_transcript_shows_each_failure_and_a_stopped_call_is_none() {
    let sees_both = ["SeesToolErrors", "SeesInterruptions"];
    let standing = |model: &[&'static str], sees: usize| [model, &sees_both[..sees]].concat();
    // Some show one interruption in several lines, which derivation counts once for its turn.
    for (harness, event, standing, interruptions) in [
        ("claude-code", "Stop", standing(&["scripted"], 2), 3),
        ("codex", "Stop", standing(&[], 2), 2),
        ("copilot", "agentStop", standing(&["scripted"], 2), 3),
        ("qwen-code", "Stop", standing(&["scripted"], 1), 0),
    ] {
        let lines = fs::read_to_string(format!("{TRACES}/{harness}.friction")).unwrap();
        let expected =
            [standing, vec!["ToolError"; 4], vec!["Interrupted"; interruptions]].concat();
        assert_eq!(read_on(&Fixture::new(harness), event, &lines), expected, "{harness}");
    }
}

#[test]
fn a_model_is_sent_once_and_only_if_it_is_an_id_and_answered_the_person() {
    let fixture = Fixture::new("claude-code");
    let answer = |model: &str, is_subagent: bool| {
        let line = json!({
            "type": "assistant",
            "isSidechain": is_subagent,
            "timestamp": "2999-01-01T00:00:00Z",
            "message": {"role": "assistant", "model": model},
        });
        read_on(&fixture, "Stop", &format!("{line}\n{line}\n"))
    };
    assert_eq!(answer("small", true), NOTHING);
    assert_eq!(answer("first", false), ["first", "SeesToolErrors", "SeesInterruptions"]);
    assert_eq!(answer("vendor/second:8b", false), ["vendor/second:8b"]);
    for model in ["first", "<synthetic>", "some words", "a+b", "", &"x".repeat(129)] {
        assert_eq!(answer(model, false), NOTHING, "{model}");
    }
}

#[test]
fn a_message_with_text_for_its_model_is_not_understood() {
    let parse = |model: &str| {
        let message = json!({"signal": {"kind": "model", "model": model}, "outside": false});
        serde_json::from_value::<Message>(message).is_ok()
    };
    assert!(parse("gpt-5"));
    assert!(!parse("\u{1b}[2J"));
}

#[test]
fn without_a_transcript_the_hook_does_not_claim_to_see_friction() {
    let payload = json!({"transcript_path": "$HOME/none", "prompt": "hello"});
    assert_eq!(friction(&Fixture::new("claude-code"), "UserPromptSubmit", payload), NOTHING);
}

#[test]
fn a_rejection_in_opencode_is_an_interruption_only_if_a_person_is_there() {
    let rejected = "The user rejected permission to use this specific tool call.";
    for (error, is_attended, expected) in [
        (rejected, true, &["Interrupted"][..]),
        (rejected, false, &["ToolError"]),
        ("File not found: x", true, &["ToolError"]),
        ("Tool execution aborted", true, &[]),
    ] {
        let payload = json!({"error": error, "input": {}, "part": "p", "isAttended": is_attended});
        assert_eq!(friction(&Fixture::new("opencode"), "failure", payload), expected, "{error}");
    }
}
