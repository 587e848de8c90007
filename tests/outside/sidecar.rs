//! A daemon in one container and a real harness in another, as namespaces and users.

use serde_json::{Value, json};

use crate::control::{host, sent};
use crate::harnesses::{Harness, probes};
use crate::support::{RIG, Scratch, kernel, tools};

const SET: &str = "skills: [probe-01, probe-02, probe-03, {use: probe-04, activation: preload}]";

/// `pod` is a script that mounts at `$ROOT/at`, and runs its arguments behind `attach`.
fn drive(s: &Scratch, pod: &str, arguments: &str) -> Value {
    s.write("team.yaml", SET);
    s.script("pod", &format!("ROOT={}\n{pod}", s.root.display()));
    s.json(&format!(
        "python3 -B '{RIG}/drive' --tools '{}' --out out {arguments} --wrap \"$PWD/pod\"",
        tools()
    ))
}

pub fn attach_brings_the_hook_the_preloads_and_revocation(harness: &Harness) {
    let s = probes(4);
    s.sh("lockmount add skills").ok();
    let pod = format!(
        "lockmount() {{ {} --home $ROOT/home \"$@\"; }}
         lockmount mount --background --set $ROOT/team.yaml --harness {} $ROOT/at >&2
         lockmount attach $ROOT/at -- \"$@\"; lockmount unmount $ROOT/at",
        env!("CARGO_BIN_EXE_lockmount"),
        harness.id
    );
    let truth = drive(
        &s,
        &pod,
        &format!(
            "{} load:probe-01 {} load:probe-02 load:probe-03",
            harness.id,
            host(&s, "yank probe-02")
        ),
    );
    assert_eq!(
        (&truth["preloaded"], &truth["loaded"]),
        (&json!(["probe-04"]), &json!(["probe-04", "probe-01", "probe-03"]))
    );
    assert_eq!(
        s.events(),
        ["loaded probe-04", "loaded probe-01", "revoked probe-02", "loaded probe-03"]
    );
    assert_eq!(s.observation(), "working observed");
}

#[test]
fn claude_code_joins_from_another_user_with_no_privileges() {
    assert!(nix::unistd::geteuid().is_root(), "only root can be two users");
    for (pids, script_runs) in [("", "1"), ("unshare --pid --kill-child", "0")] {
        let s = probes(4);
        // The daemon is 1001 and may mount. The harness is 1002, with no capability.
        let daemon = "setpriv --reuid 1001 --regid 1001 --clear-groups --inh-caps +sys_admin --ambient-caps +sys_admin $ROOT/lockmount --home $ROOT/home";
        s.write(
            "operator",
            format!("#!/bin/sh\nROOT={}; cd $ROOT; exec {daemon} \"$@\"", s.root.display()),
        );
        s.sh("cp $(command -v lockmount) .; mkdir home at own; chmod 755 .; chmod 700 home; chown 1001 home at; ./operator add skills").ok();
        let pod = format!(
            "mount -t tmpfs none $ROOT/own; mknod -m 666 $ROOT/own/fuse c 10 229; mount --bind $ROOT/own/fuse /dev/fuse
             {pids} $ROOT/operator mount --set team.yaml --require probe-03 --harness claude-code --allow-other at > $ROOT/id &
             wait_until test -s $ROOT/id; chown -R 1002 $HOME $TMPDIR .
             mkdir $ROOT/own/tools; mount --bind '{tools}' $ROOT/own/tools; PATH=$(echo $PATH | sed 's|{tools}|'$ROOT/own/tools'|g')
             {pids} setpriv --reuid 1002 --regid 1002 --clear-groups --no-new-privs --bounding-set -all $ROOT/lockmount attach $ROOT/at -- \"$@\"
             $ROOT/operator unmount at; wait_for $!",
            tools = tools()
        );
        let yank = |skill| format!("'host:{}/operator yank {skill}'", s.root.display());
        let steps = format!(
            "claude-code load:probe-01 read:probe-01/references/guide.md run:probe-01/scripts/run.sh {} {} load:probe-02 shell:true",
            yank("probe-01"),
            yank("probe-02")
        );
        let truth = drive(&s, &pod, &steps);
        assert_eq!(
            json!([truth["exit"], truth["preloaded"], truth["ran"]]),
            json!([0, ["probe-03", "probe-04"], ["probe-01"]])
        );
        assert!(
            !truth["loaded"].to_string().contains("probe-02")
                && sent(&s).contains("`probe-01`, which was loaded earlier")
        );
        assert_eq!(
            s.loads(),
            [
                "probe-03 plan_item inferred",
                "probe-04 preload inferred",
                "probe-01 model reported 1"
            ]
        );
        let run = format!(
            "script_run probe-01 scripts/run.sh{}",
            if pids.is_empty() && kernel::has_exit_codes() { " 1" } else { "" }
        );
        assert_eq!(
            s.events()[3..],
            [
                "file_read probe-01 references/guide.md",
                &run,
                "revoked probe-01",
                "revoked probe-02"
            ]
        );
        assert_eq!(
            (s.observation(), s.rows("SELECT runs_observed FROM sessions")),
            ("working observed".into(), vec![script_runs.to_owned()])
        );
    }
}
