use std::fs::{self, File};
use std::io::Write;

use lockmount_accesslog::{Access, End, Error, Journal, Log, Record, Time};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::{access, start};

fn begun() -> (TempDir, Journal, Log) {
    let home = tempdir().unwrap();
    let (journal, log) = (Journal::begin(home.path(), &start(1)), Log::open(home.path()));
    (home, journal.unwrap(), log.unwrap())
}

fn rows(log: &mut Log, query: &str) -> Value {
    assert!(log.catch_up().is_empty());
    json!(log.sql(query).unwrap().rows)
}

fn end() -> Record {
    Record::End(End {
        time: Time(1_500_000),
        exit_code: Some(3),
        dropped: 0,
        restarts: 0,
        abnormal: false,
    })
}

#[test]
fn records_are_stored_once_however_often_they_are_drained() {
    let (home, mut journal, mut log) = begun();
    journal
        .append(&Record::Access(Access { handle: Some(7), ..access("1 cat:1 open 0/SKILL.md") }));
    assert_eq!(rows(&mut log, "SELECT bytes_read, read_to_end FROM accesses"), json!([[0, 0]]));
    journal.append(&Record::Read { handle: 7, bytes: 50, to_end: true });
    assert_eq!(rows(&mut log, "SELECT bytes_read, read_to_end FROM accesses"), json!([[50, 1]]));
    journal.append(&end());
    drop(journal);

    let session = rows(&mut log, "SELECT ended, exit_code, abnormal FROM sessions");
    assert_eq!(session, json!([["1970-01-01T00:00:01.500Z", 3, 0]]));
    assert_eq!(
        rows(&mut log, "SELECT event FROM events"),
        json!([["skill_listed"], ["skill_loaded"]])
    );
    assert_eq!(fs::read_dir(home.path().join("sessions")).unwrap().count(), 0);
}

#[test]
fn an_orphan_ends_abnormally_and_its_torn_record_is_counted() {
    let (home, mut journal, mut log) = begun();
    journal.append(&Record::Access(access("1 cat:1 read 0/a")));
    let file = File::options().append(true).open(home.path().join("sessions/test.journal"));
    file.unwrap().write_all(b"{\"access\":{\"ti").unwrap();
    let query = "SELECT abnormal, dropped, (SELECT count(*) FROM accesses) FROM sessions";
    assert_eq!(rows(&mut log, query), json!([[0, 0, 1]]));
    drop(journal);
    assert_eq!(rows(&mut log, query), json!([[1, 1, 1]]));
}

#[test]
fn a_session_id_is_never_used_twice() {
    let (home, journal, mut log) = begun();
    let is_refused =
        || matches!(Journal::begin(home.path(), &start(1)), Err(Error::SessionIdUsed(_)));
    assert!(is_refused());
    drop(journal);
    log.catch_up();
    assert!(is_refused());
}

#[test]
fn a_cancelled_session_offered_nothing() {
    let (home, mut journal, mut log) = begun();
    assert_eq!(rows(&mut log, "SELECT count(*) FROM offers"), json!([[1]]));
    journal.append(&Record::Cancel);
    drop(journal);
    assert_eq!(rows(&mut log, "SELECT * FROM sessions"), json!([]));
    assert!(Journal::begin(home.path(), &start(1)).is_ok());
}

#[test]
fn a_query_can_change_nothing() {
    let (home, _journal, log) = begun();
    let copy = home.path().join("copy.db");
    for statement in ["DELETE FROM session", &format!("VACUUM INTO '{}'", copy.display())] {
        assert!(log.sql(statement).is_err(), "{statement}");
    }
    assert!(!copy.exists());
}

#[test]
fn newer_formats_are_refused() {
    let (home, _journal, mut log) = begun();
    fs::write(home.path().join("sessions/new.journal"), "lockmount-journal 99\n{}\n").unwrap();
    assert!(matches!(log.catch_up()[..], [(_, Error::NewerFormat { found: 99, .. })]));
    let db = rusqlite::Connection::open(home.path().join("access.db")).unwrap();
    db.execute_batch("PRAGMA user_version = 99").unwrap();
    assert!(matches!(Log::open(home.path()), Err(Error::NewerFormat { found: 99, .. })));
}
