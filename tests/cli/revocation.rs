//! A revocation reaches the version that was meant, in every session, or says that it has not.

use serde_json::json;

use crate::assert_has;
use crate::support::Scratch;

/// `ledger` in the versions 1, 2 and 3. The last is its head, and the channel `stable` gives 2.
fn ledger() -> Scratch {
    let s = Scratch::empty();
    for version in 1..=3 {
        s.skill("skills/ledger", &format!("version: v{version}\n"), "Write the entry.");
        s.sh("lockmount add skills").ok();
    }
    s.sh("lockmount promote ledger@v1 stable; lockmount promote ledger@v2 stable").ok();
    s.write("home/sets/team.yaml", "skills: [{use: ledger, channel: stable}]");
    s
}

#[test]
fn a_bare_name_is_refused_while_sessions_get_another_version_than_its_head() {
    let s = ledger();
    for command in ["yank", "hold", "block"] {
        let ran = s.sh(&format!("lockmount {command} ledger"));
        assert_has!(ran.err, "ambiguous", "v3  the head", "v2  set team, channel stable");
        assert_eq!(ran.code, Some(1));
    }
    assert_eq!(s.states(), ["ledger v1 allowed", "ledger v2 allowed", "ledger v3 allowed"]);
    assert_has!(s.sh("lockmount promote ledger stable; lockmount yank ledger").ok(), "v3 (");
}

#[test]
fn a_revocation_says_what_each_set_trial_and_channel_gives_instead() {
    let s = ledger();
    let trial =
        "skills: [{use: ledger, channel: stable, trial: {id: next, share: 50, version: v3}}]";
    s.write("home/sets/team.yaml", trial);
    assert_has!(
        s.sh("lockmount promote ledger@v2 stable").err,
        "trial next of set team still gives v3"
    );
    assert_has!(s.sh("lockmount yank ledger@v3 --dry-run").ok(), "next of set team  would give v2");

    let yanked = s.json("lockmount yank ledger@v3 --json");
    let replacement = &yanked["replacements"][0];
    assert_eq!([&replacement["trial"], &replacement["label"]], [&json!("next"), &json!("v2")]);
    let said = s.sh("lockmount yank ledger@v2").ok();
    assert_eq!(said.matches("now gives v1").count(), 3, "{said}");
    let said = s.sh("lockmount block ledger@v1").ok();
    assert_eq!(said.matches("now gives no version").count(), 3, "{said}");
}

#[test]
fn a_channel_never_falls_back_on_a_version_that_was_rolled_back() {
    let s = ledger();
    s.sh("lockmount promote ledger@v3 stable; lockmount promote ledger@v2 stable").ok();
    assert_eq!(s.json("lockmount yank ledger@v2 --json")["replacements"][0]["label"], "v1");
    assert_eq!(s.json("lockmount lock --set team --json")["skills"][0]["label"], "v1");
}

#[test]
fn a_revocation_names_the_other_version_that_a_running_session_keeps() {
    let s = ledger();
    let ran = s.meanwhile("--set team", "pause", "lockmount yank ledger@v3");
    assert_has!(ran.err, "is another version, and stays in 1 running session");
    ran.ok();
}

#[test]
fn a_version_that_gc_removed_can_be_blocked_and_stays_so_when_it_comes_back() {
    let s = Scratch::with(&["a"]);
    s.sh("cp -r skills first; lockmount add skills").ok();
    let digest = s.json("lockmount list --json")[0]["digest"].as_str().unwrap().to_owned();
    s.sh("echo more > skills/a/more; lockmount add skills; lockmount gc --keep-used 0s").ok();
    assert_eq!(s.states(), ["a r2 allowed"]);

    s.sh(&format!("lockmount block {digest}; lockmount hold a@{digest}")).ok();
    assert_has!(s.sh("lockmount decisions a").ok(), "blocked", "held");
    assert_eq!(s.sh("lockmount run --skills first -- sh -c 'ls $LOCKMOUNT_SKILLS'").ok(), "");
}

