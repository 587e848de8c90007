//! Use, cost, outcomes, trials and exports.

use lockmount_accesslog::{Hook, Offer, Trigger};
use lockmount_skill::Activation;
use serde_json::{Value, json};

use crate::assert_has;
use crate::sets::stocked;
use crate::support::history::{Story, enter, offer, team};
use crate::support::kernel;
use crate::support::{Scratch, TESTS};

/// Some fields of each row.
#[track_caller]
fn picked(s: &Scratch, command: &str, fields: &str) -> Value {
    let row = |row: &Value| {
        Value::from_iter(
            fields.split(' ').map(|field| row.pointer(&format!("/{field}")).expect(field).clone()),
        )
    };
    s.json(&format!("lockmount {command} --json")).as_array().unwrap().iter().map(row).collect()
}

/// Seven sessions with one skill, each of another sort.
fn week() -> Scratch {
    let s = Scratch::empty();
    let mode = |activation| Offer { activation, ..offer("a") };
    let scoped = || Offer { in_scope: true, set: Some("team".into()), ..offer("a") };
    let offers = [
        scoped(),
        scoped(),
        offer("a@r2"),
        offer("a"),
        mode(Activation::Manual),
        mode(Activation::Preload),
        scoped(),
    ];
    let mut all = Vec::from_iter(
        offers.into_iter().enumerate().map(|(at, it)| Story::new(at, 7.0 - at as f64, [it])),
    );
    all[0].label("squad", "web").load(0).load_again(0).run(0, "x.sh", 3).run(0, "x.sh", 0);
    all[2].label("squad", "web").read(0, "early.md").load_by(0, Trigger::Person);
    all[4].load_by(0, Trigger::Person);
    (all[6].start.hook, all[6].start.harness) = (Hook::Off, "other".into());
    enter(&s.root.join("home"), all);
    s
}

#[test]
fn each_figure_leaves_out_what_it_must() {
    let s = week();
    s.write("home/config.yaml", "dollars_per_million_tokens: 1000\n");
    assert_eq!(
        picked(&s, "uses", "offered unobserved loaded choosable load_rate missed"),
        json!([[7, 1, 3, 4, 0.5, 1]])
    );
    assert_eq!(
        picked(&s, "uses", "by_trigger/model/load_rate by_trigger/person/loaded evidence/reported"),
        json!([[0.25, 2, 3]])
    );
    assert_eq!(
        picked(&s, "uses", "follow_through script_runs script_failures script_mean_ms"),
        json!([[1.0 / 3.0, 2, 1, 2000.0]])
    );
    assert_eq!(
        picked(&s, "uses", "session_tokens load_tokens tokens_per_load dollars"),
        json!([[1140, 3000, 1000.0, 4.14]])
    );
}

#[test]
fn uses_are_filtered_and_grouped() {
    let s = week();
    assert_eq!(
        picked(&s, "uses --by version", "label offered loaded"),
        json!([["r1", 6, 2], ["r2", 1, 1]])
    );
    assert_eq!(picked(&s, "uses --by squad", "squad offered"), json!([["web", 2], [null, 5]]));
    assert_eq!(
        picked(&s, "uses --by set,harness", "set harness load_rate"),
        json!([[null, "claude-code", 0.5], ["team", "claude-code", 0.5], ["team", "other", null]])
    );
    assert_eq!(picked(&s, "uses --by day --since 60h", "offered"), json!([[1], [1]]));
    assert_eq!(
        picked(&s, "uses --skill a@r1 --label squad=web --until 1d --since 2020-01-01", "offered"),
        json!([[1]])
    );
    assert_has!(s.sh("lockmount uses --by sqaud").err, "no", "label `sqaud`");
    assert_has!(s.sh("lockmount uses --skill b").err, "was offered `b`");
    assert_eq!(s.sh("lockmount uses --since soon").code, Some(2));
}

#[test]
fn a_skill_that_is_only_run_shows_as_used_and_its_failures_as_unknown() {
    let s = Scratch::empty();
    let story = |number| {
        let mut story = Story::new(number, 1.0, [offer("idle"), offer("tool")]);
        story.run_without_code(1, "x.sh");
        story
    };
    enter(&s.root.join("home"), (0..31).map(story));
    assert_eq!(
        picked(&s, "uses", "skill loaded used use_rate script_failures"),
        json!([["idle", 0, 0, 0.0, 0], ["tool", 0, 31, 1.0, null]])
    );
    assert_eq!(picked(&s, "uses --never-loaded", "skill"), json!([["idle"]]));
    crate::assert_has!(s.sh("lockmount uses").ok(), " USED ", " unknown ");
    crate::assert_has!(
        s.sh("lockmount report -o report.html; cat report.html").ok(),
        "2 skills, 1 of them seen in use",
        "<b>idle was never used.</b>"
    );
}

