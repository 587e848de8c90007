//! What an estimate rests on, and which outcomes are taken.

use serde_json::json;

use crate::assert_has;
use crate::support::Scratch;
use crate::support::history::{Story, enter, offer};

#[test]
fn an_effect_is_of_one_version_and_counts_only_the_sessions_that_it_used() {
    let s = Scratch::empty();
    let story = |at: usize| {
        let (skill, share, is_treated) = match at {
            0..40 => (offer("a@r1"), 50.0, at.is_multiple_of(2)),
            40..50 => (offer("a@r1"), 100.0, true),
            _ => (offer("a@r2"), 50.0, at.is_multiple_of(2)),
        };
        let mut story = Story::new(at, 1.0, is_treated.then(|| skill.clone()));
        let cost = 0.002 + 0.002 * f64::from(is_treated) + (at % 5) as f64 / 1e4;
        story.arm("t", &skill, share, is_treated).outcome("cost", cost);
        story
    };
    enter(&s.root.join("home"), (0..56).map(story));
    let effects = |skill: &str| {
        let all = s.json(&format!("lockmount lift {skill} --outcome cost --json"));
        let each = all.as_array().unwrap()[1..].iter();
        json!(Vec::from_iter(each.map(|it| [
            &it["usual_version"],
            &it["with"]["sessions"],
            &it["left_out"]
        ])))
    };
    assert_eq!(effects("a"), json!([["r1", 20, 10], ["r2", 3, 0]]));
    assert_eq!(effects("a@r2"), json!([["r2", 3, 0]]));
    assert_has!(
        s.sh("lockmount lift a@r1 --outcome cost").ok(),
        "+0.0020 (95% at any time: +0.0012 to +0.0024)",
        "left out: 10 sessions"
    );
    assert_has!(
        s.sh("lockmount lift a@r1 --baseline r1 --outcome cost").ok(),
        "no sessions to compare"
    );
    assert_has!(s.sh("lockmount sessions s1").ok(), "control", "0.0021");
}

#[test]
fn an_outcome_that_could_be_misread_is_refused() {
    let s = Scratch::empty();
    enter(&s.root.join("home"), (0..2).map(|at| Story::new(at, 1.0, [offer("a")])));
    let from = |rows: &str| {
        s.sh(&format!("printf 'session;n;note\\n{rows}' | lockmount outcome --only n --from -"))
    };
    assert_has!(from("s0;12.500\\ns1;800").err, "could be thousands");
    for (rows, values) in
        [("s0;0,125\\ns1;2,375", ["0.125", "2.375"]), ("s0;1.125;12,13\\ns1;1.5", ["1.125", "1.5"])]
    {
        from(rows).ok();
        assert_eq!(s.rows("SELECT value FROM outcomes ORDER BY session"), values);
    }
    assert_has!(
        s.sh("lockmount outcome s0 merged=true; lockmount outcome s1 merged=7").err,
        "nothing was recorded"
    );
    s.sh("lockmount outcome s0 merged=N/A").ok();
    assert_eq!(s.rows("SELECT session FROM outcomes WHERE key = 'merged'"), ["s0"]);
}
