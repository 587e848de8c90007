//! Random sessions, and random damage to their journals.

use std::fs::File;
use std::io::Write;

use lockmount_accesslog::{
    Access, End, Hook, Journal, Log, Op, Record, Signal, SignalKind, Start, Time,
};
use proptest::prelude::*;
use proptest::{collection, sample};

use crate::{access, start};

fn session() -> impl Strategy<Value = Vec<Access>> {
    let who = sample::select(&["node:1", "bash:2<1", "cat:3<2<1", "grep:4<2<1", "?"][..]);
    let what = sample::select(
        &[
            "list /",
            "list 0/",
            "read 0/SKILL.md",
            "read 1/SKILL.md",
            "peek 1/SKILL.md",
            "read 0/é \"x",
            "open 1/a",
            "exec 0/x",
            "interpreter 0/x",
            "exit 3",
            "miss gone",
            "read 7/SKILL.md",
            "turn",
            "idle",
            "load",
        ][..],
    );
    collection::vec((sample::select(&[0, 5, 400, 20_000][..]), who, what), 0..25).prop_map(
        |steps| {
            let mut ms = 0;
            let step = |((pause, who, what), id): ((i64, &str, &str), u64)| {
                ms += pause;
                let made = match serde_json::from_value::<SignalKind>(what.into()) {
                    Ok(kind) => Access {
                        op: Op::Signal,
                        signal: Some(Signal::from(kind)),
                        ..access(&format!("{ms} {who} list 0/"))
                    },
                    Err(_) => access(&format!("{ms} {who} {}", what.replace(" \"", "\""))),
                };
                Access { handle: Some(id), ..made }
            };
            steps.into_iter().zip(1..).map(step).collect()
        },
    )
}

/// The events, if the journal is drained after each access that `drains` marks.
fn events(accesses: &[Access], drains: &[bool], is_doubled: bool) -> String {
    let home = tempfile::tempdir().unwrap();
    let mut journal =
        Journal::begin(home.path(), &Start { hook: Hook::Silent, ..start(2) }).unwrap();
    let mut log = Log::open(home.path()).unwrap();
    for (access, is_drained) in accesses.iter().zip(drains) {
        (0..1 + usize::from(is_doubled))
            .for_each(|_| assert!(journal.append(&Record::Access(access.clone()))));
        assert!(!is_drained || log.catch_up().is_empty());
    }
    journal.close(&Record::End(End {
        time: Time(0),
        exit_code: None,
        dropped: 0,
        restarts: 0,
        abnormal: false,
    }));
    assert!(log.catch_up().is_empty());
    format!("{:?}", log.events(None).unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: ProptestConfig::default().cases / 4, ..ProptestConfig::default() })]

    #[test]
    fn events_are_the_same_however_the_journal_is_cut(accesses in session(), drains in collection::vec(any::<bool>(), 25)) {
        prop_assert_eq!(events(&accesses, &drains, true), events(&accesses, &[false; 25], false));
    }

    #[test]
    fn a_record_survives_its_line(accesses in session()) {
        for record in accesses.into_iter().map(Record::Access) {
            prop_assert_eq!(serde_json::from_str::<Record>(&serde_json::to_string(&record).unwrap()).unwrap(), record);
        }
    }

    #[test]
    fn damage_costs_only_its_own_lines(damage in collection::vec(any::<u8>(), 0..80)) {
        let home = tempfile::tempdir().unwrap();
        let mut journal = Journal::begin(home.path(), &start(1)).unwrap();
        let mut file = File::options().append(true).open(home.path().join("sessions/test.journal")).unwrap();
        file.write_all(&[&*damage, b"\n"].concat()).unwrap();
        journal.append(&Record::Access(access("1 cat:1 read 0/SKILL.md")));
        drop(journal);
        let mut log = Log::open(home.path()).unwrap();
        prop_assert!(log.catch_up().is_empty());
        prop_assert_eq!(log.events(None).unwrap().len(), 2);
    }
}
