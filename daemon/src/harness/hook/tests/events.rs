//! Events that the recordings lack. Their payloads are written here, in the recordings' forms.

use serde_json::json;

use super::*;

/// Returns the event and the payload with which `harness` starts the conversation `c-1`.
fn start(harness: &str, is_resumed: bool) -> (&'static str, Value) {
    let source = if is_resumed { "resume" } else { "startup" };
    match harness {
        "opencode" => ("conversation", json!({"id": "c-1", "resumed": is_resumed})),
        "pi" | "cline" => ("start", json!({"id": "c-1", "resumed": is_resumed})),
        "copilot" => ("sessionStart", json!({"sessionId": "c-1", "source": source})),
        _ => ("SessionStart", json!({"session_id": "c-1", "source": source})),
    }
}

/// Returns the event and the payload with which `harness` reports a shell command.
fn shell(harness: &str, command: &str) -> (&'static str, Value) {
    let input = json!({"command": command});
    let tool = |name| json!({"tool_name": name, "tool_input": input, "tool_response": {}});
    match harness {
        "claude-code" | "codex" => ("PostToolUse", tool("Bash")),
        "gemini-cli" => ("AfterTool", tool("run_shell_command")),
        "qwen-code" => ("PostToolUse", tool("run_shell_command")),
        "droid" => ("PostToolUse", tool("Execute")),
        "cline" => ("tool", json!({"files": [], "commands": [input]})),
        "opencode" => ("tool", json!({"tool": "bash", "args": input})),
        "pi" => ("tool", json!({"toolName": "bash", "input": input, "isError": false})),
        "copilot" => ("postToolUse", json!({"toolName": "bash", "toolArgs": input})),
        _ => panic!("add the shell tool of {harness}"),
    }
}

fn claude_reads(fixture: &Fixture, path: &str) -> Vec<String> {
    fixture.send("PostToolUse", json!({"tool_name": "Read", "tool_input": {"file_path": path}}))
}

fn claude_loads(fixture: &Fixture, name: &str) -> Vec<String> {
    fixture
        .send("PostToolUse", json!({"tool_name": "Skill", "tool_response": {"commandName": name}}))
}

/// Returns a line of Claude Code's transcript in which the model asks for a missing skill.
fn unknown_skill_line(year: u32, skill: &str) -> String {
    let content = format!("<tool_use_error>Unknown skill: {skill}</tool_use_error>");
    let message = json!({"content": [{"is_error": true, "content": content}]});
    format!("{}\n", json!({"timestamp": format!("{year}-01-01T00:00:00Z"), "message": message}))
}

#[test]
fn a_start_says_whether_the_conversation_is_new_and_hashes_its_id() {
    for (harness, _) in hooks() {
        for (is_resumed, kind) in [(false, "Begun"), (true, "Resumed")] {
            let (event, payload) = start(harness, is_resumed);
            let mut expected = vec![with_call(kind, "c-1")];
            // OpenCode's plugin says hello in an event of its own.
            if harness != "opencode" {
                expected.insert(0, "Hello".into());
            }
            assert_eq!(Fixture::new(harness).send(event, payload), expected, "{harness}");
        }
    }
}

/// The log holds these hashes, and a resumed conversation is found by them.
#[test]
fn the_hash_of_an_id_never_changes() {
    // The SHA-256 of `abc` starts with ba7816bf.
    assert_eq!(with_call("Begun", "abc"), "Begun #bf1678ba");
}

#[test]
fn a_compaction_neither_begins_nor_resumes_a_conversation() {
    let payload = json!({"session_id": "c-1", "source": "compact"});
    assert_eq!(Fixture::new("claude-code").send("SessionStart", payload), ["Hello"]);
}

#[test]
fn a_script_whose_exit_code_is_hidden_is_left_to_the_mount() {
    for (harness, _) in hooks() {
        let (event, payload) = shell(harness, "$HOME/.agents/skills/probe-01/run.sh | tail");
        assert_eq!(Fixture::new(harness).send(event, payload), NOTHING, "{harness}");
    }
}

