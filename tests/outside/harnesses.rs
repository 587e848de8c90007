//! The seven real harnesses. The truth is what the rig's model was really sent.

use serde_json::{Value, json};

use crate::control::*;
use crate::elsewhere::*;
use crate::imports::*;
use crate::open::*;
use crate::resume::*;
use crate::router::*;
use crate::sidecar::*;
use crate::support::kernel;
use crate::support::{RIG, Scratch};

/// What is known of a harness from outside lockmount.
pub struct Harness {
    pub id: &'static str,
    /// What holds the rig's user folder, and a second one. Claude Code does not read its second.
    pub user_folders: [&'static str; 2],
    /// What holds its user folders once its settings are moved.
    folders: &'static [&'static str],
    /// Whether the mount alone shows all its loads, and whether it shows the model's.
    mount_shows: (bool, bool),
    /// A file in the home with a hook of the user's own, which makes `own-hook` there.
    own_hook: (&'static str, &'static str),
}

/// With `count` probes in `skills/`.
pub fn probes(count: usize) -> Scratch {
    let s = Scratch::empty();
    s.sh(&format!("'{RIG}/make-skills' skills {count}; rm -r skills/probe-[a-z]*")).ok();
    s
}

pub const SKILLS: &str = "--skills $PWD/skills";

/// The skills of one kind of event, once each and in order, as the rig lists them.
fn skills_of(s: &Scratch, event: &str) -> Value {
    json!(s.rows(&format!(
        "SELECT skill FROM events WHERE event = '{event}' GROUP BY skill ORDER BY min(seq)"
    )))
}

#[track_caller]
pub fn assert_true(s: &Scratch, truth: &Value) {
    assert_eq!(truth["exit"], 0);
    assert_eq!(skills_of(s, "skill_loaded"), truth["loaded"], "{:?}", s.events());
    assert_eq!(skills_of(s, "skill_file_read"), truth["read"], "reads");
    assert_eq!(
        skills_of(s, "skill_script_run"),
        truth["ran"],
        "runs: {}",
        sent(s).rsplit("run.sh").next().unwrap()
    );
}

pub const GREP: &str = "'shell:grep -rc absent {skills}'";

/// Asserts that the one session so far gives a task with `prompt`, at the commit where it began.
#[track_caller]
fn assert_task(s: &Scratch, harness: &Harness, prompt: &str) {
    let (tasks, notes) = s.field_tasks(harness.id, "out/home", "probe-01", 1);
    let [task] = &tasks.unwrap()[..] else { panic!("{notes:?}") };
    assert_eq!((task.prompt.as_str(), task.should_trigger), (prompt, Some(true)));
    let log = lockmount_accesslog::Log::open(&s.root.join("home")).unwrap();
    let origin = s.rows("SELECT origin FROM offers WHERE skill = 'probe-01'").remove(0).into();
    let checkout = log.history().beginnings(&origin).unwrap().remove(0).checkout.unwrap();
    assert_eq!(checkout.start_commit.unwrap(), s.sh("git -C out/repo rev-parse HEAD").ok().trim());
}

/// Asserts the model and the counts of the one session so far. If a person has stopped it, that was
/// straight after the load of `probe-01`.
#[track_caller]
fn assert_friction(s: &Scratch, harness: &Harness, tool_errors: usize, is_stopped: bool) {
    let sees_interruptions = harness.id != "qwen-code";
    let stops = sees_interruptions.then_some(u8::from(is_stopped));
    let expected = json!([{
        "model": if harness.id == "gemini-cli" { "gemini-2.5-pro" } else { "scripted" },
        "tool_errors": tool_errors,
        "interruptions": stops,
        "abandoned_loads": stops,
    }]);
    let query = "SELECT model, tool_errors, interruptions, abandoned_loads FROM sessions";
    assert_eq!(s.json(&format!("lockmount sql --json '{query}'")), expected);
    let abandoned = Vec::from_iter((is_stopped && sees_interruptions).then_some("probe-01"));
    assert_eq!(s.rows("SELECT skill FROM events WHERE abandoned"), abandoned);
}

