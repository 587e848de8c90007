//! What the report says, in homes where the truth is known.

use lockmount_accesslog::{Arm, GitOutcomes, Log, Offer, Outcome, RouterInput, RouterMode, Time};
use lockmount_skill::{Activation, Digest};
use lockmount_store::Store;
use lockmount_store::evaluated::{self, EvalResult};

use crate::assert_has;
use crate::support::Scratch;
use crate::support::history::{Story, enter, offer};

const HELP: &str = "Which skills help?";
const WASTE: &str = "Which cost tokens and do nothing?";
const COST: &str = "What do all skills cost?";
const ROLLOUTS: &str = "What is rolling out?";
const REVOKED: &str = "What was revoked?";

/// Writes a report, and returns its answer to `question`, with a line for each statement.
fn answer(s: &Scratch, options: &str, question: &str) -> String {
    let report = s.json(&format!("lockmount report -o report.html --json {options}"));
    let mut answers = report["summary"].as_array().unwrap().iter();
    let answer = answers.find(|answer| answer["question"] == question).unwrap();
    let mut lines = Vec::new();
    for statement in answer["statements"].as_array().unwrap() {
        let steps = statement["next_steps"].as_array().unwrap();
        let parts = [&statement["lead"], &statement["detail"]].into_iter().chain(steps);
        let parts = Vec::from_iter(parts.map(|part| part.as_str().unwrap()));
        lines.push(parts.join(" ").trim().to_owned());
    }
    lines.join("\n")
}

/// Writes a report, and returns the words of its page.
fn page(s: &Scratch, options: &str) -> String {
    let html = s.sh(&format!("lockmount report -o report.html {options}; cat report.html")).ok();
    let between_tags = html.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
    Vec::from_iter(between_tags.flat_map(str::split_whitespace)).join(" ")
}

fn home_of(stories: impl IntoIterator<Item = Story>, config: &str) -> Scratch {
    let s = Scratch::empty();
    enter(&s.root.join("home"), stories);
    s.write("home/config.yaml", config);
    s
}

fn store(s: &Scratch) -> Store {
    Store::open(&s.root.join("home"), Vec::new()).unwrap()
}

#[test]
fn with_no_evidence_it_says_so_and_what_to_do() {
    let s = Scratch::with(&["a"]);
    assert_has!(page(&s, ""), "No session with a skill is on record");
    s.inside("cat $S/a/SKILL.md").ok();
    assert_has!(page(&s, ""), "1 session, with 1 skill, 1 of them seen in use", "About a.");
    assert_has!(answer(&s, "", HELP), "Nothing shows yet", "`trial:`", "`lockmount outcome");
    assert_has!(answer(&s, "", COST), " tokens for 1 session.", "dollars_per_million_tokens");
    assert_eq!([answer(&s, "", ROLLOUTS), answer(&s, "", REVOKED)], ["Nothing.", "Nothing."]);
}

/// `good` raises the merge rate from 20% to 80%, and version 2 of `slow` doubles the minutes.
/// `lucky` does nothing, but only sessions that will be merged load it.
fn trials() -> impl Iterator<Item = Story> {
    (0..200_usize).map(|number| {
        let has_good = number % 2 == 0;
        let has_slow = number % 4 < 2;
        let slow = offer(if has_slow { "slow@2" } else { "slow@1" });
        let offers = [offer("lucky"), slow].into_iter().chain(has_good.then(|| offer("good")));
        let mut story = Story::new(number, 1.0, offers);
        story.arm("t", &offer("good"), 50.0, has_good).arm("u", &offer("slow@1"), 50.0, has_slow);
        story.start.arms[1] =
            Arm { digest: Some(offer("slow@2").digest), ..story.start.arms[1].clone() };
        let is_merged = has_good != (number % 5 == 0);
        if is_merged {
            story.load(0);
        }
        story.outcome("merged", is_merged);
        story.outcome("minutes", 10 + 10 * usize::from(has_slow) + number % 5);
        story
    })
}

