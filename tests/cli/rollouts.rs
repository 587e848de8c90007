//! Rollouts, from their start to their end, in one home and through a fleet's bucket.

use lockmount_accesslog::Arm;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::fleet::ON;
use crate::support::history::{self, Story};
use crate::support::{Ran, Scratch};

/// `work HOME N` runs N sessions, each of which loads `ledger`, runs its script and prints its label.
const WORK: &str = r#"work() { for _ in $(seq $2); do
    on $1 run -q -- sh -c 'cd $LOCKMOUNT_SKILLS/ledger; sed -n "s/^Is //p" SKILL.md; scripts/check.sh || true'
done; }"#;

/// The publisher `p` and the host `h`. Their default set follows `stable` of `ledger`, which is at
/// 1.0.0. The head is 2.0.0, whose script exits with `exit_code`.
fn fleet(exit_code: u8) -> Scratch {
    let s = Scratch::empty();
    s.fleet(&format!("file://{}/bucket", s.root.display()), &["p"], &["h"]);
    s.write("p/sets/default.yaml", "skills: [{use: ledger, channel: stable}]\n");
    write_version(&s, "1.0.0", 0);
    sh(&s, "on p add ledger; on p promote ledger stable; on p push").ok();
    write_version(&s, "2.0.0", exit_code);
    sh(&s, "on p add ledger").ok();
    s
}

fn write_version(s: &Scratch, label: &str, exit_code: u8) {
    s.skill("ledger", &format!("metadata: {{version: {label}}}\n"), &format!("Is {label}"));
    s.script("ledger/scripts/check.sh", &format!("exit {exit_code}"));
}

fn sh(s: &Scratch, script: &str) -> Ran {
    s.sh(&format!("{ON}; {WORK}; {script}"))
}

/// Runs `rollout ARGUMENTS --json` at the publisher, and returns the last rollout that it prints.
#[track_caller]
fn rollout(s: &Scratch, arguments: &str) -> Value {
    let printed = s.json(&format!("lockmount --home p rollout {arguments} --json"));
    printed.as_array().unwrap().last().unwrap().clone()
}

/// Returns a rollout's state and share, as in `running 5`.
fn standing(rollout: &Value) -> String {
    format!("{} {}", rollout["state"].as_str().unwrap(), rollout["share"])
}

/// Pulls on the host, and returns the label that a new session gets there.
#[track_caller]
fn served(s: &Scratch) -> String {
    sh(s, "on h pull; work h 1").ok().trim().into()
}

#[test]
fn a_broken_script_is_rolled_back_across_the_fleet_and_its_sessions_are_named() {
    let s = fleet(3);
    let sets = sh(&s, "cat p/sets/default.yaml").ok();
    assert_eq!(standing(&rollout(&s, "start ledger --stages 50,100")), "running 50");
    sh(&s, "on h pull").ok();

    let mut labels = String::new();
    let stopped = loop {
        labels += &sh(&s, "work h 10; on h ship").ok();
        let stepped = rollout(&s, "step");
        if stepped["state"] != "running" {
            break stepped;
        }
        assert_eq!(standing(&stepped), "running 50");
        assert!(labels.matches("2.0.0").count() < 20, "{stepped:#}");
    };
    let treated = labels.matches("2.0.0").count();
    assert_eq!(standing(&stopped), "rolled-back 50");
    assert_has!(
        stopped["reason"].as_str().unwrap(),
        &format!("failed in {treated} of {treated} runs")
    );
    let sessions = stopped["sessions"].as_array().unwrap();
    assert_eq!(sessions.len(), treated);
    assert!(sessions.iter().all(|session| session["host"] == "h"), "{sessions:?}");
    assert_has!(
        sh(&s, "on p rollout status").ok(),
        sessions[treated - 1]["session"].as_str().unwrap()
    );

    assert_eq!(sh(&s, "on h pull; work h 12").ok(), "1.0.0\n".repeat(12));
    assert_has!(sh(&s, "on h decisions --state rollout").ok(), "rolled back at 50% of stable");
    assert_eq!(sh(&s, "cat p/sets/default.yaml").ok(), sets);
    assert_has!(sh(&s, "on p rollout start ledger").err, "was rolled back before: its scripts");
    assert_has!(sh(&s, "on p promote ledger stable").err, "was rolled back before: its scripts");
}

/// Enters sessions at a rollout's present share into the publisher's log. Each runs the script, which works.
fn enter_sessions(s: &Scratch, rollout: &Value, numbers: std::ops::Range<usize>) {
    let share = rollout["share"].as_f64().unwrap();
    let stories = numbers.map(|number| {
        let is_treated = ((number * 37 % 100) as f64) < share;
        let [mut usual, mut tried] = ["ledger@1.0.0", "ledger@2.0.0"].map(history::offer);
        usual.origin = rollout["origin"].as_str().unwrap().to_owned().into();
        tried.origin = usual.origin.clone();
        let mut story = Story::new(number, 0.0, [if is_treated { &tried } else { &usual }.clone()]);
        story.start.arms.push(Arm {
            trial: rollout["id"].as_str().unwrap().into(),
            share,
            is_treated,
            skill: usual.skill,
            origin: usual.origin,
            digest: Some(tried.digest),
            usual: usual.digest,
        });
        story.load(0).run(0, "scripts/check.sh", 0);
        story
    });
    history::enter(&s.root.join("p"), stories);
}