#[test]
fn input_that_matches_no_rule_sends_nothing() {
    let mcp_prompt =
        json!({"expansion_type": "slash_command", "command_source": "mcp", "command_name": "x"});
    let failed = json!({
        "tool_name": "activate_skill",
        "tool_input": {"name": "probe-01"},
        "tool_response": {"error": {"message": "denied"}},
    });
    let command = json!({"input": {"command": "init"}, "output": {"parts": [{"text": "Go."}]}});
    for (harness, event, payload) in [
        ("claude-code", "PostToolUse", json!({"tool_name": "Edit", "tool_input": {}})),
        ("claude-code", "UserPromptExpansion", mcp_prompt),
        ("codex", "PostToolUse", json!({"tool_name": "update_plan", "tool_input": {}})),
        ("gemini-cli", "AfterTool", failed),
        ("opencode", "command", command),
        ("pi", "tool", json!({"toolName": "write", "input": {"path": "x"}, "isError": false})),
        ("qwen-code", "UserPromptExpansion", json!({"command_name": "compress"})),
        ("copilot", "postToolUseFailure", json!({"toolName": "view", "error": "not found"})),
    ] {
        assert_eq!(Fixture::new(harness).send(event, payload), NOTHING, "{harness} {event}");
    }
}

#[test]
fn a_prompt_gives_only_the_skill_files_that_it_mentions() {
    let prompt = "see @$HOME/.claude/skills/probe-01/SKILL.md, @$HOME/diary.md and me@example.org";
    assert_eq!(
        Fixture::new("claude-code").send("UserPromptSubmit", json!({"prompt": prompt})),
        ["Turn", "Read probe-01/SKILL.md by Person inferred"]
    );
}

#[test]
fn pi_reports_a_persons_request_for_a_missing_skill() {
    let payload = json!({"role": "user", "content": [{"text": "/skill:probe-none go"}]});
    assert_eq!(Fixture::new("pi").send("prompt", payload), ["Turn", "Missing probe-none"]);
}

#[test]
fn an_imported_skill_loses_its_prefix_and_a_contested_name_is_outside() {
    let mut fixture = Fixture::new("claude-code");
    fixture.config.known.contested.insert("probe-02".into());
    assert_eq!(claude_loads(&fixture, "imported:probe-01"), ["Load probe-01 by Model"]);
    assert_eq!(claude_loads(&fixture, "plugin:review"), ["Load plugin:review by Model"]);
    assert_eq!(claude_loads(&fixture, "probe-02"), ["Load probe-02 by Model outside"]);
}

#[test]
fn the_file_of_a_load_counts_only_if_its_name_is_contested() {
    let mut fixture = Fixture::new("opencode");
    fixture.config.known.contested.insert("probe-02".into());
    let load = |name: &str, file: &str| {
        fixture.send("tool", json!({"tool": "skill", "args": {"name": name}, "file": file}))
    };
    let mounted = "$HOME/.agents/skills/probe-02/SKILL.md";
    assert_eq!(load("probe-01", mounted), ["Load probe-01 by Model"]);
    assert_eq!(load("probe-02", mounted), ["Load probe-02/SKILL.md by Model"]);
    assert_eq!(load("probe-02", "$HOME/gone/SKILL.md"), ["Load probe-02 by Model outside"]);
}

#[test]
fn a_path_names_the_skill_that_it_leads_to() {
    let fixture = Fixture::new("claude-code");
    fixture.append(".claude/skills/probe-01/guide.md", "");
    fixture.append(".claude/diary.md", "");
    std::os::unix::fs::symlink(".claude/skills/probe-01", fixture.home.join("link")).unwrap();
    for path in ["$HOME/link/guide.md", "$HOME/.claude/skills/../skills/probe-01/guide.md"] {
        assert_eq!(claude_reads(&fixture, path), ["Read probe-01/guide.md by Model"], "{path}");
    }
    for path in ["$HOME/.claude/skills/probe-01", "$HOME/.claude/skills/../diary.md"] {
        assert_eq!(claude_reads(&fixture, path), NOTHING, "{path}");
    }
}

