//! Tool errors, interruptions, abandoned loads and models, from a hook's signals to advice.

use lockmount_accesslog::analysis::{By, Facts, Filter, Settings, gaps, suggest, uses};
use lockmount_accesslog::{Friction, Log, Outcome, Signal, SignalKind, Start, Time, derive};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::history::{Story, enter, offer};
use crate::trace::{discovering, steps};

/// Derives a first turn under a hook that sees all friction. Each step is `SECONDS KIND TARGET`.
fn assess(start: &Start, turn: &str) -> (Friction, Vec<Option<bool>>) {
    let trace = format!("0 sees_tool_errors /; 0 sees_interruptions /; 1 turn /; {turn}");
    let signal = |step: &str| {
        let [seconds, kind, target] = step.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("bad step: {step}")
        };
        format!("{seconds}000 hook:2<1 {kind}@7 {target}")
    };
    let signals: Vec<_> = trace.split(';').map(signal).collect();
    let derived = derive(start, &steps(&signals.join(";")), None);
    let loads = derived.events.iter().filter(|event| event.trigger.is_some());
    (derived.friction, loads.map(|load| load.abandoned).collect())
}

#[test]
fn a_load_is_abandoned_only_if_a_person_soon_stops_it_and_it_is_not_used_again() {
    for (turn, expected) in [
        ("2 load 0/; 9 interrupted /", &[true][..]),
        // Instructions that are simply followed, alone or with others, and even with errors.
        ("2 load 0/; 9 idle /", &[false]),
        ("2 load 0/; 3 load 1/; 4 read 1/guide.md; 5 tool_error /; 9 idle /", &[false, false]),
        ("2 load 0/; 63 interrupted /", &[false]),
        ("2 load 0/; 3 read 0/guide.md; 9 interrupted /", &[false]),
        ("2 load 0/; 9 interrupted /; 20 turn /; 21 read 0/guide.md", &[false]),
        ("2 load 0/; 3 idle /; 5 turn /; 9 interrupted /", &[false]),
        ("2 interrupted /; 5 load 0/; 9 idle /", &[false]),
        ("2 load 0/; 3 load 1/; 9 interrupted /", &[false, true]),
        ("2 load 0/; 9 interrupted /; 20 turn /; 21 load 1/; 30 idle /", &[true, false]),
    ] {
        let (friction, loads) = assess(&discovering(2), turn);
        assert_eq!(loads, Vec::from_iter(expected.iter().copied().map(Some)), "{turn}");
        let count = expected.iter().filter(|is_abandoned| **is_abandoned).count();
        assert_eq!(friction.abandoned_loads, Some(count as u32), "{turn}");
    }
}

#[test]
fn abandonment_is_unknown_where_use_could_go_unseen_and_a_persons_load_has_none() {
    let mut start = discovering(1);
    let (friction, loads) = assess(&start, "2 idle /; 5 load 0/; 6 turn /; 9 interrupted /");
    assert_eq!((friction.abandoned_loads, loads), (Some(0), vec![None]));
    start.offers[0].is_linked = true;
    let (friction, loads) = assess(&start, "2 load 0/; 9 interrupted /");
    assert_eq!((friction.abandoned_loads, loads), (None, vec![None]));
}

#[test]
fn a_call_and_a_turn_count_once_and_a_garbled_hook_counts_nothing() {
    // All the signals of a trace have one call.
    let twice = "2 tool_error /; 3 tool_error /; 4 interrupted /; 4 interrupted /";
    let (friction, _) = assess(&discovering(1), &format!("{twice}; 8 turn /; 9 interrupted /"));
    assert_eq!((friction.tool_errors, friction.interruptions), (Some(1), Some(2)));
    assert_eq!(assess(&discovering(1), &format!("{twice}; 5 garbled /")).0, Friction::default());
}

fn say(story: &mut Story, kind: SignalKind) -> &mut Story {
    story.signal(kind.into(), None, None)
}

/// Begins a session that is offered `a` and `b`, and whose hook sees all friction.
fn watched(number: usize, models: &[&str]) -> Story {
    let mut story = Story::new(number, 1.0, ["a", "b"].map(offer));
    for model in models {
        let model = Some((*model).to_owned().try_into().unwrap());
        story.signal(Signal { model, ..SignalKind::Model.into() }, None, None);
    }
    say(&mut story, SignalKind::SeesToolErrors);
    say(&mut story, SignalKind::SeesInterruptions);
    story
}

fn facts_of(log: &Log) -> Facts {
    log.summaries().all_facts(&Filter::default()).unwrap()
}

/// Returns some fields of each item of a list.
fn fields(list: &Value, names: &[&str]) -> Value {
    let of_item = |item: &Value| Value::from_iter(names.iter().map(|name| item[name].clone()));
    list.as_array().unwrap().iter().map(of_item).collect()
}

