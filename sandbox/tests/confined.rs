//! Confined runs of real programs.

use std::fs;
use std::path::Path;
use std::time::Duration;

use lockmount_sandbox::{Error, Isolation, Outcome, Spec, run};

fn shell(folder: &Path, script: &str) -> Spec {
    Spec {
        program: "sh".into(),
        arguments: vec!["-c".into(), script.into()],
        environment: vec![("PATH".into(), "/usr/bin:/bin".into())],
        directory: folder.into(),
        stdin: "/dev/null".into(),
        stdout: folder.join("out"),
        stderr: folder.join("err"),
        timeout: Duration::from_secs(60),
        isolation: None,
    }
}

#[test]
fn a_program_gets_only_the_environment_of_its_spec() {
    let folder = tempfile::tempdir().unwrap();
    let spec = shell(folder.path(), "echo \"${CARGO_PKG_NAME-unset} $PATH\"; exit 3");
    assert_eq!(run(&spec).unwrap(), Outcome::Exited(3));
    assert_eq!(fs::read_to_string(spec.stdout).unwrap(), "unset /usr/bin:/bin\n");
}

#[test]
fn a_timeout_and_a_signal_are_told_from_an_exit() {
    let folder = tempfile::tempdir().unwrap();
    let slow = Spec { timeout: Duration::from_millis(10), ..shell(folder.path(), "sleep 600") };
    assert_eq!(run(&slow).unwrap(), Outcome::TimedOut);
    let killed = run(&shell(folder.path(), "kill -KILL $$")).unwrap();
    assert!(matches!(killed, Outcome::Signaled(_)), "{killed:?}");
}

#[test]
fn isolation_holds_even_against_root() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["shown", "hidden"] {
        fs::create_dir(folder.path().join(name)).unwrap();
        fs::write(folder.path().join(name).join("file"), "text\n").unwrap();
    }
    let isolation = Isolation {
        read_only: vec![folder.path().join("shown")],
        hidden: vec![folder.path().join("hidden")],
    };
    let script = "umount hidden shown; echo changed > shown/file; cat shown/file hidden/file
                  grep ' lo:' /proc/net/dev | wc -l; grep -v ' lo:' /proc/net/route | tail -n +2";
    let spec = Spec { isolation: Some(isolation), ..shell(folder.path(), script) };
    assert_eq!(run(&spec).unwrap(), Outcome::Exited(0));
    // The file is unchanged, the hidden one is not printed, and there is no route to anywhere.
    assert_eq!(fs::read_to_string(spec.stdout).unwrap(), "text\n1\n");
}

#[test]
fn a_missing_program_is_told_from_a_failure_to_isolate() {
    let folder = tempfile::tempdir().unwrap();
    let isolated = Spec { isolation: Some(Isolation::default()), ..shell(folder.path(), "> ran") };
    let missing = run(&Spec { program: "no-such-program".into(), ..isolated.clone() });
    assert!(matches!(missing, Err(Error::CannotRun { .. })), "{missing:?}");

    // A folder cannot be mounted over a file.
    let isolation = Isolation { hidden: vec![folder.path().join("out")], ..Isolation::default() };
    let unsafe_to_run = run(&Spec { isolation: Some(isolation), ..isolated });
    assert!(matches!(unsafe_to_run, Err(Error::Forbidden { .. })), "{unsafe_to_run:?}");
    assert!(!folder.path().join("ran").exists());
}