#[test]
fn only_a_trial_is_worded_as_a_cause() {
    let s = home_of(trials(), "outcomes: {merged: higher, minutes: lower}");
    let help = answer(&s, "", HELP);
    assert_has!(
        help,
        "good helps. With it, the “merged” rate is 60 points higher: 80% against 20%.",
        "From a random trial of version r1 in 200 sessions.",
        "1 other skill had no trial or eval.",
        "slow 2 does worse than 1. With it, “minutes” is 10 higher: 22 against 12."
    );
    assert_eq!(help.lines().count(), 3, "{help}");
    let page = page(&s, "");
    assert_has!(page, "lucky differs, cause unknown", "makes 4 comparisons");
    assert!(!page.contains("lucky helps"));
    // It was never loaded, but its description does some good.
    assert!(!answer(&s, "", WASTE).contains("good"));
    assert_has!(answer(&s, "--outcome minutes", HELP), "No skill is shown to help yet.");
}

/// With `a`, 37 of 100 sessions are merged, against 63. That stands out alone, but not among the 200
/// other trials.
#[test]
fn a_loss_that_may_be_the_worst_luck_of_many_trials_is_not_called_harm() {
    let story = |number: usize| {
        let is_treated = number.is_multiple_of(2);
        let mut story = Story::new(number, 1.0, is_treated.then(|| offer("a")));
        story.arm("t", &offer("a"), 50.0, is_treated);
        story.arm(&format!("other-{number}"), &offer("b"), 50.0, false);
        let rate = if is_treated { 37 } else { 63 };
        story.outcome("merged", number / 2 * rate % 100 < rate);
        story
    };
    let s = home_of((0..200).map(story), "outcomes: {merged: higher}");
    assert_has!(
        s.sh("lockmount suggestions").ok(),
        "in trial t, offering it changed merged by -26"
    );
    let page = page(&s, "");
    assert_has!(page, "a no clear difference", "makes 201 comparisons");
    assert!(!page.contains("a does harm") && !page.contains("offering it changed"));
}

#[test]
fn nothing_helps_or_harms_until_it_is_known_which_way_is_better() {
    let s = home_of(
        trials().map(|mut story| {
            let points = 7 * usize::from(story.start.arms[0].is_treated)
                + story.start.session.to_string().len();
            story.outcome("points", points);
            story
        }),
        "",
    );
    let help = answer(&s, "--outcome points", HELP);
    assert_has!(help, "good makes a difference.", "Say which way is better");
    assert!(!help.contains("helps") && !help.contains("harm"), "{help}");
    let ran = s.sh("lockmount report -o report.html --outcome points");
    assert_has!(ran.err, "which way `points` is better is not known");
}

#[test]
fn a_skill_is_never_used_only_if_no_use_could_have_gone_unseen() {
    let story = |number: usize| {
        let linked = Offer { is_linked: true, ..offer("linked") };
        let free = Offer { activation: Activation::Manual, catalog_tokens: 0, ..offer("free") };
        let mut offers = vec![offer("tool"), offer("idle"), linked, free, offer("partly")];
        offers[4].is_linked = number == 0;
        offers.extend((number < 29).then(|| offer("new")));
        let mut story = Story::new(number, 1.0, offers);
        story.run_without_code(0, "x.sh");
        story
    };
    let s = home_of((0..50).map(story), "dollars_per_million_tokens: 1000");
    let waste = answer(&s, "", WASTE);
    let [unused, unsure] = waste.lines().collect::<Vec<_>>()[..] else { panic!("{waste}") };
    assert!(
        unused.starts_with("idle was never used. It still cost $1.00, which is 22% of"),
        "{waste}"
    );
    assert!(unsure.starts_with("No use of partly was seen."), "{waste}");
    assert_has!(page(&s, ""), "idle r1 never used", "50 100% unknown $1.00");
}

#[test]
fn no_conclusion_is_drawn_from_unobserved_sessions() {
    let s = Scratch::with(&["a"]);
    s.write("home/config.yaml", "thresholds: {never_loaded_sessions: 1}");
    s.sh("lockmount run --skills skills --harness claude-code --no-hooks -- true").ok();
    assert_has!(answer(&s, "", WASTE), "None is known to.");
    assert!(!page(&s, "").contains("seen in use"));
}

