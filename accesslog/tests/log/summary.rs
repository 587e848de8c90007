//! The summary cache: its encoding, and how it is rebuilt.

use std::path::Path;

use lockmount_accesslog::analysis::{By, Filter, Settings, gaps, suggest, uses};
use lockmount_accesslog::{Log, Offer, Time, Trigger};
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::history::{Story, enter, offer, team};

/// How one version of the cache stores the session of [`busy_session`].
struct Encoding {
    menu: &'static str,
    usage: &'static str,
    detail: &'static str,
}

/// The encoding of each version, from 1. Never change one: raise the version, and add another.
const ENCODINGS: &[Encoding] = &[
    Encoding {
        menu: concat!(
            r#"[{"skill":"a","origin":"/skills/a","#,
            r#""digest":"sha256:6140723120202020202020202020202020202020202020202020202020202020","#,
            r#""label":"r1","set":"team","is_observed":true,"is_choice":true,"is_name_only":false,"#,
            r#""in_scope":true,"is_mounted":true,"runs_observed":true,"tokens":20}]"#
        ),
        usage: "0100030102d00f010403010003f02ed00f76657201",
        detail: "040001610001620001630001640100017803010104676f6e6576657201",
    },
    Encoding {
        menu: concat!(
            r#"[{"skill":"a","origin":"/skills/a","#,
            r#""digest":"sha256:6140723120202020202020202020202020202020202020202020202020202020","#,
            r#""label":"r1","set":"team","is_observed":true,"is_choice":true,"is_name_only":false,"#,
            r#""in_scope":true,"reads_observed":true,"runs_observed":true,"tokens":20}]"#
        ),
        usage: "0100030102d00f010403010003f02ed00f76657202",
        detail: "040001610001620001630001640100017803010104676f6e6576657202",
    },
    Encoding {
        menu: concat!(
            r#"[{"skill":"a","origin":"/skills/a","#,
            r#""digest":"sha256:6140723120202020202020202020202020202020202020202020202020202020","#,
            r#""label":"r1","set":"team","is_observed":true,"is_choice":true,"is_name_only":false,"#,
            r#""in_scope":true,"reads_observed":true,"runs_observed":true,"tokens":20}]"#
        ),
        usage: "0100030102d00f010403010003f02ed00f0076657203",
        detail: "040001610001620001630001640100017803010104676f6e6576657203",
    },
    Encoding {
        menu: concat!(
            r#"[{"skill":"a","origin":"/skills/a","#,
            r#""digest":"sha256:6140723120202020202020202020202020202020202020202020202020202020","#,
            r#""label":"r1","set":"team","is_observed":true,"is_choice":true,"is_name_only":false,"#,
            r#""in_scope":true,"reads_observed":true,"runs_observed":true,"tokens":20}]"#
        ),
        usage: "0100030102d00f010403010003f02ed00f000076657204",
        detail: "040001610001620001630001640100017803010104676f6e6576657204",
    },
    Encoding {
        menu: concat!(
            r#"[{"skill":"a","origin":"/skills/a","#,
            r#""digest":"sha256:6140723120202020202020202020202020202020202020202020202020202020","#,
            r#""label":"r1","set":"team","is_observed":true,"is_choice":true,"is_routed":false,"#,
            r#""is_name_only":false,"in_scope":true,"reads_observed":true,"runs_observed":true,"#,
            r#""tokens":20}]"#
        ),
        usage: "0100030102d00f010403010003f02ed00f0000000076657205",
        detail: "040001610001620001630001640100017803010104676f6e6576657205",
    },
];

/// Returns a session that gives most fields of its summary different values.
fn busy_session() -> Story {
    let mut story =
        Story::new(0, 1.0, [Offer { set: Some("team".into()), in_scope: true, ..offer("a") }]);
    story.load(0).load_by(0, Trigger::Person).ask_for("gone");
    for path in ["a", "b", "c", "d"] {
        story.read(0, path);
    }
    for code in [0, 0, 1] {
        story.run(0, "x", code);
    }
    story
}

fn database(home: &Path) -> Connection {
    Connection::open(home.join("access.db")).unwrap()
}

/// Returns each session's menu, usage and detail as they are stored, with the blobs in hex.
fn stored(log: &Log) -> Vec<Vec<Value>> {
    let query = "SELECT text, usage, detail FROM summary JOIN detail USING (session)
                 JOIN document ON document.id = menu ORDER BY session";
    log.views().query(query).unwrap().rows
}

