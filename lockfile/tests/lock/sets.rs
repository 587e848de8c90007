//! A set's file, and the mistakes that people make in one.

use lockmount_lockfile::{Entry, Set, matcher};
use lockmount_skill::Layer;
use lockmount_skill::yaml::Problem;

/// Parses an entry that starts on line 4 of its set. `lines` are without their indentation.
fn parse_entry(lines: &str) -> Result<Entry, Problem> {
    let entry = lines.replace('\n', "\n    ");
    let text = format!("layer: role\nskills:\n  - first\n  - {entry}\n  - last\n");
    Ok(Set::parse("team", "team.yaml", &text)?.entries.remove(1))
}

#[test]
fn an_empty_file_is_an_empty_set_at_the_project_layer() {
    for text in ["", "# Nothing yet\n", "skills:\n"] {
        let set = Set::parse("team", "team.yaml", text).unwrap();
        assert_eq!(set.layer, Layer::Project);
        assert_eq!(set.entries, []);
        assert!(!set.production);
    }
}

#[test]
fn an_entry_is_a_name_alone_or_a_map() {
    let expected = Entry { line: 4, skill: "demo@1.0".into(), ..Entry::default() };
    for lines in ["demo@1.0", "use: demo@1.0", "{use: \" demo@1.0 \"}"] {
        assert_eq!(parse_entry(lines).unwrap(), expected, "{lines}");
    }
}

#[test]
fn when_is_one_glob_or_a_list() {
    assert_eq!(parse_entry("use: demo\nwhen: \"*.go\"").unwrap().when, ["*.go"]);
    assert_eq!(parse_entry("use: demo\nwhen: [go.mod, 1.10]").unwrap().when, ["go.mod", "1.10"]);
}

#[test]
fn a_trials_version_is_the_text_that_was_typed() {
    let entry = parse_entry("use: demo\ntrial: {id: 7, share: 5, version: 1.10}").unwrap();
    assert_eq!(entry.trial.unwrap().version.as_deref(), Some("1.10"));
}

#[test]
fn a_mistake_is_reported_on_its_own_line_with_what_to_do() {
    for (lines, line, ending) in [
        ("404", 4, "expected text; put it in quotes"),
        ("as: alias", 4, "missing field `use`"),
        ("use: demo\nactivaton: manual", 5, "`trial`; did you mean `activation`?"),
        ("use: demo\nas: alias\nactivation: manul", 6, "`off`; did you mean `manual`?"),
        ("use: demo\nas: Not A Name", 5, "digits and single inner hyphens"),
        ("use: demo\nwhen: 3", 5, "expected text; put it in quotes"),
        ("use: demo\nwhen: *.go", 5, "a value that starts with `*` needs quotes"),
        ("use: demo\nwhen: \"!*.go\"", 4, "use another entry with `activation: off`"),
        ("use: demo\ntrial: t", 5, "this must be made of `key: value` lines"),
        ("use: demo\ntrial:\n  id: t\n  shar: 5", 7, "`version`; did you mean `share`?"),
        ("use: demo\ntrial: {id: t, share: 101}", 4, "a `share` from 0 to 100"),
        ("use: demo\ntrial: {id: \"\", share: 5}", 4, "a `share` from 0 to 100"),
    ] {
        let problem = parse_entry(lines).unwrap_err();
        assert!(problem.line == line && problem.message.ends_with(ending), "{lines}: {problem}");
    }
}

#[test]
fn only_a_glob_with_no_slash_matches_at_any_depth() {
    for (glob, path, is_match) in [
        ("*.go", "main.go", true),
        ("*.go", "cmd/api/main.go", true),
        ("vendor/", "cmd/vendor", true),
        ("cmd/*.go", "cmd/main.go", true),
        ("cmd/*.go", "cmd/api/main.go", false),
        ("cmd/*.go", "tools/cmd/main.go", false),
        ("./go.mod", "go.mod", true),
        ("/go.mod", "tools/go.mod", false),
    ] {
        assert_eq!(matcher([&glob.to_owned()]).unwrap().is_match(path), is_match, "{glob} {path}");
    }
}
