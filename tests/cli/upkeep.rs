//! `gc` and `prune`.

use crate::assert_has;
use crate::support::Scratch;

fn labels(s: &Scratch) -> String {
    Vec::from_iter(
        s.json("lockmount list --json")
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["label"].as_str().unwrap()),
    )
    .join(" ")
}

#[test]
fn gc_keeps_what_a_session_a_pin_a_head_or_a_channel_needs() {
    let s = Scratch::with(&["a"]);
    s.sh("for n in 1 2 3 4 5 6 7 8; do echo $n > skills/a/n; lockmount add skills; done
          lockmount promote a@r2 stable; lockmount yank a@r8; lockmount yank a@r1; lockmount lock --require a@r5 -o saved")
        .ok();
    s.write("home/sets/team.yaml", "skills: [{use: a@r3, when: nothing}]\n");
    s.sh("lockmount gc; lockmount gc --keep-used 0s --dry-run").ok();
    assert_eq!(labels(&s), "r1 r2 r3 r4 r5 r6 r7 r8");

    let ran = s.meanwhile(
        "--require a@r4",
        "pause; cat $S/a/n",
        "lockmount gc --keep-used 0s --keep saved >&2",
    );
    assert_has!(ran.err, "removed 2 versions and 4 blobs");
    assert_eq!(ran.ok(), "4\n");
    assert_eq!(labels(&s), "r2 r3 r4 r5 r7 r8");
    s.sh("lockmount verify").ok();

    assert_has!(s.sh("echo 1 > skills/a/n; lockmount add skills").ok(), "r1", "yanked");
    s.write("home/sets/team.yaml", "skils: []\n");
    assert_eq!(s.sh("lockmount gc --keep-used 0s").code, Some(1));
}

#[test]
fn gc_keeps_an_old_version_that_was_used_lately() {
    let s = Scratch::with(&["a"]);
    s.sh("for n in 1 2 3; do echo $n > skills/a/n; lockmount add skills; done; lockmount run --require a@r1 -- true").ok();
    let registry = rusqlite::Connection::open(s.root.join("home/store/registry.db")).unwrap();
    registry.execute("UPDATE sighting SET added = '2020-01-01T00:00:00Z'", []).unwrap();
    s.write("home/config.yaml", "keep_used: 2 days\n");
    s.sh("lockmount gc").ok();
    assert_eq!(labels(&s), "r1 r3");
}

#[test]
fn prune_drops_accesses_and_keeps_every_figure() {
    let s = Scratch::with(&["a", "b"]);
    s.sh("lockmount run --session old --skills skills -- sh -c 'cd $LOCKMOUNT_SKILLS/a; cat SKILL.md; scripts/run.sh'").ok();
    const FIGURES: &str = "lockmount uses --json; lockmount lift a --outcome duration --json";
    let before = s.sh(FIGURES).ok();
    assert_eq!(s.json("lockmount prune --json")["sessions"], 0);
    assert_eq!(s.json("lockmount prune --older-than 0s --json")["sessions"], 1);
    s.sh("lockmount derive").ok();
    assert_has!(s.sh("lockmount derive old").err, "is pruned");
    assert_eq!(s.rows("SELECT count(*) FROM accesses"), ["0"]);
    assert_eq!(s.sh(FIGURES).ok(), before);
}

#[test]
fn gc_removes_the_socket_of_a_start_that_was_killed() {
    let s = Scratch::with(&["a"]);
    s.sh("lockmount run --skills skills -- true; touch home/sessions/killed.new").ok();
    assert_eq!(s.sh("lockmount gc --dry-run >&2; ls home/sessions").ok(), "killed.new\n");
    assert_eq!(s.sh("lockmount gc >&2; ls home/sessions").ok(), "");
}
