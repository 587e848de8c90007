//! Locks that are made from folders, and their files.

use lockmount_lockfile::{
    Candidate, Inventory, Lock, LockError, Request, Resolution, ResolveError,
};
use lockmount_skill::State;
use lockmount_store::add::Intent;

use crate::support::{Home, labels};

fn resolve(folders: impl Into<Vec<Candidate>>) -> Result<Resolution, ResolveError> {
    let request = Request { folders: folders.into(), ..Request::default() };
    lockmount_lockfile::resolve(&request, &Inventory::default())
}

/// Stores skills given as folder and body, and offers them in that order.
fn candidates(skills: &[(&str, &str)]) -> Vec<Candidate> {
    let home = Home::new();
    let candidate = |&(folder, body): &(&str, &str)| {
        let text = format!("---\ndescription: x\nversion: 1.10\n---\n{body}");
        let version = home.store_folder(folder, &[("SKILL.md", &text)], Intent::Session);
        Candidate { version, source: folder.into() }
    };
    skills.iter().map(candidate).collect()
}

#[test]
fn a_lock_is_sorted_and_survives_yaml_and_json() {
    let mut found = candidates(&[("no", "1"), ("a \"b\": #c/404", "2"), ("技能", "3")]);
    let lock = resolve(found.clone()).unwrap().lock;
    assert_eq!(labels(&lock), ["404@1.10", "no@1.10", "技能@1.10"]);
    found.reverse();
    assert_eq!(resolve(found).unwrap().lock.to_yaml(), lock.to_yaml());
    assert_eq!(Lock::parse(lock.to_yaml().as_bytes()).unwrap(), lock);
    assert_eq!(Lock::parse(&serde_json::to_vec(&lock).unwrap()).unwrap(), lock);

    let empty = resolve([]).unwrap().lock;
    assert_eq!(Lock::parse(empty.to_yaml().as_bytes()).unwrap(), empty);
}

#[test]
fn identical_copies_count_once_and_different_ones_clash() {
    let lock = resolve(candidates(&[("z/demo", ""), ("a/demo", "")])).unwrap().lock;
    assert!(matches!(lock.skills(), [only] if only.origin.as_str().ends_with("z/demo")));
    let clash = resolve(candidates(&[("z/demo", "1"), ("a/demo", "2")])).unwrap_err();
    let ResolveError::NameClash(claims) = clash else { panic!("{clash}") };
    assert_eq!(claims.map(|claim| claim.source), ["z/demo", "a/demo"]);
}

#[test]
fn only_allowed_versions_are_locked() {
    let mut found = candidates(&[("a", "1"), ("b", "2")]);
    found[0].version.standing.state = State::Yanked;
    let resolution = resolve(found).unwrap();
    assert!(matches!(resolution.lock.skills(), [only] if only.name.as_str() == "b"));
    assert!(resolution.warnings[0].ends_with("it is yanked"));
}

#[test]
fn a_lock_that_cannot_be_trusted_to_mean_one_thing_is_refused() {
    let text = resolve(candidates(&[("demo", "")])).unwrap().lock.to_yaml();
    let parse = |text: String| Lock::parse(text.as_bytes()).unwrap_err();
    let twice = text.clone() + text.split_once("skills:\n").unwrap().1;
    assert!(matches!(parse(twice), LockError::RepeatedName(_)));
    assert!(matches!(parse("version: 2\nnew: thing".into()), LockError::OtherFormat(2)));
    for (from, to, line) in [("\"demo\"", "../x", 3), ("sha256:", "md5:", 5), ("label", "lable", 6)]
    {
        let error = parse(text.replace(from, to));
        assert!(matches!(&error, LockError::Malformed(at) if at.line == line), "{to}: {error}");
    }
}