fn the_model_loads(harness: &Harness) {
    const PROMPT: &str = "Reconcile the zebra ledger, then stop.";
    for count in [1, 2, 60] {
        let (s, last) = (probes(count), format!("probe-{count:02}"));
        let steps = format!(
            "load:{last} read:{last}/references/guide.md run:{last}/scripts/run.sh {GREP} load:probe-none"
        );
        // One run is in a terminal, where the model makes more mistakes and a person stops it.
        let is_stopped = count == 2;
        let more = if is_stopped { "'tool:nosuch {}' load:probe-01 interrupt" } else { "" };
        let truth = s.drive(SKILLS, &format!("{} --prompt '{PROMPT}' {steps} {more}", harness.id));
        assert_eq!(truth["listed"].as_array().unwrap().len(), count);
        assert_true(&s, &truth);
        let mut expected = vec![
            format!("loaded {last}"),
            format!("file_read {last} references/guide.md"),
            kernel::script_run(&format!("{last} scripts/run.sh"), (count % 4) as i32),
            "requested_missing probe-none".into(),
        ];
        expected.extend(is_stopped.then(|| "loaded probe-01".into()));
        assert_eq!(s.events(), expected);
        let triggers = s.rows("SELECT DISTINCT trigger, turn FROM events WHERE trigger NOT NULL");
        assert_eq!(triggers, ["model 1"]);
        // The search and the load of `probe-none` always fail. Claude Code takes a search that finds
        // nothing for a success, and so does Qwen Code.
        let search_fails = !["claude-code", "qwen-code"].contains(&harness.id);
        let failures = [true, search_fails, count % 4 != 0, is_stopped];
        assert_friction(
            &s,
            harness,
            failures.into_iter().filter(|fails| *fails).count(),
            is_stopped,
        );
        assert_eq!(s.observation(), "working observed");
        if count == 1 {
            assert_task(&s, harness, PROMPT);
            s.sh("fails_with 1 grep -rq 'zebra ledger' home").ok();
        }
    }
}

fn a_person_loads(harness: &Harness) {
    for count in [1, 2, 60] {
        let s = probes(count);
        let truth = s.drive(SKILLS, &format!("{} --mention probe-01 {GREP}", harness.id));
        assert_true(&s, &truth);
        assert_eq!(s.loads(), ["probe-01 person reported 1"]);
        assert_eq!(s.observation(), "working observed");
        assert_task(&s, harness, "go");
    }
}

fn looking_around_loads_nothing(harness: &Harness) {
    for (count, options) in [(1, ""), (2, "--no-hooks")] {
        let s = probes(count);
        let file = "{skills}/probe-01/SKILL.md";
        let steps = format!(
            "{GREP} 'shell:ls -R {{skills}}' 'shell:grep -c x {file}' 'shell:head -n 3 {file}'"
        );
        let truth = s.drive(&format!("{SKILLS} {options}"), &format!("{} {steps}", harness.id));
        assert_true(&s, &truth);
        assert_eq!(s.events(), [""; 0]);
    }
}

fn without_hooks_it_claims_no_more_than_shows(harness: &Harness) {
    let s = probes(2);
    let truth = s.drive(&format!("{SKILLS} --no-hooks"), &format!("{} load:probe-02", harness.id));
    assert_eq!(truth["loaded"], json!(["probe-02"]));
    let (all, the_models) = harness.mount_shows;
    assert_eq!(s.events(), Vec::from_iter(the_models.then_some("loaded probe-02")));
    assert_eq!(s.observation(), if all { "off observed" } else { "off unobserved" });
    let known = "SELECT 1 FROM sessions WHERE coalesce(model, tool_errors, interruptions) NOT NULL";
    assert_eq!(s.rows(known), [""; 0]);
}