#[test]
fn uses_at_a_collector_are_grouped_by_host() {
    let s = Scratch::empty();
    for (host, sessions) in [("east", 1), ("west", 2)] {
        enter(
            &s.root.join(host),
            (0..sessions).map(|number| Story::new(number, 1.0, [offer("a")])),
        );
        s.write(&format!("{host}/config.yaml"), format!("host: {host}\n"));
        s.sh(&format!("lockmount --home {host} ship file://$PWD/bucket")).ok();
    }
    enter(&s.root.join("home"), [Story::new(9, 1.0, [offer("a")])]);
    s.sh("lockmount collect file://$PWD/bucket").ok();
    assert_eq!(
        picked(&s, "uses --by host", "host offered"),
        json!([["east", 1], ["west", 2], [null, 1]])
    );
}

#[test]
fn never_loaded_needs_thirty_observed_sessions_and_no_load_of_any_version() {
    let s = Scratch::empty();
    let story = |at: usize| {
        let blind = Offer { contested: true, ..offer("blind") };
        Story::new(
            at,
            at as f64 * 0.9,
            [offer("idle"), offer("once@r2"), blind]
                .into_iter()
                .chain((at > 0).then(|| offer("young"))),
        )
    };
    let mut old = Story::new(99, 200.0, [offer("once")]);
    old.load(0);
    enter(&s.root.join("home"), (0..30).map(story).chain([old]));
    assert_eq!(picked(&s, "uses --never-loaded", "skill"), json!([["idle"]]));
}

#[test]
fn show_sets_versions_side_by_side_and_a_session_has_a_timeline() {
    let s = stocked();
    s.sh("lockmount run --require a@r1 -- true; lockmount run --session s --skills skills -- sh -c 'cd $LOCKMOUNT_SKILLS/a; cat SKILL.md; scripts/run.sh 3 || :'").ok();
    let words = |command| Vec::from_iter(s.sh(command).ok().split_whitespace()).join(" ");
    assert_has!(words("lockmount show a"), "use r2 r1 offered 1 1 unobserved 0 0 loaded 1 0");
    assert_has!(
        words("lockmount sessions s"),
        "0.0 s started a, b",
        "s loaded a r2",
        &format!("s script run a r2 scripts/run.sh, {}", kernel::exit_text(3)),
        "s ended exit 0"
    );
}

#[test]
fn events_are_followed_as_they_come() {
    let s = Scratch::with(&["a"]);
    let ran = s.meanwhile(
        "--skills skills",
        "cat $S/a/references/guide.md > /dev/null; pause; fails_with 4 $S/a/scripts/run.sh 4",
        "(lockmount events --follow --session s --json > seen; touch over) &
         wait_until grep -q file_read seen",
    );
    ran.ok();
    let seen = s.sh("wait_until test -e over; cat seen").ok();
    let event = |line| {
        serde_json::from_str::<Value>(line).map(|it| json!([it["event"], it["exit_code"]])).unwrap()
    };
    assert_eq!(
        Value::from_iter(seen.lines().map(event)),
        json!([
            ["skill_listed", null],
            ["skill_file_read", null],
            ["skill_script_run", kernel::exit_code(4)]
        ])
    );
}

const OUTCOMES: &str = "SELECT session, key, value FROM outcomes ORDER BY 1, 2";

#[test]
fn a_later_outcome_replaces_an_earlier_one() {
    let s = week();
    s.sh("lockmount outcome s0 merged=true fixes=2 gone=1; lockmount outcome s0 Merged=no gone=")
        .ok();
    assert_eq!(s.rows(OUTCOMES), ["s0 fixes 2.0", "s0 merged 0.0"]);
    for (words, cause) in [
        ("s9 a=1", "no session `s9`"),
        ("s0 a=soon", "not true, false"),
        ("s0 a=inf", "not true"),
        ("s0 duration=1", "another name"),
    ] {
        assert_has!(s.sh(&format!("lockmount outcome {words}")).err, cause);
    }
}

#[test]
fn outcomes_are_read_as_spreadsheets_save_them() {
    let s = week();
    for file in [
        "session,merged,cost\ns0,true,1.5\ns1,,-2\n",
        "\u{feff}Outcomes\r\n\r\nSession; Merged ;Cost;\r\ns0;TRUE;1,5;\r\n;;;\r\n s1 ;#N/A;−2;\r\n",
        "cost\tSession ID\tmerged\n\"1.50\"\ts0\tYes\n-2\ts1\n",
        "{\"session\": \"s0\", \"merged\": true, \"cost\": 1.5}\n\n{\"session\": \"s1\", \"merged\": null, \"cost\": \"-2\"}\n",
    ] {
        s.write("file", file);
        s.sh("lockmount outcome s0 merged= cost=; lockmount outcome s1 cost=; lockmount outcome --from - < file").ok();
        assert_eq!(s.rows(OUTCOMES), ["s0 cost 1.5", "s0 merged 1.0", "s1 cost -2.0"], "{file}");
    }
    for (file, cause) in [
        ("session,n\ns2,1\ns3,\"1,234\"\n", "file:3: n: `1,234` could be"),
        ("id,n\n", "no heading"),
    ] {
        s.write("file", file);
        assert_has!(s.sh("lockmount outcome --from file").err, cause);
        assert_eq!(s.rows(OUTCOMES).len(), 3);
    }
}

