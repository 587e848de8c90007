//! How a hook is installed, and what it may and may not do.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{Ran, Scratch};

/// Runs `script` as the harness `command`. `hook EVENT PAYLOAD` calls the hook.
fn harness(s: &Scratch, before: &str, command: &str, script: &str) -> Ran {
    let hook = r#"hook() { printf %s "$2" | lockmount __hook "${LOCKMOUNT_LOCK%/*}" "$1"; }"#;
    s.write(
        command,
        format!("#!/bin/sh -e\n{hook}\nls \"$LOCKMOUNT_SKILLS\" > /dev/null\n{script}"),
    );
    s.sh(&format!("{before} lockmount run --skills skills -- ./{command} given"))
}

fn load(skill: &str) -> String {
    format!(
        "hook PostToolUse '{}'\n",
        json!({"tool_name": "Skill", "tool_response": {"commandName": skill}})
    )
}

#[test]
fn a_hook_that_never_reports_marks_the_session() {
    let s = Scratch::with(&["a"]);
    assert_has!(harness(&s, "", "claude", "").err, "never reported in", "loads unobserved");
    assert_eq!(s.observation(), "silent unobserved");
    assert_eq!(s.json("lockmount uses --json")[0]["load_rate"], Value::Null);
}

#[test]
fn a_payload_that_has_changed_marks_the_session() {
    for payload in [r#"{"tool_name": "Skill", "result": {"name": "a"}}"#, "<xml>"] {
        let s = Scratch::with(&["a"]);
        assert_has!(
            harness(&s, "", "claude", &format!("hook PostToolUse '{payload}'")).err,
            "may have changed"
        );
        assert_eq!(s.observation(), "garbled unobserved");
    }
}