#[test]
fn a_harmless_version_passes_each_stage_on_its_own_sessions_and_is_promoted() {
    let s = fleet(0);
    let mut now = rollout(&s, "start ledger");
    assert_eq!(now["stages"], json!([5, 25, 100]));
    let mut path = vec![standing(&now)];
    for batch in 0..20 {
        if now["share"] != 100 {
            assert_eq!(standing(&rollout(&s, "step")), standing(&now), "with no new session");
        }
        enter_sessions(&s, &now, batch * 300..(batch + 1) * 300);
        now = rollout(&s, "step");
        path.push(standing(&now));
        if now["state"] != "running" {
            break;
        }
    }
    path.dedup();
    assert_eq!(path, ["running 5", "running 25", "running 100", "complete 100"]);
    assert_eq!(served(&s), "2.0.0");
    assert_has!(sh(&s, "on h list").ok(), "allowed, head, on stable");
}

#[test]
fn an_outcome_that_never_arrives_is_left_to_a_person() {
    let s = fleet(0);
    sh(&s, "echo 'outcomes: {merged: higher}' >> p/config.yaml").ok();
    let started = rollout(&s, "start ledger --stages 50");
    enter_sessions(&s, &started, 0..600);
    let stepped = rollout(&s, "step");
    assert_eq!(standing(&stepped), "running 50");
    assert_eq!(stepped["next"], "needs-person");
    assert_has!(sh(&s, "on p rollout status").ok(), "it needs a person: merged");

    assert_has!(sh(&s, "on p rollout advance --reason ' '").err, "needs a reason");
    assert_eq!(standing(&rollout(&s, "advance --reason 'I have read them'")), "complete 100");
    assert_eq!(served(&s), "2.0.0");
}

#[test]
fn an_abort_a_promotion_and_a_yank_each_end_a_rollout_and_a_hold_pauses_it() {
    let s = fleet(0);
    let start = || {
        rollout(&s, "start ledger@2.0.0 --stages 100");
        assert_eq!(served(&s), "2.0.0");
    };
    for (ending, reason) in [
        ("rollout abort --reason doubts", "doubts"),
        ("promote ledger@1.0.0 stable", "another version was promoted"),
        (
            "yank ledger@2.0.0 --reason leaks; on p allow ledger@2.0.0",
            "the version was yanked: leaks",
        ),
    ] {
        start();
        sh(&s, &format!("on p {ending}")).ok();
        let ended = rollout(&s, "status");
        assert_eq!((standing(&ended), &ended["reason"]), ("aborted 100".into(), &json!(reason)));
        assert_eq!(served(&s), "1.0.0");
    }

    start();
    assert_has!(sh(&s, "on p show ledger").ok(), "stable is at 1.0.0; 2.0.0 is being rolled out");
    assert_has!(sh(&s, "on p yank ledger").err, "the rollout on stable");
    assert_has!(sh(&s, "on p hold ledger@2.0.0").ok(), "on stable  now gives 1.0.0");
    assert_eq!(served(&s), "1.0.0");
    assert_eq!(rollout(&s, "step")["next"], "needs-person");
    sh(&s, "on p allow ledger@2.0.0 --reason fine").ok();
    assert_eq!(served(&s), "2.0.0");
    sh(&s, "on p promote ledger@2.0.0 stable").ok();
    assert_eq!(standing(&rollout(&s, "status")), "complete 100");
}

#[test]
fn a_stop_that_found_the_bucket_down_goes_out_with_the_next_step_and_undoes_a_crossing_promotion() {
    let s = fleet(0);
    s.fleet(&format!("file://{}/bucket", s.root.display()), &["p", "q"], &["h"]);
    sh(
        &s,
        "on p push; on p rollout start ledger --stages 50; on q pull; mv bucket away; touch bucket",
    )
    .ok();
    let ran = sh(&s, "on p rollout abort");
    assert_has!(ran.err, "NOT PUSHED");
    assert_eq!(ran.code, Some(1));

    sh(&s, "rm bucket; mv away bucket; on q rollout advance --reason sure").ok();
    assert_eq!(served(&s), "2.0.0");
    assert_has!(sh(&s, "on p rollout step").err, "the channel is back at 1.0.0");
    assert_eq!(served(&s), "1.0.0");
    assert_eq!(standing(&rollout(&s, "step")), "aborted 100");
}

