//! The log and the batch of `tests/released`, which are in format 1.

use std::process::Command;

use lockmount_accesslog::analysis::{By, Filter, Settings, uses};
use lockmount_accesslog::{Batch, Log};
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

fn unpack() -> TempDir {
    let folder = tempdir().unwrap();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/released/v1.tar.gz");
    let mut tar = Command::new("tar");
    tar.args(["--extract", "--no-same-owner", "--file", archive]).current_dir(folder.path());
    assert!(tar.status().unwrap().success());
    folder
}

fn rows(log: &Log, query: &str) -> Value {
    json!(log.views().query(query).unwrap().rows)
}

const OBSERVED: &str = "SELECT session, s.runs_observed, sum(o.runs_observed)
    FROM sessions s JOIN offers o USING (session) GROUP BY session ORDER BY session";

#[test]
fn the_migration_says_for_each_old_offer_whether_its_runs_were_observed() {
    let released = unpack();
    let home = released.path().join("home");
    let old = Connection::open(home.join("access.db")).unwrap();
    old.execute_batch(
        "UPDATE session SET runs_observed = 0 WHERE name = 'one';
         UPDATE offer SET files = 0 WHERE session = (SELECT id FROM session WHERE name = 'two');
         UPDATE offer SET files = 0
         WHERE slot = 0 AND session = (SELECT id FROM session WHERE name = 'three')",
    )
    .unwrap();
    drop(old);

    let mut log = Log::open(&home).unwrap();
    assert!(log.journals().catch_up().is_empty());
    let expected = json!([["killed", 1, 2], ["one", 0, 0], ["three", 1, 1], ["two", 0, 0]]);
    assert_eq!(rows(&log, OBSERVED), expected);
    assert_eq!(rows(&log, "SELECT DISTINCT conversation FROM events"), json!([[null]]));
    let facts = log.summaries().facts(&Filter::default()).unwrap();
    let all: Vec<_> = uses(&facts, None, &[By::Harness], &Settings::default());
    assert_eq!((all[0].offered, all[0].runs_unobserved), (8, 5));
}

#[test]
fn old_sessions_keep_their_events_when_they_are_derived_again() {
    let released = unpack();
    let mut log = Log::open(&released.path().join("home")).unwrap();
    for session in ["one", "two", "three"] {
        let derived = log.journals().derive_with(&session.parse().unwrap(), &Default::default());
        assert!(!derived.unwrap(), "{session}");
    }
}

#[test]
fn the_offers_of_an_old_batch_are_observed_as_their_sessions_were() {
    let released = unpack();
    let bucket = released.path().join("bucket");
    let mut find = Command::new("find");
    let found = find.args([Batch::LISTED_IN, "-type", "f"]).current_dir(&bucket).output().unwrap();
    let batch = Batch::at(String::from_utf8(found.stdout).unwrap().trim()).unwrap();
    let files =
        batch.paths().iter().map(|path| std::fs::read(bucket.join(path)).unwrap()).collect();

    let home = tempdir().unwrap();
    let log = Log::open(home.path()).unwrap();
    log.inbox("bucket").enter(&batch, files, None, &Default::default()).unwrap();
    assert_eq!(rows(&log, OBSERVED), json!([["one", 1, 2], ["three", 1, 2], ["two", 1, 2]]));
}
