//! `mount` and `unmount`, each test in namespaces of its own.

use crate::support::Scratch;
use crate::support::kernel;
use crate::{NOTHING, assert_has};

const LEFT: &str = "grep \"$PWD\" /proc/self/mounts || true; ls home/sessions";

#[test]
fn a_background_mount_can_be_read_at_once_and_queried_once_unmounted() {
    let s = Scratch::with(&["alpha", "beta"]);
    let ran = s.as_root(&format!(
        "id=$(lockmount mount --background --skills skills --session m1 'at here'); echo $id
         cat 'at here/alpha/SKILL.md' > /dev/null; fails_with 2 './at here/beta/scripts/run.sh' 2
         grep -o 'fuse.lockmount ro,nosuid,nodev' /proc/self/mounts | tail -n 1
         lockmount unmount 'at here/'; {LEFT}"
    ));
    assert_eq!(ran.ok(), "m1\nfuse.lockmount ro,nosuid,nodev\n");
    assert_eq!(s.events(), ["loaded alpha", &kernel::script_run("beta scripts/run.sh", 2)]);
    assert_eq!(
        s.named_rows("SELECT ended > '' AS ended, abnormal, confined FROM sessions"),
        ["ended=1 abnormal=0 confined=0"]
    );
}

#[test]
fn sigterm_and_umount_both_end_it_cleanly_even_when_it_is_busy() {
    for end in ["kill -TERM $!", "exec 3< at/alpha/SKILL.md; kill -TERM $!", "umount at"] {
        let s = Scratch::with(&["alpha"]);
        let ran = s.as_root(&format!(
            "lockmount mount --skills skills at > id & wait_until test -s id
             {end}; wait $!; {LEFT}"
        ));
        assert_eq!(ran.ok(), "", "{end}");
        assert_eq!(
            s.named_rows("SELECT ended > '' AS ended, abnormal FROM sessions"),
            ["ended=1 abnormal=0"],
            "{end}"
        );
    }
}

#[test]
fn a_busy_mount_stays_until_it_is_forced() {
    let s = Scratch::with(&["alpha"]);
    let ran = s.as_root(&format!(
        "lockmount mount --background --skills skills at >&2; exec 3< at/alpha/SKILL.md
         fails_with 1 lockmount unmount at; ls at; lockmount unmount --force at; {LEFT}"
    ));
    assert_has!(ran.err, "is in use", "--force");
    assert_eq!(ran.ok(), "alpha\n");
}

#[test]
fn a_dead_mount_is_cleared_and_a_live_one_is_not() {
    let s = Scratch::with(&["alpha", "beta"]);
    let ran = s.as_root(&format!(
        "lockmount mount --skills skills/alpha --session first at > id & wait_until test -s id
         fails_with 1 lockmount mount --skills skills/beta at; prints alpha ls at
         kill -9 $!; wait_until not stat -f at > /dev/null
         lockmount mount --background --skills skills/beta at/ >&2; prints beta ls at
         lockmount unmount at; lockmount sessions >&2; {LEFT}"
    ));
    assert_has!(ran.err, "session first is already mounted", "clearing a dead mount");
    assert_eq!(ran.ok(), "", "a mount or a session is left");
    assert_eq!(
        s.named_rows("SELECT abnormal FROM sessions ORDER BY started"),
        ["abnormal=1", "abnormal=0"]
    );
}

#[test]
fn a_background_start_that_fails_says_why_and_leaves_no_mount() {
    let s = Scratch::with(&["alpha"]);
    s.sh("lockmount run --session used -- true").ok();
    for (options, cause) in [("--session used at", "used before"), (".", "would hide the store")] {
        let ran = s.as_root(&format!(
            "fails_with 1 lockmount mount --background --skills skills {options}; {LEFT}"
        ));
        assert_has!(ran.err, cause);
        assert_eq!(ran.ok(), "", "a mount or a session is left");
    }
    assert_eq!(s.rows("SELECT * FROM offers"), NOTHING);
}

#[test]
fn a_plain_user_without_the_helper_is_told_what_to_do() {
    let ran = Scratch::empty().as_plain_user("L=$(command -v lockmount); PATH=/none $L mount at");
    assert_eq!(ran.code, Some(1));
    assert_has!(ran.err, "fusermount3", "lockmount run");
}