fn it_sees_its_lock_once_and_keeps_the_users_hook(harness: &Harness) {
    let s = probes(2);
    let skill = |name: &str| format!("---\nname: {name}\ndescription: DESC_{name}\n---\n");
    s.write("skills/probe-01/inner/SKILL.md", skill("probe-inner"));
    s.write(
        "skills/messy/SKILL.md",
        "\u{feff}---\r\nname: Probe Messy\r\ndescription: Use when: asked\r\n---\r\n",
    );
    for folder in harness.folders {
        s.write(&format!("seed/{folder}/skills/probe-own/SKILL.md"), skill("probe-own"));
    }
    s.write(&format!("seed/{}", harness.own_hook.0), harness.own_hook.1);
    s.write("set.yaml", "skills: [probe-01, probe-02, probe-messy]\n");
    s.sh("lockmount add skills").ok();
    let arguments = format!("{} --seed seed --move load:probe-01", harness.id);
    let truth = s.drive("--set $PWD/set.yaml", &arguments);
    assert_eq!(truth["listed"], json!(["probe-01", "probe-02", "probe-messy"]));
    assert_true(&s, &truth);
    s.sh("test -f out/home/own-hook; prints '' git -C out/repo status --short").ok();
}

fn a_bundled_skill_is_recorded_as_outside_the_lock(harness: &Harness, bundled: &str) {
    let s = probes(2);
    s.drive(SKILLS, &format!("{} load:{bundled}", harness.id));
    assert_eq!(s.events(), [format!("loaded {bundled}")]);
    assert_eq!(s.rows("SELECT in_lock FROM events WHERE event = 'skill_loaded'"), ["0"]);
}

#[test]
fn bundled_skills_keep_working() {
    for (harness, bundled) in [
        (claude_code::HARNESS, "dataviz"),
        (codex::HARNESS, "skill-creator"),
        (gemini_cli::HARNESS, "skill-creator"),
        (opencode::HARNESS, "customize-opencode"),
        (qwen_code::HARNESS, "dataviz"),
        (copilot::HARNESS, "customize-cloud-agent"),
    ] {
        a_bundled_skill_is_recorded_as_outside_the_lock(&harness, bundled);
    }
}

#[test]
fn claude_code_shows_a_persons_request_for_a_missing_skill() {
    let s = probes(1);
    s.drive(SKILLS, "claude-code --mention probe-none");
    assert_eq!(s.events(), ["requested_missing probe-none"]);
}

