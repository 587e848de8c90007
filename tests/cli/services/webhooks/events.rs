//! Which events are sent, and which are not.

use serde_json::{Value, json};

use super::{Receiver, SECRET, configure, status};
use crate::support::Scratch;
use crate::support::fleet::ON;
use crate::support::history::{Story, enter, offer};

const DELIVER: &str = "lockmount webhooks deliver";

#[test]
fn a_yank_arrives_by_itself_and_no_history_is_replayed() {
    let s = Scratch::with(&["deploy"]);
    s.sh("lockmount add skills; lockmount hold deploy; lockmount allow deploy --reason read").ok();
    assert!(!s.root.join("home/store/webhooks").exists());

    let receiver = Receiver::new();
    configure(&s, &[receiver.entry("ops", "")]);
    s.sh("LOCKMOUNT_HOST=ci lockmount yank deploy --reason 'it drops tables'").ok();
    receiver.wait_for(1);
    s.sh(DELIVER).ok();
    assert_eq!(receiver.events(), ["version.yanked deploy"]);

    let decisions = s.json("lockmount decisions --json");
    let yank = decisions.as_array().unwrap().last().unwrap();
    let expected = json!({
        "type": "skills.version.yanked",
        "timestamp": yank["time"],
        "data": {
            "name": "deploy",
            "label": "r1",
            "origin": s.json("lockmount list --json")[0]["origin"],
            "digest": yank["digest"],
            "actor": yank["actor"],
            "reason": "it drops tables",
            "host": "ci",
            "decision": yank["id"],
            "state": "yanked",
        },
    });
    assert_eq!(receiver.requests()[0].payload, expected);
}

#[test]
fn a_version_is_created_when_it_is_added_and_not_when_a_session_stores_it() {
    let s = Scratch::with(&["deploy", "review"]);
    let receiver = Receiver::new();
    let revocations = Receiver::new();
    let only_revocations = "events: [skills.version.held, skills.version.bl*]";
    configure(&s, &[receiver.entry("all", ""), revocations.entry("few", only_revocations)]);
    s.sh(&format!(
        "mkdir -p user/.agents; cp -r skills user/.agents; echo own >> user/.agents/skills/review/SKILL.md
         lockmount run -- true; lockmount run --skills skills/deploy -- true; {DELIVER}"
    ))
    .ok();
    assert_eq!(receiver.events(), [""; 0]);

    s.sh(&format!(
        "lockmount add skills; lockmount add skills; lockmount block $PWD/skills/review; {DELIVER}"
    ))
    .ok();
    assert_eq!(
        receiver.events(),
        [
            "version.created deploy",
            "version.created review",
            "version.allowed review",
            "version.blocked review"
        ]
    );
    assert_eq!(revocations.events(), ["version.blocked review"]);
    assert!(!format!("{:?}", receiver.requests()).contains("About "), "a description was sent");
}

#[test]
fn an_import_is_decided_once() {
    let s = Scratch::with(&["deploy"]);
    let receiver = Receiver::new();
    configure(&s, &[receiver.entry("ops", "events: [skills.import.*, skills.version.created]")]);
    let state = s.json("lockmount import ./skills --json || true")[0]["state"].take();
    s.sh(&format!("lockmount import ./skills || true; {DELIVER}")).ok();
    assert_eq!(receiver.events(), ["version.created deploy", "import.decided deploy"]);
    assert!(state.is_string());
    assert_eq!(receiver.requests()[1].payload["data"]["state"], state);
}