#[test]
fn sessions_are_broken_down_by_any_label_and_by_telling_ones_unasked() {
    let story = |number: usize| {
        let is_web = number < 10;
        let mut story = Story::new(number, 1.0, [offer("a")]);
        story.label("squad", if is_web { "web" } else { "data" }).outcome("merged", is_web);
        story.label("user", &format!("u{}", number / 5)).label("ticket", &number.to_string());
        if is_web {
            story.load(0);
        }
        story
    };
    let s = home_of((0..30).map(story), "dollars_per_million_tokens: 1000");
    let usual = page(&s, "");
    assert_has!(
        usual,
        "30 sessions by 6 people",
        "By squad",
        "data 4 people 20 0% $0.40 0% in 20 sessions web 2 people 10 100% $10.20 100% in 10 sessions"
    );
    assert!(["By ticket", "By user", "By harness"].iter().all(|title| !usual.contains(title)));
    assert_eq!(s.json("lockmount uses --json")[0]["dollars"], 10.6);
    assert_has!(answer(&s, "", COST), "About $10.60 for 30 sessions.", "counted once");

    let asked = page(&s, "--by user,harness --by host,model,repository");
    assert_has!(
        asked,
        "By user",
        "claude-code 6 people 30",
        "(no host)",
        "(no model)",
        "(no repository)"
    );
    let refusal = |by| s.sh(&format!("fails_with 1 lockmount report -o x --by {by} 2>&1")).ok();
    assert_has!(refusal("sqad"), "none of these sessions has a label `sqad`");
    assert_has!(refusal("skill"), "uses --by skill");
}

#[test]
fn work_that_goes_badly_is_found_by_the_outcome_that_skills_are_judged_by() {
    let story = |number: usize| {
        let (task, minutes) = if number < 20 { ("k8s", 90) } else { ("web", 10) };
        let mut story = Story::new(number, 1.0, [offer("a")]);
        story.label("task", task).outcome("minutes", minutes);
        story
    };
    let s = home_of((0..60).map(story), "outcomes: {minutes: lower}");
    for options in ["", "--outcome minutes"] {
        assert_has!(page(&s, options), "task=k8s work that goes badly");
    }
}

/// Records an eval of a skill against none, with this interval of the difference in the pass rate.
fn attest(s: &Scratch, skill: &str, interval: (f64, f64)) {
    let store = store(s);
    let mut versions = store.versions().unwrap().into_iter();
    let version = versions.find(|version| version.name.as_str() == skill).unwrap();
    let difference = (interval.0 + interval.1) / 2.0;
    let result = EvalResult {
        kind: "output".into(),
        agent: "codex".into(),
        verdict: "pass".into(),
        baseline: None,
        suite: Digest::of(b"cases"),
        cases: 8,
        runs: 48,
        errors: 0,
        pass_rate: Some(0.5 + difference),
        baseline_pass_rate: Some(0.5),
        difference: Some(difference),
        interval: Some(interval),
        time: "2026-01-31T12:00:00Z".into(),
    };
    evaluated::attest(&store, &version.digest, &version.name, &version.origin, &[result]).unwrap();
}

#[test]
fn a_used_skill_does_nothing_only_if_an_eval_rules_a_benefit_out() {
    let s = Scratch::with(&["futile", "unsure", "unvaried", "slight"]);
    s.inside("cat $S/*/SKILL.md").ok();
    attest(&s, "futile", (-0.04, 0.04));
    attest(&s, "unsure", (-0.2, 0.2));
    attest(&s, "unvaried", (0.0, 0.0));
    attest(&s, "slight", (0.03, 0.05));
    let waste = answer(&s, "", WASTE);
    assert_has!(waste, "futile brings no benefit that matters. It cost ", "8 test cases");
    assert_eq!(waste.lines().count(), 1, "{waste}");
}

