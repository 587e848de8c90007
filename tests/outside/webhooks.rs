//! Every type of webhook, verified by the Python library of Standard Webhooks.

use std::collections::BTreeSet;

use lockmount::home::webhooks::EventType;
use lockmount_store::Store;
use lockmount_store::rollout::StepKind;

use crate::support::history::{Story, enter, offer};
use crate::support::process::Process;
use crate::support::{Scratch, TESTS, tools};

/// Takes three rollouts of `deploy@r2` to their ends: a rollback, an abort and a promotion.
fn roll_out(s: &Scratch) {
    let store = Store::open(&s.root.join("home"), Vec::new()).unwrap();
    let versions = store.versions().unwrap();
    let version = versions.iter().find(|version| version.label == "r2").unwrap();
    let start = || store.start_rollout(version, "stable", &[5, 100], "ada", "").unwrap();
    let latest = || store.rollouts().unwrap().pop().unwrap();
    for stop in [StepKind::RolledBack, StepKind::Aborted] {
        start();
        assert!(store.stop_rollout(&latest(), stop, "ada", "").unwrap());
    }
    start();
    while store.advance_rollout(&latest(), version, "ada", "").unwrap() {}
}

#[test]
fn the_standards_library_verifies_every_event_under_both_secrets_and_no_changed_body() {
    let s = Scratch::with(&["deploy", "foreign"]);
    s.sh("mkdir home; for name in new old; do lockmount webhooks secret >> home/secrets; done
          cp home/secrets known; lockmount webhooks secret >> known")
        .ok();
    let python = format!("{}/standardwebhooks/bin/python", tools());
    let script = format!("{TESTS}/outside/webhook_receiver.py");
    let _receiver = Process::spawn(&mut s.command(&[&python, "-B", &script, "known"]));
    let port = s.sh("wait_until test -s port; cat port").ok();
    let entry = format!("ops: {{url: 'http://127.0.0.1:{port}/', secret_file: secrets}}");
    s.write("home/config.yaml", format!("webhooks:\n  {entry}\n"));

    s.sh("lockmount add skills/deploy; lockmount promote deploy stable
          echo 'Read [this](references/gone.md).' >> skills/deploy/SKILL.md; lockmount add skills/deploy
          lockmount import ./skills/foreign || true
          for verb in hold block yank; do lockmount $verb foreign --reason 'größer als 5 €'; done")
        .ok();
    roll_out(&s);
    let mut story = Story::new(0, 1.0, [offer("a")]);
    story.ask_for("migrate");
    enter(&s.root.join("home"), [story]);
    s.meanwhile("--skills skills/deploy", "pause", "lockmount refresh s").ok();
    s.sh("lockmount webhooks deliver; lockmount webhooks test").ok();

    // The third secret is one that the sender does not have.
    let line =
        |kind: EventType| format!("{} verified verified refused tampered:refused", kind.as_str());
    let expected = EventType::ALL.into_iter().chain([EventType::TEST]).map(line);
    let received = s.sh("cat received").ok();
    assert_eq!(
        BTreeSet::from_iter(received.lines().map(String::from)),
        BTreeSet::from_iter(expected)
    );
}
