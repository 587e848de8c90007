//! Suggestions and gaps.

use lockmount_accesslog::Offer;
use lockmount_skill::Activation;

use crate::assert_has;
use crate::sets::stocked;
use crate::support::history::{Story, enter, offer};
use crate::support::{Scratch, kernel};

#[track_caller]
fn found(s: &Scratch, command: &str) -> Vec<String> {
    let all = s.json(&format!("lockmount {command} --json"));
    all.as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["kind"], it["subject"]).replace('"', ""))
        .collect()
}

#[test]
fn each_pattern_of_use_gets_its_suggestion_and_a_healthy_skill_none() {
    let s = Scratch::empty();
    let story = |at: usize| {
        let names = [
            "idle",
            "scoped",
            "always",
            "twin-a",
            "twin-b",
            "forked",
            "picky",
            "flaky",
            "healthy",
            "mended@r2",
            "harmful",
        ];
        let mut offers = names.map(offer);
        offers[1].in_scope = true;
        offers[9] = offer(if at < 60 { "mended@r2" } else { "mended@r1" });
        let is_treated = at % 4 < 2;
        let mut story = Story::new(at, at as f64, offers[..10 + usize::from(is_treated)].to_vec());
        story.start.harness = ["claude-code", "codex"][at % 2].into();
        story.arm("t", &offers[10], 50.0, is_treated).outcome("merged", !is_treated).load(2);
        for (every, slots) in [(11, &[1][..]), (3, &[3, 4]), (2, &[6]), (5, &[7]), (7, &[8, 10])] {
            slots
                .iter()
                .filter(|slot| {
                    at.is_multiple_of(every)
                        && (**slot != 10 || (is_treated && at.is_multiple_of(3)))
                })
                .for_each(|slot| _ = story.load(*slot));
        }
        if at % 5 < 3 {
            story.load(5).read(5, ["a", "b"][at % 2]).read(5, ["a2", "b2"][at % 2]);
        }
        story
            .run(7, "x.sh", (at.is_multiple_of(3)).into())
            .run(8, "x.sh", (at.is_multiple_of(20)).into())
            .read(8, "a")
            .read(8, ["b", "c"][at % 2]);
        if at.is_multiple_of(13) || at == 70 {
            story.load(9);
        }
        story.run(9, "x.sh", (at >= 60).into());
        story
    };
    enter(&s.root.join("home"), (0..100).map(story));
    s.write("home/config.yaml", "outcomes: {merged: higher}\n");
    let expected = [
        "fix-script flaky",
        "retire harmful",
        "retire idle",
        "describe scoped",
        "change-form always",
        "merge twin-a",
        "split forked",
        "harness-variant picky",
    ];
    assert_eq!(found(&s, "suggestions"), expected);
    s.write(
        "home/config.yaml",
        "thresholds: {retire_days: 120, failure_share: 0.5, least_sessions: 200}\n",
    );
    assert_eq!(found(&s, "suggestions"), [""; 0]);
}

#[test]
fn a_version_whose_script_fails_in_a_trial_is_flagged_until_the_trial_ends() {
    let s = Scratch::with(&["a"]);
    for code in [0, 3] {
        s.write("skills/a/check.sh", format!("#!/bin/sh\nexit {code}\n"));
        s.sh("chmod +x skills/a/check.sh; lockmount add skills").ok();
    }
    let set = "skills: [{use: a@r1, trial: {id: t, share: 50, version: r2}}]";
    s.write("home/sets/default.yaml", set);
    let work = "sh -c '$LOCKMOUNT_SKILLS/a/check.sh; true'";
    s.sh(&format!("for n in $(seq 30); do lockmount run -q --session s$n -- {work}; done")).ok();
    if kernel::has_exit_codes() {
        let runs = s.rows("SELECT count(*) FROM trials GROUP BY arm ORDER BY arm");
        let [control, treated] = &runs[..] else { panic!("{runs:?}") };
        assert_eq!(found(&s, "suggestions"), ["stop-trial a"]);
        let evidence = format!(
            "r2 does harm in trial t: its scripts failed in {treated} of {treated} runs, \
             against 0 of {control}"
        );
        assert_eq!(s.json("lockmount suggestions --json")[0]["evidence"], evidence);
    } else {
        // A run whose exit code is unknown is no failure.
        assert_eq!(found(&s, "suggestions"), [""; 0]);
    }
    s.write("home/sets/default.yaml", "skills: [a@r1]");
    assert!(!found(&s, "suggestions").contains(&"stop-trial a".to_owned()));
}

#[test]
fn a_margin_that_makes_no_sense_is_refused() {
    let s = Scratch::empty();
    for (guards, cause) in [
        ("{script_failures: 10}", "10 points are 0.1"),
        ("{tokens: 0}", "must be above 0"),
        ("{cost: -1}", "must be above 0"),
        ("{outcomes: {mergd: 0.05}}", "`mergd`, which is not in `outcomes`"),
    ] {
        s.write("home/config.yaml", format!("outcomes: {{merged: higher}}\nguards: {guards}\n"));
        assert_has!(s.sh("lockmount suggestions").err, "config.yaml", cause);
    }
}

