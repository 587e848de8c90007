//! `doctor`, logs, readiness and what a package installs.

use std::os::unix::net::UnixDatagram;

use serde_json::Value;

use crate::assert_has;
use crate::support::kernel;
use crate::support::wait::TIMEOUT;
use crate::support::{Ran, Scratch};

fn check(ran: &Ran, name: &str) -> String {
    let all: Vec<Value> = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}"));
    let it = all.iter().find(|it| it["check"] == name).unwrap();
    assert_eq!(
        it["remedy"].as_str().is_some_and(|it| !it.is_empty()),
        it["verdict"] == "failed" || it["verdict"] == "warning"
    );
    format!("{} {} {}", it["verdict"], it["detail"], it["remedy"]).replace('"', "")
}

#[test]
fn doctor_mounts_for_real_and_records_nothing_in_the_home() {
    let s = Scratch::empty();
    s.write("bin/codex", "#!/bin/sh\n");
    let ran = s.as_root("PATH=$PWD/bin:$PATH lockmount doctor --json");
    for name in ["fuse", "mount", "namespaces", "stale mounts", "home", "store", "log"] {
        assert!(check(&ran, name).starts_with("ok"), "{name}: {ran:?}");
    }
    for (name, is_supported, remedy) in [
        ("exit codes", kernel::has_exit_codes(), "upgrade to Linux 6.15"),
        ("resend", kernel::resends(), "upgrade to Linux 6.9"),
    ] {
        let said = check(&ran, name);
        if is_supported {
            assert!(said.starts_with("ok"), "{name}: {said}");
        } else {
            assert!(said.starts_with("warning") && said.ends_with(remedy), "{name}: {said}");
        }
    }
    assert_has!(check(&ran, "harnesses"), "codex");
    assert_eq!(
        (ran.code, s.sh("lockmount sessions --json; ls tmp").ok()),
        (Some(0), "[]\n".into())
    );
}

#[test]
fn doctor_names_each_failure_with_its_remedy() {
    let dead = "lockmount mount --skills skills at > id & wait_until test -s id
        kill -9 $!; wait_until not stat -f at > /dev/null";
    for (harm, name, said, code) in [
        ("mount -t tmpfs none /dev", "fuse", "failed…modprobe", 1),
        (
            "exec unshare -Urm sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; lockmount doctor --json'",
            "namespaces",
            "warning…max_user_namespaces",
            0,
        ),
        (dead, "stale mounts", "warning…/at…lockmount unmount", 0),
        ("echo 'skils: []' > home/config.yaml", "settings", "failed…config.yaml:1", 1),
        ("rm -f $(grep -rl About home/store/blobs)", "store", "failed…is missing", 1),
        ("seq 9999 > home/access.db", "log", "failed…move access.db", 1),
        ("chmod 644 home/keys/*", "home", "warning…chmod 600", 0),
        ("rm -r home; touch home", "home", "failed…--home", 1),
    ] {
        let ran = Scratch::with(&["a"])
            .as_root(&format!("lockmount add skills >&2; {harm}; lockmount doctor --json"));
        said.split('…').for_each(|part| assert_has!(check(&ran, name), part));
        assert_eq!(ran.code, Some(code), "{ran:?}");
    }
}

#[test]
fn logs_are_json_on_request_and_can_be_thinned() {
    let s = Scratch::with(&["a"]);
    let ran = s.sh("mkdir none; lockmount run --log-format json --skills skills --skills none -- true; LOCKMOUNT_LOG_FORMAT=json lockmount show b");
    let levels = Vec::from_iter(
        ran.err.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["level"].clone()),
    );
    assert_eq!(levels, ["WARN", "INFO", "ERROR", "INFO"]);
    assert_eq!(s.sh("LOCKMOUNT_LOG=warn lockmount run --skills skills -- true").err, "");
    assert_has!(
        s.sh("LOCKMOUNT_LOG=wran lockmount show b").err,
        "LOCKMOUNT_LOG is ignored",
        "no skill"
    );
}

#[test]
fn systemd_is_told_only_once_a_read_would_succeed() {
    let s = Scratch::with(&["a"]);
    let socket = UnixDatagram::bind(s.root.join("notify")).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    s.sh("mkfifo told").ok();
    let script = "export NOTIFY_SOCKET=$PWD/notify; fails_with 1 lockmount mount --set none at
        lockmount mount --skills skills at >&2 & read _ < told; ls at; kill $!; wait_for $!";
    std::thread::scope(|scope| {
        let ran = scope.spawn(|| s.as_root(script));
        let mut said = [0; 8];
        socket.recv(&mut said).expect("timed out waiting until systemd is told");
        s.sh("echo > told").ok();
        assert_eq!((&said, ran.join().unwrap().ok()), (b"READY=1\n", "a\n".into()));
    });
    socket.set_nonblocking(true).unwrap();
    assert!(socket.recv(&mut [0]).is_err());
}

#[test]
fn completions_and_manual_pages_have_every_commands_options() {
    let s = Scratch::empty();
    let script = "source <(lockmount completions bash); COMP_WORDS=(lockmount pull --w); COMP_CWORD=2; _lockmount lockmount --w pull; echo $COMPREPLY";
    assert_eq!(s.sh(&format!("bash -c '{script}'")).ok(), "--watch\n");
    assert_has!(s.sh("lockmount manpages man; cat man/lockmount-source-add.1").ok(), "branch");
}