/// Neither skill changes the minutes, but the trial of `unsure` is too small to show that.
#[test]
fn a_used_skill_does_nothing_only_if_a_trial_rules_a_benefit_out() {
    let story = |number: usize| {
        let is_treated = number.is_multiple_of(2);
        let offers = [offer("futile"), offer("unsure")];
        let mut story = Story::new(number, 1.0, offers.into_iter().filter(|_| is_treated));
        story.arm("t", &offer("futile"), 50.0, is_treated).outcome("minutes", 18 + number / 2 % 5);
        if number < 24 {
            story.arm("u", &offer("unsure"), 50.0, is_treated);
        }
        if is_treated {
            story.load(0).load(1);
        }
        story
    };
    let s =
        home_of((0..200).map(story), "outcomes: {minutes: lower}\ndollars_per_million_tokens: 10");
    let waste = answer(&s, "", WASTE);
    assert_has!(waste, "futile brings no benefit that matters. It cost $1.02.", "200 sessions");
    assert!(!waste.contains("unsure"), "{waste}");
    // That sessions are no shorter does not show that a skill is useless.
    assert_has!(answer(&s, "--outcome duration", WASTE), "None.");
    s.write("home/config.yaml", "outcomes: {minutes: lower}\nguards: {outcomes: {minutes: 0.01}}");
    assert_has!(answer(&s, "", WASTE), "None.");
}

/// Git has judged 60 sessions of 20 days ago, of which only those of `web` were merged. Of 12 fresh
/// ones it has found two merged, and a person has judged a third.
#[test]
fn values_from_git_count_only_once_they_have_settled() {
    let story = |number: usize| {
        let (squad, days_ago) = match number {
            0..20 => ("data", 20.0),
            20..60 => ("web", 20.0),
            60..71 => ("new", 1.0),
            _ => ("judged", 1.0),
        };
        let mut story = Story::new(number, days_ago, [offer("a")]);
        story.label("squad", squad);
        story
    };
    let s = home_of((0..72).map(story), "outcomes: {merged: higher}");
    let outcome = |number: usize, key, value: bool| {
        Outcome::parse(&format!("s{number}").parse().unwrap(), key, &value.to_string()).unwrap()
    };
    let mut outcomes =
        Vec::from_iter((0..62).map(|number| outcome(number, "merged", number >= 20)));
    outcomes.push(outcome(20, "reverted", true));
    let log = Log::open(&s.root.join("home")).unwrap();
    log.outcomes().record_from_git(&GitOutcomes { outcomes, current_at: Time::now() }).unwrap();
    s.sh("lockmount outcome s71 merged=true").ok();

    let left_out = "merged of 2 sessions under 14 days old";
    assert_has!(answer(&s, "", HELP), left_out, "reverted of 1 session under 28 days old");
    assert_has!(
        page(&s, "--by squad"),
        "800 100% in 40 sessions",
        "new 11 0% 220 –",
        "20 100% in 1 session"
    );
    for command in ["lift a --outcome merged", "gaps --outcome merged", "suggestions"] {
        assert_has!(s.sh(&format!("lockmount {command}")).err, left_out);
    }
    assert_eq!(s.json("lockmount lift a --outcome merged --json")[0]["without"]["sessions"], 61);
    assert_has!(s.sh("lockmount gaps --outcome merged").ok(), "squad=data");

    // If git was last read ten days ago, the older sessions were young then.
    let db = rusqlite::Connection::open(s.root.join("home/access.db")).unwrap();
    db.execute("UPDATE outcome SET recorded = ?1", [Time::now().days_before(10).0]).unwrap();
    assert_has!(answer(&s, "", HELP), "merged of 62 sessions");
}

#[test]
fn a_missing_file_is_a_fault() {
    let s = Scratch::with(&["a"]);
    s.sh("echo 'Run [it](scripts/check.sh).' >> skills/a/SKILL.md; lockmount add skills").ok();
    assert_has!(answer(&s, "", "What is broken?"), "a: it names scripts/check.sh");
}

#[test]
fn an_eval_of_the_current_version_shows_a_cause() {
    let s = Scratch::with(&["a"]);
    s.sh("lockmount add skills").ok();
    attest(&s, "a", (0.2, 0.6));
    assert_has!(answer(&s, "", HELP), "a helps.", "40 points higher", "8 test cases on codex");
    s.sh("echo more >> skills/a/SKILL.md; lockmount add skills").ok();
    assert_has!(answer(&s, "", HELP), "Nothing shows yet");
}

