//! Frontmatter as people really write it.

use lockmount_skill::Frontmatter;
use serde_json::json;

fn parse(fields: &str) -> Frontmatter {
    Frontmatter::parse(format!("---\n{fields}\n---\nBody\n").as_bytes(), "demo").unwrap()
}

fn warnings(parsed: &Frontmatter) -> String {
    parsed.warnings.iter().map(|warning| format!("{warning}\n")).collect()
}

#[test]
fn files_as_editors_save_them_read_as_the_clean_one() {
    let clean = "---\nname: demo\ndescription: Café.\n---\nBody\n";
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace("---\n", "--- \t\n"),
        format!("\n  \n{clean}"),
        clean.replace(": ", ":\u{a0}"),
    ];
    let expected = Frontmatter::parse(clean.as_bytes(), "demo").unwrap();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let found = Frontmatter::parse(&bytes, "demo").unwrap();
        assert_eq!((&found.fields, &found.warnings), (&expected.fields, &expected.warnings));
        assert_eq!(found.rewritten(&Default::default()), clean, "{bytes:?}");
    }
}

#[test]
fn a_value_that_is_not_yaml_is_taken_whole_with_a_warning() {
    for (key, value) in [
        ("description", "Use when: asked"),
        ("description", "`code` first"),
        ("description", "\"Quoted\" and then more"),
        ("argument-hint", "[a] or \"b\""),
    ] {
        let other = if key == "description" { "license: MIT" } else { "description: x" };
        let parsed = parse(&format!("name: demo\n{key}: {value}\n{other}"));
        assert_eq!(parsed.fields[key], value);
        assert!(warnings(&parsed).starts_with("line 3: the value of"), "{}", warnings(&parsed));
    }
}

#[test]
fn descriptions_in_every_style() {
    for (typed, text) in [
        ("handles a --- b", "handles a --- b"),
        (">\n  one\n  two", "one two"),
        ("|\n  one\n  two", "one\ntwo"),
        ("'it''s # fine'", "it's # fine"),
        ("\n  one\n  two", "one two"),
    ] {
        let parsed = parse(&format!("name: demo\ndescription: {typed}"));
        assert_eq!((&*parsed.description, &*warnings(&parsed)), (text, ""));
    }
}

#[test]
fn a_comment_that_cuts_the_description_is_pointed_out() {
    let parsed = parse("name: demo\ndescription: fixes #if blocks");
    assert_eq!(parsed.description, "fixes");
    assert!(warnings(&parsed).contains("cut the description short"));
}

#[test]
fn a_long_description_is_kept_and_measured_in_characters() {
    let of = |length| parse(&format!("name: demo\ndescription: {}", "é".repeat(length)));
    assert_eq!(warnings(&of(1024)), "");
    assert!(warnings(&of(1025)).contains("1025 characters"));
    assert_eq!(of(1025).description.chars().count(), 1025);
}

#[test]
fn scalars_are_the_text_that_was_typed() {
    assert_eq!(parse("description: x\nversion: 1.10").version.unwrap(), "1.10");
    assert_eq!(
        parse("description: x\nversion: 1\nmetadata: {version: 2.0}").version.unwrap(),
        "2.0"
    );
    for name in ["no", "404", "true", "0x10"] {
        assert_eq!(parse(&format!("name: {name}\ndescription: x")).name.as_str(), name);
    }
}

#[test]
fn nested_and_unknown_fields_are_kept() {
    let parsed = parse("description: x\nmetadata:\n  tags: [a, 1.0]\n  by: {team: b}\nodd: yes");
    assert_eq!(parsed.fields["metadata"], json!({"tags": ["a", "1.0"], "by": {"team": "b"}}));
    assert_eq!(parsed.fields["odd"], "yes");
}

#[test]
fn allowed_tools_are_one_list_however_typed() {
    for typed in [
        "Read Bash(gh issue:*)",
        "Read, Bash(gh issue:*)",
        "[Read, \"Bash(gh issue:*)\"]",
        "\n  - Read\n  - Bash(gh issue:*)",
    ] {
        let parsed = parse(&format!("description: x\nallowed-tools: {typed}"));
        assert_eq!(parsed.allowed_tools, ["Read", "Bash(gh issue:*)"], "{typed}");
    }
}

#[test]
fn names_are_made_servable_with_a_warning() {
    for (line, name, warning) in [
        ("", "demo", "there is no `name`"),
        ("name: other", "other", "differs from the folder"),
        ("name: Ahrefs Automation", "ahrefs-automation", "not a valid name"),
        ("name: git:commit", "git-commit", "not a valid name"),
        ("name: -2chat", "2chat", "not a valid name"),
        ("name: ../x", "x", "not a valid name"),
        ("name: 技能", "技能", "not portable"),
    ] {
        let parsed = parse(&format!("description: x\n{line}"));
        assert_eq!(parsed.name.as_str(), name);
        assert!(warnings(&parsed).contains(warning), "{}", warnings(&parsed));
    }
}

#[test]
fn refusals_give_the_line_and_the_cause() {
    let huge = format!("---\ndescription: {}\n---\n", "x".repeat(70_000));
    let deep = format!("---\ndescription: x\na: &a\n  {}\n---\n", "- ".repeat(5000));
    for (bytes, line, cause) in [
        (&b"# Title\n"[..], 1, "no frontmatter"),
        (b"", 1, "no frontmatter"),
        (b"---\nname: a\n", 1, "no closing"),
        (b"---\nname: a\n---\n", 1, "no description"),
        (b"---\nname: a\ndescription:\n---\n", 3, "no description"),
        (b"---\ndescription: a\ndescription: b\n---\n", 3, "duplicate"),
        (b"---\ndescription: a\nname: \xff\xfe\n---\n", 3, "not text"),
        (huge.as_bytes(), 1, "64 KiB"),
        (deep.as_bytes(), 4, ""),
    ] {
        let problem = Frontmatter::parse(bytes, "demo").unwrap_err();
        assert!(problem.line == line && problem.message.contains(cause), "{cause}: {problem}");
    }
}

#[test]
fn aliases_cannot_be_made_to_explode() {
    let mut text = String::from("---\ndescription: x\nk0: &k0 a\n");
    for level in 1..12 {
        let aliases = vec![format!("*k{}", level - 1); 9].join(", ");
        text += &format!("k{level}: &k{level} [{aliases}]\n");
    }
    text += "---\n";
    assert!(Frontmatter::parse(text.as_bytes(), "demo").is_err());
}

proptest::proptest! {
    #[test]
    fn odd_fields_give_a_description_or_a_reason(
        fields in "((name|description|é|  a): ?[-:#&*!|>\\[\\]{}'\"`é1 a\t]{0,12}\r?\n){0,5}",
    ) {
        match Frontmatter::parse(format!("---\n{fields}---\n").as_bytes(), "demo") {
            Ok(parsed) => proptest::prop_assert!(!parsed.description.is_empty()),
            Err(problem) => proptest::prop_assert!(problem.line > 0 && !problem.message.is_empty()),
        }
    }
}
