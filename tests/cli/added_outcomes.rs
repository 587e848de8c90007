//! Outcomes that a collector adds to other hosts' sessions, on their way through the bucket.

use crate::assert_has;
use crate::support::Scratch;
use crate::support::fleet::ON;

/// A publisher `p`, two collectors, and a host `h` that has shipped the sessions `kept` and `gone`,
/// each with a commit. The collector `c` has collected them.
fn fleet() -> Scratch {
    let scratch = Scratch::with_origin();
    scratch.fleet(
        &format!("file://{}/bucket", scratch.root.display()),
        &["p"],
        &["h", "c", "second"],
    );
    let script = "for user in kept gone; do
                      session $user \"git checkout -qb of-$user main; change a $user\" --home ../h --label user=$user
                  done";
    scratch.in_git(script).ok();
    run(
        &scratch,
        "on p add skills; on p push; on h outcome kept stars=1 cost=2; on h ship; on c collect",
    );
    scratch
}

#[track_caller]
fn run(scratch: &Scratch, script: &str) -> String {
    scratch.sh(&format!("{ON}; {script}")).ok()
}

fn outcomes(scratch: &Scratch, home: &str) -> String {
    let query = "SELECT group_concat(session || ' ' || key || '=' || value, ', ' ORDER BY session, key) AS line FROM outcomes";
    let rows = scratch.json(&format!("lockmount --home {home} sql --json \"{query}\""));
    rows[0]["line"].as_str().unwrap_or_default().into()
}

#[test]
fn values_and_removals_reach_other_homes_and_outlive_a_new_revision() {
    let scratch = fleet();
    run(
        &scratch,
        "on c outcome kept stars=5 cost=; on c ship; on h outcome kept more=3; on h ship",
    );
    for home in ["c", "second", "h"] {
        run(&scratch, &format!("on {home} collect"));
        assert_eq!(outcomes(&scratch, home), "kept more=3.0, kept stars=5.0", "{home}");
    }
    let again = "on c outcome kept stars=5 cost=; on c ship --json; on second ship --json
                 mkdir unrelated; on c ship file://$PWD/unrelated --json";
    assert_eq!(run(&scratch, again).matches("\"batches\": 0").count(), 3);

    run(&scratch, "on h outcome kept stars=; on h ship; on second collect");
    assert_eq!(outcomes(&scratch, "second"), "kept more=3.0");
}

#[test]
fn only_a_vouched_for_collector_adds_to_an_enrolled_hosts_sessions() {
    let scratch = fleet();
    run(&scratch, "on p hosts enroll h; on c outcome gone stars=4; on c ship; on c collect");
    let refused = scratch.sh("lockmount --home second collect");
    assert_has!(refused.err, "c is not enrolled");
    assert_eq!(refused.code, Some(1));
    assert_eq!(outcomes(&scratch, "second"), "kept cost=2.0, kept stars=1.0");

    run(&scratch, "on p hosts enroll c; mv bucket/records/v1/signatures/*/host=c aside");
    assert_has!(scratch.sh("lockmount --home second collect").err, "it is unsigned");
    run(&scratch, "mv aside $(echo bucket/records/v1/signatures/*)/host=c; on second collect");
    assert_eq!(outcomes(&scratch, "second"), "gone stars=4.0, kept cost=2.0, kept stars=1.0");
}

#[test]
fn a_purge_takes_commits_and_added_outcomes_from_the_bucket_and_from_every_log() {
    let scratch = fleet();
    let script = "on c outcome gone secretkey=4; on c outcome kept stars=5; on c ship
                  grep -rlq of-gone c h; grep -rlq secretkey bucket
                  on c outcome gone secretkey=5
                  on p purge --label user=gone --yes; on c ship; on h ship; on second collect
                  fails_with 1 grep -rl -e of-gone -e secretkey bucket c h second >&2";
    run(&scratch, script);
    assert_eq!(outcomes(&scratch, "second"), "kept cost=2.0, kept stars=5.0");
    let commits = scratch.json("lockmount --home second sql --json 'SELECT branch FROM commits'");
    assert_eq!(commits, serde_json::json!([{"branch": "of-kept"}]));
}
