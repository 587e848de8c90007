//! Preloads beside a user's own instructions, and in a resumed conversation, on the real harnesses.

use serde_json::json;

use crate::assert_has;
use crate::control::sent;
use crate::harnesses::{Harness, SKILLS, probes};

pub fn a_preload_adds_to_the_users_own_instructions(harness: &Harness) {
    let s = probes(1);
    let files: &[(&str, &str)] = match harness.id {
        "claude-code" => &[(".claude/CLAUDE.md", "OWN_RULE")],
        "codex" => &[(".codex/own.config.toml", "developer_instructions = 'OWN_RULE'")],
        "gemini-cli" => &[(".gemini/GEMINI.md", "OWN_RULE")],
        "opencode" => &[
            (".config/opencode/opencode.json", r#"{"instructions": ["{home}/own.md"]}"#),
            ("own.md", "OWN_RULE"),
        ],
        "pi" => &[(".pi/agent/APPEND_SYSTEM.md", "OWN_RULE")],
        "qwen-code" => &[(".qwen/QWEN.md", "OWN_RULE")],
        _ => &[(".copilot/copilot-instructions.md", "OWN_RULE")],
    };
    files.iter().for_each(|(path, text)| s.write(&format!("seed/{path}"), text));
    // A key at the top level must come before the tables of the file that the rig has written.
    let script = |options: &str| {
        format!(
            "test ! -e ~/.codex/own.config.toml || sed -i \"1i $(cat ~/.codex/own.config.toml)\" ~/.codex/config.toml
             lockmount run --skills $W/skills --require probe-01 {options} -- \"$@\""
        )
    };
    for options in ["", "--no-hooks"] {
        let truth = s.drive_script(&script(options), &format!("{} --seed seed", harness.id));
        assert_eq!(truth["preloaded"], json!(["probe-01"]));
        assert_has!(sent(&s), "OWN_RULE");
    }
}

/// Runs the harness once more, on its latest conversation. Only that run's requests are kept.
fn resuming(harness: &Harness, options: &str) -> String {
    let command = match harness.id {
        "codex" => "codex exec --json resume --last again",
        "gemini-cli" => "\"$@\" --resume latest",
        _ => "\"$@\" --continue",
    };
    format!("rm ../requests/*; lockmount run --skills $W/skills {options} -- {command}")
}

pub fn a_resumed_conversation_gets_its_new_preloads_and_hears_of_revocations(harness: &Harness) {
    let s = probes(5);
    // Another conversation has loaded probe-05, which is none of this one's business.
    s.drive(SKILLS, &format!("{} load:probe-05", harness.id));
    let script = format!(
        "lockmount run --skills $W/skills --require probe-01 -- \"$@\"
         for number in 1 2 3 5; do lockmount yank probe-0$number; done
         {}",
        resuming(harness, "--require probe-04")
    );
    s.drive_script(&script, &format!("{} load:probe-02", harness.id));
    let sent = sent(&s);
    assert_has!(sent, "BODY_probe-02", "BODY_probe-04");
    let is_told =
        |number| sent.contains(&format!("revoked a version of the skill `probe-0{number}`"));
    assert_eq!([1, 2, 3, 5].map(is_told), [true, true, false, false]);
}

#[test]
fn codex_gets_a_large_preload_whole_and_none_is_claimed_without_its_hooks() {
    let s = probes(1);
    s.sh("seq 40000 >> skills/probe-01/SKILL.md").ok();
    let options = format!("{SKILLS} --require probe-01");
    s.drive(&options, "codex");
    assert_has!(sent(&s), "\n20000\n", "\n40000\n");
    assert_eq!(s.loads(), ["probe-01 plan_item inferred"]);

    let run = "lockmount run --skills $W/skills --require probe-01 -- \"$@\"";
    let before = "cannot be in preload mode";
    for (script, warning) in [
        (format!("{run} --disable hooks"), before),
        (
            format!(
                "sed -i '1i features.hooks = false' ~/.codex/config.toml; sed -i '/^.features.$/,/^$/d' ~/.codex/config.toml; {run}"
            ),
            before,
        ),
        (format!("{run} -c 'features={{hooks=false}}'"), "these were not preloaded: probe-01"),
    ] {
        assert_eq!(s.drive_script(&script, "codex")["preloaded"], json!([]));
        assert_eq!(s.loads(), [""; 0]);
        assert_has!(s.sh("cat out/stderr").ok(), warning);
    }
}