#[test]
fn codex_reports_a_shell_read_only_of_a_skill_that_the_mount_does_not_serve() {
    let mut fixture = Fixture::new("codex");
    for folder in ["repo/own", "bundled/review", "work/draft"] {
        fixture.append(&format!("{folder}/SKILL.md"), "");
    }
    fixture.config.known.places.push(super::unmounted_place(fixture.home.join("repo/own"), "own"));
    fixture.config.known.outside.push(fixture.home.join("bundled"));
    let run = |command| {
        let (event, payload) = shell("codex", command);
        fixture.send(event, payload)
    };
    assert_eq!(run("cat $HOME/repo/own/SKILL.md"), ["Read own/SKILL.md by Model inferred"]);
    assert_eq!(
        run("sed -n '1,200p' $HOME/bundled/review/SKILL.md"),
        ["Load review by Model inferred outside"]
    );
    assert_eq!(run("head -n 5 $HOME/bundled/review/SKILL.md"), NOTHING);
    assert_eq!(run("cat $HOME/bundled/absent/SKILL.md"), NOTHING);
    assert_eq!(run("cat $HOME/work/draft/SKILL.md"), NOTHING);
}

#[test]
fn each_whole_line_of_a_transcript_is_read_once_unless_it_predates_the_session() {
    let fixture = Fixture::new("claude-code");
    let stop = || fixture.send("Stop", json!({"transcript_path": "$HOME/transcript"}));
    let split_line = unknown_skill_line(2999, "split");
    let (first_half, second_half) = split_line.split_at(40);
    fixture.append("transcript", &unknown_skill_line(2020, "old"));
    fixture.append("transcript", &unknown_skill_line(2999, "new"));
    fixture.append("transcript", first_half);
    assert_eq!(stop(), ["Missing new dated", "Idle"]);
    fixture.append("transcript", second_half);
    assert_eq!(stop(), ["Missing split dated", "Idle"]);
    assert_eq!(stop(), ["Idle"]);

    fixture.append("transcript", &unknown_skill_line(2999, "late"));
    let late = describe_uses(&fixture.config.clone().last_messages(&Default::default()));
    assert_eq!(late, ["Missing late dated"]);
}

#[test]
fn a_transcript_that_is_created_after_its_hook_is_read_once() {
    let fixture = Fixture::new("claude-code");
    let stop = |path| fixture.send("Stop", json!({"transcript_path": path}));
    assert_eq!(stop("$HOME/after-the-last"), ["Idle"]);
    assert_eq!(stop("$HOME/before-the-next"), ["Idle"]);
    fixture.append("before-the-next", &unknown_skill_line(2999, "early"));
    assert_eq!(stop("$HOME/before-the-next"), ["Missing early dated", "Idle"]);

    fixture.append("after-the-last", &unknown_skill_line(2999, "late"));
    let late = describe_uses(&fixture.config.clone().last_messages(&Default::default()));
    assert_eq!(late, ["Missing late dated"]);
}

#[test]
fn a_long_transcript_is_read_to_its_end_past_a_line_that_is_too_long() {
    let fixture = Fixture::new("claude-code");
    fixture.append("transcript", "");
    assert_eq!(fixture.send("Stop", json!({"transcript_path": "$HOME/transcript"})), ["Idle"]);
    let file = File::options().write(true).open(fixture.home.join("transcript")).unwrap();
    file.set_len(super::super::MAX_JSON_BYTES + 10).unwrap();
    fixture.append("transcript", &format!("\n{}", unknown_skill_line(2999, "late").repeat(1500)));
    let late = fixture.config.clone().last_messages(&Default::default());
    assert_eq!(describe_uses(&late), ["Missing late dated"; 1500]);
}

#[test]
fn a_prompt_that_no_person_wrote_begins_no_turn() {
    for (harness, event, payload) in [
        ("claude-code", "UserPromptSubmit", json!({"prompt": "<task-notification>\n<task-id>"})),
        ("claude-code", "UserPromptSubmit", json!({"prompt": "go", "source": "loop_wakeup"})),
        ("copilot", "userPromptSubmitted", json!({"prompt": "<system_notification>\nAgent"})),
        ("opencode", "prompt", json!({"synthetic": true})),
        ("pi", "prompt", json!({"synthetic": true})),
    ] {
        assert_eq!(Fixture::new(harness).send(event, payload), NOTHING, "{harness}");
    }
}
