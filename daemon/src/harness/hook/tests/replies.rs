//! What the hook answers when a skill has been revoked.

use serde_json::json;

use super::*;
use crate::harness::hook::{CONFIG, STATUS_FILE, respond};

const REFUSED: &str = "The operator has revoked the skill `gone`. Go on without it.";

const RECALLED: &str = "The operator has revoked the skill `gone`, which was loaded earlier. \
                        Do not follow its instructions any further.";

#[test]
fn a_load_of_a_revoked_skill_is_refused_and_not_reported() {
    let deny = json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": REFUSED,
    }});
    let block = json!({"decision": "block", "reason": REFUSED});
    let tool = |name, input| json!({"tool_name": name, "tool_input": input});
    let slash = json!({
        "expansion_type": "slash_command",
        "command_source": "userSettings",
        "command_name": "gone",
    });
    let cases = [
        ("claude-code", "PreToolUse", tool("Skill", json!({"skill": "gone"})), &deny),
        ("claude-code", "PreToolUse", tool("Skill", json!({"skill": " /imported:gone"})), &deny),
        ("claude-code", "UserPromptExpansion", slash.clone(), &block),
        ("qwen-code", "PreToolUse", tool("skill", json!({"skill": "gone"})), &deny),
        ("qwen-code", "UserPromptExpansion", slash, &block),
        (
            "gemini-cli",
            "BeforeTool",
            tool("activate_skill", json!({"name": "gone"})),
            &json!({"decision": "deny", "reason": REFUSED}),
        ),
        ("opencode", "skill", json!({"name": "gone"}), &json!(REFUSED)),
        ("opencode", "command", json!({"input": {"command": "gone"}}), &json!(REFUSED)),
        (
            "copilot",
            "preToolUse",
            json!({"toolName": "skill", "toolArgs": {"skill": "gone"}}),
            &json!({"permissionDecision": "deny", "permissionDecisionReason": REFUSED}),
        ),
    ];
    for (harness, event, payload, expected) in cases {
        let mut fixture = Fixture::new(harness);
        let react =
            |fixture: &Fixture| fixture.config.react(event, &payload.to_string(), &fixture.status);
        assert_eq!(react(&fixture).refusal, None, "{harness} {event}");
        fixture.status.refused.insert("gone".into());
        let reaction = react(&fixture);
        assert_eq!(reaction.refusal.as_ref(), Some(expected), "{harness} {event}");
        assert_eq!(reaction.messages, [], "{harness} {event}");
    }
}

#[test]
fn each_conversation_is_told_once_of_a_revoked_skill_that_it_has_loaded() {
    let context = |event| {
        let output = json!({"hookEventName": event, "additionalContext": RECALLED});
        json!({"hookSpecificOutput": output})
    };
    for (harness, event, expected) in [
        ("claude-code", "PostToolUse", context("PostToolUse")),
        ("codex", "PostToolUse", context("PostToolUse")),
        ("gemini-cli", "AfterTool", context("AfterTool")),
        ("qwen-code", "UserPromptSubmit", context("UserPromptSubmit")),
        ("opencode", "tool", json!(RECALLED)),
        ("pi", "tool", json!(RECALLED)),
        ("copilot", "postToolUse", json!({"additionalContext": RECALLED})),
    ] {
        let mut fixture = Fixture::new(harness);
        assert_eq!(fixture.config.tell(event, &fixture.status, None, None), None, "{harness}");
        fixture.status.recalled.push((0, "gone".into()));
        for conversation in [None, Some(1), Some(2)] {
            let tell = || fixture.config.tell(event, &fixture.status, conversation, None);
            assert_eq!(tell().as_ref(), Some(&expected), "{harness}");
            assert_eq!(tell(), None, "{harness}");
        }
    }
}

#[test]
fn only_the_resumed_conversation_is_told_of_its_revoked_version() {
    let mut fixture = Fixture::new("pi");
    let outdated = json!({"conversation": 1, "digest": "sha256:00", "name": "gone"});
    fixture.status.outdated.push(serde_json::from_value(outdated).unwrap());
    let is_told =
        |listener| fixture.config.tell("tool", &fixture.status, Some(listener), None).is_some();
    assert_eq!([2, 1, 1].map(is_told), [false, true, false]);
}

/// The files are written out here, since a session that an older release started gives the hook
/// these forms.
#[test]
fn every_skill_is_refused_once_the_attached_mount_serves_another_session() {
    let fixture = Fixture::new("opencode");
    let refuse = json!({"rule": {"send": "load", "skill": "name"}, "reply": "{text}"});
    let config = json!({
        "hook": {"events": {"skill": {"refuse": refuse}}},
        "known": {"names": [], "roots": [], "outside": [], "repository": [], "contested": []},
        "notes": "$HOME/notes",
        "started": 0,
        "bound": {"file": "$HOME/session", "text": "first", "names": ["gone"]},
    });
    fixture.append(CONFIG, &config.to_string());
    fixture.append(STATUS_FILE, r#"{"names": ["gone"], "refused": [], "recalled": []}"#);
    fixture.append("session", "first");
    let load = || respond(&fixture.home, "skill", r#"{"name": "gone"}"#);
    assert_eq!(load(), None);
    fs::write(fixture.home.join("session"), "second").unwrap();
    assert_eq!(load(), Some(json!(REFUSED)));
}
