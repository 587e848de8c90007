//! Retries, outages, kills and the outbox's bound.

use std::collections::HashSet;
use std::net::TcpListener;

use lockmount_skill::{Routes, State};
use lockmount_store::Store;
use lockmount_store::outbox::{Duty, Message, Outbox};

use super::{Receiver, configure, entry, status};
use crate::assert_has;
use crate::support::Scratch;
use crate::support::wait::wait_until;

/// Returns a home with the skill `deploy`, which was added before any endpoint was configured.
fn with_deploy() -> Scratch {
    let s = Scratch::with(&["deploy"]);
    s.sh("lockmount add skills").ok();
    s
}

/// Yanks every version as a command would that is killed straight after its commit.
fn yank_and_die(s: &Scratch) {
    let store = Store::open(&s.root.join("home"), Vec::new()).unwrap();
    for version in store.versions().unwrap() {
        store.decide(&version.digest, State::Yanked, &Routes::new(), "ada", "").unwrap();
    }
}

#[test]
fn a_hanging_endpoint_holds_up_neither_a_yank_nor_another_endpoint() {
    let s = with_deploy();
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    let hanging_url = format!("http://{}", hanging.local_addr().unwrap());
    let receiver = Receiver::new();
    configure(&s, &[entry("a-hanging", &hanging_url, ""), receiver.entry("b-live", "")]);
    // `cat` ends only once nobody has the pipe, whether as a standard stream or as descriptor 3.
    s.sh("lockmount yank deploy 2>&1 3>&1 | cat").ok();
    receiver.wait_for(1);
    let _connection = hanging.accept().unwrap();
    // All that has happened while the first attempt has neither succeeded nor timed out.
    assert_eq!(status(&s)["messages"][0]["attempts"], 0);
}

#[test]
fn a_failure_is_retried_by_itself_with_the_same_id() {
    let s = with_deploy();
    let receiver = Receiver::answering("500 Oops");
    configure(&s, &[receiver.entry("ops", "")]);
    s.sh("lockmount yank deploy").ok();
    receiver.wait_for(1);
    receiver.answer("204 No Content");
    receiver.wait_for(2);
    let [first, second] = &receiver.requests()[..] else { panic!("{:?}", receiver.events()) };
    assert_eq!((&first.id, &first.payload), (&second.id, &second.payload));
    wait_until("it is out of the outbox", || status(&s)["delivered"] == 1);
}

#[test]
fn an_event_survives_the_death_of_its_command_and_of_its_sender() {
    let s = with_deploy();
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    configure(&s, &[entry("ops", &format!("http://{}", hanging.local_addr().unwrap()), "")]);
    s.sh("lockmount list").ok();
    yank_and_die(&s);
    let mut sender = s.command(&["lockmount", "webhooks", "deliver"]).spawn().unwrap();
    let _connection = hanging.accept().unwrap();
    sender.kill().unwrap();
    sender.wait().unwrap();

    let receiver = Receiver::new();
    configure(&s, &[receiver.entry("ops", "")]);
    s.sh("lockmount list").ok();
    receiver.wait_for(1);
    assert_eq!(receiver.events(), ["version.yanked deploy"]);
}

#[test]
fn rival_senders_send_each_message_once() {
    let names: Vec<_> = (0..15).map(|number| format!("skill-{number}")).collect();
    let s = Scratch::with(&Vec::from_iter(names.iter().map(String::as_str)));
    let receiver = Receiver::new();
    configure(&s, &[receiver.entry("ops", "events: [skills.version.*]")]);
    s.sh("lockmount add skills
          lockmount webhooks deliver & first=$!; lockmount webhooks deliver; wait_for $first")
        .ok();
    let ids: HashSet<_> = receiver.requests().into_iter().map(|request| request.id).collect();
    assert_eq!((receiver.requests().len(), ids.len()), (30, 30));
}

#[test]
fn a_pause_a_redirect_and_gone_are_each_obeyed() {
    let s = with_deploy();
    let receiver = Receiver::answering("429 Too Many Requests\nretry-after: 3600");
    configure(&s, &[receiver.entry("ops", "")]);
    s.sh("lockmount hold deploy").ok();
    wait_until("the attempt is recorded", || status(&s)["state"] == "failing");
    s.sh("lockmount yank deploy; lockmount webhooks deliver --due").ok();
    assert_eq!(receiver.events(), ["version.held deploy"]);

    receiver.answer("410 Gone");
    s.sh("fails_with 1 lockmount webhooks deliver; fails_with 1 lockmount webhooks deliver").ok();
    assert_eq!(receiver.requests().len(), 2);
    assert_has!(s.sh("lockmount doctor").out, "`ops` has answered 410 Gone");

    receiver.answer("307 Temporary Redirect\nlocation: /elsewhere");
    assert_has!(s.sh("lockmount webhooks test").err, "redirects are not followed");
    receiver.answer("200 OK");
    s.sh("lockmount webhooks deliver --failed").ok();
    assert_eq!(receiver.events()[3..], ["version.held deploy", "version.yanked deploy"]);
    assert!(receiver.requests().iter().all(|request| request.path == "/hook"));
    assert_eq!(status(&s)["state"], "ok");
}

#[test]
fn a_full_outbox_leaves_events_in_the_registry_until_it_has_room() {
    let s = with_deploy();
    let receiver = Receiver::new();
    configure(&s, &[receiver.entry("ops", "")]);
    s.sh("lockmount list").ok();
    let outbox = Outbox::open(&s.root.join("home")).unwrap();
    let _waiting = outbox.take("ops", Duty::Waiting).unwrap();
    let fill = |id: u32| {
        let message = Message { id: id.to_string(), kind: "filler".into(), body: "{}".into() };
        outbox.queue("ops").push(&message, 0, lockmount_skill::clock::LATEST)
    };
    outbox.write(|| (0..10_000).try_for_each(fill)).unwrap();

    s.sh("lockmount yank deploy").ok();
    assert_has!(s.sh("lockmount doctor").out, "`ops` has 10000 waiting messages");
    s.sh("lockmount webhooks discard ops --all").ok();
    receiver.wait_for(1);
    assert_eq!(receiver.events(), ["version.yanked deploy"]);
}

#[test]
fn a_registry_from_a_backup_hides_no_new_decision() {
    let s = with_deploy();
    let receiver = Receiver::new();
    s.sh("cp home/store/registry.db backup.db").ok();
    configure(&s, &[receiver.entry("ops", "")]);
    yank_and_die(&s);
    s.sh("lockmount list; cp backup.db home/store/registry.db; lockmount hold deploy").ok();
    receiver.wait_for(1);
    assert_eq!(receiver.events(), ["version.held deploy"]);
}

#[test]
fn a_removed_endpoint_keeps_its_messages_until_they_are_discarded() {
    let s = with_deploy();
    let receiver = Receiver::answering("410 Gone");
    configure(&s, &[receiver.entry("ops", "")]);
    s.sh("lockmount yank deploy; fails_with 1 lockmount webhooks deliver").ok();
    s.write("home/config.yaml", "");
    assert_has!(s.sh("lockmount webhooks status").err, "is not in config.yaml, and has 1 message");
    s.sh("lockmount webhooks discard ops; prints '[]' lockmount webhooks status --json").ok();
}