#[test]
fn counts_and_models_are_in_the_views_and_outlast_deriving_pruning_and_shipping() {
    let mut stopped = watched(0, &["large"]);
    say(&mut stopped, SignalKind::ToolError);
    say(&mut stopped, SignalKind::ToolError);
    say(stopped.load(0), SignalKind::Interrupted);
    let rules = stopped.start.rules.clone();
    // An agent has stopped its subagent, whose turn no person began.
    let mut switched = watched(1, &["small", "large", "small"]);
    switched.load(0).signal(Signal { call: Some(5), ..SignalKind::Interrupted.into() }, None, None);
    let mut unwatched = Story::new(2, 1.0, ["a", "b"].map(offer));
    unwatched.load(0).label("model", "labelled");
    let stories = [stopped, switched, unwatched, watched(3, &["a", "b", "c", "d"])];

    let assert_whole = |log: &Log| {
        let query = "SELECT model, tool_errors, interruptions, abandoned_loads,
                         (SELECT max(abandoned) FROM events e WHERE e.session = s.session)
                     FROM sessions s ORDER BY session";
        let expected = json!([
            ["large", 2, 1, 1, 1],
            ["large+small", 0, 0, 0, 0],
            [null, null, null, null, null],
            ["several", 0, 0, 0, null],
        ]);
        assert_eq!(json!(log.views().query(query).unwrap().rows), expected);
        let rows = json!(uses(&facts_of(log), None, &[By::Model], &Settings::default()));
        let names = ["model", "abandoned", "tool_errors_per_session", "interruptions_per_session"];
        let expected = json!([
            ["labelled", null, null, null],
            ["large", 1, 2.0, 1.0],
            ["large+small", 0, 0.0, 0.0],
            ["several", null, null, null],
        ]);
        assert_eq!(fields(&rows, &names), expected);
    };
    let home = tempdir().unwrap();
    let mut log = enter(home.path(), stories);
    assert_whole(&log);
    assert!(!log.journals().derive_with(&"s0".parse().unwrap(), &rules).unwrap());
    assert_eq!(log.retention().prune(Time::now(), false).unwrap().sessions, 4);
    assert_whole(&log);
    let collector = tempdir().unwrap();
    let collected = Log::open(collector.path()).unwrap();
    crate::ship(&log, &collected);
    assert_whole(&collected);
}

#[test]
fn a_skill_that_is_often_abandoned_promises_too_much_and_is_not_to_be_preloaded() {
    let stories = (0..20).map(|number| {
        let mut story = watched(number, &[]);
        story.load(1).load(0);
        say(&mut story, if number < 8 { SignalKind::Interrupted } else { SignalKind::Idle });
        story
    });
    let home = tempdir().unwrap();
    let facts = facts_of(&enter(home.path(), stories));
    let mut all = suggest(&facts, &[], &[], &Settings::default(), Time::now());
    all.retain(|suggestion| suggestion.kind.to_string() != "merge");
    let expected = json!([["describe", "a"], ["change-form", "b"]]);
    assert_eq!(fields(&json!(all), &["kind", "subject"]), expected);
    assert!(all[0].evidence.starts_with("in 8 of the 20 sessions"), "{}", all[0].evidence);
    assert!(all[0].change.starts_with("its description promises too much"));
}

#[test]
fn gaps_look_at_the_counts_unasked_and_pass_over_one_bad_session() {
    let stories = (0..80).map(|number| {
        let squad = ["data", "web", "unlucky", "infra"][number / 20];
        let errors = match (squad, number % 20) {
            ("data", 0..15) => 12,
            ("unlucky", 0) => 190,
            _ => 0,
        };
        let mut story = watched(number, &[]);
        story.label("squad", squad);
        for _ in 0..errors {
            say(&mut story, SignalKind::ToolError);
        }
        story
    });
    let home = tempdir().unwrap();
    let log = enter(home.path(), stories);
    let mut settings = Settings::default();
    settings.thresholds.gap_factor = 1.5;
    let found = || gaps(&facts_of(&log), &Default::default(), None, &settings, Time::now());
    let [gap] = &found()[..] else { panic!("{:?}", found()) };
    assert_eq!(gap.subject, "squad=data");
    assert!(gap.evidence.contains("the mean tool_errors is 9.00, against 4.62"), "{gap:?}");

    // A key under which people record something is theirs, and no count is mixed into it.
    let own = Outcome::parse(&"s79".parse().unwrap(), "tool_errors", "1").unwrap();
    log.outcomes().record(&[own]).unwrap();
    assert!(found().is_empty());
}