#[test]
fn revocations_are_listed_with_their_reasons() {
    let s = Scratch::with(&["a", "b", "c", "d"]);
    s.inside("true").ok();
    s.sh("lockmount hold b; lockmount allow b --reason fine; lockmount yank a --reason 'It leaks'")
        .ok();
    let revoked = answer(&s, "", REVOKED);
    let [a, b] = revoked.lines().collect::<Vec<_>>()[..] else { panic!("{revoked}") };
    assert_has!(a, "a r1 was withdrawn (yanked) on ", "1 session had it. Reason: “It leaks”");
    assert_has!(b, "b r1 was put on hold", "allowed again since. No reason was given.");
    assert_eq!(answer(&s, "--until 1d", REVOKED), "Nothing.");

    s.sh("lockmount block c; lockmount block d").ok();
    assert!(answer(&s, "", REVOKED).ends_with("And 1 more revocation, below."));
    assert_has!(page(&s, ""), "Revocations d r1 was blocked", "b r1 was put on hold");
}

#[test]
fn a_rollout_is_news_while_it_runs_and_in_the_period_in_which_it_ends() {
    let s = Scratch::with(&["a"]);
    s.write("skills/a/x.sh", "#!/bin/sh\n");
    s.sh("lockmount add skills; lockmount promote a stable
          echo more >> skills/a/SKILL.md; lockmount add skills
          lockmount rollout start a --stages 50,100")
        .ok();
    let running = answer(&s, "--since 2999-01-01", ROLLOUTS);
    assert_has!(running, "a r2 is rolling out.", "50% of the sessions", "Its checks");
    assert_eq!(answer(&s, "--until 1d", ROLLOUTS), "Nothing.");

    let rollout = store(&s).rollouts().unwrap().remove(0);
    let story = |number: usize| {
        let is_treated = number.is_multiple_of(2);
        let usual = Offer { origin: rollout.plan.origin.clone(), ..offer("a@r1") };
        let tried = Offer { origin: rollout.plan.origin.clone(), ..offer("a@r2") };
        let mut story = Story::new(number, 0.0, [if is_treated { &tried } else { &usual }.clone()]);
        story.arm(&rollout.plan.id, &usual, 50.0, is_treated).run(0, "x.sh", is_treated.into());
        story.start.arms[0].digest = Some(tried.digest);
        story.outcome("safety_flags", false);
        story.seconds = if is_treated { 10.0 } else { 600.0 };
        story
    };
    enter(&s.root.join("home"), (0..60).map(story));
    assert_has!(answer(&s, "", ROLLOUTS), "It is due to be rolled back (", "30 of 30");

    s.sh("lockmount rollout step || :").ok();
    assert_has!(answer(&s, "", ROLLOUTS), "a r2 was rolled back.", "Reason: “", "30 of 30");
    let page = page(&s, "");
    assert_has!(
        page,
        "a r2 against r1 rolled back It was rolled back: “",
        "“safety_flags” (lower is better)"
    );
    assert!(!page.contains("no clear difference"), "{page}");
    assert_has!(answer(&s, "", HELP), "No skill is shown to help", "It was rolled back: “");
    assert_eq!(answer(&s, "--since 2999-01-01", ROLLOUTS), "Nothing.");
    assert_eq!(answer(&s, "", REVOKED), "Nothing.");
}

#[test]
fn uses_and_the_report_give_the_recall_and_the_savings_of_the_router() {
    let stories = (0..4).map(|number| {
        let mode = if number < 3 { RouterMode::Shadow } else { RouterMode::On };
        let mut story = Story::new(number, 1.0, ["a", "b", "c"].map(offer));
        story.route(mode, RouterInput::Prompts).rank(None, &[(0, Some(25))]).load(number % 2);
        story
    });
    let s = home_of(stories, "");
    let said = answer(&s, "", "What does the router save?");
    assert_has!(said, "It saved 35 tokens in 1 session.");
    assert_has!(said, "picked 2 of the 3 loads that the model made, a recall of 66.6%");
    assert_has!(answer(&s, "", COST), "About 4,205 tokens");

    let ran = s.sh("lockmount uses; lockmount uses --router");
    println!("{}{}", ran.out, ran.err);
    assert_has!(
        ran.err,
        "on for 3 skills on claude-code, recall 66.6% of 3 loads, saved ~35 tokens"
    );
    assert_has!(ran.ok(), "WITHHELD");
    assert_eq!(s.json("lockmount uses --json")[1]["withheld"], 1);
    assert_eq!(s.json("lockmount uses --router --json")[0]["would_save_tokens"], 105);
}
