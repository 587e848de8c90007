use crate::assert_has;
use crate::support::Scratch;

#[test]
fn add_names_each_refusal_and_stores_the_rest() {
    let s = Scratch::with(&["alpha"]);
    s.write("skills/bad/SKILL.md", "---\ndescription: a\ndescription: b\n---\n");
    let ran = s.sh("lockmount add skills");
    assert_eq!(ran.code, Some(1));
    assert_has!(ran.err, "error: skills/bad/SKILL.md:3: duplicate");
    let listed = s.json("lockmount list --json");
    assert_eq!(listed.as_array().unwrap().len(), 1);
    for (field, value) in [("name", "alpha"), ("label", "r1"), ("state", "allowed")] {
        assert_eq!(listed[0][field], value);
    }
}

#[test]
fn mistakes_get_a_cause_and_the_right_exit_code() {
    let s = Scratch::with(&["alpha"]);
    for (command, code, cause) in [
        ("add nowhere", 1, "cannot search nowhere: No such file"),
        ("add user", 1, "there is no SKILL.md under user"),
        ("show nosuch", 1, "hint: `lockmount list`"),
        ("events --session nosuch", 1, "there is no session `nosuch`"),
        ("sql 'DROP VIEW events'", 1, "read-only"),
        ("sql ''", 1, "query"),
        ("sql 'SELECT 1; SELECT 2'", 1, "query"),
        ("list --home skills/alpha/SKILL.md", 1, "not a directory"),
        ("unmount user", 1, "nothing mounted"),
        ("add", 2, "Usage"),
        ("run --label novalue -- true", 2, "KEY=VALUE"),
        ("run --session ../x -- true", 2, "a session id has"),
        ("run --skills nowhere -- true", 125, "nowhere"),
        ("run --lock /dev/zero -- true", 125, "not text"),
    ] {
        let ran = s.sh(&format!("lockmount {command}"));
        assert_eq!((ran.code, &*ran.out), (Some(code), ""), "{command}: {}", ran.err);
        assert_has!(ran.err, cause);
    }
}

#[test]
fn an_ambiguous_name_lists_choices_that_work() {
    let s = Scratch::with(&["alpha"]);
    let ran = s.sh("cp -r skills more; echo >> more/alpha/SKILL.md; lockmount add skills more
                    lockmount show alpha");
    assert_has!(ran.err, "could mean 2 versions", "skills/alpha", "more/alpha");
    let choice = ran.err.split_whitespace().find(|word| word.starts_with("alpha@")).unwrap();
    s.sh(&format!("lockmount show {choice}")).ok();
}

#[test]
fn a_checkout_is_the_source_and_another_home_trusts_it_by_its_key() {
    let s = Scratch::with(&["alpha"]);
    s.sh(
        "lockmount add skills; lockmount checkout alpha out; diff -r -x .lockmount out skills/alpha
          test -x out/scripts/run.sh; lockmount verify out; lockmount verify",
    )
    .ok();
    assert_has!(s.sh("lockmount verify out --home other").err, "unknown key", "trusted_keys");
    s.write("other/config.yaml", "trusted_keys: [first.pub]\n");
    s.sh("lockmount key > other/first.pub; lockmount verify out --home other").ok();
}

#[test]
fn a_mistake_in_the_config_gives_its_line() {
    let s = Scratch::empty();
    s.write("home/config.yaml", "# only a comment\n");
    s.sh("lockmount list").ok();
    s.write("home/config.yaml", "skills: []\ntrusted: []\n");
    assert_has!(s.sh("lockmount list").err, "config.yaml:2:", "trusted_keys");
}

#[test]
fn no_text_from_a_skill_acts_on_a_terminal() {
    let s = Scratch::empty();
    let fields =
        "name: \"a\\e[31m\"\ndescription: \"x\\e]0;t\\a\\x9b\\u202e\"\nversion: \"\\e[2J\"";
    s.write("skills/\x1b[1m/SKILL.md", format!("---\n{fields}\n---\n"));
    s.write("skills/\x1b[1m/\x1b[2m.sh", "#!/bin/sh\n");
    let ran = s.sh(
        "lockmount add skills
         lockmount run --skills skills --label \"k=$(printf '\\033')\" -- sh -c '$LOCKMOUNT_SKILLS/a-31m/*.sh'
         for command in list 'show a-31m' 'lock --skills skills' events sessions uses; do
             lockmount $command; lockmount $command --json
         done
         lockmount sql 'SELECT * FROM accesses'",
    );
    let all = ran.err.clone() + &ran.ok();
    assert_has!(all, "\\u{1b}[2m.sh");
    assert!(!all.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{all:?}");
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let s = Scratch::empty();
    let many = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 30000) SELECT i FROM n";
    let ran = s.sh(&format!("{{ lockmount sql '{many}'; echo $? >&2; }} | head -n 1"));
    assert_eq!((&*ran.out, &*ran.err), ("i\n", "0\n"));
}