#[test]
fn a_skills_own_text_is_looked_at() {
    let s = Scratch::with(&["a", "b"]);
    s.sh("seq 600 >> skills/a/SKILL.md; echo '[x](references/guide.md#top) [y](gone.md) [z](https://x.example/y.md) `[w](code.md)`' >> skills/b/SKILL.md; lockmount add skills").ok();
    assert_eq!(found(&s, "suggestions"), ["fix-reference b", "shorten a"]);
}

#[test]
fn mechanical_changes_are_a_patch_that_git_applies() {
    let s = stocked();
    let set = "# ours\r\nskills:\r\n  - use: a@r1 # pinned\r\n    as: old\r\n  - b\r\n";
    s.write("home/sets/one.yaml", set);
    s.write("home/sets/two.yaml", "skills:\n  - {use: b, activation: name-only}\n  - a@r2");
    let origin = s.root.join("skills/b").display().to_string();
    let idle = |numbers: std::ops::Range<usize>, activation: Activation| {
        let offer = Offer { origin: origin.clone().into(), activation, ..offer("b") };
        enter(
            &s.root.join("home"),
            numbers.map(|at| Story::new(at, (at % 40) as f64 * 2.5, [offer.clone()])),
        );
    };
    idle(0..40, Activation::Auto);
    assert_eq!(found(&s, "suggestions"), ["retire b", "upgrade a"]);
    s.sh("lockmount suggestions --patch > patch; cd home; git apply ../patch").ok();
    assert_eq!(
        s.sh("cat home/sets/one.yaml").ok(),
        set.replace("r1", "r2").replace("- b\r", "- use: b\r\n    activation: name-only\r")
    );
    assert_eq!(found(&s, "suggestions"), [""; 0]);
    idle(40..80, Activation::NameOnly);
    s.sh("lockmount suggestions --patch > patch; cd home; git apply ../patch").ok();
    assert_eq!(s.sh("cat home/sets/two.yaml").ok(), "skills:\n  - a@r2");

    s.sh("lockmount yank a@r2; lockmount suggestions --patch > patch; cd home; git apply ../patch; grep a@r1 sets/two.yaml").ok();
}

#[test]
fn a_dismissed_suggestion_returns_only_with_new_evidence() {
    let s = Scratch::empty();
    let failing = |range: std::ops::Range<usize>| {
        let story = |at| {
            let mut story = Story::new(at, 1.0, [offer("a")]);
            story.run(0, "x.sh", 1);
            story
        };
        drop(enter(&s.root.join("home"), range.map(story)));
    };
    failing(0..6);
    let id = s.json("lockmount suggestions --json")[0]["id"].clone();
    s.sh(&format!("lockmount suggestions --dismiss {id}")).ok();
    failing(6..11);
    assert_eq!((found(&s, "suggestions").len(), found(&s, "suggestions --all").len()), (0, 1));
    failing(11..12);
    assert_eq!(s.json("lockmount suggestions --json")[0]["id"], id);
}

#[test]
fn gaps_are_missing_names_and_friction_that_no_skill_eases() {
    let s = Scratch::with(&["deploy"]);
    s.sh("lockmount add skills").ok();
    let story = |at: usize| {
        let mut story = Story::new(at, 1.0, [offer("a")]);
        let (area, seconds) = match at {
            0..25 => ("slow", 2000.0),
            25..50 => ("eased", if at.is_multiple_of(2) { 1500.0 } else { 4000.0 }),
            50..60 => ("few", 9000.0),
            _ => ("usual", 600.0),
        };
        story.label("area", area).seconds = seconds + at as f64;
        if at.is_multiple_of(2) {
            story.load(0);
        }
        ["schema-migration", "schema_migrations", "schema-migration", "deploy"]
            .get(at)
            .map(|name| story.ask_for(name));
        story
    };
    enter(&s.root.join("home"), (0..160).map(story));
    assert_eq!(
        found(&s, "gaps"),
        ["missing schema-migration", "missing deploy", "friction area=slow"]
    );
    assert_has!(
        s.sh("lockmount gaps").ok(),
        "3 sessions asked for schema-migration, schema_migrations",
        "the store has deploy"
    );
    assert_eq!(found(&s, "gaps --until 2d"), [""; 0]);
    assert_has!(
        s.sh("lockmount outcome s1 passed=true; lockmount gaps --outcome passed").err,
        "which way `passed`"
    );
    assert_has!(s.sh("lockmount yank deploy; lockmount gaps").ok(), "no version is allowed");
}

#[test]
fn a_trial_is_left_alone_unless_it_names_a_revoked_version() {
    let s = stocked();
    s.write("home/sets/default.yaml", "skills:\n  - {use: a@r1, trial: {id: new, share: 50, version: r2}}\n  - {use: b, trial: {id: at-all, share: 50}}\n");
    s.sh("for n in $(seq 8); do lockmount run -q --session s$n -- sh -c 'test -e $LOCKMOUNT_SKILLS/b || :'; done").ok();
    assert_ne!(s.rows("SELECT 1 FROM events WHERE event = 'skill_requested_missing'").len(), 0);
    assert_eq!((found(&s, "suggestions").len(), found(&s, "gaps").len()), (0, 0));
    let got_another = "SELECT count(*) FROM trials t LEFT JOIN offers o USING (session, origin) WHERE t.digest IS NOT o.digest";
    assert_eq!(s.rows(got_another), ["0"]);
    s.sh("lockmount yank a@r2; lockmount yank b").ok();
    assert_eq!(found(&s, "suggestions"), ["security a", "security b"]);
}
