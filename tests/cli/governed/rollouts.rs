//! A channel that a repository moves by rollouts.

use lockmount_skill::Digest;
use lockmount_store::Store;
use lockmount_store::evaluated::{self, EvalResult};

use super::Fleet;
use crate::assert_has;

impl Fleet {
    /// Signs an eval's verdict for the head of a skill with the fleet's key, and publishes it.
    fn evaluate(&self, name: &str, verdict: &str) {
        self.ok("on admin pull file://$PWD/bucket --all");
        let store = Store::open(&self.s.root.join("admin"), Vec::new()).unwrap();
        let mut versions = store.versions().unwrap().into_iter();
        let head = versions.find(|own| own.name.as_str() == name && own.history.is_head).unwrap();
        let result = EvalResult {
            kind: "output".into(),
            agent: "codex".into(),
            verdict: verdict.into(),
            baseline: None,
            suite: Digest::of(b"cases"),
            cases: 4,
            runs: 24,
            errors: 0,
            pass_rate: Some(0.75),
            baseline_pass_rate: Some(0.5),
            difference: None,
            interval: None,
            time: "2026-01-31T12:00:00Z".into(),
        };
        evaluated::attest(&store, &head.digest, &head.name, &head.origin, &[result]).unwrap();
        self.ok("on admin push file://$PWD/bucket");
    }

    /// Pulls on the host, and lists its rollouts as `LABEL STATE`.
    fn rollouts(&self) -> Vec<String> {
        let all =
            self.s.json("lockmount --home host pull; lockmount --home host rollout status --json");
        let row =
            |one: &serde_json::Value| format!("{} {}", one["label"], one["state"]).replace('"', "");
        all.as_array().unwrap().iter().map(row).collect()
    }
}

#[test]
fn a_merge_is_rolled_out_once_its_evals_have_passed_and_never_again_after_a_stop() {
    let fleet = Fleet::published();
    fleet.skill("ledger", "2.0.0", "Second.");
    let ran = fleet.sh("sed -i 's/stable: merge/stable: rollout/' team/fleet.yaml; merge; ci");
    assert_has!(
        ran.err,
        "not rolling out: ledger@2.0.0 on stable, since it has no signed eval results"
    );
    fleet.evaluate("ledger", "inconclusive");
    assert_has!(fleet.sh("ci").err, "have the verdict `inconclusive`");
    assert_eq!(fleet.rollouts(), [""; 0]);

    fleet.evaluate("ledger", "pass");
    assert_has!(fleet.sh("ci").err, "rolling out: ledger@2.0.0 on stable");
    fleet.ok("ci");
    assert_eq!(fleet.rollouts(), ["2.0.0 running"]);
    assert_eq!(fleet.served(""), ["ledger@1.0.0", "sql@1.0.0"]);

    fleet.skill("ledger", "3.0.0", "Third.");
    fleet.ok("merge; ci");
    fleet.evaluate("ledger", "pass");
    fleet.ok("ci; on admin rollout abort; ci");
    assert_eq!(fleet.rollouts(), ["2.0.0 aborted", "3.0.0 aborted"]);

    fleet.skill("ledger", "2.0.0", "Second.");
    fleet.ok("merge; ci");
    fleet.skill("ledger", "1.0.0", "First.");
    assert_has!(fleet.sh("merge; ci").err, "no longer rolling out: ledger@2.0.0");
    assert_eq!(fleet.rollouts(), ["2.0.0 aborted", "3.0.0 aborted", "2.0.0 aborted"]);
}

#[test]
fn a_new_skill_gets_the_channel_at_once_when_its_evals_have_passed() {
    let fleet = Fleet::published();
    fleet.skill("fresh", "1.0.0", "First.");
    fleet.ok("sed -i 's/stable: merge/stable: rollout/' team/fleet.yaml; merge; ci");
    fleet.evaluate("fresh", "pass");
    fleet.set("default", "[{use: fresh, channel: stable}]");
    assert_has!(fleet.sh("merge; ci").err, "moved: stable to fresh@1.0.0");
    assert_eq!(fleet.served(""), ["fresh@1.0.0"]);
}
