//! The version of a load, when the harness reads an edited skill again at about the same time.

use lockmount_accesslog::{Journal, Log, Offer, Record, Start, Time, derive};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::history::offer;
use crate::trace::{discovering, steps};

/// Returns a session in which `a@r2` takes the place of `a@r1`.
fn edited() -> Start {
    let mut start = discovering(0);
    start.rules.hook_sees_loads = true;
    start.rules.reload_ms = 1000;
    start.offers = vec![offer("a@r1"), Offer { since: Some(Time(1_000_000)), ..offer("a@r2") }];
    start
}

/// Returns a trace in which a load begins at 8 s and is reported at 10 s, and the harness reads the
/// new version at `reread_ms`.
fn trace(reread_ms: u32) -> Vec<lockmount_accesslog::Access> {
    let mut accesses = steps(&format!(
        "0 claude:1 list /; 1 claude:1 read 0/SKILL.md; \
         {reread_ms} claude:1 list /; {reread_ms} claude:1 read 1/SKILL.md; \
         8000 hook:2<1 loading@7 /; 10000 hook:3<1 load@7 1/"
    ));
    accesses.sort_by_key(|access| access.time);
    accesses
}

#[test]
fn a_load_names_its_version_only_if_no_reload_came_near_it() {
    for (reread_ms, slot) in [(5000, Some(1)), (7500, None), (9900, None), (10_100, Some(0))] {
        let derived = derive(&edited(), &trace(reread_ms), None);
        let load = derived.events.iter().find(|event| event.trigger.is_some()).unwrap();
        assert_eq!(load.slot.filter(|_| !load.is_version_unknown), slot, "{reread_ms}");
        assert_eq!(derived.loads_observed, [slot.is_some(); 2], "{reread_ms}");
    }
}

#[test]
fn a_load_of_an_unknown_version_shows_none_and_counts_for_the_revocation_of_either() {
    let (home, start) = (tempdir().unwrap(), edited());
    let mut journal = Journal::begin(home.path(), &start).unwrap();
    for access in trace(9900) {
        assert!(journal.append(&Record::Access(access)));
    }
    let mut log = Log::open(home.path()).unwrap();
    for offer in &start.offers {
        assert!(log.journals().has_loaded(&start.session, offer.digest).unwrap());
    }
    drop(journal);
    log.journals().drain(&start.session).unwrap();

    let collector = tempdir().unwrap();
    let collected = Log::open(collector.path()).unwrap();
    crate::ship(&log, &collected);
    for log in [log, collected] {
        let query = "SELECT skill, label, digest, in_lock FROM events WHERE event = 'skill_loaded'";
        let rows = log.views().query(query).unwrap().rows;
        assert_eq!(json!(rows), json!([["a", Value::Null, Value::Null, 1]]));
        for offer in &start.offers {
            assert_eq!(log.history().loaders(offer.digest).unwrap().len(), 1);
        }
    }
}
