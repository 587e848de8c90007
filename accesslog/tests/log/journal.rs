//! Journals, and how they are drained.

use std::fs::{self, File};
use std::io::Write;

use lockmount_accesslog::{Access, Cause, End, Error, Journal, Log, Op, Record, Time};
use lockmount_skill::State;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::{access, start};

fn begun() -> (TempDir, Journal, Log) {
    let home = tempdir().unwrap();
    let journal = Journal::begin(home.path(), &start(1)).unwrap();
    let log = Log::open(home.path()).unwrap();
    (home, journal, log)
}

fn rows(log: &mut Log, query: &str) -> Value {
    assert!(log.journals().catch_up().is_empty());
    json!(log.views().query(query).unwrap().rows)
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
    log.journals().catch_up();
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
fn causes_and_the_extra_folder_keep_their_stored_words() {
    let (_home, mut journal, mut log) = begun();
    let caused = |op, cause: Cause| Access { op, cause: Some(cause.into()), ..Access::default() };
    for (access, fields) in [
        (
            Access { op: Op::List, in_extra_folder: true, ..Access::default() },
            r#""list","path":"imported""#,
        ),
        (caused(Op::Open, Cause::Revoked), r#""open","error":"revoked""#),
        (caused(Op::Open, Cause::Damaged), r#""open","error":"damaged""#),
        (caused(Op::Revoke, Cause::NewState(State::Yanked)), r#""revoke","error":"yanked""#),
    ] {
        let record = Record::Access(access);
        let line = format!(r#"{{"access":{{"time":0,"op":{fields}}}}}"#);
        assert_eq!(serde_json::to_string(&record).unwrap(), line);
        assert_eq!(serde_json::from_str::<Record>(&line).unwrap(), record);
        assert!(journal.append(&record));
    }
    assert_eq!(
        rows(&mut log, "SELECT coalesce(path, error) FROM accesses ORDER BY seq"),
        json!([["imported"], ["revoked"], ["damaged"], ["yanked"]])
    );
}

#[test]
fn a_query_can_change_nothing() {
    let (home, _journal, log) = begun();
    let copy = home.path().join("copy.db");
    for statement in ["DELETE FROM session", &format!("VACUUM INTO '{}'", copy.display())] {
        assert!(log.views().query(statement).is_err(), "{statement}");
    }
    assert!(!copy.exists());
}

#[test]
fn newer_formats_are_refused() {
    let (home, _journal, mut log) = begun();
    fs::write(home.path().join("sessions/new.journal"), "lockmount-journal 99\n{}\n").unwrap();
    assert!(matches!(log.journals().catch_up()[..], [(_, Error::NewerFormat { found: 99, .. })]));
    let db = rusqlite::Connection::open(home.path().join("access.db")).unwrap();
    db.execute_batch("PRAGMA user_version = 99").unwrap();
    assert!(matches!(Log::open(home.path()), Err(Error::NewerFormat { found: 99, .. })));
}
