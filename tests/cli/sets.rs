//! Sets, and the locks and catalogs that they give.

use crate::assert_has;
use crate::support::Scratch;

/// With `a` and `b` added as `r1`, and `a` then as `r2`.
pub fn stocked() -> Scratch {
    let s = Scratch::with(&["a", "b"]);
    s.sh("lockmount add skills; echo second > skills/a/references/guide.md; lockmount add skills")
        .ok();
    s
}

fn skill(s: &Scratch, folder: &str, name: &str, metadata: &str) {
    s.write(
        &format!("more/{folder}/SKILL.md"),
        format!("---\nname: {name}\ndescription: x\nmetadata: {{{metadata}}}\n---\nBody\n"),
    );
    s.sh(&format!("lockmount add more/{folder}")).ok();
}

#[track_caller]
fn locked(s: &Scratch, options: &str) -> Vec<String> {
    let lock = s.json(&format!("lockmount lock --json {options}"));
    let line = |it: &serde_json::Value| {
        ["name", "label", "activation"].map(|key| it[key].as_str().unwrap()).join(" ")
    };
    lock["skills"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn refused(s: &Scratch, set: &str) -> String {
    s.write("x.yaml", set);
    let ran = s.sh("lockmount lock --set x.yaml");
    assert_eq!(ran.code, Some(1), "{}", ran.out);
    ran.err
}

#[test]
fn the_lock_says_what_chose_each_skill_and_what_was_left_out() {
    let s = stocked();
    s.write(
        "home/sets/org.yaml",
        "layer: organization\nskills: [a@r1, {use: b, activation: off}]\n",
    );
    s.write("home/sets/default.yaml", "skills:\n  - use: a\n    activation: manual\n  - b\n");
    assert_eq!(locked(&s, ""), ["a r2 manual", "b r1 auto"]);
    let ran = s.sh("lockmount lock --set default --set org --require b");
    assert_has!(ran.err, "b is required, but stays out");
    assert_has!(
        ran.ok(),
        "label: \"r1\"\n    activation: manual\n    layer: project\n    set: \"default\"",
        "left_out:\n  - name: \"b\"",
        "set org turns it off"
    );
}

#[test]
fn a_channel_falls_back_and_a_pin_is_left_out() {
    let s = stocked();
    s.write("channel.yaml", "skills: [{use: a, channel: stable}]\n");
    s.write("pin.yaml", "skills: [a@r2]\n");
    s.sh("lockmount promote a@r1 stable; lockmount promote a stable; lockmount lock --set pin.yaml --require a -o required.lock").ok();
    assert_eq!(locked(&s, "--set channel.yaml"), ["a r2 auto"]);
    s.sh("lockmount hold a").ok();
    assert_eq!(locked(&s, "--set channel.yaml"), ["a r1 auto"]);
    assert_has!(s.sh("lockmount lock --set pin.yaml").err, "a@r2 is left out: it is held");
    for options in ["--require a@r2", "--lock required.lock"] {
        let ran = s.sh(&format!("lockmount run {options} -- true"));
        assert_eq!(ran.code, Some(125));
        assert_has!(ran.err, "a@r2 is required, but it is held");
    }
    assert_has!(s.sh("lockmount promote a stable").err, "only an allowed version");
}

#[test]
fn a_folder_given_to_a_session_moves_no_set() {
    let s = stocked();
    s.write("team.yaml", "skills: [a]\n");
    s.write("live.yaml", "production: true\nskills: [b, a@r3]\n");
    s.sh(
        "echo third > skills/a/x; cp -r skills copy; echo > copy/a/y; lockmount lock --skills copy",
    )
    .ok();
    assert_eq!(locked(&s, "--set team.yaml --skills skills/a"), ["a r3 auto"]);
    assert_eq!(locked(&s, "--set team.yaml"), ["a r2 auto"]);
    assert_eq!(locked(&s, "--set live.yaml --skills copy"), ["b r1 auto"]);
}

#[test]
fn when_is_matched_against_what_git_does_not_ignore() {
    let s = stocked();
    s.write(
        "home/sets/default.yaml",
        "skills:\n  - {use: a, when: '*.go'}\n  - {use: b, when: ['web/**/*.ts']}\n",
    );
    s.sh("git init -q w; cd w; mkdir -p deep/er web/out; touch deep/er/x.go web/out/x.ts; echo out > .gitignore").ok();
    assert_has!(
        s.sh("cd w/web; lockmount lock").ok(),
        "name: \"a\"\n    origin",
        "nothing in the workspace matches web/**/*.ts"
    );
}

#[test]
fn a_mistake_gets_its_file_its_line_and_a_suggestion() {
    let s = stocked();
    skill(&s, "ledger", "ledger", "");
    for (set, words) in [
        (
            "skills:\n  - a\n  - use: b\n    activaton: auto\n",
            ["x.yaml:4", "did you mean `activation`?"],
        ),
        ("skills:\n  - use: b\n    activation: manaul\n", ["x.yaml:3", "did you mean `manual`?"]),
        ("layer: organisation\n", ["x.yaml:1", "did you mean `organization`?"]),
        ("\nskill: []\n", ["x.yaml:2", "did you mean `skills`?"]),
        ("skills:\n  - a\n  - legder\n", ["x.yaml:3", "did you mean `ledger`?"]),
        ("skills:\n  - a@r9\n", ["x.yaml:2", "it has r1, r2"]),
        ("skills:\n  - {use: a, channel: beta}\n", ["x.yaml:2", "lockmount promote a beta"]),
        ("skills:\n  - {use: a, when: '['}\n", ["x.yaml:2", "`when`"]),
        ("skills:\n  - a@r1\n  - a@r2\n", ["x.yaml:3", "x.yaml:2"]),
        ("skills:\n  - {use: a@r9, activation: off}\n", ["x.yaml:2", "it has r1, r2"]),
        ("skills:\n  - use: a\n    when: *.go\n", ["x.yaml:3", "needs quotes"]),
        ("skills: a\n", ["x.yaml:1", "must be a list"]),
        ("version: 2\nnew: 1\n", ["x.yaml", "upgrade lockmount"]),
    ] {
        assert_has!(refused(&s, set), words[0], words[1]);
    }
    s.write("home/config.yaml", "skills: []\ntrusted_repos: []\n");
    assert_has!(
        s.sh("lockmount lock").err,
        "config.yaml:2",
        "did you mean `trusted_repositories`?"
    );
}

#[test]
fn names_that_look_alike_are_refused_until_one_has_an_alias() {
    let s = Scratch::empty();
    skill(&s, "one", "deploy", "");
    skill(&s, "two", "dеploy", "");
    assert_has!(
        refused(&s, "skills: [deploy, dеploy]\n"),
        "both be called `deploy`",
        "its \"е\" is Cyrillic",
        "as: x-deploy"
    );
    s.write("x.yaml", "skills: [deploy, {use: dеploy, as: web}]\n");
    let served = s.sh(
        "lockmount run --set x.yaml -- sh -c 'cd $LOCKMOUNT_SKILLS; ls; grep name web/SKILL.md'",
    );
    assert_eq!(served.ok(), "deploy\nweb\nname: web\n");
}

#[test]
fn a_job_has_one_skill_and_its_extensions() {
    let s = Scratch::empty();
    skill(&s, "base", "base", "job: review");
    skill(&s, "rival", "rival", "job: Review");
    skill(&s, "extra", "extra", "job: review, extends: base");
    skill(&s, "x", "x", "extends: y");
    skill(&s, "y", "y", "extends: x");
    assert_has!(refused(&s, "skills: [base, rival]\n"), "do the job");
    assert_has!(refused(&s, "skills: [x, y]\n"), "x → y → x");
    s.write("x.yaml", "skills: [extra]\n");
    assert_has!(
        s.sh("lockmount lock --set x.yaml").err,
        "it extends `base`, which is not in the lock"
    );
    s.write("x.yaml", "skills: [extra, {use: base, as: ground}]\n");
    let text =
        s.sh("lockmount run --set x.yaml -- sh -c 'cat $LOCKMOUNT_SKILLS/extra/SKILL.md'").ok();
    assert_has!(
        text,
        "---\nThis skill extends the skill `ground`",
        "the rules here win.\n\nBody\n"
    );
}

#[test]
fn a_mode_that_the_harness_lacks_is_said_before_the_start() {
    let s = stocked();
    s.write("x.yaml", "skills: [{use: a, activation: manual}, {use: b, activation: preload}]\n");
    let ran = s.sh("lockmount run --set x.yaml --harness gemini-cli -- true");
    assert_has!(ran.err, "`a` cannot be in manual mode", "is name-only instead");
    s.write("claude", "#!/bin/sh\n");
    let ran = s.sh("lockmount run --set x.yaml -- ./claude --append-system-prompt mine");
    assert_has!(ran.err, "`b` cannot be in preload mode");
    assert_eq!(
        s.rows("SELECT activation FROM offers ORDER BY skill, 1"),
        ["manual", "name-only", "auto", "preload"]
    );
}

#[test]
fn the_catalog_shows_cuts_changes_and_the_budget() {
    let s = stocked();
    s.write("skills/a/agents/openai.yaml", "interface: {display_name: A}\n");
    s.write("x.yaml", "budget: 40\nskills: [{use: a, activation: manual}, {use: b, as: c}]\n");
    let shown =
        s.sh("lockmount add skills; lockmount catalog --check --set x.yaml --harness codex").ok();
    assert_has!(shown, "(not listed)", "a/agents/openai.yaml", "c/SKILL.md", "`name` is \"c\"");
    let served = s.json(
        "lockmount run --set x.yaml --harness codex -- sh -c 'cat $LOCKMOUNT_SKILLS/a/agents/*'",
    );
    assert_eq!(
        served,
        serde_json::json!({"interface": {"display_name": "A"}, "policy": {"allow_implicit_invocation": false}})
    );

    let ran = s.sh("lockmount catalog --check --set x.yaml --harness codex --require c");
    assert_eq!(ran.code, Some(1));
    assert_has!(ran.err, "over budget: an estimated");

    for number in 0..20 {
        s.write(
            &format!("long/s{number:02}/SKILL.md"),
            format!("---\ndescription: {}\n---\n", "word ".repeat(400)),
        );
    }
    let entries = s.json("lockmount catalog --json --skills long --harness claude-code");
    assert_eq!([&entries[0]["cut"], &entries[19]["cut"]], ["shortened", "name-only"]);
}