#[test]
fn a_lost_registry_is_damage_and_not_a_new_store() {
    for loss in [": > $db", "rm $db", "head -c 4096 /dev/zero > $db"] {
        let s = Scratch::with(&["a"]);
        s.sh(&format!("lockmount add skills; lockmount yank a; db=home/store/registry.db; {loss}"))
            .ok();
        for command in ["run --skills skills -- echo served", "add skills", "list", "gc"] {
            let ran = s.sh(&format!("lockmount {command}"));
            assert!(ran.code != Some(0) && ran.out.is_empty(), "{loss}: {ran:?}");
            assert_has!(ran.err, "registry");
        }
    }
}

#[test]
fn with_few_descriptors_a_yank_reaches_every_session_or_fails() {
    let s = Scratch::with(&["a", "b", "c", "d", "e", "f"]);
    s.write("agent", "touch up/$$; flock --shared gate true; ls $LOCKMOUNT_SKILLS >> kept");
    let ran = s.sh(
        "lockmount add skills >&2; mkdir up; exec 9> gate; flock 9
         for n in $(seq 12); do
             lockmount run -q --skills skills -- sh -e agent 9>&- & sessions=\"$sessions $!\"
         done
         are_up() { test $(ls up | wc -l) = 12; }; wait_until are_up
         for pair in a:7 b:8 c:9 d:10 e:12 f:16; do
             if (exec 9>&-; ulimit -n ${pair#*:}; exec lockmount yank ${pair%:*}) >&2; then echo ${pair%:*}; fi
         done
         flock --unlock 9; wait_for $sessions",
    );
    let kept = s.sh("cat kept").ok();
    let yanked = ran.ok();
    assert_has!(yanked, "f\n");
    assert!(yanked.lines().all(|name| !kept.contains(name)), "{yanked}\nkept: {kept}");
}

#[test]
fn a_yank_fails_if_it_cannot_tell_which_sessions_run() {
    let s = Scratch::with(&["a"]);
    let ran = s.as_plain_user("lockmount add skills; mkdir -m 000 home/sessions; lockmount yank a");
    assert_has!(ran.err, "cannot list the running sessions");
    assert_eq!(ran.code, Some(1));
}

const FILLING: &str = "mkdir home; mount -t tmpfs -o size=6m none home; lockmount add skills >&2
    fill() { cat /dev/zero >> home/filler 2> /dev/null || :; }
    mkfifo up go
    lockmount run -q --skills skills -- sh -c 'echo > up; read _ < go; ls $LOCKMOUNT_SKILLS' &
    read _ < up";

#[test]
fn each_of_many_yanks_holds_on_a_disk_that_keeps_filling() {
    let s = Scratch::with(&["a", "b", "c", "d", "e", "f", "g", "kept"]);
    let ran = s.as_root(&format!(
        "{FILLING}
         for name in a b c d e f g; do fill; lockmount yank $name >&2; done
         echo > go; wait_for $!; rm home/filler; lockmount list > list; prints 7 grep -c yanked list"
    ));
    assert_eq!(ran.ok(), "kept\n");
}

#[test]
fn a_yank_that_cannot_be_recorded_still_reaches_the_sessions_and_fails() {
    let s = Scratch::with(&["a", "kept"]);
    let ran = s.as_root(&format!(
        "{FILLING}
         rm home/reserve; fill; fails_with 1 lockmount yank a; echo > go; wait_for $!"
    ));
    assert_has!(ran.err, "NOT RECORDED", "taken from 1 running session");
    assert_eq!(ran.ok(), "kept\n");
}

#[test]
fn a_folder_that_is_open_across_a_revocation_lists_nothing_of_it() {
    let s = Scratch::with(&["a", "b"]);
    let inside = r#"ls $S/a/references > /dev/null
        perl -e 'opendir ROOT, $ARGV[0]; opendir FOLDER, "$ARGV[0]/a/references";
            system "echo > paused; read _ < resumed";
            print join(" ", grep { !/^\./ } readdir(ROOT), readdir(FOLDER))' $S"#;
    assert_eq!(s.meanwhile("--skills skills", inside, "lockmount yank a > /dev/null").ok(), "b");
}
