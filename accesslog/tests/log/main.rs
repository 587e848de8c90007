//! Tests of journals, derivation, the log and analysis, without a mount.

mod conversations;
mod derive;
mod figures;
mod foreign;
mod friction;
mod guards;
#[path = "../../../tests/support/history.rs"]
pub mod history;
mod hooked;
mod journal;
mod lift;
mod lingering;
mod outcome_files;
mod promotion;
mod properties;
mod released;
mod reloads;
mod resumed;
mod roots;
mod router;
mod summary;
mod trace;

use lockmount_accesslog::{Access, Caller, DerivationRules, Hook, Log, Offer, Op, Start, Time};
use lockmount_skill::Digest;

/// Returns the start of a session with skills `s0`, `s1`… of three files each.
fn start(skills: usize) -> Start {
    let offer = |slot| Offer { folders: 3, files: 3, ..history::offer(&format!("s{slot}")) };
    Start {
        session: "test".parse().unwrap(),
        time: Time(0),
        harness: "generic".into(),
        lock: String::new(),
        lock_digest: Digest::of(b""),
        labels: Default::default(),
        repository: None,
        checkout: None,
        arms: Vec::new(),
        routing: None,
        confined: true,
        hook: Hook::Off,
        rules: DerivationRules::default(),
        offers: (0..skills).map(offer).collect(),
    }
}

/// Parses an access from `MS PROGRAM:PID[<PARENT…] VERB TARGET`, where a target is `/` or
/// `SLOT/PATH`.
fn access(line: &str) -> Access {
    let [ms, who, verb, target] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("bad access: {line}")
    };
    let caller = who.split_once(':').map(|(program, pids)| {
        let mut pids = pids.split('<').map(|pid| pid.parse().unwrap());
        Caller { program: program.into(), pid: pids.next().unwrap(), parents: pids.collect() }
    });
    let (slot, path) = target.split_once('/').unwrap_or((target, ""));
    let base = Access {
        time: Time(ms.parse::<i64>().unwrap() * 1000),
        slot: slot.parse().ok(),
        path: (!path.is_empty()).then(|| path.into()),
        caller,
        ..Access::default()
    };
    let read = Access { bytes_read: Some(9), read_to_end: Some(true), ..base.clone() };
    match verb {
        "list" => Access { op: Op::List, ..base },
        "miss" => Access { op: Op::Miss, name: Some(target.into()), ..base },
        "exit" => Access { op: Op::Exit, exit_code: target.parse().ok(), ..base },
        "read" => read,
        "peek" => Access { read_to_end: Some(false), ..read },
        "open" => Access { bytes_read: Some(0), read_to_end: Some(false), ..base },
        run => Access { run: Some(serde_json::from_value(run.into()).unwrap()), ..read },
    }
}

/// Ships every finished session of `from`, and collects it into `to`.
fn ship(from: &Log, to: &Log) {
    let outbox = from.outbox();
    while outbox.pack("bucket", "other-host").unwrap() > 0 {
        let parcel = outbox.next_parcel("bucket").unwrap().unwrap();
        let files = parcel.files;
        to.inbox("bucket").enter(&parcel.batch, files, None, &Default::default()).unwrap();
        outbox.mark_delivered(&parcel.batch).unwrap();
    }
}
