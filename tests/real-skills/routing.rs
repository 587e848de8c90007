//! How often the ranker finds the skill that a task was written for.

use std::io::Write;
use std::path::Path;
use std::{fs, io};

use lockmount_skill::Frontmatter;
use lockmount_skill::rank::{Document, Index, Query};
use serde::Deserialize;

use crate::support::Scratch;

#[derive(Deserialize)]
struct Task {
    task: String,
    /// The skills that are right for it.
    skills: Vec<String>,
}

/// The archive `routing.tar.xz`, beside the folder of skills, has `skills/` and `queries.jsonl`.
#[test]
fn the_ranker_finds_the_skills_of_public_tasks() {
    let folder = std::env::var("LOCKMOUNT_REAL_SKILLS").expect("LOCKMOUNT_REAL_SKILLS is not set");
    let s = Scratch::empty();
    let archive = Path::new(&folder).with_file_name("routing.tar.xz");
    s.sh(&format!("tar -xf '{}' --strip-components 1", archive.display())).ok();
    let mut skills = Vec::new();
    for entry in fs::read_dir(s.root.join("skills")).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().into_string().unwrap();
        let bytes = fs::read(entry.path().join("SKILL.md")).unwrap();
        let text = Frontmatter::parse(&bytes, &name).unwrap();
        skills.push((name, text));
    }
    skills.sort_by(|left, right| left.0.cmp(&right.0));
    let index = Index::of(skills.iter().map(|(name, text)| Document::of(name, text)));

    let rank_of_right = |line: &str| {
        let Task { task, skills: right } = serde_json::from_str(line).unwrap();
        let hits = index.search(&Query::new(&task));
        hits.iter().position(|hit| right.contains(&skills[hit.position].0))
    };
    let tasks = fs::read_to_string(s.root.join("queries.jsonl")).unwrap();
    let ranks: Vec<_> = tasks.lines().map(rank_of_right).collect();
    assert_eq!((skills.len(), ranks.len()), (880, 638));
    let [at_1, at_5, at_20] = [1, 5, 20].map(|first| {
        ranks.iter().flatten().filter(|rank| **rank < first).count() as f64 / ranks.len() as f64
    });
    // The test's runner does not capture this, so the figures are in the log of each run.
    writeln!(io::stderr(), "recall: {at_1:.3} at 1, {at_5:.3} at 5, {at_20:.3} at 20").unwrap();
    assert!(at_1 >= 0.55 && at_20 >= 0.89);
}