#[test]
fn claude_code_with_hooks_turned_off_is_marked() {
    let s = probes(1);
    s.write("seed/.claude/settings.json", r#"{"disableAllHooks": true}"#);
    s.drive(SKILLS, "claude-code --seed seed load:probe-01");
    assert_eq!(s.observation(), "silent unobserved");
    s.sh("grep -q 'never reported in' out/stderr").ok();
}

#[test]
fn codex_does_not_run_a_hook_that_the_user_has_not_trusted() {
    let s = probes(1);
    s.write("seed/.codex/hooks.json", CLAUDE_HOOK);
    s.drive(SKILLS, "codex --seed seed");
    assert_eq!(s.observation(), "working observed");
    s.sh("test ! -e out/home/own-hook").ok();
}

const CLAUDE_HOOK: &str = r#"{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ~/own-hook"}]}]}}"#;
const COPILOT_HOOK: &str = r#"{"version": 1, "hooks": {"sessionStart": [{"type": "command", "bash": "touch ~/own-hook"}]}}"#;
const JS_HOOK: &str = r#"import { writeFileSync } from "node:fs";
export default async () => (writeFileSync("{home}/own-hook", ""), {});"#;
const CODEX_HOOK: &str = r#"
[[hooks.SessionStart]]
hooks = [{ type = "command", command = "touch ~/own-hook" }]
[hooks.state."{home}/moved/config.toml:session_start:0:0"]
trusted_hash = "sha256:84eb8b280d1fbdbd054a0adf273d6f8c8ed58a552651dc93964cc3efc64e82c6"
"#;

macro_rules! on_each {
    ($($module:ident: $harness:expr;)*) => {$(
        pub mod $module {
            use super::*;
            pub const HARNESS: Harness = $harness;
            on_each!(@tests the_model_loads a_person_loads looking_around_loads_nothing
                without_hooks_it_claims_no_more_than_shows
                it_sees_its_lock_once_and_keeps_the_users_hook
                modes_hold_and_the_catalog_is_what_it_sends
                a_yank_keeps_the_body_from_the_model_or_tells_it
                after_a_refresh_a_load_names_the_version_that_was_sent
                a_repositorys_skills_show_only_once_trusted
                a_preload_adds_to_the_users_own_instructions
                a_resumed_conversation_gets_its_new_preloads_and_hears_of_revocations
                a_skill_that_a_switch_of_branch_brings_is_hidden_from_the_harness_alone
                skills_stay_hidden_wherever_it_works no_mention_in_an_import_attaches_a_file
                attach_brings_the_hook_the_preloads_and_revocation
                an_import_is_kept_apart_and_its_use_is_seen modes_and_yanks_hold_for_imports
                every_layout_reaches_the_model_as_without_lockmount_and_is_recorded
                a_disabled_and_a_yanked_skill_are_hidden_from_the_harness_alone
                asking_for_its_version_is_no_session a_sets_skills_win_over_the_users_own_beside_them
                a_sealed_session_leaves_a_tracked_user_folder_looking_unchanged
                of_300_skills_the_router_describes_those_that_suit_the_prompt
                without_a_mount_its_hook_records_loads_and_runs_are_unobserved);
        }
    )*};
    (@tests $($test:ident)*) => {$(
        #[test]
        fn $test() {
            super::$test(&HARNESS);
        }
    )*};
}

on_each! {
    claude_code: Harness {
        id: "claude-code",
        user_folders: [".claude", ".agents"],
        folders: &["moved"],
        mount_shows: (false, false),
        own_hook: ("moved/settings.json", CLAUDE_HOOK),
    };
    codex: Harness {
        id: "codex",
        user_folders: [".agents", ".codex"],
        folders: &[".agents", "moved"],
        mount_shows: (true, true),
        own_hook: ("moved/config.toml", CODEX_HOOK),
    };
    gemini_cli: Harness {
        id: "gemini-cli",
        user_folders: [".agents", ".gemini"],
        folders: &["moved/.agents", "moved/.gemini"],
        mount_shows: (true, true),
        own_hook: ("moved/.gemini/settings.json", CLAUDE_HOOK),
    };
    opencode: Harness {
        id: "opencode",
        user_folders: [".agents", ".config/opencode"],
        folders: &[".agents", ".claude", ".opencode", "moved/opencode"],
        mount_shows: (false, true),
        own_hook: ("moved/opencode/plugins/own.js", JS_HOOK),
    };
    pi: Harness {
        id: "pi",
        user_folders: [".agents", ".pi/agent"],
        folders: &[".agents", "moved"],
        mount_shows: (true, true),
        own_hook: ("moved/extensions/own.js", JS_HOOK),
    };
    qwen_code: Harness {
        id: "qwen-code",
        user_folders: [".qwen", ".agents"],
        folders: &[".agents", "moved"],
        mount_shows: (false, false),
        own_hook: ("moved/settings.json", CLAUDE_HOOK),
    };
    copilot: Harness {
        id: "copilot",
        user_folders: [".agents", ".copilot"],
        folders: &[".agents", "moved"],
        mount_shows: (true, true),
        own_hook: ("moved/hooks/own.json", COPILOT_HOOK),
    };
}