#[test]
fn half_a_character_in_a_prompt_is_no_change() {
    let s = Scratch::with(&["a"]);
    harness(&s, "", "claude", r#"hook UserPromptSubmit '{"prompt": "\ud83d"}'"#).ok();
    assert_eq!(s.observation(), "working observed");
}

#[test]
fn no_hooks_installs_nothing() {
    let s = Scratch::with(&["a"]);
    s.write("pi", "#!/bin/sh\necho \"$@\"\n");
    assert_eq!(s.sh("lockmount run --no-hooks --skills skills -- ./pi given").ok(), "given\n");
    assert_eq!(s.sh("lockmount run --skills skills -- ./pi list").ok(), "list\n");
    assert_has!(
        s.sh("lockmount run --harness pi --skills skills -- env ./pi given").ok(),
        "-e /",
        ".js given"
    );
}

#[test]
fn a_skill_outside_the_lock_is_loaded_and_not_missing() {
    let s = Scratch::with(&["a"]);
    let script = format!("test ! -e $LOCKMOUNT_SKILLS/review\n{}", load("review"));
    assert_has!(harness(&s, "", "claude", &script).err, "from outside the lock");
    assert_eq!(s.events(), ["loaded review"]);
    assert_eq!(s.rows("SELECT digest, in_lock FROM events WHERE skill = 'review'"), ["0"]);
    assert_eq!(s.json("lockmount sessions --json")[0]["loaded"], 0);
}

#[test]
fn only_names_leave_the_hook() {
    let s = Scratch::with(&["a"]);
    s.write("secret/SKILL.md", "");
    let read = json!({"tool_name": "Read", "tool_input": {"file_path": "secret/SKILL.md"}});
    let script =
        format!("{}hook PostToolUse '{read}'", load("my secret is that I like long sentences"));
    harness(&s, "", "claude", &script).ok();
    s.sh("fails_with 1 grep -a secret home/access.db*").ok();
}

#[test]
fn the_hook_is_silent_and_succeeds_when_the_daemon_is_gone() {
    let s = Scratch::with(&["a"]);
    let hooks = harness(
        &s,
        "TMPDIR=\"$PWD/it's \\$x\"; mkdir \"$TMPDIR\";",
        "claude",
        "cat \"$CLAUDE_CODE_PLUGIN_DIRS/hooks/hooks.json\"",
    );
    let hooks: Value = serde_json::from_str(&hooks.ok()).unwrap();
    let ran = s.sh(hooks["hooks"]["Stop"][0]["hooks"][0]["command"].as_str().unwrap());
    assert_eq!((ran.code, &*ran.out, &*ran.err), (Some(0), "", ""));
}

#[test]
fn the_users_own_settings_stay_beside_the_hook() {
    let s = Scratch::with(&["a"]);
    let echo = |variable| format!("echo \"${variable}\"");
    let plugins =
        harness(&s, "CLAUDE_CODE_PLUGIN_DIRS=/own", "claude", &echo("CLAUDE_CODE_PLUGIN_DIRS"));
    assert!(plugins.ok().starts_with("/own:/"));

    let before = r#"OPENCODE_CONFIG_CONTENT='{"plugin": ["own",], /* c */ "model": "m"}'"#;
    let config = harness(&s, before, "opencode", &echo("OPENCODE_CONFIG_CONTENT"));
    assert_has!(config.ok(), r#"{"plugin":["own","/"#, r#"],"model":"m"}"#);
    let broken =
        harness(&s, "OPENCODE_CONFIG_CONTENT={", "opencode", &echo("OPENCODE_CONFIG_CONTENT"));
    assert_has!(broken.err, "the hook is not installed");
    assert_eq!(broken.ok(), "{\n");

    s.write(
        "admin/settings.json",
        r#"{"hooks": {"Stop": [1]}, "tools": {"sandbox": true}} // ours"#,
    );
    let script = "cat $QWEN_CODE_SYSTEM_SETTINGS_PATH; echo $QWEN_CODE_SYSTEM_DEFAULTS_PATH";
    let settings =
        harness(&s, "QWEN_CODE_SYSTEM_SETTINGS_PATH=admin/settings.json", "qwen", script);
    assert_has!(
        settings.ok(),
        r#""Stop":[1,{"#,
        r#""sandbox":true"#,
        "/admin/system-defaults.json"
    );
}

#[test]
fn an_extension_shows_beside_the_users_and_leaves_nothing() {
    let s = Scratch::with(&["a"]);
    s.write("user/.gemini/extensions/own/file", "");
    s.write("user/.gemini/extensions/state.json", "");
    s.sh("ln -s own ~/.gemini/extensions/link").ok();
    let script = "cd ~/.gemini/extensions; echo *; echo x > link/file; test -f lockmount/gemini-extension.json";
    assert_eq!(harness(&s, "", "gemini", script).ok(), "link lockmount own state.json\n");
    assert_eq!(
        s.sh("cd ~/.gemini/extensions; echo *; cat own/file").ok(),
        "link own state.json\nx\n"
    );
}

/// A line of a transcript.
fn unknown(year: u32, skill: &str) -> String {
    let content = format!("<tool_use_error>Unknown skill: {skill}</tool_use_error>");
    let message = json!({"content": [{"is_error": true, "content": content}]});
    format!("{}\n", json!({"timestamp": format!("{year}-01-01T00:00:00Z"), "message": message}))
}

#[test]
fn a_resumed_transcript_gives_only_new_requests_and_each_once() {
    let s = Scratch::with(&["a"]);
    s.write("log", unknown(2020, "old") + &unknown(2999, "new") + &unknown(2999, "a"));
    harness(&s, "", "claude", &"hook Stop '{\"transcript_path\": \"log\"}'\n".repeat(2)).ok();
    assert_eq!(s.events(), ["requested_missing new"]);
}

#[test]
fn what_a_transcript_gains_after_the_last_hook_is_recorded() {
    let s = Scratch::with(&["a"]);
    s.write("log", unknown(2999, "early"));
    s.write("late", unknown(2999, "late") + &unknown(2999, "a"));
    let script = r#"own=$(echo $TMPDIR/lockmount-*); test -e $own/view && LOCKMOUNT_LOCK=$own/view/ || LOCKMOUNT_LOCK=$own/
        hook Stop '{"transcript_path": "log"}'; cat late >> log
        cd $own/notes; mkfifo pipe; ln -s /dev/zero link; echo odd > text"#;
    harness(&s, "", "claude", script).ok();
    let expected = ["requested_missing early", "requested_missing late"];
    assert_eq!(s.events(), expected);

    s.write("log", unknown(2999, "early"));
    s.as_root(
        "rm home/access.db; lockmount mount --background --harness claude-code --skills skills at
         lockmount attach at -- ./claude; lockmount unmount at",
    )
    .ok();
    assert_eq!(s.events(), expected);
}