#[test]
fn what_cannot_be_rolled_out_is_refused_with_its_cause() {
    let s = fleet(0);
    s.skill("rival", "metadata: {job: books}\n", "");
    s.skill("ledger", "metadata: {version: 3.0.0, job: books}\n", "");
    s.write("p/sets/both.yaml", "skills: [rival, {use: ledger, channel: stable}]\n");
    sh(&s, "on p add rival ledger; on h pull --all").ok();
    for (command, cause) in [
        ("on p rollout start ledger@1.0.0", "stable gives ledger@1.0.0 already"),
        ("on p rollout start ledger --channel stabel", "did you mean --channel stable?"),
        ("on p rollout start rival", "rival has no channel `stable`"),
        ("on p rollout start ledger --stages 25,5", "a larger share than the one before"),
        ("on p rollout start ledger@3.0.0", "sessions that got ledger@3.0.0 would fail"),
        ("on p rollout abort", "no rollout is running"),
        ("on p rollout status legder", "legder"),
        ("on h rollout start ledger@2.0.0", "this home's key may not publish ledger"),
        (
            "on p rollout start ledger@2.0.0; on p rollout start ledger@2.0.0",
            "being rolled out, at 5%",
        ),
        ("on h pull; on h rollout abort", "this home's key may not publish ledger"),
    ] {
        let ran = sh(&s, command);
        assert_has!(ran.err, cause);
        assert_ne!(ran.code, Some(0), "{ran:?}");
    }
    assert_eq!(s.json("lockmount --home p rollout status --json").as_array().unwrap().len(), 1);
}

#[test]
fn a_watch_of_one_skill_prints_each_change_and_ends_with_its_rollout() {
    let s = fleet(0);
    rollout(&s, "start ledger");
    let script = "on p rollout step ledger --watch --interval 1 --json |
        { read -r first; echo \"$first\"; on p rollout abort > /dev/null; cat; }";
    let printed = sh(&s, script).ok();
    let rounds =
        printed.lines().map(|line| standing(&serde_json::from_str::<Value>(line).unwrap()[0]));
    assert_eq!(rounds.collect::<Vec<_>>(), ["running 5", "aborted 5"]);
}

#[test]
fn gc_keeps_a_version_that_is_being_rolled_out() {
    let s = fleet(0);
    rollout(&s, "start ledger --stages 100");
    write_version(&s, "3.0.0", 0);
    sh(&s, "on p add ledger; on p gc --keep-used 0h; on h pull; on h gc --keep-used 0h").ok();
    assert_eq!(sh(&s, "work p 1; work h 1").ok(), "2.0.0\n2.0.0\n");
}

#[test]
fn harm_that_shows_after_the_promotion_takes_it_back_unless_a_person_has_promoted() {
    let s = fleet(0);
    let started = rollout(&s, "start ledger --stages 50");
    enter_sessions(&s, &started, 0..60);
    rollout(&s, "advance --reason fine");
    assert_eq!(served(&s), "2.0.0");
    let flags = "select session, arm = 'treated' as safety_flags from trials";
    let record = format!("on p sql --json \"{flags}\" > flags.json");
    sh(&s, &record).ok();
    let rows = s.json("cat flags.json");
    let lines: Vec<_> = rows.as_array().unwrap().iter().map(Value::to_string).collect();
    s.write("flags.jsonl", lines.join("\n"));
    sh(&s, "on p outcome --from flags.jsonl").ok();

    assert_has!(
        sh(&s, "on p rollout status").ok(),
        "the next step rolls it back: its rate of safety"
    );
    assert_eq!(standing(&rollout(&s, "step")), "rolled-back 100");
    assert_eq!(served(&s), "1.0.0");
    sh(&s, "on p promote ledger@2.0.0 stable; on p rollout step").ok();
    assert_eq!(served(&s), "2.0.0");
}

#[test]
fn a_version_that_has_lost_a_script_which_its_text_names_is_left_to_a_person() {
    let s = fleet(0);
    s.skill("ledger", "metadata: {version: 3.0.0}\n", "Run `scripts/check.sh`.");
    let ran =
        sh(&s, "rm -r ledger/scripts; on p add ledger; on p rollout start ledger --stages 50");
    assert_has!(
        ran.err,
        "will not advance by itself: its text names files that it lacks: scripts/check.sh"
    );
    enter_sessions(&s, &rollout(&s, "status"), 0..300);
    assert_eq!(standing(&rollout(&s, "step")), "running 50");
}

#[test]
fn a_mistake_in_the_settings_keeps_no_revocation_from_the_fleet() {
    let s = fleet(0);
    sh(&s, "on h pull --all; cp p/config.yaml good.yaml").ok();
    for (mistake, stops_sessions) in [
        ("webhooks: {ops: {url: 'http://127.0.0.1:1', events: [skills.version.yank]}}", false),
        ("guards: {script_failure: 0.1}", false),
        ("webhook: {}", true),
    ] {
        sh(&s, &format!("echo \"{mistake}\" >> p/config.yaml; on p yank ledger@2.0.0; on h pull"))
            .ok();
        assert_has!(s.states_in("h").join(", "), "ledger 2.0.0 yanked");
        assert_eq!(sh(&s, "work p 1").code != Some(0), stops_sessions, "{mistake}");
        assert_has!(sh(&s, "on p doctor").out, "config.yaml:4");
        sh(&s, "cp good.yaml p/config.yaml; on p allow ledger@2.0.0").ok();
    }
}