#[test]
fn a_trial_draws_by_the_session_and_records_its_controls() {
    let s = stocked();
    s.write("home/sets/default.yaml", "skills:\n  - {use: a@r1, trial: {id: new, share: 50, version: r2}}\n  - {use: b, trial: {id: at-all, share: 30}}\n");
    s.sh("for n in $(seq 40); do lockmount run -q --session s$n -- true; done").ok();
    let query = "SELECT trial, arm, label, count(*) > 5 FROM trials LEFT JOIN offers USING (session, origin) GROUP BY 1, 2, 3";
    assert_eq!(
        s.rows(query),
        ["at-all control 1", "at-all treated r1 1", "new control r1 1", "new treated r2 1"]
    );
    assert_eq!(
        picked(&s, "lift a --outcome duration --baseline r1", "method version"),
        json!([["version_association", null], ["offer_effect", "r2"]])
    );

    s.sh("lockmount lock -o saved; lockmount run --session saved --lock saved -- true; lockmount run --session needs --require b -- true; lockmount yank a@r2").ok();
    assert_has!(s.sh("lockmount run --session late -- true").err, "trial new is paused");
    assert_eq!(
        s.rows("SELECT session, trial FROM trials WHERE session NOT GLOB 's[0-9]*' ORDER BY 1"),
        ["late at-all", "needs new"]
    );
    assert_eq!(s.rows("SELECT skill, label FROM offers WHERE session = 'saved'"), ["a r1"]);
}

#[test]
fn lift_keeps_its_methods_apart_and_counts_missing_outcomes() {
    let s = Scratch::empty();
    enter(&s.root.join("home"), team());
    s.write("home/config.yaml", "outcomes: {merged: higher}\n");
    s.sh("lockmount outcome s1 merged=; lockmount outcome s2 rare=1").ok();
    let text = s.sh("lockmount lift retry-budget --outcome merged").ok();
    assert_has!(
        text,
        "association with loading",
        "offer effect, from trial retries-2",
        "): better",
        "1 more with no outcome"
    );
    let text = s.sh("lockmount lift sql-review --outcome merged").ok();
    assert!(text.contains("): worse") && !text.contains("effect"), "{text}");
    assert_has!(s.sh("lockmount lift sql-review --outcome rare").ok(), "too little data: about");
    assert_has!(s.sh("lockmount lift sql-review --outcome mergd").err, "did you mean `merged`?");
}

#[test]
fn no_exported_cell_is_a_formula() {
    let s = Scratch::empty();
    let mut story = Story::new(0, 1.0, [offer("a")]);
    story.read(0, "=1+1").read(0, " @x, \"y\"").outcome("n", -1);
    enter(&s.root.join("home"), [story]);
    assert_has!(s.sh("lockmount export --format csv").ok(), ",'=1+1,", ",\"' @x, \"\"y\"\"\",");
    assert_has!(s.sh("lockmount export --format csv --view outcomes").ok(), "s0,n,-1.0,");
    assert_eq!(s.json("lockmount export | sed -n 2p")["path"], "=1+1");
    assert_eq!(s.sh("lockmount export --since 1h").ok(), "");
}

#[test]
fn control_characters_stay_text_in_exports_and_in_the_report() {
    let s = Scratch::empty();
    let text = "a\u{1b}[2J\u{9b}\r\u{202e}z";
    let mut story = Story::new(0, 1.0, [Offer { label: text.into(), ..offer("a") }]);
    story.load(0).read(0, text);
    enter(&s.root.join("home"), [story]);

    for command in [
        "export --format csv",
        "export --format csv --view accesses",
        "export --format csv --view offers",
        "report -o page.html >&2; cat page.html",
    ] {
        let written = s.sh(&format!("lockmount {command}")).ok();
        assert_has!(written, r"a\u{1b}[2J\u{9b}\r\u{202e}z");
        assert!(!written.contains(['\u{1b}', '\u{9b}', '\r', '\u{202e}']), "{command}");
    }
    let line = "lockmount export --view offers";
    assert!(s.sh(line).ok().is_ascii());
    assert_eq!(s.json(line)["label"], text);
}

#[test]
fn the_manuals_queries_run_and_find_something() {
    let s = Scratch::empty();
    enter(&s.root.join("home"), team());
    let manual = std::fs::read_to_string(format!("{TESTS}/../docs/analytics.md")).unwrap();
    let queries = Vec::from_iter(
        manual
            .split("```sql\n")
            .skip(1)
            .flat_map(|block| block.split_once("```").unwrap().0.split("\n\n")),
    );
    assert_eq!(queries.len(), 12);
    for query in queries {
        s.write("query", query);
        assert_ne!(s.json("lockmount sql --json \"$(cat query)\""), json!([]), "{query}");
    }
}
