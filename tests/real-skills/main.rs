//! Tests on skills from public repositories. `LOCKMOUNT_REAL_SKILLS` names a folder that holds
//! them, with an `expected.jsonl` of each one's `path`, `name` and `description`.

mod routing;
#[path = "../support/mod.rs"]
pub mod support;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use lockmount_evals::Suite;
use lockmount_skill::{File, Frontmatter, SkillName};
use serde_json::Value;
use support::Scratch;

/// With a copy of the skills at `real/`, outside any repository.
fn scratch() -> Scratch {
    let folder = std::env::var("LOCKMOUNT_REAL_SKILLS").expect("LOCKMOUNT_REAL_SKILLS is not set");
    let s = Scratch::empty();
    s.sh(&format!("cp -r '{folder}' real; chmod -R u+w real")).ok();
    s
}

#[test]
fn every_skill_is_read_as_expected() {
    let s = scratch();
    let added = s.json("lockmount add real --json");
    let expected = fs::read_to_string(s.root.join("real/expected.jsonl")).unwrap();
    assert_eq!(added.as_array().unwrap().len(), expected.lines().count());
    for line in expected.lines() {
        let expected: Value = serde_json::from_str(line).unwrap();
        let file = s.root.join("real").join(expected["path"].as_str().unwrap());
        let is_there = |one: &&Value| one["origin"].as_str() == file.parent().unwrap().to_str();
        let found = added.as_array().unwrap().iter().find(is_there).expect(line);
        assert_eq!(found["name"], expected["name"]);
        assert_eq!(found["description"], expected["description"], "{line}");
    }
    s.sh("lockmount verify").ok();
}

/// The folder `real-evals`, beside that of the skills, has skills with evals in several dialects.
/// Its `expected.json` gives the number of entries that each one's files hold.
#[test]
fn every_eval_file_is_read_as_expected() {
    let folder = std::env::var("LOCKMOUNT_REAL_SKILLS").expect("LOCKMOUNT_REAL_SKILLS is not set");
    let folder = Path::new(&folder).with_file_name("real-evals");
    let expected: BTreeMap<String, usize> =
        serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    assert_eq!(expected.len(), 25);
    for (skill, entries) in expected {
        let root = folder.join(&skill);
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(&root) {
            let path = entry.unwrap().into_path();
            if path.is_file() {
                let within = path.strip_prefix(&root).unwrap().display().to_string();
                let bytes = fs::read(&path).unwrap();
                files.push(File { path: within.try_into().unwrap(), executable: false, bytes });
            }
        }
        let name = SkillName::for_folder(lockmount_skill::text::file_name(&skill));
        let suite = Suite::read(&files, &name, &[]).unwrap();
        assert_eq!(suite.entries, entries, "{skill}");
        assert!(suite.cases.len() >= entries, "{skill}");
        assert!(suite.warnings.is_empty(), "{skill}: {:?}", suite.warnings);
    }
}

#[test]
fn a_repository_is_served_byte_for_byte() {
    let s = scratch();
    s.sh("lockmount run --skills real/obra-superpowers -- diff -r real/obra-superpowers/skills user/.agents/skills")
        .ok();
    assert!(s.events().is_empty());
}

#[test]
fn real_codex_lists_them_to_its_model() {
    let s = scratch();
    s.drive("--skills $PWD/real/obra-superpowers", "codex");
    let request = fs::read_to_string(s.root.join("out/requests/001.json")).unwrap();
    let offered = s.rows("SELECT skill FROM offers");
    assert!(offered.len() > 5);
    offered.iter().for_each(|name| assert_has!(request, &format!("{name}/SKILL.md")));
    assert!(s.events().is_empty());
}

/// Prints the figures that the manual gives.
#[test]
fn token_estimates_are_near_a_real_tokenizers_count() {
    let s = scratch();
    let (mut texts, mut estimates) = (Vec::new(), Vec::new());
    for added in s.json("lockmount add real --json").as_array().unwrap() {
        let [origin, name, description] =
            ["origin", "name", "description"].map(|key| added[key].as_str().unwrap());
        let body = Frontmatter::parse(&fs::read(format!("{origin}/SKILL.md")).unwrap(), name)
            .unwrap()
            .body;
        texts.extend([
            body,
            format!("- {name}: {}\n", Vec::from_iter(description.split_whitespace()).join(" ")),
        ]);
        estimates.extend(["body_tokens", "catalog_tokens"].map(|key| added[key].as_f64().unwrap()));
    }
    s.write("texts.json", serde_json::to_string(&texts).unwrap());
    let counts = s.json(&format!(
        "node -p 'const e = require(\"{}/tokenizer/node_modules/js-tiktoken\").getEncoding(\"o200k_base\");
         JSON.stringify(require(\"./texts.json\").map(text => e.encode(text, \"all\").length))'",
        crate::support::tools()
    ));
    let counts: Vec<f64> = serde_json::from_value(counts).unwrap();
    // One rare word is more than 15% of a catalog's shortest entries.
    for (first, what, may_miss) in [(0, "bodies", 0), (1, "catalog entries", 1)] {
        let pairs =
            estimates.iter().zip(&counts).skip(first).step_by(2).filter(|(_, count)| **count > 0.0);
        let mut ratios = Vec::from_iter(pairs.map(|(estimate, count)| estimate / count));
        ratios.sort_by(f64::total_cmp);
        let at = |percent: usize| ratios[(ratios.len() - 1) * percent / 100];
        println!(
            "{} {what}: {:.2?} at 0, 5, 50, 95 and 100%",
            ratios.len(),
            [0, 5, 50, 95, 100].map(at)
        );
        assert!(ratios.iter().filter(|ratio| (*ratio - 1.0).abs() > 0.15).count() <= may_miss);
    }
}

/// The sample has no scripts, so these three links do dangle.
#[test]
fn lint_finds_only_real_errors() {
    let findings = scratch().json("lockmount lint real --json || :");
    let errors = findings.as_array().unwrap().iter().filter(|it| it["severity"] == "error");
    let errors =
        Vec::from_iter(errors.map(|it| format!("{} {}", it["code"], it["skill"]).replace('"', "")));
    assert_eq!(
        errors,
        [
            "link-missing setup-ts-deep-modules",
            "link-missing wizard",
            "link-missing git-guardrails-claude-code"
        ]
    );
}

/// The figures that the manual gives.
#[test]
fn only_outside_references_hold_an_import() {
    let (s, mut holds) = (scratch(), std::collections::BTreeMap::<_, usize>::new());
    let all = s.import("real");
    for check in all
        .iter()
        .flat_map(|it| it["intake"]["checks"].as_array().unwrap())
        .filter(|it| it["verdict"] == "hold")
    {
        *holds.entry(check["check"].as_str().unwrap()).or_default() += 1;
    }
    assert_eq!((all.len(), Vec::from_iter(holds)), (116, vec![("references", 13)]));
    let digests = |all: &[Value]| {
        std::collections::BTreeSet::from_iter(all.iter().map(|it| it["digest"].to_string()))
    };
    assert_eq!(
        digests(&all),
        digests(s.json("lockmount --home other add real --json").as_array().unwrap())
    );
}