/// Returns answers that between them depend on every part of a summary.
fn answers(log: &Log) -> Value {
    let facts = log.summaries().all_facts(&Filter::default()).unwrap();
    let settings = Settings::default();
    json!({
        "uses": uses(&facts, None, &[By::Version, By::Set], &settings),
        "suggestions": suggest(&facts, &[], &[], &settings, Time::now()),
        "gaps": gaps(&facts, &Default::default(), None, &settings, Time::now()),
    })
}

fn some_sessions() -> impl Iterator<Item = Story> {
    team().into_iter().skip(1).step_by(10).chain([busy_session()])
}

#[test]
fn each_version_of_the_summary_keeps_its_encoding() {
    let home = tempdir().unwrap();
    let row = stored(&enter(home.path(), [busy_session()])).remove(0);
    let usage = hex::decode(row[1].as_str().unwrap()).unwrap();
    let version = usize::from(*usage.last().unwrap());
    assert_eq!(version, ENCODINGS.len(), "add this version's encoding: {row:?}");
    let Encoding { menu, usage, detail } = ENCODINGS[version - 1];
    assert_eq!(row, [menu, usage, detail], "the encoding has changed, so raise its version");
}

/// Ways in which summaries can be stale.
const SPOILERS: [&str; 9] = [
    // As the first release wrote them, with no version.
    "UPDATE summary SET usage = substr(usage, 1, length(usage) - 4);
     UPDATE detail SET detail = substr(detail, 1, length(detail) - 4)",
    // Another version, which would decode as a session that used nothing.
    "UPDATE summary SET usage = x'00766572ff'",
    "UPDATE detail SET detail = x'000000766572ff'",
    "UPDATE summary SET usage = substr(usage, -4) WHERE session % 2",
    "UPDATE summary SET usage = 7",
    "UPDATE summary SET menu = -1",
    "UPDATE summary SET menu = (SELECT rules FROM session WHERE id = session)",
    "DELETE FROM summary",
    "DELETE FROM detail",
];

/// Checks that each kind of staleness changes no answer, and that the query mends it.
fn assert_rebuilt(home: &Path, log: &Log, expected: &Value) {
    let whole = stored(log);
    for spoiler in SPOILERS {
        database(home).execute_batch(spoiler).unwrap();
        assert_ne!(stored(log), whole, "{spoiler}");
        assert_eq!(answers(log), *expected, "{spoiler}");
        assert_eq!(stored(log), whole, "{spoiler}");
    }
}

#[test]
fn a_stale_summary_is_rebuilt_also_once_its_session_is_pruned() {
    let home = tempdir().unwrap();
    let log = enter(home.path(), some_sessions());
    let expected = answers(&log);
    assert_ne!(expected["suggestions"], json!([]));
    assert_ne!(expected["gaps"], json!([]));
    assert!(log.retention().prune(Time::now().days_before(20), false).unwrap().sessions > 0);
    assert_rebuilt(home.path(), &log, &expected);
}

#[test]
fn the_stale_summary_of_a_collected_session_is_rebuilt() {
    let sender = tempdir().unwrap();
    let sent = enter(sender.path(), some_sessions());
    let home = tempdir().unwrap();
    let log = Log::open(home.path()).unwrap();
    crate::ship(&sent, &log);
    assert_eq!(answers(&log)["uses"], answers(&sent)["uses"]);
    assert_rebuilt(home.path(), &log, &answers(&log));
}

#[test]
fn a_log_that_cannot_be_written_answers_from_summaries_rebuilt_in_memory() {
    let home = tempdir().unwrap();
    let log = enter(home.path(), some_sessions());
    let expected = answers(&log);
    let writer = database(home.path());
    writer.execute_batch("UPDATE summary SET usage = x'' WHERE session % 2").unwrap();
    let stale = stored(&log);
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(answers(&log), expected);
    assert_eq!(stored(&log), stale);
}

#[test]
fn a_session_that_has_not_been_drained_is_not_counted() {
    let home = tempdir().unwrap();
    let mut log = Log::open(home.path()).unwrap();
    log.journals().register(&crate::start(1)).unwrap();
    assert_eq!(log.summaries().facts(&Filter::default()).unwrap().sessions(), 0);
}
