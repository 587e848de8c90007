//! `attach`, with shells for harnesses.

use crate::assert_has;
use crate::support::Scratch;
use crate::support::kernel;

const MOUNT: &str = "lockmount mount --background --skills skills at >&2";

#[test]
fn the_command_finds_the_skills_ends_as_it_likes_and_leaves_nothing() {
    let s = Scratch::with(&["a", "b"]);
    s.script(
        "agent",
        "prints 2 grep -c name: $LOCKMOUNT_LOCK; sh ~/.agents/skills/a/scripts/run.sh 3",
    );
    s.script("idler", "trap 'exit 9' TERM; echo > up; wait_until false");
    s.as_root(&format!(
        "{MOUNT}; prints 'a b' ls -A at
         fails_with 3 lockmount attach at -- ./agent
         mkfifo up; lockmount attach at -- ./idler & read _ < up; kill $!; fails_with 9 wait $!
         lockmount unmount at; prints '' find user/.agents tmp -mindepth 1"
    ))
    .ok();
    assert_eq!(s.events(), [kernel::script_run("a scripts/run.sh", 3)]);
}

#[test]
fn it_refuses_what_would_make_the_record_wrong() {
    for (before, command, cause) in [
        (":", "nowhere -- true", "no session is served"),
        (":", "at -- claude", "mount it with --harness claude-code"),
        ("mkdir -p user/.agents/skills/mine", "at -- true", "is in the way"),
        (
            "mkdir -p .agents; cp -r skills .agents",
            "at -- true",
            "other skills with names of the lock: a",
        ),
    ] {
        let ran = Scratch::with(&["a"])
            .as_root(&format!("{MOUNT}; {before}; lockmount attach {command}"));
        assert_has!(ran.err, cause);
        assert_eq!(ran.code, Some(125));
    }
}

#[test]
fn without_a_shared_pid_namespace_script_runs_are_unobserved_and_are_not_taken_for_reads() {
    let s = Scratch::with(&["a"]);
    let ran = s.as_root(
        "unshare --pid --kill-child sh -ec 'exec lockmount mount --skills skills at > id' &
         wait_until test -s id
         lockmount attach at -- sh -ec 'cd $LOCKMOUNT_SKILLS/a; sh scripts/run.sh; cat references/guide.md'
         lockmount unmount at; wait_for $!",
    );
    assert_has!(ran.err, "script runs unobserved");
    ran.ok();
    assert_eq!(s.events(), ["file_read a references/guide.md"]);
    assert_eq!(s.json("lockmount uses --json")[0]["runs_unobserved"], 1);
}

#[test]
fn two_share_a_home_and_the_last_clears_it() {
    let s = Scratch::with(&["a"]);
    s.script("last", "echo > go; wait_until not kill -0 $1; prints a ls ~/.agents/skills/");
    s.as_root(&format!(
        "{MOUNT}; mkfifo up go
         lockmount attach at -- sh -c 'echo > up; read _ < go' & read _ < up
         lockmount attach at -- ./last $!; wait_for $!; prints '' ls user/.agents"
    ))
    .ok();
}

#[test]
fn once_the_mount_has_gone_or_is_another_the_hook_refuses_what_the_harness_holds() {
    let s = Scratch::with(&["a"]);
    s.script(
        "claude",
        r#"ask() {
            echo '{"tool_name": "Skill", "tool_input": {"skill": "a"}}' |
                lockmount __hook ${CLAUDE_CODE_PLUGIN_DIRS%/*} PreToolUse > answer
            if grep -q deny answer; then echo "$1: denied"; else echo "$1: allowed"; fi
        }
        ask mounted; lockmount unmount at; ask gone
        lockmount mount --background --skills skills --harness claude-code at >&2; ask another"#,
    );
    let ran = s.as_root("lockmount mount --background --skills skills --harness claude-code at >&2; lockmount attach at -- ./claude");
    assert_has!(ran.err, "ended first");
    assert_eq!(ran.ok(), "mounted: allowed\ngone: denied\nanother: denied\n");
}