#[test]
fn a_gap_and_a_suggestion_open_once_and_never_for_a_narrowed_look() {
    let s = Scratch::empty();
    s.write(
        "skills/deploy/SKILL.md",
        "---\nname: deploy\ndescription: Deploys.\n---\nRead [this](references/private-plan.md).\n",
    );
    s.sh("lockmount add skills").ok();
    let mut story = Story::new(0, 1.0, [offer("a")]);
    story.label("team", "web").ask_for("migrate");
    enter(&s.root.join("home"), [story]);
    let receiver = Receiver::new();
    configure(&s, &[receiver.entry("ops", "")]);

    s.sh("lockmount gaps --label team=web | grep migrate; lockmount suggestions --since 2d").ok();
    let after_narrow_looks = status(&s);
    assert_eq!([&after_narrow_looks["waiting"], &after_narrow_looks["delivered"]], [0, 0]);

    s.sh("lockmount gaps").ok();
    receiver.wait_for(1);
    s.sh(&format!("{DELIVER}; lockmount gaps; lockmount suggestions; {DELIVER}")).ok();
    assert_eq!(receiver.events(), ["gap.opened migrate", "suggestion.opened deploy"]);
    assert!(!format!("{:?}", receiver.requests()).contains("private-plan"));
}

#[test]
fn a_refresh_is_announced_with_its_changes() {
    let s = Scratch::with(&["deploy"]);
    let receiver = Receiver::new();
    configure(&s, &[receiver.entry("ops", "")]);
    s.meanwhile(
        "--skills skills",
        "pause",
        &format!(
            "echo more >> skills/deploy/SKILL.md; lockmount refresh s --json > swaps
             fails_with 1 lockmount refresh other; {DELIVER}"
        ),
    )
    .ok();
    assert_eq!(receiver.events(), ["lock.refreshed s"]);
    let data = &receiver.requests()[0].payload["data"];
    assert_eq!(data["confirmed"], true);
    assert_eq!(data["changes"], s.json("cat swaps"));
    assert_eq!(data["changes"].as_array().map(Vec::len), Some(2));
    assert_eq!(status(&s)["waiting"], 0);
}

#[test]
fn a_refresh_that_is_killed_leaves_an_unconfirmed_event() {
    let s = Scratch::with(&["deploy"]);
    let receiver = Receiver::new();
    configure(&s, &[receiver.entry("ops", "")]);
    let cx = lockmount::home::Context {
        home: lockmount::home::Home::open(Some(s.root.join("home"))).unwrap(),
        actor: lockmount::home::Actor::named("ada"),
        notices: lockmount::notice::Notices::collecting().0,
    };
    // A refresh that never reaches its `end` is what a kill leaves.
    let _ = lockmount::ops::webhooks::Refreshing::begin(&cx, &"s".parse().unwrap());
    let left = &status(&s)["messages"][0];
    assert_eq!(left["payload"]["data"]["confirmed"], false);
    assert_eq!(left["payload"]["data"]["changes"], Value::Null);
    assert!(left["next_attempt"].as_str() > left["queued"].as_str());
}

#[test]
fn the_home_that_decides_announces_and_a_host_only_if_it_asks_to() {
    let s = Scratch::with(&["deploy"]);
    s.fleet(&format!("file://{}/bucket", s.root.display()), &["ci"], &["host"]);
    s.sh(&format!("{ON}; mkdir bucket; on ci add skills; on ci push")).ok();
    let [publisher, own, pulled] = [(); 3].map(|()| Receiver::new());
    s.write("secret", SECRET);
    s.write("ci.more", format!("webhooks:\n{}", publisher.entry("ops", "")));
    let entries = own.entry("own", "") + &pulled.entry("pulled", "pulled: true");
    s.write("host.more", format!("webhooks:\n{entries}"));
    s.sh(&format!(
        "{ON}; cat ci.more >> ci/config.yaml; cat host.more >> host/config.yaml
         on host pull; on ci yank deploy; on host pull
         on ci webhooks deliver; on host webhooks deliver"
    ))
    .ok();
    assert_eq!(publisher.events(), ["version.yanked deploy"]);
    assert_eq!(own.events(), [""; 0]);
    assert_eq!(pulled.events(), ["version.yanked deploy"]);
    assert_eq!(pulled.requests()[0].id, publisher.requests()[0].id);
}
