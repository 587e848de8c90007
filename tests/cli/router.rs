//! The router as a session sees it. A script stands in for Claude Code, and calls its hook.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{Ran, Scratch};

/// Shell functions: `ask CONVERSATION PROMPT` prints the names that the hook describes, on one line.
const FUNCTIONS: &str = r#"
view=${LOCKMOUNT_LOCK%/*}
hook() { lockmount __hook "$view" "$1"; }
prompt() { printf '{"session_id": "%s", "prompt": "%s"}' "$1" "$2" | hook UserPromptSubmit; }
ask() { echo "[$(prompt "$1" "$2" | grep -o '\\n- [a-z0-9-]*' | cut -c5- | xargs)]"; }
described() { grep -L '^description: "\."' "$LOCKMOUNT_SKILLS"/*/SKILL.md | wc -l; }
"#;

/// Returns a home with 60 skills, and the set `big` with all of them but `late`.
fn big_lock(router: &str) -> Scratch {
    let s = Scratch::empty();
    let skill = |name: &str, description: &str| {
        let text =
            format!("---\nname: {name}\ndescription: {description}\n---\nStripes of {name}.\n");
        s.write(&format!("skills/{name}/SKILL.md"), text);
    };
    let mut set = format!("{router}\nskills:\n");
    for number in 0..54 {
        skill(&format!("filler-{number}"), "Does nothing much.");
        set += &format!("- filler-{number}\n");
    }
    skill("ledger", "Reconciles a zebra ledger.");
    skill("herd", "Counts each zebra in a big herd.");
    skill("deploy", "Ships a release.");
    skill("by-hand", "Sells a zebra.");
    skill("rules", "Names a zebra.");
    skill("late", "Feeds a giraffe.");
    set += "- ledger\n- herd\n- deploy\n- {use: by-hand, activation: manual}\n- {use: rules, activation: preload}\n";
    s.write("big.yaml", set);
    s.sh("lockmount add skills").ok();
    s
}

fn claude(s: &Scratch, options: &str, script: &str) -> Ran {
    s.write(
        "claude",
        format!("#!/bin/sh -e\n{FUNCTIONS}\nls \"$LOCKMOUNT_SKILLS\" > /dev/null\n{script}"),
    );
    s.sh(&format!("lockmount run --set ./big.yaml {options} -- ./claude"))
}

fn ranks(s: &Scratch) -> Vec<String> {
    s.rows("SELECT skill, rank FROM events WHERE rank NOT NULL ORDER BY time, rank")
}

#[test]
fn each_conversation_gets_a_description_once_until_it_is_compacted() {
    let s = big_lock("router: on");
    let script = r#"
        described
        ask one 'reconciling zebras, quixotically'
        ask one 'a zebra release'
        ask one 'xyzzy'
        ask one '<task-notification> giraffe release'
        ask two 'release'
        echo '{"session_id": "one", "source": "compact"}' | hook SessionStart
        ask one "release $(seq 12000 | sed s/^/x/ | xargs | tr -d '\n')"
        ! grep -rqi quixotically "$view/../notes" "$view/status.json"
    "#;
    let out = claude(&s, "", script).ok();
    assert_eq!(out, "2\n[ledger herd]\n[deploy]\n[]\n[]\n[deploy]\n[deploy]\n");
    assert_eq!(ranks(&s), ["ledger 1", "herd 2", "deploy 1", "deploy 1", "deploy 1"]);
    s.sh("fails_with 1 grep -rqi quixotically home").ok();
}

#[test]
fn in_shadow_the_harness_gets_what_it_would_without_the_router() {
    let script = r#"
        echo "$@"; prompt one zebra
        ls "$view" "$view/setup"; cat "$view/setup/preload.md" "$LOCKMOUNT_SKILLS"/*/SKILL.md"#;
    let outputs = ["router: off", "router: shadow", ""].map(|router| {
        let s = big_lock(router);
        let out = claude(&s, "", &format!("({script}) | sed \"s|$view||g; s|$HOME||g\"")).ok();
        claude(&s, "--task zebras", "").ok();
        assert_eq!(ranks(&s).is_empty(), router == "router: off");
        out
    });
    assert_has!(outputs[0], "Reconciles a zebra ledger.");
    assert!(outputs.iter().all(|out| *out == outputs[0]), "{outputs:?}");
}

#[test]
fn nothing_is_withheld_where_the_router_cannot_work_or_the_lock_is_small() {
    let s = big_lock("router: on");
    let ran = claude(&s, "--no-hooks", "described");
    assert_has!(ran.err, "every skill is described");
    assert_eq!(ran.ok(), "59\n");
    assert_eq!(claude(&s, "--no-hooks --task xyzzy", "described").ok(), "59\n");
    assert_eq!(claude(&s, "--harness generic", "described").ok(), "59\n");
    s.sh("sed -i '/filler-[0-8]$/d' big.yaml").ok();
    assert_eq!(claude(&s, "--task zebra", "described; ask one zebra").ok(), "50\n[]\n");
}

#[test]
fn a_task_needs_no_hook_and_is_left_nowhere() {
    let s = big_lock("router: on");
    let script = r#"
        cd "$LOCKMOUNT_SKILLS"; grep -L '^description: "\."' */SKILL.md | cut -d/ -f1 | xargs
        tr '\0' ' ' < /proc/$PPID/cmdline; env"#;
    let ran = claude(&s, "--harness generic --task 'Reconcile zebras quixotically'", script);
    let out = ran.ok();
    // This harness can neither hide nor preload, so `by-hand` is name-only and `rules` is described.
    assert_has!(out, "herd ledger rules\n", "--task ****");
    assert!(!out.contains("quixotically"), "{out}");
    assert_eq!(ranks(&s), ["ledger 1", "herd 2"]);
    s.sh("fails_with 1 grep -rqi quixotically home").ok();
}

#[test]
fn a_revoked_skill_is_never_offered_and_a_refresh_brings_new_candidates() {
    let s = big_lock("router: on");
    let inside = format!(
        "{FUNCTIONS}\nask one 'zebra giraffe'; grep -c 'zebra\\|giraffe' $view/descriptions.md; described"
    );
    s.write("after", inside);
    s.write(
        "claude",
        "#!/bin/sh -e\ntouch started; until test -e changed; do sleep 0.05; done; . ./after\n",
    );
    let out = s.sh("lockmount run --session s1 --set ./big.yaml -- ./claude &
        until test -e started; do sleep 0.05; done
        lockmount yank ledger --reason test > /dev/null
        sed -i 's/^- ledger$/- late/' big.yaml; lockmount refresh s1 > /dev/null
        touch changed; wait $!");
    assert_eq!(out.ok(), "[late herd]\n2\n2\n");
}

#[test]
fn a_router_that_fails_leaves_the_session_working_and_the_skills_to_be_found() {
    for (router, is_told) in [("router: on", true), ("router: shadow", false)] {
        let s = big_lock(router);
        s.write("home/store/search", "a file where the index belongs");
        let ran = claude(
            &s,
            "",
            "ask one zebra; cat $view/setup/preload.md $view/descriptions.md || true",
        );
        assert_eq!(ran.err.contains("the router failed"), is_told, "{ran:?}");
        let out = ran.ok();
        assert!(out.starts_with("[]\n"), "{out}");
        assert_eq!(out.contains("/descriptions.md for a few keywords"), is_told);
        assert_eq!(out.contains("- ledger: Reconciles a zebra ledger."), is_told);
        assert_eq!(ranks(&s), [""; 0]);
    }
}

#[test]
fn the_catalog_says_why_each_skill_would_be_offered() {
    let s = big_lock("");
    s.write(
        "skills/ours/SKILL.md",
        "---\nname: ours\ndescription: Audits okapis.\nmetadata: {extends: deploy}\n---\nNever guess.\n",
    );
    s.sh("lockmount add skills/ours; echo '- ours' >> big.yaml").ok();
    let catalog = "lockmount catalog --set ./big.yaml --harness claude-code --require herd";
    let offered = s.json(&format!("{catalog} --json --task 'Auditing the okapi, or guessing'"));
    let reason = |skill: &Value| json!([skill["rank"], skill["name"], skill["reason"]]);
    assert_eq!(
        Value::from_iter(offered.as_array().unwrap().iter().map(reason)),
        json!([
            [1, "ours", "ranked"],
            [2, "deploy", "base"],
            [null, "herd", "required"],
            [null, "rules", "preloaded"]
        ])
    );
    let ran = s.sh(&format!("{catalog} --task 'Auditing the okapi, or guessing'"));
    assert_has!(ran.err, "once the router has taken over", "55 more by name alone");
    assert_has!(
        ran.ok(),
        "name or description: Auditing, okapi; body: guessing",
        "the base of ours"
    );

    s.sh("echo 'router: on' >> big.yaml").ok();
    assert_eq!(claude(&s, "", "ask one okapi").ok(), "[ours deploy]\n");
}

#[test]
fn the_latest_layer_fixes_the_router_and_a_saved_lock_keeps_that() {
    let s = big_lock("router: on");
    s.write("careful.yaml", "router: shadow\nskills: []\n");
    s.write("base.yaml", "layer: organization\nrouter: off\nskills: []\n");
    let fixed = |sets: &str| s.sh(&format!("lockmount lock {sets} | grep ^router")).ok();
    assert_eq!(fixed("--set ./base.yaml --set ./big.yaml"), "router: \"on\"\n");
    assert_eq!(fixed("--set ./careful.yaml --set ./big.yaml"), "router: \"shadow\"\n");
    s.sh("lockmount lock --set ./big.yaml > saved.yaml").ok();
    assert_eq!(fixed("--lock saved.yaml"), "router: \"on\"\n");
    s.write("wrong.yaml", "router: yes\n");
    assert_has!(s.sh("lockmount lock --set ./wrong.yaml").err, "shadow");
}

#[test]
fn a_revoked_skill_leaves_the_text_that_describes_a_tasks_skills() {
    let s = big_lock("router: on");
    let described = "grep -o '^- [a-z]*' ${LOCKMOUNT_LOCK%/*}/setup/preload.md | xargs";
    let wait = "touch started; until test -e changed; do sleep 0.05; done";
    s.write("claude", format!("#!/bin/sh -e\n{described}\n{wait}\n{described}\n"));
    let ran = s.sh("lockmount run --task 'zebra ledger' --set ./big.yaml -- ./claude &
        until test -e started; do sleep 0.05; done
        lockmount yank ledger --reason test > /dev/null
        touch changed; wait $!");
    assert_eq!(ran.ok(), "- ledger - herd\n- herd\n");
}

#[test]
fn in_shadow_a_prompt_is_ranked_and_the_models_loads_measure_recall() {
    let s = big_lock("");
    // The hook does not wait long for a ranking that the model is not to get.
    let script = r#"
        ask one zebra
        until lockmount events --json | grep -q '"rank":1'; do sleep 0.05; done
        for skill in ledger deploy; do
            printf '{"session_id": "one", "tool_name": "Skill", "tool_response": {"commandName": "%s"}}' $skill |
                hook PostToolUse
        done"#;
    assert_eq!(claude(&s, "", script).ok(), "[]\n");
    assert_eq!(s.rows("SELECT router, router_loads, router_hits FROM sessions"), ["shadow 2 1"]);
}
